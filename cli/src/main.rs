//! Federated learning between organisations, in one binary.

fn main() {}
