//! Users and members.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::redmine::model::{Membership, User};
use crate::redmine::name_resolution::{self, NameOrId};
use crate::redmine::users::{self, STATUS_ACTIVE, STATUS_LOCKED, STATUS_REGISTERED};
use crate::services::resources::users::{UserSearchResults, search_users};
use crate::tools::ToolContext;
use crate::tools::framework::arguments::{arguments, choices};
use crate::tools::framework::output::{ToolOutput, build_list_output};
use crate::util::error::Result;
use crate::util::json::is_false;
use crate::util::paging::PageParams;

choices! {
    enum UserStatus { Active = "active" | "1", Locked = "locked" | "3", All = "all" }
}

arguments! {
    struct GetUsersArguments {
        /// Default active
        status: Option<UserStatus>,
        /// Part of a name
        query | name: Option<String>,
        ..page: PageParams,
    }

    struct GetProjectMembersArguments {
        project_id | id: NameOrId,
        ..page: PageParams,
    }
}

#[derive(Serialize)]
struct UserRow {
    id: u64,
    name: String,
    login: String,
    firstname: String,
    lastname: String,
    mail: String,
    #[serde(skip_serializing_if = "is_false")]
    admin: bool,
    status: &'static str,
    created_on: Option<Timestamp>,
    last_login_on: Option<Timestamp>,
}

#[derive(Serialize)]
struct MembershipSourceMetadata {
    source: &'static str,
    unavailable: [&'static str; 3],
}

#[derive(Serialize)]
pub struct MemberRow {
    /// The id of the user or group, which other tools accept. It is not the membership's id.
    id: Option<u64>,
    user: Option<String>,
    group: Option<String>,
    roles: BTreeSet<String>,
}

pub fn get_users(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &GetUsersArguments,
) -> Result<ToolOutput> {
    let statuses: &[u8] = match args.status.unwrap_or(UserStatus::Active) {
        UserStatus::Active => &[STATUS_ACTIVE],
        UserStatus::Locked => &[STATUS_LOCKED],
        UserStatus::All => &[STATUS_ACTIVE, STATUS_REGISTERED, STATUS_LOCKED],
    };
    Ok(match search_users(redmine, statuses, args.query.as_deref().unwrap_or_default(), args.page)? {
        UserSearchResults::Accounts(users) => {
            build_list_output(call, args.page, users.map_rows(UserRow::new), ())
        }
        UserSearchResults::Members(members) => {
            let metadata =
                MembershipSourceMetadata { source: "memberships", unavailable: ["status", "login", "mail"] };
            build_list_output(call, args.page, members, metadata)
        }
    })
}

pub fn get_project_members(
    ToolContext { redmine, call, .. }: ToolContext,
    args: &GetProjectMembersArguments,
) -> Result<ToolOutput> {
    let project_id = name_resolution::resolve_project_id(redmine, &args.project_id)?;
    let members = users::fetch_membership_page(redmine, project_id, args.page)?;
    Ok(build_list_output(call, args.page, members.map_rows(MemberRow::new), ()))
}

impl UserRow {
    fn new(user: User) -> Self {
        Self {
            id: user.id,
            name: user.build_named_ref().name,
            login: user.login,
            firstname: user.firstname,
            lastname: user.lastname,
            mail: user.mail,
            admin: user.admin,
            status: match user.status {
                Some(STATUS_LOCKED) => "locked",
                Some(STATUS_REGISTERED) => "registered",
                _ => "active",
            },
            created_on: user.created_on,
            last_login_on: user.last_login_on,
        }
    }
}

impl MemberRow {
    pub fn new(member: Membership) -> Self {
        let group = member.group.or(member.group_non_member).or(member.group_anonymous);
        Self {
            id: member.user.as_ref().or(group.as_ref()).map(|principal| principal.id),
            user: member.user.map(|user| user.name),
            group: group.map(|group| group.name),
            roles: member.roles.into_iter().map(|role| role.name).collect(),
        }
    }
}
