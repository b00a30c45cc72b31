//! Uploads, downloads, and the directories that an MCP client may access.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::{MockServer, Response};
use crate::support::process::{McpClient, ProcessOutput};
use crate::support::redmine::{TestRedmine, build_command_for_url};
use crate::{count_json_bytes, create_issue, extract_column, merge_json, select_fields};

pub const PNG_BYTES: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0:~\x9bU\0\0\0\nIDATx\x9cc`\0\0\0\x02\0\x01H\xaf\xa4q\0\0\0\0IEND\xaeB`\x82";

pub fn create_directory_with_file(name: &str, bytes: &[u8]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), bytes).unwrap();
    directory
}

#[test]
fn get_attachment_returns_uploaded_file_as_image_text_or_saved_file() {
    let redmine = TestRedmine::start_direct();
    let directory = create_directory_with_file("shot.png", PNG_BYTES);
    fs::write(directory.path().join("app.log"), "エラー at line\n".repeat(1000)).unwrap();
    fs::write(directory.path().join("data.bin"), [0xff, 0, 1]).unwrap();
    let mut mcp =
        McpClient::start_server(redmine.build_command("developer").arg("--files").arg(directory.path()));
    let created = mcp.call_tool(
        "create_issue",
        json!({"project_id": 3, "subject": "Files", "attachments": "shot.png,app.log,data.bin"}),
    );
    let ids = extract_column(&created["attachments"], "id");

    let image =
        mcp.send_request("tools/call", json!({"name": "get_attachment", "arguments": {"id": ids[0]}}));
    assert_eq!(
        image["result"]["content"][1],
        json!({"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(PNG_BYTES)})
    );
    let log = mcp.call_tool("get_attachment", json!({"id": ids[1]}));
    assert!(
        count_json_bytes(&log) <= 10_000
            && log["next_offset"].is_u64()
            && log["text"].as_str().unwrap().starts_with("エラー")
    );
    assert!(mcp.call_tool("get_attachment", json!({"id": ids[2]}))["not_shown"].is_string());

    mcp.call_tool("get_attachment", json!({"id": ids[2], "save_to": "copy.bin"}));
    assert_eq!(fs::read(directory.path().join("copy.bin")).unwrap(), [0xff, 0, 1]);
    mcp.expect_tool_error(
        "get_attachment",
        json!({"id": ids[0], "save_to": "copy.bin"}),
        "nothing is overwritten",
    );
    mcp.expect_tool_error(
        "get_attachment",
        json!({"id": ids[0], "save_to": directory.path()}),
        "nothing is overwritten",
    );

    let page = mcp.call_tool(
        "write_wiki_page",
        json!({"project_id": 3, "title": "With a file", "text": "x", "attachments": ["shot.png"]}),
    );
    assert_eq!(page["attachments"][0]["filesize"], PNG_BYTES.len());
}

fn build_attachment_arguments(path: &std::path::Path) -> Value {
    json!({"project_id": 3, "subject": "Leak", "attachments": [path]})
}

#[test]
#[cfg(unix)]
fn mcp_file_access_is_rejected_outside_allowed_directories() {
    let redmine = TestRedmine::new();
    let private_directory = create_directory_with_file("private.txt", b"mine");
    let allowed_directory = create_directory_with_file("ok.txt", b"ok");
    std::os::unix::fs::symlink(private_directory.path(), allowed_directory.path().join("door")).unwrap();
    std::os::unix::fs::symlink(
        private_directory.path().join("new.txt"),
        allowed_directory.path().join("dangling"),
    )
    .unwrap();
    let private_path = private_directory.path().join("private.txt");
    redmine.start_mcp("developer").expect_tool_error(
        "create_issue",
        build_attachment_arguments(&allowed_directory.path().join("ok.txt")),
        "--files",
    );
    let mut mcp = McpClient::start_server(
        redmine.build_command("developer").arg("--files").arg(allowed_directory.path()),
    );
    let traversal_path = allowed_directory
        .path()
        .join("..")
        .join(private_directory.path().file_name().unwrap())
        .join("private.txt");
    for path in [private_path.clone(), traversal_path, "door/private.txt".into()] {
        mcp.expect_tool_error("create_issue", build_attachment_arguments(&path), "--files");
    }
    assert_eq!(redmine.count_requests("POST"), 0);

    // The command line accepts any path that the user can access.
    let created = ProcessOutput::run_command(
        redmine
            .build_command("developer")
            .args(["create_issue", "3", "--subject=Mine", "--attachments"])
            .arg(&private_path),
    )
    .parse_json();
    for path in [private_directory.path().join("new.txt"), "door/new.txt".into(), "dangling".into()] {
        mcp.expect_tool_error(
            "get_attachment",
            json!({"id": created["attachments"][0]["id"], "save_to": path}),
            "--files",
        );
    }
    assert_eq!(fs::read_dir(private_directory.path()).unwrap().count(), 1);
}

#[test]
fn get_attachment_saves_nothing_when_response_is_login_page() {
    let redmine = TestRedmine::start_with_interceptor(|request, upstream| {
        match request.starts_with("GET /attachments/download") {
            true => Response::new(200, "<html>").with_header("content-type", "text/html").into(),
            false => upstream(request).into(),
        }
    });
    let directory = create_directory_with_file("same.txt", b"6bytes");
    let mut mcp =
        McpClient::start_server(redmine.build_command("developer").arg("--files").arg(directory.path()));
    let id = create_issue(&mut mcp, "Gateway", json!({}));
    let attached = mcp.call_tool("update_issue", json!({"id": id, "attachments": ["same.txt"]}));
    mcp.expect_tool_error(
        "get_attachment",
        json!({"id": attached["attachments"][0]["id"], "save_to": "copy.txt"}),
        "HTML page",
    );
    assert!(!directory.path().join("copy.txt").exists());
}

#[test]
fn upload_fails_when_redmine_discards_attachment() {
    let redmine =
        TestRedmine::start_with_interceptor(|request, upstream| match request.starts_with("POST /uploads") {
            true => upstream(request).edit_json(|body| body["upload"]["token"] = json!("99999.abc")).into(),
            false => upstream(request).into(),
        });
    let directory = create_directory_with_file("a.txt", b"a");
    let page = json!({"project_id": 3, "title": "Bad token", "text": "x", "attachments": ["a.txt"]});
    McpClient::start_server(redmine.build_command("developer").arg("--files").arg(directory.path()))
        .expect_tool_error("write_wiki_page", page, "did not store attachments");
}

/// Calls `get_attachment` against a stub that serves `bytes`, which avoids a fixture for each encoding.
fn fetch_stub_attachment(bytes: &[u8], arguments: Value) -> Value {
    let bytes = bytes.to_vec();
    let server = MockServer::start_http(move |request| match request.target.as_str() {
        "/attachments/download/1" => Response::new(200, bytes.clone()).into(),
        _ => {
            Response::from_json(&json!({"user": {"id": 1}, "attachment": {"id": 1, "filesize": bytes.len()}}))
                .into()
        }
    });
    McpClient::start_server(&mut build_command_for_url(&server.get_url(), "manager"))
        .call_tool("get_attachment", merge_json(json!({"id": 1}), arguments))
}

#[test]
fn get_attachment_decodes_common_text_encodings() {
    const JAPANESE_TEXT: &str = "2031-03-05 エラー: 顧客の登録に失敗しました。\r\n再実行してください。\r\n";
    for encoding in [encoding_rs::SHIFT_JIS, encoding_rs::EUC_JP, encoding_rs::ISO_2022_JP] {
        let output = fetch_stub_attachment(&encoding.encode(JAPANESE_TEXT).0, json!({}));
        assert_eq!(select_fields(&output, ["text", "encoding"]), json!([JAPANESE_TEXT, encoding.name()]));
    }
    let truncated_bytes = [&encoding_rs::SHIFT_JIS.encode(JAPANESE_TEXT).0[..], b"\x83"].concat();
    assert_eq!(
        fetch_stub_attachment(&truncated_bytes, json!({}))["text"],
        format!("{JAPANESE_TEXT}\u{fffd}")
    );
    let text_with_bom = format!("\u{feff}{JAPANESE_TEXT}");
    let [utf16le, utf16be] = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|to_bytes| text_with_bom.encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>());
    for bytes in [text_with_bom.as_bytes(), &utf16le, &utf16be] {
        assert_eq!(fetch_stub_attachment(bytes, json!({}))["text"], JAPANESE_TEXT);
    }
    assert_eq!(fetch_stub_attachment(&utf16le[2..], json!({"encoding": "UTF-16"}))["text"], JAPANESE_TEXT);
    assert_eq!(
        fetch_stub_attachment(b"Le d\xe9ploiement a \xe9chou\xe9 \xe0 midi.", json!({}))["text"],
        "Le déploiement a échoué à midi."
    );
    assert_eq!(
        fetch_stub_attachment(&[b"\x93", JAPANESE_TEXT.as_bytes()].concat(), json!({}))["text"],
        format!("\u{fffd}{JAPANESE_TEXT}")
    );
}

#[test]
fn get_attachment_find_returns_matching_lines_with_context() {
    let mut lines: Vec<String> = (1..=5000).map(|line_number| format!("line {line_number}")).collect();
    lines[9] = "ＥＲＲＯＲ one".into();
    lines[4999] = format!("{}error two{}", "あ".repeat(9000), "-".repeat(9000));
    let output = fetch_stub_attachment(lines.join("\n").as_bytes(), json!({"find": "Error"}));
    let text = output["text"].as_str().unwrap();
    assert!(
        text.starts_with(
            "8-line 8\n9-line 9\n10:ＥＲＲＯＲ one\n11-line 11\n12-line 12\n--\n4998-line 4998\n"
        ),
        "{text}"
    );
    assert!(output["matching_lines"] == 2 && text.contains("あerror two-") && text.len() < 700, "{output}");
    assert_eq!(fetch_stub_attachment(b"all is well", json!({"find": "error"}))["matching_lines"], 0);
}

#[test]
fn get_attachment_describes_image_when_oversized_or_corrupt() {
    let mut oversized_png = PNG_BYTES.to_vec();
    oversized_png[20..24].copy_from_slice(&8001_u32.to_be_bytes());
    assert!(
        fetch_stub_attachment(&oversized_png, json!({}))["not_shown"]
            .as_str()
            .unwrap()
            .contains("1 by 8001 pixels")
    );
    assert!(
        fetch_stub_attachment(&PNG_BYTES[..18], json!({}))["not_shown"].as_str().unwrap().contains("damaged")
    );
}
