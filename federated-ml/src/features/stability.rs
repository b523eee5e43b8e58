//! The `stability` step. Each party compares its own rows, so nothing is sent.

use computing::Table;
use dataset::{Rows, Schema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::check_count;
use super::cuts::{Cuts, Slots};
use crate::Job;
use crate::context::Context;
use crate::error::Result;
use crate::frame::{Frame, Purpose};
use crate::inputs::Inputs;
use crate::scores;
use crate::step::{Definition, Done, Needs, Place, Shape, Step, restore_sound, to_json};
use crate::tree::bins::for_each_column;

/// No bin counts as holding less than this share, so that the index stays finite.
const LEAST_SHARE: f64 = 1e-4;

/// The population stability index of each of a party's columns, and after a learner of the guest's
/// scores too: how far other rows are from the training rows, in bins of those. It is kept in the
/// model, so every scoring job reports it for the rows that it scores.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Stability {
    /// The most quantile bins of a column, besides one for missing values.
    #[schemars(range(min = 2, max = 100))]
    bins: u32,
}

impl Default for Stability {
    fn default() -> Self {
        Self { bins: 10 }
    }
}

#[derive(Serialize, Deserialize)]
struct Fitted {
    columns: Profile,
    scores: Option<Profile>,
}

/// Columns, their bins, and the training rows in each.
#[derive(Serialize, Deserialize)]
struct Profile {
    inputs: Inputs,
    bins: Vec<(Cuts, Vec<u64>)>,
}

impl Profile {
    fn fit(schema: &Schema, rows: &Table<u64, Rows>, bins: usize) -> Result<Self> {
        check_count(schema.fields.len())?;
        let mut cuts = Vec::new();
        for_each_column(rows, schema.absent(), |values, _| {
            cuts.push((
                cuts.len(),
                Cuts::by_quantiles(&schema.fields[cuts.len()].kind, values, bins),
            ));
        })?;
        let counts = Slots::new(schema, &cuts).count(rows)?;
        Ok(Self {
            inputs: Inputs::of(schema),
            bins: cuts.into_iter().map(|it| it.1).zip(counts).collect(),
        })
    }

    fn is_sound(&self) -> bool {
        let fits = |((cuts, rows), column): (&(Cuts, Vec<u64>), _)| {
            cuts.suit(column) && rows.len() == cuts.bins()
        };
        self.bins.len() == self.inputs.columns.len()
            && self.bins.iter().zip(&self.inputs.columns).all(fits)
    }

    /// The index of each column that the table still has. The model may no longer read them all.
    fn compare(&self, schema: &Schema, rows: &Table<u64, Rows>) -> Result<Map<String, Value>> {
        let present = Inputs::of(schema).columns;
        let found = |(column, bins): (&'_ crate::inputs::Feature, &'_ (Cuts, Vec<u64>))| {
            let at = schema.find(&column.name).filter(|&at| bins.0.suit(&present[at]))?;
            Some(((column.name.clone(), bins.1.clone()), (at, bins.0.clone())))
        };
        let (expected, cuts): (Vec<_>, Vec<_>) =
            self.inputs.columns.iter().zip(&self.bins).filter_map(found).unzip();
        let both = expected.into_iter().zip(Slots::new(schema, &cuts).count(rows)?);
        Ok(both
            .map(|((name, expected), actual)| (name, index(&expected, &actual).into()))
            .collect())
    }
}

fn index(expected: &[u64], actual: &[u64]) -> f64 {
    let [expected, actual] = [expected, actual].map(|counts| {
        let total = counts.iter().map(|&rows| rows as f64).sum::<f64>();
        counts.iter().map(move |&rows| (rows as f64 / total).max(LEAST_SHARE))
    });
    expected.zip(actual).map(|(e, a)| (a - e) * libm::log(a / e)).sum()
}

impl Definition for Stability {
    const NAME: &'static str = "stability";
    const PLACE: Place = Place::Anywhere;

    fn plan(&self, input: Shape, _: &mut Vec<String>) -> Shape {
        input
    }

    fn needs(&self, _: &Job, _: Shape, _: &mut Vec<String>) -> Needs {
        Needs { columns: true, ..Needs::default() }
    }

    fn restore(fitted: &Value) -> serde_json::Result<Box<dyn Step>> {
        restore_sound(fitted, |it: &Fitted| {
            it.columns.is_sound() && it.scores.iter().all(Profile::is_sound)
        })
    }
}

impl Step for Stability {
    fn run(&self, cx: &Context, frame: Frame) -> Result<Done> {
        let bins = self.bins as usize;
        let scores =
            scores::as_rows(&frame, 0)?.map(|(schema, rows)| Profile::fit(&schema, &rows, bins));
        let fitted = Fitted {
            columns: Profile::fit(&frame.schema, frame.rows()?, bins)?,
            scores: scores.transpose()?,
        };
        Ok(Done { fitted: Some(to_json(&fitted)), ..fitted.run(cx, frame)? })
    }
}

impl Step for Fitted {
    fn run(&self, _: &Context, frame: Frame) -> Result<Done> {
        let mut metrics = json!({});
        for (at, part) in
            frame.parts.iter().enumerate().filter(|part| part.1.purpose != Purpose::Train)
        {
            let entry = &mut metrics[part.purpose.name()];
            if let Some((profile, (schema, rows))) =
                self.scores.as_ref().zip(scores::as_rows(&frame, at)?)
            {
                *entry = profile.compare(&schema, &rows)?.into();
            }
            entry["columns"] = self.columns.compare(&frame.schema, &part.rows)?.into();
        }
        Ok(Done { frame, metrics, output: None, fitted: None })
    }
}
