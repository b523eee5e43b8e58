//! The `cofit` binary as users run it: real processes, REST and mutual TLS, all on loopback.

mod bad_input;
mod deployment;
mod formats;
mod horizontal;
mod local;
mod privacy;
mod servers;
mod support;
