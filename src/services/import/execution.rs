//! Validates and applies an import as two change sets: the new issues and relations, and then the updates.
//!
//! The updates are computed from a second scan, because a new relation reschedules its successor.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::changes::IssueImport;
use super::table::{IssueRef, IssuesById};
use crate::config::Settings;
use crate::planning::rescheduling;
use crate::redmine::fields::FieldUpdates;
use crate::redmine::model::Issue;
use crate::redmine::relations::CanonicalRelation;
use crate::redmine::{RedmineClient, issues};
use crate::services::change_set::precondition::{DATE_FIELDS, Precondition};
use crate::services::change_set::relations::require_no_conflicting_relation;
use crate::services::change_set::side_effects::SideEffect;
use crate::services::change_set::update::{UpdateBatch, UpdateIssueRequest};
use crate::services::change_set::{ChangeStep, ExecutionMode, StepResult, ValidationErrors};
use crate::services::project_data::fetch_issues_parent_date_mode;
use crate::util::error::{Error, Result};

#[derive(Default)]
pub struct ImportOutcome {
    pub created_count: usize,
    /// The relations and updates that were stored.
    pub other_write_count: usize,
    /// Each with the index of its item, unless it concerns several.
    pub failures: Vec<(Option<usize>, Error)>,
    pub is_interrupted: bool,
    /// The issues that Redmine has rescheduled, and for which the table has no dates.
    pub rescheduled_issues: Vec<SideEffect>,
    /// The reason why `rescheduled_issues` may be incomplete.
    pub side_effects_error: Option<Error>,
}

/// The issues that the updates are conditional on.
struct Baseline {
    /// Each as it was before the import, or as it was created.
    issues: IssuesById,
    /// Whether the values were confirmed before the additions, which may have rescheduled the issues since.
    is_confirmed: bool,
    /// The result of `list_schedule_changing_task_indexes` before the additions.
    moved_tasks: Vec<usize>,
}

impl IssueImport<'_> {
    /// Fails with every error, whether of the table or by Redmine's rules.
    pub fn validate_rows(&self, redmine: RedmineClient, settings: &Settings) -> Result<()> {
        let mut errors = self.table.build_validation_errors();
        errors.extend(self.fetch_row_conflicts(redmine)?);
        let (additions, _) = self.build_issue_and_relation_additions(settings);
        errors.extend(additions.collect_validation_errors(redmine, ExecutionMode::Preview)?);
        errors.extend(self.fetch_relation_conflicts(redmine)?);
        let updates = self.build_updates(&self.existing_issues, &self.existing_issues, &HashSet::new());
        if !updates.requests.is_empty() {
            let change_set = updates.build_change_set(redmine, settings)?;
            errors.extend(change_set.collect_validation_errors(redmine, ExecutionMode::Preview)?);
        }
        errors.into_result()
    }

    /// The scan has only the relations that planning needs, but Redmine allows only one of any type for a pair.
    fn fetch_relation_conflicts(&self, redmine: RedmineClient) -> Result<ValidationErrors> {
        let mut relations = Vec::new();
        for (index, item) in self.table.items.iter().enumerate() {
            for predecessor in self.list_new_predecessors(index) {
                if let IssueRef::Issue(source_id) = self.table.resolve_issue_ref(predecessor.issue)
                    && let Some(target_id) = item.issue_id
                {
                    relations
                        .push((index, CanonicalRelation { source_id, target_id, relation_type: "precedes" }));
                }
            }
        }
        let target_ids: BTreeSet<u64> = relations.iter().map(|(_, relation)| relation.target_id).collect();
        let targets = issues::fetch_issues_by_id_filter(redmine, "issue_id", &Vec::from_iter(target_ids))?;
        let targets: IssuesById = targets.into_iter().map(|issue| (issue.id, issue)).collect();
        let mut errors = ValidationErrors::default();
        for (index, relation) in relations {
            if let Some(target) = targets.get(&relation.target_id) {
                let result = require_no_conflicting_relation(&target.relations, &relation);
                errors.collect_error(&self.format_row_label(index), result);
            }
        }
        Ok(errors)
    }

    /// An error means that nothing was written.
    pub fn apply_changes(&mut self, redmine: RedmineClient, settings: &Settings) -> Result<ImportOutcome> {
        let mut outcome = ImportOutcome::default();
        let mut baseline = Baseline {
            issues: self.existing_issues.clone(),
            is_confirmed: false,
            moved_tasks: self.list_schedule_changing_task_indexes(),
        };
        let (additions, item_indexes) = self.build_issue_and_relation_additions(settings);
        if item_indexes.is_empty() {
            self.apply_updates(redmine, settings, &baseline, baseline.issues.clone(), &mut outcome)?;
            return Ok(outcome);
        }
        self.confirm_baseline(redmine, &mut baseline)?;
        let applied = additions.validate_steps(redmine, ExecutionMode::Write)?.apply_steps(redmine)?;
        for ((step, result), index) in applied.steps.into_iter().zip(item_indexes) {
            let is_creation = matches!(step, ChangeStep::Create(_));
            if is_creation && let Some(Ok(created)) = &result {
                self.table.items[index].issue_id = Some(created.id);
                baseline.issues.extend(created.issue.clone().map(|issue| (issue.id, issue)));
                outcome.created_count += 1;
            }
            if outcome.record_step_result(index, result) && !is_creation {
                outcome.other_write_count += 1;
            }
        }
        if !outcome.is_interrupted
            && outcome.failures.is_empty()
            && let Err(error) = self.rescan_and_apply_updates(redmine, settings, &baseline, &mut outcome)
        {
            outcome.failures.push((None, error));
        }
        Ok(outcome)
    }

    /// Fails if an issue that may be updated after the additions has changed since the scan.
    /// Otherwise it records each `updated_on`, from which later edits can be identified.
    fn confirm_baseline(&self, redmine: RedmineClient, baseline: &mut Baseline) -> Result<()> {
        let affected_tasks = self.find_affected_tasks(baseline);
        let mut preconditions = BTreeMap::new();
        for (index, task_index) in self.task_indexes.iter().enumerate() {
            let Some(issue) = self.find_existing_issue(index) else { continue };
            let mut updates = self.compute_changed_fields(index, issue);
            if affected_tasks.contains(task_index) {
                updates.standard_fields.extend(self.build_final_dates(index).standard_fields);
            }
            if !updates.is_empty() || self.has_changes(index, issue) {
                preconditions.insert(issue.id, Precondition::build_for_updates(issue, &updates));
            }
        }
        let ids: Vec<u64> = preconditions.keys().copied().collect();
        let mut errors = ValidationErrors::default();
        for issue in issues::fetch_issues_by_id_filter(redmine, "issue_id", &ids)? {
            if let Some(precondition) = preconditions.get_mut(&issue.id) {
                errors.collect_error(&format!("#{}", issue.id), precondition.confirm_expected_values(&issue));
            }
            baseline.issues.entry(issue.id).and_modify(|stored| stored.updated_on = issue.updated_on);
        }
        baseline.is_confirmed = true;
        errors.into_result()
    }

    fn find_affected_tasks(&self, baseline: &Baseline) -> HashSet<usize> {
        rescheduling::find_affected_tasks(&self.plan, &baseline.moved_tasks, self.parent_dates)
            .into_iter()
            .collect()
    }

    fn rescan_and_apply_updates(
        &mut self,
        redmine: RedmineClient,
        settings: &Settings,
        baseline: &Baseline,
        outcome: &mut ImportOutcome,
    ) -> Result<()> {
        let current_issues = self.table.fetch_existing_issues(redmine, self.source.project_id)?;
        // The additions may have created the project's first parent, which shows the setting.
        self.parent_dates = fetch_issues_parent_date_mode(redmine, settings, current_issues.values())?;
        self.apply_updates(redmine, settings, baseline, current_issues, outcome)
    }

    fn apply_updates(
        &self,
        redmine: RedmineClient,
        settings: &Settings,
        baseline: &Baseline,
        mut current_issues: IssuesById,
        outcome: &mut ImportOutcome,
    ) -> Result<()> {
        let affected_tasks = self.find_affected_tasks(baseline);
        let mut updates = self.build_updates(&current_issues, &baseline.issues, &affected_tasks);
        if updates.requests.values().any(UpdateIssueRequest::can_affect_dates) {
            self.add_final_dates(&mut updates, &current_issues, &affected_tasks);
        }
        self.add_preconditions(&mut updates, baseline);
        if !updates.requests.is_empty() {
            let change_set = updates.build_change_set(redmine, settings)?;
            let applied = change_set.validate_steps(redmine, ExecutionMode::Write)?.apply_steps(redmine)?;
            let item_indexes = self.table.index_items_by_task_id();
            for (step, result) in applied.steps {
                let Some(id) = step.as_update().map(|update| update.before.id) else { continue };
                if let Some(Ok(StepResult { issue: Some(issue), .. })) = &result {
                    current_issues.insert(id, issue.clone());
                }
                if outcome.record_step_result(item_indexes[&id], result) {
                    outcome.other_write_count += 1;
                }
            }
            match applied.side_effects {
                Ok(effects) => current_issues.extend(
                    effects.into_iter().map(|effect| (effect.current_issue.id, effect.current_issue)),
                ),
                Err(error) => outcome.side_effects_error = Some(error),
            }
        }
        // Dates that the import has written are no side effect.
        for (id, request) in &updates.requests {
            if DATE_FIELDS.iter().any(|field| request.values.has_field(field)) {
                current_issues.remove(id);
            }
        }
        outcome.rescheduled_issues = self.list_rescheduled_issues(current_issues);
        Ok(())
    }

    /// Redmine reschedules successors after each write, so dates that are correct now are written too.
    fn add_final_dates(
        &self,
        updates: &mut UpdateBatch,
        current_issues: &IssuesById,
        affected_tasks: &HashSet<usize>,
    ) {
        for (index, item) in self.table.items.iter().enumerate() {
            if affected_tasks.contains(&self.task_indexes[index])
                && let Some(issue) = item.find_issue(current_issues)
            {
                for (field, date) in self.build_final_dates(index).standard_fields {
                    let request = updates
                        .requests
                        .entry(issue.id)
                        .or_insert_with(|| self.build_update_request(index, FieldUpdates::default()));
                    request.values.resolved.set_value(field, date);
                }
            }
        }
    }

    fn add_preconditions(&self, updates: &mut UpdateBatch, baseline: &Baseline) {
        let task_ids = self.plan.tasks.iter().map(|task| task.id).collect();
        let reschedulable_ids = rescheduling::find_reschedulable_ids(&self.plan, &task_ids);
        for (item, &task_index) in self.table.items.iter().zip(&self.task_indexes) {
            if let Some(issue) = item.find_issue(&baseline.issues)
                && let Some(request) = updates.requests.get_mut(&issue.id)
            {
                let mut precondition = Precondition::build_for_updates(issue, &request.values.resolved);
                precondition.may_be_rescheduled = reschedulable_ids.contains(&self.plan.tasks[task_index].id);
                if baseline.is_confirmed {
                    precondition.confirmed_at = issue.updated_on;
                }
                request.precondition = Some(precondition);
            }
        }
    }

    /// An issue that gets its first subtasks loses its own dates, so it is listed too.
    fn list_rescheduled_issues(&self, mut current_issues: IssuesById) -> Vec<SideEffect> {
        let old_parent_ids: HashSet<u64> =
            self.existing_issues.values().filter_map(Issue::get_parent_id).collect();
        let mut effects = Vec::new();
        for old_issue in self.existing_issues.values().filter(|issue| !old_parent_ids.contains(&issue.id)) {
            let Some(current_issue) = current_issues.remove(&old_issue.id) else { continue };
            effects.push(SideEffect {
                old_dates: (old_issue.start_date, old_issue.due_date),
                was_closed: current_issue.is_closed(),
                current_issue,
                overlapping_holidays: vec![],
                project_move_differences: vec![],
            });
        }
        effects.retain(SideEffect::has_date_change);
        effects
    }
}

impl ImportOutcome {
    /// Returns whether the step was stored in full.
    fn record_step_result(&mut self, item_index: usize, result: Option<Result<StepResult>>) -> bool {
        let Some(result) = result else {
            self.is_interrupted = true;
            return false;
        };
        match result.and_then(|stored| stored.comparison.require_complete(&format!("issue #{}", stored.id))) {
            Ok(()) => true,
            Err(error) => {
                self.failures.push((Some(item_index), error));
                false
            }
        }
    }
}
