//! What a user can say about a file.

use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

/// How to read a file. Column names match exactly, or else ignoring case, and must exist.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The columns that make up the id. Empty means `id`.
    pub id: Vec<String>,
    /// The label column. `None` means `y`, if there is one, and an empty name means none.
    pub label: Option<String>,
    /// The column of row weights.
    pub weight: Option<String>,
    /// The columns of base margins: one, or one for each class.
    pub base_margin: Vec<String>,
    /// Columns to read as categories, whatever they hold.
    pub categorical: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// More words or numbers that mean a missing value.
    pub missing: Vec<String>,
    /// A WHATWG label, such as `windows-1252`. `None` means UTF-8. A byte order mark wins.
    pub encoding: Option<String>,
    /// The character between cells. `None` takes it from the header.
    pub delimiter: Option<char>,
    /// The decimal mark, `.` or `,`. `None` takes it from the numbers.
    pub decimal: Option<char>,
    /// What a text file holds. `None` takes it from the first lines.
    pub format: Option<Format>,
    /// The sheet of a workbook. `None` takes the only one whose header has the id.
    pub sheet: Option<String>,
    /// What an entry that a sparse row leaves out means. `None` is zero, or what a model says.
    pub absent: Option<Absent>,
    /// The index of libsvm's first column, 0 or 1. `None` is 1, unless the file has index 0.
    pub index_base: Option<u32>,
    /// How many columns a libsvm file has. `None` ends them at its highest index.
    pub columns: Option<u32>,
}

/// What a text file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// A header and rows, with any delimiter.
    #[serde(alias = "tsv")]
    Csv,
    /// Rows of `index:value`.
    Libsvm,
    /// Rows of `tag:value`.
    TagValue,
}

/// What an entry that a sparse row leaves out means.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Absent {
    /// The number 0.
    #[default]
    Zero,
    /// No value.
    Missing,
}

impl FromStr for Format {
    type Err = value::Error;

    fn from_str(name: &str) -> Result<Self, value::Error> {
        Self::deserialize(name.into_deserializer())
    }
}

impl FromStr for Absent {
    type Err = value::Error;

    fn from_str(name: &str) -> Result<Self, value::Error> {
        Self::deserialize(name.into_deserializer())
    }
}
