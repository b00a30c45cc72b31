//! Converts Redmine's issues to the values that `planning` works on.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use crate::config::Settings;
use crate::planning::{Rollup, Task, TaskRelation, TaskRelationKind, TaskState};
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::fields::{DONE_RATIO, DUE_DATE, ESTIMATE, START_DATE, STATUS};
use crate::redmine::model::{Issue, IssueStatus, Relation, format_custom_values, get_optional_id};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient};
use crate::util::error::Result;
use crate::util::parallel::lock_mutex;
use crate::util::text::{normalize_key, truncate_with_ellipsis};

/// Long enough to identify an issue.
const MAX_SUBJECT_BYTES: usize = 120;

/// The name of the default status Rejected in each of Redmine's languages.
const REJECTED_STATUS_NAMES: &str = "Rejected|Abgewiesen|Afgewezen|Afvist|Atmestas|Avslagen|Avvist|Baztertua|Ditolak|E hedhur tej|\
    Elutasított|Hylätty|Noraidīts|Odbaceno|Odbijen|Odbijeno|Odmietnutá|Odmítnutý|Odrzucony|Rebutjat|Rechazada|\
    Reddedildi|Rejeitada|Rejeitado|Rejeté|Respins|Rexeitada|Rifiutato|Rədd etmə|Tagasi lükatud|Từ chối|Zavrnjen|\
    Απορριπτέο|Відмовлено|Одбиена|Одбијено|Отклонена|Отхвърлена|Хүлээж аваагүй|נדחה|ردشده|مرفوض|ยกเลิก|却下|已拒絕|\
    已拒绝|거절";
/// A closed status whose name contains one of these, such as "Closed (duplicate)", counts as dropped.
const DROPPED_STATUS_KEYWORDS: &str = "reject|cancel|wontfix|wontdo|willnotfix|duplicate|abandon|withdrawn|declined|dropped|\
    invalid|obsolete|却下|中止|取消|取り消|取下|取り下|キャンセル|重複|対応しない|対応不要|対応せず|修正しない|見送|破棄";

pub struct TaskGraph {
    pub tasks: Vec<Task>,
    /// The relations whose successor is in `tasks`.
    pub dependencies: Vec<TaskRelation>,
}

/// The fields that every analysis needs. A field that was not selected may be empty in a `Task`.
pub fn get_planning_fields() -> FieldSelection {
    FieldSelection::from_fields(&[&STATUS, &START_DATE, &DUE_DATE, &DONE_RATIO, &ESTIMATE])
}

/// Converts issues to tasks. It classifies each status as open, done or dropped, and records the statuses that occur.
pub struct TaskMapper {
    /// `None` classifies statuses by name.
    dropped_status_ids: Option<HashSet<u64>>,
    seen_statuses: Mutex<BTreeMap<u64, (TaskState, String)>>,
    /// The custom field that fills `Task::points`.
    pub points_field_id: Option<u64>,
}

impl TaskMapper {
    pub fn from_settings(redmine: RedmineClient, settings: &Settings) -> Result<Self> {
        let dropped_status_ids = match &settings.dropped_statuses {
            Some(names) => Some(
                resolve_status_ids(redmine, names)
                    .map_err(|error| error.add_context("planning.droppedStatuses"))?,
            ),
            None => None,
        };
        Ok(Self { dropped_status_ids, seen_statuses: Mutex::default(), points_field_id: None })
    }

    pub fn with_points_field(self, points_field_id: Option<u64>) -> Self {
        Self { points_field_id, ..self }
    }

    /// Unlike `build_task`, this does not record `status` as seen.
    pub fn classify_status(&self, status: &IssueStatus) -> TaskState {
        match status.is_closed {
            _ if self.is_dropped_status(status) => TaskState::Dropped,
            Some(true) => TaskState::Done,
            _ => TaskState::Open,
        }
    }

    pub fn is_dropped_status(&self, status: &IssueStatus) -> bool {
        match &self.dropped_status_ids {
            Some(ids) => ids.contains(&status.id),
            None => status.is_closed == Some(true) && is_dropped_status_name(&status.name),
        }
    }

    fn classify_and_record_status(&self, status: &IssueStatus) -> TaskState {
        // Normalising the status name for each of 50,000 issues would take longer than the analysis.
        lock_mutex(&self.seen_statuses)
            .entry(status.id)
            .or_insert_with(|| (self.classify_status(status), status.name.clone()))
            .0
    }

    pub fn build_task(&self, issue: &Issue) -> Task {
        let points = self
            .points_field_id
            .and_then(|id| format_custom_values(&issue.get_custom_value(id)?.value).first()?.parse().ok());
        Task { state: self.classify_and_record_status(&issue.status), points, ..convert_issue_to_task(issue) }
    }

    pub fn build_external_task(&self, issue: &Issue) -> Task {
        Task { is_external: true, ..self.build_task(issue) }
    }

    pub fn list_seen_dropped_statuses(&self) -> Vec<String> {
        lock_mutex(&self.seen_statuses)
            .values()
            .filter(|(state, _)| *state == TaskState::Dropped)
            .map(|(_, name)| name.clone())
            .collect()
    }
}

fn resolve_status_ids(redmine: RedmineClient, names: &[String]) -> Result<HashSet<u64>> {
    let mut ids = HashSet::new();
    for name in names {
        let name = NameOrId(name.clone());
        ids.insert(
            name_resolution::resolve_name_strictly(redmine, EntityKind::Status, &name, &ProjectScope::All)?
                .id,
        );
    }
    Ok(ids)
}

fn is_dropped_status_name(name: &str) -> bool {
    let name = normalize_key(name).replace(['\'', '’'], "");
    REJECTED_STATUS_NAMES.split('|').any(|word| normalize_key(word) == name)
        || DROPPED_STATUS_KEYWORDS.split('|').any(|word| name.contains(word))
}

pub fn truncate_subject(subject: &str) -> String {
    truncate_with_ellipsis(subject, MAX_SUBJECT_BYTES)
}

/// Every closed issue counts as done. `TaskMapper::build_task` also detects dropped issues.
pub fn convert_issue_to_task(issue: &Issue) -> Task {
    Task {
        id: issue.id,
        subject: truncate_subject(&issue.subject),
        project_id: issue.project.id,
        tracker_id: issue.tracker.id,
        status_id: issue.status.id,
        priority_id: issue.priority.id,
        parent_id: issue.get_parent_id(),
        version_id: get_optional_id(&issue.fixed_version),
        assignee: issue.assigned_to.as_ref().map(|assignee| (assignee.id, assignee.name.clone())),
        start_date: issue.start_date,
        due_date: issue.due_date,
        done_ratio: issue.done_ratio,
        estimated_hours: issue.estimated_hours,
        spent_hours: issue.spent_hours,
        state: if issue.is_closed() { TaskState::Done } else { TaskState::Open },
        points: None,
        is_external: false,
        rollup: Rollup::default(),
    }
}

/// The `precedes` and `blocks` relations whose successor is `issue`.
pub fn list_incoming_dependencies(issue: &Issue) -> Vec<TaskRelation> {
    issue
        .relations
        .iter()
        .filter(|relation| relation.issue_to_id == issue.id)
        .filter_map(convert_relation)
        .collect()
}

fn convert_relation(relation: &Relation) -> Option<TaskRelation> {
    let kind = match relation.relation_type.as_str() {
        "precedes" => TaskRelationKind::Precedes(relation.delay.unwrap_or(0)),
        "blocks" => TaskRelationKind::Blocks,
        _ => return None,
    };
    Some(TaskRelation { predecessor_id: relation.issue_id, successor_id: relation.issue_to_id, kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_dropped_status_name_matches_only_rejection_and_cancellation_names() {
        for name in [
            "Rejected",
            "REJETÉ",
            "Won’t Fix",
            "Closed (duplicate)",
            "Cancelled",
            "ｷｬﾝｾﾙ",
            "終了(対応不要)",
            "Отклонена",
        ] {
            assert!(is_dropped_status_name(name), "{name}");
        }
        assert!(
            !["Closed", "Done", "Validated", "終了", "完了", "Released"]
                .into_iter()
                .any(is_dropped_status_name)
        );
    }
}
