//! The back end for AVX-512 IFMA: a row of eight limbs is one register.
//!
//! Numbers are cut into blocks of ten limbs. The product of two blocks, a tile, keeps its twenty
//! columns and one block in registers, and does twenty multiplications for each load. Columns are
//! finished from the lowest up, with the Montgomery reduction woven in. A column adds up at most
//! 360 halves of products, of 52 bits each, so it is carried only once.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::batch::LIMB_MASK;
use super::{BackEnd, Batch, ENTRIES, LANES, Modulus, Pair, Row, Terms};

/// The limbs in a block. A digit has 20, 30, 40 or 60.
const BLOCK: usize = 10;

type Block = [Row; BLOCK];
type Columns = [__m512i; 2 * BLOCK];

/// Proof that the processor has the instructions: only [`Ifma::detect`] makes one.
pub(super) struct Ifma(());

impl Ifma {
    pub(super) fn detect() -> Option<&'static dyn BackEnd> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma");
        present.then_some(&Self(()))
    }
}

impl BackEnd for Ifma {
    fn name(&self) -> &'static str {
        "ifma"
    }

    fn reduce(&self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        // SAFETY: `self` exists, so the processor has the features that this is compiled for.
        unsafe { reduce(modulus, terms, carry, out) }
    }

    fn add_quotient(&self, modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
        // SAFETY: `self` exists, so the processor has the features that this is compiled for.
        unsafe { add_quotient(modulus, sum, quotient) }
    }

    fn sum_products(&self, products: &[(&Batch, &Batch)], out: &mut Batch) {
        // SAFETY: `self` exists, so the processor has the features that this is compiled for.
        unsafe { sum_products(products, out) }
    }

    fn look_up(&self, table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
        // SAFETY: `self` exists, so the processor has the features that this is compiled for.
        unsafe { look_up(table, indices, firsts, sums) }
    }

    fn load(&self, records: [&[u8]; LANES], pair: &mut Pair) {
        // SAFETY: `self` exists, so the processor has the features that this is compiled for.
        unsafe { transpose(records, pair) }
    }
}

/// Repeats a body for each place in a block. Only constant indices keep columns in registers.
macro_rules! unrolled {
    ($i:ident => $body:block) => { unrolled!($i => $body 0 1 2 3 4 5 6 7 8 9) };
    ($i:ident => $body:block $($n:literal)*) => { $({ let $i: usize = $n; $body })* };
}

/// Adds a·b to two neighbouring columns.
macro_rules! accumulate {
    ($columns:ident[$at:expr], $a:expr, $b:expr) => {{
        let (a, b) = ($a, $b);
        $columns[$at] = _mm512_madd52lo_epu64($columns[$at], a, b);
        $columns[$at + 1] = _mm512_madd52hi_epu64($columns[$at + 1], a, b);
    }};
}

/// Adds the product of two blocks, whose limbs `$i` and `$j` the two expressions give.
macro_rules! tile {
    ($columns:ident, $i:ident => $a:expr, $j:ident => $b:expr) => {
        unrolled!($i => {
            let a = $a;
            unrolled!($j => { accumulate!($columns[$i + $j], a, $b) });
        })
    };
}

/// Carries through the lower ten columns, and writes them out as limbs.
macro_rules! finish {
    ($columns:ident => $block:expr) => {{
        let (block, mask) = (&mut $block, _mm512_set1_epi64(LIMB_MASK.cast_signed()));
        unrolled!(i => {
            block[i] = store(_mm512_and_si512($columns[i], mask));
            $columns[i + 1] = _mm512_add_epi64($columns[i + 1], _mm512_srli_epi64::<52>($columns[i]));
        });
    }};
}

#[target_feature(enable = "avx512f,avx512ifma")]
fn reduce(modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
    let m = modulus.limbs.as_chunks::<BLOCK>().0;
    let quotient = carry.rows.as_chunks_mut::<BLOCK>().0;
    let out = out.rows.as_chunks_mut::<BLOCK>().0;
    let (products, doubled, carried): (&[_], _, _) = match terms {
        Terms::Product(a, b) => (&[(blocks(a), blocks(b))], false, false),
        Terms::Square(a) => (&[(blocks(a), blocks(a))], true, false),
        Terms::Sum([a, b, c, d]) => {
            (&[(blocks(a), blocks(b)), (blocks(c), blocks(d))], false, false)
        }
        Terms::Carried(a, b) => (&[(blocks(a), blocks(b))], false, true),
        Terms::CarriedTwice(a, b) => (&[(blocks(a), blocks(b))], true, true),
        Terms::CarriedSum([a, b, c, d]) => {
            (&[(blocks(a), blocks(b)), (blocks(c), blocks(d))], false, true)
        }
    };
    let square = matches!(terms, Terms::Square(_));
    let splat = |limb: u64| _mm512_set1_epi64(limb.cast_signed());
    // The multiplier reads only the low 52 bits of this word.
    let inverse = modulus.negated_inverse.as_words()[0];
    let (zero, count) = (_mm512_setzero_si512(), m.len());

    let mut pending = [zero; BLOCK];
    for k in 0..2 * count {
        // Blocks x and k − x meet in these columns. A square takes each such pair once, doubled.
        let (first, end) = ((k + 1).saturating_sub(count), count.min(k + 1));
        let mut columns: Columns = [zero; 2 * BLOCK];
        for (a, b) in products {
            for x in first..if square { k.div_ceil(2) } else { end } {
                let (a, b) = (&a[x], &b[k - x]);
                tile!(columns, i => load(&a[i]), j => load(&b[j]));
            }
        }
        let diagonal = (square && k % 2 == 0).then(|| &products[0].0[k / 2]);
        if let Some(a) = diagonal {
            unrolled!(i => {
                unrolled!(j => {
                    if i < j {
                        accumulate!(columns[i + j], load(&a[i]), load(&a[j]));
                    }
                });
            });
        }
        if doubled {
            for column in &mut columns {
                *column = _mm512_add_epi64(*column, *column);
            }
        }
        if let Some(a) = diagonal {
            unrolled!(i => { accumulate!(columns[2 * i], load(&a[i]), load(&a[i])) });
        }

        unrolled!(i => { columns[i] = _mm512_add_epi64(columns[i], pending[i]) });
        for x in first..count.min(k) {
            let (q, m) = (&quotient[x], &m[k - x]);
            tile!(columns, i => load(&q[i]), j => splat(m[j]));
        }
        if k < count {
            let (q, m) = (&mut quotient[k], &m[0]);
            if carried {
                unrolled!(i => { columns[i] = _mm512_add_epi64(columns[i], load(&q[i])) });
            }
            // Each limb of the quotient clears one column. The next limb is begun as soon as its
            // column is whole, so that the rest of the row hides the wait for it.
            let mut next = _mm512_madd52lo_epu64(zero, columns[0], splat(inverse));
            unrolled!(i => {
                let limb = next;
                q[i] = store(limb);
                unrolled!(j => {
                    accumulate!(columns[i + j], limb, splat(m[j]));
                    if j == 1 {
                        columns[i + 1] = _mm512_add_epi64(columns[i + 1], _mm512_srli_epi64::<52>(columns[i]));
                    }
                    if j == 5 {
                        next = _mm512_madd52lo_epu64(zero, columns[i + 1], splat(inverse));
                    }
                });
            });
        } else {
            finish!(columns => out[k - count]);
        }
        unrolled!(i => { pending[i] = columns[BLOCK + i] });
    }
}

/// The quotient's top bit stands for R/2, and is traded for its remainder modulo m.
#[target_feature(enable = "avx512f")]
fn add_quotient(modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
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

#[target_feature(enable = "avx512f,avx512ifma")]
fn sum_products(products: &[(&Batch, &Batch)], out: &mut Batch) {
    let zero = _mm512_setzero_si512();
    let mut columns: Columns = [zero; 2 * BLOCK];
    for (k, out) in out.rows.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        for (a, b) in products {
            for (x, a) in blocks(a).iter().enumerate().take(k + 1) {
                if let Some(b) = blocks(b).get(k - x) {
                    tile!(columns, i => load(&a[i]), j => load(&b[j]));
                }
            }
        }
        finish!(columns => *out);
        unrolled!(i => { (columns[i], columns[BLOCK + i]) = (columns[BLOCK + i], zero) });
    }
}

/// Each lane picks its limb out of registers, by permutations and blends, so no address depends on
/// an index.
#[target_feature(enable = "avx512f")]
fn look_up(table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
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
fn transpose(records: [&[u8]; LANES], pair: &mut Pair) {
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

fn blocks(batch: &Batch) -> &[Block] {
    batch.rows.as_chunks().0
}

#[inline(always)]
fn load(row: &Row) -> __m512i {
    // SAFETY: both types are 64 bytes of plain integers, valid for every bit pattern.
    unsafe { std::mem::transmute::<Row, __m512i>(*row) }
}

#[inline(always)]
fn store(register: __m512i) -> Row {
    // SAFETY: as in `load`.
    unsafe { std::mem::transmute::<__m512i, Row>(register) }
}
