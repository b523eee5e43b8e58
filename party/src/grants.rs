//! Standing consent: a peer may run jobs on a table without asking each time.

use std::sync::Arc;

use federated_ml::CONCESSIONS;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::party::{Party, State};
use crate::store::Record;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Grant {
    pub table: String,
    /// The guest whose jobs may read the table.
    pub to: String,
    /// The options that reveal more, which those jobs may use.
    pub allow: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub added: Timestamp,
}

/// Neither kind of name can hold a slash.
fn key(table: &str, to: &str) -> String {
    format!("{table}/{to}")
}

impl Record for Grant {
    const KIND: &'static str = "grants";

    fn key(&self) -> String {
        key(&self.table, &self.to)
    }
}

impl State {
    pub(crate) fn grant(&self, table: &str, to: &str) -> Option<&Grant> {
        self.grants.get(&key(table, to))
    }
}

impl Party {
    /// Replaces any grant for this table and peer.
    pub(crate) fn add_grant(
        self: &Arc<Self>,
        table: String,
        to: String,
        allow: Vec<String>,
    ) -> Result<Grant> {
        if let Some(unknown) = allow.iter().find(|name| !CONCESSIONS.contains(&name.as_str())) {
            return Err(Error::invalid(format!(
                "a grant can allow {}, not {unknown:?}",
                CONCESSIONS.join(" and ")
            )));
        }
        let mut state = self.state();
        state.table(&table).and(state.peer(&to)).map_err(Error::invalid)?;
        if let Some(grant) = state.grant(&table, &to).filter(|grant| grant.allow == allow) {
            return Ok(grant.clone());
        }
        let grant = Grant { table, to, allow, added: Timestamp::now() };
        state.grants.put(grant.clone())?;
        self.review_jobs(&mut state);
        Ok(grant)
    }

    pub(crate) fn remove_grant(self: &Arc<Self>, table: &str, to: &str) -> Result<()> {
        let mut state = self.state();
        if state.grant(table, to).is_none() {
            return Err(Error::not_found(format!("{to:?} has no grant for table {table:?}")));
        }
        state.grants.remove(&key(table, to))?;
        self.review_jobs(&mut state);
        Ok(())
    }
}
