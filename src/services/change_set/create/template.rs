//! Uses an issue as a template: copies it, its subtasks and the relations among them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use super::copied_values::ValueCopier;
use super::issue_tree::{RELATION_LABEL, SubtaskRequest};
use crate::config::Settings;
use crate::planning::Calendar;
use crate::planning::ParentDateMode;
use crate::redmine::field_value::FieldValue;
use crate::redmine::fields as field;
use crate::redmine::model::{Issue, Relation};
use crate::redmine::{RedmineClient, issues, relations};
use crate::services::batch::WriteResult;
use crate::services::calendar::CompanyCalendar;
use crate::services::change_set::execution::{AppliedChangeSet, StepResult};
use crate::services::change_set::model::ExecutionMode;
use crate::services::change_set::side_effects::{SideEffect, fetch_side_effects};
use crate::services::change_set::steps::{ChangeStep, NewRelation, RelationEndpoint};
use crate::services::change_set::unresolved_fields::UnresolvedFields;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::services::project_data::fetch_issues_parent_date_mode;
use crate::util::error::{Result, build_validation_error};

const MAX_COPIED_SUBTASKS: usize = 100;

pub struct IssueTemplate {
    /// The root issue, then its descendants, each after its parent.
    issues: Vec<Issue>,
}

#[derive(Default)]
pub struct IssueCopy {
    pub values: UnresolvedFields,
    pub subtasks: Vec<SubtaskRequest>,
    pub relations: Vec<NewRelation>,
    /// The values that the target project does not allow, such as "version Beta".
    pub omitted_values: BTreeSet<String>,
    /// `None` if there is no template.
    pub parent_dates: Option<ParentDateMode>,
}

struct DateShift {
    calendar: Calendar,
    workday_count: i64,
}

impl IssueTemplate {
    pub fn fetch_issue_tree(redmine: RedmineClient, id: u64) -> Result<Self> {
        let mut issues = vec![issues::fetch_issue(redmine, id, "relations")?];
        let descendants = issues::fetch_descendants(redmine, &[id], MAX_COPIED_SUBTASKS)?;
        if descendants.len() > MAX_COPIED_SUBTASKS {
            return Err(build_validation_error(format!(
                "`copy_from` #{id} has over {MAX_COPIED_SUBTASKS} subtasks, which is the maximum for one call."
            )));
        }
        issues.extend(descendants);
        Ok(Self { issues })
    }

    pub fn get_project_id(&self) -> u64 {
        self.issues[0].project.id
    }

    /// Status and progress are not copied. A start date is removed from `overrides`, and all dates are shifted so
    /// that the earliest one equals it.
    pub fn build_copy(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        project_id: u64,
        overrides: &mut UnresolvedFields,
    ) -> Result<IssueCopy> {
        let parent_dates = fetch_issues_parent_date_mode(redmine, settings, self.issues.iter())?;
        if overrides.has_field(&field::DUE_DATE) && self.has_derived_dates(&self.issues[0], parent_dates) {
            return Err(build_validation_error(format!(
                "The copy of #{} ends with its last subtask, so it takes no `due_date`. `start_date` shifts all dates.",
                self.issues[0].id
            )));
        }
        let requested_start =
            overrides.resolved.remove_field(&field::START_DATE).and_then(|value| value.as_date());
        let shift = match requested_start {
            Some(start_date) => {
                let calendar = CompanyCalendar::fetch_calendar(redmine, settings).require_calendar()?;
                self.compute_date_shift(calendar, start_date, parent_dates)
            }
            None => None,
        };
        let mut copier = ValueCopier::new(redmine, project_id);
        let mut copy = IssueCopy {
            relations: self.build_relations(project_id),
            parent_dates: Some(parent_dates),
            ..IssueCopy::default()
        };
        for (index, issue) in self.issues.iter().enumerate() {
            let mut values = copier.copy_field_values(issue)?;
            let (start_date, due_date) = match &shift {
                _ if self.has_derived_dates(issue, parent_dates) => (None, None),
                Some(shift) => {
                    shift.calendar.shift_dates(issue.start_date, issue.due_date, shift.workday_count)
                }
                None => (issue.start_date.or(requested_start), issue.due_date),
            };
            // An empty start date is sent explicitly, because Redmine would default it to today.
            values.resolved.set_value(&field::START_DATE, start_date);
            values.resolved.set_optional_value(&field::DUE_DATE, due_date);
            values.resolved.set_value(&field::PRIORITY, issue.priority.clone());
            if index == 0 {
                copy.values = values;
            } else {
                let parent_index =
                    issue.get_parent_id().and_then(|id| self.find_issue_index(id)?.checked_sub(1));
                copy.subtasks.push(SubtaskRequest { values, predecessor_indexes: vec![], parent_index });
            }
        }
        copy.omitted_values = copier.omitted_values;
        Ok(copy)
    }

    fn has_derived_dates(&self, issue: &Issue, parent_dates: ParentDateMode) -> bool {
        parent_dates != ParentDateMode::Independent
            && self.issues.iter().any(|other| other.get_parent_id() == Some(issue.id))
    }

    /// Returns `None` if no issue has a date to shift.
    fn compute_date_shift(
        &self,
        calendar: Calendar,
        start_date: Date,
        parent_dates: ParentDateMode,
    ) -> Option<DateShift> {
        let earliest_index = self
            .issues
            .iter()
            .filter(|issue| !self.has_derived_dates(issue, parent_dates))
            .filter_map(|issue| match issue.start_date {
                Some(date) => Some(calendar.get_workday_index(date)),
                None => issue.due_date.map(|date| calendar.get_finish_workday_index(date)),
            })
            .min()?;
        Some(DateShift { workday_count: calendar.get_workday_index(start_date) - earliest_index, calendar })
    }

    fn find_issue_index(&self, id: u64) -> Option<usize> {
        self.issues.iter().position(|issue| issue.id == id)
    }

    fn build_relations(&self, project_id: u64) -> Vec<NewRelation> {
        self.issues
            .iter()
            .flat_map(|issue| issue.relations.iter().filter(|relation| relation.issue_to_id == issue.id))
            .filter_map(|relation| self.copy_relation(relation, project_id))
            .collect()
    }

    /// Returns `None` for a `copied_to` relation, and for one with an endpoint outside the template.
    fn copy_relation(&self, relation: &Relation, project_id: u64) -> Option<NewRelation> {
        let relation_type = relations::RELATION_TYPES
            .iter()
            .map(|(name, _)| *name)
            .find(|name| *name == relation.relation_type && *name != "copied_to")?;
        Some(NewRelation {
            label: RELATION_LABEL.into(),
            project: project_id,
            relation_type,
            from: RelationEndpoint::Step(self.find_issue_index(relation.issue_id)?),
            to: RelationEndpoint::Step(self.find_issue_index(relation.issue_to_id)?),
            delay: relation.delay,
        })
    }
}

/// A new relation moves its successor to directly after its predecessor, ignoring gaps and holidays, so the dates of
/// the copies are written again. If that update fails validation, the moves remain in `applied.side_effects`.
pub fn write_back_copied_dates(
    redmine: RedmineClient,
    settings: &Settings,
    parent_dates: ParentDateMode,
    applied: &mut AppliedChangeSet,
) {
    let has_rescheduled_issues =
        applied.side_effects.as_ref().is_ok_and(|effects| effects.iter().any(SideEffect::has_date_change));
    let batch = build_date_updates(applied, parent_dates);
    if !has_rescheduled_issues || batch.requests.is_empty() {
        return;
    }
    let Ok(change_set) = batch.build_change_set(redmine, settings) else { return };
    let Ok(change_set) = change_set.validate_steps(redmine, ExecutionMode::Write) else { return };
    applied.side_effects = match change_set.apply_steps(redmine) {
        Ok(restored) if restored.steps.iter().all(|(_, result)| is_stored_completely(result)) => {
            fetch_side_effects(redmine, settings, &applied.existing_affected_issues, &[])
        }
        _ => Err(build_validation_error(
            "Redmine rescheduled the linked copies, and not all of their dates could be restored. Check them.",
        )),
    };
}

fn build_date_updates(applied: &AppliedChangeSet, parent_dates: ParentDateMode) -> UpdateBatch<'static> {
    let parent_step_indexes: BTreeSet<usize> =
        applied.steps.iter().filter_map(|(step, _)| step.get_new_issue()?.parent_step_index).collect();
    let mut requests = BTreeMap::new();
    for (index, (step, result)) in applied.steps.iter().enumerate() {
        if let ChangeStep::Create(new_issue) = step
            && let Some(Ok(result)) = result
            && (parent_dates == ParentDateMode::Independent || !parent_step_indexes.contains(&index))
        {
            let mut request = UpdateIssueRequest::default();
            for field in [&field::START_DATE, &field::DUE_DATE] {
                let date = new_issue.updates.get_value(field).cloned().unwrap_or(FieldValue::Empty);
                request.values.resolved.set_value(field, date);
            }
            requests.insert(result.id, request);
        }
    }
    UpdateBatch { requests, shift_days: None }
}

fn is_stored_completely(result: &WriteResult<StepResult>) -> bool {
    matches!(result, Some(Ok(result)) if result.comparison.is_complete())
}
