//! Ciphers, packing and seeds.

mod arithmetic;
pub mod blinding;
mod error;
mod groups;
pub mod paillier;
mod seed;

pub use error::{Error, Result};
pub use groups::Groups;
pub use seed::Seed;
