//! What a step is, and the registry of steps.

use dataset::{Output, Schema};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::context::{Context, Role};
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::{evaluate::Evaluate, psi::Psi, secureboost::SecureBoost, split::Split};

/// Every step that a job file can use.
pub(crate) const REGISTRY: &[Entry] =
    &[entry::<Psi>(), entry::<Split>(), entry::<SecureBoost>(), entry::<Evaluate>()];

/// What is known of a step's input before any data is read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Shape {
    pub aligned: bool,
    pub split: bool,
    pub validation: bool,
    pub scored: bool,
}

impl Shape {
    pub(crate) fn need_aligned(self, problems: &mut Vec<String>) {
        if !self.aligned {
            problems.push("it needs aligned rows: put `psi` before it".into());
        }
    }
}

/// A step that is ready to run.
pub(crate) trait Step: Send + Sync {
    /// Checks this party's table, before any work.
    fn check(&self, _role: Role, _schema: &Schema) -> Vec<Error> {
        Vec::new()
    }

    fn run(&self, cx: &Context, input: Frame) -> Result<Done>;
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

    /// The shape of the output. Notes why the input or the parameters will not do.
    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape;

    /// The step that scoring runs in this one's place. By default it is the step itself.
    fn restore(fitted: &Value) -> serde_json::Result<Box<dyn Step>> {
        Ok(Box::new(Self::deserialize(fitted)?))
    }
}

/// A [`Definition`] with its parameters filled in and its type forgotten.
pub(crate) trait Configured: Step {
    fn shape(&self, input: Shape, problems: &mut Vec<String>) -> Shape;

    /// The parameters, defaults included.
    fn settings(&self) -> Value;
}

impl<D: Definition> Configured for D {
    fn shape(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        self.plan(input, problems)
    }

    fn settings(&self) -> Value {
        to_json(self)
    }
}

/// One line of the registry.
pub(crate) struct Entry {
    pub name: &'static str,
    pub learner: bool,
    pub schema: fn() -> Value,
    pub configure: fn(Value) -> serde_json::Result<Box<dyn Configured>>,
    pub restore: fn(&Value) -> serde_json::Result<Box<dyn Step>>,
}

const fn entry<D: Definition>() -> Entry {
    Entry {
        name: D::NAME,
        learner: D::LEARNER,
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
