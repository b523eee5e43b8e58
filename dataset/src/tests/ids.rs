use super::{options, read, try_read};

#[test]
fn ids_are_text_and_kept_exactly() {
    let ids = ["007", "7", "1e5", "100000", "123456789012345678", "123456789012345679", "'a"];
    let table = read(format!("id,x\n{},1\n", ids.join(",1\n")));
    assert_eq!(table.rows.ids, ids);
    assert_eq!(table.schema.notes, [""; 0]);
}

#[test]
fn doubtful_ids_are_kept_with_a_warning() {
    for (id, warning) in [
        ("1.23457E+17", "spreadsheet"),
        ("1,23457E+17", "spreadsheet"),
        (" a", "spaces"),
        ("a\u{a0}", "spaces"),
        ("Jo\u{308}rg", "accents"),
        ("7.0", "end in .0"),
        ("NA", "missing value"),
    ] {
        let table = read(format!("id;x\nb;1\n{id};1\n"));
        assert_eq!(table.rows.ids, ["b", id]);
        table.assert_note(&[warning, "line 3"]);
    }
}

#[test]
fn empty_ids_and_ids_with_an_empty_part_are_counted() {
    let file = "id,branch,x\na,1,0\n,1,0\nb, ,0\n";
    let one = read(file);
    assert_eq!((one.rows.ids, one.schema.empty_ids), (["a", "", "b"].map(String::from).into(), 1));
    let two = try_read(file, &options!("id": ["id", "branch"])).unwrap();
    assert_eq!(two.rows.ids, ["a|1", "", ""]);
    two.assert_note(&["empty id", "2 in all"]);
}

#[test]
fn different_parts_never_give_the_same_id() {
    let parts = ["a", "|", "\\", "a|", "|a", "a\\", "\\|", "|\\", "\\\\", "||", "a|a"];
    let pairs: String = parts.iter().flat_map(|a| parts.map(|b| format!("{a},{b}\n"))).collect();
    let table = try_read(format!("p,q\n{pairs}"), &options!("id": ["p", "q"])).unwrap();
    let distinct: std::collections::HashSet<_> = table.rows.ids.iter().collect();
    assert_eq!(distinct.len(), parts.len() * parts.len());
}

#[test]
fn spaces_are_no_part_of_the_ids_in_a_file_that_pads_its_cells() {
    for file in ["x, id\n1, a\n2, bb\n", "id  ,x\na   ,1\nbb  ,2\n"] {
        let table = read(file);
        assert_eq!(table.rows.ids, ["a", "bb"]);
        table.assert_note(&["pads its cells"]);
    }
}
