//! What only a turn of Claude needs: its shell, its rules, its settings and its mount points.

use serde_json::{Value, json};

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Call, Expectation, Signal, run_with_claude_writer};

/// Creates a fixture in which Claude writes.
fn create_fixture() -> LaneFixture {
    run_with_claude_writer(LaneFixture::new)
}

fn get_permissions(call: &Call) -> &Value {
    &call.config["permissions"]
}

#[test]
fn model_and_effort_come_from_variables_then_user_settings_then_defaults() {
    let fixture = create_fixture().with_ready_lane();
    let get_options = || {
        let call = fixture.get_last_call();
        [call.model.unwrap(), call.effort.unwrap()]
    };
    assert_eq!(get_options(), ["opus", "high"]);
    let settings = json!({"model": "sonnet", "effortLevel": "low"});
    fixture.write_file("../home/.claude/settings.json", settings.to_string());
    fixture.set_env("CL_PLAN_MODEL", "haiku");
    fixture.implement_lane("auth", build_write_turn());
    assert_eq!(get_options(), ["sonnet", "low"]);
    fixture.pass_plan_gate("other");
    assert_eq!(get_options(), ["haiku", "low"]);
    fixture.set_env("CL_IMPL_MODEL", "claude-opus-4-6");
    fixture.implement_lane("auth", Expectation::implement());
    assert_eq!(get_options(), ["claude-opus-4-6", "low"]);
}

#[test]
fn repository_instructions_are_appended_to_system_prompt() {
    let fixture = create_fixture();
    fixture
        .write_file("CLAUDE.md", "Use tabs.\n")
        .commit_all("Add instructions");
    fixture.pass_plan_gate("auth");
    let instructions = fixture.get_last_call().instructions.unwrap();
    assert!(instructions.contains("Use tabs."), "{instructions}");
}

#[test]
fn settings_widen_file_tools_and_web_search_only_when_requested() {
    let fixture = create_fixture().with_ready_lane();
    fixture
        .write_file(".git/info/exclude", ".env\n")
        .write_file(".env", "API_TOKEN=hunter2hunter2\n");
    let format_rule = |tool: &str| json!(format!("{tool}(/{})", fixture.path(".env").display()));
    let has_rule = |call: &Call, tool| {
        let rules = get_permissions(call)["deny"].as_array().unwrap();
        rules.contains(&format_rule(tool))
    };
    fixture.implement_lane("auth", build_write_turn());
    let call = fixture.get_last_call();
    assert!(has_rule(&call, "Read") && has_rule(&call, "Edit"));
    assert_eq!(get_permissions(&call)["allow"], json!(["Bash"]));

    let cache = fixture.root().join("cache");
    fixture.write_file(cache.join("file"), "");
    fixture
        .set_env("CL_NET", "1")
        .set_env("CL_PASS_FILES", fixture.path(".env"))
        .set_env("CL_WRITABLE_ROOTS", &cache);
    fixture.implement_lane("auth", Expectation::implement());
    let call = fixture.get_last_call();
    assert!(!has_rule(&call, "Read") && has_rule(&call, "Edit"));
    let permissions = get_permissions(&call);
    assert_eq!(permissions["allow"], json!(["Bash", "WebSearch"]));
    assert_eq!(permissions["additionalDirectories"], json!([cache]));
}

#[test]
fn missing_broken_or_permissive_sandbox_fails_before_model_call() {
    let fixture = create_fixture().with_ready_lane();
    fixture.uninstall_program("codex");
    fixture.uninstall_program("bwrap");
    let assert_failure = |reason| {
        let output = fixture.run_twogate("impl auth").assert_exit_code(4);
        output.assert_stderr_contains(reason);
        assert_eq!(fixture.list_calls().len(), 1);
    };
    assert_failure("no sandbox is installed");
    fixture.write_script("../bin/bwrap", "echo 'bwrap: no namespaces' >&2; exit 1");
    assert_failure("no namespaces");
    fixture.write_script("../bin/bwrap", "exit 0");
    assert_failure("sandbox cannot start");
    let unconfined = r#"until [ "$1" = -- ]; do shift; done; shift; exec "$@""#;
    fixture.write_script("../bin/bwrap", unconfined);
    assert_failure("is writable");
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "");
}

#[test]
fn doctor_fails_without_sandbox_only_if_claude_writes() {
    let fixture = LaneFixture::new();
    fixture.uninstall_program("codex");
    fixture.set_env("CL_PROVIDER", "claude");
    fixture
        .run_twogate("doctor")
        .assert_success()
        .assert_stdout_contains("it cannot write a lane");
    fixture.set_env("CL_WRITER", "claude");
    let output = fixture.run_twogate("doctor");
    assert_ne!(output.exit_code, 0);
    output.assert_stdout_contains("no sandbox is installed");
}

#[test]
fn managed_setting_that_changes_sandbox_is_policy_failure() {
    let fixture = create_fixture().with_ready_lane();
    let write_settings = |settings: Value| {
        fixture.write_system_config("claude-code/managed-settings.json", &settings.to_string());
    };
    for (settings, key) in [
        (
            json!({"env": {"CLAUDE_CODE_SHELL": "/bin/bash"}}),
            "env.CLAUDE_CODE_SHELL",
        ),
        (
            json!({"allowManagedPermissionRulesOnly": true}),
            "allowManagedPermissionRulesOnly",
        ),
        (
            json!({"permissions": {"additionalDirectories": ["/"]}}),
            "additionalDirectories",
        ),
        (json!({"sandbox": {"enabled": true}}), "sandbox.enabled"),
    ] {
        write_settings(settings);
        fixture
            .expect_claude(Expectation::implement().hang())
            .run_twogate("impl auth")
            .assert_exit_code(4)
            .assert_stderr_contains(key)
            .assert_stderr_contains("administrator");
    }
    write_settings(
        json!({"sandbox": {"enabled": false}, "permissions": {"additionalDirectories": []}}),
    );
    fixture.implement_lane("auth", build_write_turn());
}

#[test]
fn compaction_does_not_fail_turn() {
    let fixture = create_fixture();
    fixture
        .expect_claude(Expectation::plan(PLAN).compact_context())
        .run_twogate("plan auth -m Brief")
        .assert_success();
}

#[test]
fn killed_turn_leaves_no_mount_point_and_keeps_user_files() {
    let fixture = create_fixture().with_ready_lane();
    // An included file is protected although git does not ignore it.
    fixture.run_git("config include.path ../config/local.gitconfig");
    fixture.write_file(
        ".git/info/exclude",
        ".mcp.json\nCLAUDE.local.md\nAGENTS.override.md\n",
    );
    fixture.write_file("AGENTS.override.md", "");
    fixture.expect_claude(build_write_turn().pause_at("held"));
    let mut writer = fixture.spawn_until_paused("impl auth");
    let mount_points = ["config", ".mcp.json", ".codex", ".agents"];
    assert_eq!(
        mount_points.map(|path| fixture.path_exists(path)),
        [true; 4]
    );
    writer.send_signal(Signal::KILL);
    writer.wait();
    fixture.kill_stubs();
    fixture.write_file("CLAUDE.local.md", "");

    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    assert_eq!(
        mount_points.map(|path| fixture.path_exists(path)),
        [false; 4]
    );
    assert!(fixture.path_exists("CLAUDE.local.md") && fixture.path_exists("AGENTS.override.md"));
}
