//! `cofit grant`.

use anyhow::Result;
use serde_json::json;

use crate::client::Client;
use crate::console::Report;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Let a peer's jobs use a table without approval
    Add {
        #[command(flatten)]
        grant: Grant,
        /// An option that reveals more, which those jobs may use too; may repeat
        #[arg(long, value_name = "OPTION", value_parser = federated_ml::CONCESSIONS)]
        allow: Vec<String>,
    },
    /// List the grants
    List,
    /// Withdraw a grant, so that each later job needs approval
    Remove(Grant),
}

#[derive(clap::Args)]
pub(crate) struct Grant {
    /// The table
    table: String,
    /// The peer
    #[arg(long, value_name = "PARTY")]
    to: String,
}

impl Command {
    pub(crate) fn run(self, client: &Client) -> Result<Report> {
        match self {
            Command::Add { grant: Grant { table, to }, allow } => {
                let text =
                    format!("Jobs from {to} may now use the table {table} without approval.");
                Ok(Report::new(client.grant(&table, &to, &allow)?, text))
            }
            Command::List => super::list(client, "grants", &["table", "to", "allow", "added"]),
            Command::Remove(Grant { table, to }) => {
                client.delete(&["grants", &table, &to])?;
                let text = format!("Jobs from {to} now need approval to use the table {table}.");
                Ok(Report::new(json!({ "removed": { "table": table, "to": to } }), text))
            }
        }
    }
}
