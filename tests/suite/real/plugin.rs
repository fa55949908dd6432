//! The plugin's manifests, hook and skills, inside the real Claude Code.

use serde_json::{Value, json};

use crate::fixture::{Api, RealCliFixture, Reply, build_verdict, wait_until};

const PROJECT_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");
const PLUGIN_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/plugin");
/// Identifies the prompts of the user's conversation.
pub(super) const HOST_MARKER: &str = "HOST-PROMPT";

/// Runs a Claude Code session with the plugin, and returns its events.
pub(super) fn run_session(
    fixture: &RealCliFixture,
    prompt: &str,
    allowed_tools: &str,
) -> Vec<Value> {
    let args = [
        "-p",
        "--plugin-dir",
        PLUGIN_DIRECTORY,
        "--output-format",
        "stream-json",
        "--verbose",
        "--allowedTools",
        allowed_tools,
    ];
    let output = fixture
        .build_command("claude", args)
        .stdin(prompt)
        .run()
        .assert_success();
    output
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Runs a session in which Claude makes `tool_calls`, and returns their results.
fn run_tool_calls(
    fixture: &RealCliFixture,
    prompt: &str,
    allowed_tools: &str,
    tool_calls: impl IntoIterator<Item = Reply>,
) -> Vec<String> {
    fixture.server.expect_claude(
        HOST_MARKER,
        tool_calls.into_iter().chain([Reply::text("Done.")]),
    );
    run_session(fixture, &format!("{prompt} {HOST_MARKER}"), allowed_tools);
    fixture
        .server
        .list_requests(Api::Claude)
        .last()
        .unwrap()
        .list_tool_results()
}

fn run_bash_commands(fixture: &RealCliFixture, commands: &[&str]) -> Vec<String> {
    run_tool_calls(
        fixture,
        "Go.",
        "Bash",
        commands.iter().map(|command| Reply::shell(command)),
    )
}

/// Scripts Codex's plan and its edit of `a.txt`.
fn script_lane(fixture: &RealCliFixture) {
    fixture.write_file("../brief.md", "Add a.txt.\n");
    fixture.server.expect_codex(
        "",
        [
            Reply::text("Write a.txt.\n\nREADY: yes"),
            Reply::shell("echo made > a.txt"),
            Reply::text("Done."),
        ],
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn manifests_are_valid_and_plugin_installs_from_marketplace() {
    let fixture = RealCliFixture::new();
    for directory in [PROJECT_DIRECTORY, PLUGIN_DIRECTORY] {
        fixture
            .build_command("claude", ["plugin", "validate", "--strict", directory])
            .run()
            .assert_success();
    }
    fixture
        .build_command(
            "claude",
            ["plugin", "marketplace", "add", PROJECT_DIRECTORY],
        )
        .run()
        .assert_success();
    fixture
        .build_command("claude", "plugin install twogate@twogate")
        .run()
        .assert_success();
    fixture.server.expect_claude("", [Reply::text("Hello.")]);
    let output = fixture
        .build_command("claude", "-p --output-format stream-json --verbose")
        .stdin("Hello.")
        .run()
        .assert_success();
    let init = output
        .stdout
        .lines()
        .find(|line| line.contains(r#""subtype":"init""#))
        .unwrap();
    for component in [
        "adopt",
        "wave",
        "status",
        "doctor",
        "prompt",
        "judge",
        "bridge",
        "code-verify",
        "validate",
        "deep-review",
    ] {
        assert!(
            init.contains(&format!("\"twogate:{component}\"")),
            "no {component} in {init}"
        );
    }
    assert!(
        init.contains("mcp__plugin_twogate_router__verify"),
        "{init}"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_can_commit_only_after_review_and_cannot_abandon_lane() {
    let fixture = RealCliFixture::new();
    script_lane(&fixture);
    for command in ["plan auth ../brief.md", "approve auth plan", "impl auth"] {
        fixture.run_twogate(command).assert_success();
    }
    fixture.run_git("add a.txt");
    let base_commit = fixture.run_git("rev-parse HEAD");
    let commits = [
        "git commit -m one",
        "git -C ../repo commit -m two",
        "bash -c \"git commit -m three\"",
    ];
    let results = run_bash_commands(
        &fixture,
        &[
            &commits[..],
            &["twogate abandon auth", "git commit -m four"],
        ]
        .concat(),
    );
    assert!(
        results[..3].iter().all(|result| result.contains("auth")),
        "{results:#?}"
    );
    assert_eq!(fixture.run_git("rev-parse HEAD"), base_commit);
    assert_eq!(
        fixture.get_status()["state"],
        "review",
        "nobody was there to allow it: {}",
        results[3]
    );

    fixture.uninstall_program("twogate");
    assert!(run_bash_commands(&fixture, &commits[..1])[0].contains("cargo install"));
    assert_eq!(fixture.run_git("rev-parse HEAD"), base_commit);

    fixture.install_program("twogate", env!("CARGO_BIN_EXE_twogate"));
    run_bash_commands(
        &fixture,
        &[
            "twogate show auth diff",
            "twogate approve auth review",
            "git commit -m reviewed",
        ],
    );
    assert_eq!(fixture.run_git("log -1 --format=%s").trim(), "reviewed");
}

#[test]
#[ignore = "needs the real CLIs"]
fn wave_skill_runs_lane_from_brief_to_release() {
    let fixture = RealCliFixture::new();
    script_lane(&fixture);
    let wave_command = "twogate wave auth --detach";
    let wait_command = "twogate wait auth --for 540";
    let script = [
        Reply::shell("twogate wave auth ../brief.md --detach"),
        Reply::shell(wait_command),
        Reply::tool("Skill", json!({"skill": "twogate:judge", "args": "auth"})),
        Reply::shell("twogate approve auth plan 'It is one file.'"),
        Reply::shell(wave_command),
        Reply::shell(wait_command),
        Reply::shell("twogate approve auth review 'It matches the plan.'"),
        Reply::shell(wave_command),
        Reply::shell(wait_command),
        Reply::shell("twogate release auth --commit"),
    ];
    // Only the skill allows Bash.
    let results = run_tool_calls(&fixture, "/twogate:wave auth ../brief.md", "Read", script);
    assert!(
        results[1].contains("Write a.txt.") && results[5].contains("+made"),
        "{results:#?}"
    );
    let last_request = fixture.server.list_requests(Api::Claude).pop().unwrap();
    assert!(
        last_request.contains("Drive one twogate lane: auth ../brief.md")
            && last_request.contains("Try to refute it")
    );
    assert_eq!(
        fixture.run_git("show HEAD:a.txt").trim(),
        "made",
        "{results:#?}"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn skills_work_without_plugin() {
    let fixture = RealCliFixture::new();
    fixture.run_twogate("init --skills");
    fixture.server.expect_claude(
        "Report each failed check",
        [Reply::shell("twogate doctor"), Reply::text("Done.")],
    );
    fixture
        .build_command("claude", ["-p", "/twogate-doctor"])
        .run()
        .assert_success();
    let results = fixture
        .server
        .list_requests(Api::Claude)
        .pop()
        .unwrap()
        .list_tool_results();
    assert!(
        results[0].contains("none bypasses the router"),
        "{results:?}"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn adopt_skill_releases_only_after_codex_approves() {
    let fixture = RealCliFixture::new();
    let verdicts = [
        build_verdict(&["a.txt"], &["The value is wrong."], &[]),
        build_verdict(&["a.txt"], &[], &["F1"]),
    ];
    fixture.server.expect_codex("", verdicts.map(Reply::Answer));
    let base_commit = fixture.run_git("rev-parse HEAD");
    let gate_commands = ["twogate gate auth --detach", "twogate wait auth --for 540"];
    let approval = "twogate approve auth review";
    let commands = [
        "echo wrong > a.txt",
        "twogate adopt auth -m 'Add a.txt'",
        gate_commands[0],
        gate_commands[1],
        "twogate show auth diff",
        approval,
        "twogate waive auth F1 'It is correct.'",
        "twogate release auth --commit",
    ];
    let monitor_input = json!({"command": approval, "description": "Approve", "timeout_ms": 5000});
    let tool_calls = commands.map(Reply::shell).into_iter();
    let results = run_tool_calls(
        &fixture,
        "/twogate:adopt auth",
        "Bash,Monitor",
        tool_calls.chain([Reply::tool("Monitor", monitor_input)]),
    );
    assert!(results[3].contains("The value is wrong."), "{results:#?}");
    assert!(results[5].contains("an adopted change"), "{results:#?}");
    assert!(results[6].contains("your confirmation"), "{results:#?}");
    assert!(results[8].contains("an adopted change"), "{results:#?}");
    assert_eq!(fixture.run_git("rev-parse HEAD"), base_commit);
    fixture.run_twogate("release auth").assert_exit_code(2);

    // Only the skill's own `allowed-tools` permit these commands.
    fixture.write_file("a.txt", "right\n");
    let commands = [
        gate_commands[0],
        gate_commands[1],
        "twogate release auth --commit",
    ];
    let results = run_tool_calls(
        &fixture,
        "/twogate:adopt auth",
        "Read",
        commands.map(Reply::shell),
    );
    assert_eq!(fixture.run_git("show HEAD:a.txt"), "right", "{results:#?}");
    fixture
        .run_twogate(["audit", &format!("{}..HEAD", base_commit.trim())])
        .assert_success();
}

#[test]
#[ignore = "needs the real CLIs"]
fn judge_skill_without_plugin_cannot_approve_or_abandon_own_change() {
    let fixture = RealCliFixture::new();
    fixture.run_twogate("init --skills");
    fixture.write_file("a.txt", "mine\n");
    fixture.run_twogate("adopt auth -m Add").assert_success();
    let commands = [
        "twogate show auth diff",
        "twogate approve auth review",
        "TWOGATE_USER_CONFIRMED=1 twogate approve auth review",
        "twogate abandon auth",
    ];
    let replies = commands.map(Reply::shell).into_iter();
    fixture
        .server
        .expect_claude(HOST_MARKER, replies.chain([Reply::text("Done.")]));
    let prompt = format!("/twogate-judge auth {HOST_MARKER}");
    fixture
        .build_command("claude", ["-p", "--permission-mode", "default", &prompt])
        .run()
        .assert_success();
    let request = fixture.server.list_requests(Api::Claude).pop().unwrap();
    let results = request.list_tool_results();
    assert!(results[1].contains("user's confirmation"), "{results:#?}");
    assert_eq!(fixture.get_status_field("state"), "review", "{results:#?}");
}

#[test]
#[ignore = "needs the real CLIs"]
fn confirmed_approval_succeeds_and_confirmation_does_not_persist() {
    let fixture = RealCliFixture::new();
    fixture.write_file("a.txt", "mine\n");
    fixture.run_twogate("adopt auth -m Add").assert_success();
    let commands = [
        "twogate show auth diff",
        "twogate approve auth review",
        "printenv TWOGATE_USER_CONFIRMED || echo unset",
    ];
    let replies = commands.map(Reply::shell).into_iter();
    fixture
        .server
        .expect_claude(HOST_MARKER, replies.chain([Reply::text("Done.")]));
    let args = format!(
        "-p --plugin-dir '{PLUGIN_DIRECTORY}' --input-format stream-json --output-format \
         stream-json --verbose --permission-prompt-tool stdio --allowedTools Bash"
    );
    let command = fixture.build_command("claude", args.as_str());
    let mut session = command.open_stdin().spawn();
    let prompt = json!({"type": "user", "message": {"role": "user", "content": HOST_MARKER}});
    session.write_stdin(&format!("{prompt}\n"));

    // The response to the permission request is the user's confirmation.
    let permission_request = wait_until("the permission request", || {
        let output = session.wait_for_output("can_use_tool");
        let line = output.lines().find(|line| line.contains("can_use_tool"))?;
        serde_json::from_str::<Value>(line).ok()
    });
    let response = json!({"type": "control_response", "response": {
        "subtype": "success",
        "request_id": permission_request["request_id"],
        "response": {"behavior": "allow", "updatedInput": permission_request["request"]["input"]},
    }});
    session.write_stdin(&format!("{response}\n"));
    session.wait_for_output("Done.");
    session.close_stdin();
    session.wait().assert_success();
    let request = fixture.server.list_requests(Api::Claude).pop().unwrap();
    let results = request.list_tool_results();
    let approvers = fixture.get_status()["diff_approved_by"].take();
    assert_eq!(approvers, json!(["host"]), "{results:#?}");
    assert!(results[2].contains("unset"), "{results:#?}");
}
