//! What we write reads back.

use computing::Engine;
use proptest::prelude::*;

use super::{engine, read, seeded};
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
}
