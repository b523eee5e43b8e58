//! Turns margins into the table of predictions that users get.

use computing::{Block, Input, Kernel, Table, Task, register};
use dataset::{Cells, Output, Rows, Values};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Use;
use crate::context::Context;
use crate::error::Result;
use crate::frame::{Frame, Margins, Part, Purpose, Scores};
use crate::step::Done;
use crate::target::{Target, likeliest};

/// Scores every part of the frame. Only a party with a `target` gets margins, and an output.
pub(crate) fn of_parts(
    cx: &Context,
    mut frame: Frame,
    target: Option<&Target>,
    score: impl Fn(&Context, &Table<u64, Rows>) -> Result<Option<Table<u64, Margins>>>,
) -> Result<Done> {
    let (rows, mut margins) = (frame.rows()?.count(), Vec::new());
    if target.is_none() && frame.parts[0].purpose == Purpose::Scored {
        cx.permit(Use::ScoredRows(rows))?;
    }
    for part in &frame.parts {
        margins.extend(score(&cx.at(part.purpose.name()), &part.rows)?);
    }
    let mut metrics = json!({ "rows": rows });
    if let Some(target) = target {
        metrics["unscored"] = (frame.schema.rows - rows).into();
        frame.scores = Some(Scores { target: target.clone(), margins });
    }
    let output = frame.scores.as_ref().map(|scores| output(&frame, scores)).transpose()?;
    Ok(Done { frame, metrics, output, fitted: None })
}

fn output(frame: &Frame, Scores { target, margins }: &Scores) -> Result<Output> {
    let mut header = vec!["prediction".to_owned()];
    match target.classes.len() {
        2 => header.push("score".into()),
        _ => header.extend(target.classes.iter().map(|class| format!("score_{class}"))),
    }
    by_line(frame, header, |index, part| {
        let kernel = Predictions { target: target.clone(), purpose: part.purpose };
        part.rows.zip(&margins[index]).map_partitions(kernel)
    })
}

/// The [`lines`] of every part of the frame, in the order of this party's file.
pub(crate) fn by_line(
    frame: &Frame,
    columns: Vec<String>,
    of_part: impl Fn(usize, &Part) -> computing::Result<Table<u64, Cells>>,
) -> Result<Output> {
    let part = (frame.parts[0].purpose != Purpose::Scored).then(|| "part".into());
    let header = ["id".to_owned()].into_iter().chain(part).chain(columns).collect();
    let mut others = frame.parts.iter().enumerate().skip(1);
    let all = others
        .try_fold(of_part(0, &frame.parts[0])?, |all, (at, part)| all.union(&of_part(at, part)?))?;
    Ok(Output { header, cells: all.align()? })
}

/// Puts each row's id and part before `columns`, and keys it by its line.
pub(crate) fn lines(rows: &Rows, purpose: Purpose, columns: Vec<Values>) -> Block<u64, Cells> {
    let part = (purpose != Purpose::Scored)
        .then(|| Values::Text(vec![purpose.name().into(); rows.ids.len()]));
    let cells = [Values::Text(rows.ids.clone())].into_iter().chain(part).chain(columns).collect();
    Block { keys: rows.lines.clone(), values: Cells(cells) }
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

        let mut cells = Vec::new();
        if classes.is_empty() {
            cells.push(numbers(0));
        } else {
            cells.push(Values::Text(
                scores.iter().map(|row| classes[likeliest(row)].clone()).collect(),
            ));
            // Of two classes, only the last has a column.
            cells.extend((usize::from(classes.len() == 2)..classes.len()).map(numbers));
        }
        Ok(lines(rows, self.purpose, cells))
    }
}
