//! Files as people save them: encodings, quoting, headers, footers and limits.

use computing::{BLOCK_ROWS, Engine, Settings};

use super::{assert_refused, dataset, engine, options, read, try_read};

const CLEAN: &str = "id,y,amount,town\nA1,0,1.5,Köln\nA2,1,,Bonn\nA3,1,1200.25,Köln\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn ordinary_variants_read_as_the_clean_file() {
    let clean = read(CLEAN);
    assert_eq!(clean.schema.notes, [""; 0]);
    assert_eq!(clean.column("amount"), [Some(1.5), None, Some(1200.25)]);
    assert_eq!(clean.texts("town"), ["Köln", "Bonn", "Köln"]);

    let marked = format!("\u{feff}{CLEAN}");
    let texts = [
        marked.clone(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", "\"1,200.25\""),
        CLEAN.replace(',', ", "),
        CLEAN.replace("Köln", " \"Köln\" "),
        CLEAN.replace("id,y", "ID,Y"),
        CLEAN.replacen('ö', "o\u{308}", 1),
        CLEAN.replace('\n', "\n\n ,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace("A2", "\u{feff}id,y,amount,town\nA2"),
        CLEAN.lines().map(|line| format!(",{line}\n")).collect(),
        format!("Customers; by id, 2024\n\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("{CLEAN}Total,2,1201.75,\n"),
        format!("{CLEAN}Total,2,1201.75,2\n\nSource: the ledger,,,\n(3 rows affected)\n"),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| utf16(&marked, bytes));
    for bytes in texts.map(String::into_bytes).into_iter().chain(wide) {
        let text = String::from_utf8_lossy(&bytes);
        let variant = try_read(&bytes, &options!()).unwrap_or_else(|e| panic!("{text}: {e}"));
        assert_eq!(variant.rows.ids, clean.rows.ids, "{text}");
        assert_eq!(variant.rows.matrix, clean.rows.matrix, "{text}");
        assert_eq!(variant.schema.fields, clean.schema.fields, "{text}");
    }
}

#[test]
fn other_encodings_are_named_and_never_guessed() {
    let latin = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    assert_refused(&latin, options!(), &["line 2", "UTF-8", "--encoding"]);
    let named = try_read(&latin, &options!("encoding": "latin1")).unwrap();
    assert_eq!(named.texts("town"), ["Köln", "Bonn", "Köln"]);

    let unmarked = utf16(CLEAN, u16::to_le_bytes);
    assert_refused(&unmarked, options!(), &["line 1", "--encoding utf-16le"]);
    assert_eq!(try_read(&unmarked, &options!("encoding": "utf-16le")).unwrap().rows, named.rows);
    let cut = &unmarked[..unmarked.len() - 1];
    assert_refused(cut, options!("encoding": "utf-16le"), &["line 4", "--encoding"]);

    assert_refused(b"id,x\ra,1\rb\xff,2\r", options!("encoding": "sjis"), &["line 3", "Shift_JIS"]);
    assert_refused(b"\xef\xbb\xbfid\na\n\xc3", options!(), &["line 3", "--encoding"]);
    assert_refused(CLEAN, options!("encoding": "klingon"), &["--encoding \"klingon\""]);
    let marked = try_read(format!("\u{feff}{CLEAN}"), &options!("encoding": "latin1")).unwrap();
    assert_eq!(marked.rows, named.rows);
}

#[test]
fn the_id_is_found_by_name() {
    let table = read("y,id,x\n0,a,5\n1,b,6\n0,c,7\n");
    assert_eq!(table.rows.ids, ["a", "b", "c"]);
    assert_eq!(table.rows.matrix.labels().unwrap(), [0.0, 1.0, 0.0]);
    assert_eq!(table.names(), ["x"]);
}

#[test]
fn quoting_follows_rfc_4180_and_blank_lines_are_no_rows() {
    let table = read(
        "\"id\",\"street\"\n1,\"Lane 3, \"\"B\"\"\"\n2,\"two\r\nlines\"\n3,5\" pipe\n4,\"Big\" Joe\n\n\n",
    );
    assert_eq!(table.texts("street"), ["Lane 3, \"B\"", "two\r\nlines", "5\" pipe", "\"Big\" Joe"]);
    assert_eq!(table.rows.lines, [2, 3, 5, 6]);
}

#[test]
fn an_unclosed_quote_swallows_no_rows() {
    assert_refused("id,t\na,x\nb,\"y\nc,z\n", options!(), &["line 3", "never closed"]);
    assert_refused("id,t\na,\"x\nb,y\nc,\"z\"\n", options!(), &["line 2", "not closed"]);
    assert_refused("id;\"t\na;x\n", options!("delimiter": ";"), &["line 1", "never closed"]);
}

#[test]
fn short_and_long_rows_are_refused_with_their_line() {
    for end in ["\n", "\r\n", "\r"] {
        let file = "id,x,z\na,1,2\n\nb,3\nc,4,5\n".replace('\n', end);
        assert_refused(file, options!(), &["line 4", "2 cells", "header has 3"]);
    }
    assert_refused("id,x,z\na,1,2\nb", options!(), &["line 3", "1 cell,"]);
    assert_refused("id,x\na,1\nb,1,5\n", options!(), &["line 3", "3 cells", "--delimiter"]);
    assert_refused("id,x,z\na,1,2\nb,1,500,\n", options!(), &["line 3", "4 cells"]);
}

#[test]
fn a_nameless_column_is_left_out_with_a_warning() {
    for name in ["", "Unnamed: 0"] {
        let table = read(format!("{name},id,x0\n0,a,5\n1,b,6\n"));
        assert_eq!(table.names(), ["x0"]);
        table.assert_note(&["column 1 has no name"]);
    }
}

#[test]
fn repeated_names_are_refused_unless_ignored() {
    let file = "id,x,z,x\na,1,2,3\n";
    assert_refused(file, options!(), &["columns 2 and 4", "\"x\"", "--ignore"]);
    assert_eq!(try_read(file, &options!("ignore": ["x"])).unwrap().names(), ["z"]);
    assert_refused("id,x,id\na,1,a\n", options!(), &["columns 1 and 3"]);
    let cased = read("id,x,X,Age\na,1,2,3\n").schema;
    assert_eq!(["X", "age", "b"].map(|name| cased.find(name)), [Some(1), Some(2), None]);
}

#[test]
fn columns_that_options_name_must_exist() {
    assert_refused("Report\nkey;x\na;1\n", options!(), &["line 2", "\"key\", \"x\"", "--id"]);
    assert_refused("key,state,x\na,WA,1\nb,ID,2\nc,OR,3\n", options!(), &["line 1", "--id"]);
    assert_refused("id x\na 1\n", options!(), &["--delimiter"]);
    assert_refused(CLEAN, options!("label": "amont"), &["--label \"amount\""]);
    assert_refused(CLEAN, options!("ignore": ["q"]), &["\"q\"", "--ignore"]);
    assert_refused(CLEAN, options!("categorical": ["q"]), &["\"q\"", "--categorical"]);
    assert_refused(CLEAN, options!("label": "id"), &["both --id and --label"]);
    assert_eq!(try_read(CLEAN, &options!("ignore": ["y"])).unwrap().schema.label, None);
}

#[test]
fn the_header_can_be_read_without_the_rows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "Title\nid;Town\nshort\n").unwrap();
    let header = crate::header(file.path(), &options!("label": "absent")).unwrap();
    assert_eq!(["town", "Title"].map(|name| header.has(name)), [true, false]);
    assert!(crate::header(file.path(), &options!("id": ["key"])).is_err());
}

#[test]
fn a_file_without_rows_is_refused() {
    assert_refused("", options!(), &["empty"]);
    assert_refused("id,x\n\n", options!(), &["no rows"]);
}

#[test]
fn only_what_ends_the_table_can_be_a_footer() {
    read("id,x\na,1\nb,2\nTotal,3\n").assert_note(&["line 4", "footer"]);
    let kept = read("id,x\nsum,\na,1\nb,2\nTotal,9\n");
    assert_eq!(kept.rows.ids, ["sum", "a", "b", "Total"]);
    kept.assert_note(&["kept as ids"]);
    assert_eq!(read("id,x\nAnn Lee,1\nBo Chen,\n").rows.ids, ["Ann Lee", "Bo Chen"]);
    assert_refused("id,x\na,1\nsecond part\nb,2\n", options!(), &["line 3"]);
}

#[test]
fn a_long_file_streams_past_the_memory_budget_in_full_blocks() {
    let rows = 3 * BLOCK_ROWS + 5;
    // Rows that might be a footer are held back across the end of the first block.
    let id = |i| {
        if (BLOCK_ROWS - 2..BLOCK_ROWS + 2).contains(&i) { "sum".into() } else { format!("é{i}") }
    };
    let body: String =
        (0..rows).map(|i| format!("{},{i},\"l\r\n{}\"\r\n", id(i), 6 - i % 7)).collect();
    let engine = Engine::temporary(Settings { memory_bytes: 1 << 16, ..Settings::default() });
    let table = dataset(&engine.unwrap(), format!("id,x,t\r\n{body}"), &options!()).unwrap().rows;
    assert_eq!(table.block_rows(), [BLOCK_ROWS, BLOCK_ROWS, BLOCK_ROWS, 5]);
    for block in table.blocks().map(Result::unwrap) {
        for (row, &i) in block.keys.iter().enumerate() {
            let rows = &block.values;
            assert_eq!((&rows.ids[row], rows.lines[row]), (&id(i as usize), 2 * i + 2));
            assert!(rows.matrix.row(row).eq([(0, i as f64), (1, (6 - i % 7) as f64)]));
        }
    }
}

#[test]
fn blocks_of_a_wide_table_are_bounded_in_bytes() {
    let header: String = (0..20_000).map(|i| format!(",x{i}")).collect();
    let rows = format!("a{}\n", ",1".repeat(20_000)).repeat(60);
    let table = dataset(&engine(), format!("id{header}\n{rows}"), &options!()).unwrap();
    assert_eq!(table.rows.block_rows(), [53, 7]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let long = "x".repeat((1 << 20) + 1);
    assert_refused(format!("id,t\na,{long}\n"), options!(), &["line 2", "limit of 1 MiB"]);
    assert_refused(format!("id,t\na,\"\n{long}"), options!(), &["line 2", "not closed within"]);
    assert_refused(format!("id,t\n{}", ",".repeat(200_000)), options!(), &["200000 cells"]);

    let body: String = (0..100_001).map(|i| format!("a,t{i}\n")).collect();
    let file = format!("id,memo\n{body}");
    assert_refused(&file, options!(), &["100000 categories", "--ignore \"memo\""]);
    assert_eq!(try_read(&file, &options!("ignore": ["memo"])).unwrap().schema.rows, 100_001);
}
