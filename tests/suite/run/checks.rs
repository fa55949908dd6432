//! Repository checks at gate 2.

use serde_json::json;

use super::{
    RUN, build_review, build_write_turn, expect_approved_plan, implement_lane, list_open_findings,
};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

/// Commits a configuration with one check, named `unit`, that runs `command`.
pub fn commit_check(fixture: &LaneFixture, command: &str) {
    fixture
        .write_file(
            "twogate.toml",
            format!("[[check]]\nname = 'unit'\nrun = '''{command}'''\n"),
        )
        .commit_all("Check");
}

fn create_fixture_with_check(command: &str) -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    commit_check(&fixture, command);
    implement_lane(&fixture);
    fixture
}

#[test]
fn failing_check_blocks_gate_without_model_call() {
    let fixture =
        create_fixture_with_check("grep -q two a.txt || { echo 'expected two'; exit 7; }");
    snap!(fixture.run_twogate("gate auth").assert_exit_code(1));
    fixture.run_twogate("gate auth").assert_exit_code(1);
    fixture.run_twogate("show auth diff").assert_success();
    fixture
        .run_twogate("approve auth review")
        .assert_refused("check unit fails");
    assert_eq!(
        (
            fixture.list_calls().len(),
            list_open_findings(&fixture),
            &fixture.get_status()["rounds"]
        ),
        (2, vec!["F1".into()], &json!(1))
    );

    fixture
        .expect_codex(build_write_turn("two\n").when_prompt_contains("exit 7\nexpected two"))
        .run_twogate("revise auth")
        .assert_success();
    fixture
        .expect_claude(build_review(&[], &[]))
        .run_twogate("gate auth")
        .assert_success();
    assert_eq!(list_open_findings(&fixture), [""; 0]);
}

#[test]
fn check_runs_sandboxed_once_per_tree() {
    let fixture = create_fixture_with_check("echo ran >> ../runs");
    fixture
        .expect_claude(build_review(&[], &[]))
        .run_twogate("gate auth")
        .assert_success();
    fixture.run_twogate("show auth diff").assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    assert_eq!(fixture.read_file("../runs"), "ran\n");
    fixture
        .write_file("a.txt", "two\n")
        .run_twogate("show auth diff")
        .assert_success();
    fixture.run_twogate("approve auth review").assert_success();
    let sandboxes = fixture
        .list_probes()
        .into_iter()
        .filter(|call| call.has_arg("echo ran >> ../runs"))
        .map(|call| call.sandbox.unwrap());
    assert_eq!(sandboxes.collect::<Vec<_>>(), ["workspace-write"; 2]);
}

#[test]
fn waived_check_does_not_block_gate() {
    let fixture = create_fixture_with_check("false");
    fixture.run_twogate("gate auth").assert_exit_code(1);
    fixture
        .run_twogate("waive auth F1 'It is flaky.'")
        .assert_success();
    fixture
        .expect_claude(build_review(&[], &[]).when_prompt_contains("It is flaky."))
        .run_twogate("run auth")
        .assert_success();
}

#[test]
fn check_modifying_tree_fails_and_lists_paths() {
    let fixture = create_fixture_with_check("echo formatted >> a.txt; touch out.log");
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("it changed a.txt, out.log");
    assert_eq!(
        (fixture.list_calls().len(), &fixture.get_status()["next"]),
        (2, &json!("twogate revise auth"))
    );
}

#[test]
fn check_fails_on_timeout() {
    let fixture = LaneFixture::named("auth");
    fixture
        .write_file(
            "twogate.toml",
            "[[check]]\nname = 'slow'\nrun = 'sleep 600'\ntimeout = 0.2\n",
        )
        .commit_all("Check");
    implement_lane(&fixture)
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("timed out after 0.2 s");
}

#[test]
fn baseline_check_failure_stops_run_with_hint() {
    let fixture = LaneFixture::named("auth");
    commit_check(&fixture, "test -e a.txt || { echo 'no a.txt'; exit 1; }");
    snap!(super::strip_padding(
        &expect_approved_plan(&fixture)
            .run_twogate(RUN)
            .assert_exit_code(3)
            .assert_stdout_contains("twogate impl auth")
    ));
    assert_eq!(
        json!([
            fixture.get_status()["state"],
            fixture.get_status()["rounds"]
        ]),
        json!(["ready", 0])
    );

    fixture
        .expect_codex(build_write_turn("one\n"))
        .run_twogate("impl auth")
        .assert_success();
    fixture
        .expect_claude(build_review(&[], &[]))
        .run_twogate("run auth")
        .assert_success();
}

#[test]
fn unrunnable_check_creates_no_finding() {
    let fixture = create_fixture_with_check("no-such-tool --all");
    fixture
        .run_twogate("run auth")
        .assert_refused("`no-such-tool` is not on PATH");
    fixture.expect_codex(
        Expectation::probe("sandbox")
            .write_stderr("bwrap: no user namespaces")
            .exit_with(1),
    );
    fixture
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("CL_CHECK_SANDBOX");
    assert_eq!(
        (
            list_open_findings(&fixture).len(),
            fixture.list_calls().len(),
            &fixture.get_status()["rounds"]
        ),
        (0, 2, &json!(0))
    );
}

#[test]
fn interrupted_check_creates_no_finding() {
    let fixture = create_fixture_with_check("touch ../started; sleep 600");
    let mut child = fixture.spawn_twogate("run auth");
    wait_until("the check to start", || {
        fixture.path_exists("../started").then_some(())
    });
    child.send_signal(Signal::TERM);
    child.wait().assert_exit_code(143);
    assert_eq!(
        (
            list_open_findings(&fixture).len(),
            &fixture.get_status()["state"]
        ),
        (0, &json!("review"))
    );
}
