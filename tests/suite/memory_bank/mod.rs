//! The Memory Bank.

mod file_types;
mod mutations;
mod search;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::process::{McpClient, ProcessOutput, build_binary_command};
use crate::{count_json_bytes, extract_column, merge_json, select_fields};

struct TestRepository(TempDir);

impl TestRepository {
    fn new() -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        repository.run_git("init -q -b feature/example");
        repository.run_git("-c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start");
        repository
    }

    fn run_git(&self, arguments: &str) -> String {
        let process = ProcessOutput::run_command(
            Command::new("git").current_dir(self.0.path()).args(arguments.split(' ')),
        );
        assert_eq!(process.exit_code, 0, "{}", process.stderr);
        process.stdout
    }

    fn build_command(&self) -> Command {
        let mut command = build_binary_command();
        command.current_dir(self.0.path());
        command
    }

    fn start_mcp(&self) -> McpClient {
        McpClient::start_server(self.build_command().args(["--docs", "docs"]))
    }

    fn get_global_path(&self, path: &str) -> PathBuf {
        self.0.path().join("docs/global-memory-bank").join(path)
    }

    /// Writes a global document directly, as an editor or memory-bank-mcp-server would.
    fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_global_path(path).parent().unwrap()).unwrap();
        fs::write(self.get_global_path(path), bytes).unwrap();
    }

    fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.get_global_path(path)).unwrap()
    }
}

fn build_global_arguments(path: &str, overrides: Value) -> Value {
    merge_json(json!({"scope": "global", "path": path}), overrides)
}

fn search_document_paths(mcp: &mut McpClient, criteria: Value) -> Value {
    extract_column(&mcp.call_tool("search_documents_by_tags", criteria)["results"], "path")
}

fn run_tool_command(repository: &TestRepository, arguments: &[&str]) -> Value {
    ProcessOutput::run_command(repository.build_command().args(arguments).arg("--docs=./docs")).parse_json()
}

#[test]
fn cli_writes_patches_and_reads_documents() {
    let repository = TestRepository::new();
    let content = r#"--content={"key":"value"}"#;
    assert_eq!(
        run_tool_command(
            &repository,
            &["write_document", "--scope=global", "--path=core/config.json", content]
        )["path"],
        "core/config.json"
    );
    run_tool_command(
        &repository,
        &["write_document", "--scope=branch", "--branch=feature/example", "--path=data.json", content],
    );
    run_tool_command(
        &repository,
        &[
            "write_document",
            "--scope=branch",
            "--path=data.json",
            r#"--patches=[{"op":"replace","path":"/key","value":"new-value"}]"#,
        ],
    );
    run_tool_command(
        &repository,
        &["write_document", "--scope=global", "--path=core/config.json", content, "--tags=config,core"],
    );
    let read_output =
        run_tool_command(&repository, &["read_document", "--scope=global", "--path=core/config.json"]);
    assert_eq!(
        select_fields(&read_output["document"], ["content/key", "tags"]),
        json!(["value", ["config", "core"]])
    );
    for branch in [&["--branch=feature/example"][..], &[]] {
        assert_eq!(
            run_tool_command(
                &repository,
                &[&["read_document", "--scope=branch", "--path=data.json"], branch].concat()
            )["document"]["content"],
            json!({"key": "new-value"})
        );
    }
    let expected =
        "?? docs/branch-memory-bank/feature-example/data.json\n?? docs/global-memory-bank/core/config.json\n";
    assert_eq!(repository.run_git("status --porcelain -uall"), expected);
}

fn build_crlf_document(list: &str) -> String {
    "{\n  \"z\": 1.0,\n  \"7\": 12345678901234567890123,\n  \"metadata\": {\n    \"tags\": [\n      \"設計\"\n    ]\n  },\n  \"list\": LIST\n}\n"
            .replace("LIST", list)
            .replace('\n', "\r\n")
}

#[test]
fn write_document_preserves_tags_key_order_numbers_and_line_endings() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let empty_values = json!({"a": "", "b": null, "c": [], "d": {}});
    assert_eq!(
        mcp.call_tool(
            "write_document",
            build_global_arguments("e.json", json!({"content": empty_values, "returnContent": true}))
        )["content"],
        empty_values
    );
    assert_eq!(
        mcp.call_tool(
            "write_document",
            build_global_arguments("e.json", json!({"patches": [], "returnContent": true}))
        )["content"],
        empty_values
    );
    mcp.call_tool("write_document", build_global_arguments("empty.md", json!({"content": ""})));
    assert_eq!(
        select_fields(
            &mcp.call_tool("read_document", build_global_arguments("empty.md", json!({}))),
            ["document/content", "document/tags"]
        ),
        json!(["", []])
    );

    repository.write_file("windows.json", format!("\u{feff}{}", build_crlf_document("[]")));
    let patches =
        json!([{"op": "test", "path": "/z", "value": 1}, {"op": "add", "path": "/list/-", "value": null}]);
    mcp.call_tool(
        "write_document",
        build_global_arguments("windows.json", json!({"content": "", "patches": patches})),
    );
    assert_eq!(repository.read_file("windows.json"), build_crlf_document("[\n    null\n  ]"));

    mcp.call_tool(
        "write_document",
        build_global_arguments(
            "stamped.json",
            json!({"content": {"metadata": {"lastModified": "2020-01-01T00:00:00.000Z"}}}),
        ),
    );
    assert!(!repository.read_file("stamped.json").contains("2020"));
    repository.write_file("notes.md", "\u{feff}# Notes\r\ntags: #old\r\none\r\ntwo\r\n");
    mcp.call_tool(
        "write_document",
        build_global_arguments(
            "notes.md",
            json!({"edits": [{"find": "one\ntwo", "replace": "1\n2"}], "tags": "ＡＰＩ、認証"}),
        ),
    );
    assert_eq!(repository.read_file("notes.md"), "# Notes\r\ntags: #api #認証\r\n1\r\n2\r\n");
}

#[test]
fn write_document_reports_specific_error_and_leaves_file_unchanged() {
    let repository = TestRepository::new();
    repository.write_file("a.json", r#"{"n":1}"#);
    repository.write_file("file", "");
    let mut mcp = repository.start_mcp();
    let replace = json!({"op": "replace", "path": "/n", "value": 2});
    for (arguments, expected_message) in [
        (json!({"scope": "global", "content": "{}"}), "`path` is required"),
        (
            json!({"scope": "local", "path": "a.json", "content": "{}"}),
            "`scope` must be one of branch, global",
        ),
        (
            build_global_arguments("a.json", json!({"content": "{}", "patches": [replace]})),
            "cannot be used together",
        ),
        (build_global_arguments("../a.json", json!({"content": "{}"})), "Invalid path"),
        (build_global_arguments("b.json", json!({"patches": [replace]})), "does not exist"),
        (build_global_arguments("file/a.json", json!({"content": "{}"})), "not a directory"),
        (build_global_arguments("a.json", json!({"content": "{oops"})), "valid JSON"),
        (
            build_global_arguments(
                "a.json",
                json!({"patches": [replace, {"op": "remove", "path": "/missing"}]}),
            ),
            "operation 2 failed",
        ),
        (build_global_arguments("a.json", json!({"content": "[]", "tags": ["a"]})), "must be objects"),
        (build_global_arguments("a.json", json!({"tags": ["two words"]})), "letters or digits"),
        (
            build_global_arguments("a.json", json!({"content": format!("\"{}\"", "x".repeat(8 << 20))})),
            "8 MiB",
        ),
        (
            build_global_arguments(
                "a.json",
                json!({"content": "{}", "expectedLastModified": "2020-01-01T00:00:00Z"}),
            ),
            "has changed",
        ),
        (
            build_global_arguments("a.json", json!({"content": "{}", "docs": "elsewhere"})),
            "configured directory",
        ),
    ] {
        mcp.expect_tool_error("write_document", arguments, expected_message);
        assert_eq!(repository.read_file("a.json"), r#"{"n":1}"#);
    }

    let mut mcp_without_docs =
        McpClient::start_server(repository.build_command().args(["--tools", "memory", "--files", "."]));
    mcp_without_docs.expect_tool_error(
        "read_document",
        json!({"scope": "branch", "path": "a.json", "docs": "docs"}),
        "`branch` is required",
    );
    mcp_without_docs.expect_tool_error(
        "read_document",
        build_global_arguments("a.json", json!({})),
        "`docs` is required",
    );
    mcp_without_docs.expect_tool_error(
        "read_document",
        build_global_arguments("a.json", json!({"docs": ".."})),
        "--files",
    );
    assert_eq!(
        mcp_without_docs
            .call_tool("read_document", build_global_arguments("a.json", json!({"docs": "docs"})))["document"]
            ["content"]["n"],
        1
    );
}

#[test]
fn write_document_advances_last_modified_and_rejects_stale_value() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let mut times =
        vec![mcp.call_tool("write_document", build_global_arguments("a.md", json!({"content": "0"})))["lastModified"].take()];
    for _ in 0..20 {
        times.push(
            mcp.call_tool(
                "write_document",
                build_global_arguments("a.md", json!({"content": "x", "expectedLastModified": times.last()})),
            )["lastModified"]
                .take(),
        );
    }
    assert_eq!(
        &mcp.call_tool("read_document", build_global_arguments("a.md", json!({})))["document"]["lastModified"],
        times.last().unwrap()
    );
    assert!(
        times
            .iter()
            .map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap())
            .is_sorted_by(|a, b| a < b)
    );
    assert_eq!(
        mcp.expect_tool_error(
            "write_document",
            build_global_arguments("a.md", json!({"content": "y", "expectedLastModified": times[19]})),
            "has changed"
        )["code"],
        409
    );
}

#[test]
fn branch_scope_resolves_worktrees_and_rejects_detached_head() {
    let repository = TestRepository::new();
    let mut mcp = McpClient::start_server(repository.build_command().args([
        "--docs",
        "docs",
        "--tools",
        "memory,memory-scoped",
    ]));
    let note = json!({"path": "note.md", "content": "x"});
    repository.run_git("checkout -q -b main");
    mcp.call_tool("write_branch_memory_bank", note.clone());
    mcp.call_tool("write_branch_memory_bank", merge_json(note.clone(), json!({"branch": "機能/a+b"})));
    mcp.call_tool("write_global_memory_bank", note.clone());
    assert_eq!(
        mcp.call_tool("read_global_memory_bank", json!({"path": "note.md"}))["document"]["content"],
        "x"
    );
    assert_eq!(
        mcp.call_tool("read_branch_memory_bank", json!({"path": "note.md", "branch": "機能-a+b"}))["document"]
            ["content"],
        "x"
    );
    for branch in ["..", "../x", "a/../../x", "/x", "a b", "a\\b"] {
        mcp.expect_tool_error(
            "write_branch_memory_bank",
            merge_json(note.clone(), json!({"branch": branch})),
            "not a valid git branch",
        );
    }

    repository.run_git("worktree add -q tree -b in/tree");
    McpClient::start_server(repository.build_command().args(["--docs", "tree/docs"]))
        .call_tool("write_document", merge_json(note.clone(), json!({"scope": "branch"})));
    for directory in ["docs/branch-memory-bank/main", "tree/docs/branch-memory-bank/in-tree"] {
        assert!(repository.0.path().join(directory).join("note.md").exists());
    }
    repository.run_git("checkout -q --detach");
    mcp.expect_tool_error("write_branch_memory_bank", note, "HEAD is detached. Give `branch`");
    assert!(mcp.call_tool("search_documents_by_tags", json!({}))["unavailable"]["branch"].is_string());
}

#[cfg(unix)]
fn create_symlink(repository: &TestRepository, target: &Path, name: &str) {
    std::os::unix::fs::symlink(target, repository.get_global_path(name)).unwrap()
}

#[test]
#[cfg(unix)]
fn document_tools_reject_paths_and_symlinks_outside_memory_bank() {
    let repository = TestRepository::new();
    let outside_directory = crate::reads::attachments::create_directory_with_file("secret.md", b"secret");
    repository.write_file("real.md", "inside");
    create_symlink(&repository, outside_directory.path(), "door");
    create_symlink(&repository, &outside_directory.path().join("secret.md"), "window.md");
    create_symlink(&repository, &outside_directory.path().join("new.md"), "dangling.md");
    create_symlink(&repository, Path::new("real.md"), "alias.md");
    let mut mcp = repository.start_mcp();
    for path in [
        "door/secret.md",
        "door/new/x.md",
        "window.md",
        "dangling.md",
        "/x.md",
        "a/../../x.md",
        "a\\b.md",
        ".git/config",
        "c:x.md",
    ] {
        mcp.expect_tool_error("read_document", build_global_arguments(path, json!({})), "Invalid path");
        mcp.expect_tool_error(
            "write_document",
            build_global_arguments(path, json!({"content": "x"})),
            "Invalid path",
        );
    }
    let search_output = mcp.call_tool("search_documents_by_tags", json!({"query": "e"}));
    assert_eq!(
        (
            extract_column(&search_output["results"], "path"),
            search_output["unreadable"].as_array().unwrap().len()
        ),
        (json!(["real.md", "alias.md"]), 3)
    );

    std::os::unix::fs::symlink(outside_directory.path(), repository.0.path().join("docs/branch-memory-bank"))
        .unwrap();
    mcp.expect_tool_error(
        "write_document",
        json!({"scope": "branch", "path": "x.md", "content": "x"}),
        "Invalid path",
    );
    std::os::unix::fs::symlink(outside_directory.path(), repository.0.path().join("docs/.memory-bank"))
        .unwrap();
    mcp.expect_tool_error(
        "write_document",
        build_global_arguments("x.md", json!({"content": "x"})),
        "symlink",
    );
    assert_eq!(fs::read_dir(outside_directory.path()).unwrap().count(), 1);
}

#[test]
fn search_reads_current_files_and_reports_unreadable_ones() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    assert_eq!(
        select_fields(&mcp.call_tool("search_documents_by_tags", json!({})), ["results", "total_count"]),
        json!([[], 0])
    );
    repository.write_file("_global_index.json", "{}");
    repository.write_file("tags/index.json", "{}");
    repository.write_file("core/a.json", r#"{"schema":"memory_document_v2","metadata":{"title":"Auth","tags":["api","Bad_Tag"]},"content":"\u8a8d\u8a3c\nflow"}"#);
    repository.write_file("list.json", "[1]");
    repository.write_file("broken.json", "<<<<<<< HEAD");
    repository.write_file("sjis.md", b"\x90\xdd\x8c\x76");
    mcp.call_tool(
        "write_document",
        json!({"scope": "branch", "path": "b.md", "content": "# Plan\nLogin FLOW", "tags": ["api", "設計"]}),
    );

    let listing = mcp.call_tool("search_documents_by_tags", json!({}));
    assert_eq!(extract_column(&listing["results"], "title"), json!(["Plan", "Auth", "list.json"]));
    assert_eq!(extract_column(&listing["unreadable"], "path"), json!(["broken.json", "sjis.md"]));
    assert_eq!(
        search_document_paths(&mut mcp, json!({"tags": "ＡＰＩ,設計", "match": "and"})),
        json!(["b.md"])
    );
    assert_eq!(
        search_document_paths(&mut mcp, json!({"tags": ["api", "x"], "scope": "global"})),
        json!(["core/a.json"])
    );
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "\"認証\"　flow"})), json!(["core/a.json"]));
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "nflow"})), json!([]));
    repository.write_file("plain.json", r#"["a\nlog", "C:\\temp"]"#);
    let match_results = ["nlog", "log", "temp", "c:\\t"].map(|query| {
        search_document_paths(&mut mcp, json!({"query": query, "scope": "global"})) == json!(["plain.json"])
    });
    assert_eq!(match_results, [false, true, true, true]);
    mcp.call_tool(
        "write_document",
        build_global_arguments("broken.json", json!({"content": {"kind": "flow"}})),
    );
    assert_eq!(
        search_document_paths(&mut mcp, json!({"query": "flow", "offset": 1})),
        json!(["b.md", "core/a.json"])
    );
}

fn count_global_files(page: &Value) -> usize {
    page["globalMemory"]["availableFiles"].as_array().unwrap().len()
}

#[test]
fn read_tools_paginate_long_documents_and_large_memory_banks() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let long_document = json!({"steps": vec!["手順を確認する"; 1500], "status": "ok"});
    repository.write_file("core/long.json", long_document.to_string());
    let mut text = String::new();
    let mut offset = json!(0);
    while !offset.is_null() {
        let mut part = mcp
            .call_tool("read_document", build_global_arguments("core/long.json", json!({"offset": offset})));
        assert!(count_json_bytes(&part) <= 10_000 && part["document"]["partial"] == true);
        text += part["document"]["content"].as_str().unwrap();
        offset = part["document"]["next_offset"].take();
    }
    assert_eq!(text, long_document.to_string());
    let pointer_output = mcp
        .call_tool("read_document", build_global_arguments("core/long.json", json!({"pointer": "/status"})));
    assert_eq!(select_fields(&pointer_output["document"], ["partial", "content"]), json!([true, "ok"]));
    assert_eq!(
        ProcessOutput::run_command(repository.build_command().args([
            "read_document",
            "global",
            "--path=core/long.json",
            "--docs=docs"
        ]))
        .parse_json()["document"]["content"],
        long_document
    );

    mcp.call_tool(
        "write_document",
        json!({"scope": "branch", "path": "progress.json", "content": {"status": ""}}),
    );
    (0..700).for_each(|index| repository.write_file(&format!("notes/note-{index}.md"), ""));
    let first_page = mcp.call_tool("read_context", json!({}));
    assert_eq!(
        first_page["branchMemory"],
        json!({"coreFiles": {"progress.json": {"status": ""}}, "availableFiles": ["progress.json"]})
    );
    assert!(
        count_json_bytes(&first_page) <= 10_000
            && first_page["globalMemory"]["notIncluded"]["core/long.json"].is_string()
    );
    let second_page = mcp.call_tool("read_context", json!({"offset": first_page["next_offset"]}));
    assert_eq!(
        (count_global_files(&first_page) + count_global_files(&second_page), &second_page["next_offset"]),
        (701, &json!(null))
    );
}

fn build_append_arguments(writer: u32, index: u32) -> Value {
    build_global_arguments(
        "log.json",
        json!({"patches": [{"op": "add", "path": "/-", "value": writer * 250 + index}]}),
    )
}

#[test]
fn write_document_keeps_all_items_when_four_processes_append() {
    let repository = TestRepository::new();
    repository.write_file("log.json", "[]");
    std::thread::scope(|scope| {
        for (writer, mut mcp) in (0..4).map(|writer| (writer, repository.start_mcp())) {
            scope.spawn(move || {
                (0..250).for_each(|index| {
                    drop(mcp.call_tool("write_document", build_append_arguments(writer, index)))
                })
            });
        }
    });
    let mut items: Vec<u32> = serde_json::from_str(&repository.read_file("log.json")).unwrap();
    items.sort_unstable();
    assert_eq!(items, (0..1000).collect::<Vec<_>>());
}

#[test]
fn write_document_is_atomic_when_process_is_killed() {
    let repository = TestRepository::new();
    let input_directory = tempfile::tempdir().unwrap();
    let texts = ["a", "b"].map(|letter| letter.repeat(200_000));
    repository.write_file("big.md", &texts[0]);
    let pending_path = repository.0.path().join("docs/.memory-bank/pending");
    let mut rng = fastrand::Rng::with_seed(8);
    let mut kill_count = 0;
    for round in 0..5000 {
        let input = input_directory.path().join("arguments.json");
        fs::write(&input, build_global_arguments("big.md", json!({"content": texts[round % 2]})).to_string())
            .unwrap();
        let _ = fs::remove_file(&pending_path);
        let mut command = repository.build_command();
        let mut child = command
            .args(["write_document", "--docs=docs", "--json"])
            .arg(input)
            // Under `make coverage`, a killed process would leave a truncated profile.
            .env("LLVM_PROFILE_FILE", input_directory.path().join("discarded"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while !pending_path.exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        (0..rng.u32(..10_000)).for_each(|_| std::hint::spin_loop());
        child.kill().unwrap();
        kill_count += usize::from(!child.wait().unwrap().success());
        assert!(texts.contains(&repository.read_file("big.md")));
        if kill_count == 200 {
            break;
        }
    }
    assert_eq!(
        (kill_count, repository.run_git("status --porcelain -uall").as_str()),
        (200, "?? docs/global-memory-bank/big.md\n")
    );
    repository
        .start_mcp()
        .call_tool("write_document", build_global_arguments("big.md", json!({"append": "The lock is free"})));
}
