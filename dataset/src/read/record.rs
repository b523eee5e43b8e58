//! What a file format hands to the rest of the reader.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::formula::unguard;
use crate::{Error, Result};

/// A file as rows of text cells. A source knows nothing of headers, ids or types.
pub(super) trait Source {
    /// Overwrites `record` with the next row. False at the end of the file.
    fn next(&mut self, record: &mut Record) -> Result<bool>;

    /// Whether such a file is about as likely to have decimal commas as decimal points.
    fn may_have_decimal_commas(&self) -> bool;
}

/// One row of a file, without its format's quoting.
#[derive(Default, Clone)]
pub(super) struct Record {
    /// Where the row starts, counted from 1.
    pub(super) line: u64,
    pub(super) text: String,
    /// Where each cell lies in `text`.
    pub(super) spans: Vec<Range<usize>>,
}

impl Record {
    pub(super) fn clear(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.spans.clear();
    }

    pub(super) fn push(&mut self, cell: &str) {
        self.spans.push(self.text.len()..self.text.len() + cell.len());
        self.text.push_str(cell);
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    /// A cell exactly as it is in the file. Empty past the end of the row.
    #[inline]
    pub(super) fn cell(&self, index: usize) -> &str {
        self.spans.get(index).map_or("", |span| &self.text[span.clone()])
    }

    /// The same as [`Record::cell`], without the check for character boundaries.
    #[inline]
    pub(super) fn cell_bytes(&self, index: usize) -> &[u8] {
        self.spans.get(index).map_or(&[], |span| &self.text.as_bytes()[span.clone()])
    }

    /// Every cell, without the spaces around it.
    pub(super) fn trimmed(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| trim(self.cell(index)))
    }

    /// The cells that hold something, with their positions.
    pub(super) fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.trimmed().enumerate().filter(|(_, cell)| !cell.is_empty())
    }
}

/// Takes off spaces, and the invisible characters that pasting and joining files leave behind.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// A name or a level in the one form in which it is kept. Some systems write `ö` as two characters.
pub(super) fn canonical(text: &str) -> Cow<'_, str> {
    let text = unguard(trim(text));
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// Text from the file, made short and safe for a message.
pub(super) fn show(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub(super) fn fault(line: u64, problem: impl Into<String>) -> Error {
    Error::Line { line, problem: problem.into() }
}

/// A cell that a message may have to point at later.
#[derive(Clone)]
pub(super) struct Seen {
    pub(super) line: u64,
    /// As [`show`] gives it.
    pub(super) shown: String,
}

impl Seen {
    pub(super) fn new(line: u64, text: &str) -> Self {
        Self { line, shown: show(text) }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {}", self.shown, self.line)
    }
}

/// How often something happened, and where first.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) count: u64,
    pub(super) first: Option<Seen>,
}

impl Tally {
    #[inline]
    pub(super) fn add(&mut self, line: u64, text: &str) {
        if self.count == 0 {
            self.first = Some(Seen::new(line, text));
        }
        self.count += 1;
    }

    /// A note that starts with `what`, if it happened at all.
    pub(super) fn note(&self, what: &str) -> Option<String> {
        self.first.as_ref().map(|first| format!("{what} ({} in all, first {first})", self.count))
    }
}
