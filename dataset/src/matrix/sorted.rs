//! Reading a matrix by columns.

use super::Matrix;

/// A matrix's entries by column, each column sorted by value and then by row.
#[derive(Debug, Clone)]
pub struct SortedColumns {
    offsets: Vec<usize>,
    entries: Vec<(u32, f64)>,
}

impl SortedColumns {
    /// The entries of a column as row and value. Panics past the last column.
    pub fn column(&self, column: usize) -> &[(u32, f64)] {
        &self.entries[self.offsets[column]..self.offsets[column + 1]]
    }
}

impl Matrix {
    /// A copy of the entries, to be read by column.
    pub fn sorted_columns(&self) -> SortedColumns {
        let mut offsets = vec![0; self.columns() + 1];
        for (column, _) in (0..self.rows()).flat_map(|row| self.row(row)) {
            offsets[column as usize + 1] += 1;
        }
        (0..self.columns()).for_each(|column| offsets[column + 1] += offsets[column]);

        let mut entries = vec![(0, 0.0); offsets[self.columns()]];
        let mut next = offsets.clone();
        for row in 0..self.rows() {
            for (column, value) in self.row(row) {
                entries[next[column as usize]] = (row as u32, value);
                next[column as usize] += 1;
            }
        }
        for span in offsets.windows(2) {
            entries[span[0]..span[1]].sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        SortedColumns { offsets, entries }
    }
}
