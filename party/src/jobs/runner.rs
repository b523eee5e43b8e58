//! Plays this party's role in a job, on a thread of its own, and stores the results.

use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use computing::Cancel;
use dataset::Dataset;
use federated_ml::{Job, Observer, Outcome, Run};
use federation::{Guest, Host, Session};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ulid::Ulid;

use super::record::{JobRecord, JobState, Role, Step, StepState, Why};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::home::OutputFormat;
use crate::models::ModelRecord;
use crate::party::{Party, State};

/// The hold that the server keeps on a job's thread.
#[derive(Clone)]
pub(crate) struct Work {
    pub cancel: Cancel,
    pub session: Session,
}

/// The last message of a host or the arbiter: its part of the model and its outputs are on disk.
#[derive(Serialize, Deserialize)]
struct Stored;
federation::message!(Stored: Host => Guest);

struct Failure {
    why: Why,
    /// A peer gave up first.
    remote: bool,
}

impl From<federated_ml::Error> for Failure {
    fn from(error: federated_ml::Error) -> Self {
        Self { remote: error.is_remote(), why: error.into() }
    }
}

impl From<federation::Error> for Failure {
    fn from(error: federation::Error) -> Self {
        federated_ml::Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { remote: false, why: Why::internal(error) }
    }
}

impl Party {
    pub(super) fn start_work(self: &Arc<Self>, state: &mut State, job: &JobRecord) -> Result<()> {
        let cancel = Cancel::default();
        let session = self.network.session(&job.id.to_string(), 0, &job.partners(), cancel.clone());
        let work = Work { cancel, session };
        let runner = Runner {
            party: self.clone(),
            job: job.clone(),
            work: work.clone(),
            metrics: Mutex::default(),
        };
        let log = self.job_subscriber(job.id)?;
        std::thread::Builder::new()
            .name(format!("job {}", job.id))
            .spawn(move || tracing::subscriber::with_default(log, || runner.run()))
            .cannot("start a thread")?;
        state.working.insert(job.id, work);
        Ok(())
    }
}

struct Runner {
    party: Arc<Party>,
    /// As it was when the work began.
    job: JobRecord,
    work: Work,
    metrics: Mutex<Map<String, Value>>,
}

impl Runner {
    fn run(self) {
        let (party, id) = (&self.party, self.job.id);
        // The thread that started this one holds the lock until the job is stored as running.
        drop(party.state());
        if let Err(failure) = contain(|| self.play()) {
            self.fail(failure);
        }
        party.state().working.remove(&id);
        party.wake.notify_all();
    }

    fn play(&self) -> Result<(), Failure> {
        let outcome = self.compute()?;
        self.write_results(&outcome)?;
        let session = self.work.session.at("results");
        match self.job.role {
            Role::Guest => {
                for peer in
                    self.job.counterparts().iter().filter(|&peer| !outcome.dropped.contains(peer))
                {
                    match session.link::<Guest, Host>(peer).receive::<Stored>() {
                        Err(error) if error.is_absence() && self.job.can_lose(peer) => {
                            tracing::warn!("{peer} may not have stored the model: {error}");
                        }
                        stored => stored.map(|Stored| ())?,
                    }
                }
                self.succeed(&outcome)?;
            }
            Role::Host | Role::Arbiter => {
                self.succeed(&outcome)?;
                // If this is lost, the guest fails the job, and its news brings us round.
                if let Err(error) = session.link::<Host, Guest>(&self.job.guest).send(&Stored) {
                    tracing::warn!("the guest did not acknowledge the results: {error}");
                }
            }
        }
        Ok(())
    }

    fn compute(&self) -> Result<Outcome, Failure> {
        let party = &self.party;
        let job: Job = files::load(&party.home.job(self.job.id).definition())?;
        let engine = party.engine.with_cancel(self.work.cancel.clone());
        let data = match &self.job.table {
            Some(table) => Some(Dataset {
                schema: party.schema(table)?,
                rows: engine.load(&table.storage.to_string()).cannot("read the table")?,
            }),
            None => None,
        };
        let model = job.model.as_deref().map(|id| party.load_model(id)).transpose()?;
        let (id, session) = (&self.job.id.to_string(), self.work.session.clone());
        Ok(federated_ml::run(Run { id, job: &job, engine, session, data, model, observer: self })?)
    }

    fn write_results(&self, outcome: &Outcome) -> Result<()> {
        let job_files = self.party.home.job(self.job.id);
        files::create_private_directory(&job_files.outputs())?;
        for (index, (step, output)) in outcome.outputs.iter().enumerate() {
            let action = format!("write the output of {step}");
            for format in [OutputFormat::Csv, OutputFormat::Parquet] {
                let path = job_files.output(index, format);
                let draft = files::draft(&path)?;
                let mut writer = BufWriter::new(draft.as_file());
                match format {
                    OutputFormat::Csv => output.write_csv(&mut writer),
                    OutputFormat::Parquet => output.write_parquet(&mut writer),
                }
                .cannot(&action)?;
                writer.flush().cannot(&action)?;
                drop(writer);
                files::publish(draft, &path)?;
            }
        }
        if let Some(model) = &outcome.model {
            files::write(&self.party.home.model(self.job.id), model.to_json().as_bytes())?;
        }
        Ok(())
    }

    /// Makes the written results visible, unless the job was ended meanwhile.
    fn succeed(&self, outcome: &Outcome) -> Result<()> {
        let id = self.job.id;
        let mut state = self.party.state();
        if state.job(&id.to_string())?.is_finished() {
            return Err(Error::conflict("the job was ended before its results were stored"));
        }
        if let Some(model) = &outcome.model {
            state.models.put(ModelRecord::new(id, model))?;
        }
        self.party.change_job(&mut state, id, |job| {
            job.rows = Some(outcome.rows);
            job.outputs = outcome.outputs.iter().map(|(step, _)| step.clone()).collect();
            if outcome.model.is_some() {
                job.model = Some(id.to_string());
            }
            job.end(JobState::Succeeded);
        });
        match state.job(&id.to_string())?.why() {
            Some(why) => Err(Error::internal(&why.private)),
            None => Ok(()),
        }
    }

    fn fail(&self, Failure { why, remote }: Failure) {
        let (party, id) = (&self.party, self.job.id);
        let ended = |id: Ulid| party.state().job(&id.to_string()).ok()?.why().cloned();
        // An abort can overtake the news behind it, and only the news tells a cancelled job from
        // a failed one. If a peer cannot be asked, the abort's own words will do.
        if remote {
            for peer in &self.job.counterparts() {
                if ended(id).is_none() {
                    let _ = party.exchange_news(id, peer);
                }
            }
        }
        party.change_job(&mut party.state(), id, |job| job.end(JobState::Failed(why)));
        if let Some(why) = ended(id) {
            // This thread may have written more since the job was ended.
            party.discard_results(&mut party.state(), id);
            self.work.session.abort(&why.public);
        }
    }

    fn update_step(&self, name: &str, update: impl FnOnce(&mut Step)) {
        let mut state = self.party.state();
        let job = state.jobs.in_memory(&self.job.id.to_string()).filter(|job| !job.is_finished());
        if let Some(step) = job.and_then(|job| job.steps.iter_mut().find(|s| s.name == name)) {
            update(step);
            self.party.changed.send_replace(());
        }
    }
}

impl Observer for Runner {
    fn started(&self, step: &str) {
        self.update_step(step, |step| step.state = StepState::Running);
    }

    fn progress(&self, step: &str, done: u64, total: u64) {
        self.update_step(step, |step| (step.done, step.total) = (done, total));
    }

    fn commit(&self, step: &str, metrics: &Value) -> std::io::Result<()> {
        let mut all = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        all.insert(step.to_owned(), metrics.clone());
        files::save(&self.party.home.job(self.job.id).metrics(), &*all)
            .map_err(std::io::Error::other)
    }

    fn finished(&self, step: &str, metrics: &Value) {
        let saved = self.commit(step, metrics);
        self.party.change_job(&mut self.party.state(), self.job.id, |job| match saved {
            Ok(()) => {
                let steps = job.steps.iter_mut().filter(|other| other.name == step);
                steps.for_each(|step| step.state = StepState::Done);
            }
            Err(error) => job.end(JobState::Failed(Why::internal(error))),
        });
    }
}

/// Turns a panic into the failure of one job.
fn contain(play: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::internal(format!("a bug in cofit stopped the job: {text}")).into())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_failure_whose_text_stays_private() {
        let value = 41.5;
        let failure = super::contain(|| panic!("bad value {value}")).unwrap_err();
        assert!(failure.why.private.contains("bad value 41.5"));
        assert!(!failure.why.public.contains("41.5"));
    }
}
