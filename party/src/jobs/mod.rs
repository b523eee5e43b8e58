//! The life of a job, from its submission to its end on every party.
//!
//! `record` holds the states and the rules that move between them. The other modules feed it
//! events: a submission (`submit`), an operator's decision (`lifecycle`), news from a peer
//! (`courier`) and the end of the work (`runner`).

mod courier;
mod lifecycle;
mod log;
mod record;
mod runner;
mod submit;
mod view;

pub(crate) use record::{JobRecord, JobState, News, Why, parse_id};
#[cfg(test)]
pub(crate) use record::{Role, Standing};
pub(crate) use runner::Work;
pub(crate) use submit::{LONGEST_JOB, Submitted};
pub(crate) use view::JobView;
