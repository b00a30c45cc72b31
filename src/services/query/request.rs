//! The filters of an issue query, before their names are resolved.

use jiff::Timestamp;

use super::value_filter::ValueFilter;
use crate::redmine::fields::{FIELDS, IssueField};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, enumerations};
use crate::util::dates::{Clock, DateTimeRange};
use crate::util::error::Result;

/// An empty filter matches every issue.
#[derive(Default)]
pub struct IssueQuery {
    pub projects: ValueFilter<NameOrId>,
    pub statuses: ValueFilter<NameOrId>,
    pub references: Vec<(&'static IssueField, ValueFilter<NameOrId>)>,
    pub watchers: ValueFilter<NameOrId>,
    /// Matches all the descendants of these issues.
    pub parents: ValueFilter<u64>,
    pub date_ranges: Vec<(&'static IssueField, ValueFilter<DateTimeRange>)>,
    pub timestamp_ranges: Vec<(&'static IssueField, ValueFilter<DateTimeRange>)>,
    pub custom_fields: Vec<(NameOrId, ValueFilter<String>)>,
    pub ids: Vec<u64>,
    pub search_text: Option<String>,
    pub saved_query: Option<NameOrId>,
    pub changed_since: Option<Timestamp>,
    /// Resolves relative dates in `custom_fields`.
    pub clock: Clock,
}

impl IssueQuery {
    /// Returns the only project in `projects`, or else the saved query's project, which Redmine needs to find it.
    pub(super) fn resolve_single_project(&self, redmine: RedmineClient) -> Result<Option<u64>> {
        if let Some(name) = &self.saved_query
            && self.projects.is_empty()
        {
            let id = name_resolution::resolve_name_strictly(
                redmine,
                EntityKind::SavedQuery,
                name,
                &ProjectScope::All,
            )?
            .id;
            let queries = enumerations::fetch_saved_queries(redmine)?;
            return Ok(queries.iter().find(|query| query.id == id).and_then(|query| query.project_id));
        }
        self.projects
            .get_single_value()
            .map(|name| name_resolution::resolve_project_id(redmine, name))
            .transpose()
    }

    /// Returns whether `references`, `date_ranges` or `timestamp_ranges` filters on `field`.
    pub(super) fn has_field_filter(&self, field: &IssueField) -> bool {
        let mut ranges = self.date_ranges.iter().chain(&self.timestamp_ranges);
        self.references.iter().any(|(filtered_field, filter)| *filtered_field == field && !filter.is_empty())
            || ranges.any(|(filtered_field, filter)| *filtered_field == field && !filter.is_empty())
    }

    /// Returns whether the assignee or the author must be the current user.
    pub(super) fn is_limited_to_current_user(&self) -> bool {
        self.references
            .iter()
            .any(|(field, filter)| field.entity_kind == Some(EntityKind::User) && filter.is_current_user())
    }

    /// Returns the saved query if there is no other filter, except for a single project.
    pub(super) fn get_standalone_saved_query(&self) -> Option<&NameOrId> {
        let is_standalone = (self.projects.is_empty() || self.projects.get_single_value().is_some())
            && !FIELDS.iter().any(|field| self.has_field_filter(field))
            && self.statuses.is_empty()
            && self.watchers.is_empty()
            && self.parents.is_empty()
            && self.custom_fields.is_empty()
            && self.ids.is_empty()
            && self.search_text.is_none()
            && self.changed_since.is_none();
        if is_standalone { self.saved_query.as_ref() } else { None }
    }
}
