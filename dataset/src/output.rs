//! Results for the user, and writing them as CSV.

use std::fmt::Write as _;
use std::io::{self, Write};

use computing::{Column, Table};
use serde::{Deserialize, Serialize};

use crate::formula::guard;
use crate::{Error, Result};

/// One column of an output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Values {
    /// Text.
    Text(Vec<String>),
    /// Numbers. NaN is written as an empty cell.
    Number(Vec<f64>),
}

impl Values {
    fn len(&self) -> usize {
        match self {
            Self::Text(texts) => texts.len(),
            Self::Number(numbers) => numbers.len(),
        }
    }

    fn append(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::Text(texts), Self::Text(more)) => texts.extend_from_slice(more),
            (Self::Number(numbers), Self::Number(more)) => numbers.extend_from_slice(more),
            _ => *self = Self::Text([self.texts(), more.texts()].concat()),
        }
    }

    fn texts(&self) -> Vec<String> {
        let text = |n: &f64| if n.is_nan() { String::new() } else { n.to_string() };
        match self {
            Self::Text(texts) => texts.clone(),
            Self::Number(numbers) => numbers.iter().map(text).collect(),
        }
    }
}

/// A block of an output: columns of one length.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cells(pub Vec<Values>);

impl Column for Cells {
    fn len(&self) -> usize {
        self.0.first().map_or(0, Values::len)
    }

    fn bytes(&self) -> usize {
        let bytes = |values: &Values| match values {
            Values::Text(texts) => texts.bytes(),
            Values::Number(numbers) => numbers.bytes(),
        };
        self.0.iter().map(bytes).sum()
    }

    fn take(&self, rows: &[u32]) -> Self {
        let take = |values: &Values| match values {
            Values::Text(texts) => Values::Text(Column::take(texts, rows)),
            Values::Number(numbers) => Values::Number(Column::take(numbers, rows)),
        };
        Self(self.0.iter().map(take).collect())
    }

    fn concat(parts: &[&Self]) -> Self {
        let mut whole = Self::default();
        for &part in parts {
            if whole.is_empty() {
                whole = part.clone();
            } else if !part.is_empty() {
                whole.0.iter_mut().zip(&part.0).for_each(|(values, more)| values.append(more));
            }
        }
        whole
    }
}

computing::register_table!(u64, Cells, "position.cells");

/// A table of results.
#[derive(Clone)]
pub struct Output {
    /// The name of each column.
    pub header: Vec<String>,
    /// The rows, in block order.
    pub cells: Table<u64, Cells>,
}

impl Output {
    /// Writes UTF-8 CSV. Text that a spreadsheet would run as a formula gets an apostrophe in
    /// front, which cofit's reader takes off again.
    pub fn write_csv(&self, to: impl Write) -> Result<()> {
        let mut csv = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(to);
        csv.write_record(self.header.iter().map(|name| guard(name).into_owned()))
            .map_err(io::Error::from)?;
        for block in self.cells.blocks() {
            let cells = &block?.values;
            let ragged = cells.0.iter().any(|values| values.len() != cells.len());
            if ragged || (!cells.is_empty() && cells.0.len() != self.header.len()) {
                return Err(Error::Invalid("the output's columns do not fit its header".into()));
            }
            write_rows(&mut csv, cells).map_err(io::Error::from)?;
        }
        Ok(csv.flush()?)
    }
}

fn write_rows(csv: &mut csv::Writer<impl Write>, cells: &Cells) -> csv::Result<()> {
    let mut digits = String::new();
    for row in 0..cells.len() {
        for values in &cells.0 {
            match values {
                Values::Text(texts) => csv.write_field(guard(&texts[row]).as_bytes())?,
                Values::Number(numbers) => {
                    let number = numbers[row];
                    digits.clear();
                    // Writing to a `String` cannot fail.
                    let _ = match number.abs() {
                        size if size.is_nan() => Ok(()),
                        size if size == 0.0 || (1e-7..1e21).contains(&size) => {
                            write!(digits, "{number}")
                        }
                        _ => write!(digits, "{number:e}"),
                    };
                    csv.write_field(guard(&digits).as_bytes())?;
                }
            }
        }
        csv.write_record(None::<&[u8]>)?;
    }
    Ok(())
}
