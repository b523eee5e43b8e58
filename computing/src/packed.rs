//! Encodes a `Vec` of numbers as one run of little-endian bytes, at the speed of a copy.
//!
//! Put `#[serde(with = "computing::packed")]` on the large fields of a column.

use std::borrow::Cow;

use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserializer, Serializer};

const _: () = assert!(cfg!(target_endian = "little"), "stored numbers are little-endian");

/// Writes the numbers as bytes.
pub fn serialize<T: Pod, S: Serializer>(numbers: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(numbers))
}

/// Reads what [`serialize`] wrote.
pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let bytes: Cow<'de, [u8]> = serde_bytes::deserialize(from)?;
    numbers(&bytes).map_err(D::Error::custom)
}

pub(crate) fn numbers<T: Pod>(bytes: &[u8]) -> Result<Vec<T>, &'static str> {
    if !bytes.len().is_multiple_of(size_of::<T>()) {
        return Err("the bytes end inside a number");
    }
    Ok(bytemuck::pod_collect_to_vec(bytes))
}
