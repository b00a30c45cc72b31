//! Runs the binary as an MCP server or as a command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Builds a command with a cleared environment, so that the user's settings do not affect a test.
pub fn build_binary_command() -> Command {
    let mut command =
        Command::new(std::env::var("BINARY").unwrap_or(env!("CARGO_BIN_EXE_lychee-redmine-mcp").into()));
    command.env_clear().env("TZ", "UTC").env("XDG_CONFIG_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.envs(
        std::env::vars().filter(|(name, _)| ["LLVM_PROFILE_FILE", "SYSTEMROOT"].contains(&name.as_str())),
    );
    command
}

pub struct ProcessOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    pub fn run_command(command: &mut Command) -> Self {
        Self::run_with_stdin(command, b"")
    }

    pub fn run_with_stdin(command: &mut Command, input: &[u8]) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });

        Self {
            exit_code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        assert_eq!(self.exit_code, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn parse_json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn expect_error(&self, expected_exit_code: i32) -> Value {
        assert_eq!(self.exit_code, expected_exit_code, "{}{}", self.stdout, self.stderr);
        serde_json::from_str(self.stderr.lines().last().unwrap()).unwrap()
    }
}

pub struct McpClient {
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    log_file: NamedTempFile,
    last_request_id: u64,
    pub notifications: Vec<Value>,
}

impl McpClient {
    /// Starts the server and completes the `initialize` handshake.
    pub fn start_server(command: &mut Command) -> Self {
        let log_file = NamedTempFile::new().unwrap();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log_file.reopen().unwrap())
            .spawn()
            .unwrap();
        let stdin = child.stdin.take();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut mcp = Self { child, stdin, stdout, log_file, last_request_id: 0, notifications: vec![] };
        let client_info = json!({"name": "tests", "version": "1"});
        mcp.send_request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info}),
        );
        mcp.send_frame(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        mcp
    }

    pub fn send_frame(&mut self, frame: &Value) {
        self.stdin.as_mut().unwrap().write_all(format!("{frame}\n").as_bytes()).unwrap();
    }

    pub fn receive_frame(&mut self) -> Value {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("stdout line is not a JSON-RPC frame: {line:?}\n{}", self.read_log()))
    }

    /// Returns the complete response frame. Frames received before it are appended to `notifications`.
    pub fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.last_request_id += 1;
        self.send_frame(
            &json!({"jsonrpc": "2.0", "id": self.last_request_id, "method": method, "params": params}),
        );
        loop {
            match self.receive_frame() {
                response if response["id"] == self.last_request_id => return response,
                notification => self.notifications.push(notification),
            }
        }
    }

    /// Returns the tool output, or the tool error.
    #[track_caller]
    pub fn try_call_tool(&mut self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let response = self.send_request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}),
        );
        let text = response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"));
        let output = serde_json::from_str(text).unwrap();
        if response["result"]["isError"] == true { Err(output) } else { Ok(output) }
    }

    #[track_caller]
    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        match self.try_call_tool(tool, arguments) {
            Ok(output) => output,
            Err(error) => panic!("{tool} failed: {error}"),
        }
    }

    /// Returns the tool error, whose message must contain `expected_message`.
    #[track_caller]
    pub fn expect_tool_error(&mut self, tool: &str, arguments: Value, expected_message: &str) -> Value {
        match self.try_call_tool(tool, arguments) {
            Err(error) if error["message"].as_str().unwrap().contains(expected_message) => error,
            other => {
                panic!(
                    "{tool} must fail with {expected_message:?}, but returned {}",
                    other.unwrap_or_else(|error| error)
                )
            }
        }
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(self.log_file.path()).unwrap()
    }

    /// Returns the `meta` of each log entry whose message equals `message`.
    pub fn find_log_entries(&self, message: &str) -> Vec<Value> {
        self.read_log()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|entry| entry["message"] == message)
            .map(|mut entry| entry["meta"].take())
            .collect()
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        // Closing stdin lets the process exit normally and write its coverage profile.
        drop(self.stdin.take());
        if std::thread::panicking() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
