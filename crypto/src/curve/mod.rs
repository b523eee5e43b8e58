//! The group ristretto255 (RFC 9496), on lists of points.
//!
//! A [`Curve`] is curve25519-dalek, or a SIMD kernel that gives the same encodings. No operation
//! branches on, or indexes by, a scalar or a point that is being multiplied.

pub(crate) mod lanes;
mod points;
mod portable;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::LazyLock;

use curve25519_dalek::{RistrettoPoint, Scalar};
use rand::Rng;

use crate::Groups;
use crate::groups::Keep;
pub(crate) use points::Points;

/// A point in its one form as bytes.
pub(crate) type Encoding = [u8; 32];

/// The operations that depend on the processor. Each takes only points that it has made itself.
pub(crate) trait Curve: Sync {
    fn name(&self) -> &'static str;

    /// `None` unless all are valid.
    fn decode(&self, encodings: &[Encoding]) -> Option<Points>;

    /// The points that uniform bytes stand for.
    fn derive(&self, uniform: &[[u8; 64]]) -> Points;

    fn encode(&self, points: &Points) -> Vec<Encoding>;

    /// The encoding of twice each point. Those share one inversion, and so cost a tenth.
    fn encode_doubles(&self, points: &Points) -> Vec<Encoding>;

    /// The sums of two lists of one length.
    fn add(&self, a: &Points, b: &Points) -> Points;

    /// Adds terms to sums. Each pair names the place of a different sum, and that of its term.
    fn add_into(&self, sums: &mut Points, terms: &Points, pairs: &[(usize, usize)]);

    fn negate(&self, points: &Points) -> Points;

    fn multiply(&self, points: &Points, scalar: &Scalar) -> Points;

    fn tabulate(&self, base: &RistrettoPoint) -> Box<dyn Multiples>;

    /// Adds up groups of records, place by place. A record is `width` points in a row.
    fn sum(&self, records: &Points, width: usize, groups: &Groups, keep: Keep) -> Points;
}

/// Tables for multiplying one point.
pub(crate) trait Multiples: Send + Sync {
    fn of(&self, scalars: &[Scalar]) -> Points;
}

/// The fastest back end of this processor that agrees with dalek on a sample, unless
/// `COFIT_PORTABLE=1` asks for dalek itself.
pub(crate) fn chosen() -> &'static dyn Curve {
    static CHOSEN: LazyLock<&dyn Curve> = LazyLock::new(|| {
        let fastest = crate::arithmetic::curves().into_iter().next();
        let fastest = fastest.filter(|_| !crate::arithmetic::portable_is_forced());
        let Some(curve) = fastest else { return &portable::Dalek };
        assert!(
            sample(curve) == sample(&portable::Dalek),
            "the {} arithmetic disagrees with curve25519-dalek on this machine: set COFIT_PORTABLE=1",
            curve.name()
        );
        curve
    });
    *CHOSEN
}

/// Results that pass through every operation, in more lanes than any back end has.
fn sample(curve: &dyn Curve) -> Option<Vec<Encoding>> {
    let mut rng = crate::Seed::public(0).rng();
    let mut uniform = [[0; 64]; 9];
    rng.fill_bytes(uniform.as_flattened_mut());
    let scalars = uniform.map(|bytes| Scalar::from_bytes_mod_order_wide(&bytes));
    let multiples = curve.tabulate(&RistrettoPoint::mul_base(&scalars[0])).of(&scalars);
    let products = curve.multiply(&curve.derive(&uniform), &scalars[1]);
    let differences =
        curve.decode(&curve.encode(&curve.add(&multiples, &curve.negate(&products))))?;
    let mut groups = Groups::default();
    groups.push([0, 1, 2, 2, 1, 0]);
    Some(curve.encode_doubles(&curve.sum(&differences, 3, &groups, Keep::EveryPrefix)))
}

pub(crate) fn random_scalar(rng: &mut impl Rng) -> Scalar {
    let mut wide = zeroize::Zeroizing::new([0; 64]);
    rng.fill_bytes(&mut *wide);
    Scalar::from_bytes_mod_order_wide(&wide)
}

/// The inverse of 2. Multiplying by it makes up for [`Curve::encode_doubles`].
pub(crate) static HALF: LazyLock<Scalar> = LazyLock::new(|| Scalar::from(2u8).invert());
