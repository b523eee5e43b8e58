//! Turns margins into the table of predictions that users get.

use computing::{Block, Input, Kernel, Task, register};
use dataset::{Cells, Output, Rows, Values};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::frame::{Frame, Margins, Purpose, Scores};
use crate::target::{Objective, Target, likeliest};

/// The predictions for every part of the frame, in the order of the guest's file.
pub(crate) fn output(frame: &Frame, scores: &Scores) -> Result<Output> {
    let target = &scores.target;
    let mut header = vec!["id".to_owned()];
    if frame.parts[0].purpose != Purpose::Scored {
        header.push("part".into());
    }
    header.push("prediction".into());
    match target.classes.len() {
        2 => header.push("score".into()),
        _ => header.extend(target.classes.iter().map(|class| format!("score_{class}"))),
    }

    let of_part = |index: usize| {
        let part = &frame.parts[index];
        let kernel = Predictions { target: target.clone(), purpose: part.purpose };
        part.rows.zip(&scores.margins[index]).map_partitions(kernel)
    };
    let by_line =
        (1..frame.parts.len()).try_fold(of_part(0)?, |all, part| all.union(&of_part(part)?))?;
    Ok(Output { header, cells: by_line.align()? })
}

#[derive(Serialize, Deserialize)]
struct Predictions {
    target: Target,
    purpose: Purpose,
}
register!(Predictions, "scores.predictions");

impl Kernel for Predictions {
    type Input = (Block<u64, Rows>, Block<u64, Margins>);
    type Output = Block<u64, Cells>;

    fn run(&self, _: &Task, (rows, margins): Input<'_, Self>) -> computing::Result<Self::Output> {
        let (rows, classes) = (&rows.values, &self.target.classes);
        let scores: Vec<Vec<f64>> =
            (0..rows.ids.len()).map(|row| self.target.scores(margins.values.row(row))).collect();
        let numbers = |class: usize| Values::Number(scores.iter().map(|row| row[class]).collect());

        let mut cells = vec![Values::Text(rows.ids.clone())];
        if self.purpose != Purpose::Scored {
            cells.push(Values::Text(vec![self.purpose.name().into(); scores.len()]));
        }
        if self.target.objective == Objective::Regression {
            cells.push(numbers(0));
        } else {
            cells.push(Values::Text(
                scores.iter().map(|row| classes[likeliest(row)].clone()).collect(),
            ));
            // Of two classes, only the last has a column.
            cells.extend((usize::from(classes.len() == 2)..classes.len()).map(numbers));
        }
        Ok(Block { keys: rows.lines.clone(), values: Cells(cells) })
    }
}
