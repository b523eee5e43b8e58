//! gzip, within the limits on what a file may unpack to.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;

use crate::Error;
use crate::read::limits;

pub(super) struct Unpacked {
    decoder: MultiGzDecoder<BufReader<File>>,
    bytes: u64,
}

impl Unpacked {
    pub(super) fn new(file: BufReader<File>) -> Self {
        Self { decoder: MultiGzDecoder::new(file), bytes: 0 }
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| {
            let problem = format!("the gzip file is cut short or damaged: {error}");
            io::Error::other(Error::Invalid(problem))
        })?;
        self.bytes += count as u64;
        let packed = self.decoder.get_mut().stream_position()?;
        limits::check_unpacked(packed, self.bytes).map_err(io::Error::other)?;
        Ok(count)
    }
}
