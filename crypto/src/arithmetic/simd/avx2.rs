//! The table look-up on AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::arithmetic::{Batch, ENTRIES, LANES, Row};

/// The limbs in a register.
const WIDTH: usize = 4;

/// Each lane picks its limb out of every register by a permutation, and masks keep the one that its
/// index names. No address depends on an index.
#[target_feature(enable = "avx2")]
pub(super) fn look_up(table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
    let table = table.as_chunks::<{ ENTRIES / LANES }>().0;
    let (first_limbs, second_limbs) = table.split_at(table.len() / 2);
    for ((index, first), sum) in indices.iter().zip(firsts).zip(sums) {
        for half in 0..first.used.div_ceil(WIDTH) {
            let index = load(index, half);
            // The permutation moves words of 32 bits, so limb i is words 2i and 2i + 1.
            let low = _mm256_slli_epi64::<1>(_mm256_and_si256(index, _mm256_set1_epi64x(3)));
            let high = _mm256_slli_epi64::<32>(_mm256_or_si256(low, _mm256_set1_epi64x(1)));
            let words = _mm256_or_si256(low, high);
            let mut masks = [index; ENTRIES / WIDTH];
            for (mask, register) in masks.iter_mut().zip(0..) {
                *mask =
                    _mm256_cmpeq_epi64(_mm256_srli_epi64::<2>(index), _mm256_set1_epi64x(register));
            }
            let pick = |limbs: &[Row; ENTRIES / LANES]| {
                let mut picked = _mm256_setzero_si256();
                for (register, &mask) in masks.iter().enumerate() {
                    let four = load(&limbs[register / 2], register % 2);
                    let one = _mm256_permutevar8x32_epi32(four, words);
                    picked = _mm256_or_si256(picked, _mm256_and_si256(one, mask));
                }
                picked
            };
            for (row, limbs) in first.rows.iter_mut().zip(first_limbs) {
                store(row, half, pick(limbs));
            }
            for (row, limbs) in sum.rows.iter_mut().zip(second_limbs) {
                store(row, half, _mm256_add_epi64(load(row, half), pick(limbs)));
            }
        }
    }
}

#[inline(always)]
pub(super) fn load(row: &Row, half: usize) -> __m256i {
    // SAFETY: both types are 32 bytes of plain integers, valid for every bit pattern.
    unsafe { transmute::<[u64; WIDTH], __m256i>(row.0.as_chunks().0[half]) }
}

#[inline(always)]
pub(super) fn store(row: &mut Row, half: usize, register: __m256i) {
    // SAFETY: as in `load`.
    row.0.as_chunks_mut().0[half] = unsafe { transmute::<__m256i, [u64; WIDTH]>(register) };
}
