//! The one way in which a job changes state, and the operator's ways to ask for it.

use std::sync::Arc;

use jiff::Timestamp;
use ulid::Ulid;

use super::record::{JobRecord, JobState, Role, StepState, Why};
use crate::error::{Error, Result};
use crate::files;
use crate::grants::Grant;
use crate::party::{Party, State};
use crate::store::Record;

impl State {
    pub(crate) fn job(&self, id: &str) -> Result<&JobRecord> {
        self.jobs.get(id).ok_or_else(|| {
            Error::not_found(format!("there is no job {id:?}; `cofit job list` shows the jobs"))
        })
    }

    pub(crate) fn unfinished_jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.jobs.iter().filter(|job| !job.is_finished())
    }

    /// The change holds in memory even if the disk refuses it, so that no job hangs.
    fn store_job(&mut self, job: &JobRecord) -> Result<()> {
        if let Some(remembered) = self.jobs.in_memory(&job.key()) {
            *remembered = job.clone();
        }
        self.jobs.put(job.clone()).inspect_err(|error| tracing::error!("job {}: {error}", job.id))
    }
}

impl Party {
    /// Applies `event` and all that follows from it: the rules, the store, the work, and the news.
    pub(crate) fn change_job(
        self: &Arc<Self>,
        state: &mut State,
        id: Ulid,
        event: impl FnOnce(&mut JobRecord),
    ) {
        let Some(before) = state.jobs.get(&id.to_string()).cloned() else { return };
        let mut job = before.clone();
        event(&mut job);
        job.follow_peers();
        // A stopping server starts nothing, so its waiting jobs are still there when it returns.
        if !state.stopping {
            let grant = job.table_name().and_then(|table| state.grant(table, &job.guest));
            let covers = |grant: &Grant| job.concessions.iter().all(|it| grant.allow.contains(it));
            job.weigh_consent(self.name(), grant.is_some_and(covers));
        }
        if job == before {
            return;
        }
        if job.state != before.state {
            self.enter_state(state, job, &before.state);
        } else if let Err(error) = state.store_job(&job) {
            job.end(JobState::Failed(Why::internal(error)));
            if job.state != before.state {
                self.enter_state(state, job, &before.state);
            }
        }
        self.changed.send_replace(());
    }

    fn enter_state(self: &Arc<Self>, state: &mut State, mut job: JobRecord, from: &JobState) {
        job.revision += 1;
        // A host's first standing travels in its answer to the proposal.
        if job.role == Role::Guest || *from != JobState::Checking {
            let listens = |peer: &&String| state.peer(peer).is_ok() && !job.has_given_up(peer);
            job.untold = job.counterparts().iter().filter(listens).cloned().collect();
        }
        if job.state == JobState::Running {
            job.started = Some(Timestamp::now());
            if let Err(error) = self.start_work(state, &job) {
                job.state = JobState::Failed(Why::internal(error));
            }
        }
        if job.is_finished() {
            job.finished = Some(Timestamp::now());
            if let Some(work) = state.working.get(&job.id) {
                job.bytes_sent = work.session.bytes_sent();
            }
        }
        if job.why().is_some() {
            job.outputs.clear();
            job.model.take_if(|model| *model == job.id.to_string());
            for step in job.steps.iter_mut().filter(|step| step.state == StepState::Running) {
                step.state = StepState::Stopped;
            }
        }
        // A job that cannot be stored fails, in memory at least, and its peers hear of it.
        if let Err(error) = state.store_job(&job)
            && job.why().is_none()
        {
            let unstored =
                std::mem::replace(&mut job.state, JobState::Failed(Why::internal(error)));
            return self.enter_state(state, job, &unstored);
        }
        self.log_state(&job);

        if job.why().is_some() {
            if let Some(work) = state.working.get(&job.id) {
                work.cancel.cancel();
            }
            if matches!(from, JobState::Running | JobState::Succeeded) {
                self.discard_results(state, job.id);
            }
        }
        if let Some(table) = job.table.as_ref().filter(|_| job.is_finished()) {
            self.release_table(state, table.storage);
        }
        self.send_news(state);
    }

    /// Removes what a job that did not succeed has written.
    pub(super) fn discard_results(&self, state: &mut State, id: Ulid) {
        files::discard(&self.home.job(id).outputs());
        match state.models.remove(&id.to_string()) {
            Ok(()) => files::discard(&self.home.model(id)),
            Err(error) => tracing::error!("job {id}: {error}"),
        }
    }

    /// Looks at the waiting jobs again, after something that they depend on has changed.
    pub(crate) fn review_jobs(self: &Arc<Self>, state: &mut State) {
        for id in state.unfinished_jobs().map(|job| job.id).collect::<Vec<_>>() {
            self.change_job(state, id, |_| ());
        }
    }

    /// Fails the jobs that cannot outlive this process.
    pub(crate) fn interrupt_jobs(self: &Arc<Self>, state: &mut State, reason: &str) {
        let busy = |job: &&JobRecord| matches!(job.state, JobState::Checking | JobState::Running);
        for id in state.jobs.iter().filter(busy).map(|job| job.id).collect::<Vec<_>>() {
            self.change_job(state, id, |job| job.end(JobState::Failed(Why::open(reason))));
        }
    }

    pub(crate) fn approve(self: &Arc<Self>, id: &str) -> Result<()> {
        let mut state = self.state();
        let id = awaiting_decision(state.job(id)?, "approve")?;
        self.change_job(&mut state, id, |job| job.approved = true);
        Ok(())
    }

    pub(crate) fn reject(self: &Arc<Self>, id: &str, reason: Option<&str>) -> Result<()> {
        let mut state = self.state();
        let id = awaiting_decision(state.job(id)?, "reject")?;
        let ending = JobState::Failed(by_operator("rejected", reason));
        self.change_job(&mut state, id, |job| job.end(ending));
        Ok(())
    }

    pub(crate) fn cancel(self: &Arc<Self>, id: &str, reason: Option<&str>) -> Result<()> {
        let mut state = self.state();
        let job = state.job(id)?;
        if !matches!(job.state, JobState::Waiting(_) | JobState::Running | JobState::Cancelled(_)) {
            return Err(wrong_state(job, "cancel"));
        }
        let (id, ending) = (job.id, JobState::Cancelled(by_operator("cancelled", reason)));
        self.change_job(&mut state, id, |job| job.end(ending));
        Ok(())
    }
}

fn awaiting_decision(job: &JobRecord, verb: &str) -> Result<Ulid> {
    match (job.role, &job.state) {
        (Role::Host | Role::Arbiter, JobState::Waiting(_)) => Ok(job.id),
        (Role::Host | Role::Arbiter, _) => Err(wrong_state(job, verb)),
        (Role::Guest, _) => Err(Error::conflict(format!(
            "only a host can {verb} a job, and this party is the guest of job {}",
            job.id
        ))),
    }
}

fn wrong_state(job: &JobRecord, verb: &str) -> Error {
    let state = match job.state {
        JobState::Checking => "is still being checked",
        JobState::Waiting(_) => "is waiting",
        JobState::Running => "is running",
        JobState::Succeeded => "has succeeded",
        JobState::Failed(_) => "has failed",
        JobState::Cancelled(_) => "was cancelled",
    };
    Error::conflict(format!("cannot {verb} job {}: it {state}", job.id))
}

fn by_operator(did: &str, reason: Option<&str>) -> Why {
    match reason.map(str::trim).filter(|reason| !reason.is_empty()) {
        Some(reason) => Why::open(format!("an operator {did} the job: {reason}")),
        None => Why::open(format!("an operator {did} the job")),
    }
}
