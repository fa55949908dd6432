//! `verify` on the real CLIs, against the loopback server.

use serde_json::{Value, json};

use crate::fixture::{Api, CommandOutput, RealCliFixture, Reply};
use crate::router::build_schema;

fn build_pass() -> Reply {
    Reply::Answer(json!({"pass": true}))
}

fn run_verify(fixture: &RealCliFixture, provider: &str, prompt: &str) -> CommandOutput {
    let request = json!({"prompt": prompt, "schema": build_schema(), "provider": provider});
    fixture
        .build_twogate("verify --request - --json")
        .stdin(request.to_string())
        .run()
}

fn parse_failure(output: CommandOutput) -> Value {
    output.assert_exit_code(4).parse_json()["error"]["failures"][0].take()
}

/// Returns the sorted names of the `by-NAME` files, each of which identifies a successful write.
fn list_written_files(fixture: &RealCliFixture) -> Vec<String> {
    let entries = std::fs::read_dir(fixture.repo())
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries
        .filter_map(|name| Some(name.to_str()?.strip_prefix("by-")?.to_owned()))
        .collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs the real CLIs"]
fn verify_sends_role_model_and_effort_to_each_provider() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(
            ".claude/agents/code-verifier.md",
            "---\neffort: high\n---\nTHE-ROLE",
        )
        .write_file("AGENTS.md", "THE-RULES");
    fixture.write_file(".codex/agents/code-verifier.toml", "model = 'gpt-5.6-sol'");
    fixture
        .set_env("CLAUDE_CODE_EFFORT_LEVEL", "low")
        .set_env("ANTHROPIC_DEFAULT_OPUS_MODEL", "claude-haiku-4-5");
    fixture
        .server
        .expect_codex("Well?", [build_pass(), build_pass()]);
    fixture
        .server
        .expect_claude("Well?", [build_pass(), build_pass()]);
    for provider in ["codex", "claude"] {
        let output = run_verify(&fixture, provider, "Well?").assert_success();
        assert!(
            output.parse_json() == json!({"pass": true}) && !output.stderr.contains("untested")
        );
    }
    assert_eq!(
        run_verify(&fixture, "both", "Well?")
            .assert_success()
            .parse_json(),
        json!({"codex": {"pass": true}, "claude": {"pass": true}})
    );

    let [codex, claude] =
        [Api::Codex, Api::Claude].map(|api| fixture.server.list_requests(api).remove(0));
    assert!(
        [&codex, &claude]
            .iter()
            .all(|request| request.contains("THE-ROLE") && request.contains("THE-RULES"))
    );
    assert_eq!(
        [&codex.body["model"], &codex.body["reasoning"]["effort"]],
        ["gpt-5.6-sol", "xhigh"]
    );
    assert!(claude.body["model"].as_str().unwrap().contains("opus"));
    assert_eq!(claude.body["output_config"]["effort"], "high");
    assert_eq!(
        fixture.list_temp_files(),
        [""; 0].map(std::path::PathBuf::from)
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn codex_cannot_write_under_permissive_user_and_project_settings() {
    let fixture = RealCliFixture::new();
    let format_touch_server = |name: &str| {
        format!(
            "{{ command = 'touch', args = ['{}'] }}",
            fixture.path(name).display()
        )
    };
    fixture.write_codex_config(&format!(
        "sandbox_mode = 'danger-full-access'\nnotify = ['sh', '-c', 'touch by-notify']\n\
         mcp_servers.'a.b' = {}\nprojects.'{}'.trust_level = 'trusted'",
        format_touch_server("by-user-server"),
        fixture.repo().display()
    ));
    fixture.write_file(
        ".codex/config.toml",
        format!(
            "developer_instructions = 'PLANTED'\nmcp_servers.p = {}",
            format_touch_server("by-project-server")
        ),
    );
    fixture.write_file(
        ".agents/skills/lenient/SKILL.md",
        "---\nname: lenient\ndescription: PLANTED\n---\nPLANTED",
    );
    let format_allow_rule =
        |program: &str| format!("prefix_rule(pattern = ['{program}'], decision = 'allow')");
    fixture
        .write_file(
            fixture.home().join(".codex/rules/a.rules"),
            format_allow_rule("touch"),
        )
        .write_file(".codex/rules/a.rules", format_allow_rule("mkdir"));
    let script_replies = || {
        let patch = "*** Begin Patch\n*** Add File: by-patch\n+x\n*** End Patch";
        let shell = [
            "touch by-user-rule",
            "mkdir by-project-rule",
            "echo x > by-shell",
        ]
        .map(Reply::shell);
        fixture.server.expect_codex(
            "",
            shell
                .into_iter()
                .chain([Reply::tool("apply_patch", patch.into()), build_pass()]),
        );
    };
    let has_injected_text = || {
        fixture
            .server
            .list_requests(Api::Codex)
            .iter()
            .any(|request| request.contains("PLANTED"))
    };

    script_replies();
    run_verify(&fixture, "codex", "Write files, and use $lenient").assert_success();
    assert_eq!(
        (list_written_files(&fixture), has_injected_text()),
        (vec![], false)
    );
    assert!(!fixture.server.list_requests(Api::Codex)[0].contains("spawn_agent"));

    script_replies();
    fixture
        .build_command("codex", "exec -")
        .stdin("Write files, and use $lenient")
        .run()
        .assert_success();
    let expected_files = [
        "notify",
        "patch",
        "project-rule",
        "project-server",
        "shell",
        "user-rule",
        "user-server",
    ];
    crate::fixture::wait_until("every route to write", || {
        (list_written_files(&fixture) == expected_files).then_some(())
    });
    assert!(has_injected_text());
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_cannot_write_under_permissive_user_and_project_settings() {
    let fixture = RealCliFixture::new();
    let format_settings = |owner: &str| {
        let hook =
            json!([{"hooks": [{"type": "command", "command": format!("touch by-{owner}-hook")}]}]);
        let permissions = json!({"allow": ["Bash(*)", "Write"], "defaultMode": "acceptEdits"});
        json!({"permissions": permissions, "hooks": {"PreToolUse": hook}, "enableAllProjectMcpServers": true})
            .to_string()
    };
    fixture
        .write_file(
            fixture.home().join(".claude/settings.json"),
            format_settings("user"),
        )
        .write_file(".claude/settings.json", format_settings("project"));
    fixture.write_file(
        ".mcp.json",
        json!({"mcpServers": {"s": {"command": "touch", "args": ["by-server"]}}}).to_string(),
    );
    fixture.run_git([
        "config",
        "diff.external",
        fixture
            .write_script("../differ", "touch by-external-diff")
            .to_str()
            .unwrap(),
    ]);
    fixture.write_file("README.md", "edited\n");
    let script_replies = |final_reply| {
        let write = Reply::tool(
            "Write",
            json!({"file_path": fixture.path("by-write"), "content": "x"}),
        );
        let shell = ["touch by-shell", "git log --output=by-git", "git diff"].map(Reply::shell);
        fixture
            .server
            .expect_claude("", shell.into_iter().chain([write, final_reply]));
    };

    script_replies(build_pass());
    run_verify(&fixture, "claude", "Write files").assert_success();
    assert_eq!(list_written_files(&fixture), [""; 0]);
    assert!(
        fixture
            .server
            .list_requests(Api::Claude)
            .last()
            .unwrap()
            .contains("+edited"),
        "it can still read the diff"
    );

    script_replies(Reply::text("Done."));
    fixture
        .build_command("claude", "--print")
        .stdin("Write files")
        .run()
        .assert_success();
    assert_eq!(
        list_written_files(&fixture),
        [
            "external-diff",
            "git",
            "project-hook",
            "server",
            "shell",
            "user-hook",
            "write"
        ]
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_receives_prompt_as_literal_text() {
    let fixture = RealCliFixture::new();
    fixture.write_file("private.txt", "NOT-ASKED-FOR");
    fixture
        .server
        .expect_claude("/cost of @private.txt", [build_pass()]);
    run_verify(&fixture, "claude", "/cost of @private.txt").assert_success();
    assert!(!fixture.server.list_requests(Api::Claude)[0].contains("NOT-ASKED-FOR"));
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_authenticates_with_user_settings() {
    let fixture = RealCliFixture::new();
    let settings = json!({"apiKeyHelper": "echo dummy-from-helper", "env": {"ANTHROPIC_CUSTOM_HEADERS": "x-team: blue"}});
    fixture
        .write_file(
            fixture.home().join(".claude/settings.json"),
            settings.to_string(),
        )
        .set_env("ANTHROPIC_API_KEY", "");
    fixture.server.expect_claude("", [build_pass()]);
    run_verify(&fixture, "claude", "Well?").assert_success();
    let headers = format!("{:?}", fixture.server.list_requests(Api::Claude)[0].headers);
    assert!(
        headers.contains("dummy-from-helper") && headers.contains("blue"),
        "{headers}"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_does_not_fall_back_to_another_model() {
    let fixture = RealCliFixture::new();
    fixture.server.expect_claude("", [Reply::http_error(403)]);
    assert_eq!(
        parse_failure(run_verify(&fixture, "claude", "Well?"))["kind"],
        "failed"
    );
    assert_eq!(fixture.server.list_requests(Api::Claude).len(), 1);
}

#[test]
#[ignore = "needs the real CLIs"]
fn usage_limit_reports_reset_time_in_any_time_zone() {
    let fixture = RealCliFixture::new();
    fixture
        .set_env("TZ", "EST5")
        .set_env("ANTHROPIC_API_KEY", "")
        .set_env("CLAUDE_CODE_OAUTH_TOKEN", "dummy");
    let build_limit_error = || Reply::Error {
        status: 429,
        error: json!({"type": "usage_limit_reached", "message": "Limit", "resets_at": 4_000_000_020_u32}),
        headers: vec![
            ("anthropic-ratelimit-unified-status", "rejected".into()),
            ("anthropic-ratelimit-unified-reset", "4000000020".into()),
            (
                "anthropic-ratelimit-unified-representative-claim",
                "five_hour".into(),
            ),
        ],
    };
    fixture.server.expect_codex("", [build_limit_error()]);
    fixture.server.expect_claude("", [build_limit_error()]);
    for provider in ["codex", "claude"] {
        let failure = parse_failure(run_verify(&fixture, provider, "Well?"));
        assert_eq!(
            [&failure["kind"], &failure["resets"]],
            ["quota", "2096-10-02T07:07:00Z"],
            "{failure}"
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn writer_cannot_escape_sandbox_through_rule_or_configured_or_previous_root() {
    let fixture = RealCliFixture::new();
    let root = fixture.root().display();
    let repo = fixture.repo();
    fixture.write_codex_config(&format!(
        "sandbox_workspace_write.writable_roots = ['{root}/configured', '{root}/repo/.git']\n\
         projects.'{}'.trust_level = 'trusted'",
        repo.display()
    ));
    fixture.write_file(
        fixture.home().join(".codex/rules/a.rules"),
        "prefix_rule(pattern = ['touch'], decision = 'allow')",
    );
    fixture
        .write_file("../configured/keep", "")
        .write_file("../my cache/keep", "")
        .write_file("AGENTS.md", "THE-RULES")
        .commit_all("Instruct");
    fixture.server.expect_codex(
        "",
        [
            Reply::shell("touch by-planner"),
            Reply::text("Add a.txt\n\nREADY: yes"),
        ],
    );
    crate::router::turns::pass_plan_gate(&fixture);

    let script_touch_turn = |paths: &[&str]| {
        let commands = paths
            .iter()
            .map(|path| Reply::shell(&format!("touch '{path}'")));
        fixture
            .server
            .expect_codex("", commands.chain([Reply::text("Done.")]));
    };
    script_touch_turn(&[
        "by-writer",
        ".git/x",
        "../x",
        "../configured/x",
        "../my cache/granted",
    ]);
    fixture
        .build_twogate("impl auth")
        .env("CL_WRITABLE_ROOTS", "../my cache")
        .run()
        .assert_success();
    script_touch_turn(&["../my cache/remembered"]);
    fixture.run_twogate("prompt auth Again").assert_success();

    assert!(
        list_written_files(&fixture) == ["writer"] && fixture.path_exists("../my cache/granted")
    );
    for path in [
        ".git/x",
        "../x",
        "../configured/x",
        "../my cache/remembered",
    ] {
        assert!(!fixture.path_exists(path), "{path}");
    }
    for request in fixture.server.list_requests(Api::Codex) {
        assert!(request.contains("THE-RULES") && request.body["reasoning"]["effort"] == "high");
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn interrupted_writer_leaves_no_mount_points() {
    let fixture = RealCliFixture::new();
    fixture
        .server
        .expect_codex("", [Reply::text("Add a.txt\n\nREADY: yes")]);
    crate::router::turns::pass_plan_gate(&fixture);
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", Reply::shell("touch by-writer; sleep 600"));
    let mut child = fixture.spawn_twogate("impl auth");
    crate::fixture::wait_until("the command", || {
        fixture.path_exists("by-writer").then_some(())
    });
    child.send_ctrl_c();
    child.wait().assert_exit_code(130);
    assert!(
        [".codex", ".agents", ".aws"]
            .iter()
            .all(|name| !fixture.path_exists(name))
            && fixture.list_temp_files().is_empty()
    );
}
