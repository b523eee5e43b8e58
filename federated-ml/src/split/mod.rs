//! The `split` step. Every party draws the same rows from the job's seed, so nothing is sent.

use computing::{BLOCK_ROWS, Block, Input, Kernel, Task, register};
use dataset::Rows;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::frame::{Frame, Part, Purpose, in_id_order};
use crate::step::{Definition, Done, Shape, Step};

/// Sets rows aside at random for testing and for validation. The rest are trained on. Without
/// `psi` before it, each site splits its own rows.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Split {
    /// The share of the rows to test on.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    test: f64,
    /// The share of the rows to watch while training, for early stopping.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    validation: f64,
}

impl Default for Split {
    fn default() -> Self {
        Self { test: 0.2, validation: 0.0 }
    }
}

impl Definition for Split {
    const NAME: &'static str = "split";

    fn plan(&self, input: Shape, problems: &mut Vec<String>) -> Shape {
        if input.split {
            problems
                .push("the rows are already split: one step sets `test` and `validation`".into());
        }
        if self.test + self.validation >= 1.0 {
            problems.push("`test` and `validation` together leave no rows to train on".into());
        }
        Shape { split: true, validation: self.validation > 0.0, scored: false, ..input }
    }
}

impl Step for Split {
    fn run(&self, cx: &Context, input: Frame) -> Result<Done> {
        let rows = if input.aligned { input.rows()?.clone() } else { in_id_order(input.rows()?)? };
        let total = rows.count() as usize;
        let [validation, test] = [self.validation, self.test]
            .map(|share| ((share * total as f64).round() as usize).max(usize::from(share > 0.0)));
        if validation + test >= total {
            return Err(match input.aligned {
                true => Error::shared(format!("{total} common rows are too few to split")),
                false => Error::private(
                    format!("{total} rows are too few to split"),
                    "it has too few rows to split",
                ),
            });
        }
        let sizes = [
            (Purpose::Train, total - validation - test),
            (Purpose::Validation, validation),
            (Purpose::Test, test),
        ];

        let mut draws: Vec<u8> =
            sizes.iter().flat_map(|&(purpose, size)| vec![purpose as u8; size]).collect();
        draws.shuffle(&mut cx.seed.rng());
        let draws = cx
            .engine
            .from_columns(draws.chunks(BLOCK_ROWS).map(|block| Result::Ok(block.to_vec())))?;

        let (mut parts, mut metrics) = (Vec::new(), Map::new());
        for (purpose, size) in sizes {
            metrics.insert(purpose.name().into(), size.into());
            if size > 0 {
                parts.push(Part {
                    purpose,
                    rows: rows.zip(&draws).filter(Drawn(purpose))?.align()?,
                });
            }
        }
        let frame = Frame { schema: input.schema, parts, scores: None, aligned: input.aligned };
        Ok(Done { frame, metrics: metrics.into(), output: None, fitted: None })
    }
}

#[derive(Serialize, Deserialize)]
struct Drawn(Purpose);
register!(Drawn, "split.drawn");

impl Kernel for Drawn {
    type Input = (Block<u64, Rows>, Block<u64, Vec<u8>>);
    type Output = Vec<bool>;

    fn run(&self, _: &Task, (_, draws): Input<'_, Self>) -> computing::Result<Vec<bool>> {
        Ok(draws.values.iter().map(|&draw| draw == self.0 as u8).collect())
    }
}
