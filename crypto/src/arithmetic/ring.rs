//! Products, powers and inverses modulo m².
//!
//! With x·R ≡ a − b·m and y·R ≡ c − d·m, the product of the high digits vanishes modulo m². If
//! a·c + q·m = e·R is the Montgomery product of the low digits, then
//!
//! ```text
//! x·y·R ≡ e − m·(q + a·d + b·c) / R
//! ```
//!
//! That takes five half-size multiplications, where a Montgomery product modulo m² takes eight.

use std::mem::swap;

use crypto_bigint::BoxedUint;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::batch::{LIMB_BITS, field};
use super::{BackEnd, Batch, LANES, Modulus, Pair, Terms};

/// A modulus and a back end, with room to work in.
pub(crate) struct Ring<'a> {
    pub(super) back_end: &'a dyn BackEnd,
    pub(super) modulus: &'a Modulus,
    carry: Batch,
    result: Pair,
    factor: Pair,
}

impl<'a> Ring<'a> {
    pub(crate) fn new(back_end: &'a dyn BackEnd, modulus: &'a Modulus) -> Self {
        let carry = Batch::zero(modulus.digit_limbs(), LANES);
        Self { back_end, modulus, carry, result: modulus.one(LANES), factor: modulus.one(LANES) }
    }

    /// Multiplies `x` by `y`, in the lanes that `x` uses.
    pub(crate) fn multiply(&mut self, x: &mut Pair, y: &Pair) {
        let crossed = Terms::CarriedSum([&x.low, &y.high, &x.high, &y.low]);
        self.compute(x.used(), Terms::Product(&x.low, &y.low), crossed);
        swap(x, &mut self.result);
    }

    pub(crate) fn square(&mut self, x: &mut Pair) {
        self.compute(x.used(), Terms::Square(&x.low), Terms::CarriedTwice(&x.low, &x.high));
        swap(x, &mut self.result);
    }

    /// Multiplies `x` by digit / R, which saves one of the five multiplications.
    pub(super) fn scale(&mut self, x: &mut Pair, digit: &Batch) {
        self.compute(x.used(), Terms::Product(&x.low, digit), Terms::Carried(&x.high, digit));
        swap(x, &mut self.result);
    }

    /// Multiplies `x` by first·second / R², with seven multiplications where two calls of
    /// [`Ring::scale`] take eight. The high digit of `x` is held times R, before and after.
    ///
    /// In that form the product of two digits is just a Montgomery product and its quotient, and
    /// the quotient of the next product is added after the reduction instead of before.
    pub(super) fn scale_twice(&mut self, x: &mut Pair, first: &Batch, second: &Batch) {
        let Self { back_end, modulus, carry, result, factor } = self;
        result.set_used(x.used());
        factor.set_used(x.used());
        back_end.reduce(modulus, Terms::Product(first, second), &mut factor.high, &mut factor.low);
        let crossed = Terms::Sum([&x.low, &factor.high, &x.high, &factor.low]);
        back_end.reduce(modulus, crossed, carry, &mut result.high);
        back_end.reduce(modulus, Terms::Product(&x.low, &factor.low), carry, &mut result.low);
        back_end.add_quotient(modulus, &mut result.high, carry);
        swap(x, result);
    }

    fn compute(&mut self, used: usize, low: Terms<'_>, high: Terms<'_>) {
        self.result.set_used(used);
        self.back_end.reduce(self.modulus, low, &mut self.carry, &mut self.result.low);
        self.back_end.reduce(self.modulus, high, &mut self.carry, &mut self.result.high);
    }

    /// a·b / R modulo m, in the lanes that `a` uses.
    pub(super) fn digit_product(&mut self, a: &Batch, b: &Batch) -> Batch {
        let mut out = Batch::zero(a.rows.len(), a.used);
        self.back_end.reduce(self.modulus, Terms::Product(a, b), &mut self.carry, &mut out);
        out
    }

    /// The residues of up to eight numbers of one precision, at most four times that of m.
    pub(crate) fn import(&mut self, numbers: &[BoxedUint]) -> Pair {
        let (limbs, used) = (self.modulus.digit_limbs(), numbers.len());
        let bits = numbers.first().map_or(0, BoxedUint::bits_precision) as usize;
        let whole = Batch::new(bits.div_ceil(limbs * LIMB_BITS) * limbs, numbers);
        let mut sum = Pair { low: Batch::zero(limbs, used), high: Batch::zero(limbs, used) };
        for (place, rows) in whole.rows.chunks(limbs).enumerate() {
            let (power, digit) =
                (&self.modulus.radix_powers[place + 1], Batch { rows: rows.into(), used });
            self.compute(
                used,
                Terms::Product(&power.low, &digit),
                Terms::Carried(&power.high, &digit),
            );
            sum.low.add(&self.result.low);
            sum.high.add(&self.result.high);
        }
        sum
    }

    /// The residues as numbers below m².
    pub(crate) fn export(&mut self, mut x: Pair) -> Vec<BoxedUint> {
        self.scale(&mut x, &Batch::splat(self.modulus.digit_limbs(), &BoxedUint::one()));
        let digit = |batch: &Batch, lane| Zeroizing::new(batch.number(lane, self.modulus.bits()));
        let number = |lane| self.modulus.join(&digit(&x.low, lane), &digit(&x.high, lane));
        (0..x.used()).map(number).collect()
    }

    /// Raises `x` to a secret exponent, in a time that depends only on the exponent's precision.
    pub(crate) fn power(&mut self, x: &Pair, exponent: &BoxedUint) -> Pair {
        const WINDOW: usize = 4;
        let powers = self.progression(self.modulus.one(x.used()), x, 1 << WINDOW);
        let (mut result, mut factor) = (powers[0].clone(), powers[0].clone());
        for start in (0..exponent.bits_precision() as usize).step_by(WINDOW).rev() {
            let wanted = field(exponent.as_words(), start, WINDOW);
            for (index, power) in (0u64..).zip(&powers) {
                factor.assign_if(power, index.ct_eq(&wanted));
            }
            (0..WINDOW).for_each(|_| self.square(&mut result));
            self.multiply(&mut result, &factor);
        }
        result
    }

    /// Raises `x` to an exponent that anyone may know, by sliding windows. `x` may be secret.
    pub(crate) fn public_power(&mut self, x: &Pair, exponent: &BoxedUint) -> Pair {
        const WINDOW: usize = 6;
        let mut square = x.clone();
        self.square(&mut square);
        let odd_powers = self.progression(x.clone(), &square, 1 << (WINDOW - 1));
        let mut result = self.modulus.one(x.used());
        let mut left = exponent.bit_width_vartime() as usize;
        while left > 0 {
            let width = if exponent.bit_vartime(left as u32 - 1) { WINDOW.min(left) } else { 1 };
            let window = field(exponent.as_words(), left - width, width);
            let zeros = if window == 0 { 0 } else { window.trailing_zeros() as usize };
            (zeros..width).for_each(|_| self.square(&mut result));
            if window != 0 {
                self.multiply(&mut result, &odd_powers[(window >> zeros) as usize / 2]);
            }
            left -= width - zeros;
        }
        result
    }

    /// first, first·ratio, first·ratio² and so on.
    pub(super) fn progression(&mut self, first: Pair, ratio: &Pair, count: usize) -> Vec<Pair> {
        let mut terms = vec![first];
        for last in 0..count - 1 {
            let mut next = terms[last].clone();
            self.multiply(&mut next, ratio);
            terms.push(next);
        }
        terms
    }

    /// Inverts every residue by Montgomery's trick, with three products each and one inversion in
    /// all. Gives `None` if any of them shares a factor with m.
    pub(crate) fn invert(&mut self, values: &[Pair]) -> Option<Vec<Pair>> {
        let mut total = self.modulus.one(LANES);
        let mut inverses = Vec::with_capacity(values.len());
        for value in values {
            inverses.push(total.clone());
            self.multiply(&mut total, &self.padded(value));
        }
        let mut remaining = self.invert_lanes(total)?;
        for (inverse, value) in inverses.iter_mut().zip(values).rev() {
            inverse.set_used(value.used());
            self.multiply(inverse, &remaining);
            self.multiply(&mut remaining, &self.padded(value));
        }
        Some(inverses)
    }

    /// Whether no residue shares a factor with m.
    pub(crate) fn all_invertible(&mut self, values: impl Iterator<Item = Pair>) -> bool {
        // The low digits decide it, and the stray powers of R are themselves invertible.
        let mut total = self.modulus.one(LANES).low;
        for value in values {
            let value = if value.used() < LANES { self.padded(&value) } else { value };
            total = self.digit_product(&total, &value.low);
        }
        for distance in [1, 2, 4] {
            total = self.digit_product(&total, &total.shuffled(|lane| lane ^ distance));
        }
        self.invert_digit(&total).is_some()
    }

    /// The same trick across the lanes, so that eight inversions become one.
    fn invert_lanes(&mut self, mut total: Pair) -> Option<Pair> {
        let mut others = self.modulus.one(LANES);
        for distance in [1, 2, 4] {
            let neighbours = total.shuffled(|lane| lane ^ distance);
            self.multiply(&mut others, &neighbours);
            self.multiply(&mut total, &neighbours);
        }
        total.set_used(1);
        let number = Zeroizing::new(self.export(total));
        let inverse = number[0].invert_odd_mod(self.modulus.square()).into_option()?;
        let inverse = self.import(&*Zeroizing::new([inverse])).shuffled(|_| 0);
        self.multiply(&mut others, &inverse);
        Some(others)
    }

    /// The inverse modulo m of the first lane.
    fn invert_digit(&self, digit: &Batch) -> Option<BoxedUint> {
        let m = self.modulus.value();
        let number = digit.number(0, self.modulus.bits() + 64).rem(m.as_nz_ref());
        number.invert_odd_mod(m).into_option()
    }

    /// `value` with 1 in the lanes that it does not use.
    fn padded(&self, value: &Pair) -> Pair {
        let mut padded = value.clone();
        for lane in value.used()..LANES {
            padded.copy_lane(lane, &self.modulus.radix_powers[0], 0);
        }
        padded.set_used(LANES);
        padded
    }
}
