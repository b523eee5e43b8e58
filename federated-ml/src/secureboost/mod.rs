//! The `secureboost` step, and scoring with what it learnt.

mod bitmaps;
mod cipher;
mod model;
mod paillier;
mod params;
mod predict;
mod protocol;
#[cfg(test)]
mod tests;
mod train;

use dataset::Schema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::{Context, Role};
use crate::error::{Error, Result};
use crate::frame::{Frame, Scores};
use crate::model::damaged;
use crate::step::{Definition, Done, Shape, Step, to_json};
use crate::{labels, scores};
use model::Fitted;
use params::CipherName;
pub(crate) use params::SecureBoost;

impl Definition for SecureBoost {
    const NAME: &'static str = "secureboost";
    const LEARNER: bool = true;

    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        input.need_aligned(problems);
        if ![2048, 3072].contains(&self.key_bits) {
            problems.push(format!("`key_bits`: it must be 2048 or 3072, not {}", self.key_bits));
        }
        if self.early_stopping_rounds.is_some() && !input.validation {
            problems.push("`early_stopping_rounds` needs validation rows: set `validation` in a `split` before it".into());
        }
        Shape { scored: true, ..input }
    }

    fn restore(fitted: &Value) -> serde_json::Result<Box<dyn Step>> {
        let fitted = Fitted::deserialize(fitted)?;
        if !fitted.is_sound() {
            return Err(serde::de::Error::custom("its trees do not fit together"));
        }
        Ok(Box::new(fitted))
    }
}

impl Step for SecureBoost {
    fn check(&self, role: Role, schema: &Schema) -> Vec<Error> {
        labels::label_of(schema).err().filter(|_| role == Role::Guest).into_iter().collect()
    }

    fn run(&self, cx: &Context, input: Frame) -> Result<Done> {
        let (fitted, history) = match self.cipher {
            CipherName::Paillier => train::train::<crypto::paillier::SecretKey>(cx, self, &input)?,
        };
        let mut metrics = to_json(&history);
        match &fitted {
            Fitted::Guest(model) => {
                metrics["objective"] = to_json(&model.target.objective);
                metrics["trees"] = model.trees.len().into();
                metrics["importance"] = model.importance(&cx.job.guest, &cx.job.hosts);
            }
            Fitted::Host(model) => {
                metrics["trees"] = model.trees.len().into();
                metrics["importance"] = model.importance(cx.session.me());
            }
        }
        Ok(Done { metrics, fitted: Some(to_json(&fitted)), ..fitted.run(cx, input)? })
    }
}

/// A fitted model scores every part of its input. Training and scoring jobs both come here.
impl Step for Fitted {
    fn check(&self, role: Role, schema: &Schema) -> Vec<Error> {
        if matches!(self, Self::Guest(_)) != (role == Role::Guest) {
            return vec![damaged("it is the part of another role")];
        }
        self.inputs().bind(schema).err().into_iter().collect()
    }

    fn run(&self, cx: &Context, mut frame: Frame) -> Result<Done> {
        let rows = frame.rows()?.count();
        let table = self.inputs().bind(&frame.schema)?;
        let mut margins = Vec::new();
        for part in &frame.parts {
            let (cx, rows) = (cx.at(part.purpose.name()), &part.rows);
            match self {
                Self::Host(model) => predict::host(&cx, &model.trees, &table, rows)?,
                Self::Guest(model) => {
                    margins.push(predict::guest(
                        &cx,
                        &model.trees,
                        &table,
                        rows,
                        &predict::start(model, rows)?,
                    )?);
                }
            }
        }
        let mut metrics = json!({ "rows": rows });
        if let Self::Guest(model) = self {
            metrics["unscored"] = (frame.schema.rows - rows).into();
            frame.scores = Some(Scores { target: model.target.clone(), margins });
        }
        let output =
            frame.scores.as_ref().map(|scores| scores::output(&frame, scores)).transpose()?;
        Ok(Done { frame, metrics, output, fitted: None })
    }
}
