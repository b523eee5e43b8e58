//! The partitioned key-value table and its kernels.
