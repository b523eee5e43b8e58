//! Ciphers, packing and seeds.

mod seed;

pub use seed::Seed;
