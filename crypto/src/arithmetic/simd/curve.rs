//! The curve's instructions on AVX-512 IFMA, and on AVX2.

use std::arch::asm;
use std::arch::x86_64::*;

use super::ifma::Ifma;
use super::vectors::{Avx2, proved};
use crate::curve::lanes::{CHOICES, Lanes, MOST_LANES};

/// Methods that are one instruction on two vectors.
macro_rules! binary {
    ($($method:ident => $instruction:ident),*) => {$(
        #[inline(always)]
        fn $method(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
            proved!($instruction(a, b))
        }
    )*};
}

/// The methods that differ only in the features that they enable.
macro_rules! compiled_for {
    ($features:literal) => {
        #[inline(always)]
        fn compiled<R>(self, work: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn run<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            proved!(run(work))
        }

        #[inline(always)]
        fn prefetch<T>(self, value: &T) {
            for line in (0..size_of::<T>()).step_by(64) {
                let address = std::ptr::from_ref(value).cast::<i8>().wrapping_add(line);
                proved!(_mm_prefetch::<_MM_HINT_T0>(address));
            }
        }
    };
}

impl Lanes for Ifma {
    type Vector = __m512i;

    const NAME: &'static str = "ifma";
    const WIDTH: usize = 8;
    const INLINES_PRODUCTS: bool = true;
    const SPLITS_AT_52: bool = true;
    const BIASES: (u64, u64) = (0, 0);

    compiled_for!("avx512f,avx512ifma");
    binary!(add => _mm512_add_epi64, sub => _mm512_sub_epi64);
    binary!(and => _mm512_and_si512, xor => _mm512_xor_si512);

    #[inline(always)]
    fn splat(self, value: u64) -> __m512i {
        proved!(_mm512_set1_epi64(value.cast_signed()))
    }

    #[inline(always)]
    fn gather(self, lane: impl Fn(usize) -> u64) -> __m512i {
        bytemuck::cast([lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)])
    }

    #[inline(always)]
    fn scatter(self, vector: __m512i) -> [u64; MOST_LANES] {
        bytemuck::cast(vector)
    }

    #[inline(always)]
    fn carry(self, a: __m512i) -> __m512i {
        proved!(_mm512_srli_epi64::<51>(a))
    }

    #[inline(always)]
    fn times_19(self, a: __m512i) -> __m512i {
        self.add(self.add(self.add(a, a), a), proved!(_mm512_slli_epi64::<4>(a)))
    }

    #[inline(always)]
    fn small_times_19(self, a: __m512i) -> __m512i {
        proved!(_mm512_mul_epu32(a, self.splat(19)))
    }

    #[inline(always)]
    fn is_zero(self, a: __m512i) -> __m512i {
        proved!(_mm512_maskz_set1_epi64(_mm512_testn_epi64_mask(a, a), -1))
    }

    #[inline(always)]
    fn pick(self, entries: &[u64; CHOICES], indices: __m512i) -> __m512i {
        let [low, high]: [__m512i; 2] = bytemuck::cast(*entries);
        proved!(_mm512_permutex2var_epi64(low, indices, high))
    }

    #[inline(always)]
    fn operand(self, limb: __m512i) -> __m512i {
        limb
    }

    #[inline(always)]
    fn multiply_add(
        self,
        sums: Option<(__m512i, __m512i)>,
        a: __m512i,
        b: __m512i,
    ) -> (__m512i, __m512i) {
        let sums = sums.unwrap_or((self.splat(0), self.splat(0)));
        proved!((_mm512_madd52lo_epu64(sums.0, a, b), _mm512_madd52hi_epu64(sums.1, a, b)))
    }
}

/// Added to a product below it, this leaves the multiples of 2⁵¹ in the bits of a double.
const HIGH: f64 = (1u128 << 103) as f64;
/// Added to what is left, this leaves the units in the bits of a double.
const LOW: f64 = (3u64 << 51) as f64;

/// Products are taken on the floating-point multiplier, as in [`super::fma`].
impl Lanes for Avx2 {
    type Vector = __m256i;

    const NAME: &'static str = "avx2";
    const WIDTH: usize = 4;
    const SPLITS_AT_52: bool = false;
    const BIASES: (u64, u64) = (LOW.to_bits(), HIGH.to_bits());

    compiled_for!("avx2,fma");
    binary!(add => _mm256_add_epi64, sub => _mm256_sub_epi64);
    binary!(and => _mm256_and_si256, xor => _mm256_xor_si256);

    #[inline(always)]
    fn splat(self, value: u64) -> __m256i {
        super::fma::Vectors::splat(self, value)
    }

    #[inline(always)]
    fn gather(self, lane: impl Fn(usize) -> u64) -> __m256i {
        bytemuck::cast([lane(0), lane(1), lane(2), lane(3)])
    }

    #[inline(always)]
    fn scatter(self, vector: __m256i) -> [u64; MOST_LANES] {
        bytemuck::cast([vector, self.splat(0)])
    }

    #[inline(always)]
    fn carry(self, a: __m256i) -> __m256i {
        proved!(_mm256_srli_epi64::<51>(a))
    }

    #[inline(always)]
    fn times_19(self, a: __m256i) -> __m256i {
        self.add(self.add(self.add(a, a), a), proved!(_mm256_slli_epi64::<4>(a)))
    }

    #[inline(always)]
    fn small_times_19(self, a: __m256i) -> __m256i {
        proved!(_mm256_mul_epu32(a, self.splat(19)))
    }

    #[inline(always)]
    fn is_zero(self, a: __m256i) -> __m256i {
        proved!(_mm256_cmpeq_epi64(a, self.splat(0)))
    }

    /// Each bit of an index halves the candidates. The lowest does it within a pair.
    #[inline(always)]
    fn pick(self, entries: &[u64; CHOICES], indices: __m256i) -> __m256i {
        let pairs: [__m128d; CHOICES / 2] = bytemuck::cast(*entries);
        proved! {
            let bits = [
                _mm256_castsi256_pd(_mm256_slli_epi64::<62>(indices)),
                _mm256_castsi256_pd(_mm256_slli_epi64::<61>(indices)),
                _mm256_castsi256_pd(_mm256_slli_epi64::<60>(indices)),
            ];
            let mut left = [_mm256_setzero_pd(); CHOICES / 2];
            for (one, pair) in left.iter_mut().zip(pairs) {
                *one = _mm256_permutevar_pd(_mm256_set_m128d(pair, pair), self.add(indices, indices));
            }
            for (round, bit) in bits.into_iter().enumerate() {
                for at in 0..4 >> round {
                    left[at] = _mm256_blendv_pd(left[2 * at], left[2 * at + 1], bit);
                }
            }
            _mm256_castpd_si256(left[0])
        }
    }

    #[inline(always)]
    fn operand(self, limb: __m256i) -> __m256i {
        super::fma::Vectors::double(self, limb)
    }

    #[inline(always)]
    fn multiply_add(
        self,
        sums: Option<(__m256i, __m256i)>,
        a: __m256i,
        b: __m256i,
    ) -> (__m256i, __m256i) {
        proved! {
            if let Some(sums) = sums {
                return multiply_add(sums, a, b);
            }
            let (a, b) = (_mm256_castsi256_pd(a), _mm256_castsi256_pd(b));
            let high = _mm256_fmadd_pd(a, b, _mm256_set1_pd(HIGH));
            let low = _mm256_fmadd_pd(a, b, _mm256_sub_pd(_mm256_set1_pd(HIGH + LOW), high));
            (_mm256_castpd_si256(low), _mm256_castpd_si256(high))
        }
    }
}

/// As intrinsics, the compiler takes all of a product's parts before it adds any, and spills them.
#[target_feature(enable = "avx2,fma")]
#[inline]
fn multiply_add(mut sums: (__m256i, __m256i), a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    // SAFETY: the instructions are of the enabled features, and touch only these registers.
    unsafe {
        asm!(
            "vmovapd {part}, {high}",
            "vfmadd231pd {part}, {a}, {b}",
            "vpaddq {highs}, {highs}, {part}",
            "vsubpd {part}, {both}, {part}",
            "vfmadd231pd {part}, {a}, {b}",
            "vpaddq {lows}, {lows}, {part}",
            part = out(ymm_reg) _,
            lows = inout(ymm_reg) sums.0,
            highs = inout(ymm_reg) sums.1,
            a = in(ymm_reg) a,
            b = in(ymm_reg) b,
            high = in(ymm_reg) _mm256_set1_pd(HIGH),
            both = in(ymm_reg) _mm256_set1_pd(HIGH + LOW),
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
