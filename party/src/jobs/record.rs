//! A job's states, and the rules that move it between them.
//!
//! ```text
//! Checking ──► Waiting ──► Running ──► Succeeded
//!    └────────────┴───────────┴──────► Failed, Cancelled
//! ```
//!
//! The guest swaps news with every other party, and they with the guest only. Parties tell each other where
//! they stand, not what happened, so news that is lost, late or repeated does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use federated_ml::{Demands, Job};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;
use utoipa::ToSchema;

use crate::error::{Error, Result, printable};
use crate::store::Record;
use crate::tables::TableVersion;

/// Reads the id of a job or a model. Each has one spelling only.
pub(crate) fn parse_id(text: &str) -> Result<Ulid> {
    let id = text.parse().ok().filter(|id: &Ulid| id.to_string() == text);
    id.ok_or_else(|| Error::invalid(format!("the id {:?} is not a ULID", printable(text))))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Guest,
    Host,
    /// With no data. An arbiter that holds data has that role here.
    Arbiter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobState {
    /// The parties are comparing the job with their tables and models.
    Checking,
    /// These hosts have not consented. With none left, a host is waiting for the guest to start.
    Waiting(Vec<String>),
    Running,
    /// On a host: its part is stored. On the guest: every party's is.
    Succeeded,
    Failed(Why),
    Cancelled(Why),
}

/// Why something went wrong, told twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Why {
    /// For this party's operator.
    pub private: String,
    /// All that a peer is told.
    pub public: String,
}

impl Why {
    pub(crate) fn new(private: impl Display, public: impl Display) -> Self {
        Self { private: printable(&private.to_string()), public: printable(&public.to_string()) }
    }

    /// A reason with nothing to hide.
    pub(crate) fn open(text: impl Display) -> Self {
        Self::new(&text, &text)
    }

    /// A fault of this machine, whose details are no peer's business.
    pub(crate) fn internal(private: impl Display) -> Self {
        Self::new(private, "an internal error, which its operator can see in the job's log")
    }
}

impl From<federated_ml::Error> for Why {
    fn from(error: federated_ml::Error) -> Self {
        Self::new(&error, error.public())
    }
}

/// Where one party stands in a job. A higher revision replaces a lower one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct News {
    pub revision: u64,
    pub standing: Standing,
}

/// A [`JobState`] as peers see it. It has no place for private text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Waiting(Vec<String>),
    Running,
    Succeeded,
    Failed(String),
    Cancelled(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepState {
    Pending,
    Running,
    Done,
    /// It was running when the job failed or was cancelled.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Step {
    pub name: String,
    pub state: StepState,
    pub done: u64,
    /// 0 until the step knows how much it has to do.
    pub total: u64,
}

/// Hashes of a submission's `Idempotency-Key` and of its body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub key: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub id: Ulid,
    pub name: Option<String>,
    pub role: Role,
    pub guest: String,
    pub hosts: Vec<String>,
    pub arbiter: Option<String>,
    /// What a grant must allow, beyond the table.
    pub concessions: Vec<String>,
    /// What an approver should know.
    pub cautions: Vec<String>,
    /// Whether the job goes on when a host is lost.
    pub dropouts: bool,
    /// The version that the job was checked against, and that it reads.
    pub table: Option<TableVersion>,
    /// The model that it scores with, or has trained.
    pub model: Option<String>,
    pub receipt: Option<Receipt>,

    pub state: JobState,
    /// This host's operator has approved it.
    pub approved: bool,
    pub revision: u64,
    pub heard: BTreeMap<String, News>,
    /// The peers that have yet to hear of this revision.
    pub untold: BTreeSet<String>,

    pub steps: Vec<Step>,
    pub rows: Option<u64>,
    /// The steps that have an output. A file is named by its place here.
    pub outputs: Vec<String>,
    pub bytes_sent: u64,
    pub submitted: Timestamp,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

impl Record for JobRecord {
    const KIND: &'static str = "jobs";

    fn key(&self) -> String {
        self.id.to_string()
    }
}

impl JobRecord {
    pub(crate) fn new(id: Ulid, job: &Job, role: Role, table: Option<TableVersion>) -> Self {
        let Demands { concessions, cautions, dropouts, .. } = job.demands();
        Self {
            arbiter: job.arbiter.clone(),
            concessions,
            cautions,
            dropouts,
            id,
            name: job.name.as_deref().map(printable),
            role,
            guest: job.guest.clone(),
            hosts: job.hosts.clone(),
            table,
            model: job.model.clone(),
            receipt: None,
            state: JobState::Checking,
            approved: false,
            revision: 0,
            heard: BTreeMap::new(),
            untold: BTreeSet::new(),
            steps: Vec::new(),
            rows: None,
            outputs: Vec::new(),
            bytes_sent: 0,
            submitted: Timestamp::now(),
            started: None,
            finished: None,
        }
    }

    pub(crate) fn table_name(&self) -> Option<&str> {
        self.table.as_ref().map(|table| table.name.as_str())
    }

    /// The guest first.
    fn parties(&self) -> Vec<String> {
        let mut all = [std::slice::from_ref(&self.guest), &self.hosts].concat();
        all.extend(self.arbiter.clone().filter(|arbiter| !all.contains(arbiter)));
        all
    }

    /// Those with whom this party swaps news.
    pub(crate) fn counterparts(&self) -> Vec<String> {
        match self.role {
            Role::Guest => self.parties().split_off(1),
            Role::Host | Role::Arbiter => vec![self.guest.clone()],
        }
    }

    /// Those whom this party's work may reach. With an arbiter that is everyone, itself included.
    pub(crate) fn partners(&self) -> Vec<String> {
        if self.arbiter.is_some() { self.parties() } else { self.counterparts() }
    }

    pub(crate) fn deals_with(&self, peer: &str) -> bool {
        self.counterparts().iter().any(|name| name == peer)
    }

    /// Whether the job, once it runs, can do without `peer`.
    pub(crate) fn can_lose(&self, peer: &str) -> bool {
        self.dropouts && peer != self.guest && self.arbiter.as_deref() != Some(peer)
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.state, JobState::Succeeded | JobState::Failed(_) | JobState::Cancelled(_))
    }

    /// Why the job failed or was cancelled, if it did or was.
    pub(crate) fn why(&self) -> Option<&Why> {
        match &self.state {
            JobState::Failed(why) | JobState::Cancelled(why) => Some(why),
            _ => None,
        }
    }

    pub(crate) fn still_uses(&self, what: impl Display) -> Error {
        let id = self.id;
        Error::conflict(format!(
            "job {id} still uses {what}; let it finish, or run `cofit job cancel {id}`"
        ))
    }

    pub(crate) fn news(&self) -> News {
        let standing = match &self.state {
            JobState::Checking => Standing::Waiting(self.hosts.clone()),
            JobState::Waiting(hosts) => Standing::Waiting(hosts.clone()),
            JobState::Running => Standing::Running,
            JobState::Succeeded => Standing::Succeeded,
            JobState::Failed(why) => Standing::Failed(why.public.clone()),
            JobState::Cancelled(why) => Standing::Cancelled(why.public.clone()),
        };
        News { revision: self.revision, standing }
    }

    /// Notes where a peer stands, unless we know something later or its last word was final.
    pub(crate) fn hear(&mut self, peer: &str, mut news: News) {
        let stale = self.heard.get(peer).is_some_and(|old| {
            old.revision >= news.revision
                || !matches!(old.standing, Standing::Waiting(_) | Standing::Running)
        });
        if stale {
            return;
        }
        match &mut news.standing {
            Standing::Waiting(named) => {
                *named = self.hosts.iter().filter(|host| named.contains(host)).cloned().collect();
            }
            Standing::Failed(why) | Standing::Cancelled(why) => *why = printable(why),
            Standing::Running | Standing::Succeeded => {}
        }
        self.heard.insert(peer.to_owned(), news);
    }

    pub(crate) fn has_given_up(&self, peer: &str) -> bool {
        matches!(self.standing_of(peer), Some(Standing::Failed(_) | Standing::Cancelled(_)))
    }

    /// Ends the job. The first ending stands.
    pub(crate) fn end(&mut self, ending: JobState) {
        if !self.is_finished() {
            self.state = ending;
        }
    }

    /// Ends the job if a peer has. The guest has the last word: a host that has stored its part
    /// still follows when the job fails elsewhere.
    pub(crate) fn follow_peers(&mut self) {
        let follows = match self.state {
            JobState::Waiting(_) | JobState::Running => true,
            JobState::Succeeded => self.role != Role::Guest,
            JobState::Checking | JobState::Failed(_) | JobState::Cancelled(_) => false,
        };
        let ending = self.heard.iter().find_map(|(peer, news)| match &news.standing {
            Standing::Failed(_) if self.started.is_some() && self.can_lose(peer) => None,
            Standing::Failed(why) => Some(JobState::Failed(Why::open(format!("{peer}: {why}")))),
            Standing::Cancelled(why) => {
                Some(JobState::Cancelled(Why::open(format!("{peer}: {why}"))))
            }
            _ => None,
        });
        if follows && let Some(ending) = ending {
            self.state = ending;
        }
    }

    /// Works out whom a waiting job waits for, and starts it if that is nobody.
    /// `granted`: this party has a grant that covers the job. An arbiter gives no data, and needs none.
    pub(crate) fn weigh_consent(&mut self, me: &str, granted: bool) {
        if !matches!(self.state, JobState::Waiting(_)) {
            return;
        }
        let withholds = |host: &str, according_to: &str| match self.standing_of(according_to) {
            Some(Standing::Waiting(hosts)) => hosts.iter().any(|name| name == host),
            _ => self.role == Role::Guest,
        };
        let consents = self.approved || granted || self.role == Role::Arbiter;
        let hosts = self.hosts.iter().cloned();
        self.state = match (self.role, self.standing_of(&self.guest)) {
            (Role::Guest, _) => {
                let missing: Vec<_> = hosts.filter(|host| withholds(host, host)).collect();
                if missing.is_empty() { JobState::Running } else { JobState::Waiting(missing) }
            }
            // Whatever the guest believes, only this party's own records count as consent.
            (_, Some(Standing::Running)) if consents => JobState::Running,
            (_, Some(Standing::Running | Standing::Succeeded)) => {
                JobState::Failed(Why::open("the job started without this host's consent"))
            }
            _ => {
                let missing = |host: &String| {
                    if host == me { !consents } else { withholds(host, &self.guest) }
                };
                JobState::Waiting(hosts.filter(missing).collect())
            }
        };
    }

    fn standing_of(&self, peer: &str) -> Option<&Standing> {
        self.heard.get(peer).map(|news| &news.standing)
    }
}
