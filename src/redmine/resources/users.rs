//! Users, groups and memberships. Only admins may list users, so other accounts find them through memberships.

use std::sync::Arc;

use serde::Deserialize;

use crate::redmine::deserializers::deserialize_null_as_default;
use crate::redmine::model::{Membership, NamedRef, User, get_optional_id};
use crate::redmine::{RedmineClient, RequestTarget};
use crate::util::error::{Result, ignore_access_denied_or_not_found};
use crate::util::paging::{PageParams, PageResult};
use crate::util::sort::IndirectSort;

pub const STATUS_ACTIVE: u8 = 1;
pub const STATUS_REGISTERED: u8 = 2;
pub const STATUS_LOCKED: u8 = 3;

#[derive(Deserialize)]
struct GroupResponse {
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    users: Vec<NamedRef>,
}

pub fn fetch_memberships(redmine: RedmineClient, project_id: u64) -> Result<Arc<Vec<Membership>>> {
    redmine.caches.memberships.get_or_fetch(redmine, project_id, || {
        redmine.scan_rows(&build_memberships_target(project_id), |membership| membership)
    })
}

/// Like `fetch_memberships`, but returns an empty list if access is denied.
pub fn fetch_memberships_or_empty(redmine: RedmineClient, project_id: u64) -> Result<Arc<Vec<Membership>>> {
    Ok(ignore_access_denied_or_not_found(fetch_memberships(redmine, project_id))?.unwrap_or_default())
}

pub fn fetch_membership_page(
    redmine: RedmineClient,
    project_id: u64,
    page: PageParams,
) -> Result<PageResult<Membership>> {
    redmine.fetch_page(&build_memberships_target(project_id), page)
}

/// Requires an admin. Each status is a separate request, because the value for all statuses differs
/// between Redmine versions.
pub fn fetch_users(redmine: RedmineClient, statuses: &[u8]) -> Result<Vec<User>> {
    let user_lists = redmine.map_concurrently(statuses, |&status| {
        redmine.caches.users_by_status.get_or_fetch(redmine, status, || {
            Ok(fetch_user_page(redmine, status, PageParams::from_limit(PageParams::UNLIMITED))?.rows)
        })
    })?;
    Ok(user_lists.iter().flat_map(|users| users.iter().cloned()).collect())
}

pub fn fetch_user_page(redmine: RedmineClient, status: u8, page: PageParams) -> Result<PageResult<User>> {
    let target = RequestTarget::new("/users.json").with_param("status", status);
    Ok(redmine.fetch_page(&target, page)?.map_rows(|user| User { status: Some(status), ..user }))
}

/// Returns the API key's owner with their memberships.
pub fn fetch_current_account(redmine: RedmineClient) -> Result<Arc<User>> {
    redmine.caches.current_account.get_or_fetch(redmine, (), || {
        let target = RequestTarget::new("/users/current.json").with_param("include", "memberships");
        redmine.fetch_record(target, "user")
    })
}

/// The reference is cached so that later calls need not wait for their key check.
pub fn fetch_current_user_reference(redmine: RedmineClient) -> Result<NamedRef> {
    let cache = &redmine.caches.current_user_reference;
    cache
        .get_or_fetch(redmine, (), || Ok(redmine.fetch_current_user()?.build_named_ref()))
        .map(Arc::unwrap_or_clone)
}

/// Whether `principal_id` is a group that is a member of the project.
pub fn is_project_group(redmine: RedmineClient, project_id: u64, principal_id: u64) -> Result<bool> {
    let memberships = fetch_memberships_or_empty(redmine, project_id)?;
    Ok(memberships.iter().any(|membership| get_optional_id(&membership.group) == Some(principal_id)))
}

/// Returns the members of the current user's projects, sorted by id.
pub fn fetch_users_in_member_projects(redmine: RedmineClient) -> Result<Vec<NamedRef>> {
    let project_ids = fetch_member_project_ids(redmine)?;
    let mut users: Vec<NamedRef> = redmine
        .map_concurrently(&project_ids, |&id| fetch_memberships_or_empty(redmine, id))?
        .iter()
        .flat_map(|memberships| memberships.iter())
        .filter_map(|membership| membership.user.clone())
        .collect();
    users.sort_indirectly_by_key(|user| user.id);
    users.dedup();
    Ok(users)
}

pub fn fetch_member_project_ids(redmine: RedmineClient) -> Result<Vec<u64>> {
    Ok(fetch_current_account(redmine)?.memberships.iter().map(|membership| membership.project.id).collect())
}

/// Returns `None` for a group, and for a locked or hidden user.
pub fn fetch_user(redmine: RedmineClient, id: u64) -> Result<Option<User>> {
    let cache = &redmine.caches.users;
    cache
        .get_or_fetch(redmine, id, || ignore_access_denied_or_not_found(fetch_user_uncached(redmine, id)))
        .map(Arc::unwrap_or_clone)
}

/// `id` must be a user who is visible while active, so that a 404 can only mean a locked account.
/// A 403 comes from a gateway, and does not indicate the account's status.
pub fn is_user_locked(redmine: RedmineClient, id: u64) -> Result<bool> {
    let cache = &redmine.caches.locked_flags;
    let is_locked = cache.get_or_fetch(redmine, id, || match fetch_user_uncached(redmine, id) {
        Ok(user) => Ok(user.status == Some(STATUS_LOCKED)),
        Err(error) if error.is_access_denied_or_not_found() => Ok(error.code == 404),
        Err(error) => Err(error),
    })?;
    Ok(*is_locked)
}

fn fetch_user_uncached(redmine: RedmineClient, id: u64) -> Result<User> {
    redmine.fetch_record(RequestTarget::new(format!("/users/{id}.json")), "user")
}

/// Returns `None` if `id` is not a visible group.
pub fn fetch_group_members(redmine: RedmineClient, id: u64) -> Result<Option<Vec<NamedRef>>> {
    let members = redmine.caches.group_members.get_or_fetch(redmine, id, || {
        let target = RequestTarget::new(format!("/groups/{id}.json")).with_param("include", "users");
        let group =
            ignore_access_denied_or_not_found(redmine.fetch_record::<GroupResponse>(target, "group"))?;
        Ok(group.map(|group| group.users))
    })?;
    Ok(Arc::unwrap_or_clone(members))
}

/// Returns `principal_id` and, if it is a group, its members' ids. Use it for a field that contains only users,
/// such as the author.
pub fn fetch_principal_and_member_ids(redmine: RedmineClient, principal_id: u64) -> Result<Vec<u64>> {
    let mut ids = vec![principal_id];
    if principal_id != redmine.fetch_current_user()?.id
        && let Some(members) = fetch_group_members(redmine, principal_id)?
    {
        ids.extend(members.iter().map(|member| member.id));
    }
    Ok(ids)
}

/// Requires an admin.
pub fn fetch_groups(redmine: RedmineClient) -> Result<Arc<Vec<NamedRef>>> {
    let cache = &redmine.caches.groups;
    cache.get_or_fetch(redmine, (), || redmine.fetch_record(RequestTarget::new("/groups.json"), "groups"))
}

fn build_memberships_target(project_id: u64) -> RequestTarget {
    RequestTarget::new(format!("/projects/{project_id}/memberships.json"))
        .set_resource_label(format!("Project {project_id}"))
}
