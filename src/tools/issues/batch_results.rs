//! Reports the outcome of each write of a batch, so that one failure hides no other result.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::services::batch::WriteResult;
use crate::tools::framework::limits::{OutputLimits, fit_limits_to_budget};
use crate::tools::framework::output::{ToolOutput, get_byte_budget};
use crate::util::call_context::CallContext;
use crate::util::error::{Error, ErrorCategory, Result, WriteState, build_validation_error};
use crate::util::json::to_json;
use crate::util::text::truncate_with_ellipsis;

/// The size of an error output without its message and details.
const ERROR_OVERHEAD_BYTES: usize = 215;
const MAX_CAUSE_BYTES: usize = 500;

/// One write of a batch. `K` and `S` are flattened into its output row.
pub struct BatchItemResult<K, S> {
    /// The id of the record, or the index of the write in the request.
    pub key: u64,
    /// The output fields that identify the write.
    pub key_fields: K,
    /// The output fields that describe the stored values.
    pub result: WriteResult<S>,
    /// The errors after the one in `result`.
    pub additional_errors: Vec<Error>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum BatchWriteOutcome {
    Stored,
    PartlyStored,
    Failed,
    Unknown,
    NotAttempted,
}

#[derive(Serialize)]
pub struct OutcomeRow<'a, K, S> {
    #[serde(flatten)]
    key_fields: &'a K,
    outcome: BatchWriteOutcome,
    #[serde(flatten)]
    stored_fields: Option<&'a S>,
    error: Option<String>,
    further_errors: Vec<String>,
    details: Option<Map<String, Value>>,
}

#[derive(Serialize)]
struct BatchErrorDetails<'a> {
    #[serde(flatten)]
    extra_details: Value,
    applied: Vec<u64>,
    not_applied: Vec<u64>,
    unknown: Vec<u64>,
    not_attempted: Vec<u64>,
    results: Vec<OutcomeRow<'a, Value, Value>>,
}

impl<K, S> BatchItemResult<K, S> {
    pub fn build_outcome_row(&self, limits: OutputLimits) -> OutcomeRow<'_, K, S> {
        let error = self.get_error();
        OutcomeRow {
            key_fields: &self.key_fields,
            outcome: self.get_outcome(),
            stored_fields: match &self.result {
                Some(Ok(stored_fields)) if limits.includes_changes => Some(stored_fields),
                _ => None,
            },
            error: error.map(|error| truncate_with_ellipsis(&error.message, limits.max_error_bytes)),
            further_errors: self
                .additional_errors
                .iter()
                .map(|error| truncate_with_ellipsis(&error.message, limits.max_error_bytes))
                .collect(),
            details: if limits.includes_error_details { error.map(Error::build_details) } else { None },
        }
    }

    fn get_outcome(&self) -> BatchWriteOutcome {
        match &self.result {
            None => BatchWriteOutcome::NotAttempted,
            Some(Ok(_)) => BatchWriteOutcome::Stored,
            Some(Err(_)) if self.additional_errors.iter().any(Error::is_outcome_unknown) => {
                BatchWriteOutcome::Unknown
            }
            Some(Err(error)) => match error.write_state {
                WriteState::NotWritten => BatchWriteOutcome::Failed,
                WriteState::Partial => BatchWriteOutcome::PartlyStored,
                WriteState::Unknown => BatchWriteOutcome::Unknown,
            },
        }
    }

    fn get_error(&self) -> Option<&Error> {
        self.result.as_ref()?.as_ref().err()
    }
}

impl<K: Serialize, S: Serialize> BatchItemResult<K, S> {
    fn erase_types(&self) -> BatchItemResult<Value, Value> {
        BatchItemResult {
            key: self.key,
            key_fields: to_json(&self.key_fields),
            result: self.result.as_ref().map(|result| result.as_ref().map(to_json).map_err(Error::clone)),
            additional_errors: self.additional_errors.clone(),
        }
    }
}

pub fn build_outcome_rows<K, S>(
    writes: &[BatchItemResult<K, S>],
    limits: OutputLimits,
) -> Vec<OutcomeRow<'_, K, S>> {
    if !limits.includes_outcomes {
        return vec![];
    }
    writes.iter().map(|write| write.build_outcome_row(limits)).collect()
}

/// Fails unless every write was stored completely. The fields that `build_details` returns are added to the error's
/// details, and are not truncated further.
pub fn require_all_writes_stored<K: Serialize, S: Serialize, D: Serialize>(
    call: &CallContext,
    writes: &[BatchItemResult<K, S>],
    advice: &str,
    build_details: impl Fn(OutputLimits) -> D,
) -> Result<()> {
    if writes.iter().all(|write| write.get_outcome() == BatchWriteOutcome::Stored) {
        return Ok(());
    }
    let writes: Vec<_> = writes.iter().map(BatchItemResult::erase_types).collect();
    Err(build_batch_error(call, &writes, advice, &|limits| to_json(build_details(limits))))
}

/// Not generic, so that the binary contains it once.
fn build_batch_error(
    call: &CallContext,
    writes: &[BatchItemResult<Value, Value>],
    advice: &str,
    build_details: &dyn Fn(OutputLimits) -> Value,
) -> Error {
    let stored_keys = list_keys(writes, &[BatchWriteOutcome::Stored]);
    let unknown_keys = list_keys(writes, &[BatchWriteOutcome::Unknown]);
    let cause = writes.iter().find_map(BatchItemResult::get_error);
    let cause_text = match cause {
        Some(error) => truncate_with_ellipsis(&error.message, MAX_CAUSE_BYTES),
        None if call.is_interrupted() => "the call was interrupted.".into(),
        None => "the call ran out of time.".into(),
    };
    let message = format!(
        "Only {} of {} writes were stored in full; details says which. {advice} First cause: {cause_text}",
        stored_keys.len(),
        writes.len(),
    );
    let max_details_bytes = get_byte_budget(call).map(|bytes| bytes - message.len() - ERROR_OVERHEAD_BYTES);
    let details = fit_limits_to_budget(max_details_bytes, |limits| {
        ToolOutput::serialize_pruned(BatchErrorDetails {
            extra_details: build_details(limits),
            applied: stored_keys.clone(),
            not_applied: list_keys(writes, &[BatchWriteOutcome::Failed, BatchWriteOutcome::PartlyStored]),
            unknown: unknown_keys.clone(),
            not_attempted: list_keys(writes, &[BatchWriteOutcome::NotAttempted]),
            results: build_outcome_rows(writes, limits),
        })
    });
    let error = match cause {
        None => ErrorCategory::Timeout.build_error(message),
        Some(cause) if stored_keys.is_empty() => cause.category.build_error(message).with_code(cause.code),
        Some(cause) if cause.category == ErrorCategory::Conflict => {
            ErrorCategory::Conflict.build_error(message)
        }
        Some(_) => build_validation_error(message),
    };
    let error = error.with_details(details.into_json());
    if unknown_keys.is_empty() { error } else { error.set_write_state(WriteState::Unknown) }
}

fn list_keys(writes: &[BatchItemResult<Value, Value>], outcomes: &[BatchWriteOutcome]) -> Vec<u64> {
    writes.iter().filter(|write| outcomes.contains(&write.get_outcome())).map(|write| write.key).collect()
}
