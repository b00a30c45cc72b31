//! A project's work over a past period.

use std::sync::Arc;

use jiff::civil::Date;

use crate::config::Settings;
use crate::planning::history::monte_carlo::THROUGHPUT_WINDOW_WEEKS;
use crate::planning::history::sprints::list_sprints;
use crate::planning::history::trend::TrendMeasure;
use crate::planning::history::{PlanHistory, TaskInterval};
use crate::planning::milestones::Milestone;
use crate::redmine::csv_export::FieldSelection;
use crate::redmine::custom_fields::{self, CustomFieldFormat};
use crate::redmine::fields::{PARENT, PROJECT, TRACKER, VERSION};
use crate::redmine::model::{IssueStatus, NamedRef};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, enumerations};
use crate::services::project_data::{
    AnalysisDates, Dataset, MissingData, ProjectQuery, ProjectSelection, TaskFilterInput, load_project_data,
};
use crate::util::dates::add_days;
use crate::util::error::{Result, build_validation_error};

pub struct TrendQuery<'a> {
    pub project: &'a NameOrId,
    pub task_filter: &'a TaskFilterInput,
    pub measure: Option<&'a NameOrId>,
    pub period: (Date, Date),
    /// The history is loaded up to the end of this date.
    pub today: Date,
    pub kind: TrendKind,
}

/// Determines the first date of the history.
#[derive(Clone, Copy, PartialEq)]
pub enum TrendKind {
    Period,
    Forecast,
    Sprints,
}

pub struct TrendData {
    pub history: PlanHistory,
    pub intervals: Vec<TaskInterval>,
    pub measure: TrendMeasure,
    pub measure_name: String,
    /// Empty except for `TrendKind::Sprints`.
    pub milestones: Vec<Milestone>,
    /// The version that the task filter selects.
    pub version_id: Option<u64>,
    pub statuses: Arc<Vec<IssueStatus>>,
    pub missing_data: MissingData,
}

pub fn load_trend_data(redmine: RedmineClient, settings: &Settings, query: &TrendQuery) -> Result<TrendData> {
    let project_id = name_resolution::resolve_project_id(redmine, query.project)?;
    let (measure, points_field) = resolve_measure(redmine, project_id, query.measure)?;
    let dates = AnalysisDates::new(settings, Some(query.today), None)?;
    let mut project_query = ProjectQuery::new(ProjectSelection::Single(project_id), dates)
        .with_fields(&[&PROJECT, &TRACKER, &PARENT, &VERSION])
        .with_task_filter(query.task_filter);
    // The range may depend on the milestones, so the history is loaded below.
    project_query.history_range = None;
    if let Some(field) = &points_field {
        project_query.points_field_id = Some(field.id);
        project_query.fields = FieldSelection::select_all_fields();
    }
    if query.kind == TrendKind::Sprints {
        project_query.datasets.push(Dataset::Versions);
    }
    let project = load_project_data(redmine, settings, &project_query)?.into_single_project()?;
    let snapshot = project.snapshot;
    if let Some(field) = &points_field
        && snapshot.current_plan.tasks.iter().all(|task| task.points.is_none())
    {
        return Err(build_validation_error(format!(
            "No issue in this project has a number in {}, so it cannot be a `measure`.",
            field.name
        )));
    }

    let range = (add_days(compute_first_date(query, &snapshot.milestones), -1), query.today);
    let history = snapshot.load_history(redmine, range)?;
    Ok(TrendData {
        intervals: history.build_task_intervals(&snapshot.current_plan, project.task_filter, range),
        history,
        measure,
        measure_name: match points_field {
            Some(field) => field.name,
            None if measure == TrendMeasure::Count => "issues".to_owned(),
            None => "hours".to_owned(),
        },
        milestones: snapshot.milestones,
        version_id: project.task_filter.version_id,
        statuses: enumerations::fetch_statuses(redmine)?,
        missing_data: snapshot.missing_data,
    })
}

fn compute_first_date(query: &TrendQuery, milestones: &[Milestone]) -> Date {
    let (from, to) = query.period;
    match query.kind {
        TrendKind::Period => from,
        TrendKind::Forecast => from.min(add_days(query.today, 1 - 7 * THROUGHPUT_WINDOW_WEEKS)),
        TrendKind::Sprints => {
            list_sprints(milestones, query.period).iter().map(|sprint| sprint.start_date).min().unwrap_or(to)
        }
    }
}

/// Also returns the custom field, for `TrendMeasure::Points`.
fn resolve_measure(
    redmine: RedmineClient,
    project_id: u64,
    name: Option<&NameOrId>,
) -> Result<(TrendMeasure, Option<NamedRef>)> {
    let Some(name) = name.filter(|name| !name.matches_keyword("count")) else {
        return Ok((TrendMeasure::Count, None));
    };
    if name.matches_keyword("hours") || name.matches_keyword("estimated_hours") {
        return Ok((TrendMeasure::Hours, None));
    }
    let field = name_resolution::resolve_name_strictly(
        redmine,
        EntityKind::CustomField,
        &NameOrId::from_custom_field_key(&name.0),
        &ProjectScope::Subtree(project_id),
    )
    .map_err(|error| error.add_context("`measure` must be count, hours or a custom field"))?;
    let definition = custom_fields::fetch_issue_field_definition(redmine, field.id, Some(project_id), None)?;
    match definition.format {
        CustomFieldFormat::Int
        | CustomFieldFormat::Float
        | CustomFieldFormat::List
        | CustomFieldFormat::Unknown => Ok((TrendMeasure::Points, Some(field))),
        _ => Err(build_validation_error(format!(
            "The custom field {} does not hold numbers, so it cannot be a `measure`.",
            field.name
        ))),
    }
}
