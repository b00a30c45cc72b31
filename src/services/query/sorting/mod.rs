//! Sorts issue lists with empty values last, in Redmine where possible and otherwise locally.

mod issue_sort;
mod sort_key;
mod sorted_list;
mod sorted_page;

pub use self::issue_sort::IssueSort;
pub use self::sorted_page::fetch_sorted_page;
