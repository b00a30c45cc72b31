//! Reconstructs a plan on the past dates of an analysis.

use super::relations::load_relation_events;
use crate::planning::Plan;
use crate::planning::history::PlanHistory;
use crate::planning::history::baseline::BaselinePlan;
use crate::redmine::RedmineClient;
use crate::services::project_data::analysis_dates::AnalysisDates;
use crate::util::error::Result;
use crate::util::sort::IndirectSort;

#[derive(Default)]
pub struct ReconstructedPlans {
    pub past_plan: Option<Plan>,
    pub baseline: Option<BaselinePlan>,
    pub uncertain_ids: Option<Vec<u64>>,
}

/// Also loads the relation events into `history`, which only a reconstructed plan needs.
pub fn load_relations_and_reconstruct_plans(
    redmine: RedmineClient,
    current_plan: &Plan,
    history: &mut PlanHistory,
    dates: AnalysisDates,
) -> Result<ReconstructedPlans> {
    let Some(range) = dates.get_history_range() else { return Ok(ReconstructedPlans::default()) };
    load_relation_events(redmine, current_plan, history, range)?;
    let baseline = dates.baseline.map(|date| BaselinePlan {
        plan: history.reconstruct_plan(current_plan, date),
        unchanged_status_ids: history.find_ids_with_unchanged_state(date),
    });
    let past_plan =
        if dates.is_past { Some(history.reconstruct_plan(current_plan, dates.today)) } else { None };

    let plans = baseline.iter().map(|baseline| &baseline.plan).chain(&past_plan);
    let mut uncertain_ids: Vec<u64> =
        plans.flat_map(|plan| history.find_possibly_unjournaled_issue_ids(current_plan, plan)).collect();
    uncertain_ids.sort_indirectly();
    uncertain_ids.dedup();
    Ok(ReconstructedPlans { past_plan, baseline, uncertain_ids: Some(uncertain_ids) })
}
