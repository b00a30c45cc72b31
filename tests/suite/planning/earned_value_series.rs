//! Each point of an earned-value series equals the summary for its day.

use serde_json::{Value, json};

use super::history::{start_mcp_on_march_31, start_with_history};
use crate::support::live;
use crate::support::process::McpClient;
use crate::{merge_json, select_fields};

/// Returns the points' `pv`, `ev` and `ac`, for each day from 1 March to `last_day`.
#[track_caller]
fn assert_series_equals_summaries(mcp: &mut McpClient, scope: Value, last_day: u8) -> Vec<Value> {
    let arguments = merge_json(json!({"project_id": "plans"}), scope);
    let series = mcp.call_tool(
        "get_evm",
        merge_json(arguments.clone(), json!({"view": "series", "unit": "daily", "limit": 100})),
    );
    let last_date = format!("2031-03-{last_day:02}");
    let rows = series["data"].as_array().unwrap().iter();
    let mut points = Vec::new();
    for row in rows.filter(|row| row["date"].as_str() <= Some(&last_date)) {
        let summary = mcp.call_tool("get_evm", merge_json(arguments.clone(), json!({"today": row["date"]})));
        let point = select_fields(row, ["pv", "ev", "ac"]);
        assert_eq!(point, select_fields(&summary, ["pv", "ev", "ac"]), "{} with {arguments}", row["date"]);
        points.push(point);
    }
    points
}

const RUBY_TIME_HELPERS: &str = "
  other = Project.find('empty')
  log = ->(number, issue, hours) { TimeEntry.create!(issue: Issue.find(issue.id), user_id: 5, hours: hours, activity_id: 9, spent_on: day[number]) }
";

#[test]
fn get_evm_series_equals_summary_when_issues_arrive_late() {
    let redmine = start_with_history(&format!(
        "{RUBY_TIME_HELPERS}
         log[2, add[1, 7, 10], 1]
         moved, subtask = add[3, 7, 20, home: other], add[3, 7, 40, home: other]
         log[2, moved, 2]; log[2, subtask, 4]
         edit[4, moved, project: plans]
         at[5]; log[3, add[3, 7, 5], 8]
         at[6]; parent = add[nil, nil, home: other]
         edit[6, subtask, parent_issue_id: parent.id]; edit[7, parent, project: plans]"
    ));
    let points =
        assert_series_equals_summaries(&mut start_mcp_on_march_31(&redmine, "manager"), json!({}), 7);
    assert_eq!(
        Value::from_iter(points.iter().map(|point| point[2].clone())),
        json!([0, 1, 1, 3, 11, 11, 15])
    );
}

#[test]
fn get_evm_series_equals_summary_when_issue_with_hidden_time_arrives_late() {
    let redmine = start_with_history(&format!(
        "{RUBY_TIME_HELPERS}
         members = {{ User.current => Role.find_by!(name: 'Manager'), User.find(6) => Role.create!(name: 'No time', permissions: [:view_issues]) }}
         child = project('child', 'Child', members, parent: plans)
         log[2, add[1, 7, 10], 1]
         at[3]; add[3, 7, 10, home: child.reload]"
    ));
    let points =
        assert_series_equals_summaries(&mut start_mcp_on_march_31(&redmine, "developer"), json!({}), 3);
    assert_eq!(Value::from_iter(points.iter().map(|point| point[2].clone())), json!([0, 1, null]));
}

const RUBY_RANDOM_HISTORY: &str = "
  release = version[40]
  add[1, 20, 10, fixed_version: release]
  (1..14).each do |number|
    7.times do |step|
      travel_to day[number].to_time(:utc) + (8 + step).hours
      issue, second = Array.new(2) { Issue.where(project: [plans, other]).where('id > 14001').order(:id).to_a.sample(random: rng) }
      first = rng.rand(1..20)
      values = [{ start_date: day[first], due_date: day[first + rng.rand(9)] }, { due_date: nil }, { done_ratio: rng.rand(10) * 10 },
                { estimated_hours: [nil, rng.rand(60) / 8.0].sample(random: rng) }, { status_id: [1, 5, 6].sample(random: rng) },
                { fixed_version_id: [nil, release.id].sample(random: rng) }, { project_id: [plans, other].sample(random: rng).id },
                { project_id: plans.id }, { parent_issue_id: second&.id }, { parent_issue_id: second&.id }, { parent_issue_id: '' }].sample(random: rng)
      case issue ? rng.rand(12) : 0
      when 0, 1 then add[first, first + 4, rng.rand(1..30), home: [plans, other].sample(random: rng)]
      when 2, 3 then log[rng.rand(1..16), issue, rng.rand(1..20) / 3.0]
      when 4 then IssueRelation.new(issue_from: issue, issue_to: second, relation_type: 'precedes').tap { |link| link.init_journals(User.current) }.save
      else issue.tap { |edited| edited.init_journal(User.current) }.tap { |edited| edited.safe_attributes = values.transform_keys(&:to_s) }.save
      end
    end
  end";

#[test]
#[ignore = "needs a live Redmine"]
fn get_evm_series_equals_summary_when_history_is_random() {
    for (seed, setting) in [(1, "derived"), (2, "independent"), (3, "derived")] {
        live::reset_redmine();
        let redmine = start_with_history(&format!(
            "{RUBY_TIME_HELPERS} rng = Random.new({seed}); Setting.parent_issue_dates = '{setting}'; {RUBY_RANDOM_HISTORY}"
        ));
        let mut mcp = start_mcp_on_march_31(&redmine, "manager");
        for scope in [json!({}), json!({"version_id": "V40"})] {
            assert_eq!(assert_series_equals_summaries(&mut mcp, scope, 15).len(), 15);
        }
    }
}
