//! The steps that multiply nothing, for every back end on AVX-512.

use std::arch::x86_64::*;

use crate::arithmetic::batch::LIMB_MASK;
use crate::arithmetic::{Batch, ENTRIES, LANES, Modulus, Pair, Row};

/// Repeats a body for each place in a block. Only constant indices keep columns in registers.
macro_rules! unrolled {
    ($i:ident => $body:block) => { unrolled!($i => $body 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident => $body:block $($n:literal)*) => { $({ let $i: usize = $n; $body })* };
}
pub(super) use unrolled;

/// The quotient's top bit stands for R/2, and is traded for its remainder modulo m.
#[target_feature(enable = "avx512f")]
pub(super) fn add_quotient(modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
    let top = quotient.rows.len() - 1;
    let top_bit = _mm512_set1_epi64(1 << 51);
    let set = _mm512_test_epi64_mask(load(&quotient.rows[top]), top_bit);
    let mut carry = _mm512_setzero_si512();
    for ((row, q), half) in sum.rows.iter_mut().zip(&quotient.rows).zip(&modulus.half_radix.rows) {
        let limb = _mm512_add_epi64(load(row), load(q));
        let limb = _mm512_add_epi64(_mm512_mask_add_epi64(limb, set, limb, load(half)), carry);
        *row = store(_mm512_and_si512(limb, _mm512_set1_epi64(LIMB_MASK.cast_signed())));
        carry = _mm512_srli_epi64::<52>(limb);
    }
    // Flipping the bit subtracts R/2 modulo R, which also makes up for a dropped last carry.
    let limb = load(&sum.rows[top]);
    sum.rows[top] = store(_mm512_mask_xor_epi64(limb, set, limb, top_bit));
}

/// Each lane picks its limb out of registers, by permutations and blends, so no address depends on
/// an index.
#[target_feature(enable = "avx512f")]
pub(super) fn look_up(table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
    let pick = |limbs: &[Row; ENTRIES / LANES], index: &Row| {
        let index = load(index);
        let bit = |value| _mm512_test_epi64_mask(index, _mm512_set1_epi64(value));
        let of_16 =
            |at: usize| _mm512_permutex2var_epi64(load(&limbs[at]), index, load(&limbs[at + 1]));
        let of_32 = |at: usize| _mm512_mask_blend_epi64(bit(16), of_16(at), of_16(at + 2));
        _mm512_mask_blend_epi64(bit(32), of_32(0), of_32(4))
    };
    let table = table.as_chunks().0;
    let (first_limbs, second_limbs) = table.split_at(table.len() / 2);
    for (limb, &limbs) in first_limbs.iter().enumerate() {
        for (first, index) in firsts.iter_mut().zip(indices) {
            first.rows[limb] = store(pick(&limbs, index));
        }
    }
    for (limb, &limbs) in second_limbs.iter().enumerate() {
        for (sum, index) in sums.iter_mut().zip(indices) {
            sum.rows[limb] = store(_mm512_add_epi64(load(&sum.rows[limb]), pick(&limbs, index)));
        }
    }
}

/// Turns eight limbs of eight records into eight rows, by swapping ever larger squares.
#[target_feature(enable = "avx512f")]
pub(super) fn transpose(records: [&[u8]; LANES], pair: &mut Pair) {
    const SWAPS: [(usize, Row, Row); 3] = [
        (1, Row([0, 8, 2, 10, 4, 12, 6, 14]), Row([1, 9, 3, 11, 5, 13, 7, 15])),
        (2, Row([0, 1, 8, 9, 4, 5, 12, 13]), Row([2, 3, 10, 11, 6, 7, 14, 15])),
        (4, Row([0, 1, 2, 3, 8, 9, 10, 11]), Row([4, 5, 6, 7, 12, 13, 14, 15])),
    ];
    let mask = _mm512_set1_epi64(LIMB_MASK.cast_signed());
    let squares = 2 * pair.low.rows.len() / LANES;
    let mut rows = pair.low.rows.iter_mut().chain(&mut pair.high.rows);
    for at in 0..squares {
        let mut square = [mask; LANES];
        for (limbs, record) in square.iter_mut().zip(records) {
            let words = record.as_chunks::<{ size_of::<Row>() }>().0[at].as_chunks().0;
            *limbs = load(&Row(std::array::from_fn(|i| u64::from_le_bytes(words[i]))));
        }
        for (distance, upper, lower) in SWAPS {
            let before = square;
            unrolled!(i => {
                let order = if i & distance == 0 { &upper } else { &lower };
                square[i] = _mm512_permutex2var_epi64(before[i & !distance], load(order), before[i | distance]);
            } 0 1 2 3 4 5 6 7);
        }
        for (limbs, row) in square.into_iter().zip(&mut rows) {
            *row = store(_mm512_and_si512(limbs, mask));
        }
    }
}

#[inline(always)]
pub(super) fn load(row: &Row) -> __m512i {
    // SAFETY: both types are 64 bytes of plain integers, valid for every bit pattern.
    unsafe { std::mem::transmute::<Row, __m512i>(*row) }
}

#[inline(always)]
pub(super) fn store(register: __m512i) -> Row {
    // SAFETY: as in `load`.
    unsafe { std::mem::transmute::<__m512i, Row>(register) }
}
