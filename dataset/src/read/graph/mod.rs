//! Reading a graph: a folder with a table of nodes and one of edges.
//!
//! Both are read as any other table is. The columns that make them a graph are kept aside as text.

mod aside;
mod divide;
mod edges;
mod nodes;

use std::path::{Path, PathBuf};

use computing::{BLOCK_ROWS, Engine};

pub use self::divide::{Division, divide};
use self::edges::Edges;
use self::nodes::Nodes;
use super::Header;
use super::record::{fault, show};
use crate::graph::{Part, Structure};
use crate::{Dataset, Error, Format, ReadOptions, Result};

const TABLES: [&str; 2] = ["nodes", "edges"];
const ENDINGS: [&str; 6] = ["csv", "csv.gz", "tsv", "tsv.gz", "xlsx", "parquet"];

/// Whether a file with this name can be one of a graph's two.
pub fn is_file_name(name: &str) -> bool {
    TABLES.iter().any(|table| is_named(name, table))
}

fn is_named(name: &str, table: &str) -> bool {
    let name = name.to_lowercase();
    name.split_once('.').is_some_and(|(stem, ending)| stem == table && ENDINGS.contains(&ending))
}

/// The file of nodes and the file of edges.
pub fn files(folder: &Path) -> Result<[PathBuf; 2]> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.file_name().into_string().ok()));
    let mut names = entries.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
    names.sort();
    let [nodes, edges] = TABLES.map(|table| {
        match Vec::from_iter(names.iter().filter(|name| is_named(name, table)))[..] {
            [only] => Ok(folder.join(only)),
            [] => {
                Err(format!("a graph needs nodes.csv and edges.csv, and there is no {table}.csv"))
            }
            [first, second, ..] => Err(format!("there are both {first} and {second}; keep one")),
        }
    });
    Ok([nodes.map_err(Error::Invalid)?, edges.map_err(Error::Invalid)?])
}

/// The names of the nodes' columns.
pub fn header(folder: &Path, options: &ReadOptions) -> Result<Header> {
    let [nodes, _] = files(folder)?;
    within(&nodes, super::header(&nodes, &form(options, nodes::id(options)?)))
}

/// Reads a graph. Its edges and the ids of its nodes must fit in memory.
pub fn read(engine: &Engine, folder: &Path, options: &ReadOptions) -> Result<Dataset> {
    let (Nodes { mut schema, blocks, all, .. }, edges) = parse(folder, options)?;
    schema.notes.extend(edges.schema.notes.iter().map(|note| format!("among the edges, {note}")));
    schema.graph = Some(edges.outline);
    let structure = Structure {
        nodes: engine
            .from_columns(all.chunks(BLOCK_ROWS).map(<[_]>::to_vec).map(Ok::<_, Error>))?,
        edges: engine.from_columns(edges.blocks.into_iter().map(Ok::<_, Error>))?,
        cache: None,
    };
    let rows = engine.from_columns(blocks.into_iter().map(Ok::<_, Error>))?;
    Ok(Dataset { schema, rows, graph: Some(structure) })
}

fn parse(folder: &Path, options: &ReadOptions) -> Result<(Nodes, Edges)> {
    let [node_file, edge_file] = files(folder)?;
    let edge_header = within(&edge_file, edges::header(&edge_file, options))?;
    let mut nodes = within(&node_file, Nodes::read(&node_file, options, &edge_header))?;
    let edges = within(&edge_file, Edges::read(&edge_file, options, &edge_header, &mut nodes))?;
    Ok((nodes, edges))
}

/// The options that say how both files are written.
fn form(options: &ReadOptions, id: Vec<String>) -> ReadOptions {
    ReadOptions {
        id,
        missing: options.missing.clone(),
        encoding: options.encoding.clone(),
        delimiter: options.delimiter,
        decimal: options.decimal,
        format: Some(Format::Csv),
        sheet: options.sheet.clone(),
        ..ReadOptions::default()
    }
}

/// Says which of the two files is at fault.
fn within<T>(file: &Path, result: Result<T>) -> Result<T> {
    result.map_err(|error| match error {
        Error::Line { .. } | Error::Invalid(_) => {
            Error::Invalid(format!("{}: {error}", file.file_name().unwrap_or_default().display()))
        }
        other => other,
    })
}

/// What a cell of the column `split` says. None if it is empty.
fn part(line: u64, cell: &str) -> Result<Option<Part>> {
    let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    Ok(Some(match () {
        () if cell.is_empty() => return Ok(None),
        () if is(&["train", "training"]) => Part::Train,
        () if is(&["val", "valid", "validation"]) => Part::Validation,
        () if is(&["test"]) => Part::Test,
        () if is(&["none", "other"]) => Part::Other,
        () => {
            let problem = format!("the split {} is not train, val, test or none", show(cell));
            return Err(fault(line, problem));
        }
    }))
}
