//! What a neutral party does, and the client half of each: secure sums and key custody.
//!
//! The parties with data form a [`Group`]. In each round every member puts a request to the
//! arbiter's [`Desk`], and gets an answer. The desk knows nothing of what the numbers mean.

mod custody;
mod desk;
mod error;
mod group;
mod sum;
#[cfg(test)]
mod tests;

pub use custody::Quota;
pub use desk::Desk;
pub use error::{Error, Result};
pub use group::{Group, Seat};
