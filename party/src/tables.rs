//! Uploaded tables. An upload makes a new version, and an old one lives while a job needs it.

use std::path::Path;

use computing::Engine;
use dataset::graph::Structure;
use dataset::{Dataset, ReadOptions, Schema};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::error::{Context, Error, Result};
use crate::files;
use crate::graphs::is_archive;
use crate::party::{Party, State};
use crate::shared::InPlace;
use crate::store::Record;

const LONGEST_NAME: usize = 128;

/// One upload of a table. It never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableVersion {
    pub name: String,
    pub version: u64,
    /// Names its rows in the engine and its schema on disk.
    pub storage: Ulid,
}

/// The current version of a table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TableRecord {
    pub current: TableVersion,
    pub rows: u64,
    pub columns: usize,
    pub label: Option<String>,
    pub added: Timestamp,
}

impl Record for TableRecord {
    const KIND: &'static str = "tables";

    fn key(&self) -> String {
        self.current.name.clone()
    }
}

/// What a version's file holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    #[serde(flatten)]
    pub schema: Schema,
    /// Where the rows are, unless the engine has saved them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place: Option<InPlace>,
}

pub(crate) fn reading_error(error: dataset::Error) -> Error {
    match error {
        dataset::Error::Io(_) | dataset::Error::Computing(_) => {
            Error::internal(format!("cannot store the table: {error}"))
        }
        _ => Error::invalid(error),
    }
}

pub(crate) fn check_table_name(name: &str) -> Result<()> {
    let fits = name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= LONGEST_NAME
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if fits {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} cannot name a table: use 1 to {LONGEST_NAME} letters, digits, `_`, `-` and `.`, \
         starting with a letter or digit"
    )))
}

impl State {
    pub(crate) fn table(&self, name: &str) -> Result<&TableRecord> {
        self.tables.get(name).ok_or_else(|| {
            Error::not_found(format!(
                "there is no table {name:?}; `cofit data list` shows the tables, \
                 and `cofit data add` adds one"
            ))
        })
    }

    fn needs_table(&self, storage: Ulid) -> bool {
        let pinned =
            self.jobs.iter().filter(|job| job.may_run()).filter_map(|job| job.table.as_ref());
        let current = self.tables.iter().map(|table| &table.current);
        current.chain(pinned).any(|table| table.storage == storage)
    }
}

impl Party {
    /// Reads `file` as the next version of the table. Until that has worked, nothing changes.
    pub(crate) fn add_table(
        &self,
        name: &str,
        file: &Path,
        options: &ReadOptions,
    ) -> Result<(TableRecord, Schema)> {
        let Dataset { schema, rows, graph } = match is_archive(file).cannot("read the upload")? {
            true => self.read_graph(file, options)?,
            false => dataset::read(&self.engine, file, options).map_err(reading_error)?,
        };
        let save = |storage: Ulid| {
            let name = storage.to_string();
            let edges = graph.iter().try_for_each(|graph| graph.save(&self.engine, &name));
            edges.and_then(|()| self.engine.save(&name, &rows)).cannot("store the table")
        };
        self.add_version(name, Description { schema, in_place: None }, save)
    }

    /// `keep` puts the rows where they stay.
    pub(crate) fn add_version(
        &self,
        name: &str,
        description: Description,
        keep: impl FnOnce(Ulid) -> Result<()>,
    ) -> Result<(TableRecord, Schema)> {
        let storage = Ulid::generate();
        // The description is written first and removed last, so it marks rows that a crash left.
        let stored = files::save(&self.home.schema(storage), &description)
            .and_then(|()| keep(storage))
            .and_then(|()| self.list_version(name, storage, &description.schema));
        if stored.is_err() {
            self.release_table(&self.state(), storage);
        }
        self.refresh_online();
        Ok((stored?, description.schema))
    }

    fn list_version(&self, name: &str, storage: Ulid, schema: &Schema) -> Result<TableRecord> {
        let mut state = self.state();
        let old = state.tables.get(name).map(|table| table.current.clone());
        let version = old.as_ref().map_or(1, |old| old.version + 1);
        let record = TableRecord {
            current: TableVersion { name: name.to_owned(), version, storage },
            rows: schema.rows,
            columns: schema.fields.len(),
            label: schema.label.as_ref().map(|label| label.name.clone()),
            added: Timestamp::now(),
        };
        state.tables.put(record.clone())?;
        if let Some(old) = old {
            self.release_table(&state, old.storage);
        }
        Ok(record)
    }

    pub(crate) fn describe_table(&self, name: &str) -> Result<(TableRecord, Schema)> {
        let state = self.state();
        let record = state.table(name)?;
        Ok((record.clone(), self.schema(&record.current)?))
    }

    pub(crate) fn remove_table(&self, name: &str) -> Result<()> {
        let mut state = self.state();
        let storage = state.table(name)?.current.storage;
        if let Some(job) = state.open_jobs().find(|job| job.table_name() == Some(name)) {
            return Err(job.still_uses(format_args!("table {name:?}")));
        }
        if let Some(model) =
            state.models.iter().find(|model| model.bound_to.as_deref() == Some(name))
        {
            let id = model.id;
            return Err(Error::conflict(format!(
                "model {id} is bound to this table; run `cofit model unbind {id}` first"
            )));
        }
        state.grants.remove_where(|grant| grant.terms.table == name)?;
        state.tables.remove(name)?;
        self.release_table(&state, storage);
        Ok(())
    }

    pub(crate) fn schema(&self, table: &TableVersion) -> Result<Schema> {
        files::load(&self.home.schema(table.storage))
    }

    /// A version's rows on `engine`. The inner error is that of the engine.
    pub(crate) fn dataset(
        &self,
        engine: &Engine,
        table: &TableVersion,
    ) -> Result<computing::Result<Dataset>> {
        let Description { schema, in_place } = files::load(&self.home.schema(table.storage))?;
        let rows = match in_place {
            None => Ok(engine.load(&table.storage.to_string()).cannot("read the table")?),
            Some(rows) => rows.files.rows(engine, &self.folder_of(&rows, table.storage)?, &schema),
        };
        let cache = self.home.partitions_of(table.storage);
        let graph = schema
            .graph
            .as_ref()
            .map(|_| Structure::load(engine, &table.storage.to_string(), cache));
        let graph = graph.transpose().cannot("read the table")?;
        Ok(rows.map(|rows| Dataset { schema, rows, graph }))
    }

    /// Frees a version, unless it is the current one or a job that may still run was checked against it.
    pub(crate) fn release_table(&self, state: &State, storage: Ulid) {
        if state.needs_table(storage) {
            return;
        }
        self.discard_handed_over(storage);
        files::discard(&self.home.partitions_of(storage));
        let name = storage.to_string();
        match Structure::delete(&self.engine, &name).and_then(|()| self.engine.delete(&name)) {
            Ok(()) => files::discard(&self.home.schema(storage)),
            Err(error) => tracing::warn!("cannot free an old version of a table: {error}"),
        }
    }

    /// Frees what a crash left. No upload may be under way.
    pub(crate) fn sweep_tables(&self, state: &State) -> Result<()> {
        for name in files::list(&self.home.schemas())? {
            match name.parse() {
                Ok(storage) => self.release_table(state, storage),
                Err(_) => files::discard(&self.home.schemas().join(name)),
            }
        }
        Ok(())
    }
}
