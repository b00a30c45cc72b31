//! Reads and writes the data of Lychee Redmine's plugins.

use std::sync::Arc;

use jiff::civil::Date;
use serde_json::Value;

use crate::redmine::lychee::{self, LycheeMilestone, build_missing_plugin_error};
use crate::redmine::model::{Project, get_optional_id};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, projects};
use crate::util::dates::{Clock, DatePeriod, add_days, parse_date};
use crate::util::error::{ErrorCategory, Result, build_usage_error};
use crate::util::json::to_json;

const DEFAULT_COLOR: &str = "#FF0000";
const DEFAULT_PERIOD_DAYS: i64 = 365;

#[derive(Clone, Copy, PartialEq)]
pub enum LycheeDataKind {
    Milestones,
    Expenses,
    ReportHistory,
    RestDays,
}

pub struct LycheeDataQuery<'a> {
    pub kind: LycheeDataKind,
    /// Required, except for `RestDays`.
    pub project: Option<&'a NameOrId>,
    pub version: &'a Option<NameOrId>,
    pub period: DatePeriod,
}

pub struct LycheeData {
    pub rows: Vec<Value>,
    /// The query's period, with default bounds if the endpoint requires both.
    pub period: DatePeriod,
}

/// A field that is `None` keeps its stored value.
pub struct MilestoneChange<'a> {
    /// `None` creates a milestone.
    pub id: Option<u64>,
    pub name: Option<&'a str>,
    pub date: Option<Date>,
    pub color: Option<String>,
    pub issue_id: Option<u64>,
    pub version: &'a Option<NameOrId>,
}

/// Returns `None` if the plugin for `query.kind` is not installed.
pub fn fetch_plugin_data(
    redmine: RedmineClient,
    clock: Clock,
    query: &LycheeDataQuery,
) -> Result<Option<LycheeData>> {
    let mut period = query.period;
    // Two endpoints require both bounds. The default is the year that ends today.
    let end_date = period.to.unwrap_or_else(|| clock.get_today().max(period.from.unwrap_or(Date::MIN)));
    let start_date = period.from.unwrap_or(add_days(end_date, -DEFAULT_PERIOD_DAYS));
    if matches!(query.kind, LycheeDataKind::Expenses | LycheeDataKind::ReportHistory) {
        period = DatePeriod { from: Some(start_date), to: Some(end_date) };
    }
    let rows = match query.kind {
        LycheeDataKind::RestDays => {
            lychee::fetch_rest_days(redmine)?.map(|days| days.iter().map(to_json).collect())
        }
        LycheeDataKind::Milestones => fetch_milestone_rows(redmine, query)?,
        LycheeDataKind::Expenses => {
            let project = query.fetch_project(redmine)?;
            lychee::fetch_expenses(redmine, &project, start_date, end_date)?
        }
        LycheeDataKind::ReportHistory => {
            let project = query.fetch_project(redmine)?;
            let version_id = resolve_version_id(redmine, query.version, &ProjectScope::Subtree(project.id))?;
            lychee::fetch_report_history(redmine, &project, start_date, end_date, version_id)?
        }
    };
    let Some(mut rows) = rows else { return Ok(None) };
    rows.retain(|row| parse_row_date(row, clock).is_none_or(|date| period.contains_date(date)));
    Ok(Some(LycheeData { rows, period }))
}

impl LycheeDataQuery<'_> {
    fn fetch_project(&self, redmine: RedmineClient) -> Result<Arc<Project>> {
        let project = self.project.ok_or_else(|| build_usage_error("`project_id` is required."))?;
        fetch_uncached_project(redmine, project)
    }
}

fn fetch_milestone_rows(redmine: RedmineClient, query: &LycheeDataQuery) -> Result<Option<Vec<Value>>> {
    let project = query.fetch_project(redmine)?;
    let milestones = lychee::fetch_milestones(redmine, &project)?;
    let version_id = resolve_version_id(redmine, query.version, &ProjectScope::Subtree(project.id))?;
    let Some(mut milestones) = milestones else { return Ok(None) };
    if version_id.is_some() {
        milestones.retain(|milestone| milestone.version_id == version_id);
    }
    Ok(Some(milestones.iter().map(to_json).collect()))
}

fn parse_row_date(row: &Value, clock: Clock) -> Option<Date> {
    parse_date(row["date"].as_str().or(row["day"].as_str())?, clock).ok()
}

pub fn save_milestone(
    redmine: RedmineClient,
    project: &NameOrId,
    change: MilestoneChange,
) -> Result<LycheeMilestone> {
    let project = fetch_uncached_project(redmine, project)?;
    let milestones = lychee::fetch_milestones(redmine, &project)?
        .ok_or_else(|| build_missing_plugin_error("milestones"))?;
    let stored = match change.id {
        Some(id) => milestones.iter().find(|milestone| milestone.id == id).cloned().ok_or_else(|| {
            ErrorCategory::NotFound.build_error(format!(
                "Project {} has no milestone {id}. {} lists its milestones.",
                project.identifier,
                redmine.get_tool_hints().lychee
            ))
        })?,
        None => LycheeMilestone::default(),
    };
    let version_id = resolve_version_id(redmine, change.version, &ProjectScope::Project(project.id))?;
    let stored_color =
        if stored.color.is_empty() { DEFAULT_COLOR.into() } else { stored.color.to_uppercase() };
    // Lychee replaces every field of a milestone, so the unchanged ones are sent too.
    let merged = LycheeMilestone {
        id: stored.id,
        name: change.name.map_or(stored.name, String::from),
        date: change.date.or(stored.date),
        color: change.color.unwrap_or(stored_color),
        issue_id: change.issue_id.or(stored.issue_id),
        version_id: version_id.or(stored.version_id),
    };
    lychee::save_milestone(redmine, &project, change.id, &merged, &milestones)
}

pub fn create_baseline(redmine: RedmineClient, project: &NameOrId, name: &str) -> Result<()> {
    let project = fetch_uncached_project(redmine, project)?;
    lychee::create_baseline(redmine, &project, name)
}

/// Bypasses the cache, so that a 404 from Lychee cannot mean that the project was deleted.
fn fetch_uncached_project(redmine: RedmineClient, name: &NameOrId) -> Result<Arc<Project>> {
    projects::fetch_project(redmine.bypass_cache(), name_resolution::resolve_project_id(redmine, name)?)
}

fn resolve_version_id(
    redmine: RedmineClient,
    version: &Option<NameOrId>,
    scope: &ProjectScope,
) -> Result<Option<u64>> {
    Ok(get_optional_id(&name_resolution::resolve_optional_name(
        redmine,
        EntityKind::Version,
        version,
        scope,
    )?))
}
