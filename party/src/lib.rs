//! The server that each organisation runs.
