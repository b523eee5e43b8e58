//! Before any work: the guest proposes a job, and every party checks it.

use std::sync::Arc;

use federated_ml::{Job, Model};
use ulid::Ulid;

use super::record::{JobRecord, JobState, Receipt, Role, Step, StepState, Why, parse_id};
use crate::error::{Context, Error, Objection, Result, printable};
use crate::files;
use crate::party::{Party, State};
use crate::protocol::{Request, Verdict};
use crate::tables::TableVersion;

/// The most bytes in a job file.
pub(crate) const LONGEST_JOB: usize = 256 << 10;
/// The most objections that are taken from one host.
const MOST_OBJECTIONS: usize = 100;

pub(crate) enum Submitted {
    New(Ulid),
    /// An earlier submission had the same `Idempotency-Key`.
    Before(Ulid),
}

/// What one party makes of a job.
struct Findings {
    steps: Vec<String>,
    faults: Vec<Why>,
}

impl Party {
    /// The guest's side.
    pub(crate) fn submit(self: &Arc<Self>, text: &str, key: Option<&[u8]>) -> Result<Submitted> {
        let me = self.name();
        let own = |message| Objection { party: me.to_owned(), message };
        let job = Job::parse(text).map_err(|e| Error::refused(None, vec![own(e.to_string())]))?;
        if job.guest != me {
            let message = format!(
                "only a job's guest may submit it: the guest is {}, and this party is {me}",
                job.guest
            );
            return Err(Error::refused(None, vec![own(message)]));
        }
        let hash = |bytes| blake3::hash(bytes).to_string();
        let receipt = key.map(|key| Receipt { key: hash(key), body: hash(text.as_bytes()) });
        // Hosts get the parsed job, since comments in the file are the analyst's own.
        let definition = serde_json::to_string(&job).cannot("encode the job")?;

        let id = Ulid::generate();
        let table = {
            let mut state = self.state();
            if let Some(earlier) = receipt.as_ref().and_then(|r| state.submitted_before(r)) {
                return earlier.map(Submitted::Before);
            }
            self.record_job(&mut state, id, &job, Role::Guest, receipt)?
        };

        let Findings { steps, faults } = self.examine(&job, table.as_ref());
        let mut objections: Vec<_> = faults.into_iter().map(|why| own(why.private)).collect();
        let mut accepted = Vec::new();
        let proposal = Request::Propose { id: id.to_string(), job: definition };
        let others: Vec<String> = job.parties()[1..].iter().map(|&name| name.into()).collect();
        for (host, verdict) in others.iter().zip(self.propose(&others, &proposal)) {
            match verdict {
                Verdict::Accepted(news) => accepted.push((host, news)),
                Verdict::Refused(mut messages) => {
                    messages.resize(messages.len().clamp(1, MOST_OBJECTIONS), "it refused".into());
                    let objection =
                        |text: &String| Objection { party: host.clone(), message: printable(text) };
                    objections.extend(messages.iter().map(objection));
                }
            }
        }

        // One host's objections are not passed on to another.
        let mut objectors: Vec<_> = objections.iter().map(|o| o.party.as_str()).collect();
        objectors.dedup();
        let public = format!("the job did not pass the checks at {}", objectors.join(", "));
        let refusal =
            (!objections.is_empty()).then(|| Error::refused(Some(id.to_string()), objections));
        self.change_job(&mut self.state(), id, |record| {
            accepted.into_iter().for_each(|(host, news)| record.hear(host, news));
            record.conclude_checks(steps, refusal.as_ref().map(|error| Why::new(error, public)));
        });
        refusal.map_or(Ok(Submitted::New(id)), Err)
    }

    /// Asks all parties at once, so that those that are away cost one wait together.
    fn propose(&self, hosts: &[String], proposal: &Request) -> Vec<Verdict> {
        std::thread::scope(|scope| {
            let ask = |host: &'_ String| {
                self.state().peer(host).map_err(|error| error.to_string())?;
                let host = host.clone();
                let call = move || self.call(&host, proposal).map_err(|error| error.to_string());
                std::thread::Builder::new().spawn_scoped(scope, call).map_err(|e| e.to_string())
            };
            let calls: Vec<_> = hosts.iter().map(ask).collect();
            let verdicts = calls.into_iter().map(|call| {
                call?.join().unwrap_or_else(|_| Err("an internal error in the call".to_owned()))
            });
            verdicts.map(|v| v.unwrap_or_else(|why| Verdict::Refused(vec![why]))).collect()
        })
    }

    /// The side of a host or the arbiter. `from` is proved by its certificate.
    pub(crate) fn consider(self: &Arc<Self>, from: &str, id: &str, text: &str) -> Verdict {
        let (id, job, table) = match self.admit(from, id, text) {
            Ok(admitted) => admitted,
            Err(why) => {
                tracing::warn!("refused a proposal from {from}: {}", why.private);
                return Verdict::Refused(vec![why.public]);
            }
        };
        let Findings { steps, mut faults } = self.examine(&job, table.as_ref());
        faults.extend(self.call_back(from).map(Why::open));
        if job.arbiter.is_some() {
            let others =
                job.parties().into_iter().filter(|&other| other != from && other != self.name());
            faults.extend(self.reach(others).into_iter().map(Why::open));
        }
        let (private, public): (Vec<_>, Vec<_>) =
            faults.into_iter().map(|why| (why.private, why.public)).unzip();
        let refusal = (!public.is_empty()).then(|| Why::new(private.join("\n"), public.join("\n")));

        let mut state = self.state();
        self.change_job(&mut state, id, |record| record.conclude_checks(steps, refusal));
        match state.jobs.get(&id.to_string()) {
            Some(record) if public.is_empty() => Verdict::Accepted(record.news()),
            _ => Verdict::Refused(public),
        }
    }

    /// Says which of `peers` cannot be called, and why. All are tried at once.
    fn reach<'a>(&self, peers: impl Iterator<Item = &'a str>) -> Vec<String> {
        std::thread::scope(|scope| {
            let call =
                |peer| move || self.call::<()>(peer, &Request::Hello).err().map(|e| e.to_string());
            let calls: Vec<_> = peers.map(|peer| scope.spawn(call(peer))).collect();
            calls.into_iter().filter_map(|call| call.join().ok().flatten()).collect()
        })
    }

    /// Records a proposal, if it is a job at all, and one that `from` may put to this party.
    fn admit(
        &self,
        from: &str,
        id: &str,
        text: &str,
    ) -> Result<(Ulid, Job, Option<TableVersion>), Why> {
        let id = parse_id(id).map_err(Why::open)?;
        if text.len() > LONGEST_JOB {
            return Err(Why::open(format!("the job is longer than {LONGEST_JOB} bytes")));
        }
        let job = Job::parse(text)?;
        if job.guest != from {
            return Err(Why::open(format!("{from} proposed a job whose guest is {}", job.guest)));
        }
        let role = if job.hosts.iter().any(|host| host == self.name()) {
            Role::Host
        } else if job.arbiter.as_deref() == Some(self.name()) {
            Role::Arbiter
        } else {
            return Err(Why::open(format!(
                "{} is not a host of this job, nor its arbiter",
                self.name()
            )));
        };
        let mut state = self.state();
        // The job's model would take its id, so that must be free too.
        if state.job(&id.to_string()).is_ok() || state.model(&id.to_string()).is_ok() {
            return Err(Why::open(format!("the id {id} is taken")));
        }
        let table = self.record_job(&mut state, id, &job, role, None);
        Ok((id, job, table.map_err(Why::internal)?))
    }

    /// Stores a new job, which from now on holds the current version of its table.
    fn record_job(
        &self,
        state: &mut State,
        id: Ulid,
        job: &Job,
        role: Role,
        receipt: Option<Receipt>,
    ) -> Result<Option<TableVersion>> {
        let table = job.data.get(self.name()).and_then(|name| state.tables.get(name));
        let table = table.map(|table| table.current.clone());
        let job_files = self.home.job(id);
        files::create_private_directory(job_files.directory())?;
        files::save(&job_files.definition(), job)?;
        state.jobs.put(JobRecord { receipt, ..JobRecord::new(id, job, role, table.clone()) })?;
        Ok(table)
    }

    /// Compares a job with this party's table and model.
    fn examine(&self, job: &Job, table: Option<&TableVersion>) -> Findings {
        let mut faults = Vec::new();
        let schema = job.data.get(self.name()).and_then(|name| {
            let schema = match table {
                Some(table) => self.schema(table).map_err(Why::internal),
                None => Err(Why::open(format!(
                    "there is no table {name:?}; its operator can add one with `cofit data add`"
                ))),
            };
            schema.map_err(|why| faults.push(why)).ok()
        });
        let model = job
            .model
            .as_ref()
            .and_then(|id| self.model_of(&job.guest, id).map_err(|why| faults.push(why)).ok());
        // Without the table or the model, the learners could only repeat that it is missing.
        if faults.is_empty() {
            let errors = federated_ml::check(job, self.name(), schema.as_ref(), model.as_ref());
            faults.extend(errors.into_iter().map(Why::from));
        }
        Findings { steps: job.step_names(model.as_ref()), faults }
    }

    /// A guest cannot tell another guest's model from one that does not exist.
    fn model_of(&self, guest: &str, id: &str) -> Result<Model, Why> {
        let absent = format!("there is no model {id:?} whose guest is {guest}");
        let owner = self.state().models.get(id).map(|model| model.guest.clone());
        match owner {
            None => Err(Why::open(absent)),
            Some(owner) if owner != guest => {
                Err(Why::new(format!("the guest of model {id} is {owner}, not {guest}"), absent))
            }
            Some(_) => self.load_model(id).map_err(Why::internal),
        }
    }
}

impl State {
    fn submitted_before(&self, receipt: &Receipt) -> Option<Result<Ulid>> {
        let same_key =
            |job: &&JobRecord| job.receipt.as_ref().is_some_and(|r| r.key == receipt.key);
        let job = self.jobs.iter().find(same_key)?;
        let id = job.id;
        Some(if job.receipt.as_ref() != Some(receipt) {
            Err(Error::invalid(format!("this Idempotency-Key was used for another job, {id}")))
        } else if job.state == JobState::Checking {
            Err(Error::conflict("the job with this Idempotency-Key is still being checked"))
        } else {
            Ok(id)
        })
    }
}

impl JobRecord {
    fn conclude_checks(&mut self, steps: Vec<String>, refusal: Option<Why>) {
        let pending = |name| Step { name, state: StepState::Pending, done: 0, total: 0 };
        self.steps = steps.into_iter().map(pending).collect();
        if let Some(why) = refusal {
            // The same key may be used again, once the fault is mended.
            self.receipt = None;
            self.end(JobState::Failed(why));
        } else if self.state == JobState::Checking {
            self.state = JobState::Waiting(self.hosts.clone());
        }
    }
}
