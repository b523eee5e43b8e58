//! Online scoring: one question to each host, and no job.

mod aliases;
mod guest;
mod host;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use federated_ml::{Answer, Scorer};
use federation::Throttle;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

pub(crate) use self::aliases::Alias;
pub(crate) use self::guest::{Request, Scored};
pub(crate) use self::host::Bound;

/// The most rows in one request.
const MOST_ROWS: usize = 1_000;
const LONGEST_ID: usize = 1_024;

/// Raised whenever [`Question`] or [`Reply`] changes. It comes first in a question.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Question {
    model: String,
    ids: Vec<String>,
}

/// An answer for each id, or why there are none, in words that the guest may see.
type Reply = Result<Vec<Answer>, String>;

/// What is kept in memory between requests.
pub(crate) struct Online {
    /// Each with the time at which its model was stored, since an id can be used again.
    scorers: Mutex<HashMap<Ulid, (Timestamp, Arc<Scorer>)>>,
    tables: Mutex<HashMap<Ulid, Arc<Mutex<host::Held>>>>,
    throttle: Throttle,
}

impl Online {
    pub(crate) fn new(questions_a_second: u32) -> Self {
        let (scorers, tables) = Default::default();
        Self { scorers, tables, throttle: Throttle::new(questions_a_second) }
    }
}

/// Entries are replaced whole, so a panic elsewhere leaves none half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
