//! Every cache of Redmine data, with its key, value and policy. The default policy is a TTL of five minutes.
//! Issues are cached only as samples of their fields, and with their journals.

mod journals;
mod store;

use std::collections::HashMap;

use self::journals::JournalCache;
use self::store::UntilCallEnd;
pub use self::store::{Cache, UntilWrite};
pub(super) use self::store::{CacheContext, CacheEvents};
use crate::redmine::custom_fields::CustomFieldDefinition;
use crate::redmine::html_pages::filters::FilterDefinition;
use crate::redmine::html_pages::issue_form::IssueForm;
use crate::redmine::html_pages::issue_page::IssueHtmlPage;
use crate::redmine::issues::workflow_form::{FormKey, SampleForm, WorkflowKey};
use crate::redmine::model::{
    Issue, IssueStatus, Membership, NamedRef, Project, Role, SavedQuery, User, Version,
};

type CustomFieldId = u64;
type GroupId = u64;
type IssueId = u64;
type ProjectId = u64;
type RoleId = u64;
type StatusId = u64;
type TrackerId = u64;
type UserId = u64;

#[derive(Default)]
pub struct RedmineCaches {
    // Enumerations
    pub statuses: Cache<(), Vec<IssueStatus>>,
    pub trackers: Cache<(), Vec<NamedRef>>,
    pub default_status_ids: Cache<(), HashMap<TrackerId, StatusId>, UntilCallEnd>,
    pub priorities: Cache<(), Vec<NamedRef>>,
    pub activities: Cache<(), Vec<NamedRef>>,
    pub active_activities: Cache<(), Vec<NamedRef>>,
    pub form_activities: Cache<ProjectId, Vec<NamedRef>>,
    pub saved_queries: Cache<(), Vec<SavedQuery>>,

    // Projects
    pub all_projects: Cache<(), Vec<Project>>,
    pub projects: Cache<ProjectId, Project>,
    pub projects_by_identifier: Cache<String, Option<NamedRef>>,
    pub descendant_ids: Cache<ProjectId, Vec<ProjectId>>,
    pub versions: Cache<ProjectId, Vec<Version>>,

    // Users, groups and roles
    pub current_user_reference: Cache<(), NamedRef>,
    pub current_account: Cache<(), User>,
    pub users: Cache<UserId, Option<User>>,
    pub users_by_status: Cache<u8, Vec<User>>,
    pub locked_flags: Cache<UserId, bool>,
    pub groups: Cache<(), Vec<NamedRef>>,
    pub group_members: Cache<GroupId, Option<Vec<NamedRef>>>,
    pub memberships: Cache<ProjectId, Vec<Membership>>,
    pub active_member_ids: Cache<Option<ProjectId>, Vec<UserId>>,
    pub roles: Cache<RoleId, Role>,

    // Custom fields
    pub custom_field_definitions: Cache<(), Vec<CustomFieldDefinition>>,
    pub custom_field_filters: Cache<(Option<ProjectId>, CustomFieldId), Option<FilterDefinition>>,
    /// By field, stored id and the number of values on the sampled issue.
    pub custom_value_labels: Cache<(CustomFieldId, u64, usize), Option<String>>,
    pub time_entry_field_formats: Cache<CustomFieldId, Option<String>>,

    // Issues
    pub tracker_samples: Cache<Option<ProjectId>, Vec<Issue>>,
    pub custom_field_samples: Cache<(Option<ProjectId>, CustomFieldId), Option<Issue>>,
    pub sample_pages: Cache<(ProjectId, TrackerId), IssueHtmlPage>,
    pub workflow_forms: Cache<(WorkflowKey, Option<IssueId>), Option<SampleForm>, UntilCallEnd>,
    /// Each form with the issue that it was fetched from.
    pub shared_forms: Cache<FormKey, (IssueId, Option<IssueForm>)>,
    /// Issues with their `allowed_statuses`.
    pub status_samples: Cache<IssueId, Issue, UntilCallEnd>,
    pub journals: JournalCache,

    // Server capabilities
    /// By project and filter name.
    pub filter_availability: Cache<(Option<ProjectId>, String), bool>,
    /// By the endpoint's path.
    pub plugin_availability: Cache<String, bool>,
}
