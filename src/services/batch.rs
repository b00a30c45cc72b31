//! Executes the writes of a batch in order, with progress reports, cancellation and the deadline.

use crate::redmine::RedmineClient;
use crate::util::error::{Error, Result};

/// The result of one write of a batch. `None` if the write was not attempted.
pub type WriteResult<T> = Option<Result<T>>;

pub trait WriteBatch {
    type Output;

    const PROGRESS_MESSAGE: &'static str;

    fn count_writes(&self) -> usize;

    /// Returns `None`, without writing, if the write depends on an earlier one that was not stored.
    fn execute_write(
        &mut self,
        redmine: RedmineClient,
        index: usize,
        earlier_results: &[WriteResult<Self::Output>],
    ) -> Result<Option<Self::Output>>;

    /// Whether the remaining writes are skipped after `result`. By default a failure does not stop the batch.
    fn should_stop_after(&self, _result: &WriteResult<Self::Output>) -> bool {
        false
    }
}

/// Returns one result for each write. No write starts after a cancellation or close to the deadline.
pub fn execute_batch<B: WriteBatch>(redmine: RedmineClient, batch: &mut B) -> Vec<WriteResult<B::Output>> {
    let write_count = batch.count_writes();
    redmine.call.add_expected_steps(write_count);
    let mut results = Vec::with_capacity(write_count);
    for index in 0..write_count {
        if !redmine.call.can_start_write() {
            break;
        }
        let result = batch.execute_write(redmine, index, &results);
        results.push(result.map_err(Error::scope_message_to_step).transpose());
        redmine.call.report_progress(B::PROGRESS_MESSAGE);
        if batch.should_stop_after(&results[index]) {
            break;
        }
    }
    results.resize_with(write_count, || None);
    results
}
