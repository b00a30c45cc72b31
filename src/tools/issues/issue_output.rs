//! The output types of one issue and of its field changes.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;

use crate::redmine::RedmineClient;
use crate::redmine::field_diff::{FieldChange, FieldDiff};
use crate::redmine::field_value::FieldValue;
use crate::redmine::model::{
    Attachment, CustomValue, Issue, NamedRef, format_custom_values, get_optional_name,
};
use crate::services::query::LabeledIssue;
use crate::tools::ToolContext;
use crate::tools::framework::limits::{OutputLimits, fit_limits_to_budget};
use crate::tools::framework::output::{
    ToolOutput, get_byte_budget, get_count_if_truncated, take_first_items, take_last_items,
};
use crate::util::json::RoundedNumber;
use crate::util::secret::mask_secrets;
use crate::util::text::truncation_check::TruncationLimits;
use crate::util::text::{truncate_to_json_escaped_bytes, truncate_with_ellipsis};

/// The bytes of a description that a default output always includes.
pub const MAX_DESCRIPTION_BYTES: usize = 5000;
/// The bytes of a description that the output of a write repeats.
pub const MAX_ECHOED_DESCRIPTION_BYTES: usize = 600;
/// The bytes of one text in a row of a list.
pub const MAX_CELL_BYTES: usize = 1000;
pub const DESCRIPTION_TRUNCATION_LIMITS: TruncationLimits = TruncationLimits {
    max_unpaged_bytes: MAX_DESCRIPTION_BYTES,
    truncation_offsets: &[MAX_ECHOED_DESCRIPTION_BYTES, MAX_CELL_BYTES],
};
pub const CUSTOM_LABELS_UNAVAILABLE: &str = "labels of custom values";
pub const MAX_SUBTASK_SUBJECT_BYTES: usize = 150;
pub const UNTRUNCATED_ISSUE_HINT: &str = "get_issue whole=true";

#[derive(Serialize)]
pub struct IssueOutput<'a> {
    id: u64,
    project: &'a NamedRef,
    tracker: &'a NamedRef,
    status: NamedRef,
    priority: &'a NamedRef,
    author: Option<&'a NamedRef>,
    assigned_to: Option<&'a NamedRef>,
    version: Option<&'a NamedRef>,
    category: Option<&'a NamedRef>,
    parent: Option<IdOutput>,
    subject: &'a str,
    description: String,
    description_total_chars: Option<usize>,
    start_date: Option<Date>,
    due_date: Option<Date>,
    done_ratio: u8,
    estimated_hours: Option<RoundedNumber>,
    total_estimated_hours: Option<RoundedNumber>,
    spent_hours: Option<RoundedNumber>,
    total_spent_hours: Option<RoundedNumber>,
    is_private: bool,
    custom_fields: Vec<CustomValueRow<'a>>,
    custom_fields_count: Option<usize>,
    created_on: Option<Timestamp>,
    updated_on: Option<Timestamp>,
    closed_on: Option<Timestamp>,
    url: String,
    relations: Vec<RelationRow<'a>>,
    relations_count: Option<usize>,
    children: Vec<SubtaskRow<'a>>,
    children_count: Option<usize>,
    attachments: Vec<AttachmentRow<'a>>,
    attachments_count: Option<usize>,
    watchers: &'a [NamedRef],
    watchers_count: Option<usize>,
    allowed_statuses: Vec<&'a str>,
    unavailable: Vec<&'static str>,
}

/// The arguments that fetch the omitted parts.
#[derive(Default, Serialize)]
pub struct IssueContinuationHints {
    pub description: Option<String>,
    pub shortened: Option<&'static str>,
    pub older_notes: Option<String>,
    pub shortened_notes: Option<String>,
    pub older_changes: Option<String>,
}

#[derive(Serialize)]
pub struct IdOutput {
    pub id: u64,
}

#[derive(Serialize)]
struct RelationRow<'a> {
    r#type: &'a str,
    issue_id: u64,
    delay: Option<i32>,
}

#[derive(Serialize)]
struct SubtaskRow<'a> {
    id: u64,
    tracker: &'a str,
    subject: String,
    status: Option<&'a str>,
    assigned_to: Option<&'a str>,
    start_date: Option<Date>,
    due_date: Option<Date>,
}

#[derive(PartialEq, Serialize)]
pub struct CustomValueRow<'a> {
    id: u64,
    name: &'a str,
    value: Value,
}

#[derive(Serialize)]
pub struct AttachmentRow<'a> {
    id: u64,
    filename: &'a str,
    filesize: u64,
    description: &'a str,
    author: Option<&'a str>,
}

impl<'a> IssueOutput<'a> {
    pub fn new(
        redmine: RedmineClient,
        labeled_issue: &'a LabeledIssue,
        max_description_bytes: usize,
        limits: OutputLimits,
    ) -> (Self, IssueContinuationHints) {
        let issue = &labeled_issue.issue;
        let full_description = mask_secrets(&issue.description);
        let description = truncate_to_json_escaped_bytes(&full_description, max_description_bytes);
        let mut hints = IssueContinuationHints::default();
        let mut description_total_chars = None;
        if description.len() < full_description.len() {
            hints.description = Some(format!("get_issue description_offset={}", description.chars().count()));
            description_total_chars = Some(full_description.chars().count());
        }
        let max_items = limits.max_items;
        let watchers = issue.watchers.as_deref().unwrap_or_default();
        let non_empty_fields: Vec<&CustomValue> = issue
            .custom_fields
            .iter()
            .filter(|field| !format_custom_values(&field.value).is_empty())
            .collect();
        let hidden_parts = [
            ("watchers", issue.watchers.is_none()),
            ("spent_hours", issue.spent_hours.is_none()),
            ("others' spent_hours", labeled_issue.is_other_users_time_hidden),
            (CUSTOM_LABELS_UNAVAILABLE, labeled_issue.has_missing_labels),
        ];
        let record = Self {
            id: issue.id,
            project: &issue.project,
            tracker: &issue.tracker,
            status: issue.status.build_named_ref(),
            priority: &issue.priority,
            author: issue.author.as_ref(),
            assigned_to: issue.assigned_to.as_ref(),
            version: issue.fixed_version.as_ref(),
            category: issue.category.as_ref(),
            parent: issue.get_parent_id().map(|id| IdOutput { id }),
            subject: &issue.subject,
            description: description.to_owned(),
            description_total_chars,
            start_date: issue.start_date,
            due_date: issue.due_date,
            done_ratio: issue.done_ratio,
            estimated_hours: issue.estimated_hours.map(RoundedNumber),
            total_estimated_hours: round_total_if_different(
                issue.total_estimated_hours,
                issue.estimated_hours,
            ),
            spent_hours: issue.spent_hours.map(RoundedNumber),
            total_spent_hours: round_total_if_different(issue.total_spent_hours, issue.spent_hours),
            is_private: issue.is_private,
            custom_fields: build_custom_value_rows(non_empty_fields.iter().copied(), limits),
            custom_fields_count: get_count_if_truncated(&non_empty_fields, max_items),
            created_on: issue.created_on,
            updated_on: issue.updated_on,
            closed_on: issue.closed_on,
            url: redmine.build_url(format_args!("/issues/{}", issue.id)),
            relations: build_relation_rows(issue, max_items),
            relations_count: get_count_if_truncated(&issue.relations, max_items),
            children: build_subtask_rows(labeled_issue, max_items),
            children_count: get_count_if_truncated(&issue.children, max_items),
            attachments: build_newest_attachment_rows(&issue.attachments, max_items),
            attachments_count: get_count_if_truncated(&issue.attachments, max_items),
            watchers: take_first_items(watchers, max_items),
            watchers_count: get_count_if_truncated(watchers, max_items),
            allowed_statuses: issue
                .allowed_statuses
                .iter()
                .flatten()
                .map(|status| status.name.as_str())
                .collect(),
            unavailable: hidden_parts
                .into_iter()
                .filter(|(_, is_hidden)| *is_hidden)
                .map(|(name, _)| name)
                .collect(),
        };
        let counts =
            [record.relations_count, record.children_count, record.attachments_count, record.watchers_count];
        let is_truncated = counts.iter().any(Option::is_some)
            || record.custom_fields != build_custom_value_rows(non_empty_fields, OutputLimits::UNLIMITED);
        if is_truncated {
            hints.shortened = Some(UNTRUNCATED_ISSUE_HINT);
        }
        (record, hints)
    }
}

/// Returns `None` if `total_hours`, which includes subtasks, equals the issue's `direct_hours`.
fn round_total_if_different(total_hours: Option<f64>, direct_hours: Option<f64>) -> Option<RoundedNumber> {
    if total_hours == direct_hours { None } else { total_hours.map(RoundedNumber) }
}

/// Builds the output of a write: `issue`, followed by the fields that `build_metadata` returns.
pub fn load_written_issue_output<A: Serialize>(
    context: ToolContext,
    issue: &Issue,
    build_metadata: impl Fn(OutputLimits) -> A,
) -> ToolOutput {
    #[derive(Serialize)]
    struct WrittenIssueOutput<'a, A> {
        #[serde(flatten)]
        record: IssueOutput<'a>,
        more: IssueContinuationHints,
        #[serde(flatten)]
        metadata: A,
    }
    let byte_budget = get_byte_budget(context.call);
    let max_description_bytes = if byte_budget.is_some() { MAX_ECHOED_DESCRIPTION_BYTES } else { usize::MAX };
    let labeled_issue = LabeledIssue::new(context.redmine, Issue { journals: vec![], ..issue.clone() });
    fit_limits_to_budget(byte_budget, |limits| {
        let (record, hints) =
            IssueOutput::new(context.redmine, &labeled_issue, max_description_bytes, limits);
        ToolOutput::serialize_pruned(WrittenIssueOutput {
            record,
            more: hints,
            metadata: build_metadata(limits),
        })
    })
}

fn build_relation_rows(issue: &Issue, max_items: usize) -> Vec<RelationRow<'_>> {
    let rows = take_first_items(&issue.relations, max_items).iter().map(|relation| {
        let (r#type, issue_id) = relation.get_type_and_other_issue(issue.id);
        RelationRow { r#type, issue_id, delay: relation.delay.filter(|&delay| delay != 0) }
    });
    rows.collect()
}

fn build_subtask_rows(labeled_issue: &LabeledIssue, max_items: usize) -> Vec<SubtaskRow<'_>> {
    let rows = take_first_items(&labeled_issue.issue.children, max_items).iter().map(|child| {
        let subtask = labeled_issue.subtasks.get(&child.id);
        SubtaskRow {
            id: child.id,
            tracker: &child.tracker.name,
            subject: truncate_with_ellipsis(&child.subject, MAX_SUBTASK_SUBJECT_BYTES),
            status: subtask.map(|issue| issue.status.name.as_str()),
            assigned_to: subtask.and_then(|issue| get_optional_name(&issue.assigned_to)),
            start_date: subtask.and_then(|issue| issue.start_date),
            due_date: subtask.and_then(|issue| issue.due_date),
        }
    });
    rows.collect()
}

pub fn build_custom_value_rows<'a>(
    fields: impl IntoIterator<Item = &'a CustomValue>,
    limits: OutputLimits,
) -> Vec<CustomValueRow<'a>> {
    fields
        .into_iter()
        .take(limits.max_items)
        .map(|field| CustomValueRow::new(field, limits.max_custom_value_bytes))
        .collect()
}

impl<'a> CustomValueRow<'a> {
    fn new(field: &'a CustomValue, max_bytes: usize) -> Self {
        let texts: Vec<String> = format_custom_values(&field.value)
            .iter()
            .map(|text| truncate_with_ellipsis(text, max_bytes))
            .collect();
        let value = if field.multiple { texts.into() } else { texts.concat().into() };
        Self { id: field.id, name: &field.name, value }
    }
}

pub fn build_newest_attachment_rows(attachments: &[Attachment], max_items: usize) -> Vec<AttachmentRow<'_>> {
    let rows = take_last_items(attachments, max_items).iter().map(|attachment| AttachmentRow {
        id: attachment.id,
        filename: &attachment.filename,
        filesize: attachment.filesize,
        description: &attachment.description,
        author: get_optional_name(&attachment.author),
    });
    rows.collect()
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum FieldChangeOutput {
    Replaced {
        from: Value,
        to: Value,
    },
    Collection {
        added: Vec<Value>,
        added_count: Option<usize>,
        removed: Vec<Value>,
        removed_count: Option<usize>,
    },
    Modified(bool),
}

/// The field changes of one or more journals.
#[derive(Default, Serialize)]
pub struct JournalChangesOutput {
    changes: IndexMap<String, FieldChangeOutput>,
    changes_count: Option<usize>,
}

impl JournalChangesOutput {
    pub fn new(differences: &[FieldDiff], max_items: usize) -> Self {
        Self {
            changes: build_limited_field_changes(differences, max_items),
            changes_count: get_count_if_truncated(differences, max_items),
        }
    }
}

pub fn build_field_changes(differences: &[FieldDiff]) -> IndexMap<String, FieldChangeOutput> {
    build_limited_field_changes(differences, usize::MAX)
}

pub fn build_limited_field_changes(
    differences: &[FieldDiff],
    max_items: usize,
) -> IndexMap<String, FieldChangeOutput> {
    take_first_items(differences, max_items)
        .iter()
        .map(|diff| (diff.name.clone(), FieldChangeOutput::from_change(&diff.change, max_items)))
        .collect()
}

impl FieldChangeOutput {
    fn from_change(change: &FieldChange, max_items: usize) -> Self {
        match change {
            FieldChange::Replaced { from, to } => {
                Self::Replaced { from: from.format_truncated_json(), to: to.format_truncated_json() }
            }
            FieldChange::Collection { added, removed } => Self::Collection {
                added: format_first_values(added, max_items),
                added_count: get_count_if_truncated(added, max_items),
                removed: format_first_values(removed, max_items),
                removed_count: get_count_if_truncated(removed, max_items),
            },
            FieldChange::Modified => Self::Modified(true),
        }
    }
}

fn format_first_values(values: &[FieldValue], max_items: usize) -> Vec<Value> {
    take_first_items(values, max_items).iter().map(FieldValue::format_truncated_json).collect()
}
