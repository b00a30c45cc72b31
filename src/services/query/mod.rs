//! Reads issues: one issue, a page of matching rows, or totals over all matches.

mod activity;
mod blockers;
mod columns;
mod conditions;
mod coverage;
mod custom_field_filter;
mod execution;
mod groups;
mod issue_details;
mod request;
mod rows;
mod search;
mod sorting;
mod status;
mod value_filter;

pub use self::activity::IssueActivity;
pub use self::coverage::QueryCoverage;
pub use self::execution::{GroupedIssues, IssueList, IssueListRow, QueryResult, ResultLayout, execute_query};
pub use self::groups::{GroupKey, IssueGroup, IssueGrouping};
pub use self::issue_details::{LabeledIssue, fetch_issue_details};
pub use self::request::IssueQuery;
pub use self::search::IssueSearch;
pub use self::value_filter::ValueFilter;
