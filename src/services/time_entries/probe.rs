//! Has Redmine validate all entries of a timesheet before the first one is stored.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;

use super::validation::ValidatedTimeEntry;
use crate::redmine::RedmineClient;
use crate::redmine::model::get_optional_id;
use crate::redmine::time_entries::{self, InvalidAttribute, TimeEntryChange};
use crate::util::error::{ErrorCategory, Result};

/// Redmine 6 rounds less than half a minute to zero hours, which a site may refuse.
const MIN_NONZERO_HOURS: f64 = 1.0 / 120.0;

struct TimeEntryProbe<'a> {
    entry: &'a ValidatedTimeEntry,
    /// What the earlier entries of the timesheet add to the same user's day. Corrections can make it negative.
    pending_hours: f64,
    /// Whether this is the first entry with its project and activity.
    validates_activity: bool,
}

/// Returns for each entry whether Redmine would accept it after the entries before it.
pub fn probe_entries(redmine: RedmineClient, entries: &[ValidatedTimeEntry]) -> Result<Vec<Result<()>>> {
    let probes = build_probes(redmine, entries)?;
    redmine.call.add_expected_steps(probes.len());
    redmine.map_concurrently(&probes, |probe| {
        let result = probe.send_requests(redmine);
        redmine.call.report_progress("Validating time entries");
        match result {
            // Any other failure is not about this entry, so no further probe is sent.
            Err(error)
                if error.category != ErrorCategory::Validation && !error.is_access_denied_or_not_found() =>
            {
                Err(error)
            }
            result => Ok(result),
        }
    })
}

fn build_probes<'a>(
    redmine: RedmineClient,
    entries: &'a [ValidatedTimeEntry],
) -> Result<Vec<TimeEntryProbe<'a>>> {
    let current_user = redmine.fetch_current_user()?.build_named_ref();
    let mut pending_hours: HashMap<(u64, Date), f64> = HashMap::new();
    let mut activities = HashSet::new();
    let mut probes = Vec::new();
    for entry in entries {
        let result = entry.predict_entry(&current_user);
        let day = (result.user.id, result.spent_on);
        // Redmine does not validate the activity of a correction that leaves it unchanged.
        let sets_activity = entry.existing.as_ref().is_none_or(|old| old.activity.id != result.activity.id);
        probes.push(TimeEntryProbe {
            entry,
            pending_hours: pending_hours.get(&day).copied().unwrap_or(0.0),
            validates_activity: sets_activity
                && activities.insert((result.project.id, get_optional_id(&entry.change.activity))),
        });
        *pending_hours.entry(day).or_default() += result.hours.0;
        if let Some(old) = &entry.existing {
            *pending_hours.entry((old.user.id, old.spent_on)).or_default() -= old.hours.0;
        }
    }
    Ok(probes)
}

impl TimeEntryProbe<'_> {
    fn send_requests(&self, redmine: RedmineClient) -> Result<()> {
        let entry_id = self.entry.get_existing_id();
        let change = &self.entry.change;
        match self.get_cumulative_hours() {
            None => time_entries::validate_entry_with_probe(
                redmine,
                entry_id,
                change,
                InvalidAttribute::Activity,
            )?,
            // Earlier corrections free more hours than this entry adds, so the daily maximum needs no validation.
            Some(hours) if hours < MIN_NONZERO_HOURS => {
                return time_entries::validate_entry_with_probe(
                    redmine,
                    entry_id,
                    change,
                    InvalidAttribute::Hours,
                );
            }
            Some(hours) => {
                let cumulative = TimeEntryChange { hours: Some(hours), ..change.clone() };
                time_entries::validate_entry_with_probe(
                    redmine,
                    entry_id,
                    &cumulative,
                    InvalidAttribute::Activity,
                )
                .map_err(|error| {
                    error.add_detail("hours_with_earlier_entries", (hours * 100.0).round() / 100.0)
                })?;
            }
        }
        if self.validates_activity {
            time_entries::validate_entry_with_probe(redmine, entry_id, change, InvalidAttribute::Hours)?;
        }
        Ok(())
    }

    /// The hours with which Redmine's daily maximum also counts the earlier entries, which are not stored yet.
    /// `None` if the entry is validated with its own hours.
    fn get_cumulative_hours(&self) -> Option<f64> {
        let hours = self.entry.change.hours?;
        // Redmine applies the maximum only to hours that change.
        let is_unchanged = self.entry.existing.as_ref().is_some_and(|old| old.hours.0 == hours);
        if is_unchanged || hours < MIN_NONZERO_HOURS || self.pending_hours == 0.0 {
            return None;
        }
        Some(hours + self.pending_hours)
    }
}
