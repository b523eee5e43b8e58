//! Making a matrix from arrays, and the checks that every matrix has passed.

use super::{Index, Matrix, Meta, Parts, PerRow};
use crate::{Error, Result};

/// Rows and columns are numbered in 32 bits.
const MAX_SIDE: usize = u32::MAX as usize;

impl Matrix {
    /// From values row by row. NaN is missing, and so is `missing`. Infinity is an error.
    pub fn from_dense(
        rows: usize,
        columns: usize,
        mut values: Vec<f64>,
        missing: Option<f64>,
    ) -> Result<Self> {
        if let Some(missing) = missing {
            values.iter_mut().filter(|value| **value == missing).for_each(|v| *v = f64::NAN);
        }
        Parts { rows, columns, values, ..Parts::default() }.try_into()
    }

    /// From compressed sparse rows: row `i` has the entries `offsets[i]..offsets[i + 1]`, whose
    /// columns are in `indices`, in any order. Values are treated as in [`Matrix::from_dense`].
    pub fn from_csr(
        columns: usize,
        offsets: &[usize],
        indices: &[u32],
        values: &[f64],
        missing: Option<f64>,
    ) -> Result<Self> {
        let entries = entries(offsets, indices, values, missing)?;
        Self::from_entries(offsets.len().saturating_sub(1), columns, entries.collect())
    }

    /// From compressed sparse columns: column `j` has the entries `offsets[j]..offsets[j + 1]`,
    /// whose rows are in `indices`, in any order. Values are treated as in [`Matrix::from_dense`].
    pub fn from_csc(
        rows: usize,
        offsets: &[usize],
        indices: &[u32],
        values: &[f64],
        missing: Option<f64>,
    ) -> Result<Self> {
        let entries = entries(offsets, indices, values, missing)?;
        let entries = entries.map(|(column, row, value)| (row, column, value)).collect();
        Self::from_entries(rows, offsets.len().saturating_sub(1), entries)
    }

    fn from_entries(rows: usize, columns: usize, mut all: Vec<(u32, u32, f64)>) -> Result<Self> {
        check_sides(rows, columns)?;
        all.sort_unstable_by_key(|&(row, column, _)| (row, column));
        let mut offsets = vec![0; rows + 1];
        for &(row, ..) in &all {
            ensure((row as usize) < rows, || format!("row {row} is outside the {rows} rows"))?;
            offsets[row as usize + 1] += 1;
        }
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        let (indices, values) = all.into_iter().map(|(_, column, value)| (column, value)).unzip();
        let sparse = Some(Index { offsets, columns: indices });
        Parts { rows, columns, values, sparse, ..Parts::default() }.try_into()
    }

    /// Other values for the same rows, with the same labels, weights and margins. They are dense, and
    /// treated as in [`Matrix::from_dense`].
    pub fn with_values(&self, columns: usize, values: Vec<f64>) -> Result<Self> {
        let meta = self.0.meta.clone();
        Parts { rows: self.rows(), columns, values, sparse: None, meta }.try_into()
    }

    /// With the labels, weights and margins of `other`, which has the same rows.
    pub(crate) fn like(mut self, other: &Self) -> Self {
        assert_eq!(self.rows(), other.rows());
        self.0.meta = other.0.meta.clone();
        self
    }

    /// Adds one label for each row. NaN is a missing label.
    pub fn with_labels(self, labels: Vec<f64>) -> Result<Self> {
        self.with(Meta::Label, 1, labels)
    }

    /// Adds one weight for each row, finite and not negative.
    pub fn with_weights(self, weights: Vec<f64>) -> Result<Self> {
        self.with(Meta::Weight, 1, weights)
    }

    /// Adds a lower and an upper bound for each row's label. A bound may be infinite.
    pub fn with_label_bounds(self, lower: Vec<f64>, upper: Vec<f64>) -> Result<Self> {
        if let Some(row) = lower.iter().zip(&upper).position(|(lower, upper)| lower > upper) {
            return Err(Error::Invalid(format!("the label bounds of row {row} are crossed")));
        }
        self.with(Meta::LowerBound, 1, lower)?.with(Meta::UpperBound, 1, upper)
    }

    /// Adds finite base margins row by row: one for each row, or one for each row and class.
    pub fn with_base_margins(self, margins: Vec<f64>) -> Result<Self> {
        let width = margins.len().checked_div(self.rows()).unwrap_or(1).max(1);
        self.with(Meta::BaseMargin, width, margins)
    }

    fn with(mut self, meta: Meta, width: usize, values: Vec<f64>) -> Result<Self> {
        let per_row = PerRow { width, values };
        per_row.check(meta, self.rows())?;
        self.0.meta[meta as usize] = Some(per_row);
        Ok(self)
    }
}

/// The entries of a compressed form that are not missing, as outer index, inner index and value.
fn entries(
    offsets: &[usize],
    indices: &[u32],
    values: &[f64],
    missing: Option<f64>,
) -> Result<impl Iterator<Item = (u32, u32, f64)>> {
    check_offsets(offsets, indices, values)?;
    let spans = offsets.windows(2).enumerate();
    Ok(spans
        .flat_map(move |(i, span)| {
            (span[0]..span[1]).map(move |k| (i as u32, indices[k], values[k]))
        })
        .filter(move |&(.., value)| !value.is_nan() && Some(value) != missing))
}

impl TryFrom<Parts> for Matrix {
    type Error = Error;

    fn try_from(parts: Parts) -> Result<Self> {
        let Parts { rows, columns, ref values, .. } = parts;
        check_sides(rows, columns)?;
        match &parts.sparse {
            Some(index) => index.check(rows, columns, values)?,
            None => ensure(rows.checked_mul(columns) == Some(values.len()), || {
                format!("{} values do not fill {rows} rows of {columns} columns", values.len())
            })?,
        }
        if let Some(at) = values.iter().position(|value| value.is_infinite()) {
            let (row, column) = match &parts.sparse {
                Some(index) => {
                    (index.offsets.partition_point(|&o| o <= at) - 1, index.columns[at] as usize)
                }
                None => (at / columns, at % columns),
            };
            return Err(Error::Invalid(format!("row {row}, column {column} is infinite")));
        }
        for (meta, per_row) in Meta::ALL.into_iter().zip(&parts.meta) {
            per_row.iter().try_for_each(|per_row| per_row.check(meta, rows))?;
        }
        Ok(Self(parts))
    }
}

impl Index {
    fn check(&self, rows: usize, columns: usize, values: &[f64]) -> Result<()> {
        ensure(self.offsets.len() == rows + 1, || format!("the offsets do not fit {rows} rows"))?;
        check_offsets(&self.offsets, &self.columns, values)?;
        for (row, span) in self.offsets.windows(2).enumerate() {
            let mut before = None;
            for &column in &self.columns[span[0]..span[1]] {
                ensure((column as usize) < columns, || {
                    format!("column {column} of row {row} is outside the {columns} columns")
                })?;
                ensure(before < Some(column), || format!("row {row} repeats column {column}"))?;
                before = Some(column);
            }
        }
        Ok(())
    }
}

impl PerRow {
    fn check(&self, meta: Meta, rows: usize) -> Result<()> {
        let (name, rule, holds): (_, _, fn(f64) -> bool) = match meta {
            Meta::Label => ("label", "finite", |v| !v.is_infinite()),
            Meta::Weight => ("weight", "finite and not negative", |v| v.is_finite() && v >= 0.0),
            Meta::LowerBound | Meta::UpperBound => ("label bound", "a number", |v| !v.is_nan()),
            Meta::BaseMargin => ("base margin", "finite", f64::is_finite),
        };
        let widest = if matches!(meta, Meta::BaseMargin) { MAX_SIDE } else { 1 };
        let count = self.values.len();
        let fits =
            (1..=widest).contains(&self.width) && rows.checked_mul(self.width) == Some(count);
        ensure(fits, || format!("{count} {name}s do not fit {rows} rows"))?;
        self.values.iter().enumerate().try_for_each(|(at, &value)| {
            let row = || at / self.width;
            ensure(holds(value), || format!("the {name} of row {} is {value}, not {rule}", row()))
        })
    }
}

fn check_sides(rows: usize, columns: usize) -> Result<()> {
    ensure(rows.max(columns) <= MAX_SIDE, || {
        format!("a matrix has at most {MAX_SIDE} rows and as many columns")
    })
}

fn check_offsets(offsets: &[usize], indices: &[u32], values: &[f64]) -> Result<()> {
    let count = values.len();
    ensure(indices.len() == count, || format!("{} indices for {count} values", indices.len()))?;
    let ends = (*offsets.first().unwrap_or(&0), *offsets.last().unwrap_or(&0));
    ensure(ends == (0, count) && offsets.is_sorted(), || {
        format!("the offsets must rise from 0 to {count}, the number of values")
    })
}

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(problem())) }
}
