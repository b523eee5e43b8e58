//! The back ends on AVX-512 without IFMA and on AVX2, which share the products of [`fma`].

use std::arch::x86_64::*;

use super::fma::{self, TWO_52, TWO_104, Vectors};
use super::{avx2, avx512};
use crate::arithmetic::batch::LIMB_MASK;
use crate::arithmetic::portable::Portable;
use crate::arithmetic::{BackEnd, Batch, LANES, Modulus, Pair, Row, Terms};

/// Runs instructions in a method of a type that proves them to be there.
macro_rules! proved {
    ($($code:tt)*) => {
        // SAFETY: `self` exists, so the processor has the features.
        unsafe { $($code)* }
    };
}
pub(super) use proved;

/// Proof that the processor has the instructions: only [`Avx512::detect`] makes one.
#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<&'static dyn BackEnd> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
        present.then_some(&Self(()))
    }

    #[target_feature(enable = "avx512f,avx512dq")]
    fn montgomery(self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        fma::reduce(self, modulus, terms, carry, out);
    }
}

impl BackEnd for Avx512 {
    fn name(&self) -> &'static str {
        "avx512"
    }

    fn reduce(&self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        proved!(self.montgomery(modulus, terms, carry, out))
    }

    fn add_quotient(&self, modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
        proved!(avx512::add_quotient(modulus, sum, quotient))
    }

    fn sum_products(&self, products: &[(&Batch, &Batch)], out: &mut Batch) {
        Portable.sum_products(products, out);
    }

    fn look_up(&self, table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
        proved!(avx512::look_up(table, indices, firsts, sums))
    }

    fn load(&self, records: [&[u8]; LANES], pair: &mut Pair) {
        proved!(avx512::transpose(records, pair))
    }
}

impl Vectors for Avx512 {
    type Vector = __m512i;

    const WIDTH: usize = 8;
    const LOW_BIAS: u64 = TWO_52.to_bits();

    #[inline(always)]
    fn splat(self, value: u64) -> __m512i {
        proved!(_mm512_set1_epi64(value.cast_signed()))
    }

    #[inline(always)]
    fn load(self, row: &Row, _: usize) -> __m512i {
        avx512::load(row)
    }

    #[inline(always)]
    fn store(self, row: &mut Row, _: usize, vector: __m512i) {
        *row = avx512::store(vector);
    }

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i) -> __m512i {
        proved!(_mm512_add_epi64(a, b))
    }

    #[inline(always)]
    fn limb(self, column: __m512i) -> __m512i {
        proved!(_mm512_and_si512(column, self.splat(LIMB_MASK)))
    }

    #[inline(always)]
    fn carry(self, column: __m512i) -> __m512i {
        proved!(_mm512_srai_epi64::<52>(column))
    }

    #[inline(always)]
    fn double(self, limb: __m512i) -> __m512i {
        proved!(_mm512_castpd_si512(_mm512_cvtepi64_pd(limb)))
    }

    /// The high half is rounded down, so the low half is never negative.
    #[inline(always)]
    fn product(self, a: __m512i, b: __m512i) -> (__m512i, __m512i) {
        const DOWN: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
        proved! {
            let (a, b) = (_mm512_castsi512_pd(a), _mm512_castsi512_pd(b));
            let high = _mm512_fmadd_round_pd::<DOWN>(a, b, _mm512_set1_pd(TWO_104));
            let low = _mm512_fmadd_pd(a, b, _mm512_sub_pd(_mm512_set1_pd(TWO_104 + TWO_52), high));
            (_mm512_castpd_si512(low), _mm512_castpd_si512(high))
        }
    }
}

/// Proof that the processor has the instructions: only [`Avx2::detect`] makes one.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<&'static Self> {
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        present.then_some(&Self(()))
    }

    #[target_feature(enable = "avx2,fma")]
    fn montgomery(self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        fma::reduce(self, modulus, terms, carry, out);
    }
}

impl BackEnd for Avx2 {
    fn name(&self) -> &'static str {
        "avx2"
    }

    fn reduce(&self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        proved!(self.montgomery(modulus, terms, carry, out))
    }

    fn add_quotient(&self, modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
        Portable.add_quotient(modulus, sum, quotient);
    }

    fn sum_products(&self, products: &[(&Batch, &Batch)], out: &mut Batch) {
        Portable.sum_products(products, out);
    }

    fn look_up(&self, table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
        proved!(avx2::look_up(table, indices, firsts, sums))
    }

    fn load(&self, records: [&[u8]; LANES], pair: &mut Pair) {
        Portable.load(records, pair);
    }
}

impl Vectors for Avx2 {
    type Vector = __m256i;

    const WIDTH: usize = 4;
    const LOW_BIAS: u64 = (1.5 * TWO_52).to_bits();

    #[inline(always)]
    fn splat(self, value: u64) -> __m256i {
        proved!(_mm256_set1_epi64x(value.cast_signed()))
    }

    #[inline(always)]
    fn load(self, row: &Row, lane: usize) -> __m256i {
        avx2::load(row, lane / Self::WIDTH)
    }

    #[inline(always)]
    fn store(self, row: &mut Row, lane: usize, vector: __m256i) {
        avx2::store(row, lane / Self::WIDTH, vector);
    }

    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        proved!(_mm256_add_epi64(a, b))
    }

    #[inline(always)]
    fn limb(self, column: __m256i) -> __m256i {
        proved!(_mm256_and_si256(column, self.splat(LIMB_MASK)))
    }

    /// AVX2 has no signed shift of this width, so the column is made positive first.
    #[inline(always)]
    fn carry(self, column: __m256i) -> __m256i {
        let lifted = self.add(column, self.splat(1 << 62));
        proved!(_mm256_sub_epi64(_mm256_srli_epi64::<52>(lifted), self.splat(1 << 10)))
    }

    #[inline(always)]
    fn double(self, limb: __m256i) -> __m256i {
        proved! {
            let offset = _mm256_set1_pd(TWO_52);
            let lifted = _mm256_or_pd(_mm256_castsi256_pd(limb), offset);
            _mm256_castpd_si256(_mm256_sub_pd(lifted, offset))
        }
    }

    /// The high half is rounded to the nearest, so the low half lies within ±2⁵¹.
    #[inline(always)]
    fn product(self, a: __m256i, b: __m256i) -> (__m256i, __m256i) {
        proved! {
            let (a, b) = (_mm256_castsi256_pd(a), _mm256_castsi256_pd(b));
            let high = _mm256_fmadd_pd(a, b, _mm256_set1_pd(TWO_104));
            let rest = _mm256_fmadd_pd(a, b, _mm256_sub_pd(_mm256_set1_pd(TWO_104), high));
            let low = _mm256_add_pd(rest, _mm256_set1_pd(1.5 * TWO_52));
            (_mm256_castpd_si256(low), _mm256_castpd_si256(high))
        }
    }
}
