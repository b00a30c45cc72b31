//! `update_issue` with arguments combined at random.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::count_write_requests;
use crate::support::redmine::TestRedmine;

const FIRST_ISSUE_ID: u64 = 14_001;
/// Creates a parent of two related subtasks, their successor, a blocker, a private issue with a duplicate,
/// a closed issue and one with a locked priority.
const RUBY_CREATE_ISSUES: &str = "
  sandbox = Project.find(3)
  days = { start_date: '2031-03-03', due_date: '2031-03-04', description: 'one two' }
  parent = issue(sandbox, 'Parent')
  first, second = %w[First Second].map { |name| issue(sandbox, name, parent_issue_id: parent.id, **days) }
  after, blocker, duplicate = %w[After Blocker Duplicate].map { |name| issue(sandbox, name, **days) }
  secret = issue(sandbox, 'Secret', is_private: true, assigned_to: User.find(6), **days)
  issue(sandbox, 'Closed', status_id: 5, tracker: 'Support', **days)
  issue(sandbox, 'Locked priority', tracker: 'Support', **days)
  [[first, 'precedes', second], [parent, 'precedes', after], [blocker, 'blocks', after],
   [duplicate, 'duplicates', secret]].each { |ends| link(*ends) }";
const ISSUE_COUNT: u64 = 9;
/// Omits `updated_on`: Redmine validates a single-field update, and sets the timestamp even if it discards
/// the value.
const RUBY_READ_STATE: &str = "[Issue.where(project_id: 3).order(:id).map { |issue| issue.attributes.except('updated_on', 'lock_version') },
                      Journal.count, Watcher.count]";

fn generate_field_values(rng: &mut Rng) -> Map<String, Value> {
    let choices = json!({
        "subject": ["Renamed", "Renamed again"],
        "status": ["in progress", "resolved", "closed", "new", "rejected"],
        "priority": ["high", "low", "Hihg"],
        "assignee": ["me", "Rita Okafor", "QA Team", "Ken Tanaka", "Member1 Crowd"],
        "version": ["Sprint 1", "Sprint 2", "Beta"],
        "start_date": ["2031-03-03", "2031-03-10", "2031-02-03"],
        "due_date": ["2031-03-04", "2031-03-21", "2031-02-04"],
        "done_ratio": [30, 100],
        "estimated_hours": [2, "1h30m"],
        "parent_id": [FIRST_ISSUE_ID, FIRST_ISSUE_ID + 7, FIRST_ISSUE_ID + 8, 999],
        "custom_fields": [{"Severity": "Major"}, {"Severity": "Huge"}, {"Points": 3}],
        "description_edits": [[{"find": "one", "replace": "1"}], [{"find": "three", "replace": "3"}]],
        "notes": ["A note"],
        "is_private": [true, false],
        "clear": [["assignee"], ["estimated_hours"]],
        "expected_updated_on": ["2020-01-01T00:00:00Z"],
    });
    let choices = choices.as_object().unwrap();
    let mut field_values = Vec::new();
    for _ in 0..3 {
        let (name, options) = choices.iter().nth(rng.usize(..choices.len())).unwrap();
        field_values.push((name.clone(), rng.choice(options.as_array().unwrap()).unwrap().clone()));
    }
    field_values.truncate(rng.usize(1..=3));
    field_values.into_iter().collect()
}

fn generate_issue_update(rng: &mut Rng, id: u64) -> Value {
    Value::from_iter(generate_field_values(rng).into_iter().chain([("id".into(), id.into())]))
}

fn generate_arguments(rng: &mut Rng) -> Value {
    let mut ids: Vec<u64> = (FIRST_ISSUE_ID..FIRST_ISSUE_ID + ISSUE_COUNT).collect();
    rng.shuffle(&mut ids);
    let mut arguments = generate_field_values(rng);
    match rng.u8(..4) {
        0 | 1 => arguments.insert("id".into(), ids[0].into()),
        2 => arguments.insert("ids".into(), ids[..2].into()),
        _ => {
            return json!({"updates": Value::from_iter(ids[..2].iter().map(|&id| generate_issue_update(rng, id)))});
        }
    };
    if rng.u8(..4) == 0 {
        arguments.insert("shift_days".into(), rng.choice([2, 7, -3]).into());
    }
    arguments.into()
}

/// Returns each reported change, keyed by issue id and field.
fn extract_changes(output: &Value) -> BTreeMap<(u64, String), Value> {
    let rows = output["data"].as_array().cloned().unwrap_or_else(|| vec![output.clone()]);
    let mut changes = BTreeMap::new();
    for row in rows {
        for (field, change) in row["changed"].as_object().cloned().unwrap_or_default() {
            changes.insert((row["id"].as_u64().unwrap(), field), change);
        }
    }
    changes
}

#[test]
#[ignore = "needs a live Redmine"]
fn dry_run_predicts_result_and_rejected_update_writes_nothing() {
    let redmine = TestRedmine::new();
    let mut stored_count = 0;
    let mut rejected_count = 0;
    let round_count = std::env::var("FUZZ_ROUNDS").map_or(4, |round_count| round_count.parse().unwrap());
    for seed in 0..round_count {
        crate::support::live::reset_redmine();
        redmine.run_ruby(RUBY_CREATE_ISSUES);
        let mut rng = Rng::with_seed(seed);
        let mut mcp = redmine.start_mcp(["manager", "developer", "manager", "reporter"][seed as usize % 4]);
        for _ in 0..12 {
            let arguments = generate_arguments(&mut rng);
            let initial_state = redmine.evaluate_ruby(RUBY_READ_STATE);
            let write_count = count_write_requests(&redmine);
            let preview = mcp.try_call_tool(
                "update_issue",
                crate::merge_json(arguments.clone(), json!({"dry_run": true})),
            );
            assert_eq!(count_write_requests(&redmine), write_count, "{arguments}");
            let actual = mcp.try_call_tool("update_issue", arguments.clone());
            let case = format!("seed {seed}: {arguments}\n{}\n{}", json!(preview), json!(actual));
            match (preview, actual) {
                (Ok(preview), Ok(actual)) => {
                    let actual_changes = extract_changes(&actual);
                    // A change can hide the issue from the user who made it, and is then unverified.
                    if !actual.to_string().contains("unverified") {
                        for (key, change) in extract_changes(&preview) {
                            assert_eq!(actual_changes.get(&key), Some(&change), "{key:?} in {case}");
                        }
                    }
                    stored_count += 1;
                }
                (Err(_), Err(_)) => {
                    assert!(
                        redmine.evaluate_ruby(RUBY_READ_STATE) == initial_state,
                        "a rejected update changed the database: {case}"
                    );
                    rejected_count += 1;
                }
                _ => panic!("the dry run and the call disagree: {case}"),
            }
        }
    }
    assert!(
        stored_count >= 2 * round_count && rejected_count >= 2 * round_count,
        "{stored_count} stored, {rejected_count} refused"
    );
}
