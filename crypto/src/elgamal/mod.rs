//! Exponential ElGamal (ElGamal, 1985; Cramer, Gennaro and Schoenmakers, 1997) on ristretto255, for
//! pairs of small numbers.
//!
//! With secrets s₁ and s₂, the pair (a, b) becomes (r·G, (r·s₁ + a)·G, (r·s₂ + b)·G). Sharing r
//! between two keys is secure under the decisional Diffie-Hellman assumption (Kurosawa, 2002).
//! Decryption gives a·G, and searches for a. Every call runs on the caller's thread.
//!
//! ```
//! use cofit_crypto::{Groups, Seed, elgamal::SecretKey};
//!
//! let secret = SecretKey::generate(&Seed::fresh());
//! let sent = secret.encrypt(&[(5, 1), (-7, 2)], &Seed::fresh());
//!
//! let public = secret.public();
//! let mut groups = Groups::default();
//! groups.push([0, 1]);
//! let sums = public.sum_groups(&public.accept(&sent)?, &groups);
//!
//! assert_eq!(secret.decrypt(&public.rerandomise(&sums, &Seed::fresh()), 100)?, [(-2, 3)]);
//! # Ok::<(), cofit_crypto::Error>(())
//! ```

mod ciphertexts;
mod keys;
mod logarithms;
#[cfg(test)]
mod tests;

pub use ciphertexts::{Ciphertexts, Sealed};
pub use keys::{PublicKey, SecretKey};

/// The points in a ciphertext.
const PARTS: usize = 3;

/// The arithmetic of the curve: "ifma", "avx2" or "portable". `COFIT_PORTABLE=1` forces the last.
pub fn back_end() -> &'static str {
    crate::curve::chosen().name()
}
