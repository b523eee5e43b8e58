//! The rows and columns that one tree is grown on. The draws come from the job's seed.

use crypto::Seed;
use rand::{RngExt, seq::index};
use serde::{Deserialize, Serialize};

/// A sample of the rows that every party, and every kernel, can draw again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RowSample {
    seed: Seed,
    share: f64,
}

impl RowSample {
    pub(crate) fn new(tree: &Seed, share: f64) -> Self {
        Self { seed: tree.derive("rows"), share }
    }

    /// The sampled rows of a block, in order.
    pub(crate) fn rows(&self, block: u64, len: usize) -> Vec<u32> {
        let mut rng = self.seed.nth(block).rng();
        (0..len as u32).filter(|_| self.share >= 1.0 || rng.random_bool(self.share)).collect()
    }
}

/// Which of a party's `columns` a tree may split on: at least one.
pub(crate) fn columns(tree: &Seed, party: &str, columns: usize, share: f64) -> Vec<bool> {
    let wanted = ((share * columns as f64).round() as usize).max(1).min(columns);
    let mut chosen = vec![false; columns];
    for column in index::sample(&mut tree.derive("columns").derive(party).rng(), columns, wanted) {
        chosen[column] = true;
    }
    chosen
}
