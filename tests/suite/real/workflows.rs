//! The plugin's workflows, inside the real Claude Code.

use serde_json::{Value, json};

use super::plugin::{HOST_MARKER, run_session};
use crate::fixture::{Api, RealCliFixture, Reply};
use crate::validate::build_review;

/// Identifies the prompts of a bridge agent.
const BRIDGE_MARKER: &str = "Relay this request";

/// Runs the workflow `name` after `preceding_calls`, and returns its result or its error.
fn run_workflow(
    fixture: &RealCliFixture,
    preceding_calls: &[Reply],
    name: &str,
    args: &Value,
) -> Result<Value, String> {
    let workflow_call = Reply::tool("Workflow", json!({"name": name, "args": args}));
    let script: Vec<_> = preceding_calls
        .iter()
        .cloned()
        .chain([workflow_call])
        .collect();
    let select_reply = move |request: &crate::fixture::Request| {
        script
            .get(request.list_tool_results().len())
            .cloned()
            .unwrap_or_else(|| Reply::text("Done."))
    };
    fixture
        .server
        .expect_repeatedly(Api::Claude, HOST_MARKER, Reply::computed(select_reply));
    let events = run_session(
        fixture,
        HOST_MARKER,
        "Workflow,EnterWorktree,mcp__plugin_twogate_router",
    );
    let is_task_notification = |event: &&Value| event["subtype"] == "task_notification";
    let notification = events
        .iter()
        .rfind(is_task_notification)
        .unwrap_or_else(|| panic!("no workflow ended: {events:#?}"));
    if notification["status"] != "completed" {
        return Err(notification["summary"].to_string());
    }
    Ok(serde_json::from_str::<Value>(
        &fixture.read_file(notification["output_file"].as_str().unwrap()),
    )
    .unwrap()["result"]
        .take())
}

/// Scripts a bridge agent that relays the request and the response unchanged, with its only tool.
fn script_bridge(fixture: &RealCliFixture) {
    let relay = Reply::computed(|request| {
        let names = request.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap());
        let tools: Vec<_> = names.filter(|name| *name != "StructuredOutput").collect();
        assert!(
            tools.len() == 1 && request.body["model"].as_str().unwrap().contains("haiku"),
            "{tools:?}"
        );
        if let Some(envelope) = request.list_tool_results().first() {
            return Reply::Answer(parse_first_json(envelope));
        }
        Reply::tool(
            tools[0],
            parse_first_json(request.get_prompt().split_once(BRIDGE_MARKER).unwrap().1),
        )
    });
    fixture
        .server
        .expect_repeatedly(Api::Claude, BRIDGE_MARKER, relay);
}

fn parse_first_json(text: &str) -> Value {
    let start_index = text
        .find('{')
        .unwrap_or_else(|| panic!("no JSON in {text}"));
    serde_json::Deserializer::from_str(&text[start_index..])
        .into_iter()
        .next()
        .unwrap()
        .unwrap()
}

fn build_request() -> Value {
    let schema = json!({"type": "object", "properties": {"score": {"type": "number"}, "note": {"type": "string"}}, "required": ["score"]});
    json!({"prompt": "QUESTION\n  with \"two\" lines, é 😀 \u{2028} and \\n", "schema": schema})
}

#[test]
#[ignore = "needs the real CLIs"]
fn code_verify_returns_codex_answer_from_entered_worktree() {
    let fixture = RealCliFixture::new();
    script_bridge(&fixture);
    // Exceeds Claude Code's default size limit for a tool result.
    let note = "long, é 😀 \"note\"\n".repeat(8000);
    let answer = format!(r#"{{"note": {}, "score": 1.0}}"#, json!(note));
    fixture
        .server
        .expect_codex("QUESTION", [Reply::shell("pwd"), Reply::text(&answer)]);
    let enter_worktree = Reply::tool("EnterWorktree", json!({"name": "elsewhere"}));
    let result = run_workflow(
        &fixture,
        &[enter_worktree],
        "twogate:code-verify",
        &build_request().to_string().into(),
    );
    assert_eq!(result, Ok(json!({"score": 1, "note": note})));
    let codex_request = fixture.server.list_requests(Api::Codex).pop().unwrap();
    assert!(
        codex_request
            .get_prompt()
            .contains(build_request()["prompt"].as_str().unwrap())
    );
    assert!(
        codex_request.list_tool_results()[0].contains("worktrees/elsewhere"),
        "{:?}",
        codex_request.list_tool_results()
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn code_verify_throws_on_codex_failure_without_claude_fallback() {
    let fixture = RealCliFixture::new();
    script_bridge(&fixture);
    fixture
        .server
        .expect_codex("QUESTION", [Reply::http_error(500)]);
    let error = run_workflow(&fixture, &[], "twogate:code-verify", &build_request()).unwrap_err();
    assert!(
        error.contains("codex failed") && !error.contains("bridge"),
        "{error}"
    );
    let prompts = fixture
        .server
        .list_requests(Api::Claude)
        .into_iter()
        .map(|request| request.get_prompt());
    assert_eq!(
        prompts
            .filter(|prompt| !prompt.contains(HOST_MARKER) && !prompt.contains(BRIDGE_MARKER))
            .count(),
        0
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn code_verify_detects_answer_fabricated_by_bridge() {
    let fixture = RealCliFixture::new();
    let fabricated_answer =
        json!({"outcome": {"result": {"score": 1}}, "checksum": "0123456789abcdef"});
    fixture
        .server
        .expect_claude(BRIDGE_MARKER, [Reply::Answer(fabricated_answer)]);
    let error = run_workflow(&fixture, &[], "twogate:code-verify", &build_request()).unwrap_err();
    assert!(error.contains("made up the answer"), "{error}");
    assert!(fixture.server.list_requests(Api::Codex).is_empty());
}

#[test]
#[ignore = "needs the real CLIs"]
fn validate_workflow_returns_two_stages_and_reports_provider_failure() {
    let fixture = RealCliFixture::new();
    let root = "export const meta = { name: 'root', description: 'Validate' }\nreturn await workflow('twogate:validate')\n";
    fixture.write_file(".claude/workflows/root.js", root);
    fixture.commit_all("workflow");
    fixture.write_file("a.txt", "new\n");
    script_bridge(&fixture);
    fixture
        .server
        .expect_codex("a.txt", [Reply::http_error(500)]);
    fixture.server.expect_claude(
        "reviewed_paths",
        [Reply::Answer(build_review(
            &["a.txt"],
            &["PLAUSIBLE P2 quality"],
        ))],
    );
    let report = run_workflow(&fixture, &[], "root", &json!({})).unwrap();
    let [claude, codex] = [0, 1].map(|index| &report["stages"][index]);
    assert_eq!(
        json!([report["pass"], claude["stage"], claude["pass"]]),
        json!([false, "review", true])
    );
    assert_eq!(
        json!([codex["stage"], codex["pass"], codex["failure"]["kind"]]),
        json!(["codex", false, "transient"])
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn deep_review_verifies_each_finding_through_code_verify() {
    let fixture = RealCliFixture::new();
    script_bridge(&fixture);
    let finding = json!({"file": "README.md", "line": 1, "summary": "Wrong."});
    fixture.server.expect_codex(
        "Review them for correctness",
        [Reply::Answer(json!({"findings": [finding]}))],
    );
    fixture.server.expect_repeatedly(
        Api::Codex,
        "Review them for",
        Reply::Answer(json!({"findings": []})),
    );
    fixture.server.expect_codex(
        "Try to refute it from the code",
        [Reply::Answer(json!({"real": true, "reason": "Traced."}))],
    );
    let result = run_workflow(&fixture, &[], "twogate:deep-review", &json!("README.md")).unwrap();
    assert_eq!(
        json!([
            result["pass"],
            result["confirmed"][0]["reason"],
            result["failures"]
        ]),
        json!([false, "Traced.", []])
    );
}
