//! Cut and corrupted files of every format give a table or an error, and never a panic.

use proptest::prelude::*;
use proptest::sample::Index;

use super::{options, packed, parquet, seeded, try_read, workbooks};
use crate::{Error, ReadOptions};

const CSV: &str = "\u{feff}Title\r\nid;y;\"a;b\";town;share\r\nA1;0;1.234,5;Köln;5%\r\n\
                   A2;1;NA;\"x\"\"\ny\";7,5%\r\nA3;1;(2) €;None;\r\nTotal;2;;;\r\n";
const LIBSVM: &str = "# a\r\n1 1:0.5 3:2\n0 2:1e3\n1\n0 qid:2 1:1\n1 7:-1 # b\n0 12:3\n";
const TAGS: &str = "id,features\na,é:1;b:2\nb c,b:3\nd,\ne,c:1\nf,é:0.5\ng,b:1;c:2\n";

#[derive(Debug, Clone)]
struct Damage {
    edits: Vec<(Index, u8)>,
    cut: Option<Index>,
}

fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\";:,.\r\n e-%019#<>"[..])];
    let edits = prop::collection::vec((any::<Index>(), byte), 0..5);
    (edits, prop::option::weighted(0.2, any::<Index>()))
        .prop_map(|(edits, cut)| Damage { edits, cut })
}

impl Damage {
    fn apply(&self, bytes: &mut Vec<u8>) {
        for (at, byte) in &self.edits {
            *at.get_mut(bytes) = *byte;
        }
        bytes.truncate(self.cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
    }

    fn check(&self, file: impl Into<Vec<u8>>, options: &ReadOptions) {
        let mut bytes = file.into();
        self.apply(&mut bytes);
        self.judge(&bytes, options);
    }

    fn judge(&self, bytes: &[u8], options: &ReadOptions) {
        match try_read(bytes, options) {
            Ok(table) => assert!(table.rows.lines.is_sorted_by(|a, b| a < b)),
            Err(error) => {
                assert!(self.cut.is_some() || !self.edits.is_empty(), "{error}");
                assert!(matches!(error, Error::Line { .. } | Error::Invalid(_)), "{error:?}");
                assert!(!error.to_string().contains(char::is_control), "{error:?}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn delimited_text(damage in damage()) {
        damage.check(CSV, &options!());
        damage.check(CSV.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &options!());
        damage.check(packed::gzip(CSV), &options!());
    }

    #[test]
    fn sparse_text(damage in damage()) {
        for (file, format) in [(LIBSVM, "libsvm"), (TAGS, "tag-value")] {
            damage.check(file, &options!());
            damage.check(file, &options!("format": format, "absent": "missing"));
        }
    }

    #[test]
    fn parquet_files(damage in damage()) {
        damage.check(parquet::TYPES, &options!("ignore": ["list", "blob"]));
    }

    #[test]
    fn workbooks_and_the_sheets_in_them(damage in damage()) {
        thread_local!(static BOOK: Vec<u8> = workbooks::report());
        BOOK.with(|book| {
            damage.check(book.clone(), &options!());
            damage.judge(&workbooks::edited(book, |xml| damage.apply(xml)), &options!());
        });
    }
}
