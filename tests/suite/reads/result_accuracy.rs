//! Results that would be wrong if Redmine's responses were used uncorrected.

use serde_json::{Value, json};

use super::search_issue_ids;
use crate::support::redmine::TestRedmine;
use crate::{build_march_dates, create_issue, extract_column, merge_json, select_fields};

#[test]
fn date_filters_match_same_day_in_every_account_time_zone() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let ids = [4, 5, 6].map(|day| {
        let date = format!("2031-03-0{day}");
        let id = create_issue(
            &mut mcp,
            "Dated",
            merge_json(build_march_dates(day, day), json!({"custom_fields": {"Review date": date}})),
        );
        mcp.call_tool(
            "log_time",
            json!({"issue_id": id, "hours": day, "activity": "design", "spent_on": date}),
        );
        id
    });
    for zone in ["Pacific Time (US & Canada)", "Tokyo"] {
        redmine.run_ruby(&format!("User.find(5).pref.update!(time_zone: '{zone}')"));
        for filter in [
            json!({"due": "2031-03-05"}),
            json!({"start": "2031-03-05"}),
            json!({"custom_fields": {"Review date": "2031/3/5"}}),
        ] {
            assert_eq!(
                search_issue_ids(&mut mcp, merge_json(filter, json!({"project_id": 3}))),
                json!([ids[1]]),
                "{zone}"
            );
        }
        let time = json!({"project_id": 3, "from": "2031-03-04", "to": "2031-03-05", "group_by": "project"});
        assert_eq!(mcp.call_tool("get_time_entries", time)["total_hours"], 9, "{zone}");
    }
}

#[test]
fn time_filter_upper_bound_includes_exactly_its_last_second() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "[[3, 0], [4, 0.5], [6, 1]].each { |id, late| Issue.where(id: id).update_all(updated_on: Time.utc(2031, 3, 3, 9) + late) }",
    );
    let mut mcp = redmine.start_mcp("manager");
    let range =
        json!({"project_id": 1, "updated": "2031-03-03T08:00:00Z..2031-03-03T09:00:00Z", "sort": "id"});
    assert_eq!(search_issue_ids(&mut mcp, range.clone()), json!([3, 4]));
    assert_eq!(mcp.call_tool("search_issues", merge_json(range, json!({"limit": 1})))["total_count"], 2);
}

#[test]
fn totals_sum_minutes_and_decimal_hours_as_logged() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "logged_issue = issue(Project.find(3), 'Timed', estimated_hours: 40, start_date: '2026-06-01', due_date: '2026-06-05')
         [['0:20', 1], ['0.33', 2], ['0:10', 3]].each do |hours, day|
           30.times { TimeEntry.create!(issue: logged_issue, user: User.current, spent_on: Date.new(2026, 6, day), hours: hours, activity_id: 8) }
         end",
    );
    let mut mcp = redmine.start_mcp("manager");
    let days = mcp.call_tool("get_time_entries", json!({"project_id": 3, "group_by": "day"}));
    assert_eq!(
        (extract_column(&days["data"], "hours"), &days["total_hours"]),
        (json!([10, 9.9, 5]), &json!(24.9))
    );
    let past_metrics = mcp.call_tool("get_evm", json!({"project_id": 3, "today": "2026-06-02"}));
    assert_eq!(past_metrics["hours_on_other_issues"], 19.9);
    redmine.run_ruby("Issue.where(subject: 'Timed').update_all(created_on: Time.utc(2026, 5, 29))");
    let series =
        mcp.call_tool("get_evm", json!({"project_id": 3, "view": "series", "unit": "daily", "limit": 3}));
    assert_eq!(extract_column(&series["data"], "ac"), json!([10, 19.9, 24.9]));
}

#[test]
fn search_issues_count_is_exact_when_redmine_ignores_filter() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "[nil, 5, 7, 5].each do |user_id|
           created = issue(Project.find('chores'), 'Old', tracker: 'Chore')
           Issue.where(id: created.id).update_all(assigned_to_id: user_id, due_date: user_id == 5 ? '2031-03-05' : nil)
         end",
    );
    let mut mcp = redmine.start_mcp("manager");
    for filter in
        [json!({"due": "2031-03-05"}), json!({"assignee": "Hanako Sato"}), json!({"assignee": "me"})]
    {
        let first_page = mcp.call_tool(
            "search_issues",
            merge_json(filter.clone(), json!({"project_id": "chores", "limit": 1})),
        );
        assert_eq!(first_page["total_count"], 2, "{filter}");
    }
}

#[test]
fn user_filters_expand_group_to_members_and_me_to_groups() {
    let redmine = TestRedmine::new();
    let mut manager = redmine.start_mcp("manager");
    let mut reporter = redmine.start_mcp("reporter");
    let [group_issue_id, unassigned_id, manager_issue_id] =
        [json!({"assignee": "QA Team"}), json!({}), json!({"assignee": "me"})]
            .map(|overrides| create_issue(&mut manager, "Work", overrides));
    let reported_id = create_issue(&mut reporter, "Reported", json!({"assignee": "Hanako Sato"}));
    assert_eq!(
        search_issue_ids(&mut reporter, json!({"project_id": 3, "assignee": "me,none"})),
        json!([unassigned_id, group_issue_id])
    );
    assert_eq!(
        search_issue_ids(&mut reporter, json!({"project_id": 3, "assignee": "!me"})),
        json!([reported_id, manager_issue_id, unassigned_id])
    );
    assert_eq!(
        search_issue_ids(&mut manager, json!({"project_id": 3, "author_id": "QA Team"})),
        json!([reported_id])
    );

    reporter.call_tool("log_time", json!({"issue_id": group_issue_id, "hours": 2, "activity": "design"}));
    manager.call_tool("log_time", json!({"issue_id": group_issue_id, "hours": 3, "activity": "design"}));
    for user in ["manager", "admin"] {
        let time = redmine
            .start_mcp(user)
            .call_tool("get_time_entries", json!({"user_id": "QA Team", "group_by": "user"}));
        assert_eq!(time["total_hours"], 2, "{user}");
    }
}

#[test]
fn version_order_is_same_for_server_and_local_sort() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "{ 'Alpha' => nil, 'Zulu' => '2031-01-01', 'Mike' => '2031-02-01' }.each do |name, date|
           issue(Project.find(3), name, fixed_version: Version.create!(project_id: 3, name: name, effective_date: date))
         end
         issue(Project.find(3), 'None')",
    );
    let mut mcp = redmine.start_mcp("manager");
    // Redmine cannot sort by `spent_hours`, so the second sort runs locally.
    for sort in ["version", "version,spent_hours"] {
        let rows = mcp.call_tool("search_issues", json!({"project_id": 3, "sort": sort}));
        assert_eq!(
            extract_column(&rows["data"], "subject"),
            json!(["Zulu", "Mike", "Alpha", "None"]),
            "{sort}"
        );
    }
}

fn build_page_arguments(offset: usize) -> Value {
    json!({"project_id": 3, "view": "issues", "limit": 1, "offset": offset})
}

#[test]
fn get_schedule_later_page_reflects_preceding_write() {
    let redmine = TestRedmine::new();
    let mut mcp = redmine.start_mcp("manager");
    let [_, second_id] = [3, 10].map(|day| create_issue(&mut mcp, "Task", build_march_dates(day, day + 1)));
    mcp.call_tool("get_schedule", build_page_arguments(0));
    mcp.call_tool("update_issue", json!({"id": second_id, "due_date": "2031-03-14"}));
    assert_eq!(
        select_fields(&mcp.call_tool("get_schedule", build_page_arguments(1))["data"][0], ["id", "due_date"]),
        json!([second_id, "2031-03-14"])
    );
}
