//! What a step has at hand: its peers, the engine, and randomness scoped to its path.

use std::fmt::Display;

use computing::Engine;
use crypto::Seed;
use federation::{Guest, Host, Link, Session};

use crate::{Job, Observer};

/// A party's place in a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Guest,
    /// The host at this position in the job's list.
    Host(usize),
}

/// One party's view of one point in a job.
#[derive(Clone)]
pub(crate) struct Context<'a> {
    pub job: &'a Job,
    pub role: Role,
    pub engine: Engine,
    pub session: Session,
    /// For draws that all parties may know, and make alike.
    pub seed: Seed,
    /// For keys, noise and shuffles. It is fresh for each attempt and never leaves this party.
    pub secret: Seed,
    pub step: &'a str,
    pub observer: &'a dyn Observer,
}

impl Context<'_> {
    /// A narrower scope, with messages and randomness of its own.
    pub(crate) fn at(&self, part: impl Display) -> Self {
        let part = part.to_string();
        Self {
            session: self.session.at(&part),
            seed: self.seed.derive(&part),
            secret: self.secret.derive(&part),
            ..self.clone()
        }
    }

    /// The guest's links to the hosts, in job order.
    pub(crate) fn hosts(&self) -> Vec<Link<Guest, Host>> {
        self.job.hosts.iter().map(|host| self.session.link(host)).collect()
    }

    /// A host's link to the guest.
    pub(crate) fn guest(&self) -> Link<Host, Guest> {
        self.session.link(&self.job.guest)
    }

    pub(crate) fn progress(&self, done: u64, total: u64) {
        self.observer.progress(self.step, done, total);
    }
}
