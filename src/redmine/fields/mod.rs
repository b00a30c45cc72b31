//! An issue's fields, each declared once: its names, column, filter, and how it is written and compared.

pub mod compare;
pub mod field_diff;
pub mod field_value;

use serde_json::{Map, Value};

use self::compare::{WriteComparison, are_custom_values_equal, build_custom_fields_json};
use self::field_value::FieldValue;
use crate::redmine::model::{Issue, JournalDetail, NamedRef};
use crate::redmine::names::EntityKind;
use crate::util::text::alias_lookup::{self, Aliased};

pub struct IssueField {
    /// The name in tool output.
    pub name: &'static str,
    aliases: &'static [&'static str],
    pub get_value: fn(&Issue) -> FieldValue,
    /// The kind of entity that the field's id refers to.
    pub entity_kind: Option<EntityKind>,
    /// Redmine's name for the field in a filter, a write and a journal.
    pub key: &'static str,
    /// Redmine's name for the column, if Redmine's sort order matches the local one.
    pub sort_column: Option<&'static str>,
    pub access: FieldAccess,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FieldAccess {
    ReadOnly,
    /// Writable, but never empty.
    Required,
    Optional,
}

macro_rules! fields {
    ($($constant:ident = $field:expr;)*) => {
        $(pub static $constant: IssueField = $field;)*
        pub static FIELDS: &[&IssueField] = &[$(&$constant),*];
    };
}

fields! {
    ID = IssueField::new("id", |issue| issue.id.into()).with_key("issue_id").mark_sortable();
    PROJECT = IssueField::new("project", |issue| issue.project.clone().into())
        .with_reference(EntityKind::Project, "project_id").mark_sortable().mark_writable_non_nullable();
    TRACKER = IssueField::new("tracker", |issue| issue.tracker.clone().into())
        .with_reference(EntityKind::Tracker, "tracker_id").mark_sortable().mark_writable_non_nullable();
    STATUS = IssueField::new("status", |issue| issue.status.build_named_ref().into())
        .with_reference(EntityKind::Status, "status_id").mark_sortable().mark_writable_non_nullable();
    PRIORITY = IssueField::new("priority", |issue| issue.priority.clone().into())
        .with_reference(EntityKind::Priority, "priority_id").mark_sortable().mark_writable_non_nullable();
    SUBJECT = IssueField::new("subject", |issue| issue.subject.as_str().into()).mark_sortable().mark_writable_non_nullable();
    ASSIGNEE = IssueField::new("assigned_to", |issue| issue.assigned_to.clone().into())
        .with_aliases(&["assignee"]).with_reference(EntityKind::User, "assigned_to_id").mark_sortable().mark_writable_nullable();
    AUTHOR = IssueField::new("author", |issue| issue.author.clone().into()).with_reference(EntityKind::User, "author_id").mark_sortable();
    VERSION = IssueField::new("version", |issue| issue.fixed_version.clone().into())
        .with_aliases(&["fixed_version"]).with_reference(EntityKind::Version, "fixed_version_id").with_sort_column("fixed_version").mark_writable_nullable();
    CATEGORY = IssueField::new("category", |issue| issue.category.clone().into())
        .with_reference(EntityKind::Category, "category_id").mark_sortable().mark_writable_nullable();
    PARENT = IssueField::new("parent_id", |issue| issue.get_parent_id().into()).with_aliases(&["parent_issue_id"]).mark_writable_nullable();
    START_DATE = IssueField::new("start_date", |issue| issue.start_date.into()).mark_sortable().mark_writable_nullable();
    DUE_DATE = IssueField::new("due_date", |issue| issue.due_date.into()).mark_sortable().mark_writable_nullable();
    ESTIMATE = IssueField::new("estimated_hours", |issue| issue.estimated_hours.into()).mark_sortable().mark_writable_nullable();
    DONE_RATIO = IssueField::new("done_ratio", |issue| issue.done_ratio.into()).mark_sortable().mark_writable_non_nullable();
    SPENT = IssueField::new("spent_hours", |issue| issue.spent_hours.into());
    IS_PRIVATE = IssueField::new("is_private", |issue| issue.is_private.into()).mark_writable_non_nullable();
    CREATED_ON = IssueField::new("created_on", |issue| issue.created_on.into()).mark_sortable();
    UPDATED_ON = IssueField::new("updated_on", |issue| issue.updated_on.into()).mark_sortable();
    CLOSED_ON = IssueField::new("closed_on", |issue| issue.closed_on.into()).mark_sortable();
    DESCRIPTION = IssueField::new("description", |issue| issue.description.as_str().into()).mark_writable_nullable();
}

impl IssueField {
    const fn new(name: &'static str, get_value: fn(&Issue) -> FieldValue) -> Self {
        Self {
            name,
            aliases: &[],
            get_value,
            entity_kind: None,
            key: name,
            sort_column: None,
            access: FieldAccess::ReadOnly,
        }
    }

    const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn with_key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    const fn with_reference(self, kind: EntityKind, key: &'static str) -> Self {
        Self { entity_kind: Some(kind), key, ..self }
    }

    const fn mark_sortable(self) -> Self {
        let name = self.name;
        self.with_sort_column(name)
    }

    const fn with_sort_column(self, column: &'static str) -> Self {
        Self { sort_column: Some(column), ..self }
    }

    const fn mark_writable_non_nullable(self) -> Self {
        Self { access: FieldAccess::Required, ..self }
    }

    const fn mark_writable_nullable(self) -> Self {
        Self { access: FieldAccess::Optional, ..self }
    }

    /// Finds a field by its name or an alias.
    pub fn find_by_name(raw_name: &str) -> Option<&'static Self> {
        alias_lookup::find_by_name_or_alias(FIELDS, raw_name).copied()
    }

    pub fn iter_writable_fields() -> impl Iterator<Item = &'static Self> {
        FIELDS.iter().copied().filter(|field| field.access != FieldAccess::ReadOnly)
    }

    /// Returns Redmine's name for the field's column in an issue list.
    pub fn get_column_name(&self) -> &'static str {
        self.sort_column.unwrap_or(self.name.trim_end_matches("_id"))
    }

    /// Redmine accepts the parent under a different key than it returns.
    pub fn get_write_key(&self) -> &'static str {
        if *self == PARENT { "parent_issue_id" } else { self.key }
    }
}

impl PartialEq for IssueField {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Aliased for &IssueField {
    fn get_name(&self) -> &str {
        self.name
    }

    fn get_aliases(&self) -> &[&str] {
        self.aliases
    }
}

/// The field values to write.
#[derive(Clone, Default)]
pub struct FieldUpdates {
    pub standard_fields: Vec<(&'static IssueField, FieldValue)>,
    /// A null value clears the field.
    pub custom_fields: Vec<(NamedRef, Value)>,
}

impl FieldUpdates {
    /// Makes the subtask of a private `parent` private by default. Its subject would otherwise be public.
    pub fn inherit_privacy(&mut self, parent: &Issue) {
        if parent.is_private && !self.has_field(&IS_PRIVATE) {
            self.set_value(&IS_PRIVATE, true);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.standard_fields.is_empty() && self.custom_fields.is_empty()
    }

    pub fn get_value(&self, field: &IssueField) -> Option<&FieldValue> {
        self.standard_fields.iter().find(|(updated_field, _)| *updated_field == field).map(|(_, value)| value)
    }

    /// Returns the update for the field whose change `detail` records.
    pub fn get_by_journal_detail(&self, detail: &JournalDetail) -> Option<FieldValue> {
        match detail.property.as_str() {
            "attr" => {
                let (_, value) = self.standard_fields.iter().find(|(field, _)| field.key == detail.name)?;
                Some(value.clone())
            }
            "cf" => {
                let (_, value) =
                    self.custom_fields.iter().find(|(field, _)| field.id.to_string() == detail.name)?;
                Some(value.clone().into())
            }
            _ => None,
        }
    }

    pub fn has_field(&self, field: &IssueField) -> bool {
        self.get_value(field).is_some()
    }

    /// Returns the id that `field` is set to.
    pub fn get_id(&self, field: &IssueField) -> Option<u64> {
        self.get_value(field)?.as_id()
    }

    pub fn sets_private_flag(&self) -> bool {
        self.get_value(&IS_PRIVATE) == Some(&FieldValue::Boolean(true))
    }

    pub fn set_value(&mut self, field: &'static IssueField, value: impl Into<FieldValue>) {
        self.standard_fields.retain(|(updated_field, _)| *updated_field != field);
        self.standard_fields.push((field, value.into()));
    }

    /// Does nothing if `value` is `None`.
    pub fn set_optional_value(&mut self, field: &'static IssueField, value: Option<impl Into<FieldValue>>) {
        if let Some(value) = value {
            self.set_value(field, value);
        }
    }

    pub fn remove_field(&mut self, field: &IssueField) -> Option<FieldValue> {
        let index = self.standard_fields.iter().position(|(updated_field, _)| *updated_field == field)?;
        Some(self.standard_fields.remove(index).1)
    }

    /// Returns the updates whose value differs from the value stored in `issue`.
    /// Unchanged fields are omitted so that the request cannot overwrite a concurrent edit.
    pub fn filter_changed_fields(&self, issue: &Issue) -> Self {
        let mut updates = self.clone();
        updates
            .standard_fields
            .retain(|(field, value)| !value.matches_stored_value(&(field.get_value)(issue)));
        updates.custom_fields.retain(|(field, value)| match issue.get_custom_value(field.id) {
            Some(stored) => !are_custom_values_equal(value, &stored.value),
            None => true,
        });
        updates
    }

    pub fn build_request_body(&self) -> Map<String, Value> {
        let mut body: Map<_, _> = self
            .standard_fields
            .iter()
            .map(|(field, value)| (field.get_write_key().into(), value.build_request_json()))
            .collect();
        if !self.custom_fields.is_empty() {
            body.insert("custom_fields".into(), build_custom_fields_json(&self.custom_fields));
        }
        body
    }

    pub(super) fn build_creation_body(&self, project_id: u64) -> Map<String, Value> {
        let mut body = self.build_request_body();
        body.insert(PROJECT.key.into(), project_id.into());
        // From Redmine 7.0, a site can have a default due date. It is relative to today, so it may precede the requested start.
        if self.has_field(&START_DATE) {
            body.entry(DUE_DATE.key).or_insert(FieldValue::Empty.build_request_json());
        }
        body
    }

    pub fn compare_with_stored(&self, stored: &Issue) -> WriteComparison {
        let mut comparison = WriteComparison::default();
        for (field, expected) in &self.standard_fields {
            comparison.compare_field(field.name, expected, &(field.get_value)(stored));
        }
        comparison.compare_custom_fields(&self.custom_fields, &stored.custom_fields);
        comparison
    }

    pub fn list_field_names(&self) -> Vec<String> {
        let standard_names = self.standard_fields.iter().map(|(field, _)| field.name.to_owned());
        standard_names.chain(self.custom_fields.iter().map(|(field, _)| field.name.clone())).collect()
    }
}
