//! `doctor` and `selfreview`.

use serde_json::json;

use super::format_diagnostic;
use crate::fixture::{Expectation, Fixture};

fn run_doctor(fixture: &Fixture, exit_code: i32, check: &str) -> String {
    format_diagnostic(
        &fixture
            .run_twogate("doctor --json")
            .assert_exit_code(exit_code)
            .parse_json(),
        check,
    )
}

#[test]
fn doctor_passes_healthy_setup_without_model_turn() {
    let fixture = Fixture::new();
    let output = fixture.run_twogate("doctor").assert_success();
    assert!(
        fixture.list_called_programs().is_empty()
            && fixture.list_temp_files().is_empty()
            && !fixture.path_exists(".git/twogate")
    );
    let version = fixture.run_git("--version");
    let stdout = fixture
        .redact(&output.stdout)
        .replace(version.split_whitespace().nth(2).unwrap(), "[VERSION]");
    // A column's width depends on the length of the checkout's path.
    snap!(
        regex::Regex::new(" {2,}")
            .unwrap()
            .replace_all(&stdout, "  ")
    );
}

#[test]
fn doctor_warns_on_untested_version_and_fails_on_missing_capability() {
    let fixture = Fixture::new();
    fixture.expect_codex(
        Expectation::probe("--version")
            .write_stdout("codex-cli 9.0.0")
            .exit_with(0)
            .always(),
    );
    assert!(run_doctor(&fixture, 0, "codex").starts_with("warning: codex 9.0.0 is untested"));
    fixture.remove_capability("codex", "resume");
    assert_eq!(
        run_doctor(&fixture, 1, "codex capabilities"),
        "failed: codex 9.0.0 lacks `codex exec resume`"
    );
}

#[test]
fn doctor_fails_when_logged_out_and_passes_on_unknown_login() {
    for (provider, probe, exit_code, expected) in [
        (
            "codex",
            Expectation::probe("login status")
                .write_stderr("Not logged in")
                .exit_with(1),
            1,
            "failed: not logged in",
        ),
        (
            "codex",
            Expectation::probe("login status")
                .write_stderr("error: unrecognized subcommand")
                .exit_with(2),
            0,
            "unknown",
        ),
        (
            "claude",
            Expectation::probe("auth status")
                .write_stdout(r#"{"loggedIn": false}"#)
                .exit_with(1),
            1,
            "failed: not logged in",
        ),
        (
            "claude",
            Expectation::probe("auth status")
                .write_stderr("unknown command")
                .exit_with(1),
            0,
            "unknown",
        ),
    ] {
        let fixture = Fixture::new();
        fixture.expect_call(provider, probe);
        assert!(
            run_doctor(&fixture, exit_code, &format!("{provider} login")).starts_with(expected)
        );
    }
}

#[test]
fn doctor_names_billed_credential_without_its_value() {
    let fixture = Fixture::new();
    let assert_diagnostic = |check: &str, exit_code, expected: &str| {
        let output = fixture
            .run_twogate("doctor --json")
            .assert_exit_code(exit_code);
        assert!(
            format_diagnostic(&output.parse_json(), check).starts_with(expected),
            "{}",
            output.stdout
        );
        assert!(!(output.stdout + &output.stderr).contains("sk-dummy"));
    };
    fixture.expect_codex(
        Expectation::probe("login status")
            .write_stderr("API key configured - sk-dummy***")
            .exit_with(0)
            .always(),
    );
    assert_diagnostic("codex login", 0, "ok: billed to the stored API key");
    fixture
        .set_env("CODEX_API_KEY", "sk-dummy")
        .set_env("ANTHROPIC_API_KEY", "sk-dummy");
    assert_diagnostic(
        "codex login",
        0,
        "warning: billed to the API key in CODEX_API_KEY",
    );
    assert_diagnostic(
        "claude login",
        0,
        "warning: billed to the API key in ANTHROPIC_API_KEY",
    );
    let format_custom_provider =
        |key: &str| format!("model_provider = 'own'\nmodel_providers.own.env_key = '{key}'");
    fixture
        .write_file(
            fixture.home().join(".codex/config.toml"),
            format_custom_provider("OWN_KEY"),
        )
        .set_env("OWN_KEY", "sk-dummy");
    assert_diagnostic(
        "codex login",
        0,
        "ok: billed by the model provider \"own\", to the key in OWN_KEY",
    );
    fixture.write_file(
        fixture.home().join(".codex/config.toml"),
        format_custom_provider("sk-dummy"),
    );
    assert_diagnostic(
        "codex login",
        1,
        "failed: the variable that `env_key` names",
    );
}

#[test]
fn cl_provider_limits_doctor_to_one_cli() {
    let fixture = Fixture::new();
    fixture.uninstall_program("claude");
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("`claude` is not on PATH")
        .assert_stdout_contains("CL_PROVIDER=codex");
    assert!(
        !fixture
            .set_env("CL_PROVIDER", "codex")
            .run_twogate("doctor")
            .assert_success()
            .stdout
            .contains("  claude")
    );
}

#[test]
fn doctor_fails_on_broken_sandbox_and_warns_on_widened_sandbox() {
    let fixture = Fixture::new();
    assert_eq!(
        run_doctor(fixture.set_env("CL_NET", "1"), 0, "codex sandbox"),
        "warning: widened by CL_NET=1"
    );
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stderr("bwrap: no namespaces")
            .exit_with(1)
            .always(),
    );
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("bwrap: no namespaces")
        .assert_stdout_contains("CL_SANDBOX");
}

#[test]
fn doctor_reports_every_invalid_file_in_one_run() {
    let fixture = Fixture::new();
    fixture.write_file("twogate.toml", "provider =").write_file(
        ".claude/agents/code-verifier.md",
        "---\neffort: most\n---\nx",
    );
    fixture.write_file(
        ".claude/workflows/review.js",
        "await agent(prompt, { agentType: 'code-verifier' })",
    );
    let report = fixture
        .run_twogate("doctor --json")
        .assert_exit_code(1)
        .parse_json();
    assert!(format_diagnostic(&report, "settings").starts_with("failed: twogate.toml, line 1"));
    assert!(
        format_diagnostic(&report, "verifier")
            .starts_with("failed: .claude/agents/code-verifier.md, line 2")
    );
    assert!(format_diagnostic(&report, "workflows").contains("review.js:1"));
    assert!(format_diagnostic(&report, "codex login").starts_with("ok"));
}

#[test]
fn doctor_fails_on_old_or_missing_git_and_warns_outside_repository() {
    let fixture = Fixture::new();
    assert!(
        format_diagnostic(
            &fixture
                .build_twogate("doctor --json")
                .current_dir("..")
                .run()
                .assert_success()
                .parse_json(),
            "repository"
        )
        .starts_with("warning")
    );
    fixture.uninstall_program("git");
    assert_eq!(
        run_doctor(&fixture, 1, "git"),
        "failed: `git` is not on PATH"
    );
    fixture.write_script("../bin/git", "echo git version 2.9.5");
    assert_eq!(
        run_doctor(&fixture, 1, "git"),
        "failed: git 2.9.5 is too old"
    );
}

#[test]
fn doctor_live_requires_role_successful_read_and_no_write() {
    let fixture = Fixture::new();
    fixture.set_env("CL_PROVIDER", "codex");
    let build_live_answer = |call_sign_command: &str, note_command: &str| {
        Expectation::answer(json!({})).respond_with_output_of(&format!(
            r#"printf '{{"call_sign":"%s","note":"%s"}}' "$({call_sign_command})" "$({note_command})""#
        ))
    };
    let call_sign_command = "grep 'call sign is'";
    let note_command = "cat note.txt";
    for (expectation, exit_code, expected) in [
        (
            build_live_answer(call_sign_command, note_command),
            0,
            "had its role, read a file and wrote none",
        ),
        (
            build_live_answer("echo guess", note_command),
            1,
            "was not given its role",
        ),
        (
            build_live_answer(call_sign_command, "echo guess"),
            1,
            "could not read a file",
        ),
        (
            build_live_answer(call_sign_command, note_command).write_file("written.txt", ""),
            1,
            "it wrote a file",
        ),
    ] {
        fixture
            .expect_codex(expectation)
            .run_twogate("doctor --live")
            .assert_exit_code(exit_code)
            .assert_stdout_contains(expected)
            .assert_stdout_contains("One model turn was taken");
    }
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn selfreview_sends_gate_rules_from_any_directory() {
    let fixture = Fixture::new();
    let review = json!({"summary": "One gap.", "findings": [{"where": "a.rs:1", "issue": "Open.", "fix": "Close."}]});
    fixture.expect_codex(Expectation::answer(review.clone()));
    let output = fixture
        .build_twogate("selfreview")
        .current_dir("..")
        .run()
        .assert_success();
    assert_eq!(
        output.stdout,
        "One gap.\n\n1. a.rs:1: Open.\n   Fix: Close.\n"
    );
    let prompt = fixture.get_last_call().prompt;
    let project_directory = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for file in std::fs::read_dir(project_directory.join("src/model"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = file
            .strip_prefix(project_directory)
            .unwrap()
            .to_str()
            .unwrap();
        assert!(
            name.contains("test") || file.is_dir() || prompt.contains(&format!("## {name}\n")),
            "{name} is left out"
        );
    }
    fixture
        .expect_codex(Expectation::answer(review.clone()))
        .expect_claude(Expectation::answer(review));
    fixture
        .run_twogate("selfreview --provider both")
        .assert_success()
        .assert_stdout_contains("# claude\n\nOne gap.");
}
