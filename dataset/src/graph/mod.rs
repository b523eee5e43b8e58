//! Graphs: as users bring them, as compressed rows or columns, and in minibatches.
//!
//! A graph is a [`Dataset`](crate::Dataset) of its nodes' columns, with a [`Structure`].

mod adjacency;
mod clusters;
mod items;
mod negatives;
mod partition;
mod structure;
#[cfg(test)]
mod tests;

pub use self::adjacency::{Adjacency, Graph, Order};
pub use self::clusters::{Cluster, Global, Local};
pub use self::items::{ItemSampler, ItemSet, Items, MiniBatch, Sampler, Seeds};
pub use self::negatives::UniformNegatives;
pub use self::partition::Partition;
pub use self::structure::{Edge, EdgeType, Node, Outline, Part, Structure};
pub use crate::read::graph::{Division, divide, files, header, is_file_name, read};
