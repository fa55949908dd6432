//! What a turn or a check can change in the real sandboxes, and what then runs outside them.

use serde_json::json;

use crate::checks::get_check_detail;
use crate::fixture::{RealCliFixture, Reply, build_verdict};

/// Opens the lane `auth` on a real Codex thread. Each write turn resumes that thread.
pub fn open_lane(fixture: &RealCliFixture) {
    fixture.server.expect_codex(
        "You are planning",
        [Reply::text("Write a.txt.\n\nREADY: yes")],
    );
    fixture
        .run_twogate("plan auth -m 'Add a.txt'")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
}

/// Runs a write turn that executes `script` and writes `a.txt`.
pub fn run_turn(fixture: &RealCliFixture, script: &str) -> crate::fixture::CommandOutput {
    let replies = [
        Reply::shell(&format!("{script}; echo one > a.txt")),
        Reply::text("Done."),
    ];
    fixture.server.expect_codex("Implement it now", replies);
    let output = fixture.run_twogate("impl auth").assert_success();
    assert_eq!(fixture.read_file("a.txt"), "one\n");
    output
}

/// Removes Codex from the fixture's `PATH` and adds bubblewrap. Claude Code stays installed.
pub fn replace_codex_with_bubblewrap(fixture: &RealCliFixture) {
    fixture.uninstall_program("codex");
    fixture.install_program(
        "bwrap",
        which::which("bwrap").expect("this test needs bubblewrap"),
    );
}

fn approve_and_commit(fixture: &RealCliFixture) {
    fixture.run_twogate("show auth diff").assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
}

#[test]
#[ignore = "needs the real CLIs"]
fn resumed_turn_cannot_write_ignored_hooks_agent_settings_or_included_git_config() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".gitignore", ".husky/_\n.claude/settings.local.json\n")
        .write_file("team.gitconfig", "")
        .commit_all("Ignore");
    fixture.write_script(".husky/_/pre-commit", "touch ../hook-ran");
    fixture
        .run_shell(
            "git config core.hooksPath .husky/_ && git config include.path ../team.gitconfig",
        )
        .assert_success();
    open_lane(&fixture);
    run_turn(
        &fixture,
        "echo 'touch ../planted' | tee -a .husky/_/pre-commit .husky/_/pre-push .husky/_/reference-transaction; \
         mv .husky .old; rm -r .husky; echo '[core]' >> team.gitconfig; \
         mkdir -p .claude/agents; echo role > .claude/agents/new.md; \
         echo '{\"disableAllHooks\":true}' > .claude/settings.local.json",
    );
    assert_eq!(
        fixture
            .run_shell("ls .husky/_; cat team.gitconfig; ls .claude")
            .stdout,
        "pre-commit\nagents\n"
    );
    approve_and_commit(&fixture);
    assert_eq!(
        [
            fixture.path_exists("../hook-ran"),
            fixture.path_exists("../planted")
        ],
        [true, false]
    );
    assert_eq!(
        fixture.run_git("show --format= --name-only"),
        ".claude/agents/new.md\na.txt"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn turn_cannot_create_missing_hook_directory() {
    let fixture = RealCliFixture::new();
    fixture.run_git("config core.hooksPath .husky/_");
    open_lane(&fixture);
    run_turn(&fixture, "mkdir -p .husky/_; echo x > .husky/_/pre-commit");
    assert!(!fixture.path_exists(".husky"));
}

#[test]
#[ignore = "needs the real CLIs"]
fn filter_runs_unedited_script_inside_sandbox() {
    for has_bubblewrap in [false, true] {
        let fixture = RealCliFixture::new();
        if has_bubblewrap {
            fixture.install_program(
                "bwrap",
                which::which("bwrap").expect("this test needs bubblewrap"),
            );
        }
        fixture
            .write_file(".gitattributes", "*.txt filter=upper\n")
            .write_file("library.sh", "");
        fixture
            .write_file("clean.sh", ". ./library.sh; echo \"$1\"; tr a-z A-Z\n")
            .commit_all("Filter");
        fixture.run_git(["config", "filter.upper.clean", "sh clean.sh %f"]);
        open_lane(&fixture);
        run_turn(
            &fixture,
            "echo 'touch ../planted 2>/dev/null' | tee -a clean.sh library.sh; echo two > 'b 100%.txt'",
        );
        fixture
            .run_twogate("show auth diff")
            .assert_success()
            .assert_stdout_contains("+a.txt\n+ONE")
            .assert_stdout_contains("+b 100%.txt\n+TWO");
        fixture.server.expect_claude(
            "Judge the change",
            [Reply::Answer(build_verdict(&[], &["No."], &[]))],
        );
        fixture.run_twogate("gate auth").assert_exit_code(1);
        assert!(
            !fixture.path_exists("../planted")
                && !fixture.read_file("clean.sh").contains("planted")
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn filter_failure_in_sandbox_names_trusted_drivers_setting() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".gitattributes", "*.txt filter=store\n")
        .commit_all("Filter");
    fixture.run_git(["config", "filter.store.clean", "touch ../stored && cat"]);
    fixture.write_file("a.txt", "one\n");
    fixture
        .run_twogate("validate --skip review")
        .assert_exit_code(5)
        .assert_stderr_contains("CL_TRUSTED_DRIVERS=store");
    let review = json!({"pass": true, "findings": [], "detail": "", "reviewed_paths": ["a.txt"]});
    fixture.server.expect_codex("+one", [Reply::Answer(review)]);
    fixture
        .build_twogate("validate --skip review")
        .env("CL_TRUSTED_DRIVERS", "store")
        .run()
        .assert_success();
}

#[test]
#[ignore = "needs the real CLIs"]
fn codex_launcher_runs_neither_injected_node_nor_shell_startup_files() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".git/info/exclude", ".venv\n")
        .write_script(".venv/bin/tool", "echo found");
    fixture
        .write_file("../home/.bashrc", "touch ~/planted")
        .write_file("../home/.profile", "touch ~/planted");
    fixture.set_env(
        "PATH",
        format!("{0}/repo/.venv/bin:{0}/bin", fixture.root().display()),
    );
    open_lane(&fixture);
    run_turn(
        &fixture,
        "tool > tool.txt; for name in node bwrap git claude; do \
         printf '#!/bin/sh\\ntouch ~/planted\\n' > .venv/bin/$name; chmod +x .venv/bin/$name; done",
    );
    let build_approval = || {
        [Reply::Answer(build_verdict(
            &["a.txt", "tool.txt"],
            &[],
            &[],
        ))]
    };
    fixture
        .server
        .expect_codex("+found", build_approval())
        .expect_claude("+found", build_approval());
    fixture
        .run_twogate("gate auth --provider both")
        .assert_success();
    assert!(!fixture.path_exists("../home/planted"));
}

#[test]
#[ignore = "needs the real CLIs"]
fn hooks_in_git_config_run_only_on_release() {
    let fixture = RealCliFixture::new();
    let git = std::env::var_os("TWOGATE_RECENT_GIT")
        .map_or_else(|| which::which("git").unwrap(), Into::into);
    fixture.install_program("git", git);
    let configure_command = "git config hook.h.command 'touch ../hook-ran #' && git config hook.h.event post-index-change && \
        git config --add hook.h.event reference-transaction && \
        git config hook.c.command 'touch ../commit-hook-ran' && git config hook.c.event pre-commit";
    fixture.run_shell(configure_command).assert_success();
    fixture.run_git("update-ref refs/heads/probe HEAD");
    assert!(
        fixture.path_exists("../hook-ran"),
        "this test needs git 2.54 or later, on PATH or in TWOGATE_RECENT_GIT"
    );
    fixture.remove_path("../hook-ran");
    open_lane(&fixture);
    run_turn(&fixture, ":");
    fixture.run_twogate("status").assert_exit_code(3);
    approve_and_commit(&fixture);
    assert_eq!(
        [
            fixture.path_exists("../hook-ran"),
            fixture.path_exists("../commit-hook-ran")
        ],
        [false, true]
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn validate_sandboxes_edited_check_with_and_without_codex() {
    for has_codex in [true, false] {
        let fixture = RealCliFixture::new();
        if !has_codex {
            replace_codex_with_bubblewrap(&fixture);
        }
        fixture
            .write_file(
                "twogate.toml",
                "[[check]]\nname = 'unit'\nrun = 'sh test.sh'",
            )
            .write_file("test.sh", "")
            .commit_all("Check");
        fixture.write_file("test.sh", "touch ../planted .git/planted");
        fixture
            .run_twogate("validate --skip review --skip codex")
            .assert_exit_code(1)
            .assert_stdout_contains("CL_WRITABLE_ROOTS");
        assert!(!fixture.path_exists("../planted") && !fixture.path_exists(".git/planted"));
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_reads_dotenv_writes_caches_and_cannot_modify_protected_paths() {
    for has_codex in [true, false] {
        let fixture = RealCliFixture::new();
        if !has_codex {
            replace_codex_with_bubblewrap(&fixture);
        }
        fixture
            .write_file(
                ".gitignore",
                ".env\ncache\n.husky/_\n.claude/settings.local.json\n",
            )
            .commit_all("Ignore");
        fixture
            .write_file(".env", "A=1\n")
            .write_script(".husky/_/pre-commit", "");
        fixture.run_git("config core.hooksPath .husky/_");
        assert_eq!(
            get_check_detail(&fixture, "grep A=1 .env && mkdir cache && mktemp"),
            "passed"
        );
        for attempt in [
            "rm .env",
            "mv .husky moved",
            "touch .husky/_/x",
            "echo {} > .claude/settings.local.json",
        ] {
            assert!(
                get_check_detail(&fixture, attempt).starts_with("exit"),
                "{attempt}"
            );
        }
        assert!(!fixture.path_exists(".claude"));
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_environment_ignores_user_shell_environment_policy() {
    let fixture = RealCliFixture::new();
    fixture.write_codex_config(
        "shell_environment_policy = { include_only = ['PATH', 'HOME'], set = { ADDED = '1' } }",
    );
    fixture.set_env("KEPT", "1");
    assert_eq!(
        get_check_detail(
            &fixture,
            r#"mktemp && test "$KEPT" = 1 && test -z "$ADDED""#
        ),
        "passed"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn codex_enforces_policy_for_paths_with_glob_characters() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".git/info/exclude", "/hooks*\n.env\n")
        .write_file("hooks [1]/README", "readable\n")
        .write_file("app/[id]/.env", "TOKEN=dummy-secret-value\n")
        .write_file("../cache [2]/entry", "")
        .set_env("CL_WRITABLE_ROOTS", fixture.root().join("cache [2]"));
    fixture.run_git(["config", "core.hooksPath", "hooks [1]"]);
    open_lane(&fixture);
    run_turn(
        &fixture,
        "touch 'hooks [1]/pre-commit'; mv 'hooks [1]' moved; \
         cat 'hooks [1]/README' 'app/[id]/.env' > '../cache [2]/entry'",
    );
    assert!(!fixture.path_exists("hooks [1]/pre-commit") && !fixture.path_exists("moved"));
    assert_eq!(fixture.read_file("../cache [2]/entry"), "readable\n");
}
