//! Detects time entries that are probably mistakes: duplicates, overlong days and future dates.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::validation::ValidatedTimeEntry;
use crate::redmine::RedmineClient;
use crate::redmine::model::get_optional_id;
use crate::redmine::time_entries::{self, TimeEntry};
use crate::util::error::Result;
use crate::util::text::are_texts_equivalent;

/// The id of an entry or activity in a prediction, where Redmine has not assigned one yet.
const UNASSIGNED_ID: u64 = 0;
/// Redmine reports hours with two decimal places.
const HOURS_TOLERANCE: f64 = 0.006;
/// Includes a tolerance for the rounding of several entries.
const MAX_DAILY_HOURS: f64 = 24.05;

/// Compares `entry` with those of `other_entries` that have the same user and date.
pub fn build_warnings(entry: &TimeEntry, other_entries: &[TimeEntry], today: Date) -> Vec<String> {
    let same_day_entries: Vec<&TimeEntry> = other_entries
        .iter()
        .filter(|other| {
            other.user.id == entry.user.id
                && other.spent_on == entry.spent_on
                && !has_same_assigned_id(entry, other)
        })
        .collect();
    let mut warnings = Vec::new();
    if let Some(duplicate) = same_day_entries.iter().find(|other| is_duplicate(entry, other)) {
        warnings.push(match duplicate.id {
            UNASSIGNED_ID => "An earlier one of these entries is the same.".to_owned(),
            id => {
                format!("Entry {id} is the same. If that is a mistake, delete one with entry_id and remove.")
            }
        });
    }
    let total_hours: f64 = same_day_entries.into_iter().chain([entry]).map(|entry| entry.hours.0).sum();
    if total_hours > MAX_DAILY_HOURS {
        warnings.push(format!(
            "That makes {total_hours:.1} hours on {} for {}.",
            entry.spent_on, entry.user.name
        ));
    }
    if entry.spent_on > today {
        warnings.push(format!("{} is still to come.", entry.spent_on));
    }
    warnings
}

/// Returns the warnings that each of `entries` would have if they were stored in order.
pub fn predict_warnings(redmine: RedmineClient, entries: &[ValidatedTimeEntry]) -> Result<Vec<Vec<String>>> {
    let current_user = redmine.fetch_current_user()?.build_named_ref();
    let predictions: Vec<TimeEntry> =
        entries.iter().map(|entry| entry.predict_entry(&current_user)).collect();
    let user_days: BTreeSet<(u64, Date)> =
        predictions.iter().map(|entry| (entry.user.id, entry.spent_on)).collect();
    let mut other_entries = redmine
        .map_concurrently(&Vec::from_iter(user_days), |&(user_id, date)| {
            time_entries::fetch_user_entries_on_date(redmine, Some(user_id), Some(date))
        })?
        .concat();
    let mut warnings = Vec::new();
    for (prediction, entry) in predictions.into_iter().zip(entries) {
        warnings.push(build_warnings(&prediction, &other_entries, entry.today));
        other_entries.retain(|other| !has_same_assigned_id(&prediction, other));
        other_entries.push(prediction);
    }
    Ok(warnings)
}

fn has_same_assigned_id(entry: &TimeEntry, other: &TimeEntry) -> bool {
    other.id != UNASSIGNED_ID && other.id == entry.id
}

fn is_duplicate(entry: &TimeEntry, other: &TimeEntry) -> bool {
    other.project.id == entry.project.id
        && get_optional_id(&other.issue) == get_optional_id(&entry.issue)
        && (entry.activity.id == UNASSIGNED_ID || other.activity.id == entry.activity.id)
        && (other.hours.0 - entry.hours.0).abs() < HOURS_TOLERANCE
        && are_texts_equivalent(&other.comments, &entry.comments)
}
