//! Cases in which the real CLIs deviate from their flags: compaction, reroutes, memories, usage and
//! failures.

use serde_json::{Value, json};

use crate::fixture::{Api, RealCliFixture, Reply, build_verdict};
use crate::router::build_schema;
use crate::router::evidence::{assert_contains, expect_failure};

pub const VERIFY: &str = "verify Well? --schema ../schema.json";

pub fn create_fixture() -> RealCliFixture {
    let fixture = RealCliFixture::new();
    fixture.write_file("../schema.json", build_schema().to_string());
    fixture
}

pub fn build_pass() -> Reply {
    Reply::Answer(json!({"pass": true}))
}

/// Plans the lane `x` and approves its plan. The planning turn uses 110 tokens.
pub fn approve_plan(fixture: &RealCliFixture) {
    fixture.server.expect_codex(
        "You are planning",
        [Reply::text("Write a.txt.\n\nREADY: yes")],
    );
    fixture
        .run_twogate("plan x -m 'Add a.txt'")
        .assert_success();
    fixture.run_twogate("approve x plan").assert_success();
}

fn build_error(status: u16, error: Value) -> Reply {
    Reply::Error {
        status,
        error,
        headers: Vec::new(),
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn context_overflow_discards_review_and_writer_may_compact() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    let write = Reply::shell("echo a > a.txt").with_input_tokens(260_000);
    fixture
        .server
        .expect_codex("", [write, Reply::text("A summary."), Reply::text("Done.")]);
    fixture.run_twogate("impl x").assert_success();

    let approval = Reply::Answer(build_verdict(&["a.txt"], &[], &[]));
    fixture
        .server
        .expect_codex("", [Reply::shell("true").with_input_tokens(260_000)]);
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", approval.clone());
    let report = expect_failure(&fixture, "gate x --provider codex", "context_overflow");
    assert_contains(&report, &["compacted", " kB", "model_context_window"]);

    fixture.server.expect_claude(
        "",
        [Reply::tool("Glob", json!({"pattern": "*"})).with_input_tokens(990_000)],
    );
    fixture.server.expect_repeatedly(Api::Claude, "", approval);
    assert_contains(
        &expect_failure(&fixture, "gate x --provider claude", "context_overflow"),
        &[" kB"],
    );
    assert_eq!(
        fixture.server.list_requests(Api::Claude).len(),
        1,
        "no request is spent on a summary"
    );
    fixture
        .run_twogate("release x")
        .assert_refused("has not been approved");
}

#[test]
#[ignore = "needs the real CLIs"]
fn low_compaction_limit_does_not_discard_review_and_no_session_remains() {
    let fixture = create_fixture();
    fixture.write_codex_config("model_auto_compact_token_limit = 20000");
    fixture.server.expect_codex(
        "Well?",
        [Reply::shell("true").with_input_tokens(50_000), build_pass()],
    );
    fixture.run_twogate(VERIFY).assert_success();
    let entries = walkdir::WalkDir::new(fixture.home().join(".codex/sessions"));
    assert!(
        entries
            .into_iter()
            .flatten()
            .all(|entry| entry.file_type().is_dir())
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn response_from_another_model_fails_with_model_changed() {
    let fixture = create_fixture();
    fixture.server.expect_codex(
        "Well?",
        [build_pass().with_header("openai-model", "gpt-5.5")],
    );
    assert_contains(
        &expect_failure(&fixture, VERIFY, "model_changed"),
        &["gpt-5.5"],
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn receipt_names_model_and_effort_that_were_sent() {
    let fixture = create_fixture();
    fixture
        .write_file(
            ".claude/agents/code-verifier.md",
            "---\nmodel: claude-opus-4-6\n---\nJudge.",
        )
        .commit_all("Pin");
    approve_plan(&fixture);
    fixture.server.expect_codex(
        "Implement it now",
        [Reply::shell("echo a > a.txt"), Reply::text("Done.")],
    );
    fixture.run_twogate("impl x").assert_success();
    let build_approval = || [Reply::Answer(build_verdict(&["a.txt"], &[], &[]))];
    fixture
        .server
        .expect_codex("", build_approval())
        .expect_claude("", build_approval());
    let output = fixture
        .run_twogate("gate x --provider both")
        .assert_success();

    let codex = fixture.server.list_requests(Api::Codex).pop().unwrap().body;
    let model = codex["model"].as_str().unwrap();
    assert_eq!(
        fixture.server.list_requests(Api::Claude)[0].body["output_config"]["effort"],
        "high"
    );
    assert_contains(
        &output.stderr,
        &[
            &format!("codex ({model}, effort xhigh)"),
            "(claude-opus-4-6, effort high)",
        ],
    );
    fixture
        .run_twogate("release x --commit -m Add")
        .assert_success();
    let audit = fixture
        .run_twogate("audit HEAD~1..HEAD --json")
        .assert_success()
        .parse_json()
        .to_string();
    let reviewers = [
        json!({"provider": "codex", "model": model, "effort": "xhigh"}).to_string(),
        json!({"provider": "claude", "model": "claude-opus-4-6", "effort": "high"}).to_string(),
    ];
    assert_contains(&audit, &[&reviewers[0], &reviewers[1]]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn personal_memories_are_withheld_from_reviewer_and_stored_login_works() {
    let fixture = create_fixture();
    let codex_home = fixture.home().join(".codex");
    fixture.write_codex_config(
        "features.memories = true\ndeveloper_instructions = 'PERSONAL-SETTING'",
    );
    let config = fixture.read_file(codex_home.join("config.toml"));
    fixture.write_file(
        codex_home.join("config.toml"),
        config.replace(r#"env_key = "LOOPBACK_KEY""#, "requires_openai_auth = true"),
    );
    fixture.write_file(
        codex_home.join("auth.json"),
        r#"{"OPENAI_API_KEY": "stored-dummy"}"#,
    );
    fixture.write_file(
        codex_home.join("memories/memory_summary.md"),
        "v1\nPERSONAL-MEMORY",
    );
    fixture.write_file(fixture.home().join(".claude/CLAUDE.md"), "PERSONAL-CLAUDE");
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", build_pass())
        .expect_repeatedly(Api::Claude, "", build_pass());

    fixture.run_twogate(VERIFY).assert_success();
    fixture.write_file(codex_home.join("AGENTS.md"), "PERSONAL-AGENTS");
    fixture
        .run_twogate(&format!("{VERIFY} --provider both"))
        .assert_success();
    let requests = [Api::Codex, Api::Claude]
        .map(|api| fixture.server.list_requests(api))
        .concat();
    assert!(requests.len() == 3 && !requests.iter().any(|request| request.contains("PERSONAL-")));
    assert_eq!(requests[1].headers["authorization"], "Bearer stored-dummy");
    assert!(
        fixture.path_exists(codex_home.join("auth.json")) && fixture.list_temp_files().is_empty()
    );

    fixture
        .build_command("codex", "exec -")
        .stdin("Well?")
        .run()
        .assert_success();
    let direct_request = fixture
        .server
        .list_requests(Api::Codex)
        .into_iter()
        .rfind(|request| request.get_prompt() == "Well?")
        .unwrap();
    assert!(
        ["PERSONAL-MEMORY", "PERSONAL-AGENTS", "PERSONAL-SETTING"]
            .iter()
            .all(|text| direct_request.contains(text))
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn tokens_of_failed_turn_count_against_limit() {
    let fixture = create_fixture();
    fixture.set_env("CL_MAX_RETRIES", "0");
    let run_command = "run x -m 'Add a.txt' --max-tokens 200";
    fixture.server.expect_codex(
        "",
        [
            Reply::shell("true"),
            Reply::shell("true"),
            Reply::shell("true"),
            Reply::http_error(500),
        ],
    );
    expect_failure(&fixture, run_command, "transient");
    assert_eq!(count_tokens(&fixture), 330);
    fixture
        .run_twogate(run_command)
        .assert_exit_code(3)
        .assert_stdout_contains("limit on tokens (200)");
    assert_eq!(fixture.server.list_requests(Api::Codex).len(), 4);
}

fn count_tokens(fixture: &RealCliFixture) -> u64 {
    let usage = fixture.run_twogate("status x --json").parse_json()["lanes"][0]["usage"].take();
    let rows = usage.as_array().unwrap().iter();
    rows.map(|row| {
        row["tokens"]["input"].as_u64().unwrap() + row["tokens"]["output"].as_u64().unwrap()
    })
    .sum()
}

#[test]
#[ignore = "needs the real CLIs"]
fn rejected_request_uses_no_tokens_and_dropped_stream_stops_limited_run() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    fixture.set_env("CL_MAX_RETRIES", "0");
    let run_command = "run x --max-tokens 1000";
    let overflow = json!({"code": "context_length_exceeded", "message": "Your input exceeds the context window."});
    fixture.server.expect_codex(
        "",
        [
            build_error(429, json!({"type": "usage_limit_reached"})),
            build_error(400, overflow),
        ],
    );
    expect_failure(&fixture, run_command, "quota");
    expect_failure(&fixture, run_command, "context_overflow");
    assert_eq!(count_tokens(&fixture), 110);

    fixture.server.expect_codex("", [Reply::Truncated]);
    expect_failure(&fixture, run_command, "transient");
    fixture
        .run_twogate(run_command)
        .assert_exit_code(3)
        .assert_stdout_contains("did not report its usage")
        .assert_stdout_contains("--max-tokens 2000");

    // After an overflow, the total that Codex prints starts again from zero.
    let request_count = fixture.server.list_requests(Api::Codex).len();
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", Reply::text("Done."));
    fixture
        .run_twogate("run x --max-tokens 2000")
        .assert_exit_code(3)
        .assert_stdout_contains("nothing to review");
    let response_count = fixture.server.list_requests(Api::Codex).len() - request_count;
    let log = fixture.run_twogate("log x").assert_success().stdout;
    assert_contains(
        &log,
        &[&format!(
            "{} tokens in, {} out",
            100 * response_count,
            10 * response_count
        )],
    );
    assert_eq!(log.matches(" 0 tokens in").count(), 2, "{log}");
}

#[test]
#[ignore = "needs the real CLIs"]
fn failures_are_classified_and_only_login_failure_mentions_login() {
    let fixture = create_fixture();
    let overflow = json!({"code": "context_length_exceeded", "message": "Your input exceeds the context window."});
    let prompt_length_error = json!({"type": "invalid_request_error", "message": "prompt is too long: 250000 tokens > 200000 maximum"});
    for (provider, reply, kind, expected) in [
        (
            "codex",
            build_error(429, json!({"code": "project_spend_limit_exceeded"})),
            "quota",
            "billing",
        ),
        (
            "codex",
            build_error(400, overflow),
            "context_overflow",
            " kB",
        ),
        (
            "codex",
            build_error(503, json!({"code": "server_is_overloaded"})),
            "transient",
            "again",
        ),
        ("codex", Reply::http_error(502), "transient", "again"),
        ("codex", Reply::http_error(401), "login", "codex login"),
        ("codex", Reply::http_error(403), "failed", "403"),
        (
            "claude",
            build_error(
                429,
                json!({"type": "rate_limit_error", "message": "spend cap"}),
            ),
            "quota",
            "billing",
        ),
        (
            "claude",
            build_error(400, prompt_length_error),
            "context_overflow",
            " kB",
        ),
        ("claude", Reply::http_error(529), "transient", "again"),
        ("claude", Reply::Truncated, "transient", "again"),
        (
            "claude",
            Reply::http_error(401),
            "login",
            "claude auth login",
        ),
        (
            "claude",
            Reply::http_error(404),
            "failed",
            "code-verifier.md",
        ),
    ] {
        let marker = format!("case-{:x}", fastrand::u64(..));
        fixture.server.expect_repeatedly(
            if provider == "codex" {
                Api::Codex
            } else {
                Api::Claude
            },
            &marker,
            reply,
        );
        let report = expect_failure(
            &fixture,
            &format!("verify {marker} --schema ../schema.json --provider {provider}"),
            kind,
        );
        assert_contains(&report, &[expected]);
        assert_eq!(
            report.contains("check the login"),
            kind == "login",
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn legacy_profile_key_and_withheld_token_are_reported() {
    let fixture = create_fixture();
    fixture.write_codex_config("profile = 'x'");
    assert_contains(
        &expect_failure(&fixture, VERIFY, "not_started"),
        &["remove the key `profile`"],
    );
    fixture
        .set_env("ANTHROPIC_API_KEY", "")
        .set_env("CLAUDECODE", "1");
    let report = expect_failure(&fixture, &format!("{VERIFY} --provider claude"), "login");
    assert_contains(&report, &["CLAUDE_CODE_OAUTH_TOKEN"]);
    let output = fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("the key `profile`")
        .assert_stdout_contains("CLAUDE_CODE_OAUTH_TOKEN");
    assert!(!output.stdout.contains("danger-full-access"), "{output}");
}
