//! Lists of ciphertexts, in the form that is sent and in the form that is added.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::PublicKey;
use crate::arithmetic::{LANES, Modulus, Pair};
use crate::{Error, Result};

/// Fresh or re-randomised ciphertexts, each a big-endian number below n². Only these are sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed(pub(super) Records);

/// Ciphertexts in the form for sums. They show how they were computed, so they are never sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ciphertexts(pub(super) Records);

macro_rules! list_methods {
    ($list:ty) => {
        impl $list {
            /// The number of ciphertexts.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether there is no ciphertext.
            pub fn is_empty(&self) -> bool {
                self.0.bytes.is_empty()
            }

            /// The memory that they take.
            pub fn bytes(&self) -> usize {
                self.0.bytes.len()
            }

            /// The ciphertexts at `rows`, in that order.
            pub fn take(&self, rows: &[u32]) -> Self {
                Self(self.0.take(rows))
            }

            /// The parts, end to end.
            pub fn concat(parts: &[&Self]) -> Self {
                Self(Records::concat(parts.iter().map(|part| &part.0)))
            }
        }
    };
}

list_methods!(Sealed);
list_methods!(Ciphertexts);

impl Ciphertexts {
    /// `len` invalid ciphertexts, to be filled in.
    pub(super) fn blank(modulus: &Modulus, len: usize) -> Self {
        Self(Records::zeroed(modulus.record_bytes(), len))
    }

    /// Whether they are of the size that goes with this key.
    pub(super) fn fit(&self, key: &PublicKey) -> bool {
        self.is_empty() || self.0.width == key.n.record_bytes()
    }

    /// Fills each lane that `pair` uses with the ciphertext at its index.
    pub(super) fn load(&self, key: &PublicKey, index: impl Fn(usize) -> usize, pair: &mut Pair) {
        let last = pair.used() - 1;
        let record = |lane: usize| self.0.get(index(lane.min(last)), key.n.record_bytes());
        key.back_end.load(std::array::from_fn(record), pair);
    }

    /// The ciphertexts from `start` on, as many as there are lanes.
    pub(super) fn pair(&self, key: &PublicKey, start: usize) -> Pair {
        let mut pair = key.n.one(LANES.min(self.len() - start));
        self.load(key, |lane| start + lane, &mut pair);
        pair
    }

    pub(super) fn pairs(&self, key: &PublicKey) -> impl Iterator<Item = Pair> {
        (0..self.len()).step_by(LANES).map(move |start| self.pair(key, start))
    }

    pub(super) fn set_pair(&mut self, start: usize, pair: &Pair) {
        for lane in 0..pair.used() {
            pair.store(lane, self.0.get_mut(start + lane));
        }
    }
}

/// The bytes of one ciphertext, in either form and for either size of key.
const WIDTHS: [usize; 4] = [512, 640, 768, 960];

/// Zero is not a ciphertext in either form, and every sum that includes it is zero.
static INVALID: [u8; 960] = [0; 960];

/// Byte strings of one width.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub(super) struct Records {
    width: usize,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Records {
    pub(super) fn zeroed(width: usize, len: usize) -> Self {
        Self { width, bytes: vec![0; width * len] }
    }

    fn len(&self) -> usize {
        self.bytes.len() / self.width
    }

    /// A record, or the invalid one if there is none of that width at `index`.
    pub(super) fn get(&self, index: usize, width: usize) -> &[u8] {
        let record = self.bytes.get(index * width..(index + 1) * width);
        record.filter(|_| width == self.width).unwrap_or(&INVALID[..width])
    }

    pub(super) fn get_mut(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[index * self.width..][..self.width]
    }

    fn take(&self, rows: &[u32]) -> Self {
        let records: Vec<_> = rows.iter().map(|&row| self.get(row as usize, self.width)).collect();
        Self { width: self.width, bytes: records.concat() }
    }

    fn concat<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let width = parts.clone().find(|part| part.len() > 0).map_or(WIDTHS[0], |part| part.width);
        let records = |part: &'a Self| (0..part.len()).map(move |index| part.get(index, width));
        Self { width, bytes: parts.flat_map(records).collect::<Vec<_>>().concat() }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::zeroed(WIDTHS[0], 0)
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.len(), self.width)
    }
}

#[derive(Deserialize)]
struct Unchecked {
    width: usize,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl TryFrom<Unchecked> for Records {
    type Error = Error;

    fn try_from(Unchecked { width, bytes }: Unchecked) -> Result<Self> {
        let whole = WIDTHS.contains(&width) && bytes.len().is_multiple_of(width);
        whole.then_some(Self { width, bytes }).ok_or(Error::Ciphertext)
    }
}
