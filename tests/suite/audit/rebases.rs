//! `rebase`: when it transfers an approval, when it requires a review, and when it refuses.

use super::{
    LIST_CONTENT, WORKTREE, build_add_file_turn, create_fixture_with_check, land_lane,
    pass_both_gates, read_worktree_state,
};
use crate::fixture::{CommandOutput, Expectation, LaneFixture};

pub(super) fn build_append_turn() -> Expectation {
    Expectation::implement().run_shell("echo lane >> list")
}

pub(super) fn advance_main(fixture: &LaneFixture, command: &str) -> String {
    fixture.run_shell(command).assert_success();
    fixture.commit_all("Main moves")
}

/// Returns the commands in the hint of `refusal`, in order.
pub(super) fn list_hint_commands(refusal: &CommandOutput) -> Vec<String> {
    let hint = refusal
        .stderr
        .split_once("hint:")
        .unwrap_or_else(|| panic!("{refusal}"))
        .1;
    hint.split('`')
        .skip(1)
        .step_by(2)
        .map(str::to_owned)
        .collect()
}

/// Releases the lane `a`, and asserts that it is one covered commit on `main` that changes `paths`.
#[track_caller]
pub(super) fn assert_lands_on_main(fixture: &LaneFixture, paths: &str) {
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("rev-parse twogate/a~"),
        fixture.run_git("rev-parse main")
    );
    assert_eq!(
        fixture.run_git("diff --name-only --no-renames main twogate/a"),
        paths
    );
    fixture
        .run_twogate("audit main..twogate/a")
        .assert_success();
}

#[test]
fn rebase_transfers_approval_of_identical_change_after_checks() {
    let fixture = create_fixture_with_check();
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_append_turn()
            .write_file("new", "new\n")
            .delete_file("README.md"),
    );
    assert_eq!(
        fixture
            .run_twogate("rebase a --json")
            .assert_success()
            .parse_json()["moved"],
        false
    );
    for (check_run_count, file) in [(2, "one"), (3, "two")] {
        advance_main(&fixture, &format!("touch {file}"));
        let rebased = fixture
            .run_twogate("rebase a --json")
            .assert_success()
            .parse_json();
        assert_eq!(
            [&rebased["moved"], &rebased["status"]["carried"]],
            [true, true]
        );
        assert_eq!(
            fixture.read_file("../checks").lines().count(),
            check_run_count
        );
    }
    assert_eq!(
        fixture.run_git("for-each-ref refs/twogate/before-rebase refs/twogate/receipts"),
        ""
    );
    assert_lands_on_main(&fixture, "README.md\nlist\nnew");
    assert_eq!(fixture.list_called_programs().len(), 2);
}

#[test]
fn check_failure_on_new_base_prevents_approval_transfer() {
    let fixture = create_fixture_with_check();
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    advance_main(&fixture, "touch broken");
    fixture.run_twogate("rebase a").assert_stdout_contains("F1");
    fixture
        .run_twogate("release a")
        .assert_refused("has not been approved");
    advance_main(&fixture, "rm broken");
    fixture.run_twogate("rebase a");
    fixture
        .run_twogate("release a")
        .assert_refused("has not been approved");
    fixture.approve_diff("a");
    assert_lands_on_main(&fixture, "a.txt");
}

#[test]
fn overlapping_clean_merge_requires_review_with_overlap_note() {
    // The first two cases do not change the patch ID.
    for (main_edit, path) in [
        ("sed 1s/$/' '/ list > new; mv new list", "list"),
        ("chmod +x list", "list"),
        ("mv list moved", "moved"),
    ] {
        let fixture = create_fixture_with_check();
        pass_both_gates(&fixture, "a --worktree", build_append_turn());
        advance_main(&fixture, main_edit);
        let overlap = std::collections::BTreeSet::from(["list", path]);
        assert_eq!(
            fixture
                .run_twogate("rebase a --json")
                .assert_success()
                .parse_json()["overlap"],
            serde_json::json!(overlap)
        );
        assert_eq!(
            fixture.read_file(format!("{WORKTREE}/{path}")),
            fixture.read_file(path) + "lane\n"
        );
        fixture
            .run_twogate("release a")
            .assert_refused("has not been approved");
        fixture.expect_claude(
            Expectation::approve(&[path]).when_prompt_contains("also changed these files"),
        );
        fixture.run_twogate("gate a").assert_success();
        assert_lands_on_main(&fixture, path);
    }
}

#[test]
fn rebase_does_not_approve_edited_or_unreviewed_changes() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    fixture.write_file(format!("{WORKTREE}/a.txt"), "a \n");
    for file in ["one", "two"] {
        advance_main(&fixture, &format!("touch {file}"));
        assert_eq!(
            fixture
                .run_twogate("rebase a --json")
                .assert_success()
                .parse_json()["status"]["state"],
            "review"
        );
        fixture
            .run_twogate("release a")
            .assert_refused("has not been approved");
    }
    assert_eq!(fixture.read_file(format!("{WORKTREE}/a.txt")), "a \n");
}

#[test]
fn conflict_changes_nothing_and_hint_commands_resolve_it() {
    for (path, commit) in [("list", false), ("it's new", false), ("list", true)] {
        let fixture = create_fixture_with_check();
        let build_append_command = |text| format!("echo {text} >> \"{path}\"");
        let turn = build_add_file_turn("a").run_shell(&build_append_command("lane"));
        pass_both_gates(&fixture, "a --worktree --setup 'echo mine > notes'", turn);
        if commit {
            fixture.run_git(["-C", WORKTREE, "commit", "-qam", "Work"]);
        }
        advance_main(&fixture, &build_append_command("main"));
        let state_before = read_worktree_state(&fixture, WORKTREE);
        let refusal = fixture
            .run_twogate("rebase a")
            .assert_refused("conflicts")
            .assert_stderr_contains(path);
        assert_eq!(read_worktree_state(&fixture, WORKTREE), state_before);
        fixture
            .run_twogate("status a")
            .assert_success()
            .assert_stdout_contains("approved");

        let [
            resolve_command,
            merge_command,
            stage_command,
            finish_command,
        ] = &list_hint_commands(&refusal)[..]
        else {
            panic!("{refusal}")
        };
        assert_eq!(resolve_command, "twogate rebase a --resolve");
        fixture
            .run_shell(merge_command)
            .assert_stderr_contains("conflicts");
        fixture
            .run_shell("echo precious >> README.md && git stash -qm mine")
            .assert_success();
        let conflicted_text = fixture.read_file(format!("{WORKTREE}/{path}"));
        assert!(
            conflicted_text.contains("\nmain\n=======\nlane\n"),
            "{conflicted_text}"
        );
        fixture.run_twogate("release a").assert_refused("unmerged");
        fixture.write_file(format!("{WORKTREE}/{path}"), "both\n");
        fixture.run_shell(stage_command).assert_success();
        fixture.run_shell(finish_command).assert_success();
        fixture
            .run_twogate("release a")
            .assert_refused("has not been approved");
        fixture.approve_diff("a");
        assert_lands_on_main(&fixture, &format!("a.txt\n{path}"));
        assert_eq!(
            fixture.run_git(["-C", WORKTREE, "status", "-s"]),
            "?? notes"
        );
        assert!(fixture.run_git("stash list").contains("mine"));
    }
}

#[test]
fn manually_resolved_merge_becomes_new_base() {
    let fixture = create_fixture_with_check();
    pass_both_gates(&fixture, "a --worktree", build_append_turn());
    advance_main(&fixture, "echo main >> list");
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && git commit -qam Work; git merge main; echo both > list && git add list"
        ))
        .assert_success();
    fixture.run_twogate("rebase a").assert_success();
    fixture.approve_diff("a");
    assert_lands_on_main(&fixture, "list");
}

#[test]
fn rebase_after_pull_updates_only_base() {
    let fixture = create_fixture_with_check();
    fixture.add_remote();
    pass_both_gates(&fixture, "a", build_append_turn());
    fixture.push_upstream("other", "1\n");
    fixture.run_git("pull -q --ff-only");
    let state_before = read_worktree_state(&fixture, ".");
    fixture
        .run_twogate("status a")
        .assert_exit_code(3)
        .assert_stdout_contains("twogate rebase a");
    fixture.run_twogate("rebase a").assert_success();
    assert_eq!(read_worktree_state(&fixture, "."), state_before);
    fixture.run_twogate("release a").assert_success();
}

#[test]
fn rebase_tracks_source_branch_after_rewrite() {
    let fixture = LaneFixture::named("a");
    fixture.run_git("branch feature");
    advance_main(&fixture, "touch main.txt");
    fixture.run_git("switch -q feature");
    fixture
        .write_file("feature.txt", "1\n")
        .commit_all("Feature");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    assert_eq!(
        fixture
            .run_twogate("rebase a --json")
            .assert_success()
            .parse_json()["moved"],
        false
    );
    fixture
        .run_shell("echo 2 > feature.txt && git commit -qa --amend -m Amended")
        .assert_success();
    fixture
        .run_shell(
            "twogate rebase a && twogate release a --commit && git merge -q --ff-only twogate/a",
        )
        .assert_success();
    assert_eq!(
        fixture.run_git("log --format=%s main.."),
        "Do the BRIEF-TEXT\nAmended"
    );
}

#[test]
fn rebase_refuses_invalid_base_or_base_with_unapproved_changes() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    fixture.run_twogate("reject a review No").assert_success();
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && git add -A && git commit -qm Work && git branch copy"
        ))
        .assert_success();
    for onto in ["HEAD", "twogate/a", "copy"] {
        fixture
            .build_twogate(["rebase", "a", "--onto", onto])
            .current_dir(WORKTREE)
            .run()
            .assert_refused("contains unapproved work on a.txt");
    }
    fixture
        .run_twogate("rebase a --onto nowhere")
        .assert_refused("not a commit");
    fixture
        .run_twogate("show a diff")
        .assert_success()
        .assert_stdout_contains("\n+a\n");
}

#[test]
fn base_containing_approved_change_hints_release_at() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    advance_main(&fixture, "echo a > a.txt");
    fixture
        .run_shell(
            &list_hint_commands(
                &fixture
                    .run_twogate("rebase a")
                    .assert_refused("already contains"),
            )[0],
        )
        .assert_success();
    fixture.run_twogate("audit HEAD~..").assert_success();
}

#[test]
fn rebase_reopens_landed_lane_until_main_contains_change() {
    for git_rebase_command in ["true", "git rebase -q main"] {
        let fixture = create_fixture_with_check();
        pass_both_gates(&fixture, "a --worktree", build_append_turn());
        fixture.run_twogate("release a --commit").assert_success();
        fixture.run_twogate("rebase a").assert_refused("is closed");
        advance_main(&fixture, "sed 1d list > new; mv new list");
        fixture
            .run_shell(&format!("cd {WORKTREE} && {git_rebase_command}"))
            .assert_success();
        assert_eq!(
            fixture
                .run_twogate("rebase a --json")
                .assert_success()
                .parse_json()["status"]["state"],
            "review"
        );
        assert_eq!(
            fixture.read_file(format!("{WORKTREE}/list")),
            format!("{}lane\n", &LIST_CONTENT[2..])
        );
        fixture.approve_diff("a");
        assert_lands_on_main(&fixture, "list");
        fixture
            .run_shell("git merge -q --squash twogate/a && git commit -qm Squash")
            .assert_success();
        advance_main(&fixture, "echo later > list");
        fixture.run_twogate("rebase a").assert_refused("is closed");
    }
}

#[test]
fn rebase_of_landed_lane_transfers_approval_but_refuses_later_commits() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    advance_main(&fixture, "touch one");
    fixture.run_twogate("rebase a").assert_success();
    assert_lands_on_main(&fixture, "a.txt");
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && touch later && git add later && git commit -qm Later"
        ))
        .assert_success();
    advance_main(&fixture, "touch two");
    let state_before = read_worktree_state(&fixture, WORKTREE);
    fixture.run_twogate("rebase a").assert_refused("is closed");
    assert_eq!(read_worktree_state(&fixture, WORKTREE), state_before);
}
