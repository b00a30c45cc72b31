//! Distributes the remaining hours over assignees and weeks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;

use super::selection::TaskSelection;
use super::{Plan, Task};
use crate::util::dates::{add_days, get_week_start};
use crate::util::sort::IndirectSort;

pub struct TeamWorkload<'a> {
    /// In descending order of total hours.
    pub assignee_loads: Vec<AssigneeLoad<'a>>,
    pub unassigned: UnallocatedWork,
    pub undated: UnallocatedWork,
    pub unestimated: UnallocatedWork,
}

/// The load of a user or a group.
pub struct AssigneeLoad<'a> {
    pub assignee_id: u64,
    pub name: &'a str,
    pub weeks: Vec<WeeklyLoad<'a>>,
    /// The hours of tasks without a due date, which are not included in `weeks`.
    pub undated_hours: f64,
}

pub struct WeeklyLoad<'a> {
    /// Always a Monday.
    pub start_date: Date,
    /// The hours of each task in this week.
    pub task_hours: Vec<(&'a Task, f64)>,
    /// `None` for a group whose members are not visible.
    pub capacity_hours: Option<f64>,
}

/// Work that cannot be allocated to a week. A task is counted only under the first reason that applies.
#[derive(Default)]
pub struct UnallocatedWork {
    pub issue_count: usize,
    pub hours: f64,
}

impl UnallocatedWork {
    fn add_task(&mut self, task: &Task) {
        self.issue_count += 1;
        self.hours += task.get_remaining_hours().unwrap_or(0.0);
    }
}

impl<'a> AssigneeLoad<'a> {
    fn new(plan: &Plan, assignee_id: u64, name: &'a str, week_ranges: &[WeekRange]) -> Self {
        let weeks = week_ranges.iter().map(|range| WeeklyLoad {
            start_date: range.monday,
            task_hours: vec![],
            capacity_hours: compute_capacity_hours(plan, assignee_id, range),
        });
        Self { assignee_id, name, weeks: weeks.collect(), undated_hours: 0.0 }
    }

    pub fn sum_hours(&self) -> f64 {
        self.weeks.iter().map(WeeklyLoad::sum_hours).sum()
    }

    /// Returns the first week with the maximum excess over its capacity, if any week is overloaded.
    pub fn find_peak_overload(&self) -> Option<&WeeklyLoad<'a>> {
        self.weeks
            .iter()
            .filter(|week| week.is_overloaded())
            .min_by(|left, right| right.compute_excess_hours().total_cmp(&left.compute_excess_hours()))
    }
}

impl WeeklyLoad<'_> {
    pub fn sum_hours(&self) -> f64 {
        self.task_hours.iter().map(|(_, hours)| hours).sum()
    }

    pub fn is_overloaded(&self) -> bool {
        // A total that rounds to the capacity is not an overload.
        self.compute_excess_hours() > 0.005
    }

    fn compute_excess_hours(&self) -> f64 {
        self.capacity_hours.map_or(0.0, |capacity| self.sum_hours() - capacity)
    }

    fn compute_used_capacity_hours(&self) -> f64 {
        self.sum_hours().min(self.capacity_hours.unwrap_or(0.0))
    }
}

/// The dates of one week that are in the requested period and not in the past.
#[derive(Clone, Copy)]
struct WeekRange {
    monday: Date,
    first_date: Date,
    last_date: Date,
}

/// Each of `extra_assignees` is included in the result even if it has no tasks. `period` is inclusive.
pub fn compute_workload<'a>(
    plan: &'a Plan,
    tasks: impl Iterator<Item = &'a Task>,
    extra_assignees: impl Iterator<Item = (u64, &'a str)>,
    period: (Date, Date),
) -> TeamWorkload<'a> {
    let week_ranges = list_week_ranges(period, plan.today);
    let mut loads: BTreeMap<u64, AssigneeLoad> = BTreeMap::new();
    let mut unassigned = UnallocatedWork::default();
    let mut undated = UnallocatedWork::default();
    let mut unestimated = UnallocatedWork::default();
    for task in tasks.filter(|task| task.is_open() && task.has_direct_work()) {
        match (&task.assignee, task.get_remaining_hours()) {
            (None, _) => unassigned.add_task(task),
            (_, None) => unestimated.add_task(task),
            (Some((id, name)), Some(hours)) => {
                let load =
                    loads.entry(*id).or_insert_with(|| AssigneeLoad::new(plan, *id, name, &week_ranges));
                if let Some(due) = task.rollup.due_date {
                    distribute_task_hours(plan, task, hours, due, &week_ranges, load);
                } else {
                    load.undated_hours += hours;
                    undated.add_task(task);
                }
            }
        }
    }
    for (id, name) in extra_assignees {
        loads.entry(id).or_insert_with(|| AssigneeLoad::new(plan, id, name, &week_ranges));
    }
    subtract_member_load_from_groups(plan, &mut loads);

    let mut loads_with_totals: Vec<(f64, AssigneeLoad)> =
        loads.into_values().map(|load| (load.sum_hours(), load)).collect();
    loads_with_totals.sort_indirectly_by(|left, right| right.0.total_cmp(&left.0));
    let assignee_loads = loads_with_totals.into_iter().map(|(_, load)| load).collect();
    TeamWorkload { assignee_loads, unassigned, undated, unestimated }
}

fn list_week_ranges((first_date, last_date): (Date, Date), today: Date) -> Vec<WeekRange> {
    let mondays = std::iter::successors(Some(get_week_start(first_date)), |&monday| {
        Some(add_days(monday, 7)).filter(|&next_monday| next_monday > monday && next_monday <= last_date)
    });
    mondays
        .map(|monday| WeekRange {
            monday,
            first_date: monday.max(first_date).max(today),
            last_date: add_days(monday, 6).min(last_date),
        })
        .collect()
}

fn compute_capacity_hours(plan: &Plan, assignee_id: u64, range: &WeekRange) -> Option<f64> {
    if plan.team.is_locked(assignee_id) {
        return Some(0.0);
    }
    plan.team
        .list_active_user_ids(assignee_id)
        .into_iter()
        .map(|id| {
            plan.team.get_availability(Some(id)).compute_capacity_hours(range.first_date, range.last_date)
        })
        .reduce(|total, hours| total + hours)
}

/// Distributes `hours` evenly over the assignee's workdays until `due`.
/// If no workday remains, they are allocated to the next workday.
fn distribute_task_hours<'a>(
    plan: &Plan,
    task: &'a Task,
    hours: f64,
    due: Date,
    week_ranges: &[WeekRange],
    load: &mut AssigneeLoad<'a>,
) {
    let start = task.rollup.start_date.unwrap_or(plan.today).min(due).max(plan.today);
    let user_calendar = &plan.team.get_availability(Some(load.assignee_id)).calendar;
    let calendar =
        if user_calendar.count_workdays(start, due) > 0 { user_calendar } else { plan.get_calendar() };
    let end = due.max(calendar.compute_finish_date(start, 1));
    let hours_per_day = hours / calendar.count_workdays(start, end).max(1) as f64;
    let first_week_index = week_ranges.partition_point(|range| range.last_date < start);
    for (range, week) in week_ranges.iter().zip(&mut load.weeks).skip(first_week_index) {
        if range.first_date > end {
            break;
        }
        let workday_count = calendar.count_workdays(start.max(range.first_date), end.min(range.last_date));
        let week_hours = hours_per_day * workday_count as f64;
        if week_hours > 0.0 {
            week.task_hours.push((task, week_hours));
        }
    }
}

fn subtract_member_load_from_groups(plan: &Plan, loads: &mut BTreeMap<u64, AssigneeLoad>) {
    let used_hours_by_assignee: HashMap<u64, Vec<f64>> = loads
        .iter()
        .map(|(&id, load)| (id, load.weeks.iter().map(WeeklyLoad::compute_used_capacity_hours).collect()))
        .collect();
    for group_load in loads.values_mut().filter(|load| plan.team.is_group(load.assignee_id)) {
        for member_id in plan.team.list_active_user_ids(group_load.assignee_id) {
            let Some(used_hours) = used_hours_by_assignee.get(&member_id) else { continue };
            for (week, hours) in group_load.weeks.iter_mut().zip(used_hours) {
                week.capacity_hours = week.capacity_hours.map(|capacity| capacity - hours);
            }
        }
    }
}

/// Returns the names of the assignees in `selection` who have an overloaded week before its planned finish.
/// The load includes `external_tasks`, which are their tasks in other projects.
pub fn list_overloaded_assignees<'a>(
    selection: &TaskSelection<'a>,
    external_tasks: &'a [Task],
) -> Vec<&'a str> {
    let plan = selection.plan;
    let assignee_ids: BTreeSet<u64> =
        selection.iter_tasks().filter(|task| task.is_open()).filter_map(Task::get_assignee_id).collect();
    let tasks =
        plan.tasks.iter().chain(external_tasks.iter().filter(|task| plan.get_task(task.id).is_none()));
    let period = (plan.today, selection.compute_planned_finish().unwrap_or(plan.today).max(plan.today));
    compute_workload(plan, tasks, std::iter::empty(), period)
        .assignee_loads
        .iter()
        .filter(|load| assignee_ids.contains(&load.assignee_id) && load.find_peak_overload().is_some())
        .map(|load| load.name)
        .collect()
}
