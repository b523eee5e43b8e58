//! `cofit model`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::client::Client;
use crate::console::{Report, show};
use crate::files;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the models
    List,
    /// Show a model's learner and parties
    Show {
        /// The model's id
        id: String,
    },
    /// Write out this party's part of a model, as JSON
    Export {
        /// The model's id
        id: String,
        /// The file to write [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Store a part that a party of this name exported
    Import {
        /// The exported part
        file: PathBuf,
    },
    /// Remove this party's part of a model
    Remove {
        /// The model's id
        id: String,
    },
}

impl Command {
    pub(crate) fn run(self, client: &Client, json: bool) -> Result<Report> {
        match self {
            Command::List => {
                super::list(client, "models", &["id", "learner", "guest", "hosts", "added"])
            }
            Command::Show { id } => {
                let model = client.get(&["models", &id])?;
                let text =
                    super::describe(&model, &["id", "learner", "party", "guest", "hosts", "added"]);
                Ok(Report::new(model, text))
            }
            Command::Export { id, out: None } if json => {
                Ok(Report::new(client.get(&["models", &id, "export"])?, ""))
            }
            Command::Export { id, out } => {
                super::save(client.download(&["models", &id, "export"])?, out.as_deref(), json)
            }
            Command::Import { file } => {
                let model = client
                    .post(&["models"], files::open(&file)?)
                    .context(file.display().to_string())?;
                let text = format!("Imported the model {}.", show(&model["id"]));
                Ok(Report::new(model, text))
            }
            Command::Remove { id } => {
                client.delete(&["models", &id])?;
                Ok(Report::new(json!({ "removed": id }), format!("Removed the model {id}.")))
            }
        }
    }
}
