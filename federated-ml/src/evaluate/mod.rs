//! The `evaluate` step. After a vertical learner the guest has the labels and the scores, so nothing
//! is sent.

mod across;
pub(crate) mod metrics;

use computing::{Block, Input, Kernel, Reduce, Task, register};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::Job;
use crate::context::Context;
use crate::error::Result;
use crate::frame::{Frame, Margins};
use crate::job::{Reveals, Who};
use crate::labels::{Truths, truths};
use crate::step::{Definition, Done, Shape, Step};
use crate::target::{Objective, Target};
use metrics::Cases;

/// Measures the model on each part of the rows. Only the guest gets the results, except that
/// after a horizontal learner every site gets those of all sites together. Rows without a label,
/// or with a class that training did not see, are left out and counted as `unlabelled`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Evaluate {
    /// With two classes, a score above this counts as the second in accuracy, precision, recall,
    /// F1 and the confusion matrix.
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
}

impl Default for Evaluate {
    fn default() -> Self {
        Self { threshold: 0.5 }
    }
}

impl Definition for Evaluate {
    const NAME: &'static str = "evaluate";

    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        if !input.scored {
            problems.push("it needs scores: put a learner before it".into());
        }
        input
    }
}

impl Step for Evaluate {
    fn reveals(&self, job: &Job) -> Reveals {
        let text = "the metrics of all sites' rows together, and each class's weight in 256 bins of the score";
        Vec::from_iter(job.demands().horizontal.then(|| (Who::Holders, text.into())))
    }

    fn run(&self, cx: &Context, frame: Frame) -> Result<Done> {
        let mut all = Map::new();
        if let (Some(scores), Some(label)) = (&frame.scores, &frame.schema.label) {
            let target = &scores.target;
            for (part, margins) in frame.parts.iter().zip(&scores.margins) {
                let truths = truths(target, label, &part.rows)?;
                let mut cases =
                    truths.zip(margins).reduce(Gather(target.clone()))?.unwrap_or_default();
                cases.counts_events = target.objective == Objective::Poisson;
                let mut unlabelled = part.rows.count() - cases.truths.len() as u64;
                let mut measured = if frame.aligned || cx.job.hosts.is_empty() {
                    cases.measure(&target.classes, self.threshold)?
                } else {
                    unlabelled = cx.team.sum_counts([unlabelled])?[0];
                    across::measure(cx.team, &cases, &target.classes, self.threshold)?
                };
                if unlabelled > 0 {
                    measured.insert("unlabelled".into(), unlabelled.into());
                }
                all.insert(part.purpose.name().into(), measured.into());
            }
        }
        Ok(Done { frame, metrics: all.into(), output: None, fitted: None })
    }
}

#[derive(Serialize, Deserialize)]
struct Gather(Target);
register!(Gather, "evaluate.gather");

impl Kernel for Gather {
    type Input = (Block<u64, Truths>, Block<u64, Margins>);
    type Output = Cases;

    fn run(&self, _: &Task, (truths, margins): Input<'_, Self>) -> computing::Result<Cases> {
        let mut cases = Cases::default();
        for (row, &truth) in truths.values.iter().enumerate().filter(|(_, truth)| !truth.0.is_nan())
        {
            cases.truths.push(truth);
            cases.scores.extend(self.0.scores(margins.values.row(row)));
        }
        Ok(cases)
    }
}

impl Reduce for Gather {
    fn merge(&self, mut left: Cases, right: Cases) -> computing::Result<Cases> {
        left.truths.extend(right.truths);
        left.scores.extend(right.scores);
        Ok(left)
    }
}
