//! Memory Bank search, `read_context` and MCP resources.

use serde_json::{Value, json};

use super::{TestRepository, build_global_arguments, search_document_paths};
use crate::support::process::{McpClient, ProcessOutput};
use crate::{count_json_bytes, extract_column, select_fields};

/// Pairs of a note and a query that must rank it first.
const NOTES_AND_QUERIES: [[&str; 2]; 10] = [
    [
        "We moved the tests from Jest to Vitest, since ES modules were painful.",
        "Why did we move from Jest to Vitest?",
    ],
    ["Releases are tagged on Tuesdays, and the pipeline publishes them.", "how do we publish a release"],
    ["Failed logins are logged, and five of them lock the account.", "When is an account locked?"],
    [
        "The cache was dropped: stale dependencies broke the build.",
        "what happened to caching of a dependency",
    ],
    ["Node v20.11 is the oldest that we run on.", "v20.11"],
    ["保守が楽になるため、ドキュメントの形式をマークダウンからJSONへ移行した。", "なぜJSON形式にしたのか"],
    ["認証はセッションをやめてトークン方式にした。", "認証をトークンにした理由は？"],
    ["データベースの移行は夜間に実施する。", "ﾃﾞｰﾀﾍﾞｰｽはいつ移行しますか"],
    ["氏名にはふりがなを付ける。", "ふりがな"],
    ["本番の鍵は金庫にある。", "鍵はどこ？"],
];

#[test]
fn search_ranks_matching_note_first_for_natural_language_query() {
    let repository = TestRepository::new();
    let filler =
        "Why did we do it? We do what the team wants to, from now on. なぜそうしたのかは、ここにはない。";
    for (index, [note, _]) in NOTES_AND_QUERIES.iter().enumerate() {
        repository.write_file(
            &format!("{index}.json"),
            json!({"content": {"vitest": filler, "text": note}}).to_string(),
        );
        repository.write_file(&format!("other-{index}.md"), filler.repeat(3));
    }
    let mut mcp = repository.start_mcp();
    for (index, [note, query]) in NOTES_AND_QUERIES.iter().enumerate() {
        let search_output = mcp.call_tool("search_documents_by_tags", json!({"query": query}));
        assert_eq!(
            select_fields(&search_output["results"][0], ["path", "snippet"]),
            json!([format!("{index}.json"), note]),
            "{query}"
        );
    }
    assert_eq!(
        search_document_paths(&mut mcp, json!({"query": "vitest"})),
        json!(["0.json"]),
        "keys do not count"
    );
    assert_eq!(
        search_document_paths(&mut mcp, json!({"query": "team \"jest  to vitest\""})),
        json!(["0.json"])
    );
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "\"vitest to jest\""})), json!([]));
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "\"vites\""})), json!([]));
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "\"本番の\n鍵\""})), json!(["9.json"]));
    repository.write_file("z.md", format!("# Vitest\n{filler}"));
    assert_eq!(search_document_paths(&mut mcp, json!({"query": "vitest"})), json!(["z.md", "0.json"]));
    mcp.call_tool("write_document", build_global_arguments("0.json", json!({"tags": ["test"]})));
    mcp.call_tool("write_document", build_global_arguments("0.json", json!({"tags": ["tests"]})));
    assert_eq!(
        search_document_paths(&mut mcp, json!({"query": "vitest", "sort": "recent"})),
        json!(["0.json", "z.md"])
    );
}

#[test]
fn search_finds_notes_when_branch_does_not_exist() {
    let repository = TestRepository::new();
    let mut mcp = repository.start_mcp();
    let note = "---\ntags: [auth]\n---\nTokens expire hourly.";
    let saved = mcp.call_tool(
        "write_document",
        json!({"scope": "branch", "branch": "old/login", "path": "a.md", "content": note}),
    );
    assert!(saved["note"].as_str().unwrap().contains("Unknown branch"));
    let current_branch_output = mcp.call_tool("search_documents_by_tags", json!({"query": "token"}));
    assert_eq!(
        select_fields(&current_branch_output, ["results", "other_branches"]),
        json!([[], [{"branch": "old-login", "count": 1, "best": "a.md"}]])
    );
    let all_branches_output =
        mcp.call_tool("search_documents_by_tags", json!({"tags": "auth", "branch": "*"}));
    assert_eq!(extract_column(&all_branches_output["results"], "branch"), json!(["old-login"]));
    for tool in ["read_context", "search_documents_by_tags"] {
        let message = mcp.call_tool(tool, json!({"branch": "old/logni"}))["unavailable"]["branch"].take();
        assert!(message.as_str().unwrap().contains("Did you mean \"old-login\""), "{message}");
    }
}

#[test]
fn read_context_fits_output_budget_when_memory_bank_is_large() {
    let repository = TestRepository::new();
    repository.run_git("checkout -q -b feature/42-login");
    let mut mcp = repository.start_mcp();
    let empty_context = mcp.call_tool("read_context", json!({"language": "ja"}));
    assert_eq!(
        (&empty_context["issue_id"], empty_context["toStart"].as_array().unwrap().len()),
        (&json!(42), 4)
    );
    assert!(empty_context["unavailable"]["docs"].as_str().unwrap().contains("does not exist"));

    let long_document =
        json!({"metadata": {"title": "進み具合"}, "content": {"steps": vec!["手順を\"確認\"する"; 900]}});
    for (path, content) in
        [("activeContext.md", json!("# Login form\nNearly done")), ("progress.json", long_document)]
    {
        mcp.call_tool("write_document", json!({"scope": "branch", "path": path, "content": content}));
    }
    (0..30).for_each(|index| {
        repository.write_file(&format!("core/{index}.md"), format!("# Rule {index}\n{}", "x".repeat(3000)))
    });
    repository.write_file("core/short.md", "A rule");
    let context = mcp.call_tool("read_context", json!({}));
    assert_eq!(context["globalMemory"]["coreFiles"]["core/short.md"], "A rule");
    let branch = &context["branchMemory"];
    assert_eq!(branch["titles"], json!({"activeContext.md": "Login form", "progress.json": "進み具合"}));
    assert_eq!(branch["coreFiles"], json!({"activeContext.md": "# Login form\nNearly done"}));
    assert!(branch["excerpts"]["progress.json"].as_str().unwrap().starts_with("{\"steps\""));
    assert!(branch["excerpts"]["progress.json"].as_str().unwrap().ends_with("]}"));
    assert_eq!(context["globalMemory"]["titles"].as_object().unwrap().len(), 30);
    assert_eq!(select_fields(&context, ["next_offset", "toStart", "unavailable"]), json!([null, null, null]));
    assert!(count_json_bytes(&context) <= 10_000);

    repository.run_git("checkout -q --detach");
    let detached = mcp.call_tool("read_context", json!({}));
    std::fs::remove_dir_all(repository.0.path().join(".git")).unwrap();
    for output in [detached, mcp.call_tool("read_context", json!({}))] {
        assert!(
            output["unavailable"]["branch"].is_string()
                && output["globalMemory"]["coreFiles"]["core/0.md"].is_string()
        );
    }
}

fn count_resources(page: &Value) -> usize {
    page["resources"].as_array().unwrap().len()
}

#[test]
fn server_lists_documents_as_resources_and_accepts_compatibility_flags() {
    let repository = TestRepository::new();
    (0..120).for_each(|index| repository.write_file(&format!("設計 メモ/{index}%.md"), index.to_string()));
    let flags = ["-d", "docs", "--language", "ja", "--verbose"];
    let mut mcp = McpClient::start_server(repository.build_command().args(flags));
    let first_page = mcp.send_request("resources/list", json!({}))["result"].take();
    let second_page =
        mcp.send_request("resources/list", json!({"cursor": first_page["nextCursor"]}))["result"].take();
    assert_eq!(
        (count_resources(&first_page), count_resources(&second_page), &second_page["nextCursor"]),
        (100, 20, &Value::Null)
    );
    let response = mcp.send_request("resources/read", json!({"uri": first_page["resources"][0]["uri"]}));
    assert!(response["result"]["contents"][0]["text"].as_str().unwrap().contains(r#""content":"0""#));
    assert_eq!(
        ProcessOutput::run_command(repository.build_command().arg("read_context").args(flags)).parse_json()["branch"],
        "feature/example"
    );
}
