//! `get_evm`.

use jiff::civil::Date;
use serde::Serialize;

use super::baseline_output::HistoryCaveatsOutput;
use super::missing_data::MissingDataOutput;
use super::rows::{DroppedWorkSummary, round_if_positive};
use crate::planning::earned_value::{EarnedValuePoint, SeriesInterval};
use crate::redmine::name_resolution::NameOrId;
use crate::render::mermaid::render_earned_value_chart;
use crate::services::analysis::earned_value::{self, DateSelection, EarnedValue, EarnedValueQuery};
use crate::services::project_data::{AnalysisDates, TaskFilterInput};
use crate::tools::ToolContext;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::output::{CountOutput, ToolOutput, build_list_output, take_first_items};
use crate::util::error::Result;
use crate::util::json::RoundedNumber;
use crate::util::paging::{PageParams, PageResult};

const MAX_CHART_POINTS: usize = 12;
const MAX_LISTED_MISTYPED_DATES: usize = 20;

choices! {
    impl SeriesInterval { Day = "daily" | "day", Week = "weekly" | "week", Month = "monthly" | "month" }
}

choices! {
    enum EvmView { Summary = "summary", Series = "series", Chart = "chart" }
}

arguments! {
    struct GetEvmArguments {
        project_id | id: NameOrId,
        today: Option<Date>,
        /// The series' step; default weekly
        unit: Option<SeriesInterval>,
        /// Default summary; chart is Mermaid
        view: Option<EvmView>,
        ..task_filter: TaskFilterInput,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct EarnedValueSummary<'a> {
    mermaid: Option<String>,
    bac: RoundedNumber,
    #[serde(flatten)]
    current: EarnedValueRow,
    spi: Option<RoundedNumber>,
    cpi: Option<RoundedNumber>,
    eac: Option<RoundedNumber>,
    source: &'static str,
    assumptions: &'static str,
    unestimated: Option<CountOutput>,
    undated: Option<CountOutput>,
    hours_on_other_issues: Option<RoundedNumber>,
    hours_on_no_issue: Option<RoundedNumber>,
    dropped: Option<DroppedWorkSummary<'a>>,
    mistyped_dates: &'a [u64],
    past: Option<HistoryCaveatsOutput<'a>>,
    unavailable: MissingDataOutput<'a>,
}

#[derive(Serialize)]
struct EarnedValueRow {
    date: Date,
    pv: Option<RoundedNumber>,
    ev: Option<RoundedNumber>,
    ac: Option<RoundedNumber>,
}

pub fn get_evm(
    ToolContext { redmine, settings, call, .. }: ToolContext,
    args: &GetEvmArguments,
) -> Result<ToolOutput> {
    let view = args.view.unwrap_or(EvmView::Summary);
    let query = EarnedValueQuery {
        project: &args.project_id,
        task_filter: &args.task_filter,
        dates: AnalysisDates::new(settings, args.today, None)?,
        interval: match view {
            EvmView::Summary => None,
            EvmView::Series | EvmView::Chart => Some(args.unit.unwrap_or(SeriesInterval::Week)),
        },
        date_selection: match view {
            EvmView::Chart => DateSelection::Sample { max_count: MAX_CHART_POINTS },
            EvmView::Summary | EvmView::Series => DateSelection::Page(args.page),
        },
    };
    let earned_value = earned_value::load_earned_value(redmine, settings, &query)?;
    let series = &earned_value.series;
    let summary = EarnedValueSummary::new(&earned_value);
    Ok(match view {
        EvmView::Summary => ToolOutput::serialize_pruned(summary),
        EvmView::Series => {
            let rows = series.rows.iter().copied().map(EarnedValueRow::new).collect();
            build_list_output(call, args.page, PageResult { rows, total_count: series.total_count }, summary)
        }
        EvmView::Chart => ToolOutput::serialize_pruned(EarnedValueSummary {
            mermaid: Some(render_earned_value_chart(&series.rows, earned_value.budget)),
            ..summary
        }),
    })
}

impl<'a> EarnedValueSummary<'a> {
    fn new(earned_value: &'a EarnedValue) -> Self {
        let point = earned_value.current_point;
        let lychee_summary = Self {
            mermaid: None,
            bac: RoundedNumber(earned_value.budget),
            current: EarnedValueRow::new(point),
            spi: point.compute_spi().map(RoundedNumber),
            cpi: point.compute_cpi().map(RoundedNumber),
            eac: point.compute_eac(earned_value.budget).map(RoundedNumber),
            source: "lychee",
            assumptions: "hours; Lychee EVM's own settings; eac is bac / cpi",
            unestimated: None,
            undated: None,
            hours_on_other_issues: None,
            hours_on_no_issue: None,
            dropped: None,
            mistyped_dates: &[],
            past: None,
            unavailable: MissingDataOutput::new(&earned_value.missing_data),
        };
        let Some(exclusions) = &earned_value.exclusions else { return lychee_summary };
        Self {
            source: "computed",
            assumptions: "hours over estimated issues; estimates spread over working days; each day by its own plan",
            unestimated: Some(CountOutput { count: exclusions.unestimated_count }),
            undated: Some(CountOutput { count: exclusions.undated_count }),
            hours_on_other_issues: round_if_positive(exclusions.hours_on_other_issues),
            hours_on_no_issue: round_if_positive(exclusions.hours_without_issue),
            dropped: DroppedWorkSummary::new(
                exclusions.dropped_count,
                exclusions.dropped_hours,
                &exclusions.dropped_statuses,
            ),
            mistyped_dates: take_first_items(&exclusions.implausible_date_ids, MAX_LISTED_MISTYPED_DATES),
            past: exclusions.uncertain_ids.as_deref().map(HistoryCaveatsOutput::new),
            ..lychee_summary
        }
    }
}

impl EarnedValueRow {
    fn new(point: EarnedValuePoint) -> Self {
        Self {
            date: point.date,
            pv: point.planned_value.map(RoundedNumber),
            ev: point.earned_value.map(RoundedNumber),
            ac: point.actual_cost.map(RoundedNumber),
        }
    }
}
