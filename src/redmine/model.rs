//! The types of Redmine's responses. Unknown keys are ignored, and every key that is not essential has a default.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::redmine::deserializers;
use crate::redmine::deserializers::{deserialize_invalid_as_default, deserialize_null_as_default};

const CORE_MODULE_NAMES: [&str; 10] = [
    "issue_tracking",
    "time_tracking",
    "news",
    "documents",
    "files",
    "wiki",
    "repository",
    "boards",
    "calendar",
    "gantt",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct NamedRef {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
pub struct IssueStatus {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    /// Absent from an issue's status before Redmine 5.0.
    pub is_closed: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Issue {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub project: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub tracker: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub status: IssueStatus,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub priority: NamedRef,
    pub author: Option<NamedRef>,
    pub assigned_to: Option<NamedRef>,
    pub category: Option<NamedRef>,
    pub fixed_version: Option<NamedRef>,
    pub parent: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub subject: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
    #[serde(default, deserialize_with = "deserializers::deserialize_optional_date")]
    pub start_date: Option<Date>,
    #[serde(default, deserialize_with = "deserializers::deserialize_optional_date")]
    pub due_date: Option<Date>,
    #[serde(default, deserialize_with = "deserializers::deserialize_percentage")]
    pub done_ratio: u8,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub is_private: bool,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub estimated_hours: Option<f64>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub total_estimated_hours: Option<f64>,
    /// Absent without the permission to see time.
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub spent_hours: Option<f64>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub total_spent_hours: Option<f64>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub custom_fields: Vec<CustomValue>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub updated_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub closed_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub relations: Vec<Relation>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub children: Vec<ChildIssue>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub attachments: Vec<Attachment>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub journals: Vec<Journal>,
    /// Absent without the permission to see watchers.
    pub watchers: Option<Vec<NamedRef>>,
    /// Absent before Redmine 5.0.
    pub allowed_statuses: Option<Vec<IssueStatus>>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct CustomValue {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub multiple: bool,
    #[serde(default)]
    pub value: Value,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Relation {
    pub id: u64,
    pub issue_id: u64,
    pub issue_to_id: u64,
    pub relation_type: String,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub delay: Option<i32>,
}

#[derive(Clone, Default, Deserialize)]
pub struct ChildIssue {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub tracker: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub subject: String,
}

#[derive(Clone, Default, Deserialize)]
pub struct Attachment {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub filename: String,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub filesize: u64,
    pub content_type: Option<String>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
    pub author: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Journal {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub user: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub notes: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub private_notes: bool,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub details: Vec<JournalDetail>,
}

#[derive(Clone, Default, Deserialize)]
pub struct JournalDetail {
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub property: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    #[serde(default)]
    pub old_value: Value,
    #[serde(default)]
    pub new_value: Value,
}

#[derive(Clone, Default, Deserialize)]
pub struct Project {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub identifier: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub homepage: String,
    pub parent: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub status: u8,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub is_public: bool,
    pub default_version: Option<NamedRef>,
    pub default_assignee: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub custom_fields: Vec<CustomValue>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub updated_on: Option<Timestamp>,
    pub trackers: Option<Vec<NamedRef>>,
    pub issue_categories: Option<Vec<NamedRef>>,
    pub time_entry_activities: Option<Vec<NamedRef>>,
    pub enabled_modules: Option<Vec<NamedRef>>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub issue_custom_fields: Vec<NamedRef>,
}

#[derive(Clone, Default, Deserialize)]
pub struct SavedQuery {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    pub project_id: Option<u64>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Version {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub project: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub description: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub status: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub sharing: String,
    #[serde(default, deserialize_with = "deserializers::deserialize_optional_date")]
    pub due_date: Option<Date>,
}

/// Has no field for the `api_key` that Redmine sends, so that the key is never retained.
#[derive(Clone, Default, Deserialize)]
pub struct User {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub login: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub firstname: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub lastname: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub mail: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub admin: bool,
    pub status: Option<u8>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub created_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub last_login_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub memberships: Vec<Membership>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Membership {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub project: NamedRef,
    pub user: Option<NamedRef>,
    pub group: Option<NamedRef>,
    /// A public project can override the roles of these two built-in groups.
    pub group_non_member: Option<NamedRef>,
    pub group_anonymous: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub roles: Vec<NamedRef>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct TimeEntry {
    pub id: u64,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub hours: LoggedHours,
    #[serde(default, deserialize_with = "deserializers::deserialize_required_date")]
    pub spent_on: Date,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub project: NamedRef,
    pub issue: Option<NamedRef>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub user: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub activity: NamedRef,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub comments: String,
    #[serde(default, deserialize_with = "deserialize_invalid_as_default")]
    pub updated_on: Option<Timestamp>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub custom_fields: Vec<CustomValue>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct LoggedHours(pub f64);

impl<'de> Deserialize<'de> for LoggedHours {
    /// Redmine 6.0.0 and 6.0.1 send a fraction such as `"3/2"`.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let hours = value.as_f64().or_else(|| parse_fraction(value.as_str()?));
        hours.map(Self).ok_or_else(|| serde::de::Error::custom(format!("`hours` is not a number: {value}")))
    }
}

fn parse_fraction(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    Some(numerator.parse::<f64>().ok()? / denominator.parse::<f64>().ok()?)
}

impl CustomValue {
    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: self.name.clone() }
    }
}

impl Project {
    /// Also returns true if the enabled modules are unknown.
    pub fn may_have_plugin_modules(&self) -> bool {
        self.enabled_modules.as_ref().is_none_or(|modules| {
            modules.iter().any(|module| !CORE_MODULE_NAMES.contains(&module.name.as_str()))
        })
    }

    pub fn is_module_disabled(&self, name: &str) -> bool {
        self.enabled_modules.as_ref().is_some_and(|modules| modules.iter().all(|module| module.name != name))
    }

    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: self.name.clone() }
    }
}

impl SavedQuery {
    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: self.name.clone() }
    }
}

impl IssueStatus {
    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: self.name.clone() }
    }
}

impl Version {
    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: self.name.clone() }
    }
}

impl NamedRef {
    /// Returns a reference with a placeholder name, for an id whose name is unknown.
    pub fn from_id(id: u64) -> Self {
        Self { id, name: format!("#{id}") }
    }

    pub fn has_placeholder_name(&self) -> bool {
        *self == Self::from_id(self.id)
    }
}

impl Issue {
    pub fn is_closed(&self) -> bool {
        self.status.is_closed == Some(true)
    }

    /// Iterates over the relations of `relation_type` whose target is this issue.
    pub fn iter_incoming_relations(&self, relation_type: &str) -> impl Iterator<Item = &Relation> {
        self.relations.iter().filter(move |relation| {
            relation.relation_type == relation_type && relation.issue_to_id == self.id
        })
    }

    pub fn get_parent_id(&self) -> Option<u64> {
        get_optional_id(&self.parent)
    }

    pub fn get_custom_value(&self, id: u64) -> Option<&CustomValue> {
        self.custom_fields.iter().find(|field| field.id == id)
    }
}

impl Journal {
    pub fn has_note(&self) -> bool {
        !self.notes.trim().is_empty()
    }
}

impl User {
    pub fn build_named_ref(&self) -> NamedRef {
        NamedRef { id: self.id, name: format!("{} {}", self.firstname, self.lastname) }
    }
}

impl Membership {
    pub fn get_principal(&self) -> Option<&NamedRef> {
        self.user.as_ref().or(self.group.as_ref())
    }
}

pub fn get_optional_id(reference: &Option<NamedRef>) -> Option<u64> {
    reference.as_ref().map(|reference| reference.id)
}

pub fn get_optional_name(reference: &Option<NamedRef>) -> Option<&str> {
    reference.as_ref().map(|reference| reference.name.as_str())
}

/// Converts a custom value to the form that Redmine stores: zero or more non-empty strings.
pub fn format_custom_values(value: &Value) -> Vec<String> {
    match value {
        Value::Null => vec![],
        Value::Array(values) => values.iter().flat_map(format_custom_values).collect(),
        Value::Bool(flag) => vec![u8::from(*flag).to_string()],
        Value::String(text) if text.trim().is_empty() => vec![],
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct Role {
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub permissions: Vec<String>,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub time_entries_visibility: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub issues_visibility: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub users_visibility: String,
}

impl Role {
    pub fn has_permission(&self, permission: &str) -> bool {
        self.permissions.iter().any(|granted| granted == permission)
    }
}
