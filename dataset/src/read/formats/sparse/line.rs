//! The lines of a sparse file: a few leading fields, and then `name:value` entries.

use std::io::BufRead;

use memchr::memchr2;

use crate::Result;
use crate::read::formats::text::Text;
use crate::read::limits;
use crate::read::record::{fault, show};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Lines<R> {
    text: Text<R>,
    buffer: String,
    start: usize,
    number: u64,
    ended: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(text: Text<R>) -> Self {
        Self { text, buffer: String::new(), start: 0, number: 0, ended: false }
    }

    /// The next line that is not a comment, with its number.
    pub(super) fn next(&mut self) -> Result<Option<(u64, &str)>> {
        loop {
            let rest = &self.buffer[self.start..];
            let end = memchr2(b'\n', b'\r', rest.as_bytes());
            // A CR at the very end of the buffer may be half of a CRLF.
            if !self.ended && end.is_none_or(|end| &rest[end..] == "\r") {
                if rest.len() > limits::ROW_BYTES {
                    return Err(fault(self.number + 1, limits::long_row()));
                }
                self.buffer.drain(..std::mem::take(&mut self.start));
                let size = self.buffer.len().max(CHUNK_BYTES);
                self.ended = !self.text.append(&mut self.buffer, size, self.number + 1)?;
                continue;
            }
            if rest.is_empty() {
                return Ok(None);
            }
            let (line, after) = rest.split_at(end.unwrap_or(rest.len()));
            // `#7` may be an id, so a comment has a space after its mark.
            let is_comment = line.split_whitespace().next() == Some("#");
            let span = self.start..self.start + line.len();
            self.start = span.end + if after.starts_with("\r\n") { 2 } else { after.len().min(1) };
            self.number += 1;
            if !is_comment {
                return Ok(Some((self.number, &self.buffer[span])));
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Line<'a> {
    pub(super) leading: Vec<&'a str>,
    /// The values may be NaN or infinite.
    pub(super) entries: Vec<(&'a str, f64)>,
}

impl<'a> Line<'a> {
    pub(super) fn parse(number: u64, text: &'a str) -> Result<Self> {
        let mut line = Self::default();
        let mut rest = text.trim();
        // FATE ends the id with a comma, so it may hold spaces.
        if let Some((id, after)) = rest.split_once(',')
            && !tokens(id).any(|token| entry(token).is_some())
        {
            line.leading.push(id.trim());
            rest = after;
        }
        for token in tokens(rest) {
            match entry(token) {
                _ if token.starts_with('#') && !line.is_blank() => break,
                Some(entry) => line.entries.push(entry),
                None if line.entries.is_empty() => line.leading.push(token),
                None => return Err(fault(number, format!("{} is not NAME:NUMBER", show(token)))),
            }
        }
        Ok(line)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.leading.is_empty() && self.entries.is_empty()
    }
}

/// Spreadsheets put quotes around a cell of entries.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '\t', ',', ';', '"']).filter(|token| !token.is_empty())
}

fn entry(token: &str) -> Option<(&str, f64)> {
    let (name, value) = token.rsplit_once(':').filter(|(name, _)| !name.is_empty())?;
    Some((name, fast_float2::parse(value).ok()?))
}
