//! The life of a job, from its submission to its end on every party.
//!
//! `record` holds the states, and `rules` moves between them. `lifecycle` applies the events that the
//! other modules bring: a submission (`submit`), an operator's decision (`decisions`), news from a
//! peer (`courier`), the passing of time (`clock`) and the end of the work (`runner`).

mod checkpoints;
mod checks;
mod clock;
mod consent;
mod courier;
mod decisions;
mod lifecycle;
mod log;
mod record;
mod rehearsal;
mod rules;
mod runner;
mod submit;
mod view;

pub(crate) use checks::LONGEST_JOB;
pub(crate) use consent::Consent;
pub(crate) use courier::Letter;
#[cfg(test)]
pub(crate) use record::{Attempt, Standing, Turn};
pub(crate) use record::{JobRecord, JobState, News, Role, Why, parse_id};
pub(crate) use rehearsal::DryRun;
pub(crate) use runner::Work;
pub(crate) use submit::Submitted;
pub(crate) use view::{JobView, Status};
