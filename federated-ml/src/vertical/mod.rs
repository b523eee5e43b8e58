//! Linear models on columns that several parties hold about the same rows.
//!
//! `train` runs one of three protocols for the gradient: `taylor` and `shared` on the cross products
//! from `cross`, or `exact` on encrypted residuals.

mod batches;
mod calibrate;
mod cipher;
mod correlate;
mod cross;
mod design;
mod exact;
mod guest;
mod model;
mod params;
mod partial;
mod scorecard;
mod shared;
mod taylor;
#[cfg(test)]
mod tests;
mod train;

pub(crate) use correlate::Standardised;
pub(crate) use params::{Linear, Logistic, Poisson};
pub(crate) use scorecard::{Points, Scorecard};
