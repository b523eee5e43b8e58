//! The training matrix: the one form in which learners see data.

mod binary;
mod build;
mod slice;
mod sorted;

use serde::{Deserialize, Serialize};

pub use sorted::SortedColumns;

/// Rows of finite numbers, dense or sparse, with what training needs to know of each row.
///
/// NaN is missing. Two matrices are equal if they have the same shape, entries and row metadata,
/// however they are stored.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Matrix(Parts);

/// A matrix that has not been checked yet.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
struct Parts {
    rows: usize,
    columns: usize,
    /// Row by row. Dense: `columns` to a row, NaN where missing. Sparse: only the entries.
    values: Vec<f64>,
    sparse: Option<Index>,
    /// Indexed by [`Meta`].
    meta: [Option<PerRow>; 5],
}

/// Where the values of a sparse matrix belong.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Index {
    /// Row `i` has the values `offsets[i]..offsets[i + 1]`.
    offsets: Vec<usize>,
    /// The column of each value, increasing within a row.
    columns: Vec<u32>,
}

impl Index {
    fn new() -> Self {
        Self { offsets: vec![0], columns: Vec::new() }
    }
}

/// Row metadata: `width` values for each row.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct PerRow {
    width: usize,
    values: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Meta {
    Label,
    Weight,
    LowerBound,
    UpperBound,
    BaseMargin,
}

impl Meta {
    const ALL: [Self; 5] =
        [Self::Label, Self::Weight, Self::LowerBound, Self::UpperBound, Self::BaseMargin];
}

impl Matrix {
    /// How many rows there are, empty ones included.
    pub fn rows(&self) -> usize {
        self.0.rows
    }

    /// How many columns there are.
    pub fn columns(&self) -> usize {
        self.0.columns
    }

    /// How many values are stored and not missing. A written zero counts.
    pub fn entries(&self) -> usize {
        self.0.values.iter().filter(|value| !value.is_nan()).count()
    }

    /// Whether only the entries are stored.
    pub fn is_sparse(&self) -> bool {
        self.0.sparse.is_some()
    }

    /// The entries of a row as column and value, in column order. Panics past the last row.
    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (u32, f64)> + '_ {
        let (columns, values) = self.stored(row);
        let entries = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        entries.map(move |(i, &value)| (columns.map_or(i as u32, |columns| columns[i]), value))
    }

    /// One value, or `None` if it is missing, absent or outside the matrix.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Option<f64> {
        if row >= self.rows() || column >= self.columns() {
            return None;
        }
        let value = match self.stored(row) {
            (None, values) => values[column],
            (Some(columns), values) => values[columns.binary_search(&(column as u32)).ok()?],
        };
        (!value.is_nan()).then_some(value)
    }

    /// One label for each row, NaN where it is missing.
    pub fn labels(&self) -> Option<&[f64]> {
        self.meta(Meta::Label)
    }

    /// One weight for each row, finite and not negative.
    pub fn weights(&self) -> Option<&[f64]> {
        self.meta(Meta::Weight)
    }

    /// The lower and the upper bound of each row's label. A bound may be infinite.
    pub fn label_bounds(&self) -> Option<(&[f64], &[f64])> {
        self.meta(Meta::LowerBound).zip(self.meta(Meta::UpperBound))
    }

    /// The base margins, row by row, with the same number in each row.
    pub fn base_margins(&self) -> Option<&[f64]> {
        self.meta(Meta::BaseMargin)
    }

    /// The stored values row by row, and the labels if there are any.
    pub(crate) fn values_and_labels_mut(&mut self) -> (&mut [f64], &mut [f64]) {
        let labels = self.0.meta[Meta::Label as usize].as_mut();
        (&mut self.0.values, labels.map_or(&mut [], |labels| &mut labels.values))
    }

    fn meta(&self, meta: Meta) -> Option<&[f64]> {
        self.0.meta[meta as usize].as_ref().map(|per_row| per_row.values.as_slice())
    }

    /// A row's stored values, and their columns if the matrix is sparse.
    #[inline]
    fn stored(&self, row: usize) -> (Option<&[u32]>, &[f64]) {
        let Parts { columns, values, sparse, .. } = &self.0;
        match sparse {
            None => (None, &values[row * columns..][..*columns]),
            Some(index) => {
                let span = index.offsets[row]..index.offsets[row + 1];
                (Some(&index.columns[span.clone()]), &values[span])
            }
        }
    }
}

impl PartialEq for Matrix {
    fn eq(&self, other: &Self) -> bool {
        let meta = |matrix: &Self, meta| {
            let known = |&value: &f64| (!value.is_nan()).then_some(value);
            matrix.meta(meta).map(|values| values.iter().map(known).collect::<Vec<_>>())
        };
        (self.rows(), self.columns()) == (other.rows(), other.columns())
            && (0..self.rows()).all(|row| self.row(row).eq(other.row(row)))
            && Meta::ALL.into_iter().all(|which| meta(self, which) == meta(other, which))
    }
}
