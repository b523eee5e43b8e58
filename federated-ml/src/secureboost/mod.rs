//! The `secureboost` step, and scoring with what it learnt.

mod bitmaps;
mod cipher;
pub(crate) mod model;
mod paillier;
mod params;
pub(crate) mod predict;
mod protocol;
#[cfg(test)]
mod tests;
mod train;

use dataset::Schema;
use serde_json::Value;

use crate::context::{Context, Role};
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::model::damaged;
use crate::step::{Definition, Done, Shape, Step, check_key_bits, restore_sound, to_json};
use crate::{Job, labels, scores};
use model::Fitted;
use params::CipherName;
pub(crate) use params::{Boosting, SecureBoost};
pub(crate) use train::Watched;

impl Definition for SecureBoost {
    const NAME: &'static str = "secureboost";
    const LEARNER: bool = true;

    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        input.need_aligned(problems);
        check_key_bits(self.key_bits, problems);
        self.boosting.check(input, problems);
        Shape { scored: true, ..input }
    }

    fn restore(fitted: &Value) -> serde_json::Result<Box<dyn Step>> {
        restore_sound(fitted, Fitted::is_sound)
    }
}

impl Step for SecureBoost {
    fn check(&self, _: &Job, role: Role, schema: &Schema) -> Vec<Error> {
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
    fn check(&self, _: &Job, role: Role, schema: &Schema) -> Vec<Error> {
        if matches!(self, Self::Guest(_)) != (role == Role::Guest) {
            return vec![damaged("it is the part of another role")];
        }
        self.inputs().bind(schema).err().into_iter().collect()
    }

    fn run(&self, cx: &Context, frame: Frame) -> Result<Done> {
        let schema = frame.schema.clone();
        let table = self.inputs().bind(&schema)?;
        match self {
            Self::Host(model) => scores::of_parts(cx, frame, None, |cx, rows| {
                predict::host(cx, &model.trees, &table, rows).map(|()| None)
            }),
            Self::Guest(model) => scores::of_parts(cx, frame, Some(&model.target), |cx, rows| {
                predict::guest(cx, &model.trees, &table, rows, &predict::start(model, rows)?)
                    .map(Some)
            }),
        }
    }
}
