//! `get_schedule`: the summary, each of its lists in full, and the chart.

mod gantt;
mod metadata;
mod scenario_arguments;
mod summary;

use jiff::civil::Date;

use self::gantt::build_gantt_output;
use self::metadata::{SCENARIO_DATES_NOTE, ScheduleMetadata};
use self::scenario_arguments::{ScenarioChangeArguments, parse_scenario_changes};
use self::summary::build_schedule_summary;
use super::baseline_output::{HistoryCaveatsOutput, SlippedTaskRow};
use super::missing_data::MissingDataOutput;
use super::rows;
use crate::redmine::name_resolution::NameOrId;
use crate::services::analysis::schedule::{Schedule, ScheduleQuery, load_schedule};
use crate::services::project_data::{AnalysisDates, PageCache, TaskFilterInput};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::NestedObject;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::output::{ToolOutput, build_list_output};
use crate::util::error::{Result, build_usage_error};
use crate::util::paging::PageParams;

choices! {
    enum View {
        Summary = "summary",
        Issues = "issues",
        CriticalPath = "critical_path",
        Overdue = "overdue",
        Behind = "behind",
        Unscheduled = "unscheduled",
        Conflicts = "conflicts",
        Milestones = "milestones",
        Slipped = "slipped",
        Moved = "moved",
        Gantt = "gantt",
    }
}

arguments! {
    struct GetScheduleArguments {
        project_id | id: NameOrId,
        /// A past date gives the project as it stood then
        today: Option<Date>,
        /// A past date to compare with: what slipped, came and went
        baseline: Option<Date>,
        /// Try out: issue_id with delay_days, assigned_to_id or drop; or user_id with an away range. Writes nothing
        what_if: Vec<NestedObject<ScenarioChangeArguments>>,
        /// Default summary. gantt is a Mermaid chart, issues has dates and slack, slipped goes with baseline, moved with what_if
        view: Option<View>,
        ..task_filter: TaskFilterInput,
        ..page: PageParams,
    }
}

pub fn get_schedule(context: ToolContext, args: &GetScheduleArguments) -> Result<ToolOutput> {
    let ToolContext { redmine, settings, call, project_data_cache } = context;
    let view = args.view.unwrap_or(View::Summary);
    let page = args.page;
    if view == View::Moved && args.what_if.is_empty() {
        return Err(build_usage_error("`view` is \"moved\", which requires `what_if`."));
    }
    if view == View::Slipped && args.baseline.is_none() {
        return Err(build_usage_error("`view` is \"slipped\", which requires `baseline`."));
    }
    let query = ScheduleQuery {
        project: &args.project_id,
        task_filter: &args.task_filter,
        dates: AnalysisDates::new(settings, args.today, args.baseline)?,
        scenario_changes: &parse_scenario_changes(&args.what_if)?,
        page_cache: match view {
            View::Summary | View::Gantt => None,
            _ => Some(PageCache { cache: project_data_cache, page }),
        },
    };
    let Schedule { project, scenario_plan } = load_schedule(redmine, settings, &query)?;

    let snapshot = &project.snapshot;
    let actual = project.analyze_plan(project.get_plan());
    let scenario = scenario_plan.as_ref().map(|plan| project.analyze_plan(plan));
    let baseline = project.compare_with_baseline(&actual);
    let analysis = scenario.as_ref().unwrap_or(&actual);
    let metadata = ScheduleMetadata {
        as_of: format!("{:.0}", snapshot.loaded_at),
        today: query.dates.today,
        past: project.uncertain_ids.as_deref().map(HistoryCaveatsOutput::new),
        unavailable: MissingDataOutput::new(&snapshot.missing_data),
        includes_scenario: scenario.is_some() && view != View::Summary,
        note: (view == View::Moved).then_some(SCENARIO_DATES_NOTE),
    };
    Ok(match view {
        View::Summary => build_schedule_summary(
            redmine,
            snapshot,
            &actual,
            scenario.as_ref(),
            baseline.as_ref(),
            &metadata,
        )?,
        View::Gantt => build_gantt_output(call, &snapshot.get_project()?.name, analysis, &metadata),
        View::Issues => build_list_output(call, page, rows::build_issue_rows(analysis, page), metadata),
        View::CriticalPath => {
            build_list_output(call, page, rows::build_critical_path_rows(analysis, page), metadata)
        }
        View::Overdue => build_list_output(call, page, rows::build_overdue_rows(analysis, page), metadata),
        View::Behind => {
            build_list_output(call, page, rows::build_behind_schedule_rows(analysis, page), metadata)
        }
        View::Unscheduled => {
            build_list_output(call, page, rows::build_unscheduled_rows(analysis, page), metadata)
        }
        View::Conflicts => build_list_output(call, page, rows::build_conflict_rows(analysis, page), metadata),
        View::Milestones => {
            build_list_output(call, page, rows::build_milestone_rows(analysis, page), metadata)
        }
        View::Slipped => {
            let slips = baseline.map(|baseline| baseline.slipped).unwrap_or_default();
            build_list_output(call, page, page.paginate_rows(slips).map_rows(SlippedTaskRow::new), metadata)
        }
        View::Moved => build_list_output(
            call,
            page,
            rows::build_rescheduled_task_rows(&actual, analysis, page),
            metadata,
        ),
    })
}
