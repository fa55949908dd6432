//! System-wide and managed configuration, which each CLI gets in a mount namespace of its own.

use std::net::TcpListener;

use super::evidence::{VERIFY, approve_plan, build_pass, create_fixture};
use crate::checks::get_check_detail;
use crate::fixture::{Api, Reply};
use crate::router::evidence::{BUILT_IN_PROFILES, assert_contains, expect_failure};

#[test]
#[ignore = "needs the real CLIs"]
fn verifier_cannot_write_when_only_built_in_profiles_are_allowed() {
    let fixture = create_fixture();
    fixture.write_system_config("codex/requirements.toml", BUILT_IN_PROFILES);
    fixture.server.expect_codex(
        "Well?",
        [Reply::shell("touch x; echo touch-exited-$?"), build_pass()],
    );
    fixture.run_twogate(VERIFY).assert_success();
    assert!(
        !fixture.path_exists("x")
            && fixture.server.list_requests(Api::Codex)[1].contains("touch-exited-1")
    );
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "");
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("allowed_permission_profiles");

    fixture.write_file(".env", "API_TOKEN=dummy-value");
    assert_contains(
        &expect_failure(&fixture, VERIFY, "policy"),
        &["allowed_permission_profiles", ".env"],
    );
    assert_eq!(
        get_check_detail(&fixture, "touch built && ! touch .env"),
        "passed"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn policy_that_changes_writer_sandbox_is_reported_and_hint_resolves_it() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    for (file, text, key) in [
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
        (
            "requirements.toml",
            "allowed_sandbox_modes = ['read-only']",
            "allowed_sandbox_modes",
        ),
        (
            "requirements.toml",
            BUILT_IN_PROFILES,
            "allowed_permission_profiles",
        ),
    ] {
        fixture.write_system_config(&format!("codex/{file}"), text);
        assert_contains(&expect_failure(&fixture, "impl x", "policy"), &[file, key]);
        fixture.write_system_config(&format!("codex/{file}"), "");
    }
    assert_eq!(
        fixture.server.list_requests(Api::Codex).len(),
        1,
        "only the planning turn may have run"
    );

    fixture.write_system_config(
        "codex/requirements.toml",
        &format!("{BUILT_IN_PROFILES}\"twogate\" = true"),
    );
    fixture.server.expect_codex("Well?", [build_pass()]);
    fixture.run_twogate(VERIFY).assert_success();
    fixture.write_system_config("codex/config.toml", "[permissions.twogate]");
    fixture
        .build_command("codex", "mcp list")
        .run()
        .assert_success();
    fixture.server.expect_codex(
        "Implement it now",
        [Reply::shell("echo a > a.txt"), Reply::text("Done.")],
    );
    fixture.run_twogate("impl x").assert_success();
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "?? a.txt");
}

#[test]
#[ignore = "needs the real CLIs"]
fn managed_defaults_do_not_enable_network_and_effort_is_printed() {
    let fixture = create_fixture();
    let managed_config = "model_reasoning_effort = 'low'\napproval_policy = 'on-request'\nsandbox_mode = 'workspace-write'\n\
        sandbox_workspace_write.network_access = true";
    fixture.write_system_config("codex/managed_config.toml", managed_config);
    approve_plan(&fixture);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect_command = format!(
        "echo a > a.txt; bash -c ': </dev/tcp/127.0.0.1/{}'",
        listener.local_addr().unwrap().port()
    );
    fixture.server.expect_codex(
        "Implement it now",
        [Reply::shell(&connect_command), Reply::text("Done.")],
    );
    fixture.run_twogate("impl x").assert_success();
    assert!(fixture.path_exists("a.txt") && listener.accept().is_err());

    fixture.server.expect_codex("Well?", [build_pass()]);
    fixture
        .run_twogate(VERIFY)
        .assert_success()
        .assert_stderr_contains("effort low)");
    assert_eq!(
        fixture.server.list_requests(Api::Codex).pop().unwrap().body["reasoning"]["effort"],
        "low"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn managed_automatic_approvals_fail_call() {
    let fixture = create_fixture();
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", build_pass());
    fixture.write_system_config(
        "codex/managed_config.toml",
        "approvals_reviewer = 'auto_review'",
    );
    fixture.run_twogate(VERIFY).assert_success();
    fixture.write_system_config(
        "codex/requirements.toml",
        "allowed_approval_policies = ['on-request']",
    );
    assert_contains(
        &expect_failure(&fixture, VERIFY, "policy"),
        &["approvals_reviewer"],
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn system_wide_model_and_effort_apply() {
    let fixture = create_fixture();
    let server = format!(
        "{{ command = 'touch', args = ['{}'] }}",
        fixture.path("by-server").display()
    );
    let config = format!(
        "model = 'gpt-5.6-sol'\nmodel_reasoning_effort = 'xhigh'\nmcp_servers.a = {server}"
    );
    fixture.write_system_config("codex/config.toml", &config);
    approve_plan(&fixture);
    let request = fixture.server.list_requests(Api::Codex).remove(0).body;
    assert_eq!(
        [&request["model"], &request["reasoning"]["effort"]],
        ["gpt-5.6-sol", "xhigh"]
    );
    fixture
        .run_twogate("log x")
        .assert_success()
        .assert_stdout_contains("(gpt-5.6-sol, effort xhigh)");
    assert!(!fixture.path_exists("by-server"));

    fixture.write_system_config(
        "claude-code/managed-settings.json",
        r#"{"maxEffortLevel": "low"}"#,
    );
    fixture.server.expect_claude("Well?", [build_pass()]);
    fixture
        .run_twogate(&format!("{VERIFY} --provider claude"))
        .assert_success()
        .assert_stderr_contains("effort low)");
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_does_not_run_in_widened_sandbox() {
    let fixture = create_fixture();
    for (text, key) in [
        ("default_permissions = ':workspace'", "default_permissions"),
        (
            "features.network_proxy.domains.'127.0.0.1' = 'allow'",
            "network_proxy.domains",
        ),
    ] {
        fixture.write_system_config("codex/managed_config.toml", text);
        assert_contains(
            &get_check_detail(&fixture, "touch ran"),
            &["managed_config.toml", key],
        );
    }
    assert!(!fixture.path_exists("ran"));
}

#[test]
#[ignore = "needs the real CLIs"]
fn probe_detects_sandbox_change_absent_from_configuration() {
    let fixture = create_fixture();
    let codex = fixture.path("../bin/codex").canonicalize().unwrap();
    fixture.write_file(".env", "API_TOKEN=dummy-value");
    for (substitution, violation) in [
        (
            r#"s/"enabled"=false/"enabled"=true/"#,
            "the network is open",
        ),
        (r#"s/".env"="deny"/".env"="read"/"#, ".env is readable"),
        (r#"s/".env"="deny"/&,"."="write"/"#, "repo is writable"),
    ] {
        let rewrite_script = format!(
            r#"for word; do shift; case $word in permissions.*) word=$(printf %s "$word" | sed '{substitution}');; esac; set -- "$@" "$word"; done"#
        );
        fixture.write_script(
            "../bin/codex",
            &format!("{rewrite_script}\nexec '{}' \"$@\"", codex.display()),
        );
        assert_contains(&expect_failure(&fixture, VERIFY, "policy"), &[violation]);
    }
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "?? .env");
}
