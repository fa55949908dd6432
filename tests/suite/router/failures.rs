//! A provider failure is reported, with no fallback to the other provider.

use std::fmt::Write as _;

use serde_json::json;

use super::{VERIFY, build_pass, create_fixture, format_verify_command};
use crate::fixture::{Expectation, Fault};

/// Runs the common cases and `provider_cases` on `provider`, and returns a table of the errors.
fn tabulate_failures(provider: &str, provider_cases: Vec<(&str, Expectation)>) -> String {
    let common_cases = [
        (
            "non-zero exit",
            build_pass().write_stderr("Error: it broke").exit_with(3),
        ),
        (
            "non-zero exit after an answer",
            build_pass().emit_response().exit_with(1),
        ),
        ("no output", build_pass().exit_with(0).emit_start()),
        ("no answer", build_pass().fail_with(Fault::NoAnswer)),
        ("prose", build_pass().respond_with("Looks fine to me.")),
        ("wrong shape", Expectation::answer(json!({"pass": "yes"}))),
        (
            "API error with exit 0",
            build_pass()
                .fail_with(Fault::Api(500, "down".into()))
                .emit_response()
                .exit_with(0),
        ),
        ("not logged in", build_pass().fail_with(Fault::NotLoggedIn)),
        (
            "context overflow",
            build_pass().fail_with(Fault::ContextOverflow),
        ),
        (
            "spend cap",
            build_pass().fail_with(Fault::Api(429, "You hit your spend cap.".into())),
        ),
        (
            "dropped stream",
            build_pass().fail_with(Fault::StreamTruncated),
        ),
        (
            "unknown model",
            build_pass().fail_with(Fault::Api(404, "The model does not exist.".into())),
        ),
        ("usage limit", build_pass().fail_with(Fault::UsageLimit)),
    ];
    let fixture = create_fixture();
    let mut table = String::new();
    fixture.set_env("TZ", "UTC");
    for (index, (name, expectation)) in common_cases.into_iter().chain(provider_cases).enumerate() {
        let error = fixture
            .expect_call(provider, expectation)
            .run_twogate(&(format_verify_command(provider) + " --json"))
            .assert_exit_code(4)
            .parse_json()["error"]
            .take();
        assert_eq!(
            fixture.list_called_programs(),
            vec![provider; index + 1],
            "{name}"
        );
        assert!(fixture.list_temp_files().is_empty(), "{name}");
        let [kind, cause, hint] = [
            &error["failures"][0]["kind"],
            &error["cause"],
            &error["hint"],
        ]
        .map(|text| text.as_str().unwrap());
        writeln!(table, "{name}: {kind}\n  {cause}\n  hint: {hint}").unwrap();
    }
    table
}

#[test]
fn codex_failures_are_reported_without_fallback() {
    let denied_command_event = json!({"type": "item.completed", "item": {
        "type": "command_execution", "exit_code": 1, "aggregated_output": "bwrap: No permissions to create new namespace",
    }});
    let provider_cases = vec![
        (
            "only progress",
            build_pass().fail_with(Fault::Commentary(r#"{"pass":true}"#.into())),
        ),
        (
            "every command denied",
            build_pass().write_stdout(&denied_command_event.to_string()),
        ),
    ];
    snap!(tabulate_failures("codex", provider_cases));
}

#[test]
fn claude_failures_are_reported_without_fallback() {
    let provider_cases = vec![
        (
            "schema retries",
            build_pass().fail_with(Fault::SchemaRetries),
        ),
        ("aborted", build_pass().fail_with(Fault::Aborted)),
        (
            "another model",
            build_pass().fail_with(Fault::ModelFallback(json!({"pass": true}))),
        ),
    ];
    snap!(tabulate_failures("claude", provider_cases));
}

#[test]
fn missing_cli_is_reported_before_any_turn() {
    for missing_provider in ["codex", "claude"] {
        let fixture = create_fixture();
        fixture.uninstall_program(missing_provider);
        for provider in [missing_provider, "both"] {
            fixture
                .run_twogate(&format_verify_command(provider))
                .assert_exit_code(4)
                .assert_stderr_contains(&format!("`{missing_provider}` is not on PATH"))
                .assert_stderr_contains("CL_PROVIDER=");
        }
        assert_eq!(fixture.list_called_programs(), [""; 0]);
    }
}

#[test]
fn failure_of_one_provider_fails_call_and_prints_no_answer() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_pass())
        .expect_claude(build_pass().exit_with(1));
    let output = fixture
        .run_twogate(&format_verify_command("both"))
        .assert_exit_code(4)
        .assert_stderr_contains("claude failed");
    assert!(output.stdout.is_empty() && !output.stderr.contains("codex failed"));
}

#[test]
fn failed_safety_probe_starts_no_turn() {
    let fixture = create_fixture();
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stderr("bwrap: no namespaces")
            .exit_with(1),
    );
    fixture
        .run_twogate(VERIFY)
        .assert_exit_code(4)
        .assert_stderr_contains("its sandbox cannot start (exit 1: bwrap: no namespaces)");
    fixture.clear_expectations();
    fixture.expect_codex(
        Expectation::probe("app-server")
            .write_stdout("Servers: none")
            .exit_with(0),
    );
    fixture
        .run_twogate(VERIFY)
        .assert_exit_code(4)
        .assert_stderr_contains("its configuration could not be read");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
}

#[test]
fn missing_capability_is_refused_and_named() {
    for (provider, flag) in [("codex", "--output-schema"), ("claude", "--restricted")] {
        let fixture = create_fixture();
        fixture.remove_capability(provider, flag);
        fixture
            .run_twogate(&format_verify_command(provider))
            .assert_refused(flag)
            .assert_stderr_contains("npm install -g");
        assert_eq!(fixture.list_called_programs(), [""; 0]);
    }
}

#[test]
fn capability_probe_is_cached_per_executable_and_safety_probe_is_not() {
    let fixture = create_fixture();
    fixture
        .expect_codex(
            Expectation::probe("--version")
                .write_stdout("codex-cli 9.0.0")
                .exit_with(0)
                .always(),
        )
        .expect_codex(build_pass().times(3));
    let count_probes = |argument: &str| {
        fixture
            .list_probes()
            .iter()
            .filter(|probe| probe.has_arg(argument))
            .count()
    };
    fixture
        .run_twogate(VERIFY)
        .assert_success()
        .assert_stderr_contains("warning: codex 9.0.0 is untested");
    assert!(
        !fixture
            .run_twogate(VERIFY)
            .assert_success()
            .stderr
            .contains("untested")
    );
    assert_eq!(
        ["--help", "sandbox", "app-server"].map(count_probes),
        [1, 2, 2]
    );

    fixture.write_file("../newer/keep", "");
    std::fs::copy(fixture.path("../bin/codex"), fixture.path("../newer/codex")).unwrap();
    fixture.uninstall_program("codex");
    fixture.install_program("codex", fixture.path("../newer/codex"));
    fixture.run_twogate(VERIFY).assert_success();
    assert_eq!(count_probes("--help"), 2);
    assert!(
        !fixture.path_exists(".git/twogate")
            && fixture.run_git("status --porcelain --ignored").is_empty()
    );
}
