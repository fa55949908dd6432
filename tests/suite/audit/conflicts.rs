//! `rebase --resolve` and `land --resolve`.

use super::crash_recovery::kill_at_each_step;
use super::landing::assert_landed;
use super::rebases::{advance_main, build_append_turn};
use super::{
    LIST_CONTENT, WORKTREE, create_fixture_with_check, pass_both_gates, read_worktree_state,
};
use crate::fixture::lane::parse_hint_commands;
use crate::fixture::{Expectation, Fault, LaneFixture, Signal, build_verdict};

/// Creates the approved lane `a`, which appends to `list`, as `main` has since.
fn create_conflicting_lane() -> LaneFixture {
    let fixture = create_fixture_with_check();
    pass_both_gates(&fixture, "a --worktree", build_append_turn());
    advance_main(&fixture, "echo upstream >> list");
    fixture
}

/// Returns a turn that deletes the lines of `list` that match `pattern`.
fn build_line_removal(pattern: &str) -> Expectation {
    Expectation::implement().run_shell(&format!("grep -v '{pattern}' list > new; mv new list"))
}

fn build_resolution() -> Expectation {
    build_line_removal("^[<=>]").when_prompt_contains("list: both sides edited it")
}

#[test]
fn lanes_that_append_to_one_file_land_with_one_turn_and_one_resumed_review() {
    let fixture = create_fixture_with_check();
    let base = fixture.run_git("rev-parse main");
    for lane in ["a", "b"] {
        fixture.pass_plan_gate_in(".", lane, "--worktree -m Append", "Append.");
        fixture.implement_lane(
            lane,
            Expectation::implement().run_shell(&format!("echo {lane} >> list")),
        );
        fixture.expect_reviewer(Expectation::approve(&["list"]));
        fixture.run_twogate(["gate", lane]).assert_success();
    }
    let first_review = fixture.get_last_call();
    let call_count = fixture.list_calls().len();
    let state = read_worktree_state(&fixture, "../repo.lanes/b");
    fixture
        .run_twogate("land a b")
        .assert_exit_code(3)
        .assert_stdout_contains("it conflicts in list.\n  next: twogate land b --resolve");
    assert_eq!(read_worktree_state(&fixture, "../repo.lanes/b"), state);
    fixture.expect_writer(build_resolution().on_resumed_thread());
    fixture.expect_reviewer(Expectation::approve(&["list"]).on_thread_of(&first_review));
    fixture.run_twogate("land a b --resolve").assert_success();
    fixture.assert_prompt_contains("list: both sides edited it");
    assert_eq!(fixture.list_calls().len(), call_count + 2);
    assert_eq!(fixture.read_file("list"), format!("{LIST_CONTENT}b\na\n"));
    assert_landed(&fixture, &base, 2);
}

#[test]
fn resolution_needs_review_and_is_no_manual_edit() {
    let fixture = create_conflicting_lane();
    fixture.expect_writer(build_resolution());
    for _ in 0..2 {
        fixture.run_twogate("rebase a --resolve").assert_success();
    }
    fixture.assert_refused("release a", "has not been approved");
    assert_eq!(fixture.list_diff_paths(), ["list"]);
}

#[test]
fn remaining_marker_fails_every_gate_and_has_no_waiver() {
    for turn in [
        Expectation::implement(),
        build_line_removal("^[<>]"),
        Expectation::implement().run_shell("mv list moved"),
        Expectation::implement()
            .run_shell("grep -v '^[<=]' list | sed 's/>/> /g' > new; mv new list"),
    ] {
        let fixture = create_conflicting_lane();
        fixture.expect_writer(turn);
        fixture.run_twogate("rebase a --resolve").assert_success();
        fixture.run_twogate("show a diff").assert_success();
        fixture.assert_refused("approve a review", "conflict markers fails");
        fixture.assert_refused("waive a F1 Fine", "conflict markers fails");
        fixture
            .run_twogate("gate a")
            .assert_exit_code(1)
            .assert_stdout_contains("Conflict markers remain");
        fixture.run_twogate("land a --resolve").assert_exit_code(3);
        let repair = Expectation::implement().run_shell("rm -f moved; echo resolved > list");
        fixture.expect_writer(repair.when_prompt_contains("Conflict markers remain"));
        fixture.expect_reviewer(Expectation::answer(build_verdict(&["list"], &[], &[])));
        fixture.run_twogate("run a").assert_success();
        fixture.run_twogate("land a").assert_success();
    }
}

#[test]
fn marker_syntax_that_either_side_had_passes() {
    let fixture = create_fixture_with_check();
    let turn = Expectation::implement().run_shell("printf 'Changes\\n=======\\nlane\\n' >> list");
    pass_both_gates(&fixture, "a --worktree", turn);
    advance_main(&fixture, "printf 'Authors\\n=======\\n' >> list");
    let resolved = format!("{LIST_CONTENT}Changes\n=======\nlane\nAuthors\n=======\n");
    fixture.expect_writer(Expectation::implement().write_file("list", &resolved));
    fixture.run_twogate("rebase a --resolve").assert_success();
    fixture.approve_diff("a");
}

#[test]
fn failed_and_killed_resolutions_continue() {
    let fixture = create_conflicting_lane();
    let base = fixture.run_git("rev-parse main");
    fixture.expect_writer(Expectation::implement().fail_with(Fault::StreamTruncated));
    fixture
        .run_twogate("rebase a --resolve")
        .assert_exit_code(4);
    assert_eq!(fixture.get_status_field("next"), "twogate revise a");
    fixture.expect_writer(Expectation::implement().emit_start().pause_at("held"));
    let mut child = fixture.spawn_until_paused("land a --resolve");
    child.send_signal(Signal::KILL);
    fixture.kill_stubs();
    child.wait();
    let content = fixture.read_file(format!("{WORKTREE}/list"));
    assert!(content.contains("lane\n=======\nupstream\n"), "{content}");
    fixture.expect_writer(build_resolution());
    fixture.expect_reviewer(Expectation::approve(&["list"]));
    fixture.run_twogate("land a --resolve").assert_success();
    assert_landed(&fixture, &base, 1);
}

#[test]
fn killed_merge_of_conflicts_resumes_with_both_sides() {
    let fixture = create_conflicting_lane();
    fixture.expect_writer(build_resolution().always());
    kill_at_each_step(&fixture, "rebase a --resolve", || {
        fixture.run_twogate("rebase a --resolve").assert_success();
        let content = fixture.read_file(format!("{WORKTREE}/list"));
        assert_eq!(content, format!("{LIST_CONTENT}lane\nupstream\n"));
        assert_eq!(fixture.list_diff_paths(), ["list"]);
    });
}

#[test]
fn writer_and_reviewer_are_told_of_modify_delete_conflicts() {
    let fixture = create_fixture_with_check();
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_append_turn().delete_file("README.md"),
    );
    let base = advance_main(&fixture, "rm list; echo upstream >> README.md");
    let turn = Expectation::implement()
        .when_prompt_contains("list: the new base deleted or moved it")
        .when_prompt_contains("README.md: the change deleted or moved it")
        .delete_file("README.md");
    fixture.expect_writer(turn);
    fixture.expect_reviewer(Expectation::approve(&["list", "README.md"]));
    fixture.run_twogate("land a --resolve").assert_success();
    fixture.assert_prompt_contains("list: the new base deleted or moved it");
    assert_eq!(fixture.read_file("list"), format!("{LIST_CONTENT}lane\n"));
    assert_landed(&fixture, &base, 1);
}

#[test]
fn conflict_that_is_not_text_changes_nothing_and_its_hint_resolves_it() {
    for (lane_edit, upstream_edit) in [
        ("printf '\\0lane' > item", "printf '\\0upstream' > item"),
        ("ln -s list item", "ln -s README.md item"),
        (
            "echo lane > item",
            "mkdir item && echo upstream > item/file",
        ),
        (
            "mkdir item && echo lane > item/file",
            "echo upstream > item",
        ),
    ] {
        let fixture = create_fixture_with_check();
        pass_both_gates(
            &fixture,
            "a --worktree",
            build_append_turn().run_shell(lane_edit),
        );
        advance_main(&fixture, upstream_edit);
        let state = read_worktree_state(&fixture, WORKTREE);
        let refusal = fixture.assert_refused("land a --resolve", "item is not one of text");
        assert_eq!(read_worktree_state(&fixture, WORKTREE), state);
        assert_eq!(parse_hint_commands(&refusal).len(), 2);
        fixture.run_hint_commands(&refusal);
        assert_eq!(fixture.list_diff_paths(), ["list"], "{lane_edit}");
    }
}

repeat_with_claude_writer!(
    lanes_that_append_to_one_file_land_with_one_turn_and_one_resumed_review,
    failed_and_killed_resolutions_continue,
);
