//! The back end for any processor: one lane after another, on crypto-bigint.

use crypto_bigint::{BoxedUint, ConcatenatingMul, Limb, Uint};
use zeroize::Zeroizing;

use super::batch::{LIMB_BITS, LIMB_MASK, mask_if};
use super::{BackEnd, Batch, ENTRIES, LANES, Modulus, Pair, Row, Terms};

pub(super) struct Portable;

impl BackEnd for Portable {
    fn name(&self) -> &'static str {
        "portable"
    }

    fn reduce(&self, modulus: &Modulus, terms: Terms<'_>, carry: &mut Batch, out: &mut Batch) {
        // R has a few bits more than the modulus, so a digit takes one word more.
        match modulus.bits() {
            1024 => reduce::<17>(modulus, terms, carry, out),
            1536 => reduce::<25>(modulus, terms, carry, out),
            2048 => reduce::<33>(modulus, terms, carry, out),
            3072 => reduce::<49>(modulus, terms, carry, out),
            bits => unreachable!("no key has a modulus of {bits} bits"),
        }
    }

    fn add_quotient(&self, modulus: &Modulus, sum: &mut Batch, quotient: &Batch) {
        // The quotient's top bit stands for R/2, and is traded for its remainder modulo m.
        let top = quotient.rows.len() - 1;
        for lane in 0..sum.used {
            let bit = quotient.rows[top].0[lane] >> (LIMB_BITS - 1);
            let set = mask_if(1, bit);
            let mut carry = 0;
            let terms = quotient.rows.iter().zip(&modulus.half_radix.rows);
            for (row, (q, half)) in sum.rows.iter_mut().zip(terms) {
                let limb = row.0[lane] + q.0[lane] + (half.0[lane] & set) + carry;
                (row.0[lane], carry) = (limb & LIMB_MASK, limb >> LIMB_BITS);
            }
            sum.rows[top].0[lane] ^= bit << (LIMB_BITS - 1);
        }
    }

    fn sum_products(&self, products: &[(&Batch, &Batch)], out: &mut Batch) {
        let bits = |batch: &Batch| (batch.rows.len() * LIMB_BITS) as u32;
        for lane in 0..out.used {
            let get = |batch: &Batch| Zeroizing::new(batch.number(lane, bits(batch)));
            let mut sum = Zeroizing::new(BoxedUint::zero_with_precision(bits(out) + 128));
            for (a, b) in products {
                sum.wrapping_add_assign(&*Zeroizing::new(get(a).concatenating_mul(&*get(b))));
            }
            out.set_words(lane, sum.as_words());
        }
    }

    fn look_up(&self, table: &[Row], indices: &[Row], firsts: &mut [Batch], sums: &mut [Batch]) {
        for ((index, first), sum) in indices.iter().zip(firsts).zip(sums) {
            look_up(table, index, first, sum);
        }
    }

    fn load(&self, records: [&[u8]; LANES], pair: &mut Pair) {
        for (lane, record) in records.into_iter().enumerate().take(pair.used()) {
            pair.load(lane, record);
        }
    }
}

fn look_up(table: &[Row], index: &Row, first: &mut Batch, sum: &mut Batch) {
    let (firsts, seconds) = table.as_chunks::<{ ENTRIES / LANES }>().0.split_at(sum.rows.len());
    for lane in 0..first.used {
        let masks: [u64; ENTRIES] = std::array::from_fn(|entry| mask_if(entry, index.0[lane]));
        let pick = |limbs: &[Row; ENTRIES / LANES]| {
            (0..ENTRIES).fold(0, |limb, i| limb | limbs[i / LANES].0[i % LANES] & masks[i])
        };
        for (row, limbs) in first.rows.iter_mut().zip(firsts) {
            row.0[lane] = pick(limbs);
        }
        for (row, limbs) in sum.rows.iter_mut().zip(seconds) {
            row.0[lane] += pick(limbs);
        }
    }
}

/// The low and high halves of a product.
type Wide<const WORDS: usize> = (Uint<WORDS>, Uint<WORDS>);

fn reduce<const WORDS: usize>(modulus: &Modulus, terms: Terms, carry: &mut Batch, out: &mut Batch) {
    let fixed = |words: &[u64]| {
        Uint::<WORDS>::from_words(std::array::from_fn(|i| words.get(i).copied().unwrap_or(0)))
    };
    let m = fixed(modulus.value().as_words());
    let negated_inverse = fixed(modulus.negated_inverse.as_words());
    let radix_bits = (modulus.digit_limbs() * LIMB_BITS) as u32;
    let spare_bits = Uint::<WORDS>::BITS - radix_bits;

    for lane in 0..out.used {
        let get = |batch: &Batch| {
            let mut words = [0; WORDS];
            batch.get_words(lane, &mut words);
            Uint::from_words(words)
        };
        let product = |a, b| get(a).widening_mul(&get(b));
        let carried = |wide| add(wide, (get(carry), Uint::ZERO));
        let total = match terms {
            Terms::Product(a, b) => product(a, b),
            Terms::Square(a) => get(a).widening_square(),
            Terms::Sum([a, b, c, d]) => add(product(a, b), product(c, d)),
            Terms::Carried(a, b) => carried(product(a, b)),
            Terms::CarriedTwice(a, b) => carried(get(a).shl_vartime(1).widening_mul(&get(b))),
            Terms::CarriedSum([a, b, c, d]) => carried(add(product(a, b), product(c, d))),
        };
        let mut quotient = total.0.wrapping_mul(&negated_inverse);
        quotient.as_mut_words()[WORDS - 1] &= u64::MAX >> spare_bits;
        let (low, high) = add(total, quotient.widening_mul(&m));
        let result = high.shl_vartime(spare_bits) | low.shr_vartime(radix_bits);
        carry.set_words(lane, quotient.as_words());
        out.set_words(lane, result.as_words());
    }
}

fn add<const WORDS: usize>(a: Wide<WORDS>, b: Wide<WORDS>) -> Wide<WORDS> {
    let (low, carry) = a.0.carrying_add(&b.0, Limb::ZERO);
    (low, a.1.carrying_add(&b.1, carry).0)
}
