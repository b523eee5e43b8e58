//! Parquet as a source of records. Its columns are read a batch at a time, and turned into rows.

mod cells;

use std::fs::File;
use std::path::Path;

use parquet::basic::Repetition;
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::cells::Leaf;
use super::parsing;
use crate::read::limits;
use crate::read::record::{Record, Source, fault};
use crate::{Error, Result};

const NAME: &str = "Parquet";
/// About how many cells a batch holds.
const BATCH_CELLS: usize = 1 << 16;

pub(super) struct Parquet {
    file: SerializedFileReader<File>,
    /// Each column's name, and its place among the file's leaves unless it is nested.
    columns: Vec<(String, Option<usize>)>,
    /// More columns, each with its one value.
    keys: Vec<(String, String)>,
    next_group: usize,
    rows_left_in_group: usize,
    leaves: Vec<Option<Leaf>>,
    /// A record for each column, with a cell for each row of the batch.
    batch: Vec<Record>,
    batch_rows: std::ops::Range<usize>,
    /// The header is line 0, so that a line is the number of its row.
    line: u64,
    bytes: u64,
}

impl Parquet {
    pub(super) fn open(path: &Path, keys: &[(String, String)]) -> Result<Self> {
        let file = File::open(path)?;
        let file = parsing(NAME, || SerializedFileReader::new(file))?;
        let schema = file.metadata().file_metadata().schema_descr();
        let fields = schema.root_schema().get_fields();
        if fields.len() > limits::COLUMNS {
            let problem =
                format!("the file has more than the limit of {} columns", limits::COLUMNS);
            return Err(Error::Invalid(problem));
        }
        let mut columns: Vec<_> = fields.iter().map(|f| (f.name().to_owned(), None)).collect();
        for leaf in 0..schema.num_columns() {
            let root = schema.get_column_root(leaf);
            if root.is_primitive() && root.get_basic_info().repetition() != Repetition::REPEATED {
                columns[schema.get_column_root_idx(leaf)].1 = Some(leaf);
            }
        }
        // A cell counts as at least a byte, however well it is packed.
        let sizes = file.metadata().row_groups().iter().map(|group| {
            let cells = group.num_rows().saturating_mul(columns.len() as i64);
            cells.max(group.total_byte_size()).unsigned_abs()
        });
        limits::check_size(sizes.fold(0, u64::saturating_add))?;
        Ok(Self {
            batch: vec![Record::default(); columns.len()],
            file,
            // Some writers keep the column in the file as well.
            keys: keys.iter().filter(|key| columns.iter().all(|c| c.0 != key.0)).cloned().collect(),
            columns,
            next_group: 0,
            rows_left_in_group: 0,
            leaves: Vec::new(),
            batch_rows: 0..0,
            line: 0,
            bytes: 0,
        })
    }

    pub(super) fn has_rows(&self) -> bool {
        self.file.metadata().file_metadata().num_rows() > 0
    }

    /// False at the end of the file.
    fn read_batch(&mut self) -> parquet::errors::Result<bool> {
        while self.rows_left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group)?;
            self.next_group += 1;
            self.rows_left_in_group = group.metadata().num_rows().try_into()?;
            let open = |&(_, leaf): &(_, Option<usize>)| leaf.map(|leaf| Leaf::new(&*group, leaf));
            self.leaves =
                self.columns.iter().map(open).map(Option::transpose).collect::<Result<_, _>>()?;
        }
        let rows = (BATCH_CELLS / self.columns.len().max(1)).clamp(1, 256);
        let rows = rows.min(self.rows_left_in_group);
        for (leaf, cells) in self.leaves.iter_mut().zip(&mut self.batch) {
            cells.clear(0);
            leaf.iter_mut().try_for_each(|leaf| leaf.read(rows, cells))?;
        }
        self.rows_left_in_group -= rows;
        self.batch_rows = 0..rows;
        Ok(true)
    }
}

impl Source for Parquet {
    fn next(&mut self, record: &mut Record) -> Result<bool> {
        record.clear(self.line);
        self.line += 1;
        if record.line == 0 {
            self.columns.iter().for_each(|(name, _)| record.push(name));
            self.keys.iter().for_each(|(name, _)| record.push(name));
            return Ok(true);
        }
        if self.batch_rows.is_empty() && !parsing(NAME, || self.read_batch())? {
            return Ok(false);
        }
        let row = self.batch_rows.start;
        self.batch_rows.start += 1;
        for (cells, leaf) in self.batch.iter().zip(&self.leaves) {
            match leaf {
                Some(_) => record.push_from(cells, row),
                None => record.push_unreadable("holds lists or records"),
            }
        }
        self.keys.iter().for_each(|(_, value)| record.push(value));
        if record.text.len() > limits::ROW_BYTES {
            return Err(fault(record.line, limits::long_row()));
        }
        self.bytes += record.text.len() as u64;
        limits::check_size(self.bytes)?;
        Ok(true)
    }

    fn is_exact(&self) -> bool {
        true
    }
}
