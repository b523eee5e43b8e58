//! The columns that a model was trained on, and where they are in another table.

use std::collections::HashMap;

use dataset::{Kind, Schema};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// What a model expects of a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub columns: Vec<Feature>,
    /// How many base margins each row had.
    pub base_margins: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feature {
    pub name: String,
    pub categorical: bool,
}

/// A table in which every one of a model's columns was found.
pub(crate) struct Binding<'a> {
    schema: &'a Schema,
    positions: Vec<usize>,
}

impl Inputs {
    pub(crate) fn of(schema: &Schema) -> Self {
        let feature = |field: &dataset::Field| Feature {
            name: field.name.clone(),
            categorical: matches!(field.kind, Kind::Category { .. }),
        };
        Self {
            columns: schema.fields.iter().map(feature).collect(),
            base_margins: schema.base_margins.len(),
        }
    }

    /// Matches the columns by name. Their order and any further columns do not matter.
    pub(crate) fn bind<'a>(&self, schema: &'a Schema) -> Result<Binding<'a>> {
        let exact: HashMap<&str, usize> =
            schema.fields.iter().enumerate().map(|(at, field)| (field.name.as_str(), at)).collect();
        let (mut positions, mut faults) = (Vec::new(), Vec::new());
        for Feature { name, categorical } in &self.columns {
            let Some(at) = exact.get(name.as_str()).copied().or_else(|| schema.find(name)) else {
                faults.push(format!("the model needs column {name:?}, which this table lacks"));
                continue;
            };
            let field = &schema.fields[at];
            match (&field.kind, categorical) {
                (Kind::Category { .. }, false) => faults.push(format!(
                    "column {name:?} held numbers in training, and holds text in this table"
                )),
                (Kind::Number, true) if field.missing < schema.rows => faults.push(format!(
                    "column {name:?} held categories in training: read it with --categorical"
                )),
                _ => positions.push(at),
            }
        }
        if self.base_margins != schema.base_margins.len() {
            faults.push(format!(
                "the model was trained with {} --base-margin columns, and this table has {}",
                self.base_margins,
                schema.base_margins.len()
            ));
        }
        if faults.is_empty() {
            return Ok(Binding { schema, positions });
        }
        if faults.len() > 20 {
            let more = faults.split_off(20).len();
            faults.push(format!("and {more} more"));
        }
        Err(Error::private(faults.join("\n"), "its table does not have the model's columns"))
    }
}

impl<'a> Binding<'a> {
    /// The table that the model is being trained on.
    pub(crate) fn whole(schema: &'a Schema) -> Self {
        Self { schema, positions: (0..schema.fields.len()).collect() }
    }

    /// Where the table keeps the model's column.
    pub(crate) fn position(&self, column: usize) -> usize {
        self.positions[column]
    }

    /// How the table stores a category of the model's column, if it has it.
    pub(crate) fn code(&self, column: usize, level: &String) -> Option<f64> {
        match &self.schema.fields[self.positions[column]].kind {
            Kind::Category { levels } => levels.binary_search(level).ok().map(|code| code as f64),
            _ => None,
        }
    }

    /// What an entry that is not stored stands for. None is missing.
    pub(crate) fn absent(&self) -> Option<f64> {
        self.schema.absent_is_zero.then_some(0.0)
    }
}
