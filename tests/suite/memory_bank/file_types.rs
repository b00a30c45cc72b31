//! Tags on documents that are neither JSON nor Markdown.

use std::fs;

use serde_json::{Value, json};

use super::{TestRepository, build_global_arguments, search_document_paths};
use crate::select_fields;
use crate::support::process::McpClient;

const SHELL_SCRIPT: &str = "#!/bin/sh\necho one\n";
const DOCUMENTS: [(&str, &str); 10] = [
    ("deploy.sh", SHELL_SCRIPT),
    ("pom.xml", "<?xml version=\"1.0\"?>\n<a>one</a>\n"),
    ("rows.csv", "id,name\n1,one\n"),
    ("events.jsonl", "{\"n\":\"one\"}\n"),
    ("plain.yaml", "name: one\n"),
    ("stream.yaml", "---\ntags: [web]\n---\nname: one\n"),
    ("comment.yml", "tags: #production\n  - one\n"),
    ("requirements.txt", "one==1.0\n"),
    ("Dockerfile", "# syntax=docker/dockerfile:1\nFROM one\n"),
    ("設計.TSV", "id\tone\n"),
];

fn read_tags(mcp: &mut McpClient, path: &str) -> Value {
    mcp.call_tool("read_document", build_global_arguments(path, json!({})))["document"]["tags"].take()
}

fn list_files(repository: &TestRepository) -> Vec<String> {
    let entries = fs::read_dir(repository.get_global_path("")).unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn write_document_keeps_content_and_tags_for_every_file_type() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    for (path, content) in DOCUMENTS {
        repository.write_file(path, content);
        let edited = content.replace("one", "two");
        for (arguments, expected_text, expected_tags) in [
            (json!({"tags": ["old"]}), content.to_owned(), json!(["old"])),
            (
                json!({"content": content, "tags": ["ops", "設計"]}),
                content.to_owned(),
                json!(["ops", "設計"]),
            ),
            (json!({"edits": [{"find": "one", "replace": "two"}]}), edited.clone(), json!(["ops", "設計"])),
            (json!({"append": "end", "tags": ["new"]}), format!("{edited}end\n"), json!(["new"])),
            (json!({"content": content}), content.to_owned(), json!(["new"])),
        ] {
            let arguments = crate::merge_json(arguments, json!({"returnContent": true}));
            let result = mcp.call_tool("write_document", build_global_arguments(path, arguments));
            assert_eq!(
                select_fields(&result, ["content", "tags"]),
                json!([expected_text, expected_tags]),
                "{path}"
            );
            assert_eq!(repository.read_file(path), expected_text);
            assert_eq!(read_tags(&mut mcp, path), expected_tags, "{path}");
        }
        assert_eq!(search_document_paths(&mut mcp, json!({"tags": ["new"]})), json!([path]));
        mcp.call_tool("write_document", build_global_arguments(path, json!({"tags": []})));
        assert_eq!(read_tags(&mut mcp, path), json!([]), "{path}");
        assert_eq!(repository.read_file(path), content);
    }
    assert_eq!(mcp.call_tool("search_documents_by_tags", json!({}))["total_count"], DOCUMENTS.len());
}

#[test]
fn write_document_keeps_bom_front_matter_and_json_lines_valid() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    mcp.call_tool("write_document", build_global_arguments("a.csv", json!({"content": "\u{feff}名前\r\n"})));
    mcp.call_tool(
        "write_document",
        build_global_arguments("a.csv", json!({"append": "山田", "tags": ["t"]})),
    );
    assert_eq!(repository.read_file("a.csv"), "\u{feff}名前\r\n山田\r\n");
    mcp.call_tool("write_document", build_global_arguments("a.jsonl", json!({"content": {"n": 1}})));
    assert_eq!(repository.read_file("a.jsonl"), "{\"n\":1}\n");
    for header in ["+++\ndraft = true\n+++\n", "#!/usr/bin/env mdsh\n"] {
        mcp.call_tool(
            "write_document",
            build_global_arguments("a.md", json!({"content": format!("{header}text"), "tags": ["t"]})),
        );
        assert_eq!(repository.read_file("a.md"), format!("{header}tags: #t\ntext"));
        assert_eq!(read_tags(&mut mcp, "a.md"), json!(["t"]));
    }
}

#[test]
fn move_document_keeps_content_and_tags_across_file_types() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let content = "[1]\n";
    mcp.call_tool(
        "write_document",
        build_global_arguments("a.md", json!({"content": content, "tags": ["ops"]})),
    );
    for [source, destination] in ["a.md", "a.jsonl", "dir/a.yaml", "a.json", "b.md", "a.txt"].array_windows()
    {
        mcp.call_tool("move_document", build_global_arguments(source, json!({"to_path": destination})));
        assert_eq!(repository.read_file(destination), content);
        assert_eq!(read_tags(&mut mcp, destination), json!(["ops"]), "{destination}");
        assert_eq!(search_document_paths(&mut mcp, json!({"tags": ["ops"]})), json!([destination]));
    }
    assert_eq!(list_files(&repository), [".a.txt.tags", "a.txt"]);
    mcp.call_tool("delete_document", build_global_arguments("a.txt", json!({})));
    assert!(!repository.get_global_path("").exists());
}

#[test]
fn write_document_retags_markdown_that_was_moved_with_sidecar() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    mcp.call_tool(
        "write_document",
        build_global_arguments("a.txt", json!({"content": "text\n", "tags": ["one"]})),
    );
    mcp.call_tool("move_document", build_global_arguments("a.txt", json!({"to_path": "a.md"})));
    mcp.call_tool("write_document", build_global_arguments("a.md", json!({"tags": ["two"]})));
    assert_eq!(read_tags(&mut mcp, "a.md"), json!(["two"]));
    mcp.call_tool(
        "write_document",
        build_global_arguments("a.md", json!({"content": "tags: #three\ntext\n"})),
    );
    assert_eq!(read_tags(&mut mcp, "a.md"), json!(["three"]));
    assert_eq!(list_files(&repository), ["a.md"]);
}

#[test]
fn documents_keep_tags_when_stored_with_tag_line_by_earlier_release() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let stored = format!("tags: #ops #設計\n{SHELL_SCRIPT}");
    let old_tags = json!(["ops", "設計"]);
    for (arguments, expected_text, expected_tags) in [
        (json!({"append": "end"}), format!("{stored}end\n"), &old_tags),
        (json!({"content": SHELL_SCRIPT}), SHELL_SCRIPT.to_owned(), &old_tags),
        (json!({"tags": ["new"]}), SHELL_SCRIPT.to_owned(), &json!(["new"])),
        (json!({"tags": []}), SHELL_SCRIPT.to_owned(), &json!([])),
    ] {
        repository.write_file("a.sh", &stored);
        assert_eq!(read_tags(&mut mcp, "a.sh"), old_tags);
        assert_eq!(search_document_paths(&mut mcp, json!({"tags": ["設計"]})), json!(["a.sh"]));
        mcp.call_tool("write_document", build_global_arguments("a.sh", arguments));
        assert_eq!(repository.read_file("a.sh"), expected_text);
        assert_eq!(&read_tags(&mut mcp, "a.sh"), expected_tags);
        mcp.call_tool("delete_document", build_global_arguments("a.sh", json!({})));
    }
}

#[test]
fn new_document_has_no_tags_when_orphaned_sidecar_exists() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    repository.write_file(".a.sh.tags", "stale\n");
    repository.write_file(".b.sh.tags", "stale\n");
    mcp.call_tool("write_document", build_global_arguments("a.sh", json!({"content": SHELL_SCRIPT})));
    mcp.call_tool("move_document", build_global_arguments("a.sh", json!({"to_path": "b.sh"})));
    assert_eq!(list_files(&repository), ["b.sh"]);
}

#[test]
#[cfg(unix)]
fn sidecar_is_not_followed_when_it_is_symlink() {
    let repository = TestRepository::new();
    let outside_file = repository.0.path().join("outside");
    fs::write(&outside_file, "outside\n").unwrap();
    repository.write_file("a.sh", SHELL_SCRIPT);
    std::os::unix::fs::symlink(&outside_file, repository.get_global_path(".a.sh.tags")).unwrap();
    let mut mcp = repository.start_mcp();
    assert_eq!(read_tags(&mut mcp, "a.sh"), json!([]));
    mcp.call_tool("write_document", build_global_arguments("a.sh", json!({"tags": ["ops"]})));
    assert_eq!(repository.read_file(".a.sh.tags"), "ops\n");
    assert_eq!(fs::read_to_string(outside_file).unwrap(), "outside\n");
}
