//! Scoring with trees whose splits belong to several parties, in one message from each host.
//!
//! For each row and each of its splits, a host says whether the row goes left, unless one of its
//! own splits higher up keeps the row from getting there. That is the set of leaves still possible.
//! The guest so learns the outcome of host splits off the row's path too. A host learns nothing.

use std::collections::BTreeMap;

use computing::{Block, Input, Kernel, Table, Task, register};
use dataset::Rows;
use federation::{Guest, Host, message};
use serde::{Deserialize, Serialize};

use super::bitmaps;
use super::model::{GuestModel, GuestTree, HostTree, Node};
use crate::context::Context;
use crate::error::Result;
use crate::frame::Margins;
use crate::inputs::Binding;
use crate::model::damaged;
use crate::tree::nodes::{Bitmap, bit, bitmap};
use crate::tree::rule::Test;
use crate::tree::{NodeId, ROOT, child};

/// For one block of rows, a bitmap for each of the host's splits, by tree and node.
#[derive(Serialize, Deserialize)]
struct Outcomes(Bitmap);
message!(Outcomes: Host => Guest);

/// The margins of `rows` before the first tree.
pub(super) fn start(model: &GuestModel, rows: &Table<u64, Rows>) -> Result<Table<u64, Margins>> {
    Ok(rows.map_values(Start(model.base.clone()))?)
}

/// Adds whole rounds of trees to `margins`.
pub(super) fn guest(
    cx: &Context,
    trees: &[GuestTree],
    table: &Binding,
    rows: &Table<u64, Rows>,
    margins: &Table<u64, Margins>,
) -> Result<Table<u64, Margins>> {
    // The guest answers for its own splits as a host would, and all answers are then read alike.
    let own = |tree: &GuestTree| -> HostTree {
        let own = |(&id, node): (&NodeId, &Node)| match node {
            Node::Own { split, .. } => Some((id, split.clone())),
            _ => None,
        };
        tree.iter().filter_map(own).collect()
    };
    let mut outcomes =
        rows.map_blocks(Answer::new(&trees.iter().map(own).collect::<Vec<_>>(), table))?;

    let hosts = cx.hosts();
    let mut turns = vec![BTreeMap::new(); trees.len()];
    let mut owned = vec![Vec::new(); 1 + hosts.len()];
    for (index, tree) in trees.iter().enumerate() {
        for (&id, node) in tree {
            match *node {
                Node::Leaf(value) => drop(turns[index].insert(id, Turn::Leaf(value))),
                Node::Own { .. } => owned[0].push((index, id)),
                Node::Hosted { host, .. } => {
                    owned[1..]
                        .get_mut(host)
                        .ok_or_else(|| damaged("it names an unknown host"))?
                        .push((index, id));
                }
            }
        }
    }
    for (place, &(index, id)) in owned.iter().flatten().enumerate() {
        turns[index].insert(id, Turn::Ask(place));
    }
    for (host, splits) in hosts.iter().zip(&owned[1..]) {
        let theirs = bitmaps::receive(host, rows, splits.len(), |Outcomes(bits)| bits)?;
        outcomes = outcomes.zip(&theirs).map_blocks(bitmaps::Append)?;
    }
    Ok(margins.zip(&outcomes).map_values(Walk(turns))?)
}

pub(super) fn host(
    cx: &Context,
    trees: &[HostTree],
    table: &Binding,
    rows: &Table<u64, Rows>,
) -> Result<()> {
    cx.guest().send_all(rows.stream(Answer::new(trees, table)).map(|bits| Ok(Outcomes(bits?))))
}

#[derive(Serialize, Deserialize)]
struct Start(Vec<f64>);
register!(Start, "secureboost.start");

impl Kernel for Start {
    type Input = Block<u64, Rows>;
    type Output = Margins;

    fn run(&self, _: &Task, rows: Input<'_, Self>) -> computing::Result<Margins> {
        let given = rows.values.matrix.base_margins().map(<[f64]>::to_vec);
        Ok(Margins {
            width: self.0.len(),
            values: given.unwrap_or_else(|| self.0.repeat(rows.keys.len())),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Answer(Vec<BTreeMap<NodeId, Test>>);
register!(Answer, "secureboost.answer");

impl Answer {
    fn new(trees: &[HostTree], table: &Binding) -> Self {
        Self(
            trees
                .iter()
                .map(|tree| tree.iter().map(|(&id, split)| (id, split.on(table))).collect())
                .collect(),
        )
    }
}

impl Kernel for Answer {
    type Input = Block<u64, Rows>;
    type Output = Bitmap;

    fn run(&self, task: &Task, rows: Input<'_, Self>) -> computing::Result<Bitmap> {
        let matrix = &rows.values.matrix;
        let mut all = Bitmap::new();
        for tree in &self.0 {
            task.check()?;
            let left: BTreeMap<NodeId, Bitmap> = tree
                .iter()
                .map(|(&id, test)| (id, bitmap(matrix.rows(), |row| test.goes_left(matrix, row))))
                .collect();
            for (&id, bits) in &left {
                let mut bits = bits.clone();
                for step in (0..id.ilog2()).map(|up| id >> up) {
                    let Some(above) = left.get(&(step / 2)) else { continue };
                    let flip = if step == child(step / 2, true) { 0 } else { u8::MAX };
                    bits.iter_mut().zip(above).for_each(|(bits, above)| *bits &= above ^ flip);
                }
                all.append(&mut bits);
            }
        }
        Ok(all)
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Turn {
    Leaf(f64),
    /// Follow the bitmap at this place among the outcomes.
    Ask(usize),
}

#[derive(Serialize, Deserialize)]
struct Walk(Vec<BTreeMap<NodeId, Turn>>);
register!(Walk, "secureboost.walk");

impl Kernel for Walk {
    type Input = (Block<u64, Margins>, Block<u64, Bitmap>);
    type Output = Margins;

    fn run(&self, task: &Task, (margins, outcomes): Input<'_, Self>) -> computing::Result<Margins> {
        let (stride, mut margins) = (margins.keys.len().div_ceil(8), margins.values.clone());
        for (index, tree) in self.0.iter().enumerate() {
            task.check()?;
            for (row, values) in margins.values.chunks_mut(margins.width).enumerate() {
                let mut node = ROOT;
                values[index % values.len()] += loop {
                    match tree[&node] {
                        Turn::Leaf(value) => break value,
                        Turn::Ask(place) => {
                            node = child(node, bit(&outcomes.values[place * stride..], row))
                        }
                    }
                };
            }
        }
        Ok(margins)
    }
}
