//! Reading a user's file.
//!
//! A file format is a [`Source`] of records. All else is shared: `header` finds the header and the
//! roles, `shape` tells rows from footers, `column` types the columns, and `blocks` builds rows.

mod blocks;
mod column;
mod decimal;
mod delimited;
mod header;
mod ids;
mod levels;
mod limits;
mod missing;
mod number;
mod numeric;
mod record;
mod shape;
mod text;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use computing::Engine;

use self::blocks::{Reading, Verdict};
use self::delimited::Delimited;
pub use self::header::Header;
use self::number::Mark;
use self::record::Source;
use self::text::Text;
use crate::{Dataset, Error, ReadOptions, Result};

/// Reads delimited text into a table, in bounded memory.
///
/// The file is opened more than once, so it cannot be a pipe. Its name means nothing, and is in no
/// error.
pub fn read(engine: &Engine, path: &Path, options: &ReadOptions) -> Result<Dataset> {
    read_source(engine, opener(path, options)?, options)
}

/// Reads a file as far as its header. Of the options, only the id, encoding and delimiter count.
pub fn header(path: &Path, options: &ReadOptions) -> Result<Header> {
    Header::read(&mut opener(path, options)?()?, options)
}

/// Gives a way to read the file from its start, as often as needed.
fn opener(
    path: &Path,
    options: &ReadOptions,
) -> Result<impl Fn() -> Result<Delimited<BufReader<File>>>> {
    if !path.metadata()?.is_file() {
        return Err(Error::Invalid("this is a folder, a pipe or a device, and not a file".into()));
    }
    let text = move || Text::new(BufReader::new(File::open(path)?), options.encoding.as_deref());
    let delimiter = delimited::delimiter(text, options)?;
    Ok(move || Ok(Delimited::new(text()?, delimiter)))
}

/// Most files are read once. If columns prove not to be what their first cells suggested, the file
/// is read again. Each reading settles the kind or the decimal mark of those columns for good.
fn read_source<S: Source>(
    engine: &Engine,
    open: impl Fn() -> Result<S>,
    options: &ReadOptions,
) -> Result<Dataset> {
    let mark = match options.decimal {
        None => None,
        Some('.') => Some(Mark::Point),
        Some(',') => Some(Mark::Comma),
        Some(c) => return Err(Error::Invalid(format!("--decimal is '.' or ',', not {c:?}"))),
    };
    let mut hints = Vec::new();
    loop {
        let mut reading = Reading::start(open()?, options, mark, &hints)?;
        let rows = engine.from_columns(std::iter::from_fn(|| reading.next_block().transpose()))?;
        match reading.finish()? {
            Verdict::Again(better) => hints = better,
            Verdict::Done(schema, renumber) => {
                let rows =
                    if renumber.changes_nothing() { rows } else { rows.map_values(renumber)? };
                return Ok(Dataset { schema: *schema, rows });
            }
        }
    }
}
