//! A pull request's life: feedback, a rebase, a push by hand and a squash merge.

use serde_json::Value;

use super::{LIST_CONTENT, build_add_file_turn, land_lane, pass_both_gates};
use crate::fixture::{Expectation, LaneFixture};

/// Runs `turn` as a follow-up of the lane `a`, approves it and commits it.
fn land_follow_up(fixture: &LaneFixture, turn: Expectation) {
    fixture
        .expect_codex(turn)
        .run_twogate("prompt a 'Address the feedback'")
        .assert_success();
    fixture.approve_diff("a");
    fixture.run_twogate("release a --commit").assert_success();
}

fn list_covering_lanes(fixture: &LaneFixture, range: &str) -> Vec<Value> {
    let output = fixture.run_twogate(["audit", range, "--json"]);
    let audit = output.assert_success().parse_json();
    let covered = audit["covered"].as_array().unwrap();
    covered.iter().map(|item| item["lane"].clone()).collect()
}

fn count_receipts(fixture: &LaneFixture) -> usize {
    let refs = fixture.run_git("for-each-ref refs/twogate/receipts");
    refs.lines().count()
}

#[test]
fn audit_covers_squash_of_lane_and_follow_up() {
    let fixture = LaneFixture::named("a");
    let turn = build_add_file_turn("a").write_file("debug.txt", "debug\n");
    pass_both_gates(&fixture, "a --worktree", turn);
    fixture.run_twogate("release a --commit").assert_success();
    let follow_up = Expectation::implement()
        .write_file("a.txt", "better\n")
        .delete_file("debug.txt");
    land_follow_up(&fixture, follow_up);
    fixture
        .run_shell("git merge -q --squash twogate/a && git commit -qm Squash")
        .assert_success();
    assert_eq!(list_covering_lanes(&fixture, "HEAD~.."), ["a", "a"]);
    let output = fixture.run_twogate("audit HEAD~..");
    assert!(!output.stdout.contains("another base"), "{}", output.stdout);
    fixture
        .run_shell("printf ' ' >> a.txt && git commit -qa --amend --no-edit")
        .assert_success();
    fixture.run_twogate("audit HEAD~..").assert_exit_code(1);
}

#[test]
fn audit_covers_squash_of_two_lanes() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    land_lane(&fixture, "b");
    fixture
        .run_shell("git cherry-pick -n twogate/a twogate/b && git commit -qm Squash")
        .assert_success();
    let mut lanes = list_covering_lanes(&fixture, "HEAD~..");
    lanes.sort_by_key(Value::to_string);
    assert_eq!(lanes, ["a", "b"]);
}

#[test]
fn lane_that_lands_by_push_gets_receipt() {
    for next_command in ["twogate status auth", "twogate audit HEAD~.."] {
        let fixture = LaneFixture::on_feature_branch().with_approved_lane();
        fixture.commit_all("By hand");
        fixture.run_twogate("status auth");
        assert_eq!(count_receipts(&fixture), 0);
        fixture.run_git("push -q origin HEAD");
        fixture.run_shell(next_command).assert_success();
        assert_eq!(count_receipts(&fixture), 1, "{next_command}");
        assert_eq!(list_covering_lanes(&fixture, "HEAD~.."), ["auth"]);
    }
}

#[test]
fn pre_push_hook_writes_receipt_that_rejection_withdraws() {
    let fixture = LaneFixture::on_feature_branch().with_approved_lane();
    fixture.run_twogate("init --hooks").assert_success();
    fixture.commit_all("By hand");
    fixture.run_git("push -q origin main:other");
    assert_eq!(count_receipts(&fixture), 0);
    fixture.run_git("push -q --dry-run origin HEAD");
    assert_eq!(count_receipts(&fixture), 1);
    fixture.run_twogate("reject auth review 'Not yet'");
    assert_eq!(count_receipts(&fixture), 0);
    fixture.approve_diff("auth");
    fixture.run_git("push -q origin HEAD");
    assert_eq!(count_receipts(&fixture), 1);
    fixture.assert_state("landed", 0);
    assert_eq!(count_receipts(&fixture), 1);
}

#[test]
fn release_after_rebase_keeps_commit_message() {
    const MESSAGE: &str = "My subject\n\nMy body.";
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    let read_message = || fixture.run_git("log -1 --format=%B twogate/a");
    fixture
        .run_twogate(["release", "a", "--commit", "-m", MESSAGE])
        .assert_success();
    for name in ["one", "two"] {
        fixture.write_file(name, name).commit_all(name);
        fixture
            .run_shell("twogate rebase a && twogate release a --commit")
            .assert_success();
        assert_eq!(read_message().trim_end(), MESSAGE);
    }
    land_follow_up(&fixture, build_add_file_turn("b"));
    assert_eq!(read_message().trim_end(), "Address the feedback");
}

#[test]
fn report_after_follow_up_shows_whole_change_without_other_commits() {
    let fixture = LaneFixture::named("a");
    fixture.write_file("list", LIST_CONTENT).commit_all("List");
    let first_list = LIST_CONTENT.replace('1', "first");
    let turn = build_add_file_turn("a").write_file("list", &first_list);
    pass_both_gates(&fixture, "a", turn);
    fixture.run_twogate("release a --commit").assert_success();
    let other_list = first_list.replace('5', "other");
    fixture.write_file("list", &other_list).commit_all("Other");
    let turn = build_add_file_turn("b").write_file("list", &other_list.replace('9', "last"));
    land_follow_up(&fixture, turn);
    // A question reopens the lane and closes it again.
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate("prompt a 'Why?'");
    let report = fixture.run_twogate("report a --json").parse_json();
    let added_lines: Vec<_> = report["diff"]
        .as_str()
        .unwrap()
        .lines()
        .filter(|line| line.starts_with('+') && !line.starts_with("+++"))
        .collect();
    assert_eq!(added_lines, ["+a", "+b", "+first", "+last"]);
}

#[test]
fn markdown_report_of_long_plan_and_notes_fits_pull_request_body() {
    let fixture = LaneFixture::named("a");
    let plan = "A step with `code`, in über 30 bytes.\n".repeat(2000);
    fixture.pass_plan_gate_in(".", "a", "-m Brief", &plan);
    fixture.implement_lane("a", build_add_file_turn("a"));
    let issue = "A line of a long finding.\n".repeat(300);
    fixture.expect_claude(Expectation::revise(&["a.txt"], &[issue.as_str(); 12]));
    fixture.run_twogate("gate a").assert_exit_code(1);
    let markdown = fixture.run_twogate("report a").assert_success().stdout;
    assert!(markdown.len() <= 65_536, "{}", markdown.len());
    let headings = pulldown_cmark::Parser::new(&markdown).filter(|event| {
        matches!(
            event,
            pulldown_cmark::Event::Start(pulldown_cmark::Tag::Heading { .. })
        )
    });
    assert_eq!(headings.count(), markdown.matches("## ").count());
    for expected in ["A step with", "F1 open", "omitted", "\n+a\n"] {
        assert!(markdown.contains(expected), "{expected:?} is missing");
    }
}
