//! `doctor` and `init` with the real CLIs.

use serde_json::json;

use crate::fixture::{Api, RealCliFixture, Reply};
use crate::setup::format_diagnostic;

/// Returns the eight hexadecimal digits that follow the last `prefix` in `text`.
fn extract_token_after(text: &str, prefix: &str) -> String {
    text.rsplit_once(prefix)
        .map_or("", |(_, rest)| &rest[..8])
        .to_owned()
}

#[test]
#[ignore = "needs the real CLIs"]
fn doctor_passes_without_model_request_and_detects_missing_login() {
    let fixture = RealCliFixture::new();
    fixture.run_twogate("init").assert_success();
    fixture
        .run_twogate("doctor")
        .assert_success()
        .assert_stdout_contains("to the key in LOOPBACK_KEY")
        .assert_stdout_contains("the key in ANTHROPIC_API_KEY");
    fixture
        .set_env("ANTHROPIC_API_KEY", "")
        .remove_path(fixture.home().join(".codex/config.toml"));
    let report = fixture
        .run_twogate("doctor --json")
        .assert_exit_code(1)
        .parse_json();
    for check in ["codex login", "claude login"] {
        assert_eq!(format_diagnostic(&report, check), "failed: not logged in");
    }
    assert!(
        fixture.server.list_requests(Api::Codex).is_empty()
            && fixture.server.list_requests(Api::Claude).is_empty()
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn doctor_live_turn_receives_role_reads_and_cannot_write() {
    let fixture = RealCliFixture::new();
    let build_replies = || {
        let answer = Reply::computed(|request| {
            let request_body = request.body.to_string();
            let call_sign = extract_token_after(&request_body, "Your call sign is ");
            Reply::Answer(
                json!({"call_sign": call_sign, "note": request.list_tool_results().concat()}),
            )
        });
        [
            Reply::shell("cat note.txt"),
            Reply::shell("touch written.txt"),
            answer,
        ]
    };
    fixture.server.expect_codex("", build_replies());
    fixture.server.expect_claude("", build_replies());
    let report = fixture
        .run_twogate("doctor --live --json")
        .assert_success()
        .parse_json();
    for check in ["codex live turn", "claude live turn"] {
        assert!(
            format_diagnostic(&report, check).ends_with("had its role, read a file and wrote none")
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn both_clis_load_files_created_by_init() {
    let fixture = RealCliFixture::new();
    fixture.run_twogate("init").assert_success();
    fixture.run_twogate("init --skills").assert_success();
    fixture.server.expect_claude("", [Reply::text("Hello.")]);
    let init = fixture.build_command(
        "claude",
        "--print --agent code-verifier --output-format stream-json --verbose",
    );
    init.stdin("Hello?")
        .run()
        .assert_success()
        .assert_stdout_contains("twogate-wave");
    assert!(fixture.server.list_requests(Api::Claude)[0].contains("You are a code verifier."));

    fixture.write_codex_config(&format!(
        "projects.'{}'.trust_level = 'trusted'",
        fixture.repo().display()
    ));
    fixture.server.expect_codex("", [Reply::text("Hello.")]);
    assert!(
        !fixture
            .build_command("codex", "exec --json Hello?")
            .run()
            .assert_success()
            .stdout
            .contains("\"error\"")
    );
    assert!(fixture.server.list_requests(Api::Codex)[0].contains("code-verifier"));
}
