//! Classifies assignees. Redmine keeps locked users as members and assignees, and shows their status only to admins.

use std::collections::{BTreeSet, HashSet};

use crate::redmine::html_pages;
use crate::redmine::model::get_optional_id;
use crate::redmine::{RedmineClient, permissions, users};
use crate::util::error::{Result, ignore_access_denied_or_not_found};

/// Above this count, one list of users costs less than a request for each.
const MAX_INDIVIDUAL_LOOKUPS: usize = 8;

/// An issue does not indicate whether its assignee is a group. One list rules that out for all of these ids.
pub fn fetch_member_user_ids(redmine: RedmineClient, project_id: Option<u64>) -> Result<HashSet<u64>> {
    let Some(project_id) = project_id else { return Ok(HashSet::new()) };
    let members =
        ignore_access_denied_or_not_found(users::fetch_memberships(redmine, project_id))?.unwrap_or_default();
    Ok(members.iter().filter_map(|member| get_optional_id(&member.user)).collect())
}

/// The subset of `user_ids` whose accounts are locked.
pub fn fetch_locked_user_ids(
    redmine: RedmineClient,
    project_id: Option<u64>,
    mut user_ids: BTreeSet<u64>,
) -> Result<Vec<u64>> {
    if user_ids.is_empty() {
        return Ok(vec![]);
    }
    let current_user = redmine.fetch_current_user()?;
    user_ids.remove(&current_user.id);
    if current_user.admin {
        let locked = users::fetch_users(redmine, &[users::STATUS_LOCKED])?;
        return Ok(locked.iter().map(|user| user.id).filter(|id| user_ids.contains(id)).collect());
    }
    if user_ids.len() > MAX_INDIVIDUAL_LOOKUPS {
        let active_ids = fetch_active_member_ids(redmine, project_id)?;
        user_ids.retain(|id| !active_ids.contains(id));
    }
    let results = redmine.map_concurrently(&Vec::from_iter(user_ids), |&id| {
        let is_locked =
            users::is_user_locked(redmine, id)? && is_visible_when_active(redmine, project_id, id)?;
        Ok(is_locked.then_some(id))
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// The assignee filter offers a non-admin only active members. Empty if its page cannot be read.
fn fetch_active_member_ids(redmine: RedmineClient, project_id: Option<u64>) -> Result<Vec<u64>> {
    let ids = redmine.caches.active_member_ids.get_or_fetch(redmine, project_id, || {
        let filter = html_pages::fetch_filter_by_key(redmine, project_id, "assigned_to_id")?;
        let options = filter.map(|filter| filter.list_options()).unwrap_or_default();
        Ok(options.iter().filter_map(|option| option.value.parse().ok()).collect::<Vec<u64>>())
    })?;
    Ok(ids.to_vec())
}

/// Redmine also returns 404 for a group, and for a user whom the roles' user visibility hides.
fn is_visible_when_active(redmine: RedmineClient, project_id: Option<u64>, id: u64) -> Result<bool> {
    if fetch_member_user_ids(redmine, project_id)?.contains(&id) {
        return Ok(true);
    }
    let member_project_ids = users::fetch_member_project_ids(redmine)?;
    for &project_id in project_id.iter().chain(&member_project_ids) {
        let members = ignore_access_denied_or_not_found(users::fetch_memberships(redmine, project_id))?
            .unwrap_or_default();
        if members.iter().any(|member| get_optional_id(&member.user) == Some(id)) {
            return Ok(true);
        }
        if members.iter().any(|member| get_optional_id(&member.group) == Some(id)) {
            return Ok(false);
        }
    }
    for project_id in member_project_ids {
        if permissions::has_matching_member_role(redmine, project_id, |role| role.users_visibility == "all")?
            == Some(true)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
