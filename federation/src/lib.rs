//! Typed channels between parties.
