//! `get_portfolio`.

use std::cmp::Reverse;

use jiff::civil::Date;
use serde::Serialize;

use super::baseline_output::{HistoryCaveatsOutput, SlippageSummary};
use super::missing_data::MissingDataOutput;
use super::rows::omit_zero_count;
use crate::planning::project_health::compute_total_delay_workdays;
use crate::redmine::name_resolution::NameOrId;
use crate::services::analysis::portfolio;
use crate::services::project_data::{AnalysisDates, LoadedProject};
use crate::tools::ToolContext;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::output::{ToolOutput, build_list_output};
use crate::util::error::Result;
use crate::util::json::RoundedNumber;
use crate::util::paging::PageParams;
use crate::util::sort::IndirectSort;

const MAX_LISTED_SLIPPED_TASKS: usize = 1;

arguments! {
    struct GetPortfolioArguments {
        /// Default my projects
        project_id | project_ids: Vec<NameOrId>,
        /// A past date to compare with
        baseline: Option<Date>,
        today: Option<Date>,
        ..page: PageParams,
    }
}

#[derive(Default, Serialize)]
struct PortfolioRow<'a> {
    id: Option<u64>,
    name: &'a str,
    error: Option<&'a str>,
    progress: Option<RoundedNumber>,
    planned_finish: Option<Date>,
    forecast_end_date: Option<Date>,
    late_days: Option<i64>,
    slip_days: Option<i64>,
    spi: Option<RoundedNumber>,
    cpi: Option<RoundedNumber>,
    overdue: Option<usize>,
    unscheduled: Option<usize>,
    next_milestone: Option<NextMilestoneOutput<'a>>,
    due_removed: Option<usize>,
    slipped: Option<SlippageSummary<'a>>,
    unavailable: Option<MissingDataOutput<'a>>,
    #[serde(skip)]
    total_delay_days: i64,
}

#[derive(Serialize)]
struct NextMilestoneOutput<'a> {
    name: &'a str,
    due_date: Date,
    at_risk: Option<bool>,
    late_days: Option<i64>,
}

#[derive(Serialize)]
struct PortfolioMetadata<'a> {
    today: Date,
    baseline: Option<Date>,
    past: Option<HistoryCaveatsOutput<'a>>,
    source: &'static str,
}

pub fn get_portfolio(
    ToolContext { redmine, settings, call, .. }: ToolContext,
    args: &GetPortfolioArguments,
) -> Result<ToolOutput> {
    let dates = AnalysisDates::new(settings, args.today, args.baseline)?;
    let data = portfolio::load_portfolio(redmine, settings, &args.project_id, dates)?;
    let mut rows: Vec<PortfolioRow> = data.projects.iter().map(PortfolioRow::new).collect::<Result<_>>()?;
    rows.sort_indirectly_by_key(|row| Reverse((row.total_delay_days, row.overdue, row.due_removed)));
    rows.extend(data.unreadable_projects.iter().map(|project| PortfolioRow {
        id: project.id,
        name: &project.name,
        error: Some(&project.error.message),
        ..PortfolioRow::default()
    }));

    let mut uncertain_ids: Vec<u64> =
        data.projects.iter().flat_map(|project| project.uncertain_ids.iter().flatten().copied()).collect();
    uncertain_ids.sort_indirectly();
    uncertain_ids.dedup();
    let uses_history = dates.get_history_range().is_some();
    let metadata = PortfolioMetadata {
        today: dates.today,
        baseline: dates.baseline,
        past: if uses_history { Some(HistoryCaveatsOutput::new(&uncertain_ids)) } else { None },
        source: "computed as get_schedule and get_evm do, subprojects included; working days",
    };
    Ok(build_list_output(call, args.page, args.page.paginate_rows(rows), metadata))
}

impl<'a> PortfolioRow<'a> {
    fn new(project: &'a LoadedProject) -> Result<Self> {
        let snapshot = &project.snapshot;
        let analysis = project.analyze_plan(project.get_plan());
        let baseline = project.compare_with_baseline(&analysis);
        let point = snapshot
            .costs
            .build_selection_series(&analysis.selection)
            .compute_point(project.get_plan().today);
        Ok(Self {
            id: snapshot.root_id,
            name: &snapshot.get_project()?.name,
            error: None,
            progress: Some(RoundedNumber(analysis.selection.compute_progress().percent)),
            planned_finish: analysis.compute_planned_finish(),
            forecast_end_date: analysis.compute_forecast_finish(),
            late_days: analysis.compute_forecast_delay_workdays(),
            slip_days: baseline.as_ref().and_then(|baseline| baseline.slip_days),
            spi: point.compute_spi().map(RoundedNumber),
            cpi: point.compute_cpi().map(RoundedNumber),
            overdue: Some(analysis.selection.list_overdue_tasks().len()),
            unscheduled: omit_zero_count(analysis.selection.list_undated_open_work_items().len()),
            next_milestone: analysis.find_late_or_upcoming_milestone().map(|status| NextMilestoneOutput {
                name: &status.milestone.name,
                due_date: status.milestone.date,
                at_risk: status
                    .projection
                    .and_then(|projection| projection.is_at_risk(status.milestone.date)),
                late_days: analysis.compute_milestone_delay_workdays(status),
            }),
            due_removed: baseline
                .as_ref()
                .and_then(|baseline| omit_zero_count(baseline.due_date_removed.len())),
            slipped: baseline
                .as_ref()
                .filter(|baseline| !baseline.slipped.is_empty())
                .map(|baseline| SlippageSummary::new(&baseline.slipped, MAX_LISTED_SLIPPED_TASKS)),
            unavailable: Some(
                MissingDataOutput::new(&snapshot.missing_data).with_actual_cost_visibility(&point),
            ),
            total_delay_days: compute_total_delay_workdays(&analysis, baseline.as_ref()),
        })
    }
}
