//! What `prune` removes and retains.

use super::{WORKTREE, build_add_file_turn, land_lane, pass_both_gates};
use crate::fixture::{Expectation, LaneFixture};

/// Creates a repository in which the lane `a` has landed and been merged.
fn create_merged_fixture() -> LaneFixture {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file(".gitignore", ".env\nnode_modules\ncache\nvendor\ndata\n")
        .write_file(".worktreeinclude", ".env\n");
    fixture.write_file(".env", "KEY=1\n").commit_all("Ignore");
    fixture.set_env("CL_SETUP", "mkdir vendor && echo lib > vendor/lib");
    land_lane(&fixture, "a");
    fixture.run_git("merge -q twogate/a");
    fixture
}

fn has_branch(fixture: &LaneFixture) -> bool {
    !fixture.run_git("branch --list twogate/a").is_empty()
}

#[test]
fn prune_removes_merged_lane_and_caches_unless_dry_run() {
    let fixture = create_merged_fixture();
    fixture
        .write_file(format!("{WORKTREE}/node_modules/x/index.js"), "x")
        .write_file(format!("{WORKTREE}/cache/CACHEDIR.TAG"), "");
    let dry_run = fixture.run_twogate("prune --dry-run").assert_success();
    assert!(
        fixture.path_exists(WORKTREE)
            && has_branch(&fixture)
            && fixture.path_exists(".git/twogate/closed/a/logs")
    );
    let pruned = fixture.run_twogate("prune").assert_success();
    assert_eq!(
        dry_run.stdout.replace("would remove", "removed"),
        pruned.stdout
    );
    assert!(
        !fixture.path_exists("../repo.lanes")
            && !has_branch(&fixture)
            && !fixture.path_exists(".git/twogate/closed/a/logs")
    );
    assert_eq!(
        fixture
            .run_shell("cat .git/twogate/objects/*/* | wc -c")
            .stdout
            .trim(),
        "0"
    );
    assert_eq!(fixture.run_git("worktree list").lines().count(), 1);
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("nothing to prune");
    fixture.run_twogate("audit HEAD~..").assert_success();
}

#[test]
fn prune_removes_caches_that_ignore_themselves() {
    let fixture = create_merged_fixture();
    for (directory, marker) in [(".ruff_cache", "CACHEDIR.TAG"), (".venv", "pyvenv.cfg")] {
        fixture
            .write_file(format!("{WORKTREE}/{directory}/.gitignore"), "*\n")
            .write_file(format!("{WORKTREE}/{directory}/{marker}"), "")
            .write_file(format!("{WORKTREE}/{directory}/lib/entry"), "x");
    }
    fixture
        .write_file(format!("{WORKTREE}/notes/.gitignore"), "*\n")
        .run_twogate("prune")
        .assert_stdout_contains("of its own: notes/.gitignore;");
    fixture.remove_path(format!("{WORKTREE}/notes"));
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE));
}

#[test]
fn prune_removes_redirected_output_unless_it_was_edited() {
    let fixture = create_merged_fixture();
    let script = format!(
        "cd {WORKTREE} && mkdir data && for path in run.log data/run.log status.txt pr.md; do
             twogate report a > $path || exit
         done
         echo Notes >> pr.md && touch -t 209901010000 pr.md run.log"
    );
    fixture.run_shell(&script).assert_success();
    fixture
        .run_twogate("prune")
        .assert_stdout_contains("has uncommitted work: pr.md\n");
    fixture.remove_path(format!("{WORKTREE}/pr.md"));
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE) && !has_branch(&fixture));
}

#[test]
fn prune_retains_worktree_with_unique_state() {
    let fixture = create_merged_fixture();
    for (setup, reason, undo) in [
        ("echo x > new", "uncommitted", "rm new"),
        ("echo x >> a.txt", "uncommitted", "git checkout a.txt"),
        ("echo x > s; git add s; rm s", "uncommitted", "git reset"),
        (
            "git update-index --assume-unchanged a.txt",
            "a.txt",
            "git update-index --no-assume-unchanged a.txt",
        ),
        ("echo KEY=2 > .env", ".env", "echo KEY=1 > .env"),
        ("mkdir data; echo x > data/db", "data/db", "rm data/db"),
        ("echo x > vendor/mine", "vendor/mine", "rm vendor/mine"),
        (
            "git commit --allow-empty -m More",
            "not merged",
            "git reset HEAD~",
        ),
        (
            "git switch --detach",
            "not on twogate/a",
            "git switch twogate/a",
        ),
        ("git worktree lock .", "locked", "git worktree unlock ."),
    ] {
        fixture
            .run_shell(&format!("cd {WORKTREE} && {setup}"))
            .assert_success();
        fixture
            .run_twogate("prune")
            .assert_success()
            .assert_stdout_contains(reason);
        assert!(
            fixture.path_exists(WORKTREE) && has_branch(&fixture),
            "{setup}"
        );
        fixture
            .run_shell(&format!("cd {WORKTREE} && {undo}"))
            .assert_success();
    }
    fixture
        .build_twogate("prune")
        .current_dir(WORKTREE)
        .run()
        .assert_success()
        .assert_stdout_contains("current directory");
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE));
}

#[test]
fn prune_detects_squash_merge_in_target_history() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    fixture
        .write_file("a.txt", "not the lane's\n")
        .commit_all("Same path");
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("not merged");
    fixture.run_git("revert --no-edit HEAD");
    fixture
        .run_shell("git merge -q --squash twogate/a && git commit -qm Squash")
        .assert_success();
    fixture
        .write_file("a.txt", "rewritten since\n")
        .commit_all("Later");
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE) && !has_branch(&fixture));
    fixture
        .run_shell("git reflog expire --expire=now --all && git gc -q --prune=now")
        .assert_success();
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("\n+a\n");
}

#[test]
fn prune_retains_edits_of_abandoned_lane() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    fixture.run_twogate("abandon a").assert_success();
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("uncommitted");
    assert_eq!(fixture.read_file(format!("{WORKTREE}/a.txt")), "a\n");
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("\n+a\n");
    fixture.remove_path(format!("{WORKTREE}/a.txt"));
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(WORKTREE));
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("no longer stored");
}

#[test]
fn prune_preserves_open_and_running_lanes() {
    let fixture = create_merged_fixture();
    pass_both_gates(&fixture, "b --worktree", build_add_file_turn("b"));
    fixture.write_file("../repo.lanes/b/b.txt", "by hand\n");
    fixture.run_twogate("prune").assert_success();
    fixture
        .run_twogate("show b diff")
        .assert_success()
        .assert_stdout_contains("-b\n+by hand");
    fixture.write_file("../repo.lanes/b/b.txt", "again\n");
    fixture.expect_claude(Expectation::approve(&["b.txt"]).pause_at("judging"));
    let gate = fixture.spawn_twogate("gate b");
    fixture.wait_for_pause("judging");
    fixture.run_twogate("prune").assert_success();
    fixture.resume_stub("judging");
    gate.wait().assert_success();
    fixture.run_twogate("release b --commit").assert_success();
    assert_eq!(fixture.run_git("show twogate/b:b.txt"), "again");
}

#[test]
fn prune_retains_worktree_used_by_another_open_lane() {
    let fixture = create_merged_fixture();
    fixture.expect_codex(Expectation::plan("More."));
    fixture
        .build_twogate("plan b -m More")
        .current_dir(WORKTREE)
        .run()
        .assert_success();
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("lane b");
    assert!(fixture.path_exists(WORKTREE));
}

#[test]
fn prompt_reopens_pruned_lane_on_same_thread() {
    let fixture = create_merged_fixture();
    let previous_call = fixture.get_last_call();
    fixture.run_twogate("prune").assert_success();
    fixture.expect_codex(build_add_file_turn("more").on_thread_of(&previous_call));
    fixture.run_twogate("prompt a 'One more'").assert_success();
    fixture.approve_diff("a");
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("diff --name-only main twogate/a"),
        "more.txt"
    );
    assert_eq!(
        fixture
            .run_shell(&format!("cd {WORKTREE} && cat .env vendor/lib a.txt"))
            .stdout,
        "KEY=1\nlib\na\n"
    );
    assert_eq!(fixture.run_git("status --porcelain"), "");
}

#[test]
fn follow_up_starts_from_merge_target_and_ignores_unrelated_worktree() {
    let fixture = LaneFixture::named("a");
    fixture.add_remote();
    land_lane(&fixture, "a");
    fixture.run_shell("git push -q origin twogate/a:main && twogate prune && git worktree add -q --detach ../mine/a")
        .assert_success();
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("nothing to prune");
    fixture.expect_codex(build_add_file_turn("more").run_shell("test -e a.txt"));
    fixture.run_twogate("prompt a 'One more'").assert_success();
    assert!(
        fixture.path_exists(format!("{WORKTREE}/more.txt"))
            && !fixture.path_exists("../mine/a/more.txt")
    );
}

#[test]
fn prune_without_lanes_creates_no_state() {
    let fixture = LaneFixture::named("a");
    fixture
        .run_twogate("prune")
        .assert_success()
        .assert_stdout_contains("nothing to prune");
    assert!(!fixture.path_exists(".git/twogate"));
}
