//! Flags, the environment and config files.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::http::{MockServer, Response};
use crate::support::process::{ProcessOutput, build_binary_command};

/// Accepts any API key and responds with an empty project list.
fn start_stub_server() -> MockServer {
    MockServer::start_http(|request| match request.starts_with("GET /users") {
        true => Response::from_json(&json!({"user": {"id": 1}})).into(),
        false => Response::from_json(&json!({"projects": [], "total_count": 0})).into(),
    })
}

fn capture_sent_api_key(server: &MockServer, command: &mut Command) -> String {
    ProcessOutput::run_command(command.arg("get_projects")).parse_json();
    server.get_received_requests().last().unwrap().get_header("x-redmine-api-key").to_owned()
}

#[track_caller]
fn assert_startup_fails(command: &mut Command, expected_message: &str) {
    let error = ProcessOutput::run_command(command).expect_error(2);
    assert!(error["message"].as_str().unwrap().contains(expected_message), "{error}");
}

fn build_command_with_home(home: &tempfile::TempDir) -> Command {
    let mut command = build_binary_command();
    command.env("XDG_CONFIG_HOME", home.path()).env("APPDATA", home.path());
    command
}

#[test]
fn config_loads_file_variants_and_environment_takes_precedence() {
    let server = start_stub_server();
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("lychee-redmine-mcp");
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("key.txt"), "\u{feff}from-key-file\r\n").unwrap();
    let yaml = format!(
        "\u{feff}# 設定\r\nlycheeRedmine:\r\n  url: {}/\r\n  api_key_file: key.txt\r\nserver:\r\n  logLevel: Error\r\n",
        server.get_url()
    );
    fs::write(directory.join("config.yaml"), yaml).unwrap();
    assert_eq!(capture_sent_api_key(&server, &mut build_command_with_home(&home)), "from-key-file");
    assert_eq!(
        capture_sent_api_key(
            &server,
            build_command_with_home(&home).env("LYCHEE_REDMINE_API_KEY", "from-environment")
        ),
        "from-environment"
    );

    let yaml_with_anchor = format!(
        "lycheeRedmine: &work\n  url: {}\nprofiles:\n  me:\n    lycheeRedmine: {{<<: *work, apiKey: 0123}}\n",
        server.get_url()
    );
    fs::write(directory.join("config.yaml"), yaml_with_anchor).unwrap();
    assert_eq!(capture_sent_api_key(&server, build_command_with_home(&home).arg("--profile=me")), "0123");

    let json_path = home.path().join("other.json");
    fs::write(
        &json_path,
        json!({"lycheeRedmine": {"url": server.get_url(), "apiKey": "from-json"}, "server": {"timeout": 5000.0}})
            .to_string(),
    )
    .unwrap();
    assert_eq!(
        capture_sent_api_key(
            &server,
            build_command_with_home(&home)
                .env("LYCHEE_REDMINE_CONFIG", "missing.json")
                .arg("--config")
                .arg(&json_path)
        ),
        "from-json"
    );
    assert_startup_fails(
        build_binary_command().current_dir(&directory).env("XDG_CONFIG_HOME", ".."),
        "Nothing is set up",
    );
}

fn build_profile_command(config: &std::path::Path, name: &str) -> Command {
    let mut command = build_binary_command();
    command.env("LYCHEE_REDMINE_CONFIG", config).args(["--profile", name]);
    command
}

#[test]
fn profile_does_not_inherit_credentials_of_other_site() {
    let default_server = start_stub_server();
    let profile_server = start_stub_server();
    let directory = tempfile::tempdir().unwrap();
    let config = directory.path().join("config.json");
    let profiles = json!({"away": {"lycheeRedmine": {"url": profile_server.get_url(), "apiKey": "away"}}, "keyless": {"lycheeRedmine": {"url": profile_server.get_url()}}});
    fs::write(&config, json!({"lycheeRedmine": {"url": default_server.get_url(), "apiKey": "home", "basicAuth": "a:b"}, "profiles": profiles}).to_string()).unwrap();
    assert_eq!(capture_sent_api_key(&profile_server, &mut build_profile_command(&config, "away")), "away");
    assert_eq!(profile_server.get_received_requests()[0].get_header("authorization"), "");
    assert_startup_fails(&mut build_profile_command(&config, "keyless"), "API_KEY is not set");
    assert_startup_fails(
        build_profile_command(&config, "away").env("LYCHEE_REDMINE_API_KEY", "home"),
        "contradicts",
    );
    assert_startup_fails(
        build_profile_command(&config, "keyless").env("LYCHEE_REDMINE_URL", default_server.get_url()),
        "contradicts",
    );
    assert_startup_fails(&mut build_profile_command(&config, "awey"), "Did you mean \"away\"");
}

#[test]
fn startup_fails_and_names_setting_when_invalid_or_unknown() {
    for (name, value, expected_message) in [
        ("LYCHEE_REDMINE_URL", "http://redmine.test", "must use HTTPS"),
        ("LYCHEE_REDMINE_URL", "", "LYCHEE_REDMINE_URL is not set"),
        ("LYCHEE_REDMINE_TIMEOUT", "30s", "LYCHEE_REDMINE_TIMEOUT must be"),
        ("LYCHEE_REDMINE_TIMOUT", "1", "Did you mean \"LYCHEE_REDMINE_TIMEOUT\""),
        ("LYCHEE_REDMINE_READ_ONLY", "maybe", "true or false"),
        ("LYCHEE_REDMINE_TOOLS", "core,wikki", "Did you mean \"wiki\""),
        ("LYCHEE_REDMINE_FILES", "no-such-directory", "not a directory"),
        ("LYCHEE_REDMINE_CA_FILE", "Cargo.toml", "without a PEM certificate"),
        ("LOG_LEVEL", "loud", "LOG_LEVEL must be"),
    ] {
        assert_startup_fails(
            crate::support::redmine::build_command_for_url("https://localhost", "admin").env(name, value),
            expected_message,
        );
    }
    let config = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let aliases: String =
        (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    for (text, expected_message) in [
        ("server:\n  timout: 5", "Did you mean \"server.timeout\""),
        ("server:\n  timeout:\u{a0}5", "an ordinary space"),
        ("server:\n  timeout: 1\n  timeout: 2", "not valid YAML"),
        ("server:\n  readOnly: true\n---\nserver:\n  readOnly: false", "several documents"),
        ("calendar:\n  holidays: [01/02/2031]", "ambiguous"),
        ("calendar:\n  nonWorkingDays: Mon,Tue,Wed,Thu,Fri,土,日", "no working day"),
        (&format!("a0: &a0 x\n{aliases}"), "YAML"),
    ] {
        fs::write(&config, text).unwrap();
        assert_startup_fails(build_binary_command().arg("--config").arg(config.path()), expected_message);
    }
    let mut command = crate::support::redmine::build_command_for_url("https://localhost", "admin");
    assert_startup_fails(command.env("TZ", "Asia/Tokio").arg("get_projects"), "TZ names");
    assert_startup_fails(build_binary_command().args(["--tools", "core"]), "Redmine is not configured");
}
