//! What a check can depend on, in the real sandboxes and with real pytest.

use super::isolation::{open_lane, run_turn};
use crate::evidence::checks::commit_check;
use crate::fixture::{RealCliFixture, Reply, build_verdict};

const PYTEST: &str = "/usr/bin/python3 -m pytest -q";

fn create_python_project() -> RealCliFixture {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".gitignore", "__pycache__\n.pytest_cache\n.venv\n")
        .write_file("src/demo.py", "VALUE = 1\n");
    fixture.write_file(
        "tests/test_demo.py",
        "import demo\ndef test_value():\n    assert demo.VALUE == 1\n",
    );
    fixture
}

#[test]
#[ignore = "needs the real CLIs"]
fn pytest_ignores_untracked_test_and_fails_on_untracked_import() {
    let fixture = create_python_project();
    commit_check(&fixture, &format!("PYTHONPATH=src {PYTEST}"));
    fixture
        .write_file("tests/test_draft.py", "assert False\n")
        .write_file("src/helper.py", "VALUE = 1\n");
    open_lane(&fixture);
    run_turn(&fixture, ":");
    fixture.run_twogate("show auth diff").assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    run_turn(&fixture, "echo 'from helper import VALUE' > src/demo.py");
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("No module named 'helper'")
        .assert_stdout_contains("git add");
}

#[test]
#[ignore = "needs the real CLIs"]
fn worktree_import_path_exposes_no_untracked_module_to_tree_copy() {
    let fixture = create_python_project();
    commit_check(&fixture, PYTEST);
    fixture.set_env("PYTHONPATH", fixture.path("src").display().to_string());
    fixture.write_file("src/helper.py", "VALUE = 1\n");
    fixture.run_shell("ln -s README.md link.md; mkdir data; cd data; i=0; while [ $((i += 1)) -le 600 ]; do : >$i.csv; done").assert_success();
    open_lane(&fixture);
    run_turn(&fixture, "echo 'from helper import VALUE' > src/demo.py");
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("helper.py")
        .assert_stdout_contains("git add");
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_that_regenerates_ignored_key_names_pass_files_setting() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".gitignore", "certs\n")
        .write_file("certs/server.key", "old\n");
    commit_check(&fixture, "echo new > certs/server.key");
    fixture
        .run_twogate("doctor --checks")
        .assert_stdout_contains("CL_PASS_FILES=certs/server.key");
    assert_eq!(fixture.read_file("certs/server.key"), "old\n");
    fixture.set_env("CL_PASS_FILES", "certs/server.key");
    fixture.run_twogate("doctor --checks");
    assert_eq!(fixture.read_file("certs/server.key"), "new\n");
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_that_reads_no_untracked_file_runs_once_in_worktree() {
    let fixture = RealCliFixture::new();
    fixture.write_file(".gitignore", "runs\n");
    commit_check(&fixture, "pwd >> runs");
    fixture.write_file("brief.md", "Mine\n");
    open_lane(&fixture);
    run_turn(&fixture, ":");
    fixture.run_twogate("show auth diff").assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    assert_eq!(
        fixture.read_file("runs"),
        format!("{}\n", fixture.repo().display())
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn check_cannot_pass_on_editable_install_of_main_checkout() {
    let fixture = create_python_project();
    commit_check(&fixture, "PATH=.venv/bin:$PATH python3 -m pytest -q");
    let setup_command = "/usr/bin/python3 -m venv --without-pip --system-site-packages .venv && \
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/demo.pth";
    fixture.run_shell(setup_command).assert_success();
    fixture.set_env(
        "PATH",
        format!("{0}/repo/.venv/bin:{0}/bin", fixture.root().display()),
    );
    fixture
        .server
        .expect_codex("You are planning", [Reply::text("Break it.\n\nREADY: yes")]);
    fixture.server.expect_claude(
        "Judge the plan",
        [Reply::Answer(build_verdict(&[], &[], &[]))],
    );
    fixture
        .run_twogate("run auth -m Brief --worktree")
        .assert_exit_code(3)
        .assert_stderr_contains("in another checkout")
        .assert_stderr_contains("--setup");

    fixture.server.expect_codex(
        "Implement it now",
        [
            Reply::shell("echo 'VALUE = 22' > src/demo.py"),
            Reply::text("Done."),
        ],
    );
    fixture
        .run_twogate(["run", "auth", "--max-rounds", "1", "--setup", setup_command])
        .assert_exit_code(3)
        .assert_stdout_contains("assert 22 == 1");
}
