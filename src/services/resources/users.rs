//! Searches users. Only an administrator may list accounts, so other users search project memberships.

use crate::redmine::model::{NamedRef, User};
use crate::redmine::users::STATUS_LOCKED;
use crate::redmine::{RedmineClient, users};
use crate::util::error::{ErrorCategory, Result};
use crate::util::paging::{PageParams, PageResult};
use crate::util::text::normalize_text;

pub enum UserSearchResults {
    Accounts(PageResult<User>),
    /// The members of the current user's projects, regardless of their status.
    Members(PageResult<NamedRef>),
}

/// `query` is part of a name, login or email address. An empty `query` matches every user.
pub fn search_users(
    redmine: RedmineClient,
    statuses: &[u8],
    query: &str,
    page: PageParams,
) -> Result<UserSearchResults> {
    let redmine = redmine.bypass_cache();
    if redmine.fetch_current_user()?.admin {
        return search_accounts(redmine, statuses, query, page).map(UserSearchResults::Accounts);
    }
    if statuses == [STATUS_LOCKED] {
        return Err(ErrorCategory::Authentication
            .build_error("Only an administrator can list the users whose `status` is locked."));
    }
    let mut members = users::fetch_users_in_member_projects(redmine)?;
    members.retain(|member| matches_user_query(query, &member.name, ""));
    Ok(UserSearchResults::Members(page.paginate_rows(members)))
}

fn search_accounts(
    redmine: RedmineClient,
    statuses: &[u8],
    query: &str,
    page: PageParams,
) -> Result<PageResult<User>> {
    if let [status] = statuses
        && query.trim().is_empty()
    {
        return users::fetch_user_page(redmine, *status, page);
    }
    let mut users = users::fetch_users(redmine, statuses)?;
    users.retain(|user| {
        matches_user_query(query, &user.build_named_ref().name, &format!("{} {}", user.login, user.mail))
    });
    Ok(page.paginate_rows(users))
}

/// A full name without its space matches in either order of first name and last name.
fn matches_user_query(query: &str, name: &str, additional_text: &str) -> bool {
    let joined_name: String = name.split_whitespace().collect();
    let reversed_name: String = name.split_whitespace().rev().collect();
    let text = normalize_text(&format!("{joined_name} {reversed_name} {additional_text}"));
    normalize_text(query).split_whitespace().all(|word| text.contains(word))
}
