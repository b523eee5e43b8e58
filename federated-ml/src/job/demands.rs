//! What a job asks of its hosts beyond the use of a table.

use serde_json::Map;

use super::{Job, plan};

const PARTIAL_SCORES: &str = "partial-scores";
const ARBITER_HOLDS_DATA: &str = "arbiter-holds-data";

/// The options that reveal more than a plain grant allows.
pub const CONCESSIONS: [&str; 2] = [PARTIAL_SCORES, ARBITER_HOLDS_DATA];

/// What a host should know before it consents.
#[derive(Default)]
#[non_exhaustive]
pub struct Demands {
    /// Those of [`CONCESSIONS`] that the job needs.
    pub concessions: Vec<String>,
    /// Each concession, and any other caution, in plain words.
    pub cautions: Vec<String>,
    /// Whether the job goes on when a host is lost.
    pub dropouts: bool,
    /// Whether the hosts bring rows with labels, and not columns.
    pub horizontal: bool,
    /// Whether an arbiter has work to do.
    pub arbiter: bool,
}

impl Demands {
    /// Those of a job with one host that runs just this step, with its defaults.
    pub fn of_step(name: &str) -> Self {
        let steps = vec![Map::from_iter([("use".into(), name.into())])];
        Job { hosts: vec![String::new()], steps, ..Job::default() }.demands()
    }
}

impl Job {
    /// What the job asks of its hosts beyond the use of a table.
    pub fn demands(&self) -> Demands {
        let (steps, guest) = (plan::training(self, &mut Vec::new()), &self.guest);
        let mut demands = Demands {
            dropouts: steps.iter().any(|step| step.needs.dropouts),
            horizontal: steps.iter().any(|step| step.needs.smallest_sum.is_some()),
            arbiter: steps.iter().any(|step| step.needs.arbiter),
            ..Demands::default()
        };
        if steps.iter().any(|step| step.needs.partial_scores) {
            demands.concessions.push(PARTIAL_SCORES.into());
            demands.cautions.push(format!(
                "{guest} will see the hosts' summed score for each row at every step, and can work out much of their columns from that"
            ));
        }
        if let Some(arbiter) = self.arbiter.as_ref().filter(|_| self.arbiter_holds_data) {
            demands.concessions.push(ARBITER_HOLDS_DATA.into());
            demands.cautions.push(format!(
                "{arbiter} is also the arbiter, so its key opens what the others send it, and it can work out their weights and how their columns relate to its own"
            ));
        }
        if steps.iter().any(|step| step.needs.smallest_sum == Some(2)) {
            demands.cautions.push(
                "in a sum over two sites, each can subtract its own share and see the other's"
                    .into(),
            );
        }
        demands
    }
}
