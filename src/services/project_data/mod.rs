//! Loads projects from Redmine into the values that `planning` works on. Every analysis describes what it needs in a
//! `ProjectQuery` and calls `load_project_data`.

mod analysis_dates;
mod costs;
mod datasets;
mod external_tasks;
mod history;
mod loader;
mod milestones;
mod open_tasks;
mod parent_dates;
mod private_issues;
mod query;
mod snapshot;
mod task_filter;
mod tasks;

pub use self::analysis_dates::AnalysisDates;
pub use self::external_tasks::{fetch_external_workload, load_external_successors};
pub use self::loader::{
    LoadedProject, PageCache, ProjectData, ProjectDataCache, UnreadableProject, load_project_data,
};
pub use self::open_tasks::get_workload_fields;
pub use self::parent_dates::{fetch_issues_parent_date_mode, fetch_parent_date_mode};
pub use self::query::{Dataset, IssueFilter, ProjectQuery, ProjectSelection};
pub use self::snapshot::{MissingData, ProjectSnapshot};
pub use self::task_filter::TaskFilterInput;
pub use self::tasks::{TaskMapper, convert_issue_to_task, get_planning_fields, list_incoming_dependencies};
