//! Repositories move, commits are collected, and worktrees nest.

use super::{implement_in_worktree, run_validate};
use crate::fixture::Expectation;
use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, build_write_turn};

const COLLECT_GARBAGE: &str = "git reflog expire --expire=now --all && git gc -q --prune=now";

#[test]
fn lane_lands_after_base_is_amended_and_collected() {
    // A lane that twogate 0.1 opened has no ref for its base.
    for delete_ref in ["true", "git update-ref -d refs/twogate/bases/auth"] {
        for edit in ["true", "echo more >>README.md && git add README.md"] {
            let fixture = LaneFixture::new().with_approved_lane();
            fixture
                .run_shell(&format!(
                    "{delete_ref} && {edit} && git commit -q --amend -m Amended && {COLLECT_GARBAGE}"
                ))
                .assert_success();
            assert!(fixture.list_diff_paths().contains(&"auth.rs".to_owned()));
            fixture.run_next_commands();
            assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
            fixture.run_twogate("status --all").assert_success();
            assert_eq!(fixture.run_git("for-each-ref refs/twogate/bases"), "");
        }
    }
}

#[test]
fn replacement_base_never_contains_lane_work() {
    let fixture = LaneFixture::new();
    fixture.write_file("README.md", "Base\n").commit_all("Base");
    let fixture = fixture.with_implemented_lane();
    fixture
        .run_shell(&format!(
            "git update-ref -d refs/twogate/bases/auth && git add -A && \
             git commit -q --amend -m Amended && {COLLECT_GARBAGE}"
        ))
        .assert_success();
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md*", "app.txt", "auth.rs"]
    );
}

#[test]
fn lane_is_found_after_repository_is_renamed_or_moved() {
    for (move_command, directory) in [
        ("mv repo new", "new"),
        ("mv repo new && mv repo.lanes new.lanes", "new"),
        ("mkdir parent && mv repo repo.lanes parent", "parent/repo"),
    ] {
        let fixture = LaneFixture::new();
        implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
        fixture.write_file("../repo.lanes/auth/auth.rs", "manual edit\n");
        fixture
            .run_shell(&format!(
                "cd .. && {move_command} && cd {directory} && twogate show auth diff && \
                 twogate approve auth review && twogate release auth --commit"
            ))
            .assert_success()
            .assert_stdout_contains("+manual edit");
    }
}

#[test]
fn copy_of_repository_leaves_original_worktree_connected() {
    let fixture = LaneFixture::new();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    fixture
        .run_shell("cp -R . ../copy && cd ../copy && twogate status")
        .assert_exit_code(3);
    assert_eq!(fixture.list_diff_paths(), ["auth.rs"]);
}

#[test]
fn command_in_disconnected_worktree_names_repair_command() {
    let fixture = LaneFixture::new();
    implement_in_worktree(&fixture, "auth", "echo x >auth.rs");
    fixture
        .run_shell("cd .. && mv repo new && cd repo.lanes/auth && twogate status")
        .assert_refused("git worktree repair");
}

#[test]
fn linked_worktree_finds_lane_of_separate_git_dir() {
    let fixture = LaneFixture::new();
    fixture.run_git("init -q --separate-git-dir ../store.git");
    fixture.run_git("worktree add -q ../linked");
    let fixture = fixture.with_implemented_lane();
    let status = fixture
        .build_twogate("status --json")
        .current_dir("../linked")
        .run()
        .parse_json();
    assert_eq!(status["lanes"][0]["state"], "review");
}

#[test]
fn nested_worktree_is_not_part_of_change() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.run_git("worktree add -q .claude/worktrees/other");
    let other_file = ".claude/worktrees/other/README.md";
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    fixture.write_file(other_file, "other session\n");
    run_validate(&fixture, "twogate validate --base HEAD", &CHANGED_PATHS).assert_success();
    fixture
        .expect_codex(Expectation::implement().write_file("auth.rs", "second\n"))
        .run_twogate("prompt auth Again")
        .assert_success();
    fixture.write_file(other_file, "later edit\n");
    fixture.run_twogate("undo auth").assert_success();
    assert_eq!(fixture.read_file(other_file), "later edit\n");
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn gitfile_written_by_turn_hides_no_directory() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.run_git("worktree add -q ../linked");
    let script = "mkdir vendor && cp ../linked/.git vendor && echo x >vendor/code.rs";
    fixture.implement_lane("auth", build_write_turn().run_shell(script));
    fixture.assert_refused("show auth diff", "vendor");
}

#[test]
fn dangling_instruction_link_blocks_no_command() {
    for target in ["AGENTS.md", "../missing/CLAUDE.md"] {
        let fixture = LaneFixture::new();
        fixture
            .run_shell(&format!("ln -s {target} CLAUDE.md"))
            .assert_success();
        fixture.commit_all("Link");
        let fixture = fixture.with_implemented_lane();
        run_validate(&fixture, "twogate validate --base HEAD", &CHANGED_PATHS).assert_success();
        fixture
            .write_file("../schema.json", r#"{"type": "object", "properties": {}}"#)
            .expect_codex(Expectation::answer(serde_json::json!({})))
            .run_shell("echo Check | twogate verify --provider codex --schema ../schema.json")
            .assert_success();
    }
}

#[test]
fn nested_worktree_stays_excluded_after_repository_is_renamed() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.run_git("worktree add -q .claude/worktrees/other");
    fixture
        .run_shell("cd .. && mv repo new && cd new && twogate release auth --commit")
        .assert_success();
}
