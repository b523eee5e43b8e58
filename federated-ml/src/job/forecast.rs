//! What a job will reveal and cost, from its steps alone.

use std::iter::Sum;

use dataset::{Field, Kind, Schema};
use serde::{Deserialize, Serialize};

use super::{Job, plan};
use crate::Model;

/// Something that some parties learn in one step.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Disclosure {
    /// The step's name.
    pub step: String,
    /// Who learns it.
    pub parties: Vec<String>,
    /// What they learn, in plain words.
    pub learns: String,
}

#[derive(PartialEq)]
pub(crate) enum Who {
    Guest,
    Hosts,
    /// The guest and the hosts.
    Holders,
    Arbiter,
}

/// What a step lets whom learn.
pub(crate) type Reveals = Vec<(Who, String)>;

/// The size of one party's table.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Size {
    rows: f64,
    columns: f64,
}

impl Size {
    /// To two significant digits, so that it can be told to a peer.
    pub fn of(schema: &Schema) -> Self {
        let rough = |count: u64| {
            let unit = 10u64.pow(count.max(1).ilog10().saturating_sub(1));
            ((count + unit / 2) / unit * unit) as f64
        };
        Self { rows: rough(schema.rows), columns: rough(schema.fields.len() as u64) }
    }
}

/// The sizes that a step's cost depends on.
pub(crate) struct Load {
    pub hosts: f64,
    pub guest_rows: f64,
    /// Over all hosts together.
    pub host_rows: f64,
    /// The most rows that all parties can have in common.
    pub common_rows: f64,
    pub guest_columns: f64,
    pub guest_edges: f64,
    /// With each category counted as a column.
    pub guest_terms: f64,
    /// Over all hosts together.
    pub host_columns: f64,
    /// The margins of a row, if the labels are classes.
    pub outputs: f64,
}

/// What all parties together spend. The steps' figures are fitted to runs on an AMD EPYC with AVX2.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Cost {
    /// Processor time.
    pub cpu_seconds: f64,
    /// Traffic.
    pub bytes: f64,
}

impl Cost {
    pub(crate) fn times(self, count: f64) -> Self {
        Self { cpu_seconds: self.cpu_seconds * count, bytes: self.bytes * count }
    }

    /// The same work with Paillier keys of this size, in place of 2048 bits.
    pub(crate) fn at_key_bits(self, bits: u32) -> Self {
        let ratio = f64::from(bits) / 2048.0;
        Self { cpu_seconds: self.cpu_seconds * ratio.powi(3), bytes: self.bytes * ratio }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |all, one| Self {
            cpu_seconds: all.cpu_seconds + one.cpu_seconds,
            bytes: all.bytes + one.bytes,
        })
    }
}

impl Job {
    /// What each party learns of the others. A scoring job takes its steps from its model.
    pub fn disclosures(&self, model: Option<&Model>) -> Vec<Disclosure> {
        let mut all = Vec::new();
        for planned in plan(self, model).into_iter().flatten().filter(|_| !self.hosts.is_empty()) {
            let mut reveals = planned.step.reveals(self);
            if planned.needs.arbiter && self.arbiter.is_some() {
                let text = "how many masked values each party brings, and none of the values";
                reveals.push((Who::Arbiter, text.into()));
            }
            all.extend(reveals.into_iter().map(|(who, learns)| Disclosure {
                step: planned.name.clone(),
                parties: match who {
                    Who::Guest => vec![self.guest.clone()],
                    Who::Hosts => self.hosts.clone(),
                    Who::Holders => self.holders().map(String::from).collect(),
                    Who::Arbiter => self.arbiter.iter().cloned().collect(),
                },
                learns,
            }));
        }
        all
    }

    /// A rough cost, given the guest's table and the size of each host's.
    pub fn estimate(&self, model: Option<&Model>, guest: &Schema, hosts: &[Size]) -> Cost {
        let classes = guest.label.as_ref().map_or(0, dataset::Label::classes);
        let terms = |field: &Field| match &field.kind {
            Kind::Category { levels } => levels.len(),
            Kind::Number => 1,
        };
        let load = Load {
            hosts: hosts.len() as f64,
            guest_rows: guest.rows as f64,
            host_rows: hosts.iter().map(|host| host.rows).sum(),
            common_rows: hosts.iter().map(|host| host.rows).fold(guest.rows as f64, f64::min),
            guest_edges: guest.graph.as_ref().map_or(0.0, |graph| graph.edges as f64),
            guest_columns: guest.fields.len() as f64,
            guest_terms: guest.fields.iter().map(terms).sum::<usize>() as f64,
            host_columns: hosts.iter().map(|host| host.columns).sum(),
            outputs: if classes > 2 { classes as f64 } else { 1.0 },
        };
        plan(self, model).iter().flatten().map(|planned| planned.step.cost(self, &load)).sum()
    }
}
