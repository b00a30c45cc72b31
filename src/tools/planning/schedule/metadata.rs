//! The fields that every view of `get_schedule` includes.

use jiff::civil::Date;
use serde::Serialize;

use crate::tools::planning::baseline_output::HistoryCaveatsOutput;
use crate::tools::planning::missing_data::MissingDataOutput;
use crate::util::json::is_false;

pub const SCENARIO_DATES_NOTE: &str = "planned_finish and moved are the dates that Redmine would store, and it \
                                       knows no holidays or hours. Forecasts allow for both.";

#[derive(Serialize)]
pub struct ScheduleMetadata<'a> {
    pub as_of: String,
    pub today: Date,
    pub past: Option<HistoryCaveatsOutput<'a>>,
    pub unavailable: MissingDataOutput<'a>,
    #[serde(rename = "with_what_if", skip_serializing_if = "is_false")]
    pub includes_scenario: bool,
    pub note: Option<&'static str>,
}
