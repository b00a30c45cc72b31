//! Builds the `Team` for a set of assignees.

use std::collections::BTreeMap;

use super::members::{fetch_locked_user_ids, fetch_member_user_ids};
use crate::config::{Settings, UserScheduleSettings};
use crate::planning::{Calendar, Team};
use crate::redmine::model::NamedRef;
use crate::redmine::name_resolution::{self, EntityKind, NameCandidate, NameOrId};
use crate::redmine::{RedmineClient, users};
use crate::util::error::Result;

/// Counts working days as Redmine does.
pub fn build_team_without_holidays(settings: &Settings) -> Team {
    Team::new(Calendar::new(settings.calendar.working_weekdays, []), settings.calendar.hours_per_day)
}

/// The team of `assignees`, with the members of each group among them and each user's configured schedule.
pub fn fetch_team<'a>(
    redmine: RedmineClient,
    settings: &Settings,
    calendar: Calendar,
    project_id: Option<u64>,
    assignees: impl Iterator<Item = &'a (u64, String)>,
) -> Result<Team> {
    let mut team = Team::new(calendar, settings.calendar.hours_per_day);
    let mut names_by_id: BTreeMap<u64, &str> = assignees.map(|(id, name)| (*id, name.as_str())).collect();
    let member_ids = fetch_member_user_ids(redmine, project_id)?;
    let possible_group_ids: Vec<u64> =
        names_by_id.keys().copied().filter(|id| !member_ids.contains(id)).collect();
    let groups =
        redmine.map_concurrently(&possible_group_ids, |&id| users::fetch_group_members(redmine, id))?;
    for (&id, members) in possible_group_ids.iter().zip(&groups) {
        let Some(members) = members else { continue };
        team.add_group(id, members.iter().map(|member| member.id).collect());
        names_by_id.remove(&id);
        names_by_id.extend(members.iter().map(|member| (member.id, member.name.as_str())));
    }
    let candidates =
        names_by_id.into_iter().map(|(id, name)| NamedRef { id, name: name.to_owned() }.into()).collect();
    for (schedule, user_id) in resolve_user_schedules(redmine, &settings.calendar.user_schedules, candidates)?
    {
        team.override_user_availability(
            user_id,
            schedule.hours_per_day,
            schedule.absence_dates.iter().copied(),
        );
    }
    Ok(team)
}

/// Like `fetch_team`, for future work: locked users have no capacity.
pub fn fetch_active_team<'a>(
    redmine: RedmineClient,
    settings: &Settings,
    calendar: Calendar,
    project_id: Option<u64>,
    assignees: impl Iterator<Item = &'a (u64, String)>,
) -> Result<Team> {
    let assignees: Vec<&(u64, String)> = assignees.collect();
    let mut team = fetch_team(redmine, settings, calendar, project_id, assignees.iter().copied())?;
    let user_ids = assignees.iter().flat_map(|(id, _)| team.list_active_user_ids(*id)).collect();
    team.mark_users_locked(fetch_locked_user_ids(redmine, project_id, user_ids)?);
    Ok(team)
}

/// The settings apply to every project, so a schedule that matches none of `candidates` is skipped.
fn resolve_user_schedules<'a>(
    redmine: RedmineClient,
    schedules: &'a [UserScheduleSettings],
    mut candidates: Vec<NameCandidate>,
) -> Result<Vec<(&'a UserScheduleSettings, u64)>> {
    if schedules.iter().any(|schedule| matches!(find_schedule_user(schedule, &candidates), Ok(None))) {
        // The name may be a login, or a full name in a format other than the site's.
        let accounts = redmine
            .map_concurrently(&candidates, |candidate| users::fetch_user(redmine, candidate.reference.id))?;
        candidates.extend(accounts.iter().flatten().map(NameCandidate::from));
    }
    let mut resolved_schedules = Vec::new();
    for schedule in schedules {
        if let Some(user) = find_schedule_user(schedule, &candidates)? {
            resolved_schedules.push((schedule, user.id));
        }
    }
    Ok(resolved_schedules)
}

fn find_schedule_user(
    schedule: &UserScheduleSettings,
    candidates: &[NameCandidate],
) -> Result<Option<NamedRef>> {
    name_resolution::select_optional_candidate(EntityKind::User, &NameOrId(schedule.name.clone()), candidates)
        .map_err(|error| error.add_context("calendar.people"))
}
