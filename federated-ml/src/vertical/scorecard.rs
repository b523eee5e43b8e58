//! The `scorecard` step. Each party rescales its own coefficients, so nothing is sent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::model::Part;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::export::{Effect, effects};
use crate::features::Cuts;
use crate::frame::Frame;
use crate::model::damaged;
use crate::scores;
use crate::step::{Definition, Done, Place, Shape, Step, to_json};

/// Turns the `logistic` model before it into points. The class that sorts last is the bad one, and more
/// points mean that it is less likely. Each party gets the points of its own columns, and the model's
/// scores gain the column `points`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Scorecard {
    /// The points at `base_odds`.
    #[schemars(range(min = -1e6, max = 1e6))]
    base_score: f64,
    /// Good rows for each bad one, at `base_score`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    base_odds: f64,
    /// The points that double the odds.
    #[schemars(range(max = 1e6), extend("exclusiveMinimum" = 0))]
    pdo: f64,
}

impl Default for Scorecard {
    fn default() -> Self {
        Self { base_score: 600.0, base_odds: 50.0, pdo: 20.0 }
    }
}

/// A row's points are `offset` less `factor` times its margin.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Points {
    offset: f64,
    factor: f64,
}

impl Points {
    pub(crate) fn of(self, margin: f64) -> f64 {
        self.offset - self.factor * margin
    }

    /// A column's lines of the card.
    fn lines(self, column: &str, effect: Effect) -> Vec<Value> {
        let (labels, values) = match effect {
            Effect::Line { coefficient, if_missing } => {
                (vec!["(each unit)".into(), "(missing)".into()], vec![coefficient, if_missing])
            }
            Effect::Bins { edges, values, if_missing } => {
                (Cuts::Edges(edges).labels(), [values, vec![if_missing]].concat())
            }
            Effect::Categories { categories, values, if_other, if_missing } => {
                (Cuts::Levels(categories).labels(), [values, vec![if_other, if_missing]].concat())
            }
        };
        let line = |(bin, value): (String, f64)| json!({ "column": column, "bin": bin, "points": 0.0 - self.factor * value });
        labels.into_iter().zip(values).map(line).collect()
    }
}

impl Definition for Scorecard {
    const NAME: &'static str = "scorecard";
    const PLACE: Place = Place::Amendment;

    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        if input.learner != Some("logistic") {
            problems.push("it needs `logistic` before it".into());
        }
        input
    }
}

impl Step for Scorecard {
    fn run(&self, cx: &Context, frame: Frame) -> Result<Done> {
        let factor = self.pdo / std::f64::consts::LN_2;
        let points =
            Points { offset: self.base_score - factor * libm::log(self.base_odds), factor };
        let learnt =
            cx.lineage.learnt().ok_or_else(|| damaged("there is none to make a scorecard of"))?;
        let mut part = Part::deserialize(learnt).map_err(damaged)?;
        let Ok([(constant, columns)]) =
            <[_; 1]>::try_from(effects(&cx.lineage.transforms()?, &part.inputs, &part.linear())?)
        else {
            return Err(Error::shared("a scorecard needs a label with two classes"));
        };
        let card: Value =
            columns.into_iter().flat_map(|(name, effect)| points.lines(&name, effect)).collect();
        // A host's constant is its part of the base points.
        let base =
            if part.target.is_some() { points.of(constant) } else { 0.0 - factor * constant };
        part.points = part.target.as_ref().map(|_| points);
        let output = frame
            .scores
            .as_ref()
            .map(|all| scores::output(&frame, all, part.points))
            .transpose()?;
        Ok(Done {
            frame,
            metrics: json!({ "base_points": base, "card": card }),
            output,
            fitted: Some(to_json(&part)),
        })
    }
}
