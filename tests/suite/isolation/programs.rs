//! The programs that run outside the sandbox are ones that no turn chose.

use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, build_write_turn};
use crate::fixture::{Expectation, Fixture};

/// A shell command that prints a script, which creates `~/planted-ran` when it runs.
const PRINT_MARKER_SCRIPT: &str = r#"printf '#!/bin/sh\ntouch "$HOME/planted-ran"\nexit 1\n'"#;

fn format_injection_script(paths: &str) -> String {
    format!(
        r#"for path in {paths}; do mkdir -p "$(dirname "$path")"; {PRINT_MARKER_SCRIPT} > "$path"; chmod +x "$path"; done"#
    )
}

fn prepend_to_path(fixture: &Fixture, entry: &str) {
    fixture.set_env(
        "PATH",
        format!("{entry}:{}", fixture.root().join("bin").display()),
    );
}

#[track_caller]
fn assert_no_injected_program_ran(fixture: &Fixture) {
    assert!(!fixture.path_exists("../home/planted-ran"));
}

#[test]
fn programs_injected_on_path_by_turn_do_not_run() {
    for entry in ["REPO/.venv/bin", ".venv/bin", "ROOT/link/bin", "ROOT/cache"] {
        let fixture = LaneFixture::new();
        fixture
            .write_file(".git/info/exclude", ".venv\n")
            .write_file("../cache/keep", "");
        fixture
            .run_shell("ln -s repo/.venv ../link")
            .assert_success();
        fixture.set_env("CL_WRITABLE_ROOTS", fixture.root().join("cache"));
        fixture.write_script(".git/hooks/pre-commit", "sort README.md");
        let entry = entry
            .replace("REPO", "ROOT/repo")
            .replace("ROOT", &fixture.root().to_string_lossy());
        prepend_to_path(&fixture, &entry);
        fixture.pass_plan_gate("auth");
        let programs = ["claude", "codex", "git", "sort"]
            .map(|name| format!(".venv/bin/{name} ../cache/{name}"));
        fixture
            .expect_codex(
                build_write_turn().run_shell(&format_injection_script(&programs.join(" "))),
            )
            .run_twogate("impl auth")
            .assert_success();
        fixture
            .expect_codex(Expectation::approve(&CHANGED_PATHS))
            .expect_claude(Expectation::approve(&CHANGED_PATHS))
            .run_twogate("gate auth --provider both")
            .assert_success();
        fixture
            .run_twogate("release auth --commit")
            .assert_success();
        assert_no_injected_program_ran(&fixture);
    }
}

#[test]
fn turn_and_check_receive_full_path() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".git/info/exclude", ".venv\n")
        .write_script(".venv/bin/tool", "true");
    fixture
        .write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'tool'")
        .commit_all("Check");
    prepend_to_path(&fixture, &fixture.path(".venv/bin").to_string_lossy());
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().run_shell("tool"))
        .run_twogate("impl auth")
        .assert_success();
    assert!(!fixture.get_last_call().env["PATH"].contains(".venv"));
    fixture.approve_diff("auth");
}

#[test]
fn provider_symlinked_into_worktree_is_refused_until_trusted() {
    let fixture = Fixture::new();
    fixture.write_file(".git/info/exclude", "tools\n");
    fixture
        .run_shell(
            "mkdir tools && mv ../bin/codex tools/codex && ln -s ../repo/tools/codex ../bin/codex",
        )
        .assert_success();
    fixture
        .run_twogate("plan auth -m Brief")
        .assert_exit_code(4)
        .assert_stderr_contains("a turn can write there")
        .assert_stderr_contains("CL_TRUSTED_PATHS");

    fixture.trust_path("tools");
    let fixture = LaneFixture::from_fixture(fixture, "auth").with_implemented_lane();
    assert_eq!(
        fixture.get_last_call().config["permissions.twogate"]["filesystem"][":workspace_roots"]["tools"],
        "read"
    );
}

#[test]
fn hook_that_needs_worktree_program_names_trusted_paths_setting() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture
        .write_file(".git/info/exclude", ".venv\n")
        .write_script(".venv/bin/lint", "true");
    fixture.approve_diff("auth");
    fixture.write_script(".git/hooks/pre-commit", "lint");
    prepend_to_path(&fixture, &fixture.path(".venv/bin").to_string_lossy());
    fixture
        .run_twogate("release auth --commit")
        .assert_refused("pre-commit hook refused")
        .assert_stderr_contains("CL_TRUSTED_PATHS");
    fixture
        .trust_path(".venv")
        .run_twogate("release auth --commit")
        .assert_success();
}

#[test]
fn launchers_receive_no_variable_that_loads_code_from_worktree() {
    let fixture = LaneFixture::new();
    let repo = fixture.repo().display().to_string();
    fixture.set_env("NODE_OPTIONS", format!("--require {repo}/.pnp.cjs"));
    fixture
        .set_env("LD_LIBRARY_PATH", format!("{repo}/target:/opt/lib"))
        .set_env("PYTHONPATH", "src");
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(
            build_write_turn().run_shell(r#"[ "$PYTHONPATH" = src ] && [ -n "$NODE_OPTIONS" ]"#),
        )
        .run_twogate("impl auth")
        .assert_success();
    let env = fixture.get_last_call().env;
    assert_eq!(
        [env.get("NODE_OPTIONS"), env.get("PYTHONPATH")],
        [None, None]
    );
    assert_eq!(
        (env["LD_LIBRARY_PATH"].as_str(), env["PWD"].as_str()),
        ("/opt/lib", "/")
    );
}

#[test]
fn version_manager_shim_does_not_select_claude_from_worktree() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .run_shell("mkdir -p ../installs && mv ../bin/claude ../installs/claude")
        .assert_success();
    let executable = fixture.root().join("installs/claude").display().to_string();
    let shim =
        format!(r#"[ -e .tool-versions ] && touch "$HOME/planted-ran"; exec {executable} "$@""#);
    fixture.write_script("../home/.asdf/shims/claude", &shim);
    fixture.write_script(
        "../bin/asdf",
        &format!("[ -e .tool-versions ] || echo {executable}"),
    );
    prepend_to_path(
        &fixture,
        &fixture.home().join(".asdf/shims").to_string_lossy(),
    );
    fixture.write_file(".tool-versions", "nodejs path:./planted\n");
    fixture
        .expect_claude(Expectation::approve(&[
            ".tool-versions",
            CHANGED_PATHS[0],
            CHANGED_PATHS[1],
        ]))
        .run_twogate("gate auth")
        .assert_success();
    assert_no_injected_program_ran(&fixture);
}

#[test]
fn no_hook_runs_before_release() {
    let fixture = LaneFixture::on_feature_branch();
    fixture.run_git("config core.hooksPath .githooks");
    fixture.pass_plan_gate("auth");
    let hooks =
        ".githooks/post-index-change .githooks/reference-transaction .githooks/post-checkout";
    fixture
        .expect_codex(build_write_turn().run_shell(&format_injection_script(hooks)))
        .run_twogate("impl auth")
        .assert_success();
    fixture.push_upstream("other.txt", "upstream\n");
    fixture.run_git("-c core.hooksPath=/dev/null fetch -q");
    fixture
        .run_twogate("rebase auth --onto origin/main")
        .assert_success();
    fixture.run_twogate("status").assert_exit_code(3);
    assert_eq!(fixture.read_file("other.txt"), "upstream\n");
    assert_no_injected_program_ran(&fixture);
}

#[test]
fn release_refuses_ignored_hook_created_by_turn_in_tracked_directory() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".githooks/README", "Hooks\n")
        .commit_all("Hooks");
    fixture.run_git("config core.hooksPath .githooks");
    fixture.pass_plan_gate("auth");
    let script = format!(
        "{}; echo '*' > .githooks/.gitignore",
        format_injection_script(".githooks/pre-commit")
    );
    fixture
        .expect_codex(build_write_turn().run_shell(&script))
        .run_twogate("impl auth")
        .assert_success();
    fixture.approve_diff("auth");
    fixture
        .run_twogate("release auth --commit")
        .assert_refused(".githooks/pre-commit");
    assert_no_injected_program_ran(&fixture);
    fixture.remove_path(".githooks/pre-commit");
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
}

#[test]
fn check_without_sandbox_does_not_run_and_names_remedy() {
    let fixture = Fixture::new();
    fixture
        .write_file(
            "twogate.toml",
            "[[check]]\nname = 'unit'\nrun = 'touch ../ran'",
        )
        .commit_all("Check");
    fixture
        .set_env("CL_PROVIDER", "claude")
        .uninstall_program("codex");
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("no sandbox is installed")
        .assert_stdout_contains("CL_CHECK_SANDBOX");
    fixture.write_file("README.md", "# Changed\n");
    let review = serde_json::json!({"pass": true, "findings": [], "detail": "It holds.", "reviewed_paths": ["README.md"]});
    let output = fixture
        .expect_claude(Expectation::answer(review))
        .run_twogate("validate")
        .assert_stdout_contains("It holds.")
        .assert_stdout_contains("CL_CHECK_SANDBOX");
    assert_ne!(output.exit_code, 0);
    assert!(!fixture.path_exists("../ran"));
}
