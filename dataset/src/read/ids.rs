//! Ids: text, kept exactly. An id that is read wrongly just fails to match, so doubts are noted.

use unicode_normalization::is_nfc;

use super::missing::Missing;
use super::record::{Record, Tally, trim};
use super::shape::is_total_word;
use crate::formula::unguard;

#[derive(Default)]
pub(super) struct Ids {
    pub(super) empty: Tally,
    spaced: Tally,
    rounded: Tally,
    fractional: Tally,
    wordy: Tally,
    guarded: Tally,
    decomposed: Tally,
}

impl Ids {
    /// The id of a row. Several parts are joined by `|`, with `\` before any `|` or `\` in them.
    pub(super) fn read(&mut self, record: &Record, columns: &[usize], missing: &Missing) -> String {
        let mut id = String::new();
        for &column in columns {
            let cell = record.cell(column);
            let trimmed = trim(cell);
            if trimmed.is_empty() {
                self.empty.add(record.line, cell);
                return String::new();
            }
            let part = unguard(cell);
            for (doubt, tally) in [
                (trimmed.len() < cell.len(), &mut self.spaced),
                (is_rounded(trimmed), &mut self.rounded),
                (trimmed.strip_suffix(".0").is_some_and(is_digits), &mut self.fractional),
                (missing.has_word(trimmed) || is_total_word(trimmed), &mut self.wordy),
                (part.len() < cell.len(), &mut self.guarded),
                (!cell.is_ascii() && !is_nfc(cell), &mut self.decomposed),
            ] {
                if doubt {
                    tally.add(record.line, cell);
                }
            }
            if columns.len() == 1 {
                return part.to_owned();
            }
            if !id.is_empty() {
                id.push('|');
            }
            for c in part.chars() {
                id.extend(matches!(c, '|' | '\\').then_some('\\').into_iter().chain([c]));
            }
        }
        id
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        [
            self.empty.note("rows with an empty id never match"),
            self.spaced.note("ids with spaces around them match only ids with the same spaces"),
            self.rounded.note(
                "some ids look like long numbers that a spreadsheet has rounded, and will not \
                 match; export the column as text",
            ),
            self.fractional.note("ids that end in .0 do not match the same number without it"),
            self.decomposed
                .note("ids with accents as separate characters match only the same form"),
            self.wordy.note("some ids look like a missing value or a total, but are kept as ids"),
            self.guarded.note("the apostrophe that keeps an id from being a formula is taken off"),
        ]
        .into_iter()
        .flatten()
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// As in `1.23457E+17`, `1,23457E+17` and `1e+17`.
fn is_rounded(id: &str) -> bool {
    matches!(id.as_bytes(), [b'1'..=b'9', .., b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'])
        && id[..id.len() - 4].split(['.', ',']).all(is_digits)
}
