//! Reports the changes that Redmine made, or may make, to issues other than the written ones.

use indexmap::IndexMap;
use jiff::civil::Date;
use serde::Serialize;

use super::issue_output::{FieldChangeOutput, build_field_changes};
use crate::services::change_set::side_effects::SideEffect;
use crate::tools::framework::limits::OutputLimits;
use crate::tools::framework::output::{get_count_if_truncated, take_first_items};
use crate::util::error::Result;

const HOLIDAY_RESCHEDULING_NOTE: &str = "Redmine knows no holidays, and has moved work onto some.";

#[derive(Default, Serialize)]
pub struct SideEffectsOutput {
    rescheduled: Vec<RescheduledIssueRow>,
    rescheduled_count: Option<usize>,
    rescheduled_rest: Option<&'static str>,
    rescheduled_unavailable: Option<String>,
    rescheduled_note: Option<&'static str>,
    also_closed: Vec<u64>,
    also_moved: Vec<IssueChangesRow>,
    also_moved_count: Option<usize>,
}

#[derive(Serialize)]
struct RescheduledIssueRow {
    id: u64,
    old_start_date: Option<Date>,
    old_due_date: Option<Date>,
    start_date: Option<Date>,
    due_date: Option<Date>,
    on_holidays: Vec<Date>,
}

/// The field changes of one issue.
#[derive(Serialize)]
pub struct IssueChangesRow {
    pub id: Option<u64>,
    pub changed: IndexMap<String, FieldChangeOutput>,
}

/// The fields that every preview of a write to issues has.
#[derive(Serialize)]
pub struct DryRunMetadata {
    dry_run: bool,
    /// The other issues that Redmine may reschedule or close.
    may_also_change: Vec<u64>,
    may_also_change_count: Option<usize>,
}

impl SideEffectsOutput {
    /// An error in `effects` becomes a notice, because it must not turn a stored write into a failure.
    pub fn new(effects: &Result<Vec<SideEffect>>, limits: OutputLimits) -> Self {
        let effects = match effects {
            Ok(effects) => effects,
            Err(error) => {
                return Self { rescheduled_unavailable: Some(error.message.clone()), ..Self::default() };
            }
        };
        let rescheduled: Vec<&SideEffect> =
            effects.iter().filter(|effect| effect.has_date_change()).collect();
        let moved: Vec<&SideEffect> =
            effects.iter().filter(|effect| !effect.project_move_differences.is_empty()).collect();
        let closed = effects.iter().filter(|effect| effect.current_issue.is_closed() && !effect.was_closed);
        let rescheduled_count = get_count_if_truncated(&rescheduled, limits.max_items);
        let overlaps_holidays = rescheduled.iter().any(|effect| !effect.overlapping_holidays.is_empty());
        Self {
            rescheduled: rescheduled
                .iter()
                .take(limits.max_items)
                .map(|effect| RescheduledIssueRow::new(effect))
                .collect(),
            rescheduled_count,
            rescheduled_rest: rescheduled_count.is_some().then_some("search_issues updated=today"),
            rescheduled_unavailable: None,
            rescheduled_note: overlaps_holidays.then_some(HOLIDAY_RESCHEDULING_NOTE),
            also_closed: closed.map(|effect| effect.current_issue.id).collect(),
            also_moved: moved
                .iter()
                .take(limits.max_items)
                .map(|effect| IssueChangesRow {
                    id: Some(effect.current_issue.id),
                    changed: build_field_changes(&effect.project_move_differences),
                })
                .collect(),
            also_moved_count: get_count_if_truncated(&moved, limits.max_items),
        }
    }
}

impl RescheduledIssueRow {
    fn new(effect: &SideEffect) -> Self {
        let (old_start_date, old_due_date) = effect.old_dates;
        Self {
            id: effect.current_issue.id,
            old_start_date,
            old_due_date,
            start_date: effect.current_issue.start_date,
            due_date: effect.current_issue.due_date,
            on_holidays: effect.overlapping_holidays.clone(),
        }
    }
}

impl DryRunMetadata {
    pub fn new(affected_ids: &[u64]) -> Self {
        let max_count = OutputLimits::DEFAULT.max_items;
        Self {
            dry_run: true,
            may_also_change: take_first_items(affected_ids, max_count).to_vec(),
            may_also_change_count: get_count_if_truncated(affected_ids, max_count),
        }
    }
}
