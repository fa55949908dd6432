//! `land`: its model calls, the checkout of its target, kills and concurrency.

use super::crash_recovery::kill_at_each_step;
use super::rebases::{advance_main, build_append_turn};
use super::{
    WORKTREE, build_add_file_turn, create_fixture_with_check, land_lane, pass_both_gates,
    read_worktree_state,
};
use crate::fixture::{Expectation, LaneFixture, wait_until};

/// Creates each of `lanes` in its own worktree, with `{lane}.txt` approved.
fn create_disjoint_lanes(lanes: &[&str]) -> LaneFixture {
    let fixture = create_fixture_with_check();
    for lane in lanes {
        pass_both_gates(
            &fixture,
            &format!("{lane} --worktree"),
            build_add_file_turn(lane),
        );
    }
    fixture
}

/// Asserts that `main` is checked out cleanly, and has `commit_count` covered commits after `base`.
#[track_caller]
pub(super) fn assert_landed(fixture: &LaneFixture, base: &str, commit_count: usize) {
    let range = format!("{base}..main");
    assert_eq!(
        fixture.run_git(["rev-list", "--count", &range]),
        commit_count.to_string()
    );
    assert_eq!(fixture.run_git("status --porcelain"), "");
    fixture.run_twogate(["audit", &range]).assert_success();
}

#[test]
fn disjoint_lanes_land_once_with_checks_and_no_model_call() {
    let fixture = create_disjoint_lanes(&["a", "b"]);
    let base = fixture.run_git("rev-parse main");
    fixture.add_remote();
    fixture.write_script(".git/hooks/commit-msg", "echo 'Hooked: yes' >> \"$1\"");
    let call_count = fixture.list_calls().len();
    for _ in 0..2 {
        fixture
            .run_twogate("land a b")
            .assert_success()
            .assert_stdout_contains("b landed as");
        assert_landed(&fixture, &base, 2);
    }
    assert_eq!(fixture.list_calls().len(), call_count);
    assert_eq!(fixture.read_file("../checks").lines().count(), 3);
    assert_eq!(fixture.read_file("b.txt"), "b\n");
    assert!(fixture.run_git("log -1").contains("Hooked: yes"));
    assert_eq!(fixture.run_git("rev-parse origin/main"), base);
    fixture.run_twogate("prune").assert_success();
    let result = fixture
        .run_twogate("land b --json")
        .assert_success()
        .parse_json();
    assert_eq!(result["commit"], fixture.run_git("rev-parse main"));
}

#[test]
fn overlapping_lane_lands_after_one_resumed_review() {
    let fixture = create_fixture_with_check();
    fixture.pass_plan_gate_in(".", "a", "--worktree -m Append", "Append.");
    fixture.implement_lane("a", build_append_turn().write_file("other", "UNCHANGED\n"));
    fixture.expect_reviewer(Expectation::approve(&["list", "other"]));
    fixture.run_twogate("gate a").assert_success();
    let first_review = fixture.get_last_call();
    let base = advance_main(&fixture, "sed 's/^1$/upstream/' list > new && mv new list");
    let call_count = fixture.list_calls().len();
    fixture.expect_reviewer(Expectation::approve(&["list"]).on_thread_of(&first_review));
    fixture.run_twogate("land a").assert_success();
    assert_eq!(fixture.list_calls().len(), call_count + 1);
    snap!(fixture.redact(&fixture.get_last_call().prompt));
    fixture.assert_prompt_excludes("UNCHANGED");
    assert_landed(&fixture, &base, 1);
}

#[test]
fn rejected_overlap_does_not_land_and_later_lane_does() {
    let fixture = create_disjoint_lanes(&["b"]);
    pass_both_gates(&fixture, "a --worktree", build_append_turn());
    let base = advance_main(&fixture, "sed 's/^1$/upstream/' list > new && mv new list");
    fixture.expect_reviewer(Expectation::revise(&["list"], &["It undoes upstream."]));
    for _ in 0..2 {
        fixture
            .run_twogate("land a b")
            .assert_exit_code(3)
            .assert_stdout_contains("It undoes upstream.")
            .assert_stdout_contains("next: twogate revise a");
        assert_landed(&fixture, &base, 1);
    }
}

#[test]
fn check_that_fails_on_new_base_stops_landing() {
    let fixture = create_disjoint_lanes(&["a"]);
    let base = advance_main(&fixture, "touch broken");
    let result = fixture
        .run_twogate("land a --json")
        .assert_exit_code(3)
        .parse_json();
    assert_eq!(result["result"], "needs_review");
    assert_eq!(fixture.run_git("rev-parse main"), base);
}

#[test]
fn unapproved_or_rewritten_diff_does_not_land() {
    let fixture = create_disjoint_lanes(&["a", "b"]);
    let base = fixture.run_git("rev-parse main");
    fixture.write_file(format!("{WORKTREE}/a.txt"), "edited\n");
    fixture.write_script(".git/hooks/pre-commit", "echo formatted > b.txt");
    fixture
        .run_twogate("land a b")
        .assert_exit_code(3)
        .assert_stderr_contains("a hook rewrote");
    fixture.run_twogate("land a b").assert_exit_code(3);
    assert_eq!(fixture.run_git("rev-parse main"), base);
}

#[test]
fn committed_lane_is_rebased_before_it_lands() {
    let fixture = create_fixture_with_check();
    land_lane(&fixture, "a");
    let base = advance_main(&fixture, "touch upstream");
    fixture.run_twogate("land a").assert_success();
    assert_landed(&fixture, &base, 1);
    assert_eq!(fixture.read_file("../checks").lines().count(), 2);
}

#[test]
fn identical_change_lands_once() {
    let fixture = create_disjoint_lanes(&["a"]);
    pass_both_gates(&fixture, "b --worktree", build_add_file_turn("a"));
    let base = fixture.run_git("rev-parse main");
    fixture.run_twogate("land a b").assert_success();
    assert_landed(&fixture, &base, 1);
}

#[test]
fn lane_on_its_target_lands_by_its_commit() {
    let fixture = create_fixture_with_check();
    let base = fixture.run_git("rev-parse main");
    pass_both_gates(&fixture, "a", build_add_file_turn("a"));
    fixture
        .run_twogate("land a")
        .assert_success()
        .assert_stderr_contains("was made on main");
    assert_landed(&fixture, &base, 1);
}

#[test]
fn landing_retains_unrelated_uncommitted_work() {
    let fixture = create_disjoint_lanes(&["a"]);
    let edits = "echo staged >> list && git add list && echo more >> list && touch notes";
    fixture.run_shell(edits).assert_success();
    fixture.run_twogate("land a").assert_success();
    assert_eq!(fixture.run_git("status --porcelain"), "MM list\n?? notes");
    assert_eq!(fixture.read_file("a.txt"), "a\n");
}

#[test]
fn landing_refuses_to_overwrite_uncommitted_work_until_it_is_moved() {
    let fixture = create_fixture_with_check();
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_append_turn().write_file("new", "new\n"),
    );
    let base = fixture.run_git("rev-parse main");
    for (edit, path) in [
        ("echo mine >> list", "list"),
        ("rm list", "list"),
        (
            "echo mine >> list && git add list && git restore -s HEAD list",
            "list",
        ),
        ("printf ne > new", "new"),
        ("echo new > .git/info/exclude && echo mine > new", "new"),
    ] {
        fixture
            .run_shell(&format!("mkdir -p .git/info && {edit}"))
            .assert_success();
        let state = read_worktree_state(&fixture, ".");
        for _ in 0..2 {
            fixture.assert_refused("land a", &format!("uncommitted work: {path}"));
        }
        assert_eq!(read_worktree_state(&fixture, "."), state);
        fixture
            .run_shell("git reset -q --hard && rm -f new .git/info/exclude")
            .assert_success();
    }
    fixture.run_twogate("land a").assert_success();
    assert_landed(&fixture, &base, 1);
}

#[test]
fn into_moves_only_that_branch_and_its_worktree() {
    let fixture = create_disjoint_lanes(&["a", "b"]);
    fixture.run_git("branch parked");
    fixture.run_git("worktree add -q -b linked ../linked");
    let state = read_worktree_state(&fixture, ".");
    fixture.run_twogate("land a --into parked").assert_success();
    fixture.run_twogate("land b --into linked").assert_success();
    assert_eq!(fixture.run_git("diff --name-only main parked"), "a.txt");
    assert_eq!(fixture.read_file("../linked/b.txt"), "b\n");
    assert_eq!(fixture.run_git("-C ../linked status --porcelain"), "");
    assert_eq!(read_worktree_state(&fixture, "."), state);
}

#[test]
fn land_refuses_invalid_target_and_unknown_lane() {
    let fixture = create_disjoint_lanes(&["a"]);
    fixture.run_git("branch older main~");
    fixture.assert_refused("land a --into older", "which older lacks");
    for branch in ["missing", "main~1"] {
        fixture.assert_refused(&format!("land a --into {branch}"), "no local branch");
    }
    fixture.assert_refused("land a unknown", "no lane `unknown`");
    fixture.assert_state("approved", 0);
}

#[test]
fn commit_on_target_during_landing_is_retained() {
    let fixture = create_disjoint_lanes(&["a"]);
    let hook = format!(
        "rm \"$0\"; unset GIT_INDEX_FILE GIT_DIR; cd {} && touch racer && git add racer && git commit -qm Race",
        fixture.repo().display()
    );
    fixture.write_script(".git/hooks/pre-commit", &hook);
    fixture.run_twogate("land a").assert_success();
    assert_eq!(fixture.run_git("log -1 --format=%s main~"), "Race");
    assert_landed(&fixture, "main~", 1);
}

#[test]
fn concurrent_landings_wait_for_branch_lock() {
    let fixture = create_disjoint_lanes(&["a", "b"]);
    let base = fixture.run_git("rev-parse main");
    let root = fixture.root().display();
    let hook = format!("touch {root}/paused; until [ -e {root}/resumed ]; do sleep 0.01; done");
    fixture.write_script(".git/hooks/pre-commit", &hook);
    let first = fixture.spawn_twogate("land a");
    wait_until("the hook to start", || {
        fixture.path_exists("../paused").then_some(())
    });
    let second = fixture.spawn_until_blocked("land b a");
    fixture.write_file("../resumed", "");
    first.wait().assert_success();
    second.wait().assert_success();
    assert_landed(&fixture, &base, 2);
}

#[test]
fn killed_landing_resumes_and_lands_once() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_add_file_turn("a").delete_file("README.md"),
    );
    let base = advance_main(&fixture, "touch upstream");
    kill_at_each_step(&fixture, "land a", || {
        fixture.run_twogate("land a").assert_success();
        assert_landed(&fixture, &base, 1);
        assert_eq!(fixture.read_file("a.txt"), "a\n");
    });
}

#[test]
fn next_landing_completes_checkout_that_git_wrote_in_part() {
    let fixture = create_disjoint_lanes(&["b"]);
    let turn = build_append_turn()
        .write_file("new", "content\n")
        .delete_file("README.md");
    pass_both_gates(&fixture, "a --worktree", turn);
    let base = fixture.run_git("rev-parse main");
    let git = which::which("git").unwrap();
    let partial_checkout = "rm list README.md; printf cont > new; kill -9 $PPID; exit 1";
    let wrapper = format!(
        "case \"$*\" in *'read-tree --no-recurse-submodules -m -u'*) cd {}; {partial_checkout};; esac; exec {} \"$@\"",
        fixture.repo().display(),
        git.display()
    );
    fixture.write_script("../wrappers/git", &wrapper);
    let root = fixture.root().display();
    let path = format!("{root}/wrappers:{root}/bin");
    fixture
        .build_twogate("land a")
        .env("PATH", path)
        .run()
        .assert_exit_code(-9);
    fixture.run_twogate("land b a").assert_success();
    assert_landed(&fixture, &base, 2);
    assert_eq!(fixture.read_file("new"), "content\n");
}
