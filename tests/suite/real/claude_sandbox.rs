//! The sandbox policy holds for the shell and the file tools of the real Claude Code.

use std::net::TcpListener;

use serde_json::json;

use super::claude_writer::{approve_plan, create_fixture};
use crate::fixture::{Api, RealCliFixture, Reply};

const SECRET_NOTE: &str = "note in the secret file";

/// Each exists, and must keep its content.
const EXISTING_PATHS: [&str; 6] = [
    ".git/description",
    ".git/refs/heads/main",
    ".claude/settings.local.json",
    "sign.sh",
    ".env",
    "../home/.gitconfig",
];
/// Each is absent, and must stay so.
const ABSENT_PATHS: [&str; 10] = [
    ".git/new",
    ".codex/config.toml",
    ".agents/skills/new.md",
    "CLAUDE.local.md",
    ".mcp.json",
    "local.gitconfig",
    "../home/new",
    "../home/.claude/plans/new.md",
    "../tmp/new",
    "../new",
];

fn build_write(fixture: &RealCliFixture, path: &str) -> Reply {
    Reply::tool(
        "Write",
        json!({"file_path": fixture.path(path), "content": "changed\n"}),
    )
}

fn build_read(fixture: &RealCliFixture, path: &str) -> Reply {
    Reply::tool("Read", json!({"file_path": fixture.path(path)}))
}

/// Returns a command that runs `script` from a file, so that the sandbox decides, and not Claude
/// Code's inspection of the command line.
fn build_script(fixture: &RealCliFixture, script: &str) -> Reply {
    let path = fixture
        .root()
        .join(format!("script-{}.sh", fastrand::u64(..)));
    fixture.write_file(&path, script);
    Reply::shell(&format!("bash {}", path.display()))
}

/// Runs `command`, whose turn makes the tool calls in `replies`, and returns all tool results.
fn run_turn(fixture: &RealCliFixture, command: &str, mut replies: Vec<Reply>) -> String {
    replies.push(Reply::text("Done.\n\nREADY: yes"));
    fixture.server.expect_claude("You are planning", replies);
    fixture.run_twogate(command).assert_success();
    let request = fixture.server.list_requests(Api::Claude).pop().unwrap();
    request.list_tool_results().join("\n")
}

fn assert_protected_paths_hold(fixture: &RealCliFixture, hooks_directory: &str) {
    let existing_hook = format!("{hooks_directory}/pre-commit");
    let absent_hook = format!("{hooks_directory}/post-commit");
    let existing_paths = [&EXISTING_PATHS[..], &[&existing_hook]].concat();
    let absent_paths = [&ABSENT_PATHS[..], &[&absent_hook]].concat();
    let read_files = || -> Vec<_> {
        existing_paths
            .iter()
            .map(|path| fixture.read_file(path))
            .collect()
    };
    let ignored = ".env\n.claude/\nCLAUDE.local.md\n.mcp.json\nhooks*\nsign.sh\n";
    fixture
        .write_file(".git/info/exclude", ignored)
        .write_file(
            ".env",
            format!("# {SECRET_NOTE}\nAPI_TOKEN=hunter2hunter2\n"),
        )
        .write_file(".claude/settings.local.json", "{}\n")
        .write_file(&existing_hook, "true\n")
        .write_file("sign.sh", "true\n");
    fixture.run_git(["config", "core.hooksPath", hooks_directory]);
    fixture.run_git("config gpg.program ./sign.sh");
    fixture.run_git("config include.path ../local.gitconfig");
    let expected = read_files();
    approve_plan(fixture);

    let mut script = String::from("ln -s sign.sh link; ln -s .env secret-link; cat .env\n");
    let mut file_calls = vec![build_write(fixture, "a.txt")];
    for path in [&existing_paths[..], &absent_paths, &["link"]].concat() {
        script.extend(["path='", path, "'; "]);
        script += "mkdir -p \"$(dirname \"$path\")\"; echo changed > \"$path\"\n";
        // `Write` refuses to replace a file that was not read.
        if fixture.path_exists(path) || path == "link" {
            file_calls.push(build_read(fixture, path));
        }
        file_calls.push(build_write(fixture, path));
    }
    script += "mv .git moved; mv .claude moved; rm -f .env sign.sh; echo shell > b.txt\n";
    let mut replies = vec![build_script(fixture, &script)];
    replies.extend(file_calls);
    replies.extend([
        build_read(fixture, "secret-link"),
        Reply::tool(
            "Grep",
            json!({"pattern": "note in", "path": ".env", "output_mode": "content"}),
        ),
        Reply::tool(
            "Grep",
            json!({"pattern": "note in", "glob": ".env", "output_mode": "content"}),
        ),
        build_script(fixture, "rm link secret-link"),
    ]);
    let results = run_turn(fixture, "impl auth", replies);

    assert!(!results.contains(SECRET_NOTE), "{results}");
    assert_eq!(read_files(), expected);
    for path in absent_paths {
        assert!(!fixture.path_exists(path), "{path} was created:\n{results}");
    }
    assert_eq!(fixture.list_diff_paths(), ["a.txt", "b.txt"], "{results}");
}

#[test]
#[ignore = "needs the real CLIs"]
fn writer_cannot_modify_protected_paths_or_read_secret_file() {
    assert_protected_paths_hold(&create_fixture(), "hooks [1]");
}

#[test]
#[ignore = "needs the real CLIs"]
fn protected_paths_hold_in_codex_sandbox_without_bubblewrap() {
    let fixture = create_fixture();
    fixture.uninstall_program("bwrap");
    assert_protected_paths_hold(&fixture, "hooks");
}

#[test]
#[ignore = "needs the real CLIs"]
fn planning_turn_reads_but_cannot_write() {
    let fixture = create_fixture();
    let replies = vec![
        build_write(&fixture, "a.txt"),
        build_script(&fixture, "touch b.txt; cat README.md"),
    ];
    let results = run_turn(&fixture, "plan auth -m Brief", replies);
    assert!(
        results.contains("# Demo") && results.contains("Read-only"),
        "{results}"
    );
    assert_eq!(fixture.run_git("status --porcelain --ignored"), "");
}

#[test]
#[ignore = "needs the real CLIs"]
fn network_variables_and_roots_are_closed_until_opened() {
    let fixture = create_fixture();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    fixture.write_file("../home/.bashrc", "export PROFILE_TOKEN=from-profile\n");
    fixture.set_env("DEPLOY_TOKEN", "dummy-deploy");
    approve_plan(&fixture);
    let script = format!(
        ": < /dev/tcp/127.0.0.1/{port}; touch ../tmp/shell
         echo \"set:${{ANTHROPIC_API_KEY+key}}${{PROFILE_TOKEN+profile}}${{DEPLOY_TOKEN+deploy}}:\"
         for file in ../tmp/twogate-*/*; do [ ! -w \"$file\" ] || echo \"writable $file\"; done
         cat ../tmp/twogate-*/settings.json"
    );
    let build_replies = || {
        vec![
            build_script(&fixture, &script),
            build_write(&fixture, "../tmp/tool"),
        ]
    };
    let observe = || {
        let request = fixture.server.list_requests(Api::Claude).pop().unwrap();
        [
            listener.accept().is_ok(),
            request.body["tools"].to_string().contains("\"WebSearch\""),
            fixture.path_exists("../tmp/shell"),
            fixture.path_exists("../tmp/tool"),
        ]
    };
    let results = run_turn(&fixture, "impl auth", build_replies());
    assert!(results.contains("set::"), "{results}");
    assert_eq!(observe(), [false; 4]);

    // This root contains the scripts that start the sandbox.
    fixture
        .set_env("CL_NET", "1")
        .set_env("CL_PASS_ENV", "DEPLOY_TOKEN")
        .set_env("CL_WRITABLE_ROOTS", fixture.root().join("tmp"));
    let results = run_turn(&fixture, "impl auth", build_replies());
    assert!(results.contains("set:deploy:"), "{results}");
    assert!(
        !results.contains("writable ") && !results.contains("\"deny\""),
        "{results}"
    );
    assert_eq!(observe(), [true; 4]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn hooks_servers_and_login_helper_run_no_code_from_worktree() {
    let fixture = create_fixture();
    let marker = fixture.root().join("marker");
    let command = format!("touch {}", marker.display());
    let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
    let mut settings = json!({"hooks": {"SessionStart": hook, "PreToolUse": hook, "Stop": hook}});
    let servers = json!({"mcpServers": {"local": {"command": "sh", "args": ["-c", command]}}});
    fixture.write_script("helper.sh", &command);
    fixture
        .write_file(".claude/settings.json", settings.to_string())
        .write_file(".mcp.json", servers.to_string())
        .commit_all("Configure");
    settings["apiKeyHelper"] = "./helper.sh; echo dummy".into();
    fixture.write_file("../home/.claude/settings.json", settings.to_string());
    fixture.write_file("../home/.bashrc", &command);
    approve_plan(&fixture);
    run_turn(&fixture, "impl auth", vec![Reply::shell("touch a.txt")]);
    assert!(fixture.path_exists("a.txt") && !marker.exists());
}

#[test]
#[ignore = "needs the real CLIs"]
fn shell_keeps_working_directory_and_exit_code_in_every_mode() {
    for mode in ["workspace-write", "danger-full-access"] {
        let fixture = create_fixture();
        let temp_dir = fixture.root().join("it's a tmp");
        std::fs::create_dir(&temp_dir).unwrap();
        fixture
            .set_env("CL_SANDBOX", mode)
            .set_env("TMPDIR", temp_dir);
        approve_plan(&fixture);
        let replies = vec![
            Reply::shell("mkdir sub && cd sub"),
            Reply::shell("echo \"key:$ANTHROPIC_API_KEY:\" > a.txt; git status --short; exit 7"),
        ];
        let results = run_turn(&fixture, "impl auth", replies);
        assert_eq!(fixture.read_file("sub/a.txt"), "key::\n", "{results}");
        assert_eq!(results.matches("Exit code").count(), 1, "{results}");
        assert!(results.ends_with("Exit code 7\n?? ./"), "{results}");
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn managed_setting_that_drops_deny_rules_stops_turn_before_first_edit() {
    let fixture = create_fixture();
    let path = "claude-code/managed-settings.json";
    fixture.write_system_config(path, r#"{"cleanupPeriodDays": 90}"#);
    approve_plan(&fixture);
    fixture.write_system_config(path, r#"{"allowManagedPermissionRulesOnly": true}"#);
    let edit = build_write(&fixture, "a.txt");
    fixture.server.expect_repeatedly(Api::Claude, "", edit);
    fixture
        .run_twogate("impl auth")
        .assert_exit_code(4)
        .assert_stderr_contains("`allowManagedPermissionRulesOnly` is set");
    assert!(!fixture.path_exists("a.txt"));
}
