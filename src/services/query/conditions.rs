//! Resolves the names and ranges of an `IssueQuery` into the filters of an `IssueSearch`.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::coverage::QueryCoverage;
use super::custom_field_filter::resolve_and_add_custom_filter;
use super::request::IssueQuery;
use super::search::IssueSearch;
use super::status::StatusScope;
use super::value_filter::{ValueFilter, is_in_range};
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{ASSIGNEE, AUTHOR, IssueField, PARENT, PROJECT, UPDATED_ON};
use crate::redmine::issues::{self, build_issues_target};
use crate::redmine::model::{Issue, get_optional_id};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{
    ProjectScope, RedmineClient, build_date_range_filter, build_range_filter, csv_export, permissions,
    projects, users,
};
use crate::util::dates::{DateOrTimestamp, DateTimeRange};
use crate::util::error::{Result, build_validation_error};
use crate::util::parallel::run_concurrently;

pub struct SearchConditions {
    pub search: IssueSearch,
    pub coverage: QueryCoverage,
}

struct ConditionsBuilder<'a> {
    redmine: RedmineClient<'a>,
    query: &'a IssueQuery,
    project: Option<u64>,
    search: IssueSearch,
}

impl SearchConditions {
    pub fn new(redmine: RedmineClient, query: &IssueQuery) -> Result<Self> {
        let project = query.resolve_single_project(redmine)?;
        let mut builder = ConditionsBuilder { redmine, query, project, search: IssueSearch::new(project) };
        let (references_result, status) =
            run_concurrently(|| builder.add_reference_filters(), || StatusScope::from_query(redmine, query));
        references_result?;
        let status = status?;
        status.add_to_search(&mut builder.search);
        builder.add_project_filter()?;
        builder.add_date_filters();
        let mut filtered_custom_fields = Vec::new();
        for (name, filter) in &query.custom_fields {
            filtered_custom_fields.push(resolve_and_add_custom_filter(
                redmine,
                &mut builder.search,
                name,
                filter,
                query.clock,
            )?);
        }
        builder.add_parent_filter()?;
        let watchers_hidden_in = builder.add_watcher_filter()?;

        let mut search = builder.search;
        if !query.ids.is_empty() {
            search.restrict_to_ids(query.ids.iter().copied().collect());
        }
        if let Some(saved_query) = name_resolution::resolve_optional_name(
            redmine,
            EntityKind::SavedQuery,
            &query.saved_query,
            &ProjectScope::All,
        )? {
            search.restrict_to_ids(issues::fetch_saved_query_issue_ids(redmine, project, saved_query.id)?);
        }
        if let Some(text) = &query.search_text {
            search.search_and_add_text_filter(redmine, text)?;
        }
        Ok(Self {
            search,
            coverage: QueryCoverage {
                status,
                watchers_hidden_in,
                filtered_custom_fields,
                ..QueryCoverage::default()
            },
        })
    }
}

impl ConditionsBuilder<'_> {
    fn add_reference_filters(&mut self) -> Result<()> {
        let redmine = self.redmine;
        let mut unresolved_filters = Vec::new();
        for &(field, ref filter) in self.query.references.iter().filter(|(_, filter)| !filter.is_empty()) {
            let Some(kind) = field.entity_kind else { continue };
            let is_current_user = kind == EntityKind::User && filter.is_current_user();
            let may_be_ignored = *field == ASSIGNEE && self.project.is_some();
            if is_current_user
                && (!may_be_ignored || issues::is_filter_available(redmine, self.project, field.key)?)
            {
                // Redmine's `me` includes the user's groups, and needs no lookup.
                self.search.add_filter(field.key, "=", &["me"], |issue| {
                    (field.get_value)(issue) != FieldValue::Empty
                });
            } else {
                unresolved_filters.push((field, kind, filter));
            }
        }
        let scope = &ProjectScope::from_optional_root(self.project);
        let resolved_filters = redmine.map_concurrently(&unresolved_filters, |&(field, kind, filter)| {
            let names = filter.resolve_comma_split_names(redmine, kind, scope)?;
            Ok((
                field,
                names.try_flat_map_values(|name| resolve_reference_ids(redmine, field, kind, name, scope))?,
            ))
        })?;
        for (field, ids) in resolved_filters {
            self.search.add_reference_filter(field, ids);
        }
        Ok(())
    }

    /// Filters by several projects. A single project is already the scope of the search.
    fn add_project_filter(&mut self) -> Result<()> {
        if self.project.is_some() {
            return Ok(());
        }
        let filter = &self.query.projects;
        if filter.included.contains(&None) {
            return Err(build_validation_error("Every issue has a project, so `project_id` cannot be none."));
        }
        let ids = ValueFilter {
            included: resolve_project_subtrees(self.redmine, &filter.included)?,
            excluded: resolve_project_subtrees(self.redmine, &filter.excluded)?,
        };
        if ids.included.is_empty() {
            self.search.add_reference_filter(&PROJECT, ids);
        } else {
            let project_ids: BTreeSet<u64> =
                ids.included.iter().filter(|id| !ids.excluded.contains(id)).flatten().copied().collect();
            self.search.restrict_to_projects(project_ids.into_iter().collect());
        }
        Ok(())
    }

    fn add_date_filters(&mut self) {
        for (field, ranges) in &self.query.date_ranges {
            let ranges = ranges.map_values(|range| {
                (range.from.map(DateOrTimestamp::to_date), range.to.map(DateOrTimestamp::to_date))
            });
            let filter = ranges.get_single_value().and_then(|&(from, to)| build_date_range_filter(from, to));
            self.add_range_filter(field, ranges, filter, FieldValue::as_date);
        }
        for (field, ranges) in &self.query.timestamp_ranges {
            self.add_timestamp_filter(field, ranges);
        }
        if let Some(since) = self.query.changed_since {
            // Redmine accepts only one filter per field.
            if self.query.has_field_filter(&UPDATED_ON) {
                let selection = FieldSelection::from_fields(&[&UPDATED_ON]);
                self.search.add_local_filter(selection, move |issue| issue.updated_on >= Some(since));
            } else {
                self.search
                    .add_filter(UPDATED_ON.key, ">=", &[since], move |issue| issue.updated_on >= Some(since));
            }
        }
    }

    fn add_timestamp_filter(&mut self, field: &'static IssueField, ranges: &ValueFilter<DateTimeRange>) {
        // Dates are sent as timestamps, because Redmine would interpret a date in the account's time zone.
        let ranges = ranges.map_values(|range| {
            (
                range.from.map(DateOrTimestamp::to_start_timestamp),
                range.to.map(DateOrTimestamp::to_end_timestamp),
            )
        });
        let mut filter = None;
        if let Some(&(from, to)) = ranges.get_single_value() {
            // Redmine stores fractions of a second but rejects them in a filter,
            // so including all of the last second requires the next second as the bound.
            let upper_bound = to.map(add_one_second);
            filter = build_range_filter(from, upper_bound);
            if let Some(bound) = upper_bound {
                let excess_target =
                    build_issues_target(self.project).with_filter(field.key, "><", &[bound, bound]);
                self.search.add_overcount_check(excess_target);
            }
        }
        self.add_range_filter(field, ranges, filter, FieldValue::as_timestamp);
    }

    fn add_range_filter<T: Ord + Copy + Send + Sync + 'static>(
        &mut self,
        field: &'static IssueField,
        ranges: ValueFilter<(Option<T>, Option<T>)>,
        filter: Option<(&str, Vec<String>)>,
        convert_value: fn(&FieldValue) -> Option<T>,
    ) {
        if ranges.is_empty() {
            return;
        }
        let filter = match ranges.to_redmine_filter() {
            Some((operator @ ("!*" | "*"), _)) => Some((operator, vec![])),
            _ => filter,
        };
        let predicate = build_range_predicate(field, ranges, convert_value);
        match filter {
            Some((operator, values)) if self.search.can_add_filter(field.key, &values) => {
                self.search.add_filter(field.key, operator, &values, predicate)
            }
            _ => self.search.add_local_filter(FieldSelection::from_fields(&[field]), predicate),
        }
    }

    fn add_parent_filter(&mut self) -> Result<()> {
        let parents = &self.query.parents;
        if parents.is_empty() {
            return Ok(());
        }
        match parents.to_redmine_filter() {
            Some(("=", ids)) if let [&id] = ids[..] => {
                let parent_id = require_existing_issue(self.redmine, id)?;
                self.search.add_filter(PARENT.key, "~", &[parent_id], |issue| issue.parent.is_some())
            }
            Some(("*", _)) => self.search.add_unary_filter(PARENT.key, "*", |issue| issue.parent.is_some()),
            Some(("!*", _)) => self.search.add_unary_filter(PARENT.key, "!*", |issue| issue.parent.is_none()),
            _ => {
                let descendants = parents.try_map_values(|&id| {
                    let parent_id = require_existing_issue(self.redmine, id)?;
                    issues::fetch_issue_ids_by_filter(self.redmine, self.project, PARENT.key, "~", parent_id)
                })?;
                self.search.add_local_filter(FieldSelection::from_fields(&[&PARENT]), move |issue| {
                    descendants.matches_value(|ids| {
                        ids.map_or(issue.parent.is_none(), |ids| ids.contains(&issue.id))
                    })
                });
            }
        }
        Ok(())
    }

    /// Returns the names of the projects in which the filtered watchers are hidden from the current user.
    fn add_watcher_filter(&mut self) -> Result<Vec<String>> {
        const VIEW_WATCHERS_PERMISSION: &str = "view_issue_watchers";
        let Self { redmine, project, query, .. } = *self;
        let watchers = &query.watchers;
        if watchers.is_empty() {
            return Ok(vec![]);
        }
        if watchers.iter_values().any(Option::is_none) {
            return Err(build_validation_error(
                "`watcher_id` cannot be none, because Redmine cannot filter by absent watchers. Give a user.",
            ));
        }
        let scope = ProjectScope::from_optional_root(project);
        let ids = watchers.resolve_comma_split_names(redmine, EntityKind::User, &scope)?.try_map_values(
            |name| {
                if name.matches_keyword("me") {
                    return Ok("me".to_owned());
                }
                Ok(name_resolution::resolve_name(redmine, EntityKind::User, name, &scope)?.id.to_string())
            },
        )?;
        match ids.to_redmine_filter() {
            // Rows have no watchers to verify, but this filter is available to every logged-in user.
            Some((operator, values)) if self.search.can_add_filter("watcher_id", &values) => {
                self.search.add_filter("watcher_id", operator, &values, |_| true)
            }
            _ => {
                let watched_ids: ValueFilter<BTreeSet<u64>> = ids.try_map_values(|id| {
                    issues::fetch_issue_ids_by_filter(redmine, project, "watcher_id", "=", id)
                })?;
                self.search.add_local_filter(FieldSelection::default(), move |issue| {
                    watched_ids.matches_value(|ids| ids.is_some_and(|ids| ids.contains(&issue.id)))
                });
            }
        }
        let current_user_id = redmine.fetch_current_user()?.id.to_string();
        if ids.iter_values().flatten().all(|id| id == "me" || *id == current_user_id) {
            return Ok(vec![]);
        }
        // Without the permission, Redmine silently omits the issues that other users watch.
        if let Some(project) = project {
            permissions::require_permission(redmine, project, VIEW_WATCHERS_PERMISSION)?;
        }
        permissions::fetch_project_names_without_role(redmine, project, |role| {
            role.has_permission(VIEW_WATCHERS_PERMISSION)
        })
    }
}

/// Returns the IDs that `name` matches in `field`. A group or `me` can expand to several.
fn resolve_reference_ids(
    redmine: RedmineClient,
    field: &IssueField,
    kind: EntityKind,
    name: &NameOrId,
    scope: &ProjectScope,
) -> Result<Vec<u64>> {
    let id = name_resolution::resolve_name(redmine, kind, name, scope)?.id;
    if *field == AUTHOR {
        return users::fetch_principal_and_member_ids(redmine, id);
    }
    let mut ids = Vec::new();
    if *field == ASSIGNEE && name.matches_keyword("me") {
        ids.extend(fetch_current_user_assignee_ids(redmine, scope.get_project_id())?);
    }
    ids.push(id);
    Ok(ids)
}

/// Only administrators can list a user's groups, but Redmine's `me` filter reveals those that are assignees.
fn fetch_current_user_assignee_ids(redmine: RedmineClient, project: Option<u64>) -> Result<BTreeSet<u64>> {
    // If a project's trackers disable the field, only the cross-project list has the filter.
    let project = if issues::is_filter_available(redmine, project, ASSIGNEE.key)? { project } else { None };
    let target = build_issues_target(project).with_filter(ASSIGNEE.key, "=", &["me"]);
    let selection = FieldSelection::from_fields(&[&ASSIGNEE]);
    let ids = csv_export::issues::scan_issues(redmine, target, &selection, |issue| {
        get_optional_id(&issue.assigned_to)
    })?;
    Ok(ids.into_iter().collect())
}

/// Returns the IDs of the projects in `names` and of their subprojects.
fn resolve_project_subtrees(redmine: RedmineClient, names: &[Option<NameOrId>]) -> Result<Vec<Option<u64>>> {
    let mut ids = Vec::new();
    for name in names.iter().flatten() {
        let id = projects::fetch_project(redmine, name_resolution::resolve_project_id(redmine, name)?)?.id;
        ids.extend(
            projects::fetch_subtree_project_ids(redmine.bypass_cache(), Some(id))?.into_iter().map(Some),
        );
    }
    Ok(ids)
}

/// Redmine returns an empty list for an unknown parent, so its existence is checked separately.
fn require_existing_issue(redmine: RedmineClient, id: u64) -> Result<u64> {
    Ok(issues::fetch_issue(redmine, id, "")?.id)
}

fn add_one_second(timestamp: Timestamp) -> Timestamp {
    Timestamp::from_second(timestamp.as_second() + 1).unwrap_or(timestamp)
}

fn build_range_predicate<T: Ord + Copy>(
    field: &'static IssueField,
    ranges: ValueFilter<(Option<T>, Option<T>)>,
    convert_value: fn(&FieldValue) -> Option<T>,
) -> impl Fn(&Issue) -> bool {
    move |issue| {
        let value = convert_value(&(field.get_value)(issue));
        ranges.matches_value(|range| match range {
            Some(&(from, to)) => is_in_range(value, from, to),
            None => value.is_none(),
        })
    }
}
