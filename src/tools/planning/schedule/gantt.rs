//! The `gantt` view of `get_schedule`.

use std::collections::HashSet;

use serde::Serialize;

use super::metadata::ScheduleMetadata;
use crate::planning::analysis::PlanAnalysis;
use crate::render::mermaid::MermaidGantt;
use crate::tools::framework::output::{
    ToolOutput, fit_to_budget, get_byte_budget, get_count_if_truncated, take_first_items,
};
use crate::util::call_context::CallContext;
use crate::util::sort::IndirectSort;

const MAX_GANTT_BARS: usize = 40;
const MAX_GANTT_MILESTONES: usize = 10;

#[derive(Serialize)]
struct GanttOutput<'a> {
    mermaid: String,
    #[serde(rename = "issues_shown")]
    bar_count: usize,
    dated_issues: usize,
    critical_path_count: Option<usize>,
    milestones_count: Option<usize>,
    more: Option<&'static str>,
    #[serde(flatten)]
    metadata: &'a ScheduleMetadata<'a>,
}

/// Selects the critical path first, then the other open issues by ascending slack, then closed issues.
pub fn build_gantt_output(
    call: &CallContext,
    title: &str,
    analysis: &PlanAnalysis,
    metadata: &ScheduleMetadata,
) -> ToolOutput {
    let critical_path = analysis.get_critical_path();
    let critical_ids: HashSet<u64> = critical_path.iter().map(|task| task.id).collect();
    let noncritical_tasks =
        analysis.list_tasks_by_slack(|task| task.get_span().is_some() && !critical_ids.contains(&task.id));
    let milestones = analysis.list_milestones_by_urgency();
    let dated_issues = critical_path.len() + noncritical_tasks.len();
    fit_to_budget(get_byte_budget(call), MAX_GANTT_BARS, |max_bars| {
        let mut noncritical_tasks =
            take_first_items(&noncritical_tasks, max_bars.saturating_sub(critical_path.len())).to_vec();
        noncritical_tasks.sort_indirectly_by_key(|task| task.get_span());
        let displayed_milestones =
            take_first_items(&milestones, MAX_GANTT_MILESTONES).iter().map(|status| status.milestone);
        let chart = MermaidGantt {
            title,
            today: analysis.get_plan().today,
            critical_tasks: take_first_items(&critical_path, max_bars).to_vec(),
            noncritical_tasks,
            milestones: displayed_milestones
                .map(|milestone| (milestone.name.as_str(), milestone.date))
                .collect(),
        };
        ToolOutput::serialize_pruned(GanttOutput {
            mermaid: chart.to_mermaid(),
            bar_count: max_bars.min(dated_issues),
            dated_issues,
            critical_path_count: get_count_if_truncated(&critical_path, max_bars),
            milestones_count: get_count_if_truncated(&milestones, MAX_GANTT_MILESTONES),
            more: (dated_issues > max_bars)
                .then_some("view=issues has every issue; version_id and parent_id narrow the chart"),
            metadata,
        })
    })
}
