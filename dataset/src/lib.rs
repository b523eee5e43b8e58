//! Readers, schemas and the training matrix.
