//! Builds the history of one issue by undoing its journals, newest first.

use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::Value;

use crate::planning::history::{IssueHistory, StatusChange};
use crate::planning::{Task, TaskState};
use crate::redmine::fields::{IssueField, PARENT, PROJECT, START_DATE, STATUS};
use crate::redmine::model::{Issue, JournalDetail, NamedRef, format_custom_values};
use crate::services::project_data::tasks::{TaskMapper, truncate_subject};
use crate::util::dates::to_local_date;
use crate::util::sort::IndirectSort;

/// Redmine saves an issue and its journal separately, so their timestamps may differ.
const MAX_JOURNAL_LAG_SECONDS: i64 = 2;

type TimedDetail<'a> = (Timestamp, &'a JournalDetail);

pub struct IssueHistoryBuilder<'a> {
    pub task_mapper: &'a TaskMapper,
    pub states_by_status_id: HashMap<u64, TaskState>,
    pub user_names: HashMap<u64, String>,
    /// An issue counts as absent while it was in another project. `None` stands for all projects.
    pub project_ids: Option<HashSet<u64>>,
    pub default_status_by_tracker: &'a HashMap<u64, u64>,
    /// The issues whose journals were fetched.
    pub issues_by_id: HashMap<u64, &'a Issue>,
    /// States that ended on or before this date are not stored.
    pub first_date: Date,
}

impl<'a> IssueHistoryBuilder<'a> {
    pub fn build_issue_history(&self, issue: &Issue) -> IssueHistory {
        let created_at = issue.created_on.unwrap_or(Timestamp::UNIX_EPOCH);
        let updated_at = issue.updated_on.unwrap_or(created_at);
        let mut history = IssueHistory {
            created_date: to_local_date(created_at),
            updated_date: to_local_date(updated_at),
            created_at,
            ..IssueHistory::default()
        };
        // An issue that was imported from another tracker may have a closing time and no journal.
        let unjournaled_closed_at = issue.closed_on.filter(|&closed_at| {
            issue.is_closed() && closed_at > created_at && iter_field_changes(issue, &STATUS).next().is_none()
        });
        let last_journal_at =
            issue.journals.iter().filter_map(|journal| journal.created_on).max().unwrap_or(created_at);
        let last_recorded_at = last_journal_at.max(unjournaled_closed_at.unwrap_or(created_at));
        if updated_at.as_second() > last_recorded_at.as_second() + MAX_JOURNAL_LAG_SECONDS {
            history.unjournaled_change_date = Some(history.updated_date);
        }

        let closing_detail = self.build_closing_detail(issue);
        let mut details: Vec<TimedDetail> = iter_journal_details(issue).collect();
        details.extend(self.list_inherited_project_moves(issue));
        details.extend(unjournaled_closed_at.map(|closed_at| (closed_at, &closing_detail)));
        details.sort_indirectly_by_key(|(changed_at, _)| *changed_at);

        let mut task = self.task_mapper.build_task(issue);
        for (changed_at, detail) in details.into_iter().rev() {
            record_rescheduling_hints(&mut history, to_local_date(changed_at), detail);
            self.undo_change(&mut history, &mut task, changed_at, detail);
        }
        history.previous_states.reverse();
        history.status_changes.reverse();
        history
    }

    fn build_closing_detail(&self, issue: &Issue) -> JournalDetail {
        let default_status_id =
            self.default_status_by_tracker.get(&issue.tracker.id).copied().unwrap_or_default();
        JournalDetail {
            property: "attr".into(),
            name: STATUS.key.into(),
            old_value: default_status_id.into(),
            new_value: issue.status.id.into(),
        }
    }

    /// Redmine moves subtasks to another project with their ancestor, and journals only the ancestor's move.
    fn list_inherited_project_moves(&self, issue: &Issue) -> Vec<TimedDetail<'a>> {
        // Since this time, `issue` has been a descendant of each ancestor visited so far and has not been moved itself.
        let mut attached_at = find_last_change_time(issue, &PROJECT).max(issue.created_on);
        let mut moves = Vec::new();
        let mut child = issue;
        for _ in 0..self.issues_by_id.len() {
            let Some(&parent) = child.get_parent_id().and_then(|id| self.issues_by_id.get(&id)) else {
                break;
            };
            attached_at = attached_at.max(find_last_change_time(child, &PARENT));
            if parent.project.id == issue.project.id {
                moves.extend(
                    iter_field_changes(parent, &PROJECT)
                        .filter(|&(moved_at, _)| Some(moved_at) > attached_at),
                );
            }
            child = parent;
        }
        moves
    }

    /// Reverts `task` to its state before `detail`, and records the change in `history`.
    fn undo_change(
        &self,
        history: &mut IssueHistory,
        task: &mut Task,
        changed_at: Timestamp,
        detail: &JournalDetail,
    ) {
        let date = to_local_date(changed_at);
        let later_task = task.clone();
        self.set_task_field(task, detail, &detail.new_value);
        if *task != later_task {
            // The field was changed again without a journal, at an unknown time after `changed_at`.
            history.unjournaled_change_date =
                history.unjournaled_change_date.max(Some(history.updated_date.max(date)));
        }
        self.set_task_field(task, detail, &detail.old_value);
        if task.status_id != later_task.status_id {
            history.status_changes.push(StatusChange {
                changed_at,
                date,
                old_status_id: task.status_id,
                old_state: task.state,
                new_state: later_task.state,
            });
        }
        if task.parent_id != later_task.parent_id {
            history.last_detached_date = history.last_detached_date.max(Some(date));
        }
        if date > self.first_date && *task != later_task {
            let is_in_scope = self.project_ids.as_ref().is_none_or(|ids| ids.contains(&task.project_id));
            history.previous_states.pop_if(|(state_date, _)| *state_date == date);
            history.previous_states.push((date, if is_in_scope { Some(task.clone()) } else { None }));
        }
    }

    fn set_task_field(&self, task: &mut Task, detail: &JournalDetail, value: &Value) {
        if detail.property == "cf" && detail.name.parse().ok() == self.task_mapper.points_field_id {
            task.points = parse_journal_value(value);
        }
        if detail.property != "attr" {
            return;
        }
        match detail.name.as_str() {
            "project_id" => task.project_id = parse_journal_value(value).unwrap_or_default(),
            "tracker_id" => task.tracker_id = parse_journal_value(value).unwrap_or_default(),
            "subject" => task.subject = truncate_subject(&format_custom_values(value).concat()),
            "parent_id" => task.parent_id = parse_journal_value(value),
            "fixed_version_id" => task.version_id = parse_journal_value(value),
            "start_date" => task.start_date = parse_journal_value(value),
            "due_date" => task.due_date = parse_journal_value(value),
            "done_ratio" => task.done_ratio = parse_journal_value(value).unwrap_or_default(),
            "estimated_hours" => task.estimated_hours = parse_journal_value(value),
            "assigned_to_id" => {
                task.assignee = parse_journal_value(value).map(|id| (id, self.get_user_name(id)))
            }
            "status_id" => {
                task.status_id = parse_journal_value(value).unwrap_or_default();
                task.state = self.states_by_status_id.get(&task.status_id).copied().unwrap_or_default();
            }
            _ => {}
        }
    }

    fn get_user_name(&self, id: u64) -> String {
        self.user_names.get(&id).cloned().unwrap_or_else(|| NamedRef::from_id(id).name)
    }
}

/// Records the changes that help to explain dates which Redmine rescheduled without a journal.
fn record_rescheduling_hints(history: &mut IssueHistory, date: Date, detail: &JournalDetail) {
    if detail.property == "relation" && matches!(detail.name.as_str(), "follows" | "blocked") {
        if let Some(predecessor_id) = parse_journal_value(&detail.new_value) {
            history.added_predecessors.push((date, predecessor_id));
        }
        if parse_journal_value::<u64>(&detail.old_value).is_some() {
            history.last_detached_date = history.last_detached_date.max(Some(date));
        }
    }
    if detail.name == "child_id" {
        history.last_subtask_change_date = history.last_subtask_change_date.max(Some(date));
    }
    if detail.property == "attr" && detail.name == START_DATE.key && history.journaled_start_date.is_none() {
        history.journaled_start_date = parse_journal_value(&detail.new_value);
    }
}

fn iter_journal_details(issue: &Issue) -> impl Iterator<Item = TimedDetail<'_>> {
    issue.journals.iter().flat_map(|journal| {
        let changed_at = journal.created_on.or(issue.created_on).unwrap_or(Timestamp::UNIX_EPOCH);
        journal.details.iter().map(move |detail| (changed_at, detail))
    })
}

pub fn iter_field_changes<'a>(
    issue: &'a Issue,
    field: &'static IssueField,
) -> impl Iterator<Item = TimedDetail<'a>> {
    iter_journal_details(issue).filter(move |(_, detail)| detail.name == field.key)
}

fn find_last_change_time(issue: &Issue, field: &'static IssueField) -> Option<Timestamp> {
    iter_field_changes(issue, field).map(|(changed_at, _)| changed_at).max()
}

pub fn parse_journal_value<T: FromStr>(value: &Value) -> Option<T> {
    format_custom_values(value).first()?.parse().ok()
}
