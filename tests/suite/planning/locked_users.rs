//! A locked user has no capacity, but their assigned work is still reported.

use serde_json::{Value, json};

use super::history::{start_mcp_on_march_31, start_with_history};
use crate::{extract_column, select_fields};

fn find_row<'a>(output: &'a Value, user: &str) -> &'a Value {
    let mut rows = output["data"].as_array().unwrap().iter();
    rows.find(|row| row["user"] == user).unwrap_or(&Value::Null)
}

#[test]
fn get_workload_gives_no_capacity_when_user_is_locked() {
    let redmine = start_with_history(
        "group = Group.create!(lastname: 'Builders', users: User.find([6, 7]))
         Member.create!(project: plans, principal: group, roles: [Role.find_by!(name: 'Developer')])
         add[31, 35, 30, assigned_to_id: 7]; add[31, 35, 80, home: plans.reload, assigned_to_id: group.id]
         User.find([7, 8]).each(&:lock!)",
    );
    for user in ["manager", "admin"] {
        let mut mcp = start_mcp_on_march_31(&redmine, user);
        let output = mcp.call_tool("get_workload", json!({"project_id": "plans"}));
        let row = find_row(&output, "Rita Okafor");
        assert_eq!(
            select_fields(row, ["hours", "locked", "overloaded", "peak/issues/0/id"]),
            json!([30, true, true, 14_001])
        );
        assert_eq!(extract_column(&row["weeks"], "capacity"), json!([0, 0, 0, 0]));
        assert_eq!(
            select_fields(find_row(&output, "Builders"), ["group_of", "weeks/0/capacity"]),
            json!([1, 40])
        );
        assert_eq!(find_row(&output, "Carl Weber"), &Value::Null, "locked and without work");

        // The group's 80 h take its one active member two weeks.
        let schedule = mcp.call_tool("get_schedule", json!({"project_id": "plans"}));
        assert_eq!(
            select_fields(&schedule, ["forecast_end_date", "unassigned_hours"]),
            json!(["2031-04-11", 30])
        );
    }
}

#[test]
fn get_workload_keeps_capacity_when_active_user_is_only_hidden() {
    let redmine = start_with_history(
        "Role.update_all(users_visibility: 'members_of_visible_projects')
         hidden = user('hidden', 'Hugo', 'Hidden')
         add[31, 35, 30].reload.update_columns(assigned_to_id: hidden.id)",
    );
    let output = start_mcp_on_march_31(&redmine, "developer")
        .call_tool("get_workload", json!({"project_id": "plans"}));
    assert_eq!(
        select_fields(find_row(&output, "Hugo Hidden"), ["locked", "weeks/0/capacity"]),
        json!([null, 40])
    );
}

#[test]
fn get_workload_looks_up_only_locked_users_when_project_has_many_members() {
    let redmine = start_with_history("User.find_by!(login: 'user3').lock!");
    let output = start_mcp_on_march_31(&redmine, "manager")
        .call_tool("get_workload", json!({"project_id": "crowd", "limit": 1}));
    assert_eq!(output["total_count"], 110, "111 members, of whom one is locked");
    assert_eq!(redmine.count_requests("GET /users/") - redmine.count_requests("GET /users/current"), 1);
}

#[test]
fn schedule_issues_assigns_no_work_when_team_member_is_locked() {
    let redmine = start_with_history(
        "group = Group.create!(lastname: 'Builders', users: User.find([6, 7]))
         Member.create!(project: plans, principal: group, roles: [Role.find_by!(name: 'Developer')])
         2.times { add[nil, nil, 40] }; User.find(7).lock!",
    );
    let arguments = json!({"project_id": "plans", "team": ["Builders"]});
    let output =
        start_mcp_on_march_31(&redmine, "manager").call_tool("schedule_issues", arguments).to_string();
    assert!(output.contains("2031-04-11") && !output.contains("Okafor"), "{output}");
}
