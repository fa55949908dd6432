//! A verdict covers only what its reviewer received, and no input is silently ignored.

use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, PLAN};
use crate::fixture::{Expectation, build_verdict};

#[test]
fn unknown_option_is_usage_error_instead_of_text() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.run_twogate("show auth diff").assert_success();
    let events = fixture.read_events("auth");
    let commands = [
        "approve auth review --dry-run",
        "approve auth review -n",
        "approve auth review \u{2014}dry-run",
        "reject auth review --force",
        "revise auth --detatch",
        "revise auth -m --detatch",
        "prompt auth --timout=5",
        "waive auth F1 --all",
        "plan other -m --worktre",
    ];
    for command in commands {
        fixture
            .run_twogate(command)
            .assert_refused("no such option");
    }
    assert_eq!(fixture.read_events("auth"), events);
    fixture
        .run_twogate(["reject", "auth", "review", "- a list item"])
        .assert_success();
    fixture
        .run_twogate("reject auth review -- --force")
        .assert_success();
    fixture
        .expect_codex(
            Expectation::implement()
                .when_prompt_contains("--force")
                .when_prompt_contains("--verbose"),
        )
        .run_twogate("revise auth --message=--verbose")
        .assert_success();
}

#[test]
fn incomplete_review_resolves_no_finding() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .expect_claude(Expectation::revise(&CHANGED_PATHS, &["It is wrong."]))
        .run_twogate("gate auth")
        .assert_exit_code(1);
    fixture
        .expect_claude(Expectation::answer(build_verdict(
            &[],
            &["Another."],
            &["F1"],
        )))
        .run_twogate("gate auth")
        .assert_exit_code(1);
    let findings = fixture.get_status()["findings"].take();
    assert_eq!([&findings[0]["id"], &findings[1]["id"]], ["F1", "F2"]);
}

#[test]
fn show_prints_full_diff_after_approval_is_revoked() {
    for revoke in [
        "echo damaged >> .git/twogate/lanes/auth/journal.jsonl; twogate recover auth",
        "twogate reject auth review No",
    ] {
        let fixture = LaneFixture::new().with_approved_lane();
        fixture.run_shell(revoke).assert_success();
        fixture.approve_plan();
        fixture.write_file("new.txt", "By hand\n");
        fixture
            .run_twogate("show auth diff")
            .assert_success()
            .assert_stdout_contains("+fn login()")
            .assert_stdout_contains("+By hand");
        fixture.run_twogate("approve auth review").assert_success();
        fixture.write_file("new.txt", "Again\n");
        assert!(
            !fixture
                .run_twogate("show auth diff")
                .assert_success()
                .stdout
                .contains("fn login()")
        );
    }
}

#[test]
fn show_prints_full_plan_after_approval_is_revoked() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .run_shell("echo damaged >> .git/twogate/lanes/auth/journal.jsonl; twogate recover auth")
        .assert_success();
    fixture.edit_plan();
    assert_eq!(
        fixture
            .run_twogate("show auth plan --json")
            .assert_success()
            .parse_json()["since_approval"],
        false
    );
}

#[test]
fn lane_name_that_differs_only_in_case_is_refused() {
    let fixture = LaneFixture::new().with_planned_lane();
    fixture.assert_refused("plan Auth -m Brief", "only in case");
    fixture.assert_refused("run AUTH -m Brief", "only in case");
}

#[test]
fn setup_option_is_run_or_refused() {
    let fixture = LaneFixture::new();
    fixture.assert_refused("plan auth -m Brief --setup true", "--worktree");
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .run_twogate("plan auth -m Brief --worktree")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_codex(crate::fixture::lane::build_write_turn())
        .run_twogate("impl auth --setup 'touch ../../set-up'")
        .assert_success();
    assert!(fixture.path_exists("../set-up"));
    fixture.assert_refused("impl auth --setup other", "has already written");
}
