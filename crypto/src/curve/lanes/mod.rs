//! The SIMD back end of the curve: one point in each lane, written once for every kind of vector.

/// Compiles a body for the vectors' instructions. What it calls must be inlined, or compiled too.
macro_rules! compiled {
    ($v:expr, $body:expr) => {
        $v.compiled(
            #[inline(always)]
            || $body,
        )
    };
}

mod constants;
mod edwards;
mod field;
#[cfg(test)]
pub(super) mod model;
mod ristretto;
mod scalars;
mod sums;

use curve25519_dalek::{RistrettoPoint, Scalar};

use self::edwards::Point;
use super::points::Coordinates;
use super::{Curve, Encoding, Multiples, Points};
use crate::Groups;
use crate::groups::Keep;

/// The most lanes in a vector.
pub(crate) const MOST_LANES: usize = 8;

/// The entries that [`Lanes::pick`] chooses among.
pub(crate) const CHOICES: usize = 16;

/// The instructions that the curve needs. A value is proof that the processor has them.
pub(crate) trait Lanes: Copy + Send + Sync + 'static {
    /// Some lanes of 64 bits.
    type Vector: Copy;

    const NAME: &'static str;
    /// The lanes in a vector.
    const WIDTH: usize;
    /// Whether a product is so short that a formula's worth of them fits the processor's cache of
    /// decoded instructions.
    const INLINES_PRODUCTS: bool = false;
    /// Whether a product is split at bit 52, and not at bit 51.
    const SPLITS_AT_52: bool;
    /// What [`Lanes::multiply_add`] adds to the low part and to the high part, besides the product.
    const BIASES: (u64, u64);

    /// Runs `work` in a function of its own, compiled for these instructions.
    fn compiled<R>(self, work: impl FnOnce() -> R) -> R;

    /// Asks for a value to be brought into the cache.
    fn prefetch<T>(self, _value: &T) {}

    fn splat(self, value: u64) -> Self::Vector;
    fn gather(self, lane: impl Fn(usize) -> u64) -> Self::Vector;
    fn scatter(self, vector: Self::Vector) -> [u64; MOST_LANES];
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// What stands above the low 51 bits.
    fn carry(self, a: Self::Vector) -> Self::Vector;
    fn times_19(self, a: Self::Vector) -> Self::Vector;
    /// [`Lanes::times_19`], for lanes below 2³².
    fn small_times_19(self, a: Self::Vector) -> Self::Vector;
    /// All ones in the lanes that are zero, and zero in the others.
    fn is_zero(self, a: Self::Vector) -> Self::Vector;
    /// Each lane's entry. No address depends on an index.
    fn pick(self, entries: &[u64; CHOICES], indices: Self::Vector) -> Self::Vector;
    /// A limb below 1.4·2⁵¹, as the multiplier takes it.
    fn operand(self, limb: Self::Vector) -> Self::Vector;
    /// Adds the low and the high part of a product of operands to any sums so far. The low part may be negative, but
    /// not below −2⁵⁰.
    fn multiply_add(
        self,
        sums: Option<(Self::Vector, Self::Vector)>,
        a: Self::Vector,
        b: Self::Vector,
    ) -> (Self::Vector, Self::Vector);
}

/// One point for each item, made a vector at a time. `point` is also told the first item's place.
fn make<V: Lanes, T>(items: &[T], mut point: impl FnMut(usize, &[T]) -> Point<V>) -> Points {
    let mut points = vec![Coordinates::default(); items.len()];
    for (index, (items, out)) in items.chunks(V::WIDTH).zip(points.chunks_mut(V::WIDTH)).enumerate()
    {
        point(index * V::WIDTH, items).store(out);
    }
    Points::Limbs(points)
}

/// The item of a lane. Spare lanes repeat the last, so that they hold valid points too.
#[inline(always)]
fn in_lane<T>(items: &[T], lane: usize) -> &T {
    &items[lane.min(items.len() - 1)]
}

impl<V: Lanes> Curve for V {
    fn name(&self) -> &'static str {
        V::NAME
    }

    fn decode(&self, encodings: &[Encoding]) -> Option<Points> {
        let mut all_valid = true;
        let points = make(encodings, |_, encodings| {
            let (point, valid) = ristretto::decode(*self, encodings);
            all_valid &= valid;
            point
        });
        all_valid.then_some(points)
    }

    fn derive(&self, uniform: &[[u8; 64]]) -> Points {
        make(uniform, |_, uniform| {
            let [a, b] = [0, 1].map(|half| ristretto::map(*self, uniform, half));
            a.plus(&b)
        })
    }

    fn encode(&self, points: &Points) -> Vec<Encoding> {
        let mut encodings = vec![Encoding::default(); points.len()];
        for (points, out) in points.limbs().chunks(V::WIDTH).zip(encodings.chunks_mut(V::WIDTH)) {
            ristretto::encode(&Point::load(*self, points), out);
        }
        encodings
    }

    fn encode_doubles(&self, points: &Points) -> Vec<Encoding> {
        // Enough to spread the cost of the inversion, and few enough to stay in the cache.
        let together = 128 * V::WIDTH;
        let mut encodings = vec![Encoding::default(); points.len()];
        for (points, out) in points.limbs().chunks(together).zip(encodings.chunks_mut(together)) {
            ristretto::encode_doubles(*self, points, out);
        }
        encodings
    }

    fn add(&self, a: &Points, b: &Points) -> Points {
        make(a.limbs(), |start, a| {
            Point::load(*self, a).plus(&Point::load(*self, &b.limbs()[start..]))
        })
    }

    fn add_into(&self, sums: &mut Points, terms: &Points, pairs: &[(usize, usize)]) {
        sums::add_into(*self, sums.limbs_mut(), terms.limbs(), pairs);
    }

    fn negate(&self, points: &Points) -> Points {
        make(points.limbs(), |_, points| Point::load(*self, points).negated())
    }

    fn multiply(&self, points: &Points, scalar: &Scalar) -> Points {
        let digits = scalars::Digits::of(scalar);
        make(points.limbs(), |_, points| digits.times(&Point::load(*self, points)))
    }

    fn tabulate(&self, base: &RistrettoPoint) -> Box<dyn Multiples> {
        Box::new(scalars::Table::new(*self, base))
    }

    fn sum(&self, records: &Points, width: usize, groups: &Groups, keep: Keep) -> Points {
        Points::Limbs(sums::sum(*self, records.limbs(), width, groups, keep))
    }
}
