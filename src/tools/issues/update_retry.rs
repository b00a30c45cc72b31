//! Builds the `update_issue` arguments that finish a partially stored batch.

use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Map, Value};

use super::update_arguments::UpdateIssueArguments;
use crate::redmine::fields::{DUE_DATE, START_DATE};
use crate::services::change_set::IssueUpdate;
use crate::util::json::to_json;

const TARGETING_ARGUMENTS: [&str; 5] = ["id", "ids", "updates", "shift_days", "expected_updated_on"];
/// These arguments also apply to the values in `updates`.
const SHARED_BOOLEAN_ARGUMENTS: [&str; 2] = ["private_notes", "allow_shorter"];

/// The dates that `shift_days` computed for an issue.
#[derive(Clone, Copy, Serialize)]
pub struct ShiftTargetDates {
    start_date: Option<Date>,
    due_date: Option<Date>,
}

impl ShiftTargetDates {
    pub fn from_update(update: &IssueUpdate) -> Option<Self> {
        let updates = &update.change.updates;
        Some(Self {
            start_date: updates.get_value(&START_DATE)?.as_date(),
            due_date: updates.get_value(&DUE_DATE)?.as_date(),
        })
    }
}

/// The state of one issue after the batch.
pub struct RetryTarget {
    pub id: u64,
    /// Whether it is certain that nothing was stored.
    pub is_unwritten: bool,
    pub dates: Option<ShiftTargetDates>,
}

/// Returns the call's arguments for the unwritten issues, with explicit dates instead of `shift_days`.
/// An issue that may be partially written gets only its dates, which are idempotent.
pub fn build_retry_arguments(args: &UpdateIssueArguments, targets: &[RetryTarget]) -> Map<String, Value> {
    let mut arguments = args.raw_arguments.0.clone();
    arguments.retain(|name, _| !TARGETING_ARGUMENTS.contains(&name.as_str()));
    let has_shared_values =
        arguments.keys().any(|name| !SHARED_BOOLEAN_ARGUMENTS.contains(&name.as_str()) && name != "dry_run");
    let shared_ids = args.list_ids_for_shared_values();
    let ids: Vec<u64> = targets
        .iter()
        .filter(|target| has_shared_values && target.is_unwritten && shared_ids.contains(&target.id))
        .map(|target| target.id)
        .collect();
    let updates: Vec<Map<String, Value>> = targets
        .iter()
        .map(|target| build_update_item(args, target))
        .filter(|item| !item.is_empty())
        .collect();

    if ids.is_empty() {
        arguments.retain(|name, _| !updates.is_empty() && SHARED_BOOLEAN_ARGUMENTS.contains(&name.as_str()));
    }
    if !updates.iter().chain([&arguments]).any(|values| values.contains_key("notes")) {
        arguments.shift_remove("private_notes");
    }
    // Without `ids`, the shared values apply to every issue in `updates`.
    let are_ids_implied = args.id.is_none() && args.ids.is_empty() && ids.len() == updates.len();
    if !ids.is_empty() && !are_ids_implied {
        arguments.insert("ids".into(), ids.into());
    }
    if !updates.is_empty() {
        arguments.insert("updates".into(), updates.into());
    }
    arguments
}

/// Returns an empty object if `target` needs no item in `updates`.
fn build_update_item(args: &UpdateIssueArguments, target: &RetryTarget) -> Map<String, Value> {
    let mut item = match args.find_update_item(target.id) {
        Some(item) if target.is_unwritten => item.raw_arguments.0.clone(),
        _ => Map::new(),
    };
    if let Value::Object(dates) = to_json(target.dates) {
        item.insert("id".into(), target.id.into());
        item.extend(dates);
    }
    item
}
