//! Numbers, categories, missing values, labels, weights and margins.

use computing::BLOCK_ROWS;

use super::{assert_refused, options, read, try_read};
use crate::{Kind, Schema};

/// A file whose column `x` has these cells.
fn file(delimiter: char, cells: &[&str]) -> String {
    let rows: String = cells.iter().map(|cell| format!("a{delimiter}\"{cell}\"\n")).collect();
    format!("id{delimiter}x\n{rows}")
}

#[track_caller]
fn numbers(delimiter: char, cells: &[&str]) -> Vec<f64> {
    let table = read(file(delimiter, cells));
    assert_eq!(table.schema.fields[0].kind, Kind::Number);
    table.column("x").into_iter().map(Option::unwrap).collect()
}

#[test]
fn numbers_are_read_as_people_write_them() {
    for (cell, value) in [
        ("+5", 5.0),
        (".5", 0.5),
        ("1.5E-3", 0.0015),
        ("1,5E+3", 1500.0),
        ("−5", -5.0),
        ("5-", -5.0),
        ("1,234,567", 1234567.0),
        ("12,34,567.5", 1234567.5),
        ("1.234.567,5", 1234567.5),
        ("1\u{202f}234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("-$1,234.50", -1234.5),
        ("($12.50)", -12.5),
        ("12,50 €", 12.5),
        ("USD 7", 7.0),
        ("0.7%", 0.007),
        ("'12", 12.0),
    ] {
        assert_eq!(numbers(',', &[cell]), [value], "{cell}");
    }
}

#[test]
fn a_cell_has_the_same_value_first_in_its_column_and_later() {
    for cell in [
        "-12",
        "+3",
        "007",
        "1e3",
        "999999999999999999",
        "12345678901234567890",
        "-0.1",
        "7,",
        "-2,25",
    ] {
        let values = numbers(';', &[cell, "1", cell]);
        let expected: f64 = cell.replace(',', ".").parse().unwrap();
        assert_eq!(values, [expected, 1.0, expected]);
    }
}

#[test]
fn codes_and_dates_are_not_numbers() {
    for cell in ["12.03.2024", "2024-03-12", "1,2,3", "10-20", "12 kg", "--5", "1e"] {
        let table = read(file(',', &[cell]));
        assert_eq!(table.texts("x").len(), 1);
        table.assert_note(&["read as categories", "line 2"]);
    }
}

#[test]
fn the_rest_of_the_file_settles_a_doubtful_separator() {
    assert_eq!(numbers(',', &["1.234"]), [1.234]);
    assert_eq!(numbers(';', &["1.234", "2,5"]), [1234.0, 2.5]);
    assert_eq!(numbers(';', &["2,5", "1.234", "1,234"]), [2.5, 1234.0, 1.234]);
    assert_eq!(numbers(',', &["1,234", "1.234", "2.5"]), [1234.0, 1.234, 2.5]);
    let table = read("id;a;b;c\nk;1.234;1,234;1.000\nl;0,5;7;8\n");
    assert_eq!(["a", "b", "c"].map(|name| table.column(name)[0].unwrap()), [1234.0, 1.234, 1000.0]);
    table.assert_note(&["decimal mark is a comma"]);
}

#[test]
fn a_separator_that_stays_in_doubt_needs_the_option() {
    for (delimiter, cell) in [(';', "1.234"), (';', "1,234"), (',', "1,234"), ('\t', "1,234")] {
        assert_refused(file(delimiter, &["7", cell]), options!(), &["line 3", cell, "--decimal"]);
    }
    for (mark, value) in [(".", 1234.0), (",", 1.234)] {
        let table = try_read(file(';', &["1,234"]), &options!("decimal": mark)).unwrap();
        assert_eq!(table.column("x"), [Some(value)]);
    }
    assert_refused(file(';', &["1.5"]), options!("decimal": ","), &["line 2", "--decimal"]);
    assert_refused(file(';', &["1.5"]), options!("decimal": ";"), &["--decimal"]);
}

#[test]
fn a_column_keeps_to_one_mark_and_one_unit() {
    assert_refused(file(';', &["1.5", "2,5"]), options!(), &["line 3", "\"1.5\" on line 2"]);
    assert_refused(file(',', &["$1", "€2"]), options!(), &["line 3", "another unit"]);
    assert_refused(file(',', &["12%", "5"]), options!(), &["line 3", "another unit"]);
    assert_eq!(numbers(',', &["12%", "0"]), [0.12, 0.0]);
}

#[test]
fn the_usual_words_are_missing_values() {
    let cells = ["", " NA ", "n/a", "NaN", "null", "?", "#N/A", "\\N", "None", "-", ".", "3"];
    let table = read(file(',', &cells));
    assert_eq!((table.schema.fields[0].missing, table.rows.matrix.entries()), (11, 1));
    assert_eq!(read(file(',', &["NA", ""])).schema.fields[0].kind, Kind::Number);

    let own = options!("missing": ["Unknown", "-999"]);
    let table = try_read(file(',', &["unknown", "1.5", "-999", "-999.0"]), &own).unwrap();
    assert_eq!(table.column("x"), [None, Some(1.5), None, None]);
}

#[test]
fn none_is_an_answer_among_categories_wherever_it_stands() {
    assert_eq!(read(file(',', &["None", "Gas", "?"])).texts("x"), ["None", "Gas", ""]);
    assert_eq!(read(file(',', &["Gas", "None", "?"])).texts("x"), ["Gas", "None", ""]);
}

#[test]
fn a_stray_word_among_numbers_is_refused_wherever_it_stands() {
    let mends = "--missing \"abc\" if it means no value, --categorical \"x\"";
    assert_refused(file(',', &["abc", "1", "2"]), options!(), &["line 2", mends]);
    assert_refused(file(',', &["1", "2", "abc"]), options!(), &["line 4", mends]);
    assert_refused(file(',', &["1", "abc", "abc", "abc", "abc"]), options!(), &["line 3", mends]);
    assert_refused(file(',', &["1", "#DIV/0!"]), options!(), &["line 3", "#DIV/0!"]);
}

#[test]
fn a_few_numbers_among_words_are_categories_with_a_note() {
    for cells in [["500", "Golf", "Polo", "Clio"], ["Golf", "Polo", "Clio", "500"]] {
        let table = read(file(',', &cells));
        assert_eq!(table.texts("x"), cells);
        table.assert_note(&["\"500\""]);
    }
}

#[test]
fn categorical_columns_keep_their_text_in_sorted_levels() {
    let table =
        try_read(file(',', &["7", "07", "10", "b"]), &options!("categorical": ["X"])).unwrap();
    let levels = ["07", "10", "7", "b"].map(String::from).to_vec();
    assert_eq!(table.schema.fields[0].kind, Kind::Category { levels });
    assert_eq!(table.column("x"), [2.0, 0.0, 1.0, 3.0].map(Some));
}

#[test]
fn infinity_is_refused_with_its_line() {
    for cell in ["inf", "-Infinity", "1e999", "∞"] {
        assert_refused(file(',', &["1", cell]), options!(), &["line 3", "infinite", "--missing"]);
        assert_refused(file(',', &[cell]), options!(), &["line 2", "infinite"]);
    }
}

#[test]
fn classes_come_back_as_the_user_wrote_them() {
    for classes in [["+1", "-1", ""], ["1.0", "0.0", ""], ["yes", "no", ""]] {
        let table = read(format!("id,y\na,{}\n", classes.join("\na,")));
        let json = serde_json::to_string(&table.schema).unwrap();
        let label = serde_json::from_str::<Schema>(&json).unwrap().label.unwrap();
        let labels = table.rows.matrix.labels().unwrap();
        assert_eq!(labels.iter().map(|&value| label.text(value)).collect::<Vec<_>>(), classes);
        assert!(labels[0] > labels[1]);
        assert_eq!(label.missing, 1);
    }
}

#[test]
fn weights_and_margins_are_row_metadata() {
    let roles = options!("weight": "w", "base_margin": ["m1", "m0"]);
    let table = try_read("id,m0,w,x,m1\na,1,0.5,9,2\nb,3,0,9,-4\n", &roles).unwrap();
    assert_eq!(table.names(), ["x"]);
    assert_eq!(table.rows.matrix.weights().unwrap(), [0.5, 0.0]);
    assert_eq!(table.rows.matrix.base_margins().unwrap(), [2.0, 1.0, -4.0, 3.0]);
    for cell in ["-1", "", "inf", "heavy"] {
        assert_refused(file(',', &["1", cell]), options!("weight": "x"), &["line 3", "--weight"]);
    }
    assert_refused(file(',', &["a"]), options!("base_margin": ["x"]), &["line 2", "--base-margin"]);
}

#[test]
fn levels_are_sorted_whichever_block_first_shows_them() {
    for late in ["pear", "apple", "zucchini"] {
        let mut cells: Vec<_> =
            ["pear", "fig", ""].into_iter().cycle().take(BLOCK_ROWS + 9).collect();
        cells[BLOCK_ROWS + 4] = late;
        let rows: String =
            cells.iter().enumerate().map(|(id, cell)| format!("{id},{cell},{cell}\n")).collect();
        let table = try_read(format!("id,x,y\n{rows}"), &options!("label": "y")).unwrap();
        assert_eq!(table.texts("x"), cells);

        let Kind::Category { levels } = &table.schema.fields[0].kind else { panic!("numbers") };
        assert!(levels.is_sorted(), "{levels:?}");
        let labels = table.rows.matrix.labels().unwrap().iter();
        let labels: Vec<_> = labels.map(|&code| (!code.is_nan()).then_some(code)).collect();
        assert_eq!(labels, table.column("x"));
    }
}
