//! What a step is, and the registry of steps.

use dataset::{Output, Schema};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::context::{Context, Role};
use crate::error::{Error, Result};
use crate::features::transform::Transform;
use crate::features::{Binning, Correlation, Impute, OneHot, Scale, Select, Stability, Statistics};
use crate::frame::Frame;
use crate::horizontal::{GraphEmbeddings, GraphLinks, GraphNodes};
use crate::horizontal::{HorizontalBoost, HorizontalKmeans, HorizontalLogistic, HorizontalMlp};
use crate::job::{Cost, Load, Reveals};
use crate::online::Live;
use crate::split::{Sample, Split, Union};
use crate::vertical::{Linear, Logistic, Poisson, Scorecard};
use crate::{Job, evaluate::Evaluate, psi::Psi, secureboost::SecureBoost};

/// Every step that a job file can use.
pub(crate) const REGISTRY: &[Entry] = &[
    entry::<Psi>(),
    entry::<Split>(),
    entry::<Sample>(),
    entry::<Union>(),
    entry::<Statistics>(),
    entry::<Impute>(),
    entry::<Scale>(),
    entry::<OneHot>(),
    entry::<Binning>(),
    entry::<Correlation>(),
    entry::<Select>(),
    entry::<SecureBoost>(),
    entry::<Logistic>(),
    entry::<Linear>(),
    entry::<Poisson>(),
    entry::<HorizontalBoost>(),
    entry::<HorizontalLogistic>(),
    entry::<HorizontalMlp>(),
    entry::<HorizontalKmeans>(),
    entry::<GraphNodes>(),
    entry::<GraphLinks>(),
    entry::<GraphEmbeddings>(),
    entry::<Scorecard>(),
    entry::<Evaluate>(),
    entry::<Stability>(),
];

/// What is known of a step's input before any data is read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Shape {
    pub aligned: bool,
    pub split: bool,
    pub validation: bool,
    pub scored: bool,
    /// The step that gave the scores.
    pub learner: Option<&'static str>,
    /// Whether a step has changed the columns, or taken them for those of sites.
    pub changed: bool,
    /// Whether the columns' information values are known, and their correlations.
    pub ivs: bool,
    pub correlations: bool,
}

impl Shape {
    pub(crate) fn need_aligned(self, problems: &mut Vec<String>) {
        if !self.aligned {
            problems.push("it needs aligned rows: put `psi` before it".into());
        }
    }

    pub(crate) fn need_validation(self, patience: Option<u32>, problems: &mut Vec<String>) {
        if patience.is_some() && !self.validation {
            problems.push("`early_stopping_rounds` needs validation rows: set `validation` in a `split` before it".into());
        }
    }
}

pub(crate) fn check_key_bits(bits: u32, problems: &mut Vec<String>) {
    if ![2048, 3072].contains(&bits) {
        problems.push(format!("`key_bits`: it must be 2048 or 3072, not {bits}"));
    }
}

/// What a step asks of the job's parties.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// It reads columns, though it is no learner.
    pub columns: bool,
    /// It uses the arbiter, if the job has one.
    pub arbiter: bool,
    /// It shows the guest the hosts' scores at every step.
    pub partial_scores: bool,
    pub dropouts: bool,
    /// For a step across sites, the fewest sites in one of its sums.
    pub smallest_sum: Option<usize>,
    /// The fewest of a host's rows that a leaf, a category or a cluster may show.
    pub smallest_group: Option<u32>,
    /// What it spends, if it trains with differential privacy.
    pub epsilon: Option<f64>,
    /// The fewest contributors to a sum over neighbours, if sites exchange those.
    pub neighbour_sums: Option<u32>,
}

impl Needs {
    /// What a step needs that may run with either's parameters.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            columns: self.columns || other.columns,
            arbiter: self.arbiter || other.arbiter,
            partial_scores: self.partial_scores || other.partial_scores,
            dropouts: self.dropouts || other.dropouts,
            smallest_sum: self.smallest_sum.into_iter().chain(other.smallest_sum).min(),
            smallest_group: self.smallest_group.into_iter().chain(other.smallest_group).min(),
            epsilon: self.epsilon.or(other.epsilon),
            neighbour_sums: self.neighbour_sums.or(other.neighbour_sums),
        }
    }
}

/// A step that is ready to run.
pub(crate) trait Step: Send + Sync {
    /// Checks this party's table, before any work.
    fn check(&self, _job: &Job, _role: Role, _schema: &Schema) -> Vec<Error> {
        Vec::new()
    }

    /// What parties learn of each other, for the text that an approver reads. The job has hosts.
    fn reveals(&self, _job: &Job) -> Reveals {
        Vec::new()
    }

    /// Roughly what it costs, if that is more than reading the rows.
    fn cost(&self, _job: &Job, _load: &Load) -> Cost {
        Cost::default()
    }

    /// For a fitted step that changes columns, the schema that the next step gets.
    fn reshape(&self, _schema: &Schema) -> Option<Schema> {
        None
    }

    fn run(&self, cx: &Context, input: Frame) -> Result<Done>;

    /// What a fitted step is to a single row.
    fn stage(self: Box<Self>) -> Stage {
        Stage::Other
    }
}

pub(crate) enum Stage {
    Ids(Psi),
    Columns(Transform),
    Learner(Box<dyn Live>),
    /// It needs the row's neighbours too.
    Graph,
    Other,
}

/// Where a step's fitted part goes in a model.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    BeforeLearner,
    Learner,
    /// In place of the learner's.
    Amendment,
    /// Before or after the learner, as the job has it.
    Anywhere,
}

/// What a step leaves behind.
pub(crate) struct Done {
    pub frame: Frame,
    pub metrics: Value,
    pub output: Option<Output>,
    /// What scoring needs of this step. [`Definition::restore`] reads it back.
    pub fitted: Option<Value>,
}

/// A step as users name it. The type's fields are its parameters: their defaults, ranges and
/// comments give the checks, the JSON schema and the reference page.
pub(crate) trait Definition:
    Step + Default + Serialize + DeserializeOwned + JsonSchema + 'static
{
    const NAME: &'static str;
    const LEARNER: bool = false;
    /// Whether it learns from labels.
    const SUPERVISED: bool = Self::LEARNER;
    const PLACE: Place = if Self::LEARNER { Place::Learner } else { Place::BeforeLearner };
    /// Whether it changes nothing but which rows are trained on.
    const SAMPLES: bool = false;
    /// Whether it takes several inputs.
    const JOINS: bool = false;
    /// Whether it takes the party's table as it is, with its edges.
    const READS_GRAPH: bool = false;

    /// The shape of the output. Notes why the input or the parameters will not do.
    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape;

    /// Notes why the job's parties will not do.
    fn needs(&self, _job: &Job, _input: Shape, _problems: &mut Vec<String>) -> Needs {
        Needs::default()
    }

    /// The step that scoring runs in this one's place. By default it is the step itself.
    fn restore(fitted: &Value) -> serde_json::Result<Box<dyn Step>> {
        Ok(Box::new(Self::deserialize(fitted)?))
    }
}

/// Reads a fitted step back, unless it has been edited into something that scoring cannot rely on.
pub(crate) fn restore_sound<S: Step + DeserializeOwned + 'static>(
    fitted: &Value,
    is_sound: fn(&S) -> bool,
) -> serde_json::Result<Box<dyn Step>> {
    match S::deserialize(fitted)? {
        step if is_sound(&step) => Ok(Box::new(step)),
        _ => Err(serde::de::Error::custom("its parts do not fit together")),
    }
}

/// A [`Definition`] with its parameters filled in and its type forgotten.
pub(crate) trait Configured: Step {
    fn shape(&self, job: &Job, input: Shape, problems: &mut Vec<String>) -> (Shape, Needs);

    /// The parameters, defaults included.
    fn settings(&self) -> Value;
}

impl<D: Definition> Configured for D {
    fn shape(&self, job: &Job, input: Shape, problems: &mut Vec<String>) -> (Shape, Needs) {
        (self.plan(input, problems), self.needs(job, input, problems))
    }

    fn settings(&self) -> Value {
        to_json(self)
    }
}

/// One line of the registry.
pub(crate) struct Entry {
    pub name: &'static str,
    pub learner: bool,
    pub supervised: bool,
    pub place: Place,
    pub samples: bool,
    pub joins: bool,
    pub reads_graph: bool,
    pub schema: fn() -> Value,
    pub configure: fn(Value) -> serde_json::Result<Box<dyn Configured>>,
    pub restore: fn(&Value) -> serde_json::Result<Box<dyn Step>>,
}

const fn entry<D: Definition>() -> Entry {
    Entry {
        name: D::NAME,
        learner: D::LEARNER,
        supervised: D::SUPERVISED,
        place: D::PLACE,
        samples: D::SAMPLES,
        joins: D::JOINS,
        reads_graph: D::READS_GRAPH,
        schema: schema_of::<D>,
        configure: |parameters| Ok(Box::new(serde_json::from_value::<D>(parameters)?)),
        restore: D::restore,
    }
}

pub(crate) fn find(name: &str) -> Option<&'static Entry> {
    REGISTRY.iter().find(|entry| entry.name == name)
}

/// A type's JSON schema, whole in itself.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

pub(crate) fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("our own types have a JSON form")
}
