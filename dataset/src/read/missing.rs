//! The ways in which files say that there is no value.

use super::record::trim;
use crate::schema::alike;

const WORDS: [&str; 14] = [
    "", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "?", "#n/a", "#na", "<na>",
    "\\n",
];

/// These stand for a missing number, but among categories they can be an answer.
const PLACEHOLDERS: [&str; 10] =
    ["none", "nil", "missing", "(blank)", "-", "--", "–", "—", ".", ".."];

pub(super) fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The usual words for a missing value, and the user's own.
pub(super) struct Missing {
    words: Vec<String>,
    numbers: Vec<f64>,
}

impl Missing {
    pub(super) fn new(own: &[String]) -> Self {
        let words: Vec<_> = own.iter().map(|word| trim(word).to_owned()).collect();
        Self { numbers: words.iter().filter_map(|word| word.parse().ok()).collect(), words }
    }

    pub(super) fn has_word(&self, text: &str) -> bool {
        WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
            || self.words.iter().any(|word| alike(word, text))
    }

    /// `--missing -999` also covers `-999.0`.
    #[inline]
    pub(super) fn has_number(&self, value: f64) -> bool {
        !self.numbers.is_empty() && self.numbers.contains(&value)
    }
}
