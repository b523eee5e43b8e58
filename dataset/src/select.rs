//! Narrowing a table to some of its columns.

use computing::{Block, Input, Kernel, Task, register};
use serde::{Deserialize, Serialize};

use crate::{Dataset, Rows, Schema};

impl Schema {
    /// The same schema with only the fields that have one of these names. Ids and labels stay.
    pub fn only(&self, names: &[String]) -> Self {
        let fields = self.positions(names).into_iter().map(|at| self.fields[at as usize].clone());
        Self { fields: fields.collect(), notes: self.notes.clone(), ..self.without_fields() }
    }

    /// The same schema with no fields and no notes.
    pub fn without_fields(&self) -> Self {
        Self {
            id: self.id.clone(),
            fields: Vec::new(),
            label: self.label.clone(),
            weight: self.weight.clone(),
            base_margins: self.base_margins.clone(),
            notes: Vec::new(),
            graph: self.graph.clone(),
            ..*self
        }
    }

    fn positions(&self, names: &[String]) -> Vec<u32> {
        let names = std::collections::HashSet::<&String>::from_iter(names);
        let kept = (0..).zip(&self.fields).filter(|(_, field)| names.contains(&field.name));
        kept.map(|(at, _)| at).collect()
    }
}

impl Dataset {
    /// The same table with only the fields that have one of these names.
    pub fn only(&self, names: &[String]) -> computing::Result<Self> {
        let rows = self.rows.map_values(Select(self.schema.positions(names)))?;
        Ok(Self { schema: self.schema.only(names), rows, graph: self.graph.clone() })
    }
}

#[derive(Serialize, Deserialize)]
struct Select(Vec<u32>);
register!(Select, "dataset.select");

impl Kernel for Select {
    type Input = Block<u64, Rows>;
    type Output = Rows;

    fn run(&self, _: &Task, block: Input<'_, Self>) -> computing::Result<Rows> {
        let Rows { ids, lines, matrix } = &block.values;
        Ok(Rows { ids: ids.clone(), lines: lines.clone(), matrix: matrix.select(&self.0) })
    }
}
