//! The parts of an output that are derived from a project's history.

use jiff::civil::Date;
use serde::Serialize;

use super::rows::TaskRow;
use crate::planning::Task;
use crate::planning::history::baseline::{BaselineComparison, TaskSlip, sum_estimated_hours};
use crate::tools::framework::output::{get_count_if_truncated, take_first_items};
use crate::util::json::RoundedNumber;

const MAX_LISTED_UNCERTAIN_IDS: usize = 20;
pub const DELETED_ISSUES_NOTE: &str = "Issues that were deleted or moved away since leave no trace.";

/// The limitations of a plan that was reconstructed from journals.
#[derive(Clone, Serialize)]
pub struct HistoryCaveatsOutput<'a> {
    note: String,
    /// The issues that changed without a journal, so that their past dates are estimates.
    unknown: &'a [u64],
    unknown_count: Option<usize>,
}

impl<'a> HistoryCaveatsOutput<'a> {
    pub fn new(uncertain_ids: &'a [u64]) -> Self {
        let uncertainty_note = if uncertain_ids.is_empty() {
            ""
        } else {
            " Those under unknown may have moved without a journal, so their dates are estimates."
        };
        Self {
            note: format!(
                "Rebuilt from journals. {DELETED_ISSUES_NOTE} Version dates are today's; removed links are missing.{uncertainty_note}"
            ),
            unknown: take_first_items(uncertain_ids, MAX_LISTED_UNCERTAIN_IDS),
            unknown_count: get_count_if_truncated(uncertain_ids, MAX_LISTED_UNCERTAIN_IDS),
        }
    }
}

#[derive(Serialize)]
pub struct BaselineSummary<'a> {
    date: Date,
    planned_finish: Option<Date>,
    slip_days: Option<i64>,
    progress: RoundedNumber,
    finished: TaskGroupSummary<'a>,
    added: TaskGroupSummary<'a>,
    dropped: TaskGroupSummary<'a>,
    moved_out: Option<TaskGroupSummary<'a>>,
    reopened: Option<TaskGroupSummary<'a>>,
    due_removed: Option<TaskGroupSummary<'a>>,
    slipped: SlippageSummary<'a>,
}

#[derive(Serialize)]
struct TaskGroupSummary<'a> {
    count: usize,
    hours: RoundedNumber,
    worst: Vec<TaskRow<'a>>,
}

#[derive(Serialize)]
pub struct SlippageSummary<'a> {
    count: usize,
    days: i64,
    worst: Vec<SlippedTaskRow<'a>>,
}

#[derive(Serialize)]
pub struct SlippedTaskRow<'a> {
    #[serde(flatten)]
    task: TaskRow<'a>,
    old_due_date: Date,
    days: i64,
}

impl<'a> BaselineSummary<'a> {
    pub fn new(baseline: &BaselineComparison<'a>, max_rows: usize) -> Self {
        Self {
            date: baseline.baseline_plan.today,
            planned_finish: baseline.planned_finish,
            slip_days: baseline.slip_days,
            progress: RoundedNumber(baseline.progress_percent),
            finished: TaskGroupSummary::new(&baseline.finished, 0),
            added: TaskGroupSummary::new(&baseline.added, max_rows),
            dropped: TaskGroupSummary::new(&baseline.dropped, max_rows),
            moved_out: TaskGroupSummary::from_nonempty(&baseline.moved_out, max_rows),
            reopened: TaskGroupSummary::from_nonempty(&baseline.reopened, max_rows),
            due_removed: TaskGroupSummary::from_nonempty(&baseline.due_date_removed, max_rows),
            slipped: SlippageSummary::new(&baseline.slipped, max_rows),
        }
    }
}

impl<'a> TaskGroupSummary<'a> {
    fn new(tasks: &[&'a Task], max_rows: usize) -> Self {
        Self {
            count: tasks.len(),
            hours: RoundedNumber(sum_estimated_hours(tasks)),
            worst: take_first_items(tasks, max_rows)
                .iter()
                .copied()
                .map(TaskRow::build_estimate_row)
                .collect(),
        }
    }

    fn from_nonempty(tasks: &[&'a Task], max_rows: usize) -> Option<Self> {
        if tasks.is_empty() { None } else { Some(Self::new(tasks, max_rows)) }
    }
}

impl<'a> SlippageSummary<'a> {
    pub fn new(slips: &[TaskSlip<'a>], max_rows: usize) -> Self {
        let worst = take_first_items(slips, max_rows).iter().copied().map(SlippedTaskRow::new).collect();
        Self { count: slips.len(), days: slips.iter().map(|slip| slip.slip_days).sum(), worst }
    }
}

impl<'a> SlippedTaskRow<'a> {
    pub fn new(TaskSlip { task, old_due_date, slip_days }: TaskSlip<'a>) -> Self {
        Self { task: TaskRow::build_due_date_row(task), old_due_date, days: slip_days }
    }
}
