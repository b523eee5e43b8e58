//! Jobs and their steps: intersection, learners and metrics.
//!
//! A server parses a [`Job`], [`check`]s it against its own table, and [`run`]s its role. Nothing
//! here knows of HTTP, files or the store.

mod agree;
mod context;
mod descent;
mod encoding;
mod error;
mod evaluate;
mod frame;
mod horizontal;
mod inputs;
mod job;
mod labels;
mod learner;
mod model;
mod pipeline;
#[cfg(test)]
mod plain;
mod psi;
mod scores;
mod secureboost;
mod split;
mod step;
mod target;
mod team;
#[cfg(test)]
mod testing;
mod tree;
mod units;
mod vertical;

pub use error::{Error, Result};
pub use job::{CONCESSIONS, Demands, Job, job_schema};
pub use model::Model;
pub use pipeline::{Observer, Outcome, Run, check, run};
