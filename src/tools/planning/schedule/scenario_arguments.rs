//! The `what_if` argument of `get_schedule`.

use crate::redmine::name_resolution::NameOrId;
use crate::services::analysis::schedule::ScenarioChangeInput;
use crate::tools::framework::argument_types::{DayCount, NestedObject};
use crate::tools::framework::arguments::arguments;
use crate::util::dates::DateTimeRange;
use crate::util::error::{Result, build_usage_error};

const MAX_SCENARIO_CHANGES: usize = 200;

arguments! {
    struct ScenarioChangeArguments {
        issue_id | id: Option<u64>,
        delay_days | days: Option<DayCount>,
        assigned_to_id | assignee_id: Option<NameOrId>,
        drop: bool,
        user_id: Option<NameOrId>,
        away: Option<DateTimeRange>,
    }
}

/// One item may yield several changes to the same issue.
pub fn parse_scenario_changes(
    items: &[NestedObject<ScenarioChangeArguments>],
) -> Result<Vec<ScenarioChangeInput<'_>>> {
    if items.len() > MAX_SCENARIO_CHANGES {
        return Err(build_usage_error(format!(
            "`what_if` has {} items, but may have {MAX_SCENARIO_CHANGES} at most.",
            items.len()
        )));
    }
    let mut changes = Vec::new();
    for (index, NestedObject(item)) in items.iter().enumerate() {
        let has_issue_change = item.delay_days.is_some() || item.assigned_to_id.is_some() || item.drop;
        match (item.issue_id, &item.user_id, item.away) {
            (Some(issue_id), None, None) if has_issue_change => {
                changes.extend(parse_issue_scenario_changes(issue_id, item)?)
            }
            (None, Some(user), Some(range)) if !has_issue_change => {
                let dates =
                    range.list_dates().map_err(|reason| build_usage_error(format!("`away` {reason}.")))?;
                changes.push(ScenarioChangeInput::Absence { user, dates });
            }
            _ => {
                return Err(build_usage_error(format!(
                    "`what_if[{index}]` must be issue_id with delay_days, assigned_to_id or drop; or user_id with away."
                )));
            }
        }
    }
    Ok(changes)
}

fn parse_issue_scenario_changes(
    issue_id: u64,
    item: &ScenarioChangeArguments,
) -> Result<Vec<ScenarioChangeInput<'_>>> {
    let mut changes = Vec::new();
    if let Some(DayCount(days)) = item.delay_days {
        if days < 0 {
            return Err(build_usage_error(format!(
                "`delay_days` is {days}, but cannot be negative: an issue starts no earlier than planned."
            )));
        }
        changes.push(ScenarioChangeInput::Slip { issue_id, days: days.into() });
    }
    if let Some(assignee) = &item.assigned_to_id {
        changes.push(ScenarioChangeInput::Reassignment { issue_id, assignee });
    }
    if item.drop {
        changes.push(ScenarioChangeInput::Drop { issue_id });
    }
    Ok(changes)
}
