//! The `search_issues` tool: a page of rows, or totals over all matches.

use indexmap::IndexMap;
use serde::Serialize;

use super::filters::IssueFilterArguments;
use super::issue_output::{CUSTOM_LABELS_UNAVAILABLE, JournalChangesOutput, MAX_CELL_BYTES};
use crate::redmine::field_value::FieldValue;
use crate::redmine::model::Journal;
use crate::services::query::{
    GroupKey, GroupedIssues, IssueActivity, IssueGroup, IssueGrouping, IssueList, IssueListRow,
    QueryCoverage, QueryResult, ResultLayout, execute_query,
};
use crate::tools::ToolContext;
use crate::tools::framework::argument_types::TrimmedString;
use crate::tools::framework::arguments::arguments;
use crate::tools::framework::output::{
    ToolOutput, build_list_output, format_project_list_notice, get_byte_budget, get_count_if_truncated,
    take_last_items,
};
use crate::util::call_context::CallContext;
use crate::util::error::Result;
use crate::util::json::{RoundedNumber, is_false};
use crate::util::paging::PageParams;
use crate::util::text::truncate_with_ellipsis;

const MAX_STATUSES_PER_ROW: usize = 10;
const MAX_NOTES_PER_ROW: usize = 3;
const MAX_CHANGES_PER_ROW: usize = 12;
const MAX_NOTE_BYTES: usize = 200;

arguments! {
    struct SearchIssuesArguments {
        ..filters: IssueFilterArguments,
        ..layout: ResultLayoutArguments,
        ..page: PageParams,
    }

    struct ResultLayoutArguments {
        /// Such as priority:desc,due_date. Default id:desc
        sort: Option<TrimmedString>,
        /// Columns instead of the usual, such as start_date, version, blocked_by or a custom field
        fields: Vec<TrimmedString>,
        /// One or two columns, such as status or due_date:week: counts and hours over every match
        group_by: Vec<TrimmedString>,
        /// With group_by: a numeric custom field
        sum: Option<TrimmedString>,
    }
}

#[derive(Serialize)]
struct IssueRow {
    id: u64,
    /// Omitted if it is the query's project.
    project: Option<String>,
    #[serde(flatten)]
    cells: IndexMap<String, FieldValue>,
    #[serde(flatten)]
    blocker_ids: IndexMap<&'static str, Vec<u64>>,
    #[serde(flatten)]
    activity: Option<IssueActivityOutput>,
}

/// The activity of an issue since `changes_since`.
#[derive(Default, Serialize)]
struct IssueActivityOutput {
    #[serde(skip_serializing_if = "is_false")]
    created: bool,
    #[serde(flatten)]
    changes: JournalChangesOutput,
    /// The status history, if `changes` would hide a transition, such as a close followed by a reopen.
    statuses: Vec<FieldValue>,
    notes: Vec<NoteRow>,
    notes_count: Option<usize>,
    unavailable: Vec<&'static str>,
}

#[derive(Serialize)]
struct NoteRow {
    user: String,
    #[serde(skip_serializing_if = "is_false")]
    private: bool,
    notes: String,
}

#[derive(Serialize)]
struct IssueGroupRow {
    name: String,
    id: Option<u64>,
    /// With two groupings, the value of each under its column name.
    #[serde(flatten)]
    keys: IndexMap<String, String>,
    count: usize,
    estimated_hours: RoundedNumber,
    spent_hours: Option<RoundedNumber>,
    sum: Option<RoundedNumber>,
}

#[derive(Default, Serialize)]
struct IssueSearchMetadata {
    status: String,
    total_issues: Option<usize>,
    unavailable: Vec<String>,
    note: Option<&'static str>,
    more: Option<&'static str>,
}

/// The limits on each row of the output.
struct RowLimits {
    max_cell_bytes: usize,
    max_notes: usize,
    max_note_bytes: usize,
    max_changes: usize,
}

pub fn search_issues(context: ToolContext, args: &SearchIssuesArguments) -> Result<ToolOutput> {
    let query = args.filters.parse_issue_query(context.settings.clock)?;
    Ok(match execute_query(context.redmine, &query, &args.layout.to_layout(), args.page)? {
        QueryResult::Rows(list) => build_rows_output(context.call, args, list),
        QueryResult::Groups(grouped_issues) => build_groups_output(context.call, args, grouped_issues),
    })
}

impl ResultLayoutArguments {
    fn to_layout(&self) -> ResultLayout<'_> {
        ResultLayout {
            sort: self.sort.as_ref().map(|keys| keys.0.as_str()),
            fields: self.fields.iter().map(|name| name.0.as_str()).collect(),
            group_by: self.group_by.iter().map(|name| name.0.as_str()).collect(),
            sum: self.sum.as_ref().map(|name| name.0.as_str()),
        }
    }
}

fn build_rows_output(call: &CallContext, args: &SearchIssuesArguments, list: IssueList) -> ToolOutput {
    let has_default_columns = args.layout.fields.is_empty();
    let mut metadata = IssueSearchMetadata::new(&list.coverage);
    if list.rows.total_count == 0 && list.coverage.has_text_field_filter() {
        metadata.note = Some("A text field must match exactly, letter case too.");
    }

    let limits = RowLimits::from_call(call);
    let rows = list.rows.map_rows(|IssueListRow { issue, blocker_ids, activity }| {
        let mut cells = IndexMap::new();
        for column in &list.columns {
            let mut value = column.get_value(&issue);
            if let FieldValue::Text(text) = &value
                && text.len() > limits.max_cell_bytes
            {
                metadata.more = Some("Texts ending in … are shortened; get_issue has them whole.");
                value = truncate_with_ellipsis(text, limits.max_cell_bytes).into();
            }
            cells.insert(column.get_name().to_owned(), value);
        }
        let includes_project = has_default_columns && list.project_id != Some(issue.project.id);
        IssueRow {
            id: issue.id,
            project: includes_project.then_some(issue.project.name),
            cells,
            blocker_ids: blocker_ids.into_iter().collect(),
            activity: activity.map(|activity| IssueActivityOutput::new(activity, &limits)),
        }
    });

    let mut column_names = vec!["id"];
    if !has_default_columns {
        column_names.extend(list.columns.iter().map(|column| column.get_name()).filter(|&name| name != "id"));
    }
    column_names.extend(list.dependency_columns.iter().map(|column| column.name));
    let columns = column_names.into_iter().map(String::from).collect();
    build_list_output(call, args.page, rows, metadata).with_csv_columns(columns)
}

fn build_groups_output(
    call: &CallContext,
    args: &SearchIssuesArguments,
    grouped_issues: GroupedIssues,
) -> ToolOutput {
    let GroupedIssues { groupings, groups, coverage } = grouped_issues;
    let mut metadata = IssueSearchMetadata::new(&coverage);
    metadata.total_issues = Some(groups.iter().map(|group| group.issue_count).sum());
    if groups.iter().any(|group| group.spent_hours.is_none()) {
        metadata.unavailable.push("spent_hours".into());
    }
    let rows = args
        .page
        .paginate_rows(groups)
        .map_rows(|group| IssueGroupRow::new(&group, &groupings, &args.layout));
    build_list_output(call, args.page, rows, metadata)
}

impl RowLimits {
    fn from_call(call: &CallContext) -> Self {
        match get_byte_budget(call) {
            Some(_) => Self {
                max_cell_bytes: MAX_CELL_BYTES,
                max_notes: MAX_NOTES_PER_ROW,
                max_note_bytes: MAX_NOTE_BYTES,
                max_changes: MAX_CHANGES_PER_ROW,
            },
            None => Self {
                max_cell_bytes: usize::MAX,
                max_notes: usize::MAX,
                max_note_bytes: usize::MAX,
                max_changes: usize::MAX,
            },
        }
    }
}

impl IssueSearchMetadata {
    fn new(coverage: &QueryCoverage) -> Self {
        let mut unavailable =
            Vec::from_iter(format_project_list_notice("watchers", &coverage.watchers_hidden_in));
        unavailable.extend(format_project_list_notice("others' issues", &coverage.issues_hidden_in));
        unavailable.extend(format_project_list_notice("others' spent_hours", &coverage.time_hidden_in));
        for entries in coverage.hidden_fields.chunk_by(|a, b| a.0 == b.0) {
            let (field_name, _) = &entries[0];
            let projects: Vec<String> = entries.iter().map(|(_, project)| project.clone()).collect();
            unavailable.extend(format_project_list_notice(
                &format!("{field_name}, which is hidden or not used"),
                &projects,
            ));
        }
        if coverage.has_unresolved_labels {
            unavailable.push(CUSTOM_LABELS_UNAVAILABLE.to_owned());
        }
        Self { status: coverage.status.to_string(), unavailable, ..Self::default() }
    }
}

impl IssueActivityOutput {
    fn new(activity: IssueActivity, limits: &RowLimits) -> Self {
        let IssueActivity::Available { is_created, differences, status_history, notes } = activity else {
            return Self { unavailable: vec!["changes"], ..Self::default() };
        };
        let statuses = if status_history.len() > 2 {
            take_last_items(&status_history, MAX_STATUSES_PER_ROW)
        } else {
            &[]
        };
        Self {
            created: is_created,
            changes: JournalChangesOutput::new(&differences, limits.max_changes),
            statuses: statuses.to_vec(),
            notes: take_last_items(&notes, limits.max_notes)
                .iter()
                .map(|note| NoteRow::new(note, limits.max_note_bytes))
                .collect(),
            notes_count: get_count_if_truncated(&notes, limits.max_notes),
            unavailable: vec![],
        }
    }
}

impl NoteRow {
    fn new(journal: &Journal, max_bytes: usize) -> Self {
        Self {
            user: journal.user.name.clone(),
            private: journal.private_notes,
            notes: truncate_with_ellipsis(&journal.notes, max_bytes),
        }
    }
}

impl IssueGroupRow {
    fn new(group: &IssueGroup, groupings: &[IssueGrouping], layout: &ResultLayoutArguments) -> Self {
        let (name, id, keys) = match &group.keys[..] {
            [(name, id)] => (name.clone(), *id, IndexMap::new()),
            keys => {
                let labels: Vec<String> = keys.iter().map(format_group_key).collect();
                let column_names = groupings.iter().map(|grouping| grouping.column.get_name().to_owned());
                (labels.join(" / "), None, column_names.zip(labels).collect())
            }
        };
        Self {
            name,
            id,
            keys,
            count: group.issue_count,
            estimated_hours: RoundedNumber(group.estimated_hours),
            spent_hours: group.spent_hours.map(RoundedNumber),
            sum: layout.sum.is_some().then_some(RoundedNumber(group.custom_field_sum)),
        }
    }
}

fn format_group_key((name, id): &GroupKey) -> String {
    match id {
        Some(id) => format!("{name} (#{id})"),
        None => name.clone(),
    }
}
