//! The tools for the data of Lychee Redmine's plugins.

use jiff::civil::Date;
use serde::Serialize;

use crate::redmine::lychee::{self, DailyWorkingHours, UserWorkingHours, build_missing_plugin_error};
use crate::redmine::name_resolution::NameOrId;
use crate::services::resources::lychee::{
    self as service, LycheeData, LycheeDataKind, LycheeDataQuery, MilestoneChange,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::{FreeText, HoursArgument, NestedObject, TrimmedString};
use crate::tools::framework::arguments::{EnumArgument, arguments, choices};
use crate::tools::framework::output::{ToolOutput, build_list_output};
use crate::util::dates::{DatePeriod, DateTimeRange};
use crate::util::error::{Result, build_usage_error};
use crate::util::json::RoundedNumber;
use crate::util::paging::PageParams;

choices! {
    impl LycheeDataKind {
        Milestones = "milestones",
        Expenses = "expenses",
        ReportHistory = "report_history",
        RestDays = "rest_days",
    }
}

arguments! {
    struct GetLycheeDataArguments {
        kind: LycheeDataKind,
        /// Not for rest_days
        project_id: Option<NameOrId>,
        from: Option<DateTimeRange>,
        to: Option<DateTimeRange>,
        version_id: Option<NameOrId>,
        ..page: PageParams,
    }

    struct SaveMilestoneArguments {
        project_id: NameOrId,
        /// The milestone to change
        id | milestone_id: Option<u64>,
        name: Option<FreeText>,
        date | due_date: Option<Date>,
        /// #RRGGBB
        color: Option<TrimmedString>,
        issue_id: Option<u64>,
        version_id: Option<NameOrId>,
    }

    struct CreateBaselineArguments {
        project_id: NameOrId,
        name: String,
    }

    struct ImportWorkingHoursArguments {
        /// Each person's login, and their hours by date
        entries | users | working_hours: Vec<NestedObject<UserHoursArguments>>,
    }

    struct UserHoursArguments {
        login: TrimmedString,
        values: Vec<NestedObject<DailyHoursArguments>>,
    }

    struct DailyHoursArguments {
        date: Date,
        hours: HoursArgument,
    }
}

#[derive(Serialize)]
struct LycheeDataMetadata {
    from: Option<Date>,
    to: Option<Date>,
    source: &'static str,
}

/// The output of a write that cannot be read back.
#[derive(Default, Serialize)]
struct UnverifiedWriteOutput<'a> {
    accepted: bool,
    name: Option<&'a str>,
    #[serde(rename = "people")]
    user_count: Option<usize>,
    #[serde(rename = "days")]
    day_count: Option<usize>,
    unverified: [&'static str; 1],
}

pub fn get_lychee_data(context: ToolContext, args: &GetLycheeDataArguments) -> Result<ToolOutput> {
    let period = DatePeriod::from_bounds(args.from, args.to)?;
    if args.version_id.is_some() && matches!(args.kind, LycheeDataKind::Expenses | LycheeDataKind::RestDays) {
        return Err(build_usage_error(format!(
            "`version_id` applies only to milestones and report_history, but `kind` is {}.",
            args.kind.as_str()
        )));
    }
    let query = LycheeDataQuery {
        kind: args.kind,
        project: args.project_id.as_ref(),
        version: &args.version_id,
        period,
    };
    let LycheeData { rows, period } =
        service::fetch_plugin_data(context.redmine, context.settings.clock, &query)?
            .ok_or_else(|| build_missing_plugin_error(args.kind.as_str()))?;
    let metadata = LycheeDataMetadata { from: period.from, to: period.to, source: "lychee" };
    Ok(build_list_output(context.call, args.page, args.page.paginate_rows(rows), metadata))
}

pub fn save_milestone(context: ToolContext, args: &SaveMilestoneArguments) -> Result<ToolOutput> {
    let change = MilestoneChange {
        id: args.id,
        name: args.name.as_deref(),
        date: args.date,
        color: args.color.as_ref().map(|TrimmedString(color)| parse_color(color)).transpose()?,
        issue_id: args.issue_id,
        version: &args.version_id,
    };
    if change.id.is_none() && (change.name.is_none() || change.date.is_none()) {
        return Err(build_usage_error("A new milestone needs `name` and `date`."));
    }
    Ok(ToolOutput::serialize_pruned(service::save_milestone(context.redmine, &args.project_id, change)?))
}

fn parse_color(color: &str) -> Result<String> {
    let digits = color.trim_start_matches('#');
    if digits.len() != 6 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(build_usage_error(format!("`color` must be #RRGGBB, but is {color:?}.")));
    }
    Ok(format!("#{}", digits.to_uppercase()))
}

pub fn create_baseline(context: ToolContext, args: &CreateBaselineArguments) -> Result<ToolOutput> {
    service::create_baseline(context.redmine, &args.project_id, &args.name)?;
    Ok(ToolOutput::serialize_pruned(UnverifiedWriteOutput {
        accepted: true,
        name: Some(&args.name),
        unverified: ["baseline"],
        ..UnverifiedWriteOutput::default()
    }))
}

pub fn import_working_hours(context: ToolContext, args: &ImportWorkingHoursArguments) -> Result<ToolOutput> {
    let users: Vec<UserWorkingHours> =
        args.entries.iter().map(|NestedObject(user)| user.to_working_hours()).collect();
    let day_count = users.iter().map(|user| user.values.len()).sum();
    if day_count == 0 {
        return Err(build_usage_error(
            "`entries` must contain at least one {login, values: [{date, hours}]}.",
        ));
    }
    lychee::import_working_hours(context.redmine, &users)?;
    Ok(ToolOutput::serialize_pruned(UnverifiedWriteOutput {
        accepted: true,
        name: None,
        user_count: Some(users.len()),
        day_count: Some(day_count),
        unverified: ["working_hours"],
    }))
}

impl UserHoursArguments {
    fn to_working_hours(&self) -> UserWorkingHours {
        let days = self
            .values
            .iter()
            .map(|NestedObject(day)| DailyWorkingHours { date: day.date, hours: RoundedNumber(day.hours.0) });
        UserWorkingHours { login: self.login.0.clone(), values: days.collect() }
    }
}
