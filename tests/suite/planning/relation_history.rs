//! Reconstruction of relations on past dates. Adding a relation changes neither issue's `updated_on`.

use serde_json::{Value, json};

use super::history::{RUBY_CLOCK_HELPERS, start_mcp_on_march_31, start_with_history};
use super::metrics::RUBY_PLAN_HELPERS;
use crate::support::process::McpClient;

/// `relate` and `unrelate` write journals, as Redmine's controller does.
const RUBY_RELATION_HELPERS: &str = "
  relate = lambda do |number, from, type, to|
    at[number]
    relation = IssueRelation.new(issue_from: Issue.find(from), issue_to: Issue.find(to), relation_type: type)
    relation.init_journals(User.current)
    relation.save!
  end
  unrelate = lambda do |number, from, to|
    at[number]
    IssueRelation.find_by!(issue_from_id: from, issue_to_id: to).tap { |old| old.init_journals(User.current) }.destroy
  end
";

/// Returns the ids of the issues that have a predecessor or blocker on `day` of March.
fn get_successor_ids(mcp: &mut McpClient, day: u8) -> Value {
    let arguments =
        json!({"project_id": "plans", "today": format!("2031-03-{day:02}"), "view": "issues", "limit": 100});
    let output = mcp.call_tool("get_schedule", arguments);
    let rows = output["data"].as_array().unwrap().iter().filter(|row| !row["depends_on"].is_null());
    let mut ids: Vec<u64> = rows.map(|row| row["id"].as_u64().unwrap()).collect();
    ids.sort();
    json!(ids)
}

#[test]
fn get_schedule_omits_relation_when_added_after_past_day() {
    let redmine = start_with_history(&format!(
        "{RUBY_RELATION_HELPERS}
         add[3, 7]; 4.times {{ add[10, 14] }}; add[3, 7, home: Project.find('empty')]; add[10, 14]
         edit[22, Issue.find(14_005), done_ratio: 10]
         relate[2, 14_001, 'precedes', 14_002]
         relate[2, 14_001, 'precedes', 14_003]
         relate[20, 14_001, 'precedes', 14_004]
         unrelate[25, 14_001, 14_003]; relate[25, 14_001, 'precedes', 14_003]
         relate[26, 14_007, 'blocked', 14_006]"
    ));
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    assert_eq!(get_successor_ids(&mut mcp, 19), json!([14_002, 14_003]));
    assert_eq!(get_successor_ids(&mut mcp, 20), json!([14_002, 14_003, 14_004]));
    assert_eq!(get_successor_ids(&mut mcp, 26), json!([14_002, 14_003, 14_004, 14_007]));

    // The server has cached the journals of #14005.
    redmine.run_ruby(&format!(
        "{RUBY_PLAN_HELPERS}{RUBY_CLOCK_HELPERS}{RUBY_RELATION_HELPERS} relate[31, 14_002, 'blocks', 14_005]"
    ));
    assert_eq!(get_successor_ids(&mut mcp, 19), json!([14_002, 14_003]));
    assert_eq!(get_successor_ids(&mut mcp, 31), json!([14_002, 14_003, 14_004, 14_005, 14_007]));
}

#[test]
fn get_schedule_limits_journal_reads_when_relations_predate_past_day() {
    let redmine = start_with_history(&format!(
        "{RUBY_RELATION_HELPERS}
         ids = Array.new(42) {{ add[3, 7].id }}
         ids.each_cons(2).with_index {{ |(from, to), index| relate[index < 40 ? 2 : 28, from, 'blocks', to] }}"
    ));
    let mut mcp = start_mcp_on_march_31(&redmine, "manager");
    assert_eq!(get_successor_ids(&mut mcp, 24), Value::from_iter(14_002..=14_041));
    let requests = redmine.server.get_received_requests();
    // Two batches of eight relations, and each issue lists two.
    assert_eq!(
        requests.iter().filter(|request| request.format_line().contains("include=journals")).count(),
        9
    );
}
