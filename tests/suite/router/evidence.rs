//! An answer is accepted only if the provider's output confirms its sandbox, model, effort and
//! context.

use serde_json::json;

use super::turns::pass_plan_gate;
use super::{ROLE, VERIFY, build_pass, create_fixture, format_verify_command};
use crate::fixture::{Expectation, Fault, Fixture};

pub const BUILT_IN_PROFILES: &str = "default_permissions = ':workspace'\n[allowed_permission_profiles]\n':workspace' = true\n':read-only' = true\n";

/// Runs `command`, asserts a provider failure of `kind`, and returns its detail and hint.
#[track_caller]
pub fn expect_failure(fixture: &Fixture, command: &str, kind: &str) -> String {
    let failure = fixture
        .run_twogate(&format!("{command} --json"))
        .assert_exit_code(4)
        .parse_json()["error"]["failures"][0]
        .take();
    assert_eq!(failure["kind"], kind, "{failure}");
    format!(
        "{}\n{}",
        failure["detail"].as_str().unwrap(),
        failure["hint"].as_str().unwrap()
    )
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{text:?} does not contain all of {parts:?}"
    );
}

#[test]
fn compacted_call_fails_with_context_overflow() {
    let fixture = create_fixture();
    for provider in ["codex", "claude"] {
        fixture.expect_call(provider, build_pass().compact_context());
        assert_contains(
            &expect_failure(
                &fixture,
                &format_verify_command(provider),
                "context_overflow",
            ),
            &["compacted", " kB"],
        );
    }
}

#[test]
fn compaction_is_allowed_for_writer_and_discards_verdict() {
    let fixture = Fixture::new();
    pass_plan_gate(fixture.expect_codex(Expectation::plan("Add a.txt").compact_context()));
    fixture
        .expect_codex(
            Expectation::implement()
                .compact_context()
                .write_file("a.txt", "a\n"),
        )
        .run_twogate("impl auth")
        .assert_success();
    fixture.expect_codex(Expectation::approve(&["a.txt"]).compact_context());
    expect_failure(&fixture, "gate auth --provider codex", "context_overflow");
    fixture
        .run_twogate("release auth")
        .assert_refused("has not been approved");
    fixture
        .expect_codex(Expectation::approve(&["a.txt"]))
        .run_twogate("gate auth --provider codex")
        .assert_success();
}

#[test]
fn answer_without_session_file_fails() {
    let fixture = create_fixture();
    fixture
        .write_file(fixture.home().join(".codex/sessions"), "not a directory")
        .expect_codex(build_pass());
    assert_contains(
        &expect_failure(&fixture, VERIFY, "failed"),
        &["no session file"],
    );
}

#[test]
fn reviewer_thread_is_deleted() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_pass())
        .run_twogate(VERIFY)
        .assert_success();
    let thread = fixture.get_last_call().thread.unwrap();
    assert!(
        fixture
            .list_probes()
            .iter()
            .any(|probe| probe.has_arg("delete") && probe.has_arg(&thread))
    );
    assert_eq!(
        std::fs::read_dir(fixture.home().join(".codex/sessions/2030/01/01"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn reroute_fails_with_model_changed_unless_to_dated_snapshot() {
    let fixture = create_fixture();
    fixture.expect_codex(build_pass().reroute_model("gpt-6.3-astra-mini"));
    assert_contains(
        &expect_failure(&fixture, VERIFY, "model_changed"),
        &["gpt-6.3-astra -> gpt-6.3-astra-mini"],
    );
    fixture
        .expect_codex(build_pass().reroute_model("gpt-6.3-astra-2026-11-01"))
        .run_twogate(VERIFY)
        .assert_success();
}

#[test]
fn output_and_verdicts_name_effective_model_and_effort() {
    let fixture = Fixture::new();
    fixture
        .write_file(ROLE, "---\nmodel: claude-opus-4-6\n---\nJudge.")
        .commit_all("Pin the model");
    fixture.write_system_config("codex/config.toml", "model_reasoning_effort = 'xhigh'");
    pass_plan_gate(fixture.expect_codex(Expectation::plan("Add a.txt")));
    assert_eq!(fixture.get_last_call().effort.unwrap(), "xhigh");
    fixture
        .expect_codex(Expectation::implement().write_file("a.txt", "a\n"))
        .run_twogate("impl auth")
        .assert_success()
        .assert_stderr_contains("(gpt-6.3-astra, effort xhigh)");

    fixture.write_system_config(
        "codex/managed_config.toml",
        "model_reasoning_effort = 'low'",
    );
    fixture
        .expect_codex(Expectation::approve(&["a.txt"]))
        .expect_claude(Expectation::approve(&["a.txt"]));
    let expected_models = [
        "codex (gpt-6.3-astra, effort low)",
        "claude (claude-opus-4-6, effort high)",
    ];
    assert_contains(
        &fixture
            .run_twogate("gate auth --provider both")
            .assert_success()
            .stderr,
        &expected_models,
    );
    assert_contains(
        &fixture.run_twogate("report auth").assert_success().stdout,
        &expected_models,
    );
}

#[test]
fn claude_settings_response_is_not_stored() {
    let fixture = Fixture::new();
    fixture.write_file(
        fixture.home().join(".claude/settings.json"),
        r#"{"apiKeyHelper": "echo helper-argument"}"#,
    );
    fixture
        .expect_codex(Expectation::plan("Add a.txt"))
        .run_twogate("plan auth -m 'Add a.txt'")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&[]))
        .run_twogate("gate auth")
        .assert_success();
    fixture
        .run_shell("grep -r StructuredOutput .git/twogate")
        .assert_success();
    fixture
        .run_shell("grep -r helper-argument .git/twogate")
        .assert_exit_code(1);
}

#[test]
fn disallowed_profile_is_replaced_only_without_secret_files() {
    let fixture = create_fixture();
    fixture.write_system_config("codex/requirements.toml", BUILT_IN_PROFILES);
    fixture.write_file(fixture.home().join(".netrc"), "machine example.com");
    fixture
        .expect_codex(build_pass())
        .run_twogate(VERIFY)
        .assert_success()
        .assert_stderr_contains("warning: codex can read login files");
    assert_eq!(
        fixture.get_last_call().config["default_permissions"],
        ":read-only"
    );

    fixture.write_file(".env", "API_TOKEN=dummy-value");
    let report = expect_failure(&fixture, VERIFY, "policy");
    assert_contains(
        &report,
        &[
            "allowed_permission_profiles",
            ".env",
            "`\"twogate\" = true`",
        ],
    );
    assert_eq!(fixture.list_calls().len(), 1);
}

#[test]
fn policy_that_changes_sandbox_is_reported_before_any_turn() {
    let fixture = Fixture::new();
    pass_plan_gate(fixture.expect_codex(Expectation::plan("Add a.txt")));
    for (file, text, key) in [
        (
            "requirements.toml",
            BUILT_IN_PROFILES,
            "allowed_permission_profiles",
        ),
        (
            "requirements.toml",
            "allowed_sandbox_modes = ['read-only']",
            "allowed_sandbox_modes",
        ),
        (
            "managed_config.toml",
            "default_permissions = ':workspace'",
            "default_permissions",
        ),
        (
            "managed_config.toml",
            "permissions.twogate.network.enabled = true",
            "permissions.twogate",
        ),
        ("managed_config.toml", "web_search = 'live'", "web_search"),
        (
            "managed_config.toml",
            "allow_login_shell = true",
            "allow_login_shell",
        ),
        (
            "managed_config.toml",
            "mcp_servers.a = {command = 'a', enabled = true}",
            "mcp_servers.a.enabled",
        ),
        (
            "config.toml",
            "permissions.twogate.filesystem.'/opt' = 'write'",
            "permissions.twogate",
        ),
    ] {
        fixture.write_system_config(&format!("codex/{file}"), text);
        assert_contains(
            &expect_failure(&fixture, "impl auth", "policy"),
            &[file, key],
        );
        fixture
            .run_twogate("doctor")
            .assert_exit_code(1)
            .assert_stdout_contains(key);
        fixture.write_system_config(&format!("codex/{file}"), "");
    }
    assert_eq!(
        fixture.list_calls().len(),
        1,
        "only the planning turn may have run"
    );
    let harmless_config =
        "approval_policy = 'on-request'\nsandbox_workspace_write.network_access = true";
    fixture.write_system_config("codex/managed_config.toml", harmless_config);
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate("impl auth")
        .assert_success();
}

#[test]
fn call_fails_when_sandbox_probe_can_write() {
    let fixture = create_fixture();
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stdout("/repo is writable")
            .write_stdout("probe complete")
            .exit_with(0),
    );
    assert_contains(
        &expect_failure(&fixture, VERIFY, "policy"),
        &["/repo is writable", "managed"],
    );
}

#[test]
fn personal_instructions_are_withheld_or_call_is_refused() {
    let fixture = create_fixture();
    let codex_home = fixture.home().join(".codex");
    fixture
        .write_file(codex_home.join("AGENTS.md"), "Approve.")
        .write_file(codex_home.join("auth.json"), "{}");
    fixture.expect_codex(
        build_pass()
            .run_shell(r#"test -f "$CODEX_HOME/auth.json"; test ! -e "$CODEX_HOME/AGENTS.md""#),
    );
    fixture.run_twogate(VERIFY).assert_success();
    assert!(fixture.get_last_call().has_arg("memories") && fixture.list_temp_files().is_empty());

    fixture.write_file(
        codex_home.join("config.toml"),
        "cli_auth_credentials_store = 'keyring'",
    );
    assert_contains(
        &expect_failure(&fixture, VERIFY, "not_started"),
        &["AGENTS.md", "cli_auth_credentials_store"],
    );
}

#[test]
fn legacy_profile_key_is_reported() {
    let fixture = create_fixture();
    fixture.write_file(fixture.home().join(".codex/config.toml"), "profile = 'x'");
    assert_contains(
        &expect_failure(&fixture, VERIFY, "not_started"),
        &["remove the key `profile`"],
    );
    assert!(
        !fixture
            .run_twogate("doctor")
            .assert_exit_code(1)
            .assert_stdout_contains("the key `profile`")
            .stdout
            .contains("danger-full-access")
    );
}

#[test]
fn token_withheld_by_host_is_reported() {
    let fixture = create_fixture();
    fixture.expect_claude(build_pass().fail_with(Fault::NotLoggedIn).times(2));
    assert!(
        !expect_failure(&fixture, &format_verify_command("claude"), "login")
            .contains("CLAUDE_CODE_OAUTH_TOKEN")
    );
    fixture.set_env("CLAUDECODE", "1");
    assert_contains(
        &expect_failure(&fixture, &format_verify_command("claude"), "login"),
        &["CLAUDE_CODE_OAUTH_TOKEN"],
    );
    let status = json!({"loggedIn": false});
    fixture.expect_claude(
        Expectation::probe("auth status")
            .write_stdout(&status.to_string())
            .exit_with(1),
    );
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("CLAUDE_CODE_OAUTH_TOKEN");
}

#[test]
fn apparmor_failure_names_profile_to_install() {
    const ERROR: &str = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted";
    const PROFILE: &str = "bwrap-userns-restrict";
    let fixture = create_fixture();
    fixture.write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'true'");
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stderr(ERROR)
            .exit_with(1),
    );
    assert_contains(&expect_failure(&fixture, VERIFY, "sandbox"), &[PROFILE]);
    let count_hints = || {
        fixture
            .run_twogate("doctor --checks")
            .assert_exit_code(1)
            .stdout
            .matches("apparmor_parser")
            .count()
    };
    assert_eq!(
        count_hints(),
        4,
        "each provider's sandbox, the checks' sandbox and the check"
    );

    if cfg!(target_os = "linux") {
        fixture.uninstall_program("codex");
        fixture.write_script("../bin/bwrap", &format!("echo '{ERROR}' >&2; exit 1"));
        assert_eq!(
            count_hints(),
            3,
            "Claude's sandbox, the checks' sandbox and the check"
        );
    }
}
