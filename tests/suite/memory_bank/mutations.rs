//! Appending, moving and deleting documents without data loss.

use std::fs;

use serde_json::{Value, json};

use super::{TestRepository, build_global_arguments, search_document_paths};
use crate::select_fields;
use crate::support::process::ProcessOutput;

fn build_log_arguments(overrides: Value) -> Value {
    crate::merge_json(json!({"scope": "branch", "path": "log/day.md"}), overrides)
}

#[test]
fn document_can_be_appended_moved_to_global_scope_and_deleted() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    assert_eq!(
        mcp.call_tool("write_document", build_log_arguments(json!({"append": "one"})))["created"],
        true
    );
    assert_eq!(
        mcp.call_tool("write_document", build_log_arguments(json!({"append": "two", "content": ""})))["created"],
        false
    );
    repository.write_file("taken.md", "a\r\nb");
    mcp.expect_tool_error(
        "move_document",
        build_log_arguments(json!({"to_scope": "global", "to_path": "taken.md"})),
        "exists there",
    );
    mcp.expect_tool_error("move_document", build_log_arguments(json!({"to_path": "day.json"})), "valid JSON");
    mcp.expect_tool_error(
        "move_document",
        build_log_arguments(json!({"to_path": "log/Day.md"})),
        "another name first",
    );
    repository.write_file("tagged.json", r#"{"metadata": {"tags": ["kept"]}}"#);
    mcp.expect_tool_error(
        "move_document",
        build_global_arguments("tagged.json", json!({"to_path": "tagged.md"})),
        "only under a .json name",
    );
    mcp.call_tool("delete_document", build_global_arguments("tagged.json", json!({})));
    mcp.expect_tool_error(
        "move_document",
        build_log_arguments(json!({"to_branch": "feature/exmaple"})),
        "Did you mean",
    );
    mcp.call_tool("move_document", build_log_arguments(json!({"to_scope": "global"})));
    mcp.expect_tool_error(
        "delete_document",
        build_global_arguments("log/day.md", json!({"branch": "main"})),
        "does not go with",
    );
    assert_eq!(repository.read_file("log/day.md"), "one\ntwo\n");
    assert!(!repository.0.path().join("docs/branch-memory-bank").exists());
    mcp.expect_tool_error("delete_document", build_log_arguments(json!({})), "does not exist");

    mcp.call_tool("write_document", build_global_arguments("taken.md", json!({"append": "c\nd"})));
    assert_eq!(repository.read_file("taken.md"), "a\r\nb\r\nc\r\nd\r\n");
    mcp.expect_tool_error(
        "delete_document",
        build_global_arguments("taken.md", json!({"expectedLastModified": "2020-01-01T00:00:00Z"})),
        "has changed",
    );
    mcp.call_tool("delete_document", build_global_arguments("taken.md", json!({})));
    assert_eq!(search_document_paths(&mut mcp, json!({})), json!(["log/day.md"]));
}

#[test]
fn write_document_keeps_text_and_tags_when_content_is_blank_or_partial() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    repository.write_file("a.md", "text");
    for blank in ["", "null"] {
        mcp.expect_tool_error(
            "write_document",
            build_global_arguments("a.md", json!({"content": blank})),
            "allow_shorter",
        );
        mcp.call_tool(
            "write_document",
            build_global_arguments("a.md", json!({"content": blank, "tags": ["t"]})),
        );
        assert_eq!(repository.read_file("a.md"), "tags: #t\ntext");
    }
    repository.write_file("sjis.md", b"\x90\xdd\x8cv");
    mcp.expect_tool_error(
        "write_document",
        build_global_arguments("sjis.md", json!({"content": "", "tags": ["t"]})),
        "UTF-8",
    );
    assert_eq!(fs::read(repository.get_global_path("sjis.md")).unwrap(), b"\x90\xdd\x8cv");
    repository.write_file("a.json", r#"{"metadata":{"tags":["t"]}, <<<<<<< HEAD"#);
    for (path, content, tags) in [
        ("a.md", json!("new"), json!(["t"])),
        ("a.md", json!("tags: #own\nnew"), json!(["own"])),
        ("a.json", json!({"n": 1}), json!(["t"])),
        ("a.json", json!({"metadata": {"tags": []}}), json!([])),
    ] {
        assert_eq!(
            mcp.call_tool(
                "write_document",
                build_global_arguments(path, json!({"content": content, "returnContent": true}))
            )["tags"],
            tags
        );
    }

    let long_text: String = (0..3000).map(|index| format!("Line {index} of the notes.\n")).collect();
    repository.write_file("long.md", &long_text);
    let first_page = mcp.call_tool("read_document", build_global_arguments("long.md", json!({})))["document"]
        ["content"]
        .take();
    mcp.expect_tool_error(
        "write_document",
        build_global_arguments("long.md", json!({"content": first_page})),
        "lacks its later parts",
    );
    mcp.call_tool(
        "write_document",
        build_global_arguments("long.md", json!({"content": long_text.replace("Line 7 ", "Row 7 ")})),
    );
    mcp.call_tool(
        "write_document",
        build_global_arguments("long.md", json!({"content": first_page, "allow_shorter": true})),
    );
    assert_eq!(first_page, repository.read_file("long.md"));
}

#[test]
fn write_document_fails_when_two_branches_share_directory() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let note = json!({"scope": "branch", "path": "a.md", "content": "x"});
    for git_arguments in ["branch feature-a/b", "pack-refs --all", "checkout -q -b feature/a-b"] {
        repository.run_git(git_arguments);
    }
    mcp.expect_tool_error("write_document", note.clone(), "feature-a/b and feature/a-b share");
    repository.run_git("branch -d feature-a/b");
    mcp.call_tool("write_document", note);
}

#[test]
fn write_document_normalizes_unicode_path_and_rejects_read_only_file() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let composed = "ガイド/バグ.md";
    let decomposed = "カ\u{3099}イト\u{3099}/ハ\u{3099}ク\u{3099}.md";
    repository.write_file(decomposed, "old");
    mcp.call_tool("write_document", build_global_arguments(composed, json!({"content": "new"})));
    assert_eq!(
        (search_document_paths(&mut mcp, json!({})), repository.read_file(decomposed)),
        (json!([decomposed]), "new".into())
    );

    let mut permissions = fs::metadata(repository.get_global_path(decomposed)).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(repository.get_global_path(decomposed), permissions).unwrap();
    mcp.expect_tool_error(
        "write_document",
        build_global_arguments(composed, json!({"content": "x"})),
        "read-only",
    );
    mcp.expect_tool_error("delete_document", build_global_arguments(composed, json!({})), "read-only");
}

#[test]
#[cfg(unix)]
fn failed_write_leaves_no_temp_file_and_symlink_delete_keeps_target() {
    let repository = TestRepository::new();
    repository.write_file("a.md", "old");
    let mut size_limited_command = std::process::Command::new("sh");
    size_limited_command.current_dir(repository.0.path()).args([
        "-c",
        "trap '' XFSZ; ulimit -f 1; exec \"$@\"",
        "sh",
    ]);
    size_limited_command.arg(repository.build_command().get_program()).args([
        "write_document",
        "global",
        "--docs=docs",
        "--path=a.md",
        "--append",
    ]);
    // Under `make coverage`, the file size limit would leave a truncated profile.
    size_limited_command.env("LLVM_PROFILE_FILE", repository.0.path().join("discarded"));
    assert!(
        ProcessOutput::run_command(size_limited_command.arg("x".repeat(9000)))
            .stderr
            .contains("Storage error")
    );
    assert!(!repository.0.path().join("docs/.memory-bank/pending").exists());

    std::os::unix::fs::symlink("a.md", repository.get_global_path("alias.md")).unwrap();
    repository.start_mcp().call_tool("delete_document", build_global_arguments("alias.md", json!({})));
    assert_eq!(
        (repository.read_file("a.md").as_str(), repository.get_global_path("alias.md").exists()),
        ("old", false)
    );
}

#[test]
fn document_can_be_read_and_edited_when_it_has_merge_conflict() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let conflict = "{\n<<<<<<< HEAD\n\"n\": 1\n=======\n\"n\": 2\n>>>>>>> other\n}";
    repository.write_file("a.json", conflict);
    let read_output =
        mcp.call_tool("read_document", build_global_arguments("a.json", json!({})))["document"].take();
    assert!(read_output["content"] == conflict && read_output["error"].as_str().unwrap().contains("line 2"));
    let edits = json!([{"find": "<<<<<<< HEAD\n\"n\": 1\n=======\n", "replace": ""}, {"find": ">>>>>>> other\n", "replace": ""}]);
    mcp.call_tool("write_document", build_global_arguments("a.json", json!({"edits": edits})));
    assert_eq!(repository.read_file("a.json"), "{\n\"n\": 2\n}");
}

#[test]
fn large_document_is_patched_and_printed_untruncated() {
    let repository = TestRepository::new();
    let mut document = json!({"rows": vec![[0]; 700_000]});
    repository.write_file("big.json", document.to_string());
    repository.start_mcp().call_tool(
        "write_document",
        build_global_arguments(
            "big.json",
            json!({"patches": [{"op": "add", "path": "/rows/9/-", "value": 1}]}),
        ),
    );
    document["rows"][9] = json!([0, 1]);
    let read_output = ProcessOutput::run_command(repository.build_command().args([
        "read_document",
        "global",
        "--path=big.json",
        "--docs=docs",
    ]));
    assert!(read_output.stdout.ends_with(&format!("\"content\":{document}}}}}\n")));
}

/// The files have the format that release 0.1.0 wrote.
#[test]
fn documents_stay_unchanged_when_written_by_first_release() {
    let repository = TestRepository::new();
    let files = [
        (
            "core/a.json",
            "{\n  \"n\": 1.0,\n  \"metadata\": {\n    \"tags\": [\n      \"api\",\n      \"設計\"\n    ]\n  }\n}",
        ),
        ("b.md", "---\nk: v\n---\ntags: #api #設計\n# B\n"),
    ];
    let mut mcp = repository.start_mcp();
    for (path, text) in files {
        repository.write_file(path, text);
        let read_output = mcp.call_tool("read_document", build_global_arguments(path, json!({})));
        assert_eq!(
            select_fields(&read_output["document"], ["tags", "error"]),
            json!([["api", "設計"], null])
        );
        mcp.call_tool("write_document", build_global_arguments(path, json!({"tags": "api,設計"})));
        assert_eq!(repository.read_file(path), text);
    }
}

#[test]
fn write_document_rejects_windows_incompatible_path_unless_it_exists() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    repository.write_file("Notes/aux.md", "old");
    for path in ["CON", "com1.json", "nul/a.md", "a.md.", "notes/b.md", "Notes/AUX.md"] {
        mcp.expect_tool_error(
            "write_document",
            build_global_arguments(path, json!({"content": "x"})),
            "Windows",
        );
    }
    mcp.call_tool("write_document", build_global_arguments("Notes/aux.md", json!({"append": "new"})));
    assert_eq!(repository.read_file("Notes/aux.md"), "old\nnew\n");
}

#[test]
fn write_document_returns_storage_error_when_filesystem_fails() {
    let repository = TestRepository::new();
    repository.write_file("a.md", "old");
    fs::write(repository.0.path().join("docs/.memory-bank"), "in the way of the lock").unwrap();
    repository.start_mcp().expect_tool_error(
        "write_document",
        build_global_arguments("a.md", json!({"content": "new"})),
        "Storage error",
    );
    assert_eq!(repository.read_file("a.md"), "old");
}
