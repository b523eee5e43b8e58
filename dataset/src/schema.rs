//! What a table's columns are.

use serde::{Deserialize, Serialize};

use crate::Absent;

/// What a column holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Finite numbers. A column with no value at all is of this kind too.
    Number,
    /// Text. The matrix holds the index of each row's level.
    Category {
        /// The distinct values, sorted by bytes.
        levels: Vec<String>,
    },
}

/// One column of the matrix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// The name in the header.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// How many rows have no value.
    pub missing: u64,
}

/// The label column. A missing label is NaN in the matrix.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// The name in the header.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// How many rows have no label.
    pub missing: u64,
    /// How the file first spells each numeric class, such as `+1` or `1.0`.
    pub(crate) spellings: Vec<(f64, String)>,
}

impl Label {
    /// A label whose numbers are spelled in the shortest way.
    pub fn new(name: impl Into<String>, kind: Kind, missing: u64) -> Self {
        Self { name: name.into(), kind, missing, spellings: Vec::new() }
    }

    /// How many classes there seem to be. Numbers that are not all whole have none.
    pub fn classes(&self) -> usize {
        match &self.kind {
            Kind::Category { levels } => levels.len(),
            Kind::Number if self.spellings.iter().any(|class| class.0.fract() != 0.0) => 0,
            Kind::Number => self.spellings.len(),
        }
    }

    /// A class as the user wrote it, from its value in the matrix. Empty for a missing label.
    pub fn text(&self, value: f64) -> String {
        if value.is_nan() {
            return String::new();
        }
        let written = match &self.kind {
            Kind::Category { levels } => levels.get(value as usize),
            Kind::Number => self.spellings.iter().find(|s| s.0 == value).map(|s| &s.1),
        };
        written.cloned().unwrap_or_else(|| value.to_string())
    }
}

/// What is known of rows that list only some of their entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sparse {
    /// What the user said that the other entries mean.
    pub absent: Option<Absent>,
    /// The index of the first column, if columns have indices and not names.
    pub index_base: Option<u32>,
}

/// A table's columns and their roles.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// How many rows there are.
    pub rows: u64,
    /// The columns that make up the id. None, if the ids are the numbers of the rows.
    pub id: Vec<String>,
    /// How many rows have an empty id.
    pub empty_ids: u64,
    /// The matrix's columns, in order.
    pub fields: Vec<Field>,
    /// The label column.
    pub label: Option<Label>,
    /// The column of row weights.
    pub weight: Option<String>,
    /// The columns of base margins.
    pub base_margins: Vec<String>,
    /// How the rows were written, if they are sparse.
    pub sparse: Option<Sparse>,
    /// The character between the file's cells, if it is not a comma.
    pub delimiter: Option<char>,
    /// What the reader guessed or warns of. Notes quote cells, so they are for the owner only.
    pub notes: Vec<String>,
    /// The types and the edges, if the rows are the nodes of a graph.
    #[serde(default)]
    pub graph: Option<crate::graph::Outline>,
}

impl Schema {
    /// The value of an entry that the matrix does not store. `None` is missing.
    pub fn absent(&self) -> Option<f64> {
        self.sparse.filter(|sparse| sparse.absent != Some(Absent::Missing)).map(|_| 0.0)
    }

    /// The position of the field with this name, or else of the only one that differs just in case.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name).or_else(|| {
            let mut alike = (0..self.fields.len()).filter(|&i| alike(&self.fields[i].name, name));
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}

/// Whether two names differ at most in case.
pub(crate) fn alike(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}
