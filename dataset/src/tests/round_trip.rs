//! What we write reads back, and damaged files cause no panic.

use computing::Engine;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{engine, options, read, seeded, try_read};
use crate::{Cells, Output, Result, Values};

fn csv(header: &[&str], columns: Vec<Values>) -> Result<String> {
    thread_local!(static ENGINE: Engine = engine());
    let cells = ENGINE.with(|engine| engine.from_columns([Result::<_>::Ok(Cells(columns))]))?;
    let mut bytes = Vec::new();
    Output { header: header.iter().map(|&name| name.into()).collect(), cells }
        .write_csv(&mut bytes)?;
    Ok(String::from_utf8(bytes).unwrap())
}

#[test]
fn formulas_are_defused_and_negative_numbers_stay() {
    let ids = ["=1+1", "@a", "-1", "+49", "-1+2", "a,\"b\""].map(String::from);
    let numbers = Values::Number(vec![-1.0, 0.25, f64::NAN, 1e-30, 3e7, 0.0]);
    let written = csv(&["id", "=s"], vec![Values::Text(ids.to_vec()), numbers]).unwrap();
    let expected =
        "id,'=s\n'=1+1,-1\n'@a,0.25\n-1,\n+49,1e-30\n'-1+2,30000000\n\"a,\"\"b\"\"\",0\n";
    assert_eq!(written, expected);
    let back = read(written);
    assert_eq!((back.names(), &back.rows.ids[..]), (vec!["=s"], &ids[..]));
}

#[test]
fn an_output_that_does_not_fit_its_header_is_refused() {
    let error = csv(&["id", "score"], vec![Values::Number(vec![1.0])]).unwrap_err();
    assert!(error.to_string().contains("header"));
}

const SAMPLE: &str = "\u{feff}Title\r\nid;y;\"a;b\";town;share\r\nA1;0;1.234,5;Köln;5%\r\n\
                      A2;1;NA;\"x\"\"\ny\";7,5%\r\nA3;1;(2) €;None;\r\nTotal;2;;;\r\n";

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn written_ids_read_back_and_start_no_formula(
        ids in prop::collection::vec("[-=+@'\" \t\r\n,;|]{0,3}[a1é=][-'\" \r\n,;.1]{0,3}", 1..6),
        score in prop::option::of(-1e9..1e9),
    ) {
        let mut columns = vec![Values::Text(ids.clone())];
        columns.extend(score.map(|score| Values::Number(vec![score; ids.len()])));
        let written = csv(&["id", "score"][..columns.len()], columns).unwrap();
        for record in csv::Reader::from_reader(written.as_bytes()).records() {
            let cell = &record.unwrap()[0];
            prop_assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']) || cell.parse::<f64>().is_ok());
        }
        let back = read(&written);
        prop_assert_eq!(back.rows.matrix.get(0, 0), score);
        prop_assert_eq!(back.rows.ids, ids);
    }

    #[test]
    fn cut_and_corrupted_files_give_a_table_or_a_printable_error(
        edits in prop::collection::vec(
            (any::<Index>(), prop_oneof![any::<u8>(), prop::sample::select(&b"\";,.\r\n e-%1"[..])]),
            0..5,
        ),
        cut in prop::option::of(any::<Index>()),
        wide: bool,
    ) {
        let mut bytes: Vec<u8> = match wide {
            true => SAMPLE.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            false => SAMPLE.into(),
        };
        for (at, byte) in &edits {
            *at.get_mut(&mut bytes) = *byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        match try_read(&bytes, &options!()) {
            Ok(table) => prop_assert!(table.rows.lines.is_sorted_by(|a, b| a < b)),
            Err(error) => {
                prop_assert!(cut.is_some() || !edits.is_empty(), "{error}");
                prop_assert!(!error.to_string().contains(char::is_control));
            }
        }
    }
}
