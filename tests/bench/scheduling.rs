//! Schedule quality and CPU time of `schedule_issues`, from the command line, against a live Redmine.

use std::path::Path;

use jiff::civil::{Date, date};
use serde_json::{Value, json};

use crate::generated_projects::HUGE_PROJECT_ID;
use crate::measure::{get_redmine_url, read_child_cpu_ms};
use crate::report::print_result_row;
use crate::support::live;
use crate::support::process::ProcessOutput;
use crate::support::redmine::build_command_for_url;

/// Public job-shop instances, with their best known makespans.
const JOB_SHOP_INSTANCES: [(&str, i64); 10] = [
    ("ft10", 930),
    ("ft20", 1165),
    ("la21", 1046),
    ("la27", 1235),
    ("la38", 1196),
    ("orb01", 1059),
    ("abz7", 656),
    ("swv01", 1407),
    ("ta01", 1231),
    ("ta31", 1764),
];
const START_MONDAY: Date = date(2026, 6, 22);

pub fn run_benchmarks() {
    println!("| Work | Measured | Target | |\n|---|---|---|---|");
    match std::env::var("JOB_SHOP") {
        Ok(directory) => benchmark_job_shops(Path::new(&directory)),
        Err(_) => println!("| Job shops | Set JOB_SHOP to a directory of JSPLIB's instances | | |"),
    }
    live::reset_redmine();
    live::evaluate_ruby(&format!(
        "user_ids = User.where('login LIKE ?', 'user%').order(:id).limit(50).ids
         Issue.where(project_id: {HUGE_PROJECT_ID}).update_all(status_id: 1, done_ratio: 0, estimated_hours: 12)
         Issue.where(project_id: {HUGE_PROJECT_ID}).ids.group_by {{ |id| id * id / 7 % 50 }}.each {{ |n, ids| Issue.where(id: ids).update_all(assigned_to_id: user_ids[n]) }}
         Issue.where.not(project_id: {HUGE_PROJECT_ID}).update_all(assigned_to_id: nil)"
    ));
    for goal in ["level", "earliest"] {
        let (output, cpu_seconds) = measure_schedule_issues("huge", goal);
        assert!(output["total_count"].as_u64() > Some(9000), "{output}");
        print_result_row(
            &format!("10,000 issues among 50 people, `{goal}`"),
            format!("{cpu_seconds:.2} s of CPU"),
            "3 s",
            cpu_seconds <= 3.0,
        );
    }
    live::reset_redmine();
}

/// Returns the tool output, and the CPU time in seconds.
fn measure_schedule_issues(project: &str, goal: &str) -> (Value, f64) {
    let start_cpu_ms = read_child_cpu_ms();
    let arguments = ["schedule_issues", project, "--goal", goal, "--from", &START_MONDAY.to_string()];
    let output =
        ProcessOutput::run_command(build_command_for_url(&get_redmine_url(), "manager").args(arguments))
            .parse_json();
    (output, (read_child_cpu_ms() - start_cpu_ms) / 1000.0)
}

fn benchmark_job_shops(directory: &Path) {
    let mut excesses = Vec::new();
    let mut max_cpu_seconds = 0.0_f64;
    for (name, best_makespan) in JOB_SHOP_INSTANCES {
        seed_job_shop(&std::fs::read_to_string(directory.join(name)).unwrap());
        let (output, cpu_seconds) = measure_schedule_issues("crowd", "earliest");
        let finish_date: Date = output["finish_after"].as_str().unwrap().parse().unwrap();
        let days = finish_date.duration_since(START_MONDAY).as_hours() / 24;
        let makespan = days / 7 * 5 + days % 7 + 1;
        excesses.push((name, 100.0 * (makespan - best_makespan) as f64 / best_makespan as f64));
        max_cpu_seconds = max_cpu_seconds.max(cpu_seconds);
    }
    let mean = excesses.iter().map(|(_, excess)| excess).sum::<f64>() / excesses.len() as f64;
    let instance_summaries: Vec<String> =
        excesses.iter().map(|(name, excess)| format!("{name} {excess:.1}")).collect();
    print_result_row(
        "Job shops, over the shortest known",
        format!("{mean:.2}% ({})", instance_summaries.join(", ")),
        "4%",
        mean <= 4.0,
    );
    print_result_row(
        "The slowest of them",
        format!("{max_cpu_seconds:.2} s of CPU"),
        "2 s",
        max_cpu_seconds <= 2.0,
    );
}

fn parse_numbers(line: &str) -> Vec<u64> {
    line.split_whitespace().map(|word| word.parse().unwrap()).collect::<Vec<u64>>()
}

/// Maps a machine to a user, a job to a chain of `precedes` relations, and a time unit to a day of 8 h.
fn seed_job_shop(instance: &str) {
    let jobs: Vec<_> =
        instance.lines().filter(|line| !line.starts_with('#')).skip(1).map(parse_numbers).collect();
    live::reset_redmine();
    live::evaluate_ruby(&format!(
        "user_ids, id = User.where('login LIKE ?', 'user%').order(:id).ids.last(50), 14_000
         {}.each do |job|
           job.each_slice(2).with_index do |(machine, days), step|
             Issue.insert({{ id: id += 1, root_id: id, lft: 1, rgt: 2, project_id: Project.find('crowd').id, tracker_id: 1, status_id: 1, priority_id: 2,
                            author_id: 5, subject: 'Step', assigned_to_id: user_ids[machine], estimated_hours: days * 8, created_on: Time.now, updated_on: Time.now }})
             IssueRelation.insert({{ issue_from_id: id - 1, issue_to_id: id, relation_type: 'precedes', delay: 0 }}) if step > 0
           end
         end
         Member.where(project_id: Project.find('crowd').id).each {{ |member| member.update!(roles: [Role.find_by!(name: 'Manager')]) }}
         nil",
        json!(jobs)
    ));
}
