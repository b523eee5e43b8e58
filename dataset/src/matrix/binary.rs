//! The binary form: a signature, a version, the matrix in postcard, and a CRC-32 of all that.

use super::{Matrix, Parts};
use crate::{Error, Result};

const SIGNATURE: &[u8; 8] = b"cofit-mx";
const VERSION: u32 = 1;

impl Matrix {
    /// The versioned, checksummed binary form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [SIGNATURE.as_slice(), &VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(&self.0, head).expect("vectors of numbers encode");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`Matrix::to_bytes`] wrote. Cut, corrupted or newer bytes are an error.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::Invalid("the matrix file is cut short or corrupted".into());
        let rest = bytes
            .strip_prefix(SIGNATURE)
            .ok_or_else(|| Error::Invalid("this is not a cofit matrix file".into()))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(Error::Invalid(format!(
                "the matrix file has format {version}, and this cofit reads up to {VERSION}; \
                 upgrade cofit"
            )));
        }
        let (body, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
        if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum)
        {
            return Err(damaged());
        }
        match postcard::take_from_bytes::<Parts>(body) {
            Ok((parts, [])) => parts.try_into(),
            _ => Err(damaged()),
        }
    }
}
