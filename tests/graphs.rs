//! Graphs, from folders to scores.

use crate::support::Desk;

/// Two rings of 30 nodes, one of each class. Every third node shows its class, and has a label.
fn with_rings() -> Desk {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("rings")).unwrap();
    let node = |at: usize| match at % 3 {
        0 => format!("n{at},{},train,{}:1\n", ["left", "right"][at / 30], 1 + at / 30),
        _ => format!("n{at},,,3:1\n"),
    };
    desk.write(
        "rings/nodes.csv",
        format!("id,label,split,features\n{}", String::from_iter((0..60).map(node))),
    );
    let edges = (0..60).map(|at| format!("n{at},n{}\n", at / 30 * 30 + (at + 1) % 30));
    desk.write("rings/edges.csv", format!("src,dst\n{}", String::from_iter(edges)));
    desk
}

#[test]
fn a_divided_graph_trains_a_model_that_scores_the_whole() {
    let desk = with_rings();
    let divided = desk.json("data split-graph rings --parties 3 --out parts");
    assert_eq!(
        (&divided["parties"][2]["folder"], &divided["parties"][2]["nodes"]),
        (&"parts/party3".into(), &20.into())
    );
    let files = "--guest parts/party1 --host parts/party2 --host parts/party3";
    let settings = "--set exchange=true --set min_contributors=1 --set epochs=60 --set test=0 --set validation=0";
    let trained = desk.json(&format!("local train graph-nodes {files} {settings} --out model"));
    assert_eq!(
        (&trained["rows"], &trained["metrics"]["graph-nodes"]["dropped_edges"]),
        (&60.into(), &0.into())
    );
    assert_eq!(desk.cells("model/graph-nodes.csv").len(), 21);

    desk.json("local predict model --guest rings --out scores.csv");
    let predictions =
        Vec::from_iter(desk.cells("scores.csv")[1..].iter().map(|row| row[1].clone()));
    assert_eq!(predictions, [["left"; 30], ["right"; 30]].concat());
    desk.run("local predict model --guest rings --out rings/edges.csv").fails(&["is an input"]);
    desk.run("local predict model --guest rings/edges.csv --id src --out x.csv")
        .fails(&["is no graph"]);
    assert!(desk.is_tidy());
}

#[test]
fn a_bad_graph_is_refused_and_nothing_is_lost() {
    let desk = with_rings();
    desk.run("data split-graph rings --parties 2 --out rings")
        .fails(&["not a new or empty folder"]);
    desk.run("data split-graph rings --parties 99 --out parts").fails(&["too small"]);
    desk.write("rings/edges.csv", "src,dst\nn1,n2\nn1,n99\n");
    let words = ["rings", "edges.csv: line 3", "\"n99\" is not among the nodes"];
    desk.run("local train graph-links --guest rings --out model").fails(&words);
    desk.run("data split-graph rings --parties 2 --out parts").fails(&words);
    assert_eq!(desk.path("parts").read_dir().unwrap().count(), 0);
    desk.run("local train graph-links --guest parts --out model").fails(&["no nodes.csv"]);
}
