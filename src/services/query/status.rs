//! The statuses that a query covers.

use super::request::IssueQuery;
use super::search::IssueSearch;
use super::value_filter::ValueFilter;
use crate::redmine::fields::{CLOSED_ON, CREATED_ON, STATUS, UPDATED_ON, VERSION};
use crate::redmine::model::{IssueStatus, NamedRef};
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::{ProjectScope, RedmineClient, enumerations};
use crate::util::error::{Result, build_validation_error};

#[derive(Default)]
pub enum StatusScope {
    Category(StatusCategory),
    Listed(Vec<NamedRef>),
    /// The saved query determines the statuses.
    #[default]
    SavedQuery,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StatusCategory {
    Open,
    Closed,
    All,
}

/// One value of the filter.
enum StatusFilterValue {
    Category(StatusCategory),
    Status(u64),
}

impl StatusCategory {
    fn from_name(name: &NameOrId) -> Option<Self> {
        let keywords = [("open", Self::Open), ("closed", Self::Closed), ("all", Self::All), ("*", Self::All)];
        keywords.into_iter().find(|(keyword, _)| name.matches_keyword(keyword)).map(|(_, category)| category)
    }

    /// Lookups and queries about the past include closed issues by default.
    fn get_default_for_query(query: &IssueQuery) -> Self {
        let is_lookup = query.search_text.is_some() || query.saved_query.is_some() || !query.ids.is_empty();
        let is_history = query.changed_since.is_some()
            || !query.parents.is_empty()
            || [&CREATED_ON, &UPDATED_ON, &VERSION].into_iter().any(|field| query.has_field_filter(field));
        if query.has_field_filter(&CLOSED_ON) {
            Self::Closed
        } else if is_lookup || is_history {
            Self::All
        } else {
            Self::Open
        }
    }
}

impl StatusFilterValue {
    fn matches_status(&self, status: &IssueStatus) -> bool {
        let is_closed = status.is_closed == Some(true);
        match self {
            Self::Category(StatusCategory::All) => true,
            Self::Category(StatusCategory::Open) => !is_closed,
            Self::Category(StatusCategory::Closed) => is_closed,
            Self::Status(id) => *id == status.id,
        }
    }
}

impl StatusScope {
    pub fn from_query(redmine: RedmineClient, query: &IssueQuery) -> Result<Self> {
        if query.statuses.is_empty() {
            return Ok(Self::Category(StatusCategory::get_default_for_query(query)));
        }
        if let Some(category) = query.statuses.get_single_value().and_then(StatusCategory::from_name) {
            return Ok(Self::Category(category));
        }
        let filter = query.statuses.try_map_values(|name| match StatusCategory::from_name(name) {
            Some(category) => Ok(StatusFilterValue::Category(category)),
            None => Ok(StatusFilterValue::Status(
                name_resolution::resolve_name(redmine, EntityKind::Status, name, &ProjectScope::All)?.id,
            )),
        })?;
        let statuses: Vec<NamedRef> = enumerations::fetch_statuses(redmine)?
            .iter()
            .filter(|status| {
                filter.matches_value(|value| value.is_some_and(|value| value.matches_status(status)))
            })
            .map(IssueStatus::build_named_ref)
            .collect();
        if statuses.is_empty() {
            return Err(build_validation_error("`status_id` excludes every status."));
        }
        Ok(Self::Listed(statuses))
    }

    pub fn add_to_search(&self, search: &mut IssueSearch) {
        match self {
            Self::Category(StatusCategory::Open) => {
                search.add_unary_filter(STATUS.key, "o", |issue| !issue.is_closed())
            }
            Self::Category(StatusCategory::Closed) => {
                search.add_unary_filter(STATUS.key, "c", |issue| issue.is_closed())
            }
            Self::Listed(statuses) => {
                let ids = statuses.iter().map(|status| Some(status.id)).collect();
                search.add_reference_filter(&STATUS, ValueFilter { included: ids, excluded: vec![] });
            }
            Self::Category(StatusCategory::All) | Self::SavedQuery => {}
        }
    }
}

impl std::fmt::Display for StatusScope {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Category(StatusCategory::Open) => formatter.write_str("open"),
            Self::Category(StatusCategory::Closed) => formatter.write_str("closed"),
            Self::Category(StatusCategory::All) => formatter.write_str("all"),
            Self::Listed(statuses) => formatter.write_str(
                &statuses.iter().map(|status| status.name.as_str()).collect::<Vec<_>>().join(", "),
            ),
            Self::SavedQuery => formatter.write_str("saved query"),
        }
    }
}
