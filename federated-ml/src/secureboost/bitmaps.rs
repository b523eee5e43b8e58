//! Sends and combines tables of row bitmaps.

use computing::{Block, Input, Kernel, Table, Task, register};
use dataset::Rows;
use federation::{Link, Message};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::tree::nodes::Bitmap;

const WRONG_SIZE: &str = "row sets of the wrong size";

/// The bitmaps of all blocks, end to end, so that one message holds them.
pub(super) fn join(table: &Table<u64, Bitmap>) -> Result<Bitmap> {
    let blocks = table.blocks().map(|block| Ok(block?.values.clone()));
    Ok(blocks.collect::<Result<Vec<_>>>()?.concat())
}

/// Undoes [`join`], on what `peer` sent for `rows`.
pub(super) fn cut(peer: &str, rows: &Table<u64, Rows>, mut bits: &[u8]) -> Result<Vec<Bitmap>> {
    let block = |len: usize| bits.split_off(..len.div_ceil(8)).map(Vec::from);
    let blocks: Option<_> = rows.block_rows().into_iter().map(block).collect();
    blocks.filter(|_| bits.is_empty()).ok_or_else(|| Error::breach(peer, WRONG_SIZE))
}

/// [`cut`], as a table.
pub(super) fn table(
    peer: &str,
    rows: &Table<u64, Rows>,
    bits: &[u8],
) -> Result<Table<u64, Bitmap>> {
    rows.engine().from_columns(cut(peer, rows, bits)?.into_iter().map(Ok))
}

/// Receives `count` bitmaps, one after the other, for each block of `rows`.
pub(super) fn receive<M: Message>(
    link: &Link<M::To, M::From>,
    rows: &Table<u64, Rows>,
    count: usize,
    unwrap: fn(M) -> Bitmap,
) -> Result<Table<u64, Bitmap>> {
    let table =
        rows.engine().from_columns(link.receive_all().map(|block| Result::Ok(unwrap(block?))))?;
    if !rows.block_rows().into_iter().map(|len| count * len.div_ceil(8)).eq(table.block_rows()) {
        return Err(Error::breach(link.peer(), WRONG_SIZE));
    }
    Ok(table)
}

/// The rows that either bitmap marks.
#[derive(Serialize, Deserialize)]
pub(super) struct Either;
register!(Either, "bitmaps.either");

impl Kernel for Either {
    type Input = (Block<u64, Bitmap>, Block<u64, Bitmap>);
    type Output = Bitmap;

    fn run(&self, _: &Task, (a, b): Input<'_, Self>) -> computing::Result<Bitmap> {
        Ok(a.values.iter().zip(&b.values).map(|(a, b)| a | b).collect())
    }
}

/// Each block's bitmaps of the first table, and then those of the second.
#[derive(Serialize, Deserialize)]
pub(super) struct Append;
register!(Append, "bitmaps.append");

impl Kernel for Append {
    type Input = (Block<u64, Bitmap>, Block<u64, Bitmap>);
    type Output = Bitmap;

    fn run(&self, _: &Task, (a, b): Input<'_, Self>) -> computing::Result<Bitmap> {
        Ok([a.values.as_slice(), &b.values].concat())
    }
}
