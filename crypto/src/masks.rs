//! What secure aggregation is built from: Diffie-Hellman on ristretto255, Shamir's sharing of its
//! keys, masks from ChaCha20, and ChaCha20-Poly1305 for shares on their way.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};
use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use zeroize::ZeroizeOnDrop;

use crate::blinding::Point;
use crate::{Error, Result, Seed};

/// A secret from which masks derive. It is wiped on drop.
#[derive(ZeroizeOnDrop)]
pub struct MaskKey(Scalar);

/// One holder's share of a [`MaskKey`].
#[derive(Clone, Serialize, Deserialize, ZeroizeOnDrop)]
pub struct Share([u8; 32]);

impl MaskKey {
    /// The key that a secret seed stands for.
    pub fn new(seed: &Seed) -> Self {
        Self(scalar(&mut seed.rng()))
    }

    /// What others need to agree on a seed with this key.
    pub fn public(&self) -> Point {
        RistrettoPoint::mul_base(&self.0).compress().0
    }

    /// The seed that the owner of `other` also gets, from this key's public point.
    pub fn agree(&self, other: &Point) -> Result<Seed> {
        let other = CompressedRistretto(*other).decompress().filter(|point| !point.is_identity());
        let shared = (other.ok_or(Error::Point)? * self.0).compress();
        Ok(Seed::from_secret("cofit agreed seed v1", shared.as_bytes()))
    }

    /// A seed that only those who have this key can get.
    pub fn own_seed(&self) -> Seed {
        Seed::from_secret("cofit own seed v1", self.0.as_bytes())
    }

    /// A share for each of `holders`. Any `threshold` of them give the key, and fewer show nothing.
    pub fn split(&self, threshold: usize, holders: usize, seed: &Seed) -> Vec<Share> {
        let mut rng = seed.rng();
        let higher: Vec<Self> = (1..threshold).map(|_| Self(scalar(&mut rng))).collect();
        let share = |holder| {
            let rest = higher.iter().fold(Scalar::ZERO, |sum, term| (sum + term.0) * place(holder));
            Share((rest + self.0).to_bytes())
        };
        (0..holders).map(share).collect()
    }

    /// The key, from the shares of enough different holders.
    pub fn join(shares: &[(usize, &Share)]) -> Self {
        let term = |&(holder, share): &(usize, &Share)| {
            let others =
                shares.iter().filter(|other| other.0 != holder).map(|other| place(other.0));
            let (above, below) = others
                .fold((Scalar::ONE, Scalar::ONE), |(above, below), other| {
                    (above * other, below * (other - place(holder)))
                });
            Scalar::from_bytes_mod_order(share.0) * above * below.invert()
        };
        Self(shares.iter().map(term).sum())
    }
}

fn place(holder: usize) -> Scalar {
    Scalar::from(holder as u64 + 1)
}

fn scalar(rng: &mut impl Rng) -> Scalar {
    let mut wide = zeroize::Zeroizing::new([0; 64]);
    rng.fill_bytes(&mut *wide);
    Scalar::from_bytes_mod_order_wide(&wide)
}

/// Adds the mask that `seed` stands for to `values` modulo 2¹²⁸, or takes it off.
pub fn apply(values: &mut [u128], seed: &Seed, take_off: bool) {
    let mut rng = seed.rng();
    for value in values {
        let mask: u128 = rng.random();
        *value = if take_off { value.wrapping_sub(mask) } else { value.wrapping_add(mask) };
    }
}

/// Encrypts and authenticates a note. A seed serves for one note only, so the nonce is constant.
pub fn lock(note: &[u8], seed: &Seed) -> Vec<u8> {
    cipher(seed).encrypt(&[0; 12].into(), note).expect("a note is far below the cipher's limit")
}

/// The note, if it was locked with this seed and is unchanged.
pub fn unlock(locked: &[u8], seed: &Seed) -> Option<Vec<u8>> {
    cipher(seed).decrypt(&[0; 12].into(), locked).ok()
}

fn cipher(seed: &Seed) -> ChaCha20Poly1305 {
    ChaCha20Poly1305::new(&seed.rng().random::<[u8; 32]>().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_three_of_five_shares_give_the_key_and_two_do_not() {
        let key = MaskKey::new(&Seed::public(1));
        let shares = key.split(3, 5, &Seed::public(2));
        for chosen in 0u32..32 {
            let some: Vec<_> =
                shares.iter().enumerate().filter(|s| chosen >> s.0 & 1 == 1).collect();
            assert_eq!(MaskKey::join(&some).public() == key.public(), some.len() >= 3);
        }
    }

    #[test]
    fn two_keys_agree_on_a_seed_that_alone_opens_their_notes() {
        let [a, b, c] = [1, 2, 3].map(|seed| MaskKey::new(&Seed::public(seed)));
        let mut locked = lock(b"note", &a.agree(&b.public()).unwrap());
        let seed = b.agree(&a.public()).unwrap();
        assert_eq!(unlock(&locked, &seed).unwrap(), b"note");
        assert_eq!(unlock(&locked, &c.agree(&a.public()).unwrap()), None);
        locked[0] ^= 1;
        assert_eq!(unlock(&locked, &seed), None);
        assert!(a.agree(&[0; 32]).is_err());
    }
}
