//! The server that each organisation runs.
//!
//! [`init`] makes a home directory, [`serve`] runs the party that lives in it, and [`access`]
//! tells a program on the same machine how to reach that party's REST API.

mod config;
mod error;
mod files;
mod grants;
mod home;
mod jobs;
mod models;
mod party;
mod peers;
mod protocol;
mod rest;
mod server;
mod store;
mod tables;
#[cfg(test)]
mod tests;

pub use error::{Error, Result};
pub use home::{Access, Init, Listening, access, init};
pub use server::{Stop, serve};
