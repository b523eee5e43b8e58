//! The partitioned key-value table and its kernels.

mod cancel;
mod column;
mod error;
mod key;
pub mod packed;

pub use cancel::Cancel;
pub use column::{BLOCK_ROWS, Block, Column, Data, Element};
pub use error::{Error, Result};
pub use key::Key;
