//! Sites that hold the same columns about different people.

use crate::servers::Server;
use crate::support::{Desk, eventually};

/// A site's file, whose column `x` explains the label.
fn site(desk: &Desk, name: &str, number: u32) {
    let rows = number * 40..(number + 1) * 40;
    desk.table(name, "id,y,x", rows, |i| {
        format!("{},{}", ["no", "yes"][i as usize % 2], i % 2 * 9 + i % 5)
    });
}

#[test]
fn a_model_of_all_sites_scores_with_one_file() {
    let desk = Desk::new();
    (0..3).for_each(|number| site(&desk, &format!("{number}.csv"), number));
    let files = "--guest 0.csv --host 1.csv --host 2.csv";
    let trained = desk.json(&format!("local train horizontal-logistic {files} --out model"));
    assert_eq!(trained["rows"], 120);
    desk.write("new.csv", "id,x\na,12\nb,1\n");
    desk.json("local predict model --guest new.csv --out scores.csv");
    let predictions = Vec::from_iter(desk.cells("scores.csv").iter().map(|row| row[..2].join(",")));
    assert_eq!(predictions, ["id,prediction", "a,yes", "b,no"]);
    assert!(desk.is_tidy());
}

#[test]
fn five_sites_go_on_when_one_is_killed() {
    let desk = Desk::new();
    let mut servers = ["a", "b", "c", "d", "e", "hub"].map(|name| Server::impatient(&desk, name));
    for (at, server) in servers.iter().enumerate() {
        servers[..at].iter().for_each(|other| server.meet(other));
    }
    for (number, server) in (0..5).zip(&servers) {
        site(&desk, "rows.csv", number);
        server.json("data add rows rows.csv");
        if number > 0 {
            server.json("grant add rows --to a --allow dropouts");
        }
    }
    desk.write(
        "job.yaml",
        "guest: a\nhosts: [b, c, d, e]\narbiter: hub\n\
         data: {a: rows, b: rows, c: rows, d: rows, e: rows}\nsteps:\n\
         - {use: horizontal-logistic, with: {optimizer: sgd, epochs: 150, allow_dropouts: true}}\n\
         - use: evaluate",
    );
    let id = servers[0].json("job submit job.yaml")["id"].as_str().unwrap().to_owned();
    eventually("training began", || servers[0].job(&id)["steps"][0]["done"].as_u64() > Some(0));
    servers[4].kill();
    let metrics = &servers[0].wait_for(&id, "succeeded")["metrics"];
    assert_eq!(metrics["horizontal-logistic"]["dropped"], serde_json::json!(["e"]));
    let train = &metrics["evaluate"]["train"];
    assert!(train["rows"] == 160 && train["auc"] == 1.0, "{train}");
}
