//! Bytes to text. Invalid bytes are an error, and are never replaced.

use std::io::{BufRead, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::read::record::{fault, show};
use crate::{Error, Result};

/// A file's text, a piece at a time.
pub(super) struct Text<R> {
    decoded: DecodeReaderBytes<R, Vec<u8>>,
    encoding: &'static Encoding,
    /// Bytes not handed out yet: the start of a character.
    pending: Vec<u8>,
    /// All the good text has been handed out, and something else follows.
    broken: bool,
}

impl<R: BufRead> Text<R> {
    pub(super) fn new(mut bytes: R, label: Option<&str>) -> Result<Self> {
        let label = label.unwrap_or("utf-8");
        let named = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::Invalid(format!(
                "--encoding {} is unknown; some that are known are utf-8, utf-16le, \
                 windows-1252, gbk and shift_jis",
                show(label)
            ))
        })?;
        let encoding = Encoding::for_bom(bytes.fill_buf()?).map_or(named, |(marked, _)| marked);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok(Self { decoded, encoding, pending: Vec::new(), broken: false })
    }

    /// Appends about `size` bytes to `text`, which starts on `line`. False at the end of the file.
    pub(super) fn append(&mut self, text: &mut String, size: usize, line: u64) -> Result<bool> {
        if self.broken {
            let name = self.encoding.name();
            let problem = format!(
                "this is not {name} text; save the file as CSV in UTF-8, or name its encoding, \
                 as in --encoding windows-1252 or --encoding utf-16le"
            );
            return Err(fault(line + line_breaks(text), problem));
        }
        let more = (&mut self.decoded).take(size as u64).read_to_end(&mut self.pending)? > 0;
        let (valid, invalid) = match str::from_utf8(&self.pending) {
            Ok(valid) => (valid, false),
            Err(error) => {
                let valid = self.pending.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid, error.error_len().is_some() || !more)
            }
        };
        // No text has NUL in it, and U+FFFD is how the transcoder reports bytes that it cannot read.
        let stop = match self.encoding == UTF_8 {
            true => memchr::memchr(0, valid.as_bytes()),
            false => valid.find(['\0', char::REPLACEMENT_CHARACTER]),
        };
        let good = stop.unwrap_or(valid.len());
        text.push_str(&valid[..good]);
        self.pending.drain(..good);
        self.broken = invalid || stop.is_some();
        Ok(more || self.broken)
    }
}

/// Counts LF, CRLF and CR.
pub(super) fn line_breaks(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_line).count() as u64
}
