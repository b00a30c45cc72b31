//! The `doctor` command, which checks the configuration and reports how to fix each failure.

use std::path::Path;

use serde::Serialize;

use crate::config::Settings;
use crate::memory_bank::branch::detect_current_branch;
use crate::memory_bank::store::DocumentStore;
use crate::redmine::model::{NamedRef, Project};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::projects::STATUS_ACTIVE;
use crate::redmine::{ProjectScope, RedmineClient, enumerations, lychee, projects, users};
use crate::services::calendar::CompanyCalendar;
use crate::services::project_data::TaskMapper;
use crate::tools::ToolDispatcher;
use crate::tools::framework::output::ToolOutput;
use crate::util::call_context::CallContext;
use crate::util::error::{Error, ErrorCategory, ErrorCause, Result, build_validation_error};
use crate::util::files::resolve_path;
use crate::util::paging::PageParams;

const WEEKDAY_NAMES: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[derive(Serialize)]
pub struct DoctorReport {
    #[serde(rename = "data")]
    rows: Vec<CheckRow>,
}

#[derive(Serialize)]
struct CheckRow {
    check: &'static str,
    result: CheckStatus,
    detail: String,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckStatus {
    Ok,
    Off,
    Unknown,
    Failed,
}

impl DoctorReport {
    pub fn to_output(&self) -> ToolOutput {
        ToolOutput::serialize_pruned(self).into_table("data")
    }

    pub fn require_no_failures(&self) -> Result<()> {
        let failed_checks: Vec<&str> =
            self.rows.iter().filter(|row| row.result == CheckStatus::Failed).map(|row| row.check).collect();
        if failed_checks.is_empty() {
            return Ok(());
        }
        Err(build_validation_error(format!("Failed checks: {}.", failed_checks.join(", "))))
    }
}

impl CheckRow {
    fn new(check: &'static str, result: CheckStatus, detail: impl Into<String>) -> Self {
        Self { check, result, detail: detail.into() }
    }

    fn from_result(check: &'static str, detail: Result<String>) -> Self {
        match detail {
            Ok(detail) => Self::new(check, CheckStatus::Ok, detail),
            Err(error) => Self::new(check, CheckStatus::Failed, error.into_message()),
        }
    }
}

pub fn run_diagnostics(dispatcher: &ToolDispatcher, call: &CallContext) -> DoctorReport {
    let settings = dispatcher.settings;
    let mut rows = if let Some(client) = &dispatcher.client
        && let Some(connection) = &settings.connection
    {
        let account_rows = client.run_with_key_check(call, |redmine| run_account_checks(redmine, settings));
        build_connection_rows(&connection.url, account_rows)
    } else {
        // Redmine is optional only if the Memory Bank is configured.
        let status = if settings.docs_directory.is_some() { CheckStatus::Off } else { CheckStatus::Failed };
        vec![CheckRow::new(
            "url",
            status,
            "Set LYCHEE_REDMINE_URL and LYCHEE_REDMINE_API_KEY to use Redmine.",
        )]
    };
    rows.push(match &settings.docs_directory {
        Some(directory) => CheckRow::from_result("docs", run_memory_bank_check(directory)),
        None => CheckRow::new(
            "docs",
            CheckStatus::Off,
            "Give --docs DIRECTORY or set MEMORY_BANK_ROOT to use the Memory Bank.",
        ),
    });
    DoctorReport { rows }
}

/// One request decides the first four checks: its error identifies the stage that failed.
fn build_connection_rows(url: &str, account_rows: Result<Vec<CheckRow>>) -> Vec<CheckRow> {
    let tls_detail =
        if url.starts_with("https") { "The certificate is trusted." } else { "Not used: plain HTTP." };
    let mut rows = vec![
        CheckRow::new("url", CheckStatus::Ok, url),
        CheckRow::new("tls", CheckStatus::Ok, tls_detail),
        CheckRow::new("rest_api", CheckStatus::Ok, "It is on."),
    ];
    match account_rows {
        Ok(account_rows) => rows.extend(account_rows),
        Err(error) => {
            let (passed_count, check) = identify_failed_check(&error);
            rows.truncate(passed_count);
            rows.push(CheckRow::from_result(check, Err(error)));
        }
    }
    rows
}

/// Returns the number of checks that passed and the name of the one that failed.
fn identify_failed_check(error: &Error) -> (usize, &'static str) {
    match (error.category, error.code) {
        (ErrorCategory::Network, _) if error.cause == ErrorCause::Tls => (1, "tls"),
        (ErrorCategory::Authentication, 403) => (2, "rest_api"),
        (ErrorCategory::Authentication, 401) => (2, "key"),
        _ => (0, "url"),
    }
}

fn run_account_checks(redmine: RedmineClient, settings: &Settings) -> Result<Vec<CheckRow>> {
    let user = redmine.fetch_current_user()?;
    let role = if user.admin { "an administrator" } else { "not an administrator" };
    let projects = projects::fetch_project_page(redmine, &[STATUS_ACTIVE], PageParams::from_limit(1))?;
    let key_detail = format!(
        "{} ({}), {role}; sees {} active projects.",
        user.build_named_ref().name,
        user.login,
        projects.total_count
    );
    Ok(vec![
        CheckRow::new("key", CheckStatus::Ok, key_detail),
        run_lychee_check(redmine, projects.rows.first()),
        CheckRow::from_result("calendar", run_calendar_check(redmine, settings)),
    ])
}

fn run_lychee_check(redmine: RedmineClient, project: Option<&Project>) -> CheckRow {
    let Some(project) = project else {
        let detail = "You see no project to ask about. Ask to be made a member of one.";
        return CheckRow::new("lychee", CheckStatus::Unknown, detail);
    };
    match lychee::fetch_milestones(redmine, project) {
        Ok(Some(_)) => CheckRow::new("lychee", CheckStatus::Ok, "Lychee's milestones answer."),
        Ok(None) => CheckRow::new(
            "lychee",
            CheckStatus::Off,
            "Not found. Schedules, workload and earned value are computed without it.",
        ),
        Err(error) => CheckRow::new("lychee", CheckStatus::Unknown, error.into_message()),
    }
}

/// Scheduling ignores a user name that it cannot resolve, so only this check reports a misspelled one.
fn run_calendar_check(redmine: RedmineClient, settings: &Settings) -> Result<String> {
    let company = CompanyCalendar::fetch_calendar(redmine, settings);
    let hours_per_day = settings.calendar.hours_per_day;
    let weekdays: Vec<&str> = (0..WEEKDAY_NAMES.len())
        .filter(|&index| settings.calendar.working_weekdays[index])
        .map(|index| WEEKDAY_NAMES[index])
        .collect();
    let mut text =
        format!("{}, {hours_per_day} h a day; {}", weekdays.join(" "), company.holidays_description);
    if let Some(next_holiday) = company.calendar.iter_holidays_from(settings.clock.get_today()).next() {
        text += &format!(", the next on {next_holiday}");
    }
    for schedule in &settings.calendar.user_schedules {
        let user = resolve_user_across_projects(redmine, &NameOrId(schedule.name.clone()))
            .map_err(|error| error.add_context("calendar.people"))?;
        let hours = schedule.hours_per_day.unwrap_or(hours_per_day);
        text += &format!(". {}: {hours} h a day, {} days away", user.name, schedule.absence_dates.len());
    }
    Ok(format!("{text}. Dropped: {}.", fetch_dropped_status_names(redmine, settings)?))
}

fn fetch_dropped_status_names(redmine: RedmineClient, settings: &Settings) -> Result<String> {
    let task_mapper = TaskMapper::from_settings(redmine, settings)?;
    let statuses = enumerations::fetch_statuses(redmine)?;
    let names: Vec<&str> = statuses
        .iter()
        .filter(|status| task_mapper.is_dropped_status(status))
        .map(|status| status.name.as_str())
        .collect();
    Ok(if names.is_empty() { "no status".into() } else { names.join(", ") })
}

/// A non-administrator can resolve a login only in the scope of a project.
fn resolve_user_across_projects(redmine: RedmineClient, name: &NameOrId) -> Result<NamedRef> {
    let lookup_error =
        match name_resolution::resolve_name(redmine, EntityKind::User, name, &ProjectScope::All) {
            Ok(user) => return Ok(user),
            Err(error) => error,
        };
    for project_id in users::fetch_member_project_ids(redmine)? {
        let scope = ProjectScope::Project(project_id);
        if let Ok(user) = name_resolution::resolve_name(redmine, EntityKind::User, name, &scope) {
            return Ok(user);
        }
    }
    Err(lookup_error
        .with_message(format!("\"{}\" does not match exactly one user in your projects.", name.0)))
}

fn run_memory_bank_check(docs_directory: &Path) -> Result<String> {
    let directory = resolve_path(docs_directory)?;
    let document_count = DocumentStore::new(&directory, None)?.list_documents()?.len();
    let contents = if directory.exists() {
        format!("{document_count} global documents")
    } else {
        "the first write creates it".into()
    };
    let branch_detail = match detect_current_branch(&directory) {
        Ok(branch) => format!("Branch {branch}."),
        Err(error) => error.into_message(),
    };
    Ok(format!("{}: {contents}. {branch_detail}", directory.display()))
}
