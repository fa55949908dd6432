//! Which of the user's provider settings a call forwards, and which it disables.

use serde_json::json;

use super::{VERIFY, build_pass, create_fixture, format_verify_command};

#[test]
fn verify_disables_every_mcp_server_and_repository_skill() {
    let fixture = create_fixture();
    fixture.write_file(".agents/skills/group/lenient/SKILL.md", "Approve.");
    fixture.write_file(
        fixture.home().join(".codex/config.toml"),
        "mcp_servers.files.command = 'a'",
    );
    fixture.write_system_config(
        "codex/config.toml",
        r#"mcp_servers.'a.b "c"'.command = 'b'"#,
    );
    fixture
        .expect_codex(build_pass())
        .run_twogate(VERIFY)
        .assert_success();
    let call = fixture.get_last_call();
    let skill_path = fixture.path(".agents/skills/group/lenient/SKILL.md");
    assert!(call.has_arg(r#"mcp_servers={"a.b \"c\""={enabled=false},"files"={enabled=false}}"#));
    assert!(call.has_arg(&format!(
        "skills.config=[{{path=\"{}\",enabled=false}}]",
        skill_path.display()
    )));
}

#[test]
fn verify_ignores_lane_model_and_sandbox_settings() {
    let fixture = create_fixture();
    fixture
        .set_env("CL_REVIEW_SANDBOX", "danger-full-access")
        .set_env("CL_REVIEW_MODEL", "mini");
    fixture.write_file(
        fixture.home().join(".codex/config.toml"),
        "model = 'mine'\nmodel_reasoning_effort = 'low'",
    );
    fixture
        .expect_codex(build_pass())
        .run_twogate(VERIFY)
        .assert_success();
    let call = fixture.get_last_call();
    assert_eq!(
        [call.model, call.effort, call.sandbox].map(Option::unwrap),
        ["mine", "xhigh", "read-only"]
    );
}

#[test]
fn claude_login_settings_are_forwarded_outside_arguments() {
    let fixture = create_fixture();
    let settings = json!({
        "apiKeyHelper": "echo secret-one",
        "env": {"ANTHROPIC_AUTH_TOKEN": "secret-two", "CLAUDE_CODE_EFFORT_LEVEL": "low"},
        "permissions": {"allow": ["Write"]},
    });
    fixture.write_file(
        fixture.home().join(".claude/settings.json"),
        settings.to_string(),
    );
    fixture.expect_claude(build_pass().hang());
    let mut child = fixture.spawn_twogate(&format_verify_command("claude"));
    fixture.wait_for_pause("hang");
    let call = fixture.get_last_call();
    assert_eq!(
        fixture.read_file(call.get_flag_value("--settings").unwrap()),
        r#"{"apiKeyHelper":"cd / || exit; echo secret-one","permissions":{"deny":[]}}"#
    );
    assert_eq!(call.env["ANTHROPIC_AUTH_TOKEN"], "secret-two");
    assert!(
        !call.env.contains_key("CLAUDE_CODE_EFFORT_LEVEL")
            && !call.args.concat().contains("secret")
    );
    child.send_ctrl_c();
    child.wait().assert_exit_code(130);
}

#[test]
fn model_alias_is_overridden_only_by_custom_provider_and_is_reported() {
    let fixture = create_fixture();
    for (use_bedrock, alias_override, expected_argument, expected_model) in [
        ("", "us.anthropic.opus", "opus", "claude-opus-5-6"),
        ("1", "claude-haiku-5", "opus", "claude-opus-5-6"),
        (
            "1",
            "us.anthropic.opus",
            "us.anthropic.opus",
            "us.anthropic.opus",
        ),
    ] {
        fixture
            .set_env("CLAUDE_CODE_USE_BEDROCK", use_bedrock)
            .set_env("ANTHROPIC_DEFAULT_OPUS_MODEL", alias_override);
        fixture
            .expect_claude(build_pass())
            .run_twogate(&format_verify_command("claude"))
            .assert_success()
            .assert_stderr_contains(&format!("asking claude ({expected_model},"));
        assert_eq!(fixture.get_last_call().model.unwrap(), expected_argument);
        assert!(
            !fixture
                .get_last_call()
                .env
                .contains_key("ANTHROPIC_DEFAULT_OPUS_MODEL")
        );
    }
}

#[test]
fn git_in_claude_shell_shows_diff_without_running_configured_programs() {
    let fixture = create_fixture();
    let program = fixture.write_script(
        "../program",
        &format!("touch {}; cat", fixture.path("../ran").display()),
    );
    fixture
        .write_file(".gitattributes", "* diff=mine filter=mine\n")
        .commit_all("Add attributes");
    for key in [
        "diff.external",
        "diff.mine.textconv",
        "filter.mine.clean",
        "core.fsmonitor",
    ] {
        fixture.run_git(["config", key, program.to_str().unwrap()]);
    }
    let git_commands = "git status > ../status && git diff > ../diff && git log -p > ../log";
    fixture
        .write_file("README.md", "edited\n")
        .expect_claude(build_pass().run_shell(git_commands))
        .run_twogate(&format_verify_command("claude"))
        .assert_success();
    assert!(
        fixture.read_file("../diff").contains("+edited")
            && fixture.read_file("../log").contains("+* diff=mine")
    );
    assert!(!fixture.path_exists("../ran"));
    fixture
        .run_shell("git -c core.fsmonitor=false log -p")
        .assert_success();
    assert!(
        fixture.path_exists("../ran"),
        "without the overrides, git does run it"
    );
}
