//! `cofit demo`: what a partner's columns add, on data that is built into the binary.

use std::collections::HashSet;

use anyhow::Result;
use dataset::ReadOptions;
use indicatif::DecimalBytes;
use serde_json::{Value, json};

use crate::console::{Report, note, show, table};
use crate::local::fleet::{Finished, Fleet, TABLE};
use crate::local::jobs::{self, ARBITER};
use crate::server::Resources;

const GUEST: &str = include_str!("../../tests/data/breast_cancer_guest.csv");
const HOST: &str = include_str!("../../tests/data/breast_cancer_host.csv");

const CREDIT: &str = "Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian.\n\
                      From the UCI Machine Learning Repository, under CC BY 4.0.";

pub(crate) fn run() -> Result<Report> {
    let parties = ["guest", "host"].map(String::from);
    let plan = |learner: Value| {
        let split = json!({ "use": "split", "with": { "test": 0.3 } });
        json!({ "seed": 7, "steps": [{ "use": "psi" }, split, learner, { "use": "evaluate" }] })
    };
    let trees = plan(json!({ "use": "secureboost", "with": { "num_trees": 10, "max_depth": 3 } }));
    let mut linear = plan(json!({ "use": "logistic", "with": { "l2": 0.01 } }));
    linear["arbiter"] = ARBITER.into();

    note(
        "Three processes stand for three organisations. Two know different things about the same \
         patients, and the arbiter keeps a key.",
    );
    let members = [("guest", "diagnoses"), ("host", "more measurements"), (ARBITER, "no data")];
    let fleet =
        Fleet::start(&members.map(|(name, data)| (name, data.to_owned())), Resources::default())?;
    for (party, file) in fleet.parties.iter().zip([GUEST, HOST]) {
        party.upload(&ReadOptions::default(), file.to_owned())?;
    }
    note("\nTraining trees together, under encryption:");
    let together = fleet.run(&jobs::job(&parties, trees.clone())?)?;
    note("\nTraining logistic regression together, with the arbiter:");
    let linear = fleet.run(&jobs::job(&parties, linear)?)?;

    // The split depends only on the seed and the ids, so with the common ids alone the test rows are the same.
    note("\nTraining trees at the guest alone, on the same rows:");
    let guest = &fleet.guest().client;
    let common = guest.download(&["jobs", &together.id(), "outputs", "psi"])?.text()?;
    guest.add_table(TABLE, &[], only(GUEST, &common))?;
    let alone = fleet.run(&jobs::job(&parties[..1], trees)?)?;
    note("");
    Ok(report(&alone, &together, &linear))
}

/// The lines of `file` whose first cell is a line of `ids`. Both start with a header whose first cell is `id`.
fn only(file: &str, ids: &str) -> String {
    let ids: HashSet<&str> = ids.lines().collect();
    file.split_inclusive('\n')
        .filter(|line| line.split_once(',').is_some_and(|(id, _)| ids.contains(id)))
        .collect()
}

fn report(alone: &Finished, together: &Finished, linear: &Finished) -> Report {
    let test = |finished: &Finished, metric: &str| {
        finished.job["metrics"]["evaluate"]["test"][metric].clone()
    };
    let row = |name: &str, finished| {
        vec![name.into(), show(&test(finished, "auc")), show(&test(finished, "accuracy"))]
    };
    let text = format!(
        "{}\n\nThe parties found {} patients in common, and all models were tested on the same {} of them.\n\
         They sent {} in all, and no label or measurement in the clear.\n\n{CREDIT}\n\n\
         Next, on your own files: cofit local train secureboost --guest A.csv --host B.csv --out model",
        table(
            &["model", "test AUC", "accuracy"],
            [
                row("trees, guest alone", alone),
                row("trees, guest and host", together),
                row("logistic, guest, host and arbiter", linear)
            ]
        ),
        show(&together.job["rows"]),
        show(&test(together, "rows")),
        DecimalBytes(together.bytes_sent + linear.bytes_sent),
    );
    let mut summary = together.summary();
    summary["guest_alone"] = alone.summary();
    summary["logistic"] = linear.summary();
    summary["test_auc"] = json!({ "guest_alone": test(alone, "auc"), "together": test(together, "auc"), "logistic": test(linear, "auc") });
    Report::new(summary, text)
}
