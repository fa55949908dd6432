//! Commands that the guard cannot predict, in a worktree that has no lane.

use super::corpus::{WORKTREE, commit_part_of_lane, create_worktree_lane};
use super::{
    assert_allowed, assert_denied, build_hook, create_approved_lane, create_implemented_lane,
    run_hook,
};

#[test]
fn unpredictable_command_is_denied_if_stash_index_or_head_has_lane_work() {
    let fixture = create_worktree_lane();
    let run_setup = |script: &str| fixture.run_shell(script).assert_success();
    let commands = [
        "git stash pop && git commit -am x && git push",
        "git stash apply 0 && git commit -am x && git push",
    ];
    assert_allowed(&fixture, &commands);
    run_setup(&format!(
        "cd {WORKTREE} && git stash -q && git stash apply -q"
    ));
    assert_denied(&fixture, "auth", &commands);

    let commands = ["git reset -q && git commit -am x", "npm version patch -f"];
    assert_allowed(&fixture, &commands);
    run_setup(&format!("cp {WORKTREE}/a.txt ."));
    assert_denied(&fixture, "auth", &commands);
    run_setup("git add a.txt && echo a > a.txt");
    assert_denied(&fixture, "auth", &["git pull && git commit -m x"]);
    assert_allowed(&fixture, &["git pull --rebase && git push"]);
    run_setup("git commit -qm Copy");
    assert_denied(&fixture, "auth", &["git pull --rebase && git push"]);
}

#[test]
fn unpredictable_command_is_denied_if_it_selects_lane_indirectly() {
    let fixture = create_worktree_lane();
    commit_part_of_lane(&fixture);
    assert_denied(
        &fixture,
        "auth",
        &[
            "git config push.default matching && git push",
            "git -c push.default=matching push",
            "git restore --source=twogate/auth a.txt && git commit -am x",
            "git cherry-pick :/wip && git push",
            "git fetch . twogate/auth:copy && git push origin copy",
            "git pull ../repo.lanes/auth && git push",
            "git cherry-pick $(git log --all -1 --format=%H) && git push",
            "cp ../repo.lanes/auth/*.txt . && git commit -am x",
            "d=../repo.lanes; cp $d/auth/a.txt . && git commit -am x",
            "cat <../repo.lanes/auth/a.txt >a.txt; git commit -am x",
            "cd \"$somewhere\" && git commit -am x",
            "git -C \"$somewhere\" commit -am x",
            "echo 'cd ../repo.lanes/auth; git commit -am x' | sh",
        ],
    );
    fixture.run_git("branch -q -u twogate/auth");
    assert_denied(&fixture, "auth", &["git pull && git push origin HEAD"]);
}

#[test]
fn lane_on_main_does_not_block_pull_in_nested_worktree() {
    let fixture = create_implemented_lane();
    fixture.commit_all("wip");
    fixture
        .run_shell(
            "echo nested >> .git/info/exclude && git worktree add -qb fix nested origin/main",
        )
        .assert_success();
    let command = "cd nested && ./fix.sh && git pull --rebase origin main && git push origin fix";
    assert_eq!(run_hook(build_hook(&fixture, command)), None);
    assert_denied(
        &fixture,
        "auth",
        &["cd nested && git rebase main && git push origin fix"],
    );
}

#[test]
fn computed_pathspec_is_allowed_only_if_every_file_is_approved() {
    let fixture = create_approved_lane();
    let command = "git add *.txt && git commit -m x";
    assert_allowed(&fixture, &[command]);
    assert_denied(
        &fixture,
        "separate",
        &[
            "git add a*.txt && git commit -m x && git push",
            "git add -f *.log && git commit -m x",
        ],
    );
    fixture
        .run_shell("echo sneak > a.txt && git add a.txt && echo 'lane a' > a.txt")
        .assert_success();
    assert_denied(&fixture, "a.txt", &["git add b*.txt && git commit -m x"]);
    fixture.run_git("reset -q");
    fixture.write_file("c.txt", "sneak\n");
    assert_denied(&fixture, "auth", &[command]);
}

#[test]
fn release_program_is_denied_while_lane_is_checked_out() {
    let fixture = create_implemented_lane();
    assert_denied(&fixture, "by itself", &["npm version patch -f"]);
    assert_allowed(&fixture, &["npm version patch --no-git-tag-version"]);
    fixture.approve_diff("auth");
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_allowed(&fixture, &["npm version patch -f"]);
}
