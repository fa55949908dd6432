//! Git commands move a lane's changes out of its worktree between twogate commands.

use super::{CHANGED_PATHS, LaneFixture, build_app_text, build_write_turn};
use crate::fixture::Expectation;

fn create_fixture_with_hooks() -> LaneFixture {
    let fixture = LaneFixture::new();
    fixture.add_remote();
    fixture.run_twogate("init --hooks").assert_success();
    fixture.with_implemented_lane()
}

#[test]
fn hotfix_during_stash_is_excluded_from_lane_and_can_be_pushed() {
    let fixture = create_fixture_with_hooks();
    fixture.run_git("stash -qu");
    fixture.write_file("README.md", "# Fixed\n");
    fixture.assert_state("parked", 3);
    fixture.assert_refused("show auth diff", "in the stash");
    fixture
        .run_shell("git commit -qam Hotfix && git push -q")
        .assert_success();
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    fixture.run_twogate("audit HEAD~..").assert_success();
}

#[test]
fn pre_push_denies_commit_of_lane_paths_despite_stash() {
    let fixture = create_fixture_with_hooks();
    fixture
        .run_shell("git stash -qu && git stash apply -q && echo x | tee app.txt auth.rs")
        .assert_success();
    fixture.commit_all("WIP");
    fixture
        .run_shell("git push -q")
        .assert_exit_code(1)
        .assert_stderr_contains("unreviewed versions");
}

#[test]
fn status_locates_changes_committed_on_new_branch() {
    for edit_command in ["true", "echo x | tee app.txt auth.rs"] {
        let fixture = create_fixture_with_hooks();
        fixture.run_shell(&format!(
            "git switch -qc feat && {edit_command} && git add -A && git commit -qm WIP && git switch -q main"
        ))
        .assert_success();
        fixture
            .run_shell("git push -q origin feat")
            .assert_exit_code(1)
            .assert_stderr_contains("unreviewed versions");
        assert_eq!(fixture.run_next_command(), "git switch feat");
        fixture.run_next_commands();
    }
}

#[test]
fn next_commands_restore_deleted_branch() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture.commit_all("WIP");
    fixture
        .run_shell("git switch -q main && git branch -qD feature")
        .assert_success();
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn next_commands_restore_moved_or_deleted_worktree() {
    let fixture = LaneFixture::new();
    fixture
        .expect_codex(Expectation::plan("Add it."))
        .run_twogate("plan auth -m Brief --worktree")
        .assert_success();
    fixture
        .expect_codex(build_write_turn())
        .run_shell("twogate approve auth plan && twogate impl auth")
        .assert_success();
    fixture
        .run_shell("cd .. && mv repo new && mv repo.lanes new.lanes")
        .assert_success();
    let status = fixture
        .build_twogate("status --json")
        .current_dir(fixture.root().join("new"))
        .run()
        .parse_json();
    let restore_command = status["lanes"][0]["next"].as_str().unwrap();
    fixture
        .build_command(
            "sh",
            [
                "-c",
                &format!("{restore_command} && twogate show auth diff"),
            ],
        )
        .current_dir(fixture.root().join("new"))
        .run()
        .assert_success()
        .assert_stdout_contains("+fn login");
    fixture
        .build_command("sh", ["-c", "mv new repo && rm -rf new.lanes"])
        .current_dir(fixture.root())
        .run()
        .assert_success();
    fixture.run_next_command();
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn conflicting_pull_requires_rebase_even_after_approval() {
    for finish_command in ["true", "git commit -q --no-edit"] {
        let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
        fixture.commit_all("WIP");
        fixture.push_upstream("app.txt", &build_app_text("theirs", "end"));
        fixture
            .run_shell("git pull -q --no-rebase origin main")
            .assert_exit_code(1);
        assert!(
            fixture
                .get_status_field("detail")
                .contains("resolve the conflicts first")
        );
        fixture
            .write_file("app.txt", build_app_text("both", "end"))
            .run_shell(&format!("git add app.txt && {finish_command}"))
            .assert_success();
        assert_eq!(fixture.get_status_field("next"), "twogate rebase auth");
        fixture.approve_diff("auth");
        fixture.run_hint_commands(&fixture.assert_refused("release auth", "a newer base"));
        fixture.run_next_commands();
        fixture.run_git("merge-base --is-ancestor origin/main HEAD");
    }
}
