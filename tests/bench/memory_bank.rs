//! Memory Bank latency and memory use, by number and size of documents.

use std::path::Path;

use serde_json::{Value, json};

use crate::measure::{measure_interleaved_medians, read_memory_mib};
use crate::report::print_result_row;
use crate::support::process::{McpClient, ProcessOutput, build_binary_command};

/// Generates `count` documents of 1 KB in each scope. One in twenty matches the searched tag or terms.
pub fn generate_documents(docs: &Path, count: usize) {
    for scope in ["global-memory-bank", "branch-memory-bank/main"] {
        for index in 0..count {
            let directory = docs.join(scope).join(format!("topic-{}", index % 20));
            let metadata = json!({"id": index, "title": format!("Note {index}"), "tags": [format!("topic-{}", index % 20), "notes"]});
            let text = format!(
                "決定事項 {index}.\n{}",
                "We chose the simpler design and wrote down why. ".repeat(17)
            );
            std::fs::create_dir_all(&directory).unwrap();
            let document =
                json!({"schema": "memory_document_v2", "metadata": metadata, "content": {"text": text}});
            std::fs::write(directory.join(format!("{index}.json")), format!("{document:#}")).unwrap();
        }
    }
}

fn build_docs_command(docs: &Path) -> std::process::Command {
    let mut command = build_binary_command();
    command.arg("--docs").arg(docs);
    command
}

fn build_mcp_workload(docs: &Path, tool: &'static str, arguments: Value) -> impl FnMut() {
    let mut mcp = McpClient::start_server(&mut build_docs_command(docs));
    move || drop(mcp.call_tool(tool, arguments.clone()))
}

fn build_cli_workload(docs: &Path, arguments: &'static str) -> impl FnMut() {
    move || drop(ProcessOutput::run_command(build_docs_command(docs).args(arguments.split(' '))).parse_json())
}

pub fn run_benchmarks() {
    println!(
        "| Documents a scope | Start | Write | Patch | Read | Context | Tag search | Text search | The same, all match | Shell write | Shell search |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    for count in [10, 2000, 20_000] {
        let docs = tempfile::tempdir().unwrap();
        generate_documents(docs.path(), count);
        // Without `sync`, the first timed write would wait for the generated files to be flushed.
        std::process::Command::new("sync").status().unwrap();
        let patch = json!([{"op": "add", "path": "/n", "value": 1}]);
        let times = measure_interleaved_medians(
            21,
            [
                &mut || {
                    drop(
                        McpClient::start_server(&mut build_docs_command(docs.path()))
                            .send_request("tools/list", json!({})),
                    )
                },
                &mut build_mcp_workload(
                    docs.path(),
                    "write_document",
                    json!({"scope": "global", "path": "new.json", "content": {"text": "x".repeat(1000)}}),
                ),
                &mut build_mcp_workload(
                    docs.path(),
                    "write_document",
                    json!({"scope": "global", "path": "topic-1/1.json", "patches": patch}),
                ),
                &mut build_mcp_workload(
                    docs.path(),
                    "read_document",
                    json!({"scope": "global", "path": "topic-1/1.json"}),
                ),
                &mut build_mcp_workload(docs.path(), "read_context", json!({"branch": "main"})),
                &mut build_mcp_workload(
                    docs.path(),
                    "search_documents_by_tags",
                    json!({"tags": ["topic-7"], "branch": "main"}),
                ),
                &mut build_mcp_workload(
                    docs.path(),
                    "search_documents_by_tags",
                    json!({"query": "決定事項 Topic-7", "branch": "main"}),
                ),
                &mut build_mcp_workload(
                    docs.path(),
                    "search_documents_by_tags",
                    json!({"query": "決定事項 Simpler", "branch": "main"}),
                ),
                &mut build_cli_workload(docs.path(), "write_document global --path=new.md --content=x"),
                &mut build_cli_workload(docs.path(), "search_documents_by_tags topic-7 --branch=main"),
            ],
        );
        println!("| {count} | {} |", times.map(|time| format!("{time:.1} ms")).join(" | "));
    }
    println!("\n| Work | Measured | Target | |\n|---|---|---|---|");
    benchmark_large_documents();
    benchmark_bulk_changes();
}

fn start_memory_bank_server(docs: &Path) -> McpClient {
    std::fs::create_dir_all(docs.join("global-memory-bank")).unwrap();
    McpClient::start_server(build_binary_command().arg("--docs").arg(docs))
}

fn benchmark_large_documents() {
    let docs = tempfile::tempdir().unwrap();
    let shapes = [
        ("digits", format!("[{}0]", "0,".repeat(4_000_000)), "/5"),
        ("small objects", format!("[{}0]", r#"{"a":1},"#.repeat(1_000_000)), "/5/a"),
        (
            "keys",
            format!("{{{}\"z\":0}}", String::from_iter((0..730_000).map(|index| format!("\"{index}\":0,")))),
            "/5",
        ),
    ];
    for (shape, text, pointer) in shapes {
        let mut mcp = start_memory_bank_server(docs.path());
        std::fs::write(docs.path().join("global-memory-bank/a.json"), text).unwrap();
        mcp.call_tool("read_document", json!({"scope": "global", "path": "a.json"}));
        mcp.call_tool("write_document", json!({"scope": "global", "path": "a.json", "patches": [{"op": "replace", "path": pointer, "value": 2}]}));
        let peak_mib = read_memory_mib(&mcp, "VmHWM");
        print_result_row(
            &format!("Reading and patching 8 MB of {shape}"),
            format!("{peak_mib:.0} MiB"),
            "100 MiB",
            peak_mib <= 100.0,
        );
    }
}

fn build_change(kind: &str, index: usize) -> Value {
    match kind {
        "patches" => json!({"op": "remove", "path": format!("/key {index}.")}),
        _ => json!({"find": format!("key {index}."), "replace": format!("new {index}")}),
    }
}

fn build_write_workload(docs: &Path, kind: &str, count: usize) -> impl FnMut() {
    let mut mcp = start_memory_bank_server(docs);
    let file = docs.join("global-memory-bank/a.json");
    let text = Value::from_iter((0..count * 10).map(|index| (format!("key {index}."), index))).to_string();
    let arguments = json!({"scope": "global", "path": "a.json", kind: Vec::from_iter((0..count).map(|index| build_change(kind, index)))});
    move || {
        std::fs::write(&file, &text).unwrap();
        mcp.call_tool("write_document", arguments.clone());
    }
}

/// Each change targets a different entry, in a document with ten times as many entries as changes.
fn benchmark_bulk_changes() {
    let docs = tempfile::tempdir().unwrap();
    for kind in ["patches", "edits"] {
        let [small_batch_ms, large_batch_ms] = measure_interleaved_medians(
            9,
            [
                &mut build_write_workload(docs.path(), kind, 1000),
                &mut build_write_workload(docs.path(), kind, 10_000),
            ],
        );
        print_result_row(
            &format!("10,000 {kind} beside 1,000"),
            format!("{large_batch_ms:.0} ms; {:.1}x", large_batch_ms / small_batch_ms),
            "about 10x",
            large_batch_ms <= 15.0 * small_batch_ms,
        );
    }
}
