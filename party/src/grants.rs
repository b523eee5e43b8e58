//! Standing consent: a peer may run jobs on a table without asking each time.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::party::{Party, State};
use crate::policy::{Spent, Terms};
use crate::store::Record;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Grant {
    #[serde(flatten)]
    pub terms: Terms,
    /// By the jobs that ran under this grant, and under those that it replaced.
    pub spent: Spent,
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
        key(&self.terms.table, &self.terms.to)
    }
}

impl State {
    pub(crate) fn grant(&self, table: &str, to: &str) -> Option<&Grant> {
        self.grants.get(&key(table, to))
    }
}

impl Party {
    /// Replaces any grant for this table and peer, and keeps what was spent under it.
    pub(crate) fn add_grant(self: &Arc<Self>, mut terms: Terms) -> Result<Grant> {
        let mut state = self.state();
        let table = state.peer(&terms.to).and(state.table(&terms.table)).map_err(Error::invalid)?;
        terms.check(&self.schema(&table.current)?)?;
        let old = state.grant(&terms.table, &terms.to);
        if let Some(grant) = old.filter(|grant| grant.terms == terms) {
            return Ok(grant.clone());
        }
        let spent = old.map(|grant| grant.spent).unwrap_or_default();
        let grant = Grant { terms, spent, added: Timestamp::now() };
        state.grants.put(grant.clone())?;
        self.review_jobs(&mut state);
        Ok(grant)
    }

    /// Cancels the jobs that have started under it.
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
