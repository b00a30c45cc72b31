//! Fetches HTML pages, and passes the issue pages to their parsers.

use super::filters::{FilterDefinition, parse_filter_definition};
use super::issue_form::IssueForm;
use super::issue_page::IssueHtmlPage;
use crate::redmine::http::HttpRequest;
use crate::redmine::{Method, RedmineClient, RequestTarget};
use crate::util::error::{ErrorCategory, Result};

/// Returns `None` after any failure except a timeout.
pub fn fetch_html(redmine: RedmineClient, target: RequestTarget) -> Result<Option<String>> {
    match redmine.fetch_response_without_backoff(&HttpRequest::new(Method::GET, target)) {
        Ok(response) => Ok(Some(String::from_utf8_lossy(&response.body).into_owned())),
        Err(error) if error.category == ErrorCategory::Timeout => Err(error),
        Err(error) => {
            if matches!(error.code, 429 | 502..=504) {
                redmine.shared.cache_events.record_transient_error();
            }
            Ok(None)
        }
    }
}

/// Returns an empty string if the page is unavailable.
pub fn fetch_issue_html(redmine: RedmineClient, issue_id: u64) -> Result<String> {
    Ok(fetch_html(redmine, RequestTarget::new(format!("/issues/{issue_id}")))?.unwrap_or_default())
}

/// Returns `None` if the current user may not edit the issue, or if a plugin or gateway blocks the page.
pub fn fetch_issue_form(redmine: RedmineClient, id: u64) -> Result<Option<IssueForm>> {
    Ok(IssueForm::from_html(&fetch_issue_html(redmine, id)?))
}

/// Returns an empty page if a plugin or gateway blocks it.
pub fn fetch_issue_html_page(redmine: RedmineClient, id: u64) -> Result<IssueHtmlPage> {
    Ok(IssueHtmlPage::from_html(&fetch_issue_html(redmine, id)?))
}

/// Returns `None` if the field is not a filter.
pub fn fetch_custom_field_filter(
    redmine: RedmineClient,
    project_id: Option<u64>,
    field_id: u64,
) -> Result<Option<FilterDefinition>> {
    fetch_filter_by_key(redmine, project_id, &format!("cf_{field_id}"))
}

/// `key` is Redmine's name for the filter, such as `assigned_to_id`.
pub fn fetch_filter_by_key(
    redmine: RedmineClient,
    project_id: Option<u64>,
    key: &str,
) -> Result<Option<FilterDefinition>> {
    let path = project_id.map_or("/issues".to_owned(), |id| format!("/projects/{id}/issues"));
    // Only an active filter includes its values. No issue has the id 0, so no row is rendered.
    let target = RequestTarget::new(path)
        .with_param("set_filter", 1)
        .with_unary_filter(key, "*")
        .with_id_filter("issue_id", &[0]);
    Ok(fetch_html(redmine, target)?.and_then(|html| parse_filter_definition(&html, key)))
}
