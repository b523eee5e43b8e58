//! The Diffie-Hellman oblivious pseudorandom function on ristretto255, for intersections.
//!
//! One party sends a·H(id), gets back b·a·H(id), and removes its own key. It then holds the tag of
//! b·H(id), which the other party computes directly for its own ids. Neither has seen an id.

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand::Rng;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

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
        multiply(ids.iter().map(|id| hash_to_curve(id.as_ref())).collect(), &self.scalar())
    }

    /// key·P for each of a peer's points.
    pub fn reblind(&self, points: &[Point]) -> Result<Vec<Point>> {
        Ok(multiply(decompress(points)?, &self.scalar()))
    }

    /// The tag of each point, once this key is taken out of it.
    pub fn unblind(&self, points: &[Point]) -> Result<Vec<Tag>> {
        let inverse = Zeroizing::new(self.scalar().invert());
        Ok(multiply(decompress(points)?, &inverse).iter().map(tag).collect())
    }

    /// The tag of key·H(id) for each id.
    pub fn tags(&self, ids: &[impl AsRef<[u8]>]) -> Vec<Tag> {
        self.blind(ids).iter().map(tag).collect()
    }

    fn scalar(&self) -> Zeroizing<Scalar> {
        let mut wide = Zeroizing::new([0; 64]);
        self.0.rng().fill_bytes(&mut *wide);
        Zeroizing::new(Scalar::from_bytes_mod_order_wide(&wide))
    }
}

fn hash_to_curve(id: &[u8]) -> RistrettoPoint {
    let mut uniform = [0; 64];
    let mut hasher = blake3::Hasher::new_derive_key("cofit id to ristretto255 v1");
    hasher.update(id).finalize_xof().fill(&mut uniform);
    RistrettoPoint::from_uniform_bytes(&uniform)
}

fn tag(point: &Point) -> Tag {
    let hash = blake3::derive_key("cofit tag of a blinded id v1", point);
    std::array::from_fn(|i| hash[i])
}

fn decompress(points: &[Point]) -> Result<Vec<RistrettoPoint>> {
    let valid = |bytes: &Point| CompressedRistretto(*bytes).decompress();
    points.iter().map(|p| valid(p).filter(|p| !p.is_identity()).ok_or(Error::Point)).collect()
}

fn multiply(mut points: Vec<RistrettoPoint>, scalar: &Scalar) -> Vec<Point> {
    // Doubled points compress with one inversion for the whole batch, so multiply by half.
    let half = Zeroizing::new(scalar * Scalar::from(2u8).invert());
    for point in &mut points {
        *point *= &*half;
    }
    RistrettoPoint::double_and_compress_batch(&points).iter().map(|point| point.0).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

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
        let expected = (hash_to_curve(b"id") * *key(1).scalar()).compress().0;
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
