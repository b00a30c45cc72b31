//! The tools that analyse a plan.

mod arguments;
mod baseline_output;
mod earned_value;
mod import;
mod missing_data;
mod portfolio;
mod report;
mod rows;
mod schedule;
mod scheduling;
mod trend;
mod workload;

pub use self::earned_value::{GetEvmArguments, get_evm};
pub use self::import::{ImportIssuesArguments, import_issues};
pub use self::portfolio::{GetPortfolioArguments, get_portfolio};
pub use self::report::{SaveReportArguments, save_report};
pub use self::schedule::{GetScheduleArguments, get_schedule};
pub use self::scheduling::{ScheduleIssuesArguments, schedule_issues};
pub use self::trend::{GetTrendArguments, get_trend};
pub use self::workload::{GetWorkloadArguments, get_workload};
