//! The values to write to a time entry, and their comparison with a stored entry.

use jiff::civil::Date;
use serde_json::{Value, json};

use crate::redmine::compare::{AttributeUpdates, WriteComparison, build_custom_fields_json};
use crate::redmine::model::{LoggedHours, NamedRef, TimeEntry, get_optional_id};

/// A field that is `None` is not written.
#[derive(Clone, Default, PartialEq)]
pub struct TimeEntryChange {
    pub project_id: Option<u64>,
    pub issue_id: Option<u64>,
    pub user: Option<NamedRef>,
    pub hours: Option<f64>,
    pub activity: Option<NamedRef>,
    pub comments: Option<String>,
    pub spent_on: Option<Date>,
    pub custom_fields: Vec<(NamedRef, Value)>,
}

impl TimeEntryChange {
    pub fn build_attribute_updates(&self) -> AttributeUpdates<TimeEntry> {
        AttributeUpdates::<TimeEntry>::new()
            .with_attribute("project_id", self.project_id, |entry| entry.project.id.into())
            .with_attribute("issue_id", self.issue_id, |entry| get_optional_id(&entry.issue).into())
            .with_attribute("user_id", self.user.clone(), |entry| entry.user.clone().into())
            .with_attribute("hours", self.hours, |entry| entry.hours.0.into())
            .with_attribute("activity_id", self.activity.clone(), |entry| entry.activity.clone().into())
            .with_attribute("comments", self.comments.as_deref(), |entry| entry.comments.as_str().into())
            .with_attribute("spent_on", self.spent_on, |entry| entry.spent_on.into())
    }

    /// Returns `entry` as it would be stored. A new entry has the id 0.
    pub fn apply_to_entry(&self, entry: TimeEntry) -> TimeEntry {
        TimeEntry {
            project: self.project_id.map_or(entry.project, NamedRef::from_id),
            issue: self.issue_id.map(NamedRef::from_id).or(entry.issue),
            user: self.user.clone().unwrap_or(entry.user),
            hours: self.hours.map_or(entry.hours, LoggedHours),
            activity: self.activity.clone().unwrap_or(entry.activity),
            comments: self.comments.clone().unwrap_or(entry.comments),
            spent_on: self.spent_on.unwrap_or(entry.spent_on),
            ..entry
        }
    }

    pub(super) fn build_request_body(&self) -> Value {
        let mut body = self.build_attribute_updates().build_request_body();
        if !self.custom_fields.is_empty() {
            body.insert("custom_fields".into(), build_custom_fields_json(&self.custom_fields));
        }
        json!({"time_entry": body})
    }

    /// Whether this change created `entry`, as opposed to another client's write for the same date.
    pub(super) fn matches_created_entry(&self, entry: &TimeEntry) -> bool {
        self.compare_with_stored(None, entry).is_complete()
            && self.issue_id == get_optional_id(&entry.issue)
            && (self.comments.is_some() || entry.comments.is_empty())
    }

    pub(super) fn compare_with_stored(
        &self,
        original: Option<&TimeEntry>,
        stored: &TimeEntry,
    ) -> WriteComparison {
        let mut comparison = self.build_attribute_updates().compare_with_baseline(original, stored);
        comparison.compare_custom_fields(&self.custom_fields, &stored.custom_fields);
        comparison
    }
}
