//! Holds a scan's converted rows, so that the scan handles only indexes and is not generic over the row type.

use std::sync::{Mutex, PoisonError};

use super::parallel::lock_mutex;
use super::sort::reorder_items;

/// Identifies a row in a `RowStore`.
pub type RowIndex = usize;

pub struct RowStore<R>(Mutex<Vec<R>>);

impl<R> RowStore<R> {
    pub fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn insert_row(&self, row: R) -> RowIndex {
        let mut rows = lock_mutex(&self.0);
        rows.push(row);
        rows.len() - 1
    }

    /// Returns the rows at `indexes`, in that order, and drops the others. `indexes` must be distinct.
    pub fn into_selected_rows(self, indexes: &[RowIndex]) -> Vec<R> {
        let mut rows = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        reorder_items(&mut rows, indexes);
        rows.truncate(indexes.len());
        rows.shrink_to_fit();
        rows
    }
}
