//! Lychee Redmine's endpoints, according to the vendor's specification of September 2024.
//! None of this has been run against a Lychee server.

use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::redmine::compare::AttributeUpdates;
use crate::redmine::deserializers::deserialize_null_as_default;
use crate::redmine::http::HttpRequest;
use crate::redmine::model::Project;
use crate::redmine::write::{Idempotency, WriteOperation, find_unique_match};
use crate::redmine::{Method, RedmineClient, RequestTarget, deserializers, encode_url_component};
use crate::util::error::{Error, ErrorCategory, Result};
use crate::util::json::{RoundedNumber, to_json};

const API_PREFIX: &str = "/lychee/api/v1";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LycheeMilestone {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    #[serde(alias = "due_date")]
    #[serde(default, deserialize_with = "deserializers::deserialize_optional_date")]
    pub date: Option<Date>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub color: String,
    pub issue_id: Option<u64>,
    pub version_id: Option<u64>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct RestDay {
    #[serde(default, deserialize_with = "deserializers::deserialize_required_date")]
    pub day: Date,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
}

impl LycheeMilestone {
    /// Lychee replaces every attribute of a milestone.
    fn build_attribute_updates(&self) -> AttributeUpdates<Self> {
        AttributeUpdates::<Self>::new()
            .with_attribute("name", Some(self.name.as_str()), |stored| stored.name.as_str().into())
            .with_attribute("date", self.date, |stored| stored.date.into())
            .with_attribute("color", Some(self.color.as_str()), |stored| stored.color.to_uppercase().into())
            .with_attribute("issue_id", self.issue_id, |stored| stored.issue_id.into())
            .with_attribute("version_id", self.version_id, |stored| stored.version_id.into())
    }
}

pub fn build_missing_plugin_error(feature: &str) -> Error {
    let message = format!("This Redmine has no Lychee plugin for {feature}: its endpoint returns 404.");
    ErrorCategory::NotFound.build_error(message).add_detail("plugin", "absent")
}

fn build_project_target(prefix: &str, project: &Project, resource: &str) -> RequestTarget {
    let identifier = encode_url_component(&project.identifier);
    RequestTarget::new(format!("{prefix}/projects/{identifier}/{resource}.json"))
}

/// Returns `None` if the plugin is not installed. Callers have just fetched the project, so a 404
/// cannot mean that the project is missing. Any other failure is an error.
fn fetch_plugin_json(redmine: RedmineClient, target: RequestTarget) -> Result<Option<Value>> {
    // Only the endpoint's availability is cached, so the body of the first request is passed out separately.
    let mut body = None;
    let path = target.get_path().to_owned();
    let is_available = redmine.caches.plugin_availability.get_or_fetch(redmine, path, || {
        body = match redmine.fetch_json(target.clone()) {
            Err(error) if error.code == 404 => None,
            result => Some(result?),
        };
        Ok(body.is_some())
    })?;
    if body.is_none() && *is_available { redmine.fetch_json(target).map(Some) } else { Ok(body) }
}

fn fetch_plugin_rows<T: DeserializeOwned>(
    redmine: RedmineClient,
    target: RequestTarget,
    list_keys: &[&str],
) -> Result<Option<Vec<T>>> {
    fetch_plugin_json(redmine, target)?.map(|body| parse_rows(&body, list_keys)).transpose()
}

pub fn fetch_milestones(redmine: RedmineClient, project: &Project) -> Result<Option<Vec<LycheeMilestone>>> {
    fetch_plugin_rows(redmine, build_project_target(API_PREFIX, project, "milestones"), &["milestones"])
}

/// Returns false only if both the milestones and the list of Lychee's modules return 404.
pub fn may_be_lychee(redmine: RedmineClient, project: &Project) -> bool {
    !matches!(fetch_milestones(redmine, project), Ok(None))
        || !matches!(fetch_plugin_json(redmine, RequestTarget::new("/lychee_users.json")), Ok(None))
}

pub fn fetch_rest_days(redmine: RedmineClient) -> Result<Option<Vec<RestDay>>> {
    fetch_plugin_rows(redmine, RequestTarget::new("/rest_days.json"), &["rest_days"])
}

/// Covers entire months, from the month of `start_date` to the month of `end_date`.
pub fn fetch_expenses(
    redmine: RedmineClient,
    project: &Project,
    start_date: Date,
    end_date: Date,
) -> Result<Option<Vec<Value>>> {
    let month_count = i32::from(end_date.year() - start_date.year()) * 12
        + i32::from(end_date.month() - start_date.month())
        + 1;
    let target = build_project_target("", project, "lychee_cost_expenses")
        .with_param("month", format!("{:04}-{:02}", start_date.year(), start_date.month()))
        .with_param("x_months", month_count);
    // The specification uses both keys.
    fetch_plugin_rows(redmine, target, &["lychee_cost_expenses", "lychee_cost_expense"])
}

pub fn fetch_report_history(
    redmine: RedmineClient,
    project: &Project,
    start_date: Date,
    end_date: Date,
    version_id: Option<u64>,
) -> Result<Option<Vec<Value>>> {
    let mut target = build_project_target("", project, "project_reports/histories")
        .with_param("start_date", start_date)
        .with_param("end_date", end_date);
    if let Some(id) = version_id {
        target = target.with_param("version_id", id);
    }
    let Some(body) = fetch_plugin_json(redmine, target)? else { return Ok(None) };
    let source = body.pointer("/source/version").or(body.pointer("/source/project"));
    parse_rows(source.unwrap_or(&Value::Null), &["histories"]).map(Some)
}

/// Returns rows of `{date, planned_value, actual_cost, earned_value, bac, spi, cpi}`, in hours.
pub fn fetch_earned_value(
    redmine: RedmineClient,
    project: &Project,
    today: Date,
    step: &str,
) -> Result<Option<Vec<Value>>> {
    let target = build_project_target("/levm/api", project, "csv_data/line_chart")
        .with_param("evm_date2", today)
        .with_param("evm_unit", step)
        .with_param("value_unit", "hours")
        .with_param("evm_y_axis_unit", "hours");
    fetch_plugin_rows(redmine, target, &["csv_data"])
}

/// Replaces every attribute of milestone `id`, or creates a milestone if `id` is `None`.
/// `existing_milestones` is the project's list before the write.
pub fn save_milestone(
    redmine: RedmineClient,
    project: &Project,
    id: Option<u64>,
    milestone: &LycheeMilestone,
    existing_milestones: &[LycheeMilestone],
) -> Result<LycheeMilestone> {
    let attributes = milestone.build_attribute_updates();
    let (method, path, idempotency) = match id {
        Some(id) => (Method::PUT, format!("{API_PREFIX}/milestones/{id}.json"), Idempotency::Idempotent),
        None => {
            let path = build_project_target(API_PREFIX, project, "milestones").build_path_and_query();
            (Method::POST, path, Idempotency::NonIdempotent)
        }
    };
    let request =
        HttpRequest::from_json(method, path, &json!({"milestone": attributes.build_request_body()}));
    let write = WriteOperation::new(request, idempotency, redmine.get_tool_hints().lychee);
    let watermark = existing_milestones.iter().map(|existing| existing.id).max().unwrap_or(0);
    let saved = redmine.execute_write(write, |response| {
        let id = id.or_else(|| Some(response?.parse_json::<LycheeMilestone>().ok()?.id));
        let mut stored_milestones = fetch_milestones(redmine, project)?.unwrap_or_default().into_iter();
        let Some(id) = id else {
            return Ok(find_unique_match(stored_milestones.filter(|stored| {
                stored.id > watermark && attributes.compare_with_stored(stored).is_complete()
            })));
        };
        match stored_milestones.find(|stored| stored.id == id) {
            Some(stored) if response.is_none() => {
                let original = existing_milestones.iter().find(|existing| existing.id == id);
                attributes.verify_unacknowledged_write(original, stored)
            }
            stored => Ok(stored),
        }
    })?;
    let record_label = format!("milestone {} (change it by its id; do not create it again)", saved.id);
    attributes.compare_with_stored(&saved).require_complete(&record_label)?;
    Ok(saved)
}

pub fn create_baseline(redmine: RedmineClient, project: &Project, name: &str) -> Result<()> {
    let path = build_project_target(API_PREFIX, project, "baselines").build_path_and_query();
    post_without_verification(redmine, &path, &json!({"baseline": {"name": name}}), "baselines")
}

#[derive(Serialize)]
pub struct UserWorkingHours {
    pub login: String,
    pub values: Vec<DailyWorkingHours>,
}

#[derive(Serialize)]
pub struct DailyWorkingHours {
    pub date: Date,
    pub hours: RoundedNumber,
}

pub fn import_working_hours(redmine: RedmineClient, working_hours: &[UserWorkingHours]) -> Result<()> {
    let path = "/lychee_time_management/api/v1/working_hours.json";
    post_without_verification(redmine, path, &to_json(working_hours), "working hours")
}

/// Lychee documents no endpoint that reads these records, so a lost response leaves the outcome unknown.
fn post_without_verification(redmine: RedmineClient, path: &str, body: &Value, feature: &str) -> Result<()> {
    let request = HttpRequest::from_json(Method::POST, path, body);
    let write = WriteOperation::new(request, Idempotency::NonIdempotent, "Lychee's web interface");
    match redmine.execute_write_without_read_back(write) {
        Err(error) if error.code == 404 => Err(build_missing_plugin_error(feature)),
        result => result,
    }
}

/// Accepts a bare array, or an array under one of `list_keys`. Any other shape is an error, never an empty list.
fn parse_rows<T: DeserializeOwned>(body: &Value, list_keys: &[&str]) -> Result<Vec<T>> {
    let rows = list_keys.iter().find_map(|key| body.get(key)).unwrap_or(body);
    // The lenient deserializers use `RawValue`, so they are run on JSON text.
    serde_json::from_str(&rows.to_string()).map_err(|_| {
        ErrorCategory::Server.build_error(format!(
            "Lychee's response does not have the documented shape for `{}`.",
            list_keys.join("` or `")
        ))
    })
}
