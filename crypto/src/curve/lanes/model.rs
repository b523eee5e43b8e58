//! IFMA's instructions in plain Rust, so that any processor can test the kernel's eight-lane form.
//! It panics wherever the real ones would drop a bit.

use std::array::from_fn;

use super::{CHOICES, Lanes};

#[derive(Clone, Copy)]
pub(crate) struct IfmaModel;

type Vector = [u64; 8];

impl Lanes for IfmaModel {
    type Vector = Vector;

    const NAME: &'static str = "model of ifma";
    const WIDTH: usize = 8;
    const SPLITS_AT_52: bool = true;
    const BIASES: (u64, u64) = (0, 0);

    fn compiled<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn splat(self, value: u64) -> Vector {
        [value; 8]
    }

    fn gather(self, lane: impl Fn(usize) -> u64) -> Vector {
        from_fn(lane)
    }

    fn scatter(self, vector: Vector) -> Vector {
        vector
    }

    #[inline(never)]
    fn add(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane].strict_add(b[lane]))
    }

    #[inline(never)]
    fn sub(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane].strict_sub(b[lane]))
    }

    #[inline(never)]
    fn and(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane] & b[lane])
    }

    #[inline(never)]
    fn xor(self, a: Vector, b: Vector) -> Vector {
        from_fn(|lane| a[lane] ^ b[lane])
    }

    #[inline(never)]
    fn carry(self, a: Vector) -> Vector {
        a.map(|a| a >> 51)
    }

    #[inline(never)]
    fn times_19(self, a: Vector) -> Vector {
        a.map(|a| a.strict_mul(19))
    }

    #[inline(never)]
    fn small_times_19(self, a: Vector) -> Vector {
        a.map(|a| u64::from(u32::try_from(a).unwrap()) * 19)
    }

    #[inline(never)]
    fn is_zero(self, a: Vector) -> Vector {
        a.map(|a| if a == 0 { u64::MAX } else { 0 })
    }

    #[inline(never)]
    fn pick(self, entries: &[u64; CHOICES], indices: Vector) -> Vector {
        indices.map(|index| entries[index as usize])
    }

    fn operand(self, limb: Vector) -> Vector {
        limb
    }

    #[inline(never)]
    fn multiply_add(
        self,
        sums: Option<(Vector, Vector)>,
        a: Vector,
        b: Vector,
    ) -> (Vector, Vector) {
        let (low, high) = sums.unwrap_or_default();
        assert!(a.iter().chain(&b).all(|limb| limb >> 52 == 0));
        let products: [u128; 8] = from_fn(|lane| u128::from(a[lane]) * u128::from(b[lane]));
        let lows = products.map(|product| product as u64 & ((1 << 52) - 1));
        (self.add(low, lows), self.add(high, products.map(|product| (product >> 52) as u64)))
    }
}
