//! Lists of ciphertexts, in the form that is sent and in the form that is added.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::PARTS;
use crate::curve::{Encoding, Points};
use crate::{Error, Result};

const SEALED_BYTES: usize = PARTS * size_of::<Encoding>();

/// The memory that a point takes, in any back end.
const POINT_BYTES: usize = 160;

/// Fresh or re-randomised ciphertexts, 96 bytes each. Only these are sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf")]
pub struct Sealed(#[serde(with = "serde_bytes")] Vec<u8>);

impl TryFrom<ByteBuf> for Sealed {
    type Error = Error;

    fn try_from(bytes: ByteBuf) -> Result<Self> {
        let whole = bytes.len().is_multiple_of(SEALED_BYTES);
        whole.then(|| Self(bytes.into_vec())).ok_or(Error::Ciphertext)
    }
}

impl Sealed {
    pub(super) fn new(encodings: Vec<Encoding>) -> Self {
        Self(encodings.into_flattened())
    }

    pub(super) fn encodings(&self) -> &[Encoding] {
        self.0.as_chunks().0
    }

    /// The number of ciphertexts.
    pub fn len(&self) -> usize {
        self.0.len() / SEALED_BYTES
    }

    /// Whether there is no ciphertext.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The ciphertexts at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self::new(places(rows).map(|place| self.encodings()[place]).collect())
    }

    /// The parts, end to end.
    pub fn concat(parts: &[&Self]) -> Self {
        Self::new(parts.iter().flat_map(|part| part.encodings()).copied().collect())
    }
}

/// Ciphertexts in the form for sums. They show how they were computed, so they are never sent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ciphertexts(pub(super) Points);

impl Ciphertexts {
    /// The number of ciphertexts.
    pub fn len(&self) -> usize {
        self.0.len() / PARTS
    }

    /// Whether there is no ciphertext.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.0.len() * POINT_BYTES
    }

    /// The ciphertexts at `rows`, in that order.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self(self.0.take(places(rows)))
    }

    /// The parts, end to end.
    pub fn concat(parts: &[&Self]) -> Self {
        Self(Points::concat(&Vec::from_iter(parts.iter().map(|part| &part.0))))
    }
}

/// Where the points of these ciphertexts are.
fn places(rows: &[u32]) -> impl Iterator<Item = usize> {
    (0..PARTS * rows.len()).map(|at| PARTS * rows[at / PARTS] as usize + at % PARTS)
}
