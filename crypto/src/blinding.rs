//! The Diffie-Hellman oblivious pseudorandom function on ristretto255, for intersections.
//!
//! One party sends a·H(id), gets back b·a·H(id), and removes its own key. It then holds the tag of
//! b·H(id), which the other party computes directly for its own ids. Neither has seen an id.

use curve25519_dalek::Scalar;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::curve::{HALF, Points, chosen, random_scalar};
use crate::{Error, Result, Seed};

/// A blinded id: a compressed point.
pub type Point = [u8; 32];

/// A short hash of a point. Ids are equal when their tags under one key are.
pub type Tag = [u8; 16];

/// A secret multiplier. It prints nothing and is wiped on drop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlindingKey(Seed);

impl BlindingKey {
    /// The key that `seed` stands for. Use a fresh one for each job.
    pub fn new(seed: &Seed) -> Self {
        Self(seed.derive("blinding key"))
    }

    /// key·H(id) for each id.
    pub fn blind(&self, ids: &[impl AsRef<[u8]>]) -> Vec<Point> {
        let hashes: Vec<_> = ids.iter().map(|id| hash(id.as_ref())).collect();
        multiply(&chosen().derive(&hashes), &self.scalar())
    }

    /// key·P for each of a peer's points.
    pub fn reblind(&self, points: &[Point]) -> Result<Vec<Point>> {
        Ok(multiply(&decode(points)?, &self.scalar()))
    }

    /// The tag of each point, once this key is taken out of it.
    pub fn unblind(&self, points: &[Point]) -> Result<Vec<Tag>> {
        let inverse = Zeroizing::new(self.scalar().invert());
        Ok(multiply(&decode(points)?, &inverse).iter().map(tag).collect())
    }

    /// The tag of key·H(id) for each id.
    pub fn tags(&self, ids: &[impl AsRef<[u8]>]) -> Vec<Tag> {
        self.blind(ids).iter().map(tag).collect()
    }

    fn scalar(&self) -> Zeroizing<Scalar> {
        Zeroizing::new(random_scalar(&mut self.0.rng()))
    }
}

fn hash(id: &[u8]) -> [u8; 64] {
    let mut uniform = [0; 64];
    let mut hasher = blake3::Hasher::new_derive_key("cofit id to ristretto255 v1");
    hasher.update(id).finalize_xof().fill(&mut uniform);
    uniform
}

fn tag(point: &Point) -> Tag {
    let hash = blake3::derive_key("cofit tag of a blinded id v1", point);
    std::array::from_fn(|i| hash[i])
}

/// The identity, whose encoding is zero, is no blinded id.
fn decode(points: &[Point]) -> Result<Points> {
    chosen().decode(points).filter(|_| !points.contains(&[0; 32])).ok_or(Error::Point)
}

fn multiply(points: &Points, scalar: &Scalar) -> Vec<Point> {
    chosen().encode_doubles(&chosen().multiply(points, &Zeroizing::new(scalar * *HALF)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use curve25519_dalek::RistrettoPoint;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::arithmetic::tests::seeded;

    fn key(number: u64) -> BlindingKey {
        BlindingKey::new(&Seed::public(number))
    }

    proptest! {
        #![proptest_config(seeded(32))]

        #[test]
        fn tags_match_exactly_where_ids_do(a: u64, b: u64, ids in vec(vec(0..2u8, 0..3), 0..9)) {
            let (a, b) = (key(a), key(b));
            let obtained = a.unblind(&b.reblind(&a.blind(&ids)).unwrap()).unwrap();
            prop_assert_eq!(obtained.len(), ids.len());
            for (id, tag) in ids.iter().zip(&obtained) {
                for (other, other_tag) in ids.iter().zip(b.tags(&ids)) {
                    prop_assert_eq!(*tag == other_tag, id == other);
                }
            }
        }
    }

    #[test]
    fn a_blinded_id_is_the_key_times_its_hash() {
        let expected =
            (RistrettoPoint::from_uniform_bytes(&hash(b"id")) * *key(1).scalar()).compress().0;
        assert_eq!(key(1).blind(&["id"]), [expected]);
    }

    #[test]
    fn each_key_gives_other_tags_and_survives_being_stored() {
        let tags: HashSet<_> = (0..10).flat_map(|number| key(number).tags(&["id"])).collect();
        assert_eq!(tags.len(), 10);
        let stored = postcard::to_stdvec(&key(1)).unwrap();
        let read: BlindingKey = postcard::from_bytes(&stored).unwrap();
        assert_eq!(read.tags(&["id"]), key(1).tags(&["id"]));
        assert_eq!(format!("{read:?}"), "BlindingKey(Seed(..))");
    }

    #[test]
    fn the_identity_and_bytes_off_the_curve_are_refused() {
        let good = key(1).blind(&["id"])[0];
        for bad in [[0; 32], [1; 32], [255; 32]] {
            assert_eq!(key(2).reblind(&[good, bad]), Err(Error::Point));
            assert_eq!(key(2).unblind(&[bad, good]), Err(Error::Point));
        }
    }
}
