//! Filters that exceed Redmine's session cookie or a web server's URL limit.

use serde_json::{Value, json};

use super::search_issue_ids;
use crate::support::http::Response;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json};

fn build_values(count: usize, prefix: &str) -> Vec<String> {
    (0..count)
        .map(|index| format!("{prefix}https://example.com/specifications/customer-portal/{index:02}"))
        .collect()
}

#[test]
fn search_issues_returns_matches_when_filters_exceed_session_cookie() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(
        "ids = CustomField.where(name: %w[Spec Steps]).pluck(:id)
         [%w[00 00], %w[44 19], %w[10 99], %w[99 99]].each do |suffixes|
           values = suffixes.map { |suffix| \"https://example.com/specifications/customer-portal/#{suffix}\" }
           issue(Project.find(3), 'Linked', custom_field_values: ids.sort.reverse.zip(values).to_h)
         end",
    );
    let mcp = &mut redmine.start_mcp("manager");
    let cases = [
        (json!({"Spec": build_values(45, "")}), json!([14003, 14002, 14001])),
        (json!({"Spec": build_values(45, "!")}), json!([14004])),
        (json!({"Spec": build_values(20, ""), "Steps": build_values(20, "")}), json!([14001])),
        (json!({"Steps": "x".repeat(3000)}), json!([])),
    ];
    for (custom_fields, expected) in cases {
        assert_eq!(search_issue_ids(mcp, json!({"project_id": 3, "custom_fields": custom_fields})), expected);
    }

    // Each of these filters fits alone.
    let ids = Vec::from_iter((14002..14004).chain(1_000_000..1_000_148));
    let filters = json!({"project_id": 3, "ids": ids, "custom_fields": {"Spec": build_values(20, "")}});
    assert_eq!(search_issue_ids(mcp, filters), json!([14003]));

    // Terms after the fifth are sent as a filter.
    let query = format!("aa bb cc dd ee {}", "x".repeat(3000));
    mcp.expect_tool_error(
        "search_issues",
        json!({"project_id": 3, "query": query}),
        "in `query` is too long",
    );
}

#[test]
fn get_time_entries_returns_matches_when_user_filter_exceeds_url_limit() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        if request.target.len() > 8000 { Response::new(414, "") } else { upstream(request) }.into()
    });
    redmine.run_ruby(
        "User.insert_all((1..400).map { |n| { type: 'User', login: \"staff#{n}\", firstname: 'S', lastname: n.to_s, status: 1 } })
         members = User.where(\"login LIKE 'staff%' OR login = 'developer'\").to_a
         group = Group.create!(lastname: 'Staff')
         rows = members.map { |member| \"(#{group.id}, #{member.id})\" }.join(', ')
         Group.connection.execute(\"INSERT INTO groups_users (group_id, user_id) VALUES #{rows}\")
         Member.create!(project_id: 1, principal: Group.create!(lastname: 'Placeholder'), role_ids: [5])
               .update_columns(user_id: group.id)",
    );
    let mcp = &mut redmine.start_mcp("admin");
    for (user, expected_hours, expected_total) in
        [("Staff", json!([21.5, 2.5]), 24), ("!Staff", json!([1, 18, 6]), 25)]
    {
        let filters: Value = json!({"project_id": 1, "user_id": user});
        assert_eq!(
            extract_column(&mcp.call_tool("get_time_entries", filters.clone())["data"], "hours"),
            expected_hours,
            "{user}"
        );
        let totals = mcp.call_tool("get_time_entries", merge_json(filters, json!({"group_by": "user"})));
        assert_eq!(totals["total_hours"], expected_total, "{user}");
    }
}
