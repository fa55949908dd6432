//! The plugin's hook when twogate cannot run, and the MCP server.

mod mcp;

use serde_json::json;

use crate::fixture::Fixture;

/// Runs the plugin's hook on `command` in `cwd`. Returns the denial reason, or `None` if allowed.
fn get_denial_reason(fixture: &Fixture, cwd: &str, command: &str) -> Option<String> {
    let input = json!({"cwd": fixture.path(cwd), "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command, "description": "git push"}});
    let hook = fixture.build_command(
        "sh",
        [concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/plugin/hooks/guard.sh"
        )],
    );
    let output = hook
        .current_dir("..")
        .stdin(input.to_string())
        .run()
        .assert_success();
    if output.stdout.is_empty() {
        return None;
    }
    let decision = &output.parse_json()["hookSpecificOutput"];
    assert_eq!(decision["permissionDecision"], "deny");
    Some(decision["permissionDecisionReason"].to_string())
}

#[test]
fn hook_without_twogate_denies_only_publication_in_repository_with_lanes() {
    let fixture = Fixture::new();
    fixture.uninstall_program("twogate");
    fixture.write_file(".git/twogate/objects/left-by-validate", "");
    assert_eq!(get_denial_reason(&fixture, ".", "git commit -m x"), None);

    fixture.write_file(".git/twogate/lanes/auth/journal.jsonl", "");
    fixture.run_git(["worktree", "add", "-qd", "../a tree"]);
    for (cwd, command) in [
        (".", "git commit -m x"),
        (".", "bash -c \"git push\""),
        ("../a tree", "true\n/usr/bin/git \\\n  tag v1"),
        ("../home", "git -C ../repo merge topic"),
        ("../home", "cd \"../a tree\" && git commit"),
    ] {
        assert!(
            get_denial_reason(&fixture, cwd, command)
                .is_some_and(|reason| reason.contains("cargo install")),
            "{command}"
        );
    }
    for (cwd, command) in [
        (".", "git status"),
        (".", "cargo test"),
        ("../home", "git commit"),
    ] {
        assert_eq!(get_denial_reason(&fixture, cwd, command), None, "{command}");
    }

    fixture.write_script("../bin/twogate", "echo '{\"half'; exit 101");
    assert!(
        get_denial_reason(&fixture, ".", "git push").is_some()
            && get_denial_reason(&fixture, ".", "twogate abandon auth").is_some()
    );
    fixture.set_env("CL_GIT_GUARD", "0");
    assert_eq!(get_denial_reason(&fixture, ".", "git push"), None);
}
