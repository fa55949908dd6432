//! `twogate mcp`, with a client that sends the messages of Claude Code.

use serde_json::{Value, json};

use crate::fixture::{ChildProcess, Expectation, Fault, Fixture, Signal, wait_until};

struct McpClient {
    server: ChildProcess,
    /// The number of server messages that have been read.
    read_count: usize,
}

impl McpClient {
    fn start(fixture: &Fixture, capabilities: &Value) -> Self {
        let mut client = Self {
            server: fixture.build_twogate("mcp").open_stdin().spawn(),
            read_count: 0,
        };
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        client.send_message(json!({"id": 0, "method": "initialize", "params": params}));
        client.read_message();
        client.send_message(json!({"method": "notifications/initialized"}));
        client
    }

    fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.server.write_stdin(&format!("{message}\n"));
    }

    fn read_message(&mut self) -> Value {
        self.read_count += 1;
        wait_until("a message", || {
            serde_json::from_str(
                self.server
                    .wait_for_output("")
                    .lines()
                    .nth(self.read_count - 1)?,
            )
            .ok()
        })
    }

    fn call_verify(&mut self, extra_arguments: &Value) {
        let mut arguments = json!({"prompt": "Is it?", "schema": {"type": "object", "properties": {"ok": {"type": "boolean"}}}});
        arguments
            .as_object_mut()
            .unwrap()
            .extend(extra_arguments.as_object().unwrap().clone());
        self.send_message(json!({"id": "call", "method": "tools/call", "params": {"name": "verify", "arguments": arguments}}));
    }

    fn read_outcome(&mut self) -> Value {
        let result = self.read_message()["result"].take();
        let outcome = serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap())
            .unwrap()["outcome"]
            .take();
        assert_eq!(result["isError"], outcome.get("error").is_some());
        outcome
    }
}

fn build_ok_answer() -> Expectation {
    Expectation::answer(json!({"ok": true}))
}

#[test]
fn validate_takes_command_options_and_refuses_receipt() {
    let fixture = Fixture::new();
    fixture
        .write_file("a.txt", "new\n")
        .write_file("b.txt", "new\n");
    fixture.commit_all("Add two files");
    let mut client = McpClient::start(&fixture, &json!({}));
    let mut call_validate = |arguments: Value| {
        let params = json!({"name": "validate", "arguments": arguments});
        client.send_message(json!({"id": "call", "method": "tools/call", "params": params}));
        client.read_outcome()
    };
    let outcome = call_validate(json!({"revision": "HEAD", "receipt": true}));
    assert_eq!(outcome["error"], "this tool writes no receipt");
    assert_eq!(fixture.list_called_programs(), [""; 0]);

    fixture.expect_codex(Expectation::answer(crate::validate::build_review(
        &["a.txt"],
        &[],
    )));
    let outcome = call_validate(json!({
        "revision": "HEAD", "message": "The purpose", "provider": "codex", "no_cache": true,
        "format": "markdown", "pathspecs": ["a.txt"],
    }));
    let document = outcome["result"]["document"].as_str().unwrap();
    assert!(
        document.starts_with("## twogate validate passed: `codex`"),
        "{document}"
    );
    assert!(fixture.get_last_call().prompt.contains("The purpose"));
    assert_eq!(fixture.run_git("for-each-ref refs/twogate"), "");
}

#[test]
fn verify_runs_in_current_client_root() {
    let fixture = Fixture::new();
    fixture.run_git(["worktree", "add", "-qd", "../a tree"]);
    let mut client = McpClient::start(&fixture, &json!({"roots": {}}));
    for directory in ["repo", "a tree"] {
        fixture.expect_codex(build_ok_answer());
        client.call_verify(&json!({}));
        let roots_request = client.read_message();
        assert_eq!(roots_request["method"], "roots/list");
        let root = fixture.root().join(directory);
        let uri = format!("file://{}", root.display()).replace(' ', "%20");
        client
            .send_message(json!({"id": roots_request["id"], "result": {"roots": [{"uri": uri}]}}));
        assert_eq!(client.read_outcome(), json!({"result": {"ok": true}}));
        assert_eq!(fixture.get_last_call().cwd, root);
    }
    client.server.close_stdin();
    client.server.wait().assert_success();
}

#[test]
fn failure_is_returned_as_outcome_and_server_continues() {
    let fixture = Fixture::new();
    fixture.set_env("CL_PROVIDER", "both");
    let mut client = McpClient::start(&fixture, &json!({}));
    fixture.expect_codex(build_ok_answer().fail_with(Fault::NoAnswer));
    for (extra_arguments, expected_error) in [
        (json!({"checksum": "0"}), "not copied exactly"),
        (
            json!({"sandbox": "workspace-write"}),
            "unknown field `sandbox`",
        ),
        (json!({}), "codex failed"),
    ] {
        client.call_verify(&extra_arguments);
        let outcome = client.read_outcome();
        assert!(
            outcome["error"].as_str().unwrap().contains(expected_error),
            "{outcome}"
        );
    }
    assert_eq!(fixture.list_called_programs(), ["codex"]);
}

#[test]
fn cancellation_or_signal_terminates_provider() {
    let fixture = Fixture::new();
    let mut client = McpClient::start(&fixture, &json!({}));
    let start_call = |client: &mut McpClient, pause_name| {
        fixture.expect_codex(build_ok_answer().fork_child().pause_at(pause_name));
        client.call_verify(&json!({}));
        fixture.wait_for_pause(pause_name);
    };
    start_call(&mut client, "first");
    client.send_message(
        json!({"method": "notifications/cancelled", "params": {"requestId": "call"}}),
    );
    wait_until("the provider to exit", || {
        fixture.list_running_stubs().is_empty().then_some(())
    });
    start_call(&mut client, "second");
    client.server.send_signal(Signal::TERM);
    client.server.wait().assert_exit_code(143);
    assert!(fixture.list_running_stubs().is_empty() && fixture.list_temp_files().is_empty());
}
