//! The filters of `search_issues`.

use serde_json::{Map, Value};

use crate::redmine::fields as field;
use crate::redmine::model::format_custom_values;
use crate::redmine::name_resolution::NameOrId;
use crate::services::query::{IssueQuery, ValueFilter};
use crate::tools::framework::arguments::{Argument, ParseContext, arguments};
use crate::tools::framework::blank_values::reject_blank_strings_on_cli;
use crate::util::dates::{Clock, DateTimeRange};
use crate::util::error::{Result, build_usage_error};

arguments! {
    struct IssueFilterArguments {
        /// Subprojects included
        project_id: ValueFilter<NameOrId>,
        /// open, closed, all or statuses. Default open, but all with query, ids, parent_id,
        /// version_id, created, updated or changes_since
        status_id: ValueFilter<NameOrId>,
        /// Or me
        assigned_to_id | assignee_id: ValueFilter<NameOrId>,
        /// Words in subject, description or notes
        query | q | text: Option<String>,
        ids | id | issue_id | issue_ids: Vec<u64>,
        tracker_id: ValueFilter<NameOrId>,
        priority_id: ValueFilter<NameOrId>,
        author_id: ValueFilter<NameOrId>,
        watcher_id: ValueFilter<NameOrId>,
        version_id | fixed_version_id: ValueFilter<NameOrId>,
        category_id: ValueFilter<NameOrId>,
        /// All descendants
        parent_id | parent_issue_id: ValueFilter<u64>,
        /// Range
        start | start_date: ValueFilter<DateTimeRange>,
        /// Range; overdue is ..yesterday
        due | due_date: ValueFilter<DateTimeRange>,
        /// Range
        created | created_on: ValueFilter<DateTimeRange>,
        /// Range
        updated | updated_on: ValueFilter<DateTimeRange>,
        /// Range
        closed | closed_on: ValueFilter<DateTimeRange>,
        /// {name: value}; dates and numbers take ranges
        custom_fields: CustomFieldFilters,
        saved_query_id | query_id: Option<NameOrId>,
        /// Date or time: adds each row's changes and notes since then
        changes_since: Option<DateTimeRange>,
    }
}

/// `{name: value}`. Text can contain commas, so a list is split only after the field's format is known.
#[derive(Default)]
pub struct CustomFieldFilters(Vec<(NameOrId, ValueFilter<String>)>);

impl Argument for CustomFieldFilters {
    const DEFAULT_FACTORY: Option<fn() -> Self> = Some(Self::default);

    fn build_schema() -> Value {
        Map::build_schema()
    }

    fn parse_value(value: &Value, context: ParseContext) -> Result<Self, String> {
        let mut filters = Vec::new();
        for (key, value) in Map::parse_value(value, context)? {
            reject_blank_strings_on_cli(&key, &value, context)?;
            let mut texts = format_custom_values(&value);
            if texts.is_empty() {
                texts.push("none".into());
            }
            let filter = ValueFilter::parse_value(&texts.into(), context)
                .map_err(|reason| format!("{key} {reason}"))?;
            filters.push((NameOrId::from_custom_field_key(&key), filter));
        }
        Ok(Self(filters))
    }
}

impl IssueFilterArguments {
    pub fn parse_issue_query(&self, clock: Clock) -> Result<IssueQuery> {
        let changed_since = match self.changes_since {
            Some(DateTimeRange { from: Some(start), .. }) => Some(start.to_start_timestamp()),
            Some(_) => return Err(build_usage_error("`changes_since` requires a start date.")),
            None => None,
        };
        Ok(IssueQuery {
            projects: self.project_id.clone(),
            statuses: self.status_id.clone(),
            references: vec![
                (&field::ASSIGNEE, self.assigned_to_id.clone()),
                (&field::AUTHOR, self.author_id.clone()),
                (&field::TRACKER, self.tracker_id.clone()),
                (&field::PRIORITY, self.priority_id.clone()),
                (&field::VERSION, self.version_id.clone()),
                (&field::CATEGORY, self.category_id.clone()),
            ],
            watchers: self.watcher_id.clone(),
            parents: self.parent_id.clone(),
            date_ranges: vec![(&field::START_DATE, self.start.clone()), (&field::DUE_DATE, self.due.clone())],
            timestamp_ranges: vec![
                (&field::CREATED_ON, self.created.clone()),
                (&field::CLOSED_ON, self.closed.clone()),
                (&field::UPDATED_ON, self.updated.clone()),
            ],
            custom_fields: self.custom_fields.0.clone(),
            clock,
            ids: self.ids.clone(),
            search_text: self.query.clone(),
            saved_query: self.saved_query_id.clone(),
            changed_since,
        })
    }
}
