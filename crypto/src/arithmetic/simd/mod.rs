//! The back ends for x86-64. This is the only module with `unsafe`.

#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod fma;
mod ifma;
mod vectors;

use super::BackEnd;

/// The back ends that this processor can run, the fastest first.
pub(super) fn accelerated() -> Vec<&'static dyn BackEnd> {
    let detected = [ifma::Ifma::detect(), vectors::Avx512::detect(), vectors::Avx2::detect()];
    detected.into_iter().flatten().collect()
}
