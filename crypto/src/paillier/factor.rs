//! The half of encryption and decryption that is done modulo p², for one prime p of n = p·q.
//!
//! Modulo p², the textbook noise rⁿ is uniform in the subgroup of order p − 1, and independent of
//! its value modulo q². So a generator of that subgroup, raised to a uniform exponent, has the
//! textbook distribution, and can come from tables.

use std::sync::OnceLock;

use crypto_bigint::{
    BoxedUint, ConcatenatingMul, ConcatenatingSquare, NonZero, Odd, RandomBits, Resize,
};
use rand::CryptoRng;
use zeroize::{ZeroizeOnDrop, Zeroizing};

use super::primes::Prime;
use crate::arithmetic::{BackEnd, FixedBase, LANES, Modulus, Ring};
use crate::{Error, Result};

/// An exponent is drawn this much longer than p − 1, so that its remainder is as good as uniform.
const SPARE_BITS: u32 = 128;

#[derive(ZeroizeOnDrop)]
pub(super) struct Factor {
    pub(super) p: Modulus,
    pub(super) root: BoxedUint,
    order: NonZero<BoxedUint>,
    q: BoxedUint,
    q_squared: BoxedUint,
    /// 1/q modulo p.
    q_inverse: BoxedUint,
    /// 1/q² modulo p², and n/q² modulo p².
    weights: [BoxedUint; 2],
    #[zeroize(skip)]
    noise: OnceLock<FixedBase>,
}

impl Factor {
    pub(super) fn new(prime: &Prime, q: &BoxedUint) -> Result<Self> {
        let p = Modulus::new(Odd::new(prime.value.clone()).into_option().ok_or(Error::Key)?);
        let order =
            p.value().wrapping_sub(BoxedUint::one()).into_nz().into_option().ok_or(Error::Key)?;
        let invert = |x: &BoxedUint, m: &Odd<BoxedUint>| {
            Zeroizing::new(x.rem(m.as_nz_ref())).invert_odd_mod(m).into_option().ok_or(Error::Key)
        };
        drop(Zeroizing::new(invert(&prime.root, p.value())?));
        // With the same check for the other prime, this is gcd(n, φ(n)) = 1.
        drop(Zeroizing::new(invert(&Zeroizing::new(q.wrapping_sub(BoxedUint::one())), p.value())?));
        let q_squared = q.concatenating_square();
        let q_inverse = invert(q, p.value())?;
        let weights = [invert(&q_squared, p.square())?, q_inverse.concatenating_mul(&prime.value)];
        let (root, q) = (prime.root.clone(), q.clone());
        Ok(Self { p, root, order, q, q_squared, q_inverse, weights, noise: OnceLock::new() })
    }

    /// For each value, the number below n² that is its ciphertext modulo p², and 0 modulo q².
    pub(super) fn encrypt(
        &self,
        back_end: &dyn BackEnd,
        values: &[i128],
        rng: &mut impl CryptoRng,
    ) -> Zeroizing<Vec<BoxedUint>> {
        let mut ring = Ring::new(back_end, &self.p);
        let noise = self.noise.get_or_init(|| self.tables(&mut ring));
        let draw = |_| {
            let wide = Zeroizing::new(BoxedUint::random_bits(rng, self.p.bits() + SPARE_BITS));
            wide.rem(&self.order)
        };
        let exponents = Zeroizing::new(values.iter().map(draw).collect::<Vec<_>>());
        let import = |values: &[i128]| {
            ring.import(&Zeroizing::new(values.iter().map(|&m| self.encode(m)).collect::<Vec<_>>()))
        };
        let mut pairs: Vec<_> = values.chunks(LANES).map(import).collect();
        noise.multiply(&mut ring, &mut pairs, &exponents);
        let lift = |share| Zeroizing::<BoxedUint>::new(share).concatenating_mul(&self.q_squared);
        Zeroizing::new(pairs.into_iter().flat_map(|pair| ring.export(pair)).map(lift).collect())
    }

    /// For up to eight ciphertexts, the number below n that is the plaintext modulo p, and 0 modulo q.
    pub(super) fn decrypt(
        &self,
        back_end: &dyn BackEnd,
        ciphertexts: &[BoxedUint],
    ) -> Result<Zeroizing<Vec<BoxedUint>>> {
        let mut ring = Ring::new(back_end, &self.p);
        let p = self.p.value().as_nz_ref();
        let residues = ring.import(ciphertexts);
        // The power removes the noise, and leaves 1 − m·q·p.
        let powers = ring.power(&residues, &self.order);
        let weight = Zeroizing::new(self.q_inverse.square_mod(p).neg_mod(p));
        let share = |power: &BoxedUint| {
            let (high, low) = power.div_rem(p);
            let high = Zeroizing::new(high.resize_unchecked(self.p.bits()));
            let share = Zeroizing::new(high.mul_mod(&weight, p)).concatenating_mul(&self.q);
            low.is_one().to_bool().then_some(share).ok_or(Error::Ciphertext)
        };
        Zeroizing::new(ring.export(powers))
            .iter()
            .map(share)
            .collect::<Result<_>>()
            .map(Zeroizing::new)
    }

    /// (1 + m·n) / q² modulo p², not fully reduced.
    fn encode(&self, m: i128) -> BoxedUint {
        let [constant, slope] = &self.weights;
        // Adding p²·2¹²⁷ keeps the sum positive whatever the sign of m.
        let bits = 2 * self.p.bits() + 192;
        let biased = Zeroizing::new(BoxedUint::from(m.cast_unsigned() ^ 1 << 127));
        let excess = Zeroizing::new(
            self.p.square().wrapping_sub(slope).resize(bits).wrapping_shl_vartime(127),
        );
        let mut sum = slope.concatenating_mul(&*biased).resize(bits);
        sum.wrapping_add_assign(&*excess);
        sum.wrapping_add_assign(constant);
        sum
    }

    fn tables(&self, ring: &mut Ring<'_>) -> FixedBase {
        // The p-th power of a primitive root modulo p has order p − 1 modulo p².
        let root = ring.import(std::slice::from_ref(&self.root));
        let generator = ring.power(&root, self.p.value());
        FixedBase::new(ring, generator).expect("the root was found to be invertible")
    }
}
