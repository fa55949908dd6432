//! `adopt`: a lane on a change that already exists.

use serde_json::json;

use super::{CHANGED_PATHS, LaneFixture};
use crate::fixture::{Expectation, build_verdict};

const AUDIT: &str = "audit origin/main..HEAD";

fn create_adopted_lane() -> LaneFixture {
    LaneFixture::with_own_commits().with_adopted_lane()
}

fn pass_gate(fixture: &LaneFixture, paths: &[&str]) {
    fixture.expect_claude(Expectation::approve(paths));
    fixture.run_twogate("gate auth").assert_success();
}

#[test]
fn own_commits_pass_audit_after_one_review_without_squash() {
    let fixture = LaneFixture::with_own_commits();
    let tip = fixture.run_git("rev-parse HEAD");
    fixture.uninstall_program("codex");
    fixture
        .run_twogate("adopt auth")
        .assert_success()
        .assert_stdout_contains("Adopted 2 changed files and 5 commits");
    fixture.assert_refused("release auth", "has not been approved");
    pass_gate(&fixture, &CHANGED_PATHS);
    fixture.assert_prompt_contains("Draft the login\n\nAdd a trace\n\nFinish the login");
    fixture.assert_prompt_contains("It was written without a plan");
    fixture.assert_prompt_excludes("The approved plan");
    fixture.run_twogate("release auth").assert_success();
    fixture.assert_state("landed", 0);
    fixture
        .run_twogate(AUDIT)
        .assert_success()
        .assert_stdout_contains("(5 commits) lane auth, written by the user, approved by claude");
    fixture
        .run_twogate("report auth")
        .assert_stdout_contains("- **Written** by the user")
        .assert_stdout_contains("### Intent");
    assert_eq!(fixture.run_git("rev-parse HEAD"), tip);
    assert_eq!(fixture.list_called_programs(), ["claude"]);
}

#[test]
fn adopt_includes_uncommitted_and_untracked_files_and_omits_secret_files() {
    let fixture = LaneFixture::with_own_commits();
    fixture
        .write_file("README.md", "# Edited\n")
        .write_file("new.txt", "new\n")
        .write_file(".env", "TOKEN=abcdef0123456789\n");
    let git_status = fixture.run_git("status --porcelain");
    fixture
        .run_twogate("adopt auth")
        .assert_success()
        .assert_stderr_contains(".env");
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md", "app.txt", "auth.rs", "new.txt"]
    );
    assert_eq!(fixture.run_git("status --porcelain"), git_status);
}

#[test]
fn adopt_refuses_without_change_or_intent_and_creates_no_lane() {
    let fixture = LaneFixture::on_feature_branch();
    fixture.assert_refused("adopt auth -m Fix", "nothing to adopt");
    fixture.write_file("new.txt", "new\n");
    fixture
        .assert_refused("adopt auth", "no commit message")
        .assert_stderr_contains("twogate adopt auth -m INTENT");
    fixture.assert_refused("adopt auth -m ' '", "the intent is empty");
    fixture
        .run_twogate("adopt auth -m Fix --base missing")
        .assert_exit_code(2);
    fixture.assert_refused("status auth", "there is no lane");
}

#[test]
fn adopt_works_in_repository_without_commit() {
    let fixture = LaneFixture::from_fixture(crate::fixture::Fixture::unborn(), "auth");
    fixture.write_file("new.txt", "new\n");
    fixture.run_twogate("adopt auth -m Begin").assert_success();
    fixture.run_next_commands();
    assert_eq!(fixture.run_git("log --format=%s"), "Begin");
}

#[test]
fn adopt_refuses_work_of_another_lane() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture.assert_refused(
        "adopt other -m Mine",
        "`auth` is still open in this worktree",
    );
    fixture.assert_refused("adopt auth -m Mine", "has a plan of its own");
}

#[test]
fn run_sends_intent_and_findings_to_new_thread_and_undo_restores_adopted_change() {
    let fixture = create_adopted_lane();
    fixture
        .expect_claude(Expectation::revise(&CHANGED_PATHS, &["It has no limit."]))
        .expect_codex(Expectation::implement().write_file("auth.rs", "wrong\n"));
    fixture.run_twogate("gate auth").assert_exit_code(1);
    fixture.run_twogate("revise auth").assert_success();
    for text in [
        "Finish the login",
        "It has no limit.",
        "taking it over",
        "app.txt\nauth.rs",
    ] {
        fixture.assert_prompt_contains(text);
    }
    let first_turn = fixture.get_last_call();
    fixture.run_twogate("undo auth").assert_success();
    assert_eq!(fixture.read_file("auth.rs"), "fn login() {}\n");

    let second_turn = Expectation::implement().on_thread_of(&first_turn);
    fixture
        .expect_codex(second_turn.write_file("auth.rs", "fn login() { limit() }\n"))
        .expect_claude(Expectation::answer(build_verdict(
            &CHANGED_PATHS,
            &[],
            &["F1"],
        )));
    fixture.run_twogate("revise auth").assert_success();
    fixture.run_twogate("run auth").assert_success();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(fixture.run_git("rev-list --count origin/main..HEAD"), "6");
    assert_eq!(
        fixture.run_git("log -1 --format=%B"),
        "Revise \"Draft the login\""
    );
    fixture
        .run_twogate(AUDIT)
        .assert_success()
        .assert_stdout_contains("written by the user and codex");
}

#[test]
fn change_that_claude_code_adopts_is_gated_by_codex() {
    let fixture = LaneFixture::with_own_commits();
    fixture
        .build_twogate("adopt auth")
        .env("CLAUDECODE", "1")
        .run()
        .assert_success();
    assert_eq!(fixture.get_status()["adopted_by"], "host");
    fixture.expect_codex(Expectation::approve(&CHANGED_PATHS));
    fixture.run_twogate("run auth").assert_success();
    let audit = fixture
        .run_twogate(format!("{AUDIT} --json").as_str())
        .parse_json();
    assert_eq!(audit["covered"][0]["written_by"], json!(["host"]));
}

#[test]
fn pushed_branch_awaits_review_and_gets_receipt_from_run() {
    let fixture = LaneFixture::with_own_commits();
    fixture.run_git("push -qu origin feature");
    let fixture = fixture.with_adopted_lane();
    assert_eq!(fixture.get_status_field("state"), "review");
    fixture
        .run_twogate("rebase auth")
        .assert_success()
        .assert_stdout_contains("no newer base");
    fixture.expect_claude(Expectation::approve(&CHANGED_PATHS));
    fixture
        .run_twogate("run auth")
        .assert_success()
        .assert_stdout_contains("does not send the receipt");
    assert!(
        fixture
            .get_status_field("detail")
            .contains(&fixture.run_git("rev-parse --short=12 HEAD"))
    );
    fixture.run_twogate(AUDIT).assert_success();
}

#[test]
fn partly_pushed_commits_are_no_base_even_without_reflog() {
    let fixture = LaneFixture::with_own_commits();
    fixture.run_git("push -q origin HEAD~3:refs/heads/draft");
    fixture.run_git("reflog expire --expire=all --all");
    let fixture = fixture.with_adopted_lane();
    assert_eq!(fixture.get_status_field("state"), "review");
    fixture.assert_refused(
        "rebase auth --onto origin/draft",
        "contains unapproved work",
    );
}

#[test]
fn pushed_commit_with_content_that_was_removed_is_not_landing() {
    let fixture = LaneFixture::with_own_commits();
    fixture.run_git("reset -q --hard HEAD~1");
    let fixture = fixture.with_adopted_lane();
    fixture
        .write_file("later.txt", "later\n")
        .commit_all("Add another trace");
    fixture.run_git("push -qu origin feature");
    fixture.remove_path("debug.txt");
    fixture.remove_path("later.txt");
    pass_gate(&fixture, &CHANGED_PATHS);
    fixture.run_twogate("release auth").assert_success();
    assert_eq!(fixture.get_status_field("state"), "released");
    fixture.run_next_commands();
    fixture.run_twogate(AUDIT).assert_success();
}

#[test]
fn git_rebase_of_pushed_branch_moves_base_and_keeps_commits() {
    let fixture = create_adopted_lane();
    fixture.run_git("push -qu origin feature");
    fixture.push_upstream("other.txt", "other\n");
    fixture
        .run_shell("git fetch -q && git rebase -q origin/main && git push -qf")
        .assert_success();
    assert_eq!(fixture.run_next_command(), "twogate rebase auth");
    assert_eq!(
        fixture.get_status_field("base"),
        fixture.run_git("rev-parse origin/main")
    );
    fixture.run_next_commands();
    assert_eq!(fixture.run_git("rev-list --count origin/main..HEAD"), "5");
    fixture.run_twogate(AUDIT).assert_success();
}

#[test]
fn adopt_reopens_landed_lane_on_manual_fix_alone() {
    let fixture = LaneFixture::on_feature_branch();
    fixture.write_file("notes.txt", "mine\n");
    let fixture = fixture.with_landed_lane();
    fixture.assert_refused("adopt auth -m Fix", "nothing to adopt");
    fixture.write_file("auth.rs", "fn login() { fixed() }\n");
    fixture.run_git("commit -qam 'Fix the login'");
    fixture.run_twogate(AUDIT).assert_exit_code(1);
    let fixture = fixture.with_adopted_lane();
    assert_eq!(fixture.list_diff_paths(), ["auth.rs"]);
    pass_gate(&fixture, &["auth.rs"]);
    fixture.assert_prompt_contains("Fix the login");
    fixture.run_twogate("release auth").assert_success();
    fixture.run_twogate(AUDIT).assert_success();
}

#[test]
fn second_adopt_changes_nothing_and_switching_branch_parks_lane() {
    let fixture = create_adopted_lane();
    let events = fixture.read_events("auth");
    fixture
        .run_twogate("adopt auth")
        .assert_success()
        .assert_stdout_contains("has this change already");
    assert_eq!(fixture.read_events("auth"), events);
    fixture.run_git("switch -q main");
    assert_eq!(fixture.get_status_field("state"), "parked");
    fixture.assert_refused("adopt auth", "its change is not checked out here");
    fixture.run_next_commands();
}
