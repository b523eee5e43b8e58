//! The flags that say how to read a file, shared by `data add` and `local`.

use dataset::ReadOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files")]
pub(crate) struct ReadFlags {
    /// The id column; repeat it for an id of several columns [default: id]
    #[arg(long, value_name = "COLUMN")]
    id: Vec<String>,
    /// The label column, or '' for none [default: y, if there is one]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The column of row weights
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// A column of margins to start from; repeat it for each class
    #[arg(long, value_name = "COLUMN")]
    base_margin: Vec<String>,
    /// A column to read as categories, even if it holds numbers; may repeat
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
    /// A column to leave out; may repeat
    #[arg(long, value_name = "COLUMN")]
    ignore: Vec<String>,
    /// One more word or number that means a missing value; may repeat
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    missing: Vec<String>,
    /// The text encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The character between cells, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// The decimal mark, `.` or `,` [default: found from the numbers]
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character, or `tab`"),
    }
}

impl From<ReadFlags> for ReadOptions {
    fn from(flags: ReadFlags) -> Self {
        let ReadFlags {
            id,
            label,
            weight,
            base_margin,
            categorical,
            ignore,
            missing,
            encoding,
            delimiter,
            decimal,
        } = flags;
        ReadOptions {
            id,
            label,
            weight,
            base_margin,
            categorical,
            ignore,
            missing,
            encoding,
            delimiter,
            decimal,
        }
    }
}

/// The options as the query of an upload.
pub(crate) fn query(options: &ReadOptions) -> Vec<(&'static str, String)> {
    let ReadOptions {
        id,
        label,
        weight,
        base_margin,
        categorical,
        ignore,
        missing,
        encoding,
        delimiter,
        decimal,
    } = options;
    let (delimiter, decimal) = (delimiter.map(String::from), decimal.map(String::from));
    let lists: [(_, &[String]); _] = [
        ("id", id),
        ("label", label.as_slice()),
        ("weight", weight.as_slice()),
        ("base_margin", base_margin),
        ("categorical", categorical),
        ("ignore", ignore),
        ("missing", missing),
        ("encoding", encoding.as_slice()),
        ("delimiter", delimiter.as_slice()),
        ("decimal", decimal.as_slice()),
    ];
    lists
        .iter()
        .flat_map(|&(key, values)| values.iter().map(move |value| (key, value.clone())))
        .collect()
}
