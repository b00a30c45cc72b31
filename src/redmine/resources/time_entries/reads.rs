//! Reads time entries as JSON.

use std::cmp::Reverse;

use jiff::civil::Date;

use crate::redmine::model::{CustomValue, TimeEntry};
use crate::redmine::names::NameCandidate;
use crate::redmine::paging::PagedResource;
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, build_date_range_filter, custom_fields};
use crate::util::error::{ErrorCause, Result, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

impl PagedResource for TimeEntry {
    const LIST_KEY: &str = "time_entries";

    fn get_unique_key(&self) -> u64 {
        self.id
    }
}

/// Returns a target for the entries in the subtree of `root_id`, or in all projects, within an inclusive date range.
pub fn build_time_entries_target(
    root_id: Option<u64>,
    start_date: Option<Date>,
    end_date: Option<Date>,
) -> RequestTarget {
    let (operator, dates) = build_date_range_filter(start_date, end_date).unwrap_or(("*", vec![]));
    RequestTarget::new("/time_entries.json")
        .with_filter("spent_on", operator, &dates)
        .set_project_scope(ProjectScope::from_optional_root(root_id))
        .set_resource_label("That project")
}

/// Sorts the oldest entry first, so that a new entry shifts no page.
pub(super) fn build_oldest_first_target(target: &RequestTarget) -> RequestTarget {
    target.clone().with_param("sort", "created_on")
}

pub fn fetch_time_entry_page(
    redmine: RedmineClient,
    target: &RequestTarget,
    page: PageParams,
) -> Result<PageResult<TimeEntry>> {
    match redmine.fetch_page(target, page) {
        Err(error) if error.cause == ErrorCause::TooManyProjects => {
            let mut entries = scan_time_entries(redmine, target)?;
            entries.sort_indirectly_by_key(|entry| Reverse((entry.spent_on, entry.id)));
            Ok(page.paginate_rows(entries))
        }
        result => result,
    }
}

pub fn fetch_time_entry(redmine: RedmineClient, id: u64) -> Result<TimeEntry> {
    let target = RequestTarget::new(format!("/time_entries/{id}.json"));
    redmine.fetch_record(target.set_resource_label(format!("Time entry {id}")), "time_entry")
}

/// Returns the custom fields of time entries. A non-admin sees only those of an existing entry.
pub fn fetch_custom_field_candidates(redmine: RedmineClient) -> Result<Vec<NameCandidate>> {
    let target = build_time_entries_target(None, None, None);
    let sample_page = ignore_access_denied_or_not_found(fetch_time_entry_page(
        redmine,
        &target,
        PageParams::from_limit(1),
    ))?;
    Ok(sample_page
        .iter()
        .flat_map(|page| &page.rows)
        .flat_map(|entry| &entry.custom_fields)
        .map(CustomValue::build_named_ref)
        .chain(custom_fields::fetch_admin_fields_by_type(redmine, "time_entry")?)
        .map(NameCandidate::from)
        .collect())
}

/// Returns the visible entries of `user_id`, which defaults to the current user.
pub fn fetch_user_entries_on_date(
    redmine: RedmineClient,
    user_id: Option<u64>,
    date: Option<Date>,
) -> Result<Vec<TimeEntry>> {
    let user = user_id.map_or("me".to_owned(), |id| id.to_string());
    let target = build_time_entries_target(None, date, date).with_filter("user_id", "=", &[user]);
    Ok(ignore_access_denied_or_not_found(scan_time_entries(redmine, &target))?.unwrap_or_default())
}

fn scan_time_entries(redmine: RedmineClient, target: &RequestTarget) -> Result<Vec<TimeEntry>> {
    redmine.scan_rows(&build_oldest_first_target(target), |entry| entry)
}
