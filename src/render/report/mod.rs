//! The status report: a single HTML page without scripts or external resources.

mod changes;
mod chart_sections;
mod gantt_chart;
mod html;
mod issue_selection;
mod line_chart;
mod locale;
mod model;
mod page;
mod summary;
mod svg;
mod table_sections;

pub use self::issue_selection::ReportIssueSelection;
pub use self::locale::ReportLanguage;
pub use self::model::{ReportCaveats, StatusReport};
