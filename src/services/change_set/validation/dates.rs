//! Validates new start dates against `precedes` relations. Redmine rejects a start that violates one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use super::context::ValidationContext;
use crate::config::Settings;
use crate::planning::Calendar;
use crate::redmine::fields::{self as field, IssueField};
use crate::redmine::issues;
use crate::redmine::model::Issue;
use crate::services::change_set::steps::IssueUpdate;
use crate::util::error::{Result, build_validation_error};

pub struct StartDateValidator {
    /// The predecessors that the change set does not affect, by id.
    external_predecessors: BTreeMap<u64, Issue>,
    /// Without holidays, which Redmine ignores.
    calendar: Calendar,
}

impl StartDateValidator {
    /// Fetches the predecessors of the issues that move earlier. A single write needs none, because Redmine rejects
    /// it atomically.
    pub fn new(context: &ValidationContext, settings: &Settings) -> Result<Self> {
        let mut predecessor_ids = BTreeSet::new();
        for update in context.updates_by_id.values() {
            if context.is_strict
                && let Some(start_date) = get_requested_date(update, &field::START_DATE)
                && update.before.start_date.is_none_or(|old_date| start_date < old_date)
            {
                predecessor_ids.extend(
                    update.before.iter_incoming_relations("precedes").map(|relation| relation.issue_id),
                );
            }
        }
        predecessor_ids.retain(|id| !context.issues_by_id.contains_key(id));
        let predecessors =
            issues::fetch_issues_by_id_filter(context.redmine, "issue_id", &Vec::from_iter(predecessor_ids))?;
        Ok(Self {
            external_predecessors: predecessors.into_iter().map(|issue| (issue.id, issue)).collect(),
            calendar: Calendar::new(settings.calendar.working_weekdays, []),
        })
    }

    pub fn validate_start_date(&self, context: &ValidationContext, update: &IssueUpdate) -> Result<()> {
        let Some(start_date) = get_requested_date(update, &field::START_DATE) else { return Ok(()) };
        if Some(start_date) == update.before.start_date {
            return Ok(());
        }
        for relation in update.before.iter_incoming_relations("precedes") {
            let Some(finish_date) = self.get_known_predecessor_finish_date(context, relation.issue_id) else {
                continue;
            };
            let earliest_date =
                self.calendar.add_workdays(finish_date, 1 + i64::from(relation.delay.unwrap_or(0)));
            if start_date < earliest_date {
                return Err(build_validation_error(format!(
                    "It cannot start on {start_date}: it follows #{}, so the earliest `start_date` is {earliest_date}.",
                    relation.issue_id
                )));
            }
        }
        Ok(())
    }

    /// Returns `None` for a predecessor that Redmine may reschedule during the change set.
    fn get_known_predecessor_finish_date(
        &self,
        context: &ValidationContext,
        predecessor_id: u64,
    ) -> Option<Date> {
        if let Some(update) = context.updates_by_id.get(&predecessor_id) {
            return get_requested_date(update, &field::DUE_DATE);
        }
        let predecessor = self.external_predecessors.get(&predecessor_id)?;
        predecessor.due_date.or(predecessor.start_date)
    }
}

fn get_requested_date(update: &IssueUpdate, field: &IssueField) -> Option<Date> {
    update.change.updates.get_value(field)?.as_date()
}
