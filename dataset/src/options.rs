//! What a user can say about a file.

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
}
