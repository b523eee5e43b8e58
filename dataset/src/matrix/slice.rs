//! Picking rows or columns, and stacking rows, with all their metadata.

use computing::Column;

use super::{Index, Matrix, Meta, Parts, PerRow};
use crate::{Error, Result};

impl Matrix {
    /// The given rows in the given order, with every column and all row metadata.
    pub fn slice(&self, rows: &[u32]) -> Result<Self> {
        match rows.iter().find(|&&row| row as usize >= self.rows()) {
            Some(row) => {
                Err(Error::Invalid(format!("row {row} is outside the {} rows", self.rows())))
            }
            None => Ok(self.take(rows)),
        }
    }

    /// The given columns, which must be in rising order, with all row metadata.
    pub(crate) fn select(&self, columns: &[u32]) -> Self {
        let mut parts = Parts::without_rows(columns.len(), self.is_sparse(), 0);
        for row in 0..self.rows() {
            let Some(index) = &mut parts.sparse else {
                let cell = |&column: &u32| self.get(row, column as usize).unwrap_or(f64::NAN);
                parts.values.extend(columns.iter().map(cell));
                continue;
            };
            let (stored, values) = self.stored(row);
            for (column, &value) in stored.into_iter().flatten().zip(values) {
                if let Ok(at) = columns.binary_search(column) {
                    index.columns.push(at as u32);
                    parts.values.push(value);
                }
            }
            index.offsets.push(parts.values.len());
        }
        Self(Parts { rows: self.rows(), meta: self.0.meta.clone(), ..parts })
    }
}

impl Column for Matrix {
    fn len(&self) -> usize {
        self.rows()
    }

    fn bytes(&self) -> usize {
        let index = |index: &Index| size_of_val(&*index.offsets) + size_of_val(&*index.columns);
        let meta = self.0.meta.iter().flatten().map(|per_row| size_of_val(&*per_row.values));
        size_of_val(&*self.0.values) + self.0.sparse.as_ref().map_or(0, index) + meta.sum::<usize>()
    }

    fn take(&self, rows: &[u32]) -> Self {
        let stored = rows.iter().map(|&row| self.stored(row as usize).1.len()).sum();
        let mut parts = Parts::without_rows(self.columns(), self.is_sparse(), stored);
        rows.iter().for_each(|&row| parts.push_row(self, row as usize));
        parts.meta = self.0.meta.each_ref().map(|per_row| {
            let &PerRow { width, ref values } = per_row.as_ref()?;
            let picked = rows.iter().flat_map(|&row| &values[row as usize * width..][..width]);
            Some(PerRow { width, values: picked.copied().collect() })
        });
        Self(parts)
    }

    /// Parts that differ in width or storage give a sparse matrix as wide as the widest.
    fn concat(matrices: &[&Self]) -> Self {
        let columns = matrices.iter().map(|matrix| matrix.columns()).max().unwrap_or(0);
        let sparse =
            matrices.iter().any(|m| m.is_sparse() || (m.columns() < columns && m.rows() > 0));
        let stored = matrices.iter().map(|matrix| matrix.0.values.len()).sum();
        let mut parts = Parts::without_rows(columns, sparse, stored);
        for matrix in matrices {
            (0..matrix.rows()).for_each(|row| parts.push_row(matrix, row));
        }
        parts.meta = Meta::ALL.map(|meta| concat_meta(matrices, meta));
        Self(parts)
    }
}

impl Parts {
    fn without_rows(columns: usize, sparse: bool, capacity: usize) -> Self {
        let values = Vec::with_capacity(capacity);
        Self { columns, values, sparse: sparse.then(Index::new), ..Self::default() }
    }

    fn push_row(&mut self, from: &Matrix, row: usize) {
        self.rows += 1;
        let Some(index) = &mut self.sparse else {
            return self.values.extend_from_slice(from.stored(row).1);
        };
        for (column, value) in from.row(row) {
            index.columns.push(column);
            self.values.push(value);
        }
        index.offsets.push(self.values.len());
    }
}

/// Rows that lack what others have get the value that says nothing.
fn concat_meta(matrices: &[&Matrix], meta: Meta) -> Option<PerRow> {
    let neutral = match meta {
        Meta::Label => f64::NAN,
        Meta::Weight => 1.0,
        Meta::LowerBound => f64::NEG_INFINITY,
        Meta::UpperBound => f64::INFINITY,
        Meta::BaseMargin => 0.0,
    };
    let present = matrices.iter().filter_map(|matrix| matrix.0.meta[meta as usize].as_ref());
    let width = present.map(|per_row| per_row.width).max()?;
    let mut values = Vec::new();
    for matrix in matrices {
        let start = values.len();
        values.resize(start + matrix.rows() * width, neutral);
        if let Some(own) = &matrix.0.meta[meta as usize] {
            for (to, from) in values[start..].chunks_mut(width).zip(own.values.chunks(own.width)) {
                to[..from.len()].copy_from_slice(from);
            }
        }
    }
    Some(PerRow { width, values })
}
