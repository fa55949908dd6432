//! Common git workflows around an open lane. Most tests run the printed commands until it lands.

use super::{CHANGED_PATHS, LaneFixture, build_app_text, build_write_turn};
use crate::fixture::lane::parse_hint_commands;
use crate::fixture::{Expectation, Fault};

#[test]
fn manual_edit_is_marked_in_diff_and_listed_in_next_prompt() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.write_file("README.md", "# Mine\n");
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md*", "app.txt", "auth.rs"]
    );
    fixture
        .expect_codex(
            Expectation::implement()
                .when_prompt_contains("keep their changes")
                .when_prompt_contains("README.md"),
        )
        .run_twogate("revise auth -m More")
        .assert_success();
    fixture.write_file("auth.rs", "fn mine() {}\n");
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md*", "app.txt", "auth.rs*"]
    );
    fixture.run_next_commands();
    assert_eq!(
        fixture.list_committed_paths(),
        ["README.md", "app.txt", "auth.rs"]
    );
}

#[test]
fn diff_includes_edits_made_before_first_turn() {
    let fixture = LaneFixture::new();
    fixture.write_file("README.md", "# Mine\n");
    assert_eq!(
        fixture.with_implemented_lane().list_diff_paths(),
        ["README.md*", "app.txt", "auth.rs"]
    );
}

#[test]
fn show_prints_only_changes_since_approval() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.write_file("README.md", "# Mine\n");
    let output = fixture
        .run_twogate("show auth diff")
        .assert_success()
        .assert_stdout_contains("+# Mine");
    assert!(!output.stdout.contains("+fn login"), "{output}");
    fixture
        .run_twogate("show auth diff --full")
        .assert_success()
        .assert_stdout_contains("+# Mine")
        .assert_stdout_contains("+fn login");
    fixture.run_next_commands();
}

#[test]
fn stash_and_branch_switch_park_lane_with_restore_hint() {
    for stash in ["git stash -q --include-untracked", "git stash -q"] {
        let fixture = LaneFixture::on_feature_branch().with_approved_lane();
        fixture
            .run_shell(&format!("{stash} && git switch -qc hotfix main"))
            .assert_success();
        fixture.assert_state("parked", 0);
        fixture
            .write_file("app.txt", build_app_text("start", "fixed"))
            .run_shell("git commit -qam Hotfix")
            .assert_success();
        fixture.assert_state("parked", 0);
        fixture.assert_refused("prompt auth More", "is parked");
        fixture.run_hint_commands(&fixture.assert_refused("release auth", "is parked"));
        assert_eq!(
            fixture.run_next_commands(),
            ["twogate release auth", "twogate release auth --commit"]
        );
        assert_eq!(fixture.run_git("branch --show-current"), "feature");
        assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    }
}

#[test]
fn stash_on_lane_branch_parks_lane() {
    for stash in ["stash -q --include-untracked", "stash -q"] {
        let fixture = LaneFixture::new().with_implemented_lane();
        fixture.run_git(stash);
        fixture.assert_state("parked", 3);
        fixture.run_next_commands();
        assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    }
}

#[test]
fn older_stash_of_same_file_does_not_park_lane() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("app.txt", build_app_text("experiment", "end"))
        .run_git("stash -q");
    let fixture = fixture.with_implemented_lane();
    fixture
        .run_shell("git checkout -q . && git clean -qf")
        .assert_success();
    fixture.assert_state("empty", 3);
}

#[test]
fn hotfix_on_lane_branch_becomes_base() {
    let fixture = LaneFixture::new();
    fixture.add_remote();
    let fixture = fixture.with_implemented_lane();
    fixture.run_git("stash -q --include-untracked");
    let hotfix = fixture
        .write_file("app.txt", build_app_text("start", "fixed"))
        .commit_all("Hotfix");
    fixture.run_git("push -q");
    fixture.run_next_commands();
    assert_eq!(fixture.run_git("rev-parse HEAD~"), hotfix);
    assert_eq!(
        fixture.read_file("app.txt"),
        build_app_text("login", "fixed")
    );
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn parked_lane_does_not_block_other_lane_in_worktree() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture
        .run_shell("git add -A && git commit -qm WIP && git switch -qc hotfix main")
        .assert_success();
    fixture.pass_plan_gate("fix");
    fixture
        .expect_codex(
            Expectation::implement().write_file("app.txt", &build_app_text("start", "fixed")),
        )
        .run_twogate("impl fix")
        .assert_success();
    fixture.approve_diff("fix");
    fixture.run_twogate("release fix --commit").assert_success();
    fixture.assert_state("parked", 3);
    assert_eq!(fixture.run_next_command(), "git switch feature");
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn lane_tracks_branch_switch_with_uncommitted_changes() {
    let fixture = LaneFixture::new().with_approved_lane();
    for (switch, branch) in [
        ("switch -qc login", "login"),
        ("branch -m sign-in", "sign-in"),
    ] {
        fixture.run_git(switch);
        fixture.assert_state("approved", 0);
        assert_eq!(fixture.get_status_field("branch"), branch);
    }
    fixture
        .write_file("auth.rs", "fn mine() {}\n")
        .write_file("app.txt", build_app_text("mine", "end"))
        .run_git("switch -qc edited");
    assert_eq!(fixture.list_diff_paths(), ["app.txt*", "auth.rs*"]);
    fixture.run_next_commands();
    assert_eq!(fixture.run_git("branch --contains HEAD"), "* edited");
}

#[test]
fn lane_on_detached_head_can_be_parked_and_restored() {
    let fixture = LaneFixture::new();
    fixture.run_git("switch -q --detach");
    let fixture = fixture.with_implemented_lane();
    fixture
        .run_shell("git stash -qu && git switch -q main")
        .assert_success();
    fixture.assert_state("parked", 3);
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn failed_turn_can_be_stashed_and_resumed() {
    let fixture = LaneFixture::on_feature_branch().with_ready_lane();
    fixture
        .expect_codex(build_write_turn().fail_with(Fault::StreamTruncated))
        .run_twogate("impl auth")
        .assert_exit_code(4);
    fixture
        .run_shell("git stash -qu && git switch -q main")
        .assert_success();
    fixture.expect_codex(Expectation::implement());
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn diff_excludes_pulled_commits() {
    for pull in [
        "git pull -q --rebase --autostash origin main",
        "git add -A && git commit -qm WIP && git pull -q --no-rebase --no-edit origin main",
        "git add -A && git commit -qm WIP && git pull -q --rebase origin main",
    ] {
        let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
        fixture.push_upstream("news.txt", "News.\n");
        fixture.push_upstream("app.txt", &build_app_text("start", "upstream"));
        fixture.run_shell(pull).assert_success();
        assert_eq!(fixture.run_next_command(), "twogate rebase auth", "{pull}");
        assert_eq!(
            fixture.get_status_field("base"),
            fixture.run_git("rev-parse origin/main")
        );
        assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS, "{pull}");
        fixture.run_next_commands();
        assert_eq!(
            fixture.run_git("show HEAD:app.txt"),
            build_app_text("login", "upstream").trim_end()
        );
        assert_eq!(
            fixture.run_git("diff --name-only origin/main HEAD"),
            CHANGED_PATHS.join("\n")
        );
    }
}

#[test]
fn pull_before_first_turn_needs_no_rebase() {
    let fixture = LaneFixture::on_feature_branch().with_ready_lane();
    fixture.push_upstream("news.txt", "News.\n");
    fixture.run_git("pull -q origin main");
    fixture.expect_codex(build_write_turn());
    assert!(!fixture.run_next_commands().concat().contains("rebase"));
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn rebase_leaves_unreviewed_lane_unreviewed() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture.push_upstream("news.txt", "News.\n");
    fixture.run_git("fetch -q");
    fixture.run_twogate("rebase auth").assert_success();
    assert_eq!(
        fixture.run_git("rev-parse HEAD"),
        fixture.run_git("rev-parse origin/main")
    );
    fixture.assert_state("review", 3);
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn wip_commit_stays_in_diff_and_is_squashed_before_release() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture
        .write_file("token.txt", "secret\n")
        .commit_all("WIP");
    assert_eq!(
        fixture.list_diff_paths(),
        ["app.txt", "auth.rs", "token.txt*"]
    );
    fixture
        .run_shell("git rm -q token.txt && git commit -qm 'Drop the token'")
        .assert_success();
    fixture.approve_diff("auth");
    fixture.assert_state("blocked", 3);
    fixture.run_hint_commands(
        &fixture.assert_refused("release auth", "unreviewed versions of token.txt"),
    );
    fixture.assert_state("landed", 0);
    assert_eq!(
        fixture.run_git("log --format= --name-only main.."),
        CHANGED_PATHS.join("\n")
    );
}

#[test]
fn rebase_refuses_base_containing_lane_changes() {
    let edit_and_commit =
        "echo 'fn mine() {}' > auth.rs && echo mine > app.txt && git add -A && git commit -qm WIP";
    for commit_command in [
        "git add -A && git commit -qm WIP".to_owned(),
        format!("{edit_and_commit} && git branch backup"),
        format!("{edit_and_commit} && git push -qu origin feature"),
        format!("{edit_and_commit} && git push -q origin HEAD:main"),
    ] {
        let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
        fixture.run_shell(&commit_command).assert_success();
        assert_eq!(
            fixture.get_status_field("next"),
            "twogate show auth diff",
            "{commit_command}"
        );
        fixture.assert_refused("rebase auth --onto HEAD", "contains unapproved work");
        assert_eq!(fixture.list_diff_paths().len(), 2);
    }
}

#[test]
fn rebase_conflict_changes_nothing_and_hint_completes_merge() {
    for commit in ["true", "git add -A && git commit -qm WIP"] {
        let fixture = LaneFixture::on_feature_branch().with_approved_lane();
        fixture.push_upstream("app.txt", &build_app_text("theirs", "end"));
        fixture
            .run_shell(&format!("{commit} && git fetch -q"))
            .assert_success();
        let refusal = fixture
            .assert_refused("rebase auth", "conflicts with")
            .assert_stderr_contains("app.txt");
        fixture.assert_state("approved", 0);

        let commands = parse_hint_commands(&refusal);
        fixture
            .run_shell(commands[1])
            .assert_stderr_contains("conflicts");
        fixture.assert_state("blocked", 3);
        fixture
            .write_file("app.txt", build_app_text("theirs and login", "end"))
            .run_git("add app.txt");
        fixture
            .run_shell(commands[commands.len() - 1])
            .assert_success();
        fixture.assert_refused("release auth", "has not been approved");
        fixture
            .run_twogate("show auth diff")
            .assert_success()
            .assert_stdout_contains("-theirs\n+theirs and login");
        fixture.run_next_commands();
        assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    }
}

#[test]
fn lane_lands_after_conflict_in_user_merge_or_rebase() {
    for (start_command, finish_command) in [
        ("git merge origin/main", "git commit -q --no-edit"),
        (
            "git rebase origin/main",
            "GIT_EDITOR=true git rebase --continue",
        ),
    ] {
        let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
        fixture.commit_all("WIP");
        fixture.push_upstream("news.txt", "News.\n");
        fixture.push_upstream("app.txt", &build_app_text("theirs", "end"));
        fixture
            .run_shell(&format!("git fetch -q && {start_command}"))
            .assert_exit_code(1);
        fixture.assert_state("blocked", 3);
        fixture
            .write_file("app.txt", build_app_text("both", "end"))
            .run_shell(&format!("git add app.txt && {finish_command}"))
            .assert_success();
        assert_eq!(fixture.run_next_command(), "twogate rebase auth");
        assert_eq!(
            fixture.list_diff_paths().concat().replace('*', ""),
            CHANGED_PATHS.concat()
        );
        fixture.run_next_commands();
        assert_eq!(fixture.run_git("branch --show-current"), "feature");
        assert_eq!(
            fixture.run_git("diff --name-only origin/main HEAD"),
            CHANGED_PATHS.join("\n")
        );
        fixture.run_git("merge-base --is-ancestor origin/main HEAD");
    }
}

#[test]
fn lane_lands_after_conflict_resolved_with_upstream_version() {
    let fixture = LaneFixture::on_feature_branch().with_implemented_lane();
    fixture.push_upstream("app.txt", &build_app_text("theirs", "end"));
    fixture
        .run_shell(
            "git pull -q --rebase --autostash origin main; git checkout -q origin/main app.txt",
        )
        .assert_success();
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), ["auth.rs"]);
}

#[test]
fn review_must_cover_unquoted_lockfile_and_binary() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .write_file("Cargo.lock", "name = \"dependency\"\n".repeat(60_000))
        .write_file("logo.png", b"\x89PNG\0\xff");
    fixture
        .expect_claude(Expectation::approve(&CHANGED_PATHS))
        .run_twogate("gate auth")
        .assert_exit_code(4)
        .assert_stderr_contains("Cargo.lock")
        .assert_stderr_contains("logo.png");
    fixture.assert_prompt_contains("Cargo.lock (added, +60000 -0, lockfile; NOT in the diff below");
    fixture.assert_prompt_contains("logo.png (added, binary; NOT in the diff below");
    fixture.assert_prompt_excludes("dependency");
    fixture
        .expect_claude(Expectation::approve(&[
            "Cargo.lock",
            "app.txt",
            "auth.rs",
            "logo.png",
        ]))
        .run_twogate("gate auth")
        .assert_success();
    fixture.write_file("logo.png", b"\x89PNG\0\xfe");
    fixture.assert_refused("release auth", "changed after it was approved");
    fixture
        .run_twogate("show auth diff")
        .assert_success()
        .assert_stdout_contains("logo.png");
    fixture.run_next_commands();
}

#[test]
fn squash_hint_resets_only_lane_worktree() {
    let fixture = LaneFixture::new();
    fixture
        .expect_codex(Expectation::plan("Add it."))
        .run_twogate("plan auth -m Brief --worktree")
        .assert_success();
    fixture
        .expect_codex(build_write_turn())
        .run_shell("twogate approve auth plan && twogate impl auth")
        .assert_success();
    let main_commit = fixture.write_file("mine.txt", "\n").commit_all("Mine");
    fixture
        .run_shell(
            "cd ../repo.lanes/auth && touch token && git add -A && git commit -qm WIP && rm token",
        )
        .assert_success();
    fixture.approve_diff("auth");
    fixture
        .run_hint_commands(&fixture.assert_refused("release auth", "unreviewed versions of token"));
    fixture.assert_state("landed", 0);
    assert_eq!(fixture.run_git("rev-parse HEAD"), main_commit);
}
