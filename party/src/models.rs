//! This party's parts of trained models.

use federated_ml::Model;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;
use utoipa::ToSchema;

use crate::error::{Context, Error, Result};
use crate::files;
use crate::jobs::parse_id;
use crate::party::{Party, State};
use crate::store::Record;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Model)]
pub(crate) struct ModelRecord {
    /// The id of the job that trained it, the same on all parties.
    #[schema(value_type = String)]
    pub id: Ulid,
    pub learner: String,
    /// Whose part this is.
    pub party: String,
    pub guest: String,
    pub hosts: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub added: Timestamp,
    /// At a host, the table in which it looks up ids for online scoring.
    #[serde(default)]
    pub bound_to: Option<String>,
    /// Whether this party lets the guest merge all parts into one export.
    #[serde(default)]
    pub merge_approved: bool,
}

impl ModelRecord {
    pub(crate) fn new(id: Ulid, model: &Model) -> Self {
        Self {
            id,
            learner: model.learner().to_owned(),
            party: model.party().to_owned(),
            guest: model.guest().to_owned(),
            hosts: model.hosts().to_vec(),
            added: Timestamp::now(),
            bound_to: None,
            merge_approved: false,
        }
    }
}

impl Record for ModelRecord {
    const KIND: &'static str = "models";

    fn key(&self) -> String {
        self.id.to_string()
    }
}

impl State {
    pub(crate) fn model(&self, id: &str) -> Result<&ModelRecord> {
        self.models.get(id).ok_or_else(|| {
            Error::not_found(format!(
                "there is no model {id:?}; `cofit model list` shows the models"
            ))
        })
    }

    pub(crate) fn change_model(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut ModelRecord),
    ) -> Result<ModelRecord> {
        let mut model = self.model(id)?.clone();
        change(&mut model);
        self.models.put(model.clone()).map(|()| model)
    }

    /// Takes back all that this host allows a guest to do with their models, outside jobs.
    pub(crate) fn withdraw_models(&mut self, guest: &str) -> Result<()> {
        let theirs = Vec::from_iter(
            self.models.iter().filter(|model| model.guest == guest).map(Record::key),
        );
        let withdraw =
            |model: &mut ModelRecord| (model.bound_to, model.merge_approved) = (None, false);
        theirs.iter().try_for_each(|id| self.change_model(id, withdraw).map(drop))
    }
}

impl Party {
    pub(crate) fn export_model(&self, id: &str) -> Result<String> {
        let id = self.state().model(id)?.id;
        files::read_text(&self.home.model(id))
    }

    pub(crate) fn load_model(&self, id: &str) -> Result<Model> {
        Model::from_json(&self.export_model(id)?).cannot(format_args!("read model {id}"))
    }

    pub(crate) fn import_model(&self, text: &str) -> Result<ModelRecord> {
        let model = Model::from_json(text).map_err(Error::invalid)?;
        let id = parse_id(model.id())?;
        if model.party() != self.name() {
            return Err(Error::invalid(format!(
                "this part of the model belongs to {:?}, and this party is {:?}",
                model.party(),
                self.name()
            )));
        }
        let text = model.to_json();
        let mut state = self.state();
        if let Some(record) = state.models.get(model.id()) {
            if files::read_text(&self.home.model(id))? == text {
                return Ok(record.clone());
            }
            return Err(Error::conflict(format!(
                "another model has the id {id}; remove it first, if this one is to replace it"
            )));
        }
        if let Some(job) = state.open_jobs().find(|job| job.id == id) {
            return Err(job.still_uses("that id"));
        }
        files::write(&self.home.model(id), text.as_bytes())?;
        let record = ModelRecord::new(id, &model);
        state.models.put(record.clone())?;
        Ok(record)
    }

    pub(crate) fn remove_model(&self, id: &str) -> Result<()> {
        let mut state = self.state();
        let path = self.home.model(state.model(id)?.id);
        if let Some(job) = state.open_jobs().find(|job| job.model.as_deref() == Some(id)) {
            return Err(job.still_uses(format_args!("model {id}")));
        }
        if let Some(alias) = state.aliases.iter().find(|alias| alias.model.to_string() == id) {
            return Err(Error::conflict(format!(
                "the alias {:?} names model {id}; move or remove it first",
                alias.name
            )));
        }
        state.models.remove(id)?;
        files::discard(&path);
        drop(state);
        self.refresh_online();
        Ok(())
    }

    /// Frees what a crash left. No job may be running.
    pub(crate) fn sweep_models(&self, state: &State) -> Result<()> {
        for name in files::list(&self.home.models())? {
            if state.models.get(&name).is_none() {
                files::discard(&self.home.models().join(name));
            }
        }
        Ok(())
    }
}
