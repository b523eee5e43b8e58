//! Writing an output as CSV that is safe to open in a spreadsheet.

use std::fmt::Write as _;
use std::io::{self, Write};

use computing::Column;

use super::{Cells, Output, Values};
use crate::Result;
use crate::formula::guard;

impl Output {
    /// Writes UTF-8 CSV. Text that a spreadsheet would run as a formula gets an apostrophe in
    /// front, which cofit's reader takes off again.
    pub fn write_csv(&self, to: impl Write) -> Result<()> {
        let mut csv = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(to);
        csv.write_record(self.header.iter().map(|name| guard(name).into_owned()))
            .map_err(io::Error::from)?;
        for block in self.checked_blocks() {
            write_rows(&mut csv, &block?.values).map_err(io::Error::from)?;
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
