//! The output that lists the data which an analysis could not read.

use serde::Serialize;

use crate::planning::earned_value::EarnedValuePoint;
use crate::services::project_data::MissingData;
use crate::tools::framework::output::format_project_list_notice;
use crate::util::error::Error;

#[derive(Clone, Serialize)]
pub struct MissingDataOutput<'a> {
    lychee_holidays: Option<&'a str>,
    versions: Option<&'static str>,
    lychee_milestones: Option<&'a str>,
    lychee_evm: Option<&'a str>,
    issues: Option<String>,
    ac: Option<String>,
}

impl<'a> MissingDataOutput<'a> {
    pub fn new(missing_data: &'a MissingData) -> Self {
        let mut actual_cost_notice = format_project_list_notice(
            "You see only your own logged time, or none,",
            &missing_data.time_hidden_in,
        );
        if actual_cost_notice.is_none() && missing_data.is_actual_cost_missing {
            actual_cost_notice = Some("You may not see logged time.".to_owned());
        }
        Self {
            lychee_holidays: get_error_message(&missing_data.lychee_holidays_error),
            versions: missing_data.are_versions_hidden.then_some("You may not list this project's versions."),
            lychee_milestones: get_error_message(&missing_data.lychee_milestones_error),
            lychee_evm: get_error_message(&missing_data.lychee_earned_value_error),
            issues: format_project_list_notice(
                "You see only your own issues, or none,",
                &missing_data.issues_hidden_in,
            ),
            ac: actual_cost_notice,
        }
    }

    /// Reports hidden time entries only if they affect `point`, regardless of other projects.
    pub fn with_actual_cost_visibility(self, point: &EarnedValuePoint) -> Self {
        let ac = match point.actual_cost {
            Some(_) => None,
            None => Some("You may not see all logged time.".to_owned()),
        };
        Self { ac, ..self }
    }
}

fn get_error_message(error: &Option<Error>) -> Option<&str> {
    error.as_ref().map(|error| error.message.as_str())
}
