//! Builds the change set that updates one or more issues, in an order that Redmine accepts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::model::ChangeSet;
use super::precondition::Precondition;
use super::side_effects::{AffectedIssues, fetch_downstream_issues, fetch_duplicates};
use super::steps::{ChangeStep, FetchedIssue, IssueChange, IssueUpdate};
use super::successors::PendingSuccessors;
use super::unresolved_fields::{UnresolvedFields, resolve_custom_field, resolve_users};
use super::validation::status;
use super::validation_errors::ValidationErrors;
use crate::config::Settings;
use crate::planning::rescheduling::{self, TaskDates, WriteEffects};
use crate::planning::{Calendar, Plan, TaskRelation, TaskRelationKind, Team};
use crate::redmine::attachments::LocalFile;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields::{self as field, FieldAccess, FieldUpdates, IssueField};
use crate::redmine::issue_writes::NewNote;
use crate::redmine::model::Issue;
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, issues};
use crate::services::calendar::CompanyCalendar;
use crate::services::project_data::{convert_issue_to_task, list_incoming_dependencies};
use crate::util::error::{Error, Result, build_usage_error, build_validation_error};
use crate::util::text::edits::TextEdit;
use crate::util::text::normalize_text;
use crate::util::text::truncation_check::TruncationLimits;

/// The requested changes of one issue, before name resolution.
#[derive(Clone, Default)]
pub struct UpdateIssueRequest<'a> {
    /// Replaces the issue id in error messages.
    pub label: Option<String>,
    pub values: UnresolvedFields,
    pub target_project: Option<NameOrId>,
    pub fields_to_clear: Vec<&'a str>,
    pub edits: &'a [TextEdit],
    pub note: Option<NewNote>,
    pub expected_updated_on: Option<Timestamp>,
    /// For values that were computed from stored ones.
    pub precondition: Option<Precondition>,
    pub add_watchers: &'a [NameOrId],
    pub remove_watchers: &'a [NameOrId],
    pub files: &'a [LocalFile],
    /// Set if the caller may have read a truncated description.
    pub truncation: Option<TruncationLimits>,
}

pub struct UpdateBatch<'a> {
    pub requests: BTreeMap<u64, UpdateIssueRequest<'a>>,
    /// The working days by which all issues move, with their subtasks.
    pub shift_days: Option<i64>,
}

impl<'a> UpdateBatch<'a> {
    pub fn build_change_set(&self, redmine: RedmineClient, settings: &'a Settings) -> Result<ChangeSet<'a>> {
        let (mut single_issue, mut affected_issues) = self.fetch_issues(redmine)?;
        let plan = self.build_plan(redmine, settings, &affected_issues)?;
        let requested_ids: Vec<u64> = self.requests.keys().copied().collect();
        let shifted_dates = match self.shift_days {
            Some(days) => rescheduling::validate_and_compute_shifted_dates(&plan, &requested_ids, days)?,
            None => BTreeMap::new(),
        };
        let ids: BTreeSet<u64> = requested_ids.iter().chain(shifted_dates.keys()).copied().collect();
        let reschedulable_ids = rescheduling::find_reschedulable_ids(&plan, &ids);
        let mut effects = WriteEffects { changes_dates: self.can_affect_dates(), ..WriteEffects::default() };
        let mut updates = BTreeMap::new();
        let mut preconditions = BTreeMap::new();
        let mut errors = ValidationErrors::default();
        for &id in &ids {
            let label = self.requests.get(&id).and_then(|request| request.label.clone());
            let error_label = match &label {
                Some(label) => label.clone(),
                None if ids.len() > 1 => format!("#{id}"),
                None => String::new(),
            };
            let fetched = single_issue
                .take_if(|fetched| fetched.issue.id == id)
                .or_else(|| affected_issues.before.get(&id).cloned().map(FetchedIssue::from_list_row));
            let Some(fetched) = fetched else {
                errors.add_error(error_label, issues::build_issue_not_found_error(id));
                continue;
            };
            let change =
                self.resolve_and_validate_issue_change(redmine, &fetched.issue, shifted_dates.get(&id));
            let Some(mut change) = errors.collect_error(&error_label, change) else { continue };
            if let Some(precondition) = &mut change.precondition
                && effects.changes_dates
            {
                precondition.may_be_rescheduled |= reschedulable_ids.contains(&id);
                preconditions.insert(id, precondition.clone());
            }
            if change.updates.has_field(&field::STATUS) {
                let is_closing = status::is_target_status_closed(redmine, &change.updates)?;
                effects.closes_issues |= is_closing;
                effects.reopens_issues |= !is_closing;
            }
            let has_related_issues = fetched.issue.parent.is_some()
                || !fetched.issue.relations.is_empty()
                || plan.iter_subtask_indexes(id).next().is_some();
            let update = IssueUpdate {
                label,
                before: fetched.issue.clone(),
                fetched,
                change,
                depends_on_earlier_steps: false,
                may_be_rescheduled: effects.changes_dates && ids.len() > 1 && has_related_issues,
            };
            updates.insert(id, update);
        }
        let write_order = rescheduling::compute_write_order(&plan, &ids, effects);
        let successors = PendingSuccessors::new(plan, preconditions, &ids, &affected_issues);
        if effects.closes_issues {
            let issues: Vec<&Issue> = updates.values().map(|update| &update.before).collect();
            affected_issues.add_issues(fetch_duplicates(redmine, &issues)?);
        }
        let steps = write_order.into_iter().filter_map(|id| updates.remove(&id));
        Ok(ChangeSet {
            steps: steps.map(|update| ChangeStep::Update(Box::new(update))).collect(),
            affected_issues,
            successors,
            validation_errors: errors,
            settings,
            watermark: None,
            stops_on_failure: false,
        })
    }

    fn can_affect_dates(&self) -> bool {
        self.shift_days.is_some() || self.requests.values().any(UpdateIssueRequest::can_affect_dates)
    }

    /// Returns the complete issue if there is only one request, and all issues that the updates can affect.
    fn fetch_issues(&self, redmine: RedmineClient) -> Result<(Option<FetchedIssue>, AffectedIssues)> {
        let mut unfetched_ids: Vec<u64> = self
            .requests
            .values()
            .filter_map(|request| request.values.resolved.get_id(&field::PARENT))
            .collect();
        let mut single_issue = None;
        if self.requests.len() == 1
            && let Some((&id, request)) = self.requests.first_key_value()
        {
            let mut options = request.build_unresolved_change().get_fetch_options();
            options.includes_lock_version |= self.shift_days.is_some();
            single_issue = Some(FetchedIssue::fetch_issue(redmine, id, options)?);
        } else {
            unfetched_ids.extend(self.requests.keys());
        }
        let fetched_issues: Vec<&Issue> = single_issue.iter().map(|fetched| &fetched.issue).collect();
        let affected_issues = if self.can_affect_dates() {
            fetch_downstream_issues(redmine, &fetched_issues, &unfetched_ids)?
        } else {
            let other_issues = issues::fetch_issues_by_id_filter(redmine, "issue_id", &unfetched_ids)?;
            AffectedIssues::from_issues(fetched_issues.into_iter().cloned().chain(other_issues).collect())
        };
        Ok((single_issue, affected_issues))
    }

    fn build_plan(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        affected_issues: &AffectedIssues,
    ) -> Result<Plan> {
        let calendar = match self.shift_days {
            Some(_) => CompanyCalendar::fetch_calendar(redmine, settings).require_calendar()?,
            None => Calendar::new(settings.calendar.working_weekdays, []),
        };
        let mut tasks = Vec::new();
        let mut relations = Vec::new();
        for issue in affected_issues.before.values() {
            tasks.push(convert_issue_to_task(issue));
            relations.extend(list_incoming_dependencies(issue));
            relations.extend(convert_duplicates_to_blockers(issue));
        }
        let team = Team::new(calendar, settings.calendar.hours_per_day);
        Ok(Plan::new(tasks, relations, team, settings.clock.get_today()))
    }

    /// A subtask that only moves with its parent has no request, and gets only `shifted_dates`.
    fn resolve_and_validate_issue_change(
        &self,
        redmine: RedmineClient,
        issue: &Issue,
        shifted_dates: Option<&TaskDates>,
    ) -> Result<IssueChange<'a>> {
        let mut change = match self.requests.get(&issue.id) {
            Some(request) => request.resolve_change(redmine, issue)?,
            None => IssueChange::default(),
        };
        if let Some(shifted_dates) = shifted_dates {
            let mut dates = FieldUpdates::default();
            dates.set_value(&field::START_DATE, shifted_dates.start_date);
            dates.set_value(&field::DUE_DATE, shifted_dates.due_date);
            change.precondition = Some(Precondition::build_for_updates(issue, &dates));
            change.updates.standard_fields.extend(dates.standard_fields);
        }
        if let Some(precondition) = &mut change.precondition
            && precondition.confirmed_at.is_none()
        {
            precondition.confirm_expected_values(issue)?;
        }
        if self.shift_days.is_none()
            && change.updates.is_empty()
            && change.edits.is_empty()
            && change.list_non_field_changes().is_empty()
        {
            return Err(build_usage_error(
                "There is nothing to change. Give a field or `notes`; to empty a field, use `clear`.",
            ));
        }
        Ok(change)
    }
}

/// A duplicate is closed first. Otherwise Redmine would close it with a copy of the note, which it would then get twice.
fn convert_duplicates_to_blockers(issue: &Issue) -> impl Iterator<Item = TaskRelation> {
    issue.iter_incoming_relations("duplicates").map(|relation| TaskRelation {
        predecessor_id: relation.issue_id,
        successor_id: relation.issue_to_id,
        kind: TaskRelationKind::Blocks,
    })
}

impl<'a> UpdateIssueRequest<'a> {
    /// Whether it can make Redmine reschedule other issues.
    pub fn can_affect_dates(&self) -> bool {
        self.target_project.is_some()
            || [&field::START_DATE, &field::DUE_DATE, &field::PARENT]
                .into_iter()
                .any(|field| self.writes_field(field))
    }

    fn writes_field(&self, field: &IssueField) -> bool {
        self.values.has_field(field)
            || self.fields_to_clear.iter().any(|name| IssueField::find_by_name(name) == Some(field))
    }

    fn build_unresolved_change(&self) -> IssueChange<'a> {
        IssueChange {
            edits: self.edits,
            note: self.note.clone(),
            files: self.files,
            expected_updated_on: self.expected_updated_on,
            precondition: self.precondition.clone(),
            ..IssueChange::default()
        }
    }

    /// Names are resolved in the project that `issue` will belong to.
    fn resolve_change(&self, redmine: RedmineClient, issue: &Issue) -> Result<IssueChange<'a>> {
        let target_project = name_resolution::resolve_optional_name(
            redmine,
            EntityKind::Project,
            &self.target_project,
            &ProjectScope::All,
        )?;
        let project_id = target_project.as_ref().map_or(issue.project.id, |project| project.id);
        let mut updates = self.values.resolve_fields(redmine, project_id, Some(issue))?;
        updates.set_optional_value(&field::PROJECT, target_project);
        if let Some(limits) = self.truncation
            && let Some(text) = updates.get_value(&field::DESCRIPTION).and_then(FieldValue::as_text)
        {
            limits.require_untruncated_text(
                &format!("The description of #{}", issue.id),
                &issue.description,
                text,
            )?;
        }
        for name in &self.fields_to_clear {
            self.clear_field(redmine, &mut updates, name, project_id, issue)?;
        }
        Ok(IssueChange {
            updates,
            add_watchers: resolve_users(redmine, self.add_watchers, project_id)?,
            remove_watchers: resolve_users(redmine, self.remove_watchers, project_id)?,
            ..self.build_unresolved_change()
        })
    }

    fn clear_field(
        &self,
        redmine: RedmineClient,
        updates: &mut FieldUpdates,
        name: &str,
        project_id: u64,
        issue: &Issue,
    ) -> Result<()> {
        // A custom field that is named "Due" is not the due date.
        let is_custom =
            issue.custom_fields.iter().any(|custom| normalize_text(&custom.name) == normalize_text(name));
        let standard_field = IssueField::find_by_name(name)
            .filter(|field| field.access != FieldAccess::ReadOnly && (!is_custom || field.name == name));
        let Some(field) = standard_field else {
            let custom_field = resolve_custom_field(redmine, name, project_id, &issue.custom_fields)
                .map_err(|error| {
                    error.add_context("`clear`").add_detail("clearable", list_clearable_fields())
                })?;
            if updates.custom_fields.iter().any(|(field, _)| field.id == custom_field.id) {
                return Err(build_set_and_cleared_error(name));
            }
            updates.custom_fields.push((custom_field, serde_json::Value::Null));
            return Ok(());
        };
        let is_edited = *field == field::DESCRIPTION && !self.edits.is_empty();
        if is_edited || updates.get_value(field).is_some_and(|value| *value != FieldValue::Empty) {
            return Err(build_set_and_cleared_error(name));
        }
        if field.access == FieldAccess::Required {
            let message = format!("`clear` names {}, which cannot be empty.", field.name);
            return Err(build_validation_error(message).add_detail("clearable", list_clearable_fields()));
        }
        updates.set_value(field, FieldValue::Empty);
        Ok(())
    }
}

fn list_clearable_fields() -> Vec<&'static str> {
    IssueField::iter_writable_fields()
        .filter(|field| field.access == FieldAccess::Optional)
        .map(|field| field.name)
        .collect()
}

fn build_set_and_cleared_error(name: &str) -> Error {
    build_usage_error(format!("{name} is both set and in `clear`."))
}
