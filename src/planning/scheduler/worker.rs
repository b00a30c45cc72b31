//! A user's availability projected onto the company's workdays, minus the work that cannot move.

use std::collections::BTreeMap;

use super::job::{JobSize, SchedulingJob, WorkdaySpan};
use crate::planning::calendar::availability::{UserAvailability, convert_hours_to_minutes};
use crate::planning::calendar::interval_set::IntervalSet;
use crate::planning::{Plan, Task};

pub struct Worker {
    pub user_id: u64,
    availability: UserAvailability,
    /// Caches `UserAvailability::list_leave_workday_indexes`.
    leave_days: Vec<i64>,
    /// The minutes per day that are allocated to tasks which do not move.
    fixed_minutes_by_day: BTreeMap<i64, f64>,
    /// The days that no job's span may overlap.
    pub busy_days: IntervalSet,
}

impl Worker {
    pub fn new(plan: &Plan, user_id: Option<u64>) -> Self {
        let availability = plan.team.get_availability(user_id);
        Self {
            user_id: user_id.unwrap_or(0),
            availability: availability.clone(),
            leave_days: availability.list_leave_workday_indexes(plan.get_calendar(), plan.today),
            fixed_minutes_by_day: BTreeMap::new(),
            busy_days: IntervalSet::default(),
        }
    }

    /// Distributes the remaining hours of `task` evenly, as `compute_workload` does.
    /// A day that is at least half full becomes busy. The remainder of any other day stays available.
    pub fn add_fixed_workload(&mut self, plan: &Plan, task: &Task) {
        let Some(hours) = task.get_remaining_hours().filter(|&hours| hours > 0.0) else { return };
        let Some(due) = task.rollup.due_date else { return };
        let minutes = convert_hours_to_minutes(hours);
        let min_duration = self.compute_min_duration(JobSize::Minutes(minutes));
        let calendar = plan.get_calendar();
        let start =
            calendar.get_workday_index(task.rollup.start_date.unwrap_or(plan.today).min(due).max(plan.today));
        if due < plan.today {
            self.busy_days.allocate_units(start, min_duration);
            return;
        }
        let end = (calendar.get_finish_workday_index(due) + 1).max(self.compute_end_day(start, min_duration));
        let daily_minutes = minutes as f64 / self.count_available_days(WorkdaySpan { start, end }) as f64;
        let busy_threshold = self.get_busy_threshold_minutes();
        if daily_minutes >= busy_threshold {
            self.busy_days.insert_interval(start, end);
            return;
        }
        for day in start..end {
            let fixed_minutes = self.fixed_minutes_by_day.entry(day).or_default();
            *fixed_minutes += daily_minutes;
            if *fixed_minutes >= busy_threshold {
                self.busy_days.insert_interval(day, day + 1);
            }
        }
    }

    fn get_busy_threshold_minutes(&self) -> f64 {
        self.availability.get_minutes_per_day() as f64 / 2.0
    }

    /// Returns the duration in days of a job of `size` if the worker has no other work.
    pub fn compute_min_duration(&self, size: JobSize) -> i64 {
        match size {
            JobSize::Minutes(minutes) => self.availability.convert_minutes_to_workdays(minutes).max(1),
            JobSize::Days(days) => days,
        }
    }

    fn count_leave_days_before(&self, day: i64) -> usize {
        self.leave_days.partition_point(|&leave_day| leave_day < day)
    }

    pub fn count_available_days(&self, span: WorkdaySpan) -> i64 {
        let leave_count =
            self.count_leave_days_before(span.end) as i64 - self.count_leave_days_before(span.start) as i64;
        span.end - span.start - leave_count
    }

    /// Returns the exclusive end of `day_count` available days from `start`.
    pub fn compute_end_day(&self, start: i64, day_count: i64) -> i64 {
        let mut end = start + day_count;
        for &leave_day in &self.leave_days[self.count_leave_days_before(start)..] {
            if leave_day >= end {
                break;
            }
            end += 1;
        }
        end
    }

    /// Returns the minutes that are free on every day of `span`. Busy days are ignored.
    pub fn compute_free_minutes_per_day(&self, span: WorkdaySpan) -> f64 {
        let busy_threshold = self.get_busy_threshold_minutes();
        let max_fixed_minutes = self
            .fixed_minutes_by_day
            .range(span.start..span.end)
            .map(|(_, &minutes)| minutes)
            .filter(|&minutes| minutes < busy_threshold)
            .fold(0.0, f64::max);
        self.availability.get_minutes_per_day() as f64 - max_fixed_minutes
    }

    /// Returns the first span for `job` that fits in one gap of `busy_days` and satisfies `min_start` and
    /// `min_end`.
    pub fn find_first_fit(
        &self,
        busy_days: &IntervalSet,
        job: &SchedulingJob,
        min_start: i64,
        min_end: i64,
    ) -> WorkdaySpan {
        let min_duration = self.compute_min_duration(job.size);
        let mut gap_start = busy_days.find_first_free(min_start);
        for (busy_start, busy_end) in busy_days.iter_intervals_from(gap_start) {
            if busy_start - gap_start >= min_duration {
                let span = self.compute_bounded_span(job, gap_start, min_end);
                if span.end <= busy_start {
                    return span;
                }
            }
            gap_start = busy_end;
        }
        self.compute_bounded_span(job, gap_start, min_end)
    }

    /// Postpones the span of `job` from `min_start` until its end is at least `min_end`.
    fn compute_bounded_span(&self, job: &SchedulingJob, min_start: i64, min_end: i64) -> WorkdaySpan {
        let mut span = self.compute_job_span(job, min_start);
        while span.end < min_end {
            span = self.compute_job_span(job, span.start + min_end - span.end);
        }
        span
    }

    fn compute_job_span(&self, job: &SchedulingJob, min_start: i64) -> WorkdaySpan {
        let start = self.compute_end_day(min_start, 1) - 1;
        let end = self.compute_end_day(start, self.compute_min_duration(job.size)).max(job.earliest_end);
        let mut span = WorkdaySpan { start, end };
        while let JobSize::Minutes(minutes) = job.size {
            let required_days =
                (minutes as f64 / self.compute_free_minutes_per_day(span) - 1e-9).ceil() as i64;
            if required_days <= self.count_available_days(span) {
                break;
            }
            span.end = self.compute_end_day(start, required_days);
        }
        span
    }
}
