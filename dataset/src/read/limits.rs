//! The limits that the manual states.

/// Cells in a row.
pub(super) const COLUMNS: usize = 200_000;
/// Bytes of UTF-8 in a cell.
pub(super) const CELL_BYTES: usize = 1 << 20;
/// Bytes of UTF-8 in a row.
pub(super) const ROW_BYTES: usize = 32 << 20;
/// Rows above the header, not counting blank ones.
pub(super) const TITLE_ROWS: usize = 100;
/// Rows of totals and remarks below the table.
pub(super) const FOOTER_ROWS: usize = 20;
/// Levels in a column of categories.
pub(super) const LEVELS: usize = 100_000;
/// Memory for the levels of all columns, which the schema holds.
pub(super) const LEVEL_BYTES: usize = 128 << 20;
/// A block is closed once it is this large, so that very wide tables also stream.
pub(super) const BLOCK_BYTES: usize = 8 << 20;
