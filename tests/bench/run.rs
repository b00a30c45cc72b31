//! `make bench`: compares the static binary with two peers on a live Redmine, and prints Markdown tables.

#[path = "../support/mod.rs"]
mod support;

mod all_tools;
mod end_to_end;
mod generated_projects;
mod history;
mod measure;
mod memory_bank;
mod project_scans;
mod report;
mod scheduling;
mod servers;
mod targets;

fn main() {
    let suites: [(&str, fn()); 7] = [
        ("tasks", end_to_end::run_benchmarks),
        ("targets", targets::run_benchmarks),
        ("projects", project_scans::run_benchmarks),
        ("scheduling", scheduling::run_benchmarks),
        ("history", history::run_benchmarks),
        ("memory", memory_bank::run_benchmarks),
        ("tools", all_tools::run_benchmarks),
    ];
    let selected_names: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in suites.iter().filter(|(name, _)| {
        selected_names.is_empty() || selected_names.iter().any(|argument| argument == name)
    }) {
        println!("\n## {name}\n");
        run();
    }
}
