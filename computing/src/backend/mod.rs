//! What a back end does: it keeps opaque blocks, and runs named tasks on them.

pub(crate) mod embedded;
#[cfg(any(test, feature = "testing"))]
pub(crate) mod serialising;

use std::any::Any;
use std::sync::Arc;

use crate::ops::Done;
use crate::payload::{Need, Payload, Size};
use crate::registry::Call;
use crate::segment::Stored;
use crate::{Result, Task};

/// A block that a back end keeps. Dropping the last clone releases it.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) size: Size,
    /// Whatever lets the back end find the block, and frees it when dropped.
    pub(crate) handle: Arc<dyn Any + Send + Sync>,
}

pub(crate) fn rows_in(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.size.rows as u64).sum()
}

pub(crate) fn bytes_in(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.size.bytes).sum()
}

pub(crate) type Finished = Box<dyn FnOnce(Result<Done<Part>>) + Send>;

pub(crate) trait Backend: Send + Sync {
    /// Takes a block from the caller.
    fn put(&self, block: Payload) -> Result<Part>;

    /// Takes a block of a saved table, without reading it.
    fn attach(&self, block: Stored) -> Part;

    /// Starts a task, and calls `finished` once it has let go of its inputs.
    fn run(&self, call: Call, task: Task, inputs: Vec<Part>, finished: Finished);

    /// Brings a block to the caller.
    fn collect(&self, part: &Part, need: Need) -> Result<Payload>;
}
