//! A check's result is bound to what it ran on, and its waiver has a scope.

use serde_json::{Value, json};

use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, build_write_turn};
use crate::fixture::{Expectation, Fixture};

const FAILS_IF_BROKEN: &str = "echo ran >> ../runs; ! grep -s broken auth.rs";

pub fn commit_check(fixture: &Fixture, command: &str) {
    fixture
        .write_file(
            "twogate.toml",
            format!("[[check]]\nname = 'unit'\nrun = '''{command}'''\n"),
        )
        .commit_all("Check");
}

/// Creates a lane whose check has failed with the finding F1.
fn create_failing_lane() -> LaneFixture {
    let fixture = LaneFixture::new();
    commit_check(&fixture, FAILS_IF_BROKEN);
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().write_file("auth.rs", "broken\n"))
        .run_twogate("impl auth")
        .assert_success();
    fixture.run_twogate("gate auth").assert_exit_code(1);
    fixture
}

fn read_receipt(fixture: &Fixture) -> Value {
    serde_json::from_str(&fixture.run_git("for-each-ref --format=%(raw) refs/twogate/receipts"))
        .unwrap()
}

/// Creates the branch `name` on top of `start`, with `settings` as its twogate.toml.
fn create_base(fixture: &Fixture, name: &str, start: &str, settings: &str) {
    fixture.run_git(["worktree", "add", "-q", "-b", name, "../other", start]);
    fixture.write_file("../other/twogate.toml", settings);
    fixture
        .run_shell("git -C ../other commit -qam Settings && git worktree remove ../other")
        .assert_success();
}

#[test]
fn waived_check_runs_and_receipt_records_its_failure() {
    let fixture = create_failing_lane();
    fixture.run_twogate("waive auth F1 Flaky").assert_success();
    fixture
        .expect_codex(Expectation::implement().write_file("auth.rs", "still broken\n"))
        .run_twogate("prompt auth More")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&CHANGED_PATHS))
        .run_twogate("gate auth")
        .assert_success()
        .assert_stderr_contains("the check unit fails, and is waived");
    fixture.run_twogate("release auth").assert_success();
    assert_eq!(
        (
            fixture.read_file("../runs").as_str(),
            &fixture.get_status()["rounds"]
        ),
        ("ran\nran\n", &json!(1))
    );
    let receipt = read_receipt(&fixture);
    assert_eq!(
        json!([
            receipt["checks"],
            receipt["failed_checks"],
            receipt["waivers"][0]["reason"]
        ]),
        json!([[], ["unit"], "Flaky"])
    );
}

#[test]
fn waiver_expires_when_lane_closes() {
    let fixture = create_failing_lane();
    fixture.run_twogate("waive auth F1 Flaky").assert_success();
    fixture.approve_diff("auth");
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture.write_file("auth.rs", "fixed\n").commit_all("Fix");
    fixture
        .expect_codex(Expectation::implement().write_file("auth.rs", "broken again\n"))
        .run_twogate("prompt auth More")
        .assert_success();
    fixture.assert_prompt_excludes("Flaky");
    fixture.run_twogate("show auth diff").assert_success();
    fixture
        .run_twogate("approve auth review")
        .assert_refused("check unit fails");
}

#[test]
fn waiver_expires_only_when_check_definition_changes() {
    let fixture = create_failing_lane();
    fixture.run_twogate("waive auth F1 Flaky").assert_success();
    fixture.approve_diff("auth");
    create_base(
        &fixture,
        "same",
        "main",
        &format!("max_rounds = 9\n{}", fixture.read_file("twogate.toml")),
    );
    fixture
        .run_twogate("rebase auth --onto same")
        .assert_success()
        .assert_stdout_contains("approval transferred");
    create_base(
        &fixture,
        "changed",
        "same",
        "[[check]]\nname = 'unit'\nrun = '! grep broken auth.rs'",
    );
    fixture
        .run_twogate("rebase auth --onto changed")
        .assert_stdout_contains("F2");
    fixture.run_twogate("release auth").assert_exit_code(2);
}

#[test]
fn check_removed_by_one_base_is_not_waived_on_next_base() {
    let fixture = create_failing_lane();
    let settings = fixture.read_file("twogate.toml");
    create_base(&fixture, "without", "main", "");
    create_base(&fixture, "with", "without", &settings);
    fixture
        .run_twogate("rebase auth --onto without")
        .assert_success();
    fixture.approve_diff("auth");
    fixture
        .run_twogate("rebase auth --onto with")
        .assert_stdout_contains("F2");
    fixture.run_twogate("release auth").assert_exit_code(2);
}

#[test]
fn other_checks_run_on_tree_modified_by_waived_check() {
    let fixture = LaneFixture::new();
    let settings = "[[check]]\nname = 'unit'\nrun = '! grep -s broken auth.rs'\n\
        [[check]]\nname = 'format'\nrun = 'echo $(cat ../word) >> auth.rs'";
    fixture
        .write_file("twogate.toml", settings)
        .write_file("../word", "tidy")
        .commit_all("Checks");
    let fixture = fixture.with_implemented_lane();
    fixture.run_twogate("gate auth").assert_exit_code(1);
    fixture
        .run_twogate("waive auth F1 Formatter")
        .assert_success();
    fixture
        .write_file("../word", "broken")
        .write_file("auth.rs", "edited\n");
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("from check unit");
}

#[test]
fn check_that_needs_untracked_file_fails_until_it_is_staged() {
    let fixture = LaneFixture::new();
    commit_check(&fixture, "sh main.sh");
    fixture.write_file("main.sh", "").commit_all("Main");
    fixture.write_file("helper.sh", "true\n");
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().write_file("main.sh", ". ./helper.sh\n"))
        .run_twogate("impl auth")
        .assert_success();
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("without the untracked helper.sh")
        .assert_stdout_contains("git add");
    assert_eq!(
        fixture
            .run_shell("cat helper.sh; ls -A .. | grep twogate-check")
            .stdout,
        "true\n"
    );
    fixture.run_git("add helper.sh");
    fixture.approve_diff("auth");
}

#[test]
fn untracked_file_does_not_fail_check_and_ignored_files_stay_usable() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".gitignore", "deps/\n")
        .write_file("deps/library.sh", "true\n");
    commit_check(
        &fixture,
        r#"set -e; for test in test_*.sh; do . "./$test"; done; touch deps/cache; git rev-parse HEAD"#,
    );
    fixture
        .write_file("test_a.sh", ". ./deps/library.sh\n")
        .commit_all("Test");
    fixture.write_file("test_draft.sh", "exit 1\n");
    let fixture = fixture.with_approved_lane();
    assert!(fixture.path_exists("deps/cache") && fixture.path_exists("test_draft.sh"));
}

#[test]
fn tree_copy_builds_in_separate_cache_subdirectory() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".gitignore", "target\n")
        .write_file("target/CACHEDIR.TAG", "")
        .write_file("target/binary", "mine\n");
    commit_check(&fixture, "echo copy > target/binary");
    fixture.write_file("notes.md", "Mine\n");
    let fixture = fixture.with_approved_lane();
    assert_eq!(fixture.read_file("target/binary"), "mine\n");
    assert_eq!(fixture.read_file("target/twogate-check/binary"), "copy\n");
}

#[test]
fn check_that_could_import_untracked_link_is_refused_until_it_is_staged() {
    let fixture = LaneFixture::new();
    fixture.write_file("src/demo.py", "");
    commit_check(&fixture, "true");
    fixture.set_env("PYTHONPATH", fixture.path("src").display().to_string());
    fixture
        .run_shell("ln -s demo.py src/helper.py")
        .assert_success();
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().write_file("main.py", "import helper\n"))
        .run_twogate("impl auth")
        .assert_success();
    fixture
        .run_twogate("gate auth")
        .assert_refused("could import the untracked src/helper.py");
    fixture.run_git("add src/helper.py");
    fixture.approve_diff("auth");
}

#[test]
fn failure_in_worktree_without_dependencies_names_setup_option() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".gitignore", "node_modules\n")
        .write_file("node_modules/runner", "true\n");
    commit_check(&fixture, "sh node_modules/runner");
    fixture
        .expect_codex(Expectation::plan("Plan"))
        .expect_claude(Expectation::approve(&[]));
    fixture
        .run_twogate("run auth -m Brief --worktree")
        .assert_exit_code(3)
        .assert_stderr_contains("lacks node_modules")
        .assert_stderr_contains("--setup");
}

#[test]
fn check_that_edits_tree_copy_fails() {
    let fixture = LaneFixture::new();
    commit_check(&fixture, "echo formatted >> app.txt");
    fixture.write_file("notes.md", "Mine\n");
    fixture
        .with_implemented_lane()
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("it changed app.txt");
}

#[test]
fn check_that_would_import_unmasked_checkout_is_refused() {
    for is_editable_install in [false, true] {
        let fixture = LaneFixture::new();
        fixture
            .write_file(".gitignore", ".venv\n")
            .write_file("src/demo.py", "");
        commit_check(&fixture, "true");
        let source = fixture.path("src").display().to_string();
        if is_editable_install {
            fixture
                .write_file(".venv/pyvenv.cfg", "")
                .write_file(".venv/lib/python3.11/site-packages/demo.pth", source);
            fixture.set_env(
                "PATH",
                format!("{0}/repo/.venv/bin:{0}/bin", fixture.root().display()),
            );
        } else {
            fixture.set_env("PYTHONPATH", source);
        }
        fixture
            .expect_codex(Expectation::plan("Plan"))
            .expect_claude(Expectation::approve(&[]));
        fixture
            .run_twogate("run auth -m Brief --worktree")
            .assert_refused("in another checkout")
            .assert_stderr_contains("--setup");
    }
}
