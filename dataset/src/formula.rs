//! Keeps a spreadsheet from running text as a formula, in a way that the reader undoes.

use std::borrow::Cow;

/// Apostrophes already in front do not count, so that text with them also survives the round trip.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let starts_one =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    starts_one && !text.parse().is_ok_and(f64::is_finite)
}

/// Puts an apostrophe before text that would be a formula. Numbers such as `-1` stay as they are.
pub fn guard(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// The inverse of [`guard`].
pub(crate) fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}
