//! Checks a job against a party's data, and runs its steps.

use arbiter::{Desk, Group, Seat};
use computing::Engine;
use crypto::Seed;
use dataset::{Dataset, Output, Schema};
use federation::Session;
use serde_json::Value;

use crate::agree::agree;
use crate::checkpoint::Checkpoints;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::frame::{Frame, Purpose};
use crate::job::{Job, plan};
use crate::model::{Fitted, Model};
use crate::team::Team;

/// Hears how a job is getting on.
pub trait Observer: Sync {
    /// A step has begun.
    fn started(&self, step: &str);
    /// A step has done this much of its work, in units of its own.
    fn progress(&self, step: &str, done: u64, total: u64);
    /// Stores a running step's metrics durably, before it does what they account for.
    fn commit(&self, step: &str, metrics: &Value) -> std::io::Result<()>;
    /// A step has ended well.
    fn finished(&self, step: &str, metrics: &Value);
    /// Allows a use of this party's table, and accounts for it durably. All parties hear a refusal.
    fn permit(&self, what: Use) -> std::result::Result<(), String>;
}

/// A use of a party's table that its owner may want to limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    /// The guest tests this many ids against a host's.
    Ids(u64),
    /// The job goes on with an intersection of this many ids.
    Intersection(u64),
    /// A host scores this many rows with a trained model.
    ScoredRows(u64),
    /// A site gives away noisy sums that spend this ε.
    Epsilon(f64),
}

/// What one party brings to one attempt at a job.
pub struct Run<'a> {
    /// The job's id. A trained model takes the same.
    pub id: &'a str,
    /// The job.
    pub job: &'a Job,
    /// Where the work is done.
    pub engine: Engine,
    /// The way to the other parties.
    pub session: Session,
    /// This party's table.
    pub data: Option<Dataset>,
    /// This party's part of the model that the job names.
    pub model: Option<Model>,
    /// Who hears of progress.
    pub observer: &'a dyn Observer,
    /// What earlier attempts have left. Either all parties with data keep checkpoints, or none.
    pub checkpoints: Option<&'a dyn Checkpoints>,
}

/// What a job leaves with one party.
#[non_exhaustive]
pub struct Outcome {
    /// The rows that the last step worked on.
    pub rows: u64,
    /// The tables that steps gave, by step name.
    pub outputs: Vec<(String, Output)>,
    /// The pipeline that ends in the job's last learner.
    pub model: Option<Model>,
    /// The hosts that were lost on the way.
    pub dropped: Vec<String>,
}

/// All that stops party `me` from running the job, as far as can be told before any work.
pub fn check(job: &Job, me: &str, schema: Option<&Schema>, model: Option<&Model>) -> Vec<Error> {
    if job.neutral() == Some(me) {
        return plan(job, model).err().into_iter().collect();
    }
    let (role, steps) = match (job.role_of(me), plan(job, model)) {
        (Ok(role), Ok(steps)) => (role, steps),
        (role, steps) => return role.err().into_iter().chain(steps.err()).collect(),
    };
    if let Some(model) = model
        && (model.party() != me || model.guest() != job.guest || model.hosts() != job.hosts)
    {
        return vec![Error::private(
            format!(
                "this is {}'s part of a model with guest {} and hosts [{}]: \
                 a job that scores with it names the same parties, in that order",
                model.party(),
                model.guest(),
                model.hosts().join(", ")
            ),
            "its model was trained with other parties, or in another order",
        )];
    }
    let Some(schema) = schema else { return Vec::new() };
    steps.iter().flat_map(|planned| planned.step.check(job, role, schema)).collect()
}

/// Runs this party's role, and blocks until it ends. On an error, the caller tells the peers
/// [`Error::public`].
pub fn run(run: Run) -> Result<Outcome> {
    let Run { id, job, engine, session, data, model, observer, checkpoints } = run;
    let me = session.me().to_owned();
    let (secret, mut outcome) =
        (Seed::fresh(), Outcome { rows: 0, outputs: Vec::new(), model: None, dropped: Vec::new() });
    let seat = job.arbiter.clone().map(|arbiter| Seat {
        session: session.at("arbiter"),
        engine: engine.clone(),
        secret: secret.derive("arbiter"),
        members: job.holders().map(str::to_owned).collect(),
        arbiter,
    });
    if let Some(seat) = seat.as_ref().filter(|_| job.neutral() == Some(&me)) {
        let (steps, mut desk) = (plan(job, None)?, Desk::new(seat.clone()));
        agree(job, &session, &steps)?;
        for step in steps {
            observer.started(&step.name);
            desk.serve_step()?;
            observer.finished(&step.name, &Value::Object(Default::default()));
        }
        return Ok(outcome);
    }

    let data = data.ok_or_else(|| Error::shared(format!("{me} has no table for this job")))?;
    if let Some(problem) = check(job, &me, Some(&data.schema), model.as_ref()).into_iter().next() {
        return Err(problem);
    }
    let steps = plan(job, model.as_ref())?;
    agree(job, &session, &steps)?;
    let (role, seed, team) =
        (job.role_of(&me)?, Seed::public(job.seed), &Team::new(seat.and_then(Group::new)));
    let secret = secret.derive("steps");
    let cx =
        Context { job, role, engine, session, seed, secret, team, step: "", observer, checkpoints };

    let table = Frame::new(data, if model.is_some() { Purpose::Scored } else { Purpose::Train });
    // Each step's output, with the fitted steps that led to it, for as long as a step needs it.
    let mut results: Vec<Option<(Frame, Vec<Fitted>)>> = Vec::new();
    for (position, planned) in steps.iter().enumerate() {
        let earlier = planned.input.and_then(|input| results[input].clone());
        let (input, mut lineage) = earlier.unwrap_or_else(|| (table.clone(), Vec::new()));
        for (index, result) in results.iter_mut().enumerate() {
            if steps[position + 1..].iter().all(|later| later.input != Some(index)) {
                *result = None;
            }
        }

        let name = planned.name.as_str();
        tracing::info!("{name} started");
        observer.started(name);
        let done = planned.step.run(&Context { step: name, ..cx.at(name) }, input)?;
        let own_rows = done.frame.parts.iter().map(|part| part.rows.count()).sum();
        // After a horizontal learner, the rows used are those of all sites.
        let is_pooled = planned.needs.smallest_sum.is_some();
        if is_pooled || done.frame.aligned || job.hosts.is_empty() {
            outcome.rows = if is_pooled { team.sum_counts([own_rows])?[0] } else { own_rows };
        }
        team.group().map(|mut group| group.end_step()).transpose()?;
        tracing::info!("{name} finished");
        observer.finished(name, &done.metrics);

        outcome.outputs.extend(done.output.map(|output| (name.to_owned(), output)));
        let fitted = done.fitted.map(|fitted| Fitted { uses: planned.uses.into(), fitted });
        if planned.learner {
            let pipeline = lineage.iter().cloned().chain(fitted).collect();
            let parties = if is_pooled { &job.for_one(&me) } else { job };
            outcome.model = Some(Model::new(id, &me, parties, pipeline));
        } else {
            lineage.extend(fitted);
        }
        results.push(Some((done.frame, lineage)));
    }
    Ok(Outcome { dropped: team.dropped(), ..outcome })
}
