//! Redmine's HTML pages, which accept the API key and show data that the API hides from non-admins.
//! A plugin or gateway may change or block them, so every caller has a fallback.

mod fetch;
pub mod filters;
mod html;
pub mod issue_form;
pub mod issue_page;
pub mod time_entry_form;
pub mod time_entry_list;

pub use self::fetch::{
    fetch_custom_field_filter, fetch_filter_by_key, fetch_issue_form, fetch_issue_html_page,
};
