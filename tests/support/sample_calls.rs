//! Sample calls of every tool, shared by the credential tests and the benchmark. A new tool needs one entry.

use serde_json::{Value, json};

pub struct SampleCall {
    pub tool: &'static str,
    /// Arguments for the seeded Redmine that pass validation, so that the tool sends a request.
    pub seed_arguments: Vec<Value>,
    pub benchmark_cases: Vec<BenchmarkCase>,
}

#[derive(Clone, Copy)]
pub struct BenchmarkCase {
    pub tool: &'static str,
    /// Distinguishes several cases of one tool. Empty for the main case.
    pub variant: &'static str,
    pub stage: Stage,
    pub build_arguments: ArgumentBuilder,
}

/// The benchmark runs the stages in this order, and the cases of one stage in table order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Read,
    Write,
    ReadAfterWrite,
    LycheeWrite,
    LycheeRead,
    MemoryBank,
}

#[derive(Clone, Copy)]
pub struct BenchmarkProject {
    pub id: u64,
    pub first_issue_id: u64,
    pub issue_count: usize,
}

/// The second parameter is the index of the call, so that a repeated write can change something each time.
type ArgumentBuilder = fn(BenchmarkProject, usize) -> Value;

/// The fixtures of `connection::secrets` depend on the order of the entries and on their seed arguments.
pub fn list_sample_calls() -> Vec<SampleCall> {
    vec![
        SampleCall::new("get_projects")
            .with_seed_arguments(json!({"limit": 1}))
            .with_benchmark(Stage::Read, |_, _| json!({})),
        SampleCall::new("get_project")
            .with_seed_arguments(json!({"id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("search_issues")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments)
            .with_benchmark_variant(Stage::Read, "query", |project, _| json!({"project_id": project.id, "query": "画面7の"}))
            .with_benchmark_variant(Stage::Read, "group_by", |project, _| json!({"project_id": project.id, "group_by": "assigned_to"})),
        SampleCall::new("get_issue")
            .with_seed_arguments(json!({"id": 3}))
            .with_benchmark(Stage::Read, |project, _| json!({"id": project.first_issue_id + 1})),
        SampleCall::new("create_issue")
            .with_seed_arguments(json!({"project_id": 3, "subject": "Secrets"}))
            .with_benchmark(Stage::Write, |project, _| json!({"project_id": project.id, "subject": "New", "assigned_to_id": "Member2 Crowd"})),
        SampleCall::new("update_issue")
            .with_seed_arguments(json!({"id": 5, "status": "closed"}))
            .with_benchmark(Stage::Write, |project, index| json!({"id": project.first_issue_id, "priority_id": (["Low", "High"][index % 2]), "notes": "Seen"})),
        SampleCall::new("get_users")
            .with_seed_arguments(json!({"status": "locked"}))
            .with_benchmark(Stage::Read, |_, _| json!({})),
        SampleCall::new("get_project_members")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("get_schedule")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments)
            .with_benchmark_variant(Stage::Read, "baseline", |project, _| json!({"project_id": project.id, "baseline": "-7d"})),
        SampleCall::new("get_attachment")
            .with_seed_arguments(json!({"id": 9999}))
            .with_benchmark(Stage::Read, |_, _| json!({"id": 1})),
        SampleCall::new("get_workload")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("get_evm")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("link_issues")
            .with_seed_arguments(json!({"issue_id": 3, "type": "precedes", "to_id": 4}))
            .with_benchmark(Stage::Write, |project, index| json!({"issue_id": project.first_issue_id, "type": "relates", "to_id": project.first_issue_id + 5, "remove": index % 2 == 1})),
        SampleCall::new("import_issues")
            .with_seed_arguments(json!({"project_id": 3, "text": "Subject\nSecrets", "apply": true}))
            .with_benchmark(Stage::Read, |project, _| json!({"project_id": project.id, "text": build_wbs_csv(project.issue_count.min(1000))})),
        SampleCall::new("schedule_issues")
            .with_seed_arguments(json!({"project_id": "empty", "apply": true}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("get_trend")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("get_portfolio")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::Read, build_project_arguments),
        SampleCall::new("save_report")
            .with_seed_arguments(json!({"project_id": "empty", "attach_to": 3}))
            .with_benchmark(Stage::Read, |project, index| json!({"project_id": project.id, "save_to": format!("{}-{index}.html", project.id)})),
        SampleCall::new("save_version")
            .with_seed_arguments(json!({"project_id": 3, "name": "Secrets"}))
            .with_benchmark(Stage::Write, |project, index| json!({"project_id": project.id, "name": format!("Version {index}")})),
        SampleCall::new("get_time_entries")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark_variant(Stage::Read, "group_by", |project, _| json!({"project_id": project.id, "group_by": "user"}))
            .with_benchmark_variant(Stage::Read, "missing", |project, _| json!({"project_id": project.id, "view": "missing", "from": "last_month"})),
        SampleCall::new("log_time")
            .with_seed_arguments(json!({"project_id": 3, "hours": 1}))
            .with_benchmark(Stage::Write, |project, index| json!({"issue_id": project.first_issue_id, "hours": 1, "activity_id": "Design", "spent_on": format!("-{}d", index + 1)})),
        SampleCall::new("search")
            .with_seed_arguments(json!({"query": "staging"}))
            .with_benchmark(Stage::Read, |project, _| json!({"project_id": project.id, "query": "画面7の"})),
        SampleCall::new("get_wiki_page")
            .with_seed_arguments(json!({"project_id": 1}))
            .with_benchmark(Stage::ReadAfterWrite, |project, _| json!({"project_id": project.id, "title": "Page 0"})),
        SampleCall::new("write_wiki_page")
            .with_seed_arguments(json!({"project_id": 3, "title": "Secrets", "text": "x"}))
            .with_benchmark(Stage::Write, |project, index| json!({"project_id": project.id, "title": format!("Page {index}"), "text": "Text"})),
        SampleCall::new("get_lychee_data")
            .with_seed_arguments(json!({"kind": "rest_days"}))
            .with_benchmark(Stage::LycheeRead, |project, _| json!({"project_id": project.id, "kind": "milestones"})),
        SampleCall::new("redmine_get")
            .with_seed_arguments(json!({"path": "/users/current.json"}))
            .with_seed_arguments(json!({"path": "/my/account.json"}))
            .with_seed_arguments(json!({"path": "/users/5.json"}))
            .with_benchmark(Stage::Read, |_, _| json!({"path": "/trackers.json"})),
        SampleCall::new("save_milestone")
            .with_seed_arguments(json!({"project_id": 3, "name": "x", "date": "today"}))
            .with_benchmark(Stage::LycheeWrite, |project, index| json!({"project_id": project.id, "name": format!("Gate {index}"), "date": "2026-08-01"})),
        SampleCall::new("create_baseline")
            .with_seed_arguments(json!({"project_id": 3, "name": "x"}))
            .with_benchmark(Stage::LycheeWrite, |project, index| json!({"project_id": project.id, "name": format!("Plan {index}")})),
        SampleCall::new("import_working_hours")
            .with_seed_arguments(json!({"entries": [{"login": "x", "values": [{"date": "today", "hours": 8}]}]}))
            .with_benchmark(Stage::LycheeWrite, |_, _| json!({"entries": [{"login": "manager", "values": [{"date": "today", "hours": 8}]}]})),
        SampleCall::new("redmine_write")
            .with_seed_arguments(json!({"method": "PUT", "path": "/users/5.json", "body": {"user": {"firstname": "Hanako"}}}))
            .with_benchmark(Stage::Write, |project, _| json!({"method": "PUT", "path": format!("/issues/{}.json", project.first_issue_id), "body": {"issue": {"notes": "Seen"}}})),
        SampleCall::new("read_context")
            .with_benchmark(Stage::MemoryBank, |_, _| json!({"branch": "main"})),
        SampleCall::new("search_documents_by_tags")
            .with_benchmark(Stage::MemoryBank, |_, _| json!({"query": "決定事項 Topic-7", "branch": "main"})),
        SampleCall::new("write_document")
            .with_benchmark(Stage::MemoryBank, |_, index| json!({"scope": "global", "path": format!("new-{index}.md"), "content": "Text"})),
        SampleCall::new("read_document")
            .with_benchmark(Stage::MemoryBank, |_, _| json!({"scope": "global", "path": "topic-1/1.json"})),
        SampleCall::new("move_document")
            .with_benchmark(Stage::MemoryBank, |_, index| json!({"scope": "global", "path": format!("new-{index}.md"), "to_path": format!("old-{index}.md")})),
        SampleCall::new("delete_document")
            .with_benchmark(Stage::MemoryBank, |_, index| json!({"scope": "global", "path": format!("old-{index}.md")})),
        SampleCall::new("write_branch_memory_bank")
            .with_benchmark(Stage::MemoryBank, |_, index| json!({"branch": "main", "path": "log.md", "content": format!("Text {index}")})),
        SampleCall::new("read_branch_memory_bank")
            .with_benchmark(Stage::MemoryBank, |_, _| json!({"branch": "main", "path": "log.md"})),
        SampleCall::new("write_global_memory_bank")
            .with_benchmark(Stage::MemoryBank, |_, index| json!({"path": "log.md", "content": format!("Text {index}")})),
        SampleCall::new("read_global_memory_bank")
            .with_benchmark(Stage::MemoryBank, |_, _| json!({"path": "log.md"})),
    ]
}

impl SampleCall {
    fn new(tool: &'static str) -> Self {
        Self { tool, seed_arguments: Vec::new(), benchmark_cases: Vec::new() }
    }

    fn with_seed_arguments(mut self, arguments: Value) -> Self {
        self.seed_arguments.push(arguments);
        self
    }

    fn with_benchmark(self, stage: Stage, build_arguments: ArgumentBuilder) -> Self {
        self.with_benchmark_variant(stage, "", build_arguments)
    }

    fn with_benchmark_variant(
        mut self,
        stage: Stage,
        variant: &'static str,
        build_arguments: ArgumentBuilder,
    ) -> Self {
        self.benchmark_cases.push(BenchmarkCase { tool: self.tool, variant, stage, build_arguments });
        self
    }
}

fn build_project_arguments(project: BenchmarkProject, _call_index: usize) -> Value {
    json!({"project_id": project.id})
}

fn build_wbs_csv(row_count: usize) -> String {
    let mut csv = String::from("WBS,作業名,担当,工数(h),先行\n");
    for index in 0..row_count {
        let predecessor = if index.is_multiple_of(10) { String::new() } else { index.to_string() };
        csv += &format!("{},Step {index},Member{} Crowd,8,{predecessor}\n", index + 1, index % 12 + 1);
    }
    csv
}
