//! Benchmark data that the seed does not contain.

use serde_json::Value;

use crate::support::live;

pub const BIG_PROJECT_ID: u64 = 11;
pub const HUGE_PROJECT_ID: u64 = 12;

/// Creates `project_count` projects from slices of the 10,000 issues and their relations. Returns their ids.
pub fn create_projects_from_huge(project_count: usize, issues_per_project: usize) -> Value {
    let last_issue_id = 4000 + project_count * issues_per_project;
    live::evaluate_ruby(&format!(
        "team = Project.find({HUGE_PROJECT_ID}).members.to_h {{ |member| [member.principal, member.roles[0]] }}
         project_ids = (1..{project_count}).map {{ |n| project(\"part-#{{n}}\", \"Part #{{n}}\", team).id }}
         offset_ids = ->(row, *keys) {{ row.merge(keys.to_h {{ |key| [key, row[key] + 20_000] }}) }}
         Issue.where(id: 4001..{last_issue_id}).order(:id).each_slice({issues_per_project}).zip(project_ids) do |rows, project_id|
           Issue.insert_all(rows.map {{ |row| offset_ids.call(row.attributes, 'id', 'root_id').merge('project_id' => project_id) }})
         end
         IssueRelation.where(issue_from_id: 4001..{last_issue_id}).each_slice(500) do |links|
           IssueRelation.insert_all(links.map {{ |link| offset_ids.call(link.attributes.except('id'), 'issue_from_id', 'issue_to_id') }})
         end
         project_ids"
    ))
}

pub fn seed_issue_history(project_ids: &Value) {
    live::evaluate_ruby(&format!(
        "projects = Project.find({project_ids})\n{}",
        include_str!("seed_history.rb")
    ));
}
