//! Builds the filters of a time entry search, and determines which entries are hidden from it.

use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, EntityKind, NameOrId};
use crate::redmine::time_entries::{self, TimeEntry, build_time_entries_target};
use crate::redmine::{ProjectScope, RedmineClient, RequestTarget, issues, permissions, projects, users};
use crate::services::query::ValueFilter;
use crate::services::visibility;
use crate::util::dates::DatePeriod;
use crate::util::error::{Result, build_usage_error};
use crate::util::paging::{PageParams, PageResult};
use crate::util::parallel::run_concurrently;

pub struct TimeEntryQuery<'a> {
    pub project_id: Option<u64>,
    /// Includes the issue's descendants.
    pub issue_id: Option<u64>,
    pub users: &'a ValueFilter<NameOrId>,
    pub activities: &'a ValueFilter<NameOrId>,
    pub period: DatePeriod,
}

pub struct TimeEntrySearch {
    pub(super) target: RequestTarget,
    pub users: ValueFilter<NamedRef>,
    /// The project of the query, or else of its issue.
    project_id: Option<u64>,
    is_current_user_only: bool,
    /// The project of the query, if no user or issue filter excludes any of its members.
    pub(super) all_members_project_id: Option<u64>,
}

impl TimeEntrySearch {
    pub fn new(redmine: RedmineClient, query: &TimeEntryQuery) -> Result<Self> {
        // Redmine responds to an unknown issue id with an empty list.
        let issue = query.issue_id.map(|id| issues::fetch_issue(redmine, id, "")).transpose()?;
        let project_id = query.project_id.or(issue.as_ref().map(|issue| issue.project.id));
        let scope = &ProjectScope::from_optional_root(project_id);
        let users = query
            .users
            .resolve_comma_split_names(redmine, EntityKind::User, scope)?
            .try_map_values(|name| name_resolution::resolve_name(redmine, EntityKind::User, name, scope))?;

        let mut target = build_time_entries_target(query.project_id, query.period.from, query.period.to);
        if let Some(issue) = &issue {
            target = target.with_filter("issue_id", "~", &[issue.id]);
        }
        if !users.is_empty() {
            let ids =
                users.try_flat_map_values(|user| users::fetch_principal_and_member_ids(redmine, user.id))?;
            let Some((operator @ ("=" | "!"), ids)) = ids.to_redmine_filter() else {
                return Err(build_usage_error(
                    "`user_id` takes users to include, or users to exclude with !, and never none.",
                ));
            };
            target = target.with_filter("user_id", operator, &ids);
        }
        if !query.activities.is_empty() {
            // Redmine's filter also matches each project's override of an activity.
            let ids = query.activities.try_map_values(|name| {
                Ok(name_resolution::resolve_name(redmine, EntityKind::Activity, name, &ProjectScope::All)?.id)
            })?;
            let Some((operator @ ("=" | "!"), ids)) = ids.to_redmine_filter() else {
                return Err(build_usage_error(
                    "`activity_id` takes activities to include, or activities to exclude with !.",
                ));
            };
            target = target.with_filter("activity_id", operator, &ids);
        }
        Ok(Self {
            target,
            project_id,
            is_current_user_only: query
                .users
                .get_single_value()
                .is_some_and(|name| name.matches_keyword("me")),
            all_members_project_id: if users.is_empty() && issue.is_none() { query.project_id } else { None },
            users,
        })
    }

    pub fn fetch_entry_page(
        &self,
        redmine: RedmineClient,
        page: PageParams,
    ) -> Result<PageResult<TimeEntry>> {
        time_entries::fetch_time_entry_page(redmine, &self.target, page)
    }

    /// Returns the names of the projects in which matching entries are hidden from the current user.
    pub fn list_restricted_projects(&self, redmine: RedmineClient) -> Result<Vec<String>> {
        let (project, project_names) = run_concurrently(
            || self.project_id.map(|id| projects::fetch_project(redmine, id)).transpose(),
            || self.fetch_projects_restricted_by_role(redmine),
        );
        let project = project?;
        let mut project_names = project_names?;
        // Disabling the module hides the existing entries.
        if let Some(project) = project
            && project.is_module_disabled("time_tracking")
        {
            project_names.push(project.name.clone());
        }
        project_names.dedup();
        Ok(project_names)
    }

    fn fetch_projects_restricted_by_role(&self, redmine: RedmineClient) -> Result<Vec<String>> {
        if !self.is_current_user_only {
            return visibility::fetch_projects_with_hidden_time(redmine, self.project_id);
        }
        permissions::fetch_project_names_without_role(redmine, self.project_id, |role| {
            role.has_permission("view_time_entries")
        })
    }
}
