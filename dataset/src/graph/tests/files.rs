//! Reading a graph's folder, and dividing it.

use std::path::Path;

use super::{engine, message};
use crate::graph::{self, Division, Edge, Part};
use crate::{Dataset, ReadOptions, Result};

const NODES: &str = "id,label,split,age\nann,x,train,3\nb|b,y,val,4\n007,,none,5\n";
const EDGES: &str = "src,dst,amount,via\nann,b|b,1.5,wire\n007,ann,2,card\n";

fn folder(nodes: &str, edges: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("nodes.csv"), nodes).unwrap();
    std::fs::write(folder.path().join("edges.csv"), edges).unwrap();
    folder
}

fn read_at(folder: &Path) -> Result<Dataset> {
    graph::read(&engine(), folder, &ReadOptions::default())
}

fn read(nodes: &str, edges: &str) -> Result<Dataset> {
    read_at(folder(nodes, edges).path())
}

/// Each with the ids of its ends.
fn edges(data: &Dataset) -> Vec<(String, Edge)> {
    let graph = data.graph.as_ref().unwrap();
    let nodes = graph.nodes.collect().unwrap();
    let named = |edge: Edge| (edge.ends.map(|end| &*nodes[end as usize].1.id).join(" "), edge);
    graph.edges.blocks().flat_map(|block| block.unwrap().values.0.clone()).map(named).collect()
}

#[test]
fn nodes_have_text_ids_and_parts_and_edges_have_attributes() {
    let data = read(NODES, EDGES).unwrap();
    assert_eq!(
        (&*data.schema.label.as_ref().unwrap().name, data.schema.fields.len()),
        ("label", 1)
    );
    assert_eq!(Vec::from_iter(edges(&data).into_iter().map(|edge| edge.0)), ["ann b|b", "007 ann"]);
    let graph = data.graph.unwrap();
    let parts = Vec::from_iter(graph.nodes.collect().unwrap().into_iter().map(|node| node.1.part));
    assert_eq!(parts, [Part::Train, Part::Validation, Part::Other]);
    let attributes = graph.edges.blocks().next().unwrap().unwrap().values.1.clone();
    assert_eq!(Vec::from_iter(attributes.row(0)), [(0, 1.5), (1, 1.0)]);
    assert_eq!(data.schema.graph.unwrap().edge_fields[1].name, "via");
}

#[test]
fn files_as_spreadsheets_save_them_give_the_same_graph() {
    let saved = |text: &str| {
        let rows = text.replace(',', ";").replace('.', ",").replace('\n', "\r\n\r\n");
        format!(
            "\u{feff}Exported in May\r\n{}",
            rows.replace("src", "SRC").replace("train", "Train ")
        )
    };
    let clean = read(NODES, EDGES).unwrap();
    for data in [
        read(&saved(NODES), &saved(EDGES)),
        read(&NODES.replace(',', " , "), &EDGES.replace(',', ", ")),
    ] {
        let data = data.unwrap();
        assert_eq!((edges(&data), &data.schema.graph), (edges(&clean), &clean.schema.graph));
        let nodes = |data: &Dataset| data.graph.as_ref().unwrap().nodes.collect().unwrap();
        assert_eq!(nodes(&data), nodes(&clean));
    }
}

#[test]
fn ids_are_local_to_their_type_and_a_marked_end_is_another_partys() {
    let nodes = "type,id,features\nuser,1,3:2 1:0.5\nshop,1,\n";
    let listed =
        "etype,src,dst,split,label,remote\nuser:pays:shop,1,1,,,\nuser:pays:bank,1,1,test,0,dst\n";
    let data = read(nodes, listed).unwrap();
    let found = Vec::from_iter(
        edges(&data).into_iter().map(|(ends, it)| (ends, it.kind, it.part, it.exists)),
    );
    let expected = [
        ("user|1 shop|1".into(), 0, Part::Train, None),
        ("user|1 bank|1".into(), 1, Part::Test, Some(false)),
    ];
    assert_eq!(found, expected);
    let matrix = data.rows.blocks().next().unwrap().unwrap().values.matrix.clone();
    assert_eq!((matrix.columns(), Vec::from_iter(matrix.row(0))), (3, vec![(0, 0.5), (2, 2.0)]));
    assert_eq!(data.schema.graph.unwrap().remote_edges, 1);
}

#[test]
fn a_file_that_is_read_twice_counts_each_edge_once() {
    // Only the later rows show that the point marks thousands.
    let rows = ["1.000", "2,5"].map(|amount| format!("ann;far;dst;{amount}\n").repeat(5000));
    let data = read(NODES, &format!("src;dst;remote;amount\n{}", rows.concat())).unwrap();
    assert_eq!((edges(&data).len(), data.schema.graph.unwrap().remote_edges), (10_000, 10_000));
    assert_eq!(data.graph.unwrap().nodes.count(), 4);
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    let typed = "type,id\nuser,1\n";
    for (nodes, edges, words) in [
        (
            NODES,
            "src,dst\nann,007\n\nann,7\n",
            "edges.csv: line 4: dst \"7\" is not among the nodes",
        ),
        (NODES, "src,dst,remote\nann,far,dst\nann,far,\n", "line 3: dst \"far\" is not among"),
        (NODES, "src,dst,remote\nann,007,src\n", "line 2: src \"ann\" is marked as remote"),
        (NODES, "src,dst,remote\nann,far,yes\n", "line 2: `remote` is src, dst or empty"),
        (NODES, "src,dst\nann,\n", "line 2: `src` or `dst` is empty"),
        (NODES, "src,dst,label\nann,007,2\n", "line 2: an edge's label is 1 or 0"),
        (
            NODES,
            "source,target\nann,007\n",
            "edges.csv: an edge's ends are the columns `src` and `dst`",
        ),
        ("id\na\na\n", EDGES, "nodes.csv: line 3: the node \"a\" is listed twice"),
        ("id,split\na,dev\n", EDGES, "line 2: the split \"dev\""),
        ("id,features\na,1:1 x\n", EDGES, "line 2: \"x\" in the column `features`"),
        ("id,features\na,1:1 1:2\n", EDGES, "line 2: the column `features` has the index 1 twice"),
        ("id,age,features\na,3,1:1\n", EDGES, "--ignore \"age\""),
        (typed, "src,dst\n1,1\n", "each edge needs an `etype`"),
        (
            typed,
            "etype,src,dst\npays,1,1\n",
            "line 2: the etype \"pays\" is not source:relation:target",
        ),
    ] {
        let refusal = message(read(nodes, edges));
        assert!(refusal.contains(words), "{refusal}");
    }
    let folder = folder(NODES, EDGES);
    std::fs::write(folder.path().join("Nodes.TSV"), "").unwrap();
    assert!(message(read_at(folder.path())).contains("both Nodes.TSV and nodes.csv"));
}

#[test]
fn dividing_loses_no_node_and_no_edge() {
    // Three rings of ten, and one edge that is held out.
    let nodes = String::from_iter((0..30).map(|node| format!("'=n{node};{node},5\n")));
    let rings = String::from_iter(
        (0..30).map(|at| format!("=n{at},=n{},train\n", at / 10 * 10 + (at + 1) % 10)),
    );
    let source =
        folder(&format!("id;size\n{nodes}"), &format!("src,dst,split\n{rings}=n0,=n10,test\n"));
    let named =
        |data: &Dataset| Vec::from_iter(edges(data).into_iter().map(|edge| (edge.0, edge.1.part)));
    let whole = named(&read_at(source.path()).unwrap());
    for how in [Division::Random, Division::Community, Division::Edges] {
        let out = tempfile::tempdir().unwrap();
        let folders = ["a", "b", "c"].map(|name| out.path().join(name));
        let sizes =
            graph::divide(source.path(), &ReadOptions::default(), how, 1, &folders).unwrap();
        let parts = folders.each_ref().map(|folder| read_at(folder).unwrap());
        for (part, size) in parts.iter().zip(&sizes) {
            let outline = part.schema.graph.as_ref().unwrap();
            assert_eq!([part.schema.rows, outline.edges, outline.remote_edges], *size);
            assert_eq!(size[0], if how == Division::Edges { 30 } else { 10 });
            assert_eq!(
                part.rows
                    .blocks()
                    .next()
                    .unwrap()
                    .unwrap()
                    .values
                    .matrix
                    .get(0, 0)
                    .unwrap()
                    .fract(),
                0.5
            );
        }
        let [listed, remote] = [1, 2].map(|at| sizes.iter().map(|size| size[at]).sum::<u64>());
        assert_eq!(listed, if how == Division::Edges { 33 } else { 31 + remote / 2 });
        assert!(how != Division::Community || remote == 2);
        assert!(whole.iter().all(|edge| parts.iter().any(|part| named(part).contains(edge))));
        assert!(!std::fs::read_to_string(folders[0].join("edges.csv")).unwrap().contains("\n="));
    }
}
