//! The Paillier cipher (Paillier, 1999) with g = n + 1, on batches.
//!
//! The owner of a [`SecretKey`] encrypts values. Whoever holds the [`PublicKey`] accepts them, adds
//! them up, compresses the sums and re-randomises them. Only [`Sealed`] ciphertexts are ever sent.
//! Every call runs on the caller's thread.
//!
//! ```
//! use cofit_crypto::{Groups, Seed, paillier::SecretKey};
//!
//! let secret = SecretKey::generate(2048, &Seed::fresh())?;
//! let sent = secret.encrypt(&[5, -7, 11], &Seed::fresh());
//!
//! let public = secret.public();
//! let mut groups = Groups::default();
//! groups.push([0, 1]);
//! groups.push([0, 2]);
//! let sums = public.sum_groups(&public.accept(&sent)?, &groups);
//! let returned = public.compress_and_rerandomise(&sums, 32, &Seed::fresh());
//!
//! assert_eq!(secret.decrypt(&returned, 32, 2)?, [-2, 16]);
//! # Ok::<(), cofit_crypto::Error>(())
//! ```
//!
//! Calls that return no `Result` never panic on ciphertexts of another key size, an index out of
//! range or a slot width that is not on offer. Each result that depends on such an input is an
//! invalid ciphertext, as are all sums of it, and `accept` and `decrypt` refuse it.

mod ciphertexts;
mod factor;
mod noise;
mod packing;
mod primes;
mod public;
mod reference;
mod secret;
mod sums;
#[cfg(test)]
mod tests;
mod vectors;
mod weighted;

pub use ciphertexts::{Ciphertexts, Sealed};
pub use public::PublicKey;
pub use secret::SecretKey;
pub use vectors::{Masked, Packing};

/// The sizes of key on offer.
const KEY_BITS: [u32; 2] = [2048, 3072];

/// The arithmetic in use: "ifma", "avx512", "avx2" or "portable". `COFIT_PORTABLE=1` forces the last.
pub fn back_end() -> &'static str {
    crate::arithmetic::chosen().name()
}
