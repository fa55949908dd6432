//! Compares the stubs with the real CLIs that they replace.

use serde_json::{Value, json};

use crate::fixture::{Api, Expectation, Fault, Fixture, RealCliFixture, Reply};
use crate::harness::table::{
    self, CLAUDE, Outcome, PLAN, REVIEW, build_invocation, parse_events, parse_thread_id,
};

#[test]
#[ignore = "needs the real CLIs"]
fn real_clis_match_invocation_table() {
    let fixture = RealCliFixture::new();
    for api in [Api::Codex, Api::Claude] {
        let reply = Reply::computed(|request| match request.get_schema() {
            Some(_) => Reply::Answer(json!({"pass": true})),
            None => Reply::text("Done."),
        });
        fixture.server.expect_repeatedly(api, "", reply);
    }
    table::create_claude_session(&fixture);
    let thread = parse_thread_id(&build_invocation(&fixture, PLAN, "").run().assert_success());
    let mut mismatches = Vec::new();
    for (line, outcome) in table::list_invocations() {
        let expected = match outcome {
            Outcome::Accepted(code) | Outcome::Rejected(code, _) => code,
            Outcome::Unsafe(_) => 0,
        };
        let output = build_invocation(&fixture, &line, &thread).run();
        if output.exit_code != expected {
            mismatches.push(format!("{line}\nshould exit {expected}, but: {output}"));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
    assert_eq!(
        fixture.server.take_rejections().len(),
        3,
        "the server refuses each schema that is not strict"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn stub_versions_and_flags_match_real_clis() {
    let stubs = Fixture::new();
    let real = RealCliFixture::new();
    for line in ["codex --version", "claude --version"] {
        assert_eq!(
            stubs.run_shell(line).assert_success().stdout,
            real.run_shell(line).assert_success().stdout
        );
    }
    for line in ["codex exec --help", "codex sandbox --help", "claude --help"] {
        let stub_help = stubs.run_shell(line).assert_success().stdout;
        let real_help = real.run_shell(line).assert_success().stdout;
        let flags: Vec<_> = stub_help
            .split_whitespace()
            .filter(|token| token.starts_with("--") && token.len() > 2)
            .collect();
        assert!(flags.len() > 2, "{stub_help}");
        for flag in flags {
            assert!(
                real_help.split([' ', ',', '\n']).any(|token| token == flag),
                "`{line}` lacks {flag}"
            );
        }
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn stub_turn_results_match_real_clis() {
    let answer = json!({"pass": true});
    let build_answer = || Expectation::answer(answer.clone());
    let limit_error =
        json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": 1_899_087_840});
    let cases = [
        (REVIEW, build_answer(), Reply::Answer(answer.clone())),
        (
            REVIEW,
            build_answer().fail_with(Fault::Api(403, "no".into())),
            Reply::http_error(403),
        ),
        (
            REVIEW,
            build_answer().fail_with(Fault::UsageLimit),
            Reply::Error {
                status: 429,
                error: limit_error,
                headers: Vec::new(),
            },
        ),
        (
            REVIEW,
            build_answer().fail_with(Fault::StreamTruncated),
            Reply::Truncated,
        ),
        (
            REVIEW,
            build_answer().fail_with(Fault::NoAnswer),
            Reply::Raw(Vec::new(), Value::Null),
        ),
        (CLAUDE, build_answer(), Reply::Answer(answer.clone())),
        (
            CLAUDE,
            build_answer().respond_with("Prose."),
            Reply::text("Prose."),
        ),
        (
            CLAUDE,
            build_answer().fail_with(Fault::Api(403, "no".into())),
            Reply::http_error(403),
        ),
        (
            CLAUDE,
            build_answer().fail_with(Fault::SchemaRetries),
            Reply::Answer(json!({"pass": 3})),
        ),
    ];
    for (line, expectation, reply) in cases {
        let (program, api) = if line == CLAUDE {
            ("claude", Api::Claude)
        } else {
            ("codex", Api::Codex)
        };
        let stubs = Fixture::new();
        let real = RealCliFixture::new();
        stubs.expect_call(program, expectation.clone());
        real.server.expect_repeatedly(api, "", reply);
        assert_eq!(
            summarize_turn(&stubs, line),
            summarize_turn(&real, line),
            "{expectation:?}"
        );
    }
}

/// Runs `line` and returns what twogate may depend on: the exit code, the Codex event types, and
/// the outcome in the last event.
fn summarize_turn(fixture: &Fixture, line: &str) -> Value {
    let output = build_invocation(fixture, line, "").run();
    let events = parse_events(&output);
    let last_event = events.last().expect("a turn has events");
    let event_types: Vec<_> = if line == CLAUDE {
        Vec::new()
    } else {
        events.iter().map(|event| &event["type"]).collect()
    };
    let fields = [
        "type",
        "subtype",
        "is_error",
        "terminal_reason",
        "api_error_status",
        "structured_output",
    ];
    let usage = (line != CLAUDE).then_some(&last_event["usage"]);
    json!([
        output.exit_code,
        event_types,
        fields.map(|name| &last_event[name]),
        usage
    ])
}
