//! Empty values sort last in both directions, on every database.

use serde_json::{Value, json};

use crate::support::process::McpClient;
use crate::support::redmine::TestRedmine;
use crate::{extract_column, merge_json};

/// A, B and C have values in ascending order, and X and Y have none. Y's tracker lacks the field Points.
const RUBY_CREATE_ISSUES: &str = "
  sandbox = Project.find(3)
  field_ids = CustomField.pluck(:name, :id).to_h
  CustomField.find_by!(name: 'Points').update!(tracker_ids: [2])
  [['B', 1, 3], ['X', nil, 3], ['A', 0, 2], ['Y', nil, 2], ['C', 2, 3]].each do |name, rank, priority|
    next issue(sandbox, name, tracker: name == 'Y' ? 'Bug' : 'Feature', priority_id: priority) unless rank

    date = Date.new(2031, 3, 3 + rank)
    version = Version.create!(project: sandbox, name: name, effective_date: rank < 2 ? date : nil)
    values = { 'Points' => [-1, 0, 10][rank], 'Review date' => date, 'Severity' => %w[Critical Major Minor][rank], '顧客' => name }
    issue(sandbox, name, priority_id: priority, due_date: date, estimated_hours: rank, fixed_version: version,
                         category: sandbox.issue_categories.create!(name: name),
                         custom_field_values: values.to_h { |field, value| [field_ids[field], value.to_s] })
  end";

/// The subjects of all five issues, read in pages of `limit`.
#[track_caller]
fn list_subjects(mcp: &mut McpClient, sort: &str, limit: usize) -> String {
    let mut subjects = String::new();
    for offset in (0..5).step_by(limit) {
        let arguments =
            json!({"project_id": 3, "sort": sort, "fields": "subject", "limit": limit, "offset": offset});
        let result = mcp.call_tool("search_issues", arguments);
        assert_eq!(result["total_count"], 5, "sort={sort} offset={offset}");
        subjects
            .extend(result["data"].as_array().unwrap().iter().map(|row| row["subject"].as_str().unwrap()));
    }
    subjects
}

#[test]
fn search_issues_sorts_empty_values_last_in_both_directions() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(RUBY_CREATE_ISSUES);
    let mcp = &mut redmine.start_mcp("manager");
    for field in
        ["due_date", "estimated_hours", "version", "category", "Points", "Review date", "Severity", "顧客"]
    {
        assert_eq!(list_subjects(mcp, &format!("{field}:asc"), 2), "ABCYX", "{field}");
        assert_eq!(list_subjects(mcp, &format!("{field}:desc"), 5), "CBAYX", "{field}");
    }
}

#[test]
fn search_issues_sorts_empty_values_last_within_ties_of_earlier_key() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(RUBY_CREATE_ISSUES);
    let mcp = &mut redmine.start_mcp("manager");
    for field in ["due_date", "version", "Points"] {
        assert_eq!(list_subjects(mcp, &format!("priority:desc,{field}"), 2), "BCXAY", "{field}");
        assert_eq!(list_subjects(mcp, &format!("priority,{field}:desc"), 5), "AYCBX", "{field}");
    }
    assert_eq!(list_subjects(mcp, "due_date,id", 2), "ABCXY");
}

/// Empties each field in a different subset of the 1,000 issues of the project `big`.
const RUBY_CLEAR_FIELDS: &str = "
  big = Project.find('big')
  { due_date: 3, start_date: 5, assigned_to_id: 7, estimated_hours: 11 }.each do |column, divisor|
    big.issues.where(\"id % #{divisor} = 0\").update_all(column => nil)
  end
  categories = %w[a b].map { |name| IssueCategory.create!(project: big, name: name) }
  versions = [nil, '2031-01-01'].map { |date| Version.create!(project: big, name: \"v#{date}\", effective_date: date) }
  [0, 1].each do |index|
    big.issues.where(\"id % 13 = #{index}\").update_all(category_id: categories[index].id, closed_on: Time.utc(2026, 6, 1 + index))
    big.issues.where(\"id % 3 = #{index}\").update_all(fixed_version_id: versions[index].id)
  end";

#[test]
fn search_issues_returns_sorted_page_without_scan_when_project_is_large() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(RUBY_CLEAR_FIELDS);
    let mcp = &mut redmine.start_mcp("manager");
    // 666 issues have a due date.
    let arguments =
        json!({"project_id": "big", "status": "all", "sort": "due_date", "limit": 4, "offset": 664});
    let result = mcp.call_tool("search_issues", arguments);
    let has_due_date = Vec::from_iter((0..4).map(|index| result["data"][index]["due_date"].is_string()));
    assert_eq!(has_due_date, [true, true, false, false]);
    assert_eq!(result["total_count"], 1000);
    assert_eq!(
        redmine.count_requests("GET /issues.json"),
        4,
        "the page, the filter check and two partitions"
    );
    assert_eq!(redmine.count_requests("GET /issues.csv"), 0);
}

#[test]
#[ignore = "needs a live Redmine"]
fn search_issues_returns_same_pages_as_scan_for_every_nullable_key() {
    let redmine = TestRedmine::new();
    redmine.run_ruby(RUBY_CLEAR_FIELDS);
    let mcp = &mut redmine.start_mcp("manager");
    // Without one project, Redmine has no category filter.
    let filters = json!({"project_id": "big,empty", "status": "all", "fields": "subject", "limit": 10});
    let sorts = [
        "start_date:desc",
        "closed_on",
        "category",
        "priority:desc,due_date",
        "tracker,version:desc",
        "version,estimated_hours:desc,start_date",
    ];
    for (sort, offset) in sorts.into_iter().zip([795, 150, 150, 160, 215, 330]) {
        let export_count = redmine.count_requests("GET /issues.csv");
        let page = list_ids(mcp, &filters, sort, offset);
        assert_eq!(redmine.count_requests("GET /issues.csv"), export_count, "sort={sort} must not scan");
        // Redmine cannot sort by is_private, which is the same in all these issues.
        assert_eq!(page, list_ids(mcp, &filters, &format!("{sort},is_private"), offset), "sort={sort}");
    }
}

#[track_caller]
fn list_ids(mcp: &mut McpClient, filters: &Value, sort: &str, offset: usize) -> Value {
    let result =
        mcp.call_tool("search_issues", merge_json(filters.clone(), json!({"sort": sort, "offset": offset})));
    extract_column(&result["data"], "id")
}
