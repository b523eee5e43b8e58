//! Turns a job, or the model that it names, into steps that are ready to run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Job, fields};
use crate::Model;
use crate::error::{Error, Result};
use crate::evaluate::Evaluate;
use crate::step::{self, Definition, Entry, Needs, REGISTRY, Shape, Step, schema_of};

const MAX_STEPS: usize = 100;

/// What a learner is called in a scoring job.
pub(super) const PREDICT: &str = "predict";

/// What `from` calls the party's own table.
const TABLE: &str = "data";

/// One step as it is written.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Written {
    /// Which step to run.
    #[serde(rename = "use")]
    uses: Option<String>,
    /// What `from`, the metrics and the outputs call this step. By default, the value of `use`.
    name: Option<String>,
    /// The step whose output this one takes, or `data`. By default, the step before it.
    from: Option<Sources>,
    /// The step's parameters.
    with: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the name of a step, or a list of names")]
enum Sources {
    One(String),
    Many(Vec<String>),
}

/// A step with its place in the job.
pub(crate) struct Planned {
    pub name: String,
    pub uses: &'static str,
    pub learner: bool,
    /// The earlier step whose output it takes. Without one, it takes the party's table.
    pub input: Option<usize>,
    /// The parameters, defaults included, on which all parties must agree.
    pub settings: Value,
    pub needs: Needs,
    pub step: Box<dyn Step>,
}

pub(crate) fn plan(job: &Job, model: Option<&Model>) -> Result<Vec<Planned>> {
    if let Some(id) = &job.model {
        return scoring(model.ok_or_else(|| Error::shared(format!("there is no model {id:?}")))?);
    }
    let mut problems = Vec::new();
    let steps = training(job, &mut problems);
    if problems.is_empty() { Ok(steps) } else { Err(Error::shared(problems.join("\n"))) }
}

/// The fitted pipeline, and then its evaluation.
fn scoring(model: &Model) -> Result<Vec<Planned>> {
    let fitted = model
        .restore()?
        .into_iter()
        .map(|(entry, step)| (if entry.learner { PREDICT } else { entry.name }, entry.name, step));
    let evaluate: Box<dyn Step> = Box::new(Evaluate::default());
    let steps = fitted.chain([(Evaluate::NAME, Evaluate::NAME, evaluate)]).enumerate();
    let planned = steps.map(|(position, (name, uses, step))| Planned {
        name: name.into(),
        uses,
        learner: false,
        input: position.checked_sub(1),
        settings: Value::Null,
        needs: Needs::default(),
        step,
    });
    Ok(planned.collect())
}

/// The job's own steps. They are whole only if no problem was noted.
pub(super) fn training(job: &Job, problems: &mut Vec<String>) -> Vec<Planned> {
    if job.steps.len() > MAX_STEPS {
        problems.push(format!("a job can have at most {MAX_STEPS} steps"));
        return Vec::new();
    }
    let mut planner = Planner::default();
    for (position, given) in job.steps.iter().enumerate() {
        let mut faults = Vec::new();
        let label = match read(given, &mut faults) {
            Some((entry, written)) => {
                planner.add(job, entry, written, &mut faults);
                format!("step {} ({})", position + 1, entry.name)
            }
            None => {
                planner.broken = true;
                format!("step {}", position + 1)
            }
        };
        problems.extend(faults.iter().map(|fault| format!("{label}: {fault}")));
    }
    let steps = planner.steps;
    if job.arbiter.is_some() && !planner.broken && !steps.iter().any(|step| step.needs.arbiter) {
        problems.push("no step of this job needs an `arbiter`: leave it out".into());
    }
    if steps.iter().any(|step| step.needs.dropouts)
        && steps.iter().filter(|step| step.learner).count() > 1
    {
        problems.push("a job with `allow_dropouts` can have only one learner".into());
    }
    steps
}

fn read(given: &Map<String, Value>, faults: &mut Vec<String>) -> Option<(&'static Entry, Written)> {
    let read = serde_json::from_value::<Written>;
    let good = fields::check(given, &schema_of::<Written>(), |v| read(v).map(drop), faults);
    let written = read(good).map_err(|error| faults.push(error.to_string())).ok()?;
    let Some(uses) = &written.uses else {
        faults.push("`use` is missing: say which step to run".into());
        return None;
    };
    let entry = step::find(uses);
    if entry.is_none() {
        faults.push(fields::unknown("step", uses, REGISTRY.iter().map(|entry| entry.name)));
    }
    Some((entry?, written))
}

#[derive(Default)]
struct Planner {
    steps: Vec<Planned>,
    shapes: Vec<Shape>,
    /// Whether a step could not be read. What follows it would then only seem out of order.
    broken: bool,
}

impl Planner {
    fn add(
        &mut self,
        job: &Job,
        entry: &'static Entry,
        written: Written,
        faults: &mut Vec<String>,
    ) {
        let name = written.name.unwrap_or_else(|| entry.name.into());
        self.check_name(&name, faults);
        let accepts = |parameters| (entry.configure)(parameters).map(drop);
        let given = written.with.unwrap_or_default();
        let step =
            match (entry.configure)(fields::check(&given, &(entry.schema)(), accepts, faults)) {
                Ok(step) => step,
                Err(error) => return faults.push(error.to_string()),
            };

        let mut order = Vec::new();
        let input = self.source(written.from, &mut order);
        let shape = input.map_or_else(Shape::default, |input| self.shapes[input]);
        let (shape, needs) = step.shape(job, shape, &mut order);
        self.shapes.push(shape);
        if !self.broken {
            faults.append(&mut order);
        }
        let (uses, learner, settings) = (entry.name, entry.learner, step.settings());
        self.steps.push(Planned { name, uses, learner, input, settings, needs, step });
    }

    fn check_name(&self, name: &str, faults: &mut Vec<String>) {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        if !plain || !(1..=64).contains(&name.len()) {
            faults.push("a step's `name` is 1 to 64 letters, digits, `_` or `-`".into());
        } else if name == TABLE || self.steps.iter().any(|step| step.name == name) {
            faults.push(format!("the name `{name}` is taken: give this step a `name` of its own"));
        }
    }

    fn source(&self, from: Option<Sources>, faults: &mut Vec<String>) -> Option<usize> {
        let previous = self.steps.len().checked_sub(1);
        let name = match from {
            None => return previous,
            Some(Sources::One(name)) => name,
            Some(Sources::Many(mut names)) if names.len() == 1 => names.remove(0),
            Some(Sources::Many(_)) => {
                faults.push("`from` must name exactly one step here".into());
                return previous;
            }
        };
        let found = self.steps.iter().position(|step| step.name == name);
        if found.is_none() && name != TABLE {
            let earlier = self.steps.iter().map(|step| step.name.as_str()).chain([TABLE]);
            faults.push(format!("`from`: {}", fields::unknown("earlier step", &name, earlier)));
            return previous;
        }
        found
    }
}
