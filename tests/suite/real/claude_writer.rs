//! Lanes that the real Claude Code writes, and lanes with only one of the real CLIs.

use serde_json::{Value, json};

use crate::fixture::{
    Api, RealCliFixture, Reply, Signal, build_verdict, kill_process_by_id, run_with_claude_writer,
    wait_until,
};

/// Creates a fixture in which Claude writes.
pub(super) fn create_fixture() -> RealCliFixture {
    run_with_claude_writer(RealCliFixture::new)
}

fn expect_replies(fixture: &RealCliFixture, provider: &str, marker: &str, replies: Vec<Reply>) {
    if provider == "codex" {
        fixture.server.expect_codex(marker, replies)
    } else {
        fixture.server.expect_claude(marker, replies)
    };
}

/// Plans and approves the lane. Claude's later turns match the marker `You are planning` too.
pub(super) fn approve_plan(fixture: &RealCliFixture) {
    let plan = Reply::text("Write a.txt.\n\nREADY: yes");
    fixture.server.expect_claude("You are planning", [plan]);
    fixture.run_twogate("plan auth -m Brief").assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
}

/// Runs a lane with a check that fails once, commits it, and audits the commit.
fn run_lane_to_audit(fixture: &RealCliFixture, writer: &str, reviewer: &str) {
    let check = "[[check]]\nname = 'unit'\nrun = '! grep -s broken a.txt'\n";
    let base = fixture
        .write_file("twogate.toml", check)
        .write_file("AGENTS.md", "Write politely.\n")
        .commit_all("Add a check");
    for (marker, paths) in [
        ("Judge the plan", &[][..]),
        ("Judge the change", &["a.txt"]),
    ] {
        let verdict = Reply::Answer(build_verdict(paths, &[], &[]));
        expect_replies(fixture, reviewer, marker, vec![verdict]);
    }
    let turns = vec![
        Reply::text("Write a.txt.\n\nREADY: yes"),
        Reply::shell("echo broken > a.txt"),
        Reply::text("Done."),
        Reply::shell("echo polite > a.txt"),
        Reply::text("Done."),
    ];
    expect_replies(fixture, writer, "", turns);
    fixture.run_twogate("doctor").assert_success();
    fixture
        .run_twogate("run auth -m 'Add a.txt'")
        .assert_success();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture
        .run_twogate(["audit", &format!("{base}..HEAD")])
        .assert_success();
    assert_eq!(fixture.list_committed_paths(), ["a.txt"]);
    assert_eq!(fixture.read_file("a.txt"), "polite\n");
    let entries = fixture.run_shell("ls -A").stdout;
    assert_eq!(entries, ".git\nAGENTS.md\nREADME.md\na.txt\ntwogate.toml\n");
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_writes_on_one_thread_and_codex_judges_until_audit_passes() {
    let fixture = create_fixture();
    run_lane_to_audit(&fixture, "claude", "codex");
    let requests = fixture.server.list_requests(Api::Claude);
    let last_request = requests.last().unwrap();
    assert!(last_request.get_prompt().contains("You are planning"));
    assert!(last_request.contains("echo broken") && last_request.contains("Write politely."));
    for request in &requests {
        assert_eq!(request.body["tools"], requests[0].body["tools"]);
    }
    let usage = fixture.get_status()["usage"].take();
    let rows = usage.as_array().unwrap().iter();
    let rows: Vec<_> = rows.filter(|row| row["provider"] == "claude").collect();
    let inputs: Value = rows
        .iter()
        .map(|row| row["tokens"]["input"].clone())
        .collect();
    assert_eq!(inputs, json!([100, 200, 200]));
    assert!(rows[1]["cost"].is_f64());
    assert_eq!(rows[1]["cost"], rows[2]["cost"]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn lane_passes_audit_with_only_claude_installed() {
    let fixture = create_fixture();
    fixture.uninstall_program("codex");
    fixture.uninstall_program("node");
    fixture.set_env("CL_PROVIDER", "claude");
    run_lane_to_audit(&fixture, "claude", "claude");
}

#[test]
#[ignore = "needs the real CLIs"]
fn lane_passes_audit_with_only_codex_installed() {
    let fixture = RealCliFixture::new();
    fixture.uninstall_program("claude");
    fixture.set_env("CL_PROVIDER", "codex");
    run_lane_to_audit(&fixture, "codex", "codex");
}

#[test]
#[ignore = "needs the real CLIs"]
fn deleted_session_is_reported_as_lost_thread() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    fixture.remove_path(fixture.home().join(".claude/projects"));
    fixture
        .run_twogate("impl auth")
        .assert_exit_code(4)
        .assert_stderr_contains("No conversation found")
        .assert_stderr_contains("new thread");
}

#[test]
#[ignore = "needs the real CLIs"]
fn usage_limit_fails_turn_and_same_thread_continues() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    let limit = Reply::Error {
        status: 429,
        error: json!({"type": "rate_limit_error", "message": "Rate limit reached"}),
        headers: Vec::new(),
    };
    let replies = [
        limit,
        Reply::shell("echo one > a.txt"),
        Reply::text("Done."),
    ];
    fixture.server.expect_claude("You are planning", replies);
    let output = fixture.run_twogate("impl auth --json").assert_exit_code(4);
    assert_eq!(output.parse_json()["error"]["failures"][0]["kind"], "quota");
    fixture.run_twogate("impl auth").assert_success();
    assert_eq!(fixture.list_diff_paths(), ["a.txt"]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn sigkill_during_command_leaves_one_writer_and_no_mount_point() {
    let fixture = create_fixture();
    fixture.write_file(".git/info/exclude", ".mcp.json\n.claude/\n");
    fixture.run_git("config include.path ../local.gitconfig");
    approve_plan(&fixture);
    let write_loop = "while :; do echo first >> a.txt; sleep 0.05; done";
    let replies = [
        Reply::shell(write_loop),
        Reply::shell("echo second > a.txt; sleep 0.5"),
        Reply::text("Done."),
    ];
    fixture.server.expect_claude("You are planning", replies);
    let mut writer = fixture.spawn_twogate("impl auth");
    wait_until("the command to start", || {
        fixture.path_exists("a.txt").then_some(())
    });
    let children = fixture.run_shell(&format!("ps -o pid= --ppid {}", writer.pid()));
    let claude_pid = children.stdout.trim().parse().unwrap();
    writer.send_signal(Signal::KILL);
    writer.wait();

    // Claude Code outlives twogate, and holds the lock.
    let next_writer = fixture.spawn_until_blocked("impl auth");
    assert!(fixture.path_exists(".mcp.json"));
    kill_process_by_id(claude_pid);
    next_writer.wait().assert_success();
    assert_eq!(fixture.read_file("a.txt"), "second\n");
    assert_eq!(fixture.list_diff_paths(), ["a.txt"]);
    assert_eq!(
        fixture.run_shell("ls -A").stdout,
        ".git\nREADME.md\na.txt\n"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn compacted_turn_succeeds_and_counts_every_request() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    let large_reply = Reply::shell("echo one > a.txt").with_input_tokens(990_000);
    fixture
        .server
        .expect_claude("You are planning", [large_reply])
        .expect_repeatedly(Api::Claude, "", Reply::text("<summary>Done.</summary>"));
    fixture.run_twogate("impl auth").assert_success();
    // The plan, the command, the compaction and the response.
    assert_eq!(fixture.server.list_requests(Api::Claude).len(), 4);
    assert_eq!(fixture.get_status()["usage"][1]["tokens"]["input"], 990_200);
}

#[test]
#[ignore = "needs the real CLIs"]
fn denied_edits_are_reported_and_lane_continues_after_manual_edit() {
    let fixture = create_fixture();
    approve_plan(&fixture);
    let paths = [
        ".npmrc",
        ".pre-commit-config.yaml",
        ".vscode/settings.json",
        ".husky/pre-commit",
    ];
    let mut replies: Vec<_> = [".git/description2"]
        .iter()
        .chain(&paths)
        .map(|path| {
            Reply::tool(
                "Write",
                json!({"file_path": fixture.path(path), "content": "x"}),
            )
        })
        .collect();
    replies.push(Reply::text("I could not edit them."));
    fixture.server.expect_claude("You are planning", replies);
    fixture
        .run_twogate("run auth")
        .assert_exit_code(3)
        .assert_stderr_contains(&format!("edit of {}; if", paths.join(", ")));

    fixture.write_file(".pre-commit-config.yaml", "repos: []\n");
    let verdict = Reply::Answer(build_verdict(&[".pre-commit-config.yaml"], &[], &[]));
    fixture.server.expect_codex("Judge the change", [verdict]);
    fixture.run_twogate("run auth").assert_success();
}
