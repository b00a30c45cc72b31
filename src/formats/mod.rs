//! Pure input parsing: bytes or text to a table.

pub mod sheet;
