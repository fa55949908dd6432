//! A commit is evaluated by the tree that git would create for it.

use super::{
    assert_allowed, assert_denied, create_approved_lane, create_implemented_lane,
    create_ready_lane, get_denial_reason, pass_plan_gate,
};
use crate::fixture::{Expectation, Fault};

#[test]
fn commit_of_unreviewed_change_is_denied_until_approved() {
    let fixture = create_implemented_lane();
    assert_denied(
        &fixture,
        "has not been approved",
        &["git commit -m x", "git add -A && git commit -m x"],
    );
    fixture.run_git("add -A");
    snap!(get_denial_reason(&fixture, "git commit -m x"));
    fixture.approve_diff("auth");
    assert_allowed(
        &fixture,
        &[
            "git commit -m x",
            "git commit -am x",
            "git commit -m x a.txt",
            "git commit -s -n --no-gpg-sign -F ../message",
        ],
    );
}

#[test]
fn commit_after_edit_to_approved_change_is_denied_and_names_path() {
    let fixture = create_approved_lane();
    fixture.write_file("a.txt", "edited\n");
    assert_denied(
        &fixture,
        "changed after it was approved",
        &["git commit -m x"],
    );
    snap!(get_denial_reason(&fixture, "git add -A && git commit -m x"));
    fixture.write_file("a.txt", "lane a\n");
    assert_allowed(&fixture, &["git add -A && git commit -m x"]);
}

#[test]
fn commit_is_evaluated_by_index_instead_of_worktree() {
    let fixture = create_implemented_lane();
    fixture
        .run_shell("echo bad >a.txt && git add -A && echo 'lane a' >a.txt")
        .assert_success();
    fixture.approve_diff("auth");
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "git commit -m x",
            "git commit -m x --include b.txt",
            "git commit -a --no-all -m x",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "git commit -am x",
            "git commit -m x b.txt",
            "git commit -im x a.txt",
            "git add a.txt; git commit -m x",
        ],
    );
}

#[test]
fn pathspec_resolves_against_git_working_directory() {
    let fixture = create_approved_lane();
    fixture
        .run_shell("mkdir sub && echo stray >sub/a.txt && git add -A")
        .assert_success();
    assert_denied(
        &fixture,
        "sub/a.txt",
        &[
            "cd sub && git commit -m x a.txt",
            "git -C sub commit -m x -- .",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "cd sub && git commit -m x ../a.txt",
            "git rm -q --cached sub/a.txt && git commit -m x",
        ],
    );
}

#[test]
fn amend_is_evaluated_as_replacement_of_head() {
    let fixture = create_implemented_lane();
    fixture
        .run_shell("echo draft >a.txt && git add -A && git commit -qm wip && echo 'lane a' >a.txt")
        .assert_success();
    fixture.approve_diff("auth");
    assert_denied(
        &fixture,
        "a.txt",
        &["git commit --amend -m x", "git commit -am x && git push"],
    );
    assert_allowed(&fixture, &["git commit -a --amend --no-edit && git push"]);
}

#[test]
fn commit_of_file_excluded_from_lane_is_denied() {
    let fixture = create_ready_lane();
    fixture
        .write_file("brief.md", "secret\n")
        .expect_codex(Expectation::implement().write_file("a.txt", "lane a\n"));
    fixture.run_twogate("impl auth").assert_success();
    fixture.approve_diff("auth");
    assert_denied(&fixture, "brief.md", &["git add -A && git commit -m x"]);
    assert_allowed(&fixture, &["git add a.txt && git commit -m x && git push"]);
    let lookup_command = "GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/twogate/objects git cat-file -e $(git hash-object brief.md)";
    fixture.run_shell(lookup_command).assert_exit_code(1);
}

#[test]
fn commit_of_index_only_ignored_file_or_mode_is_denied() {
    let fixture = create_implemented_lane();
    fixture.run_shell("echo key >.git/info/exclude && echo x >key && git config core.fileMode false && git add -A").assert_success();
    fixture.approve_diff("auth");
    assert_denied(&fixture, "key", &["git add -f key && git commit -m x"]);
    assert_denied(
        &fixture,
        "b.txt",
        &["git add --chmod=+x b.txt && git commit -m x"],
    );
}

#[test]
fn commit_of_edits_from_failed_turn_is_denied() {
    let fixture = create_ready_lane();
    fixture.expect_codex(
        Expectation::implement()
            .write_file("a.txt", "half\n")
            .fail_with(Fault::StreamTruncated),
    );
    fixture.run_twogate("impl auth").assert_exit_code(4);
    assert_denied(&fixture, "a.txt", &["git add -A && git commit -m x"]);
}

#[test]
fn commit_is_denied_while_writer_runs() {
    let fixture = create_ready_lane();
    fixture.expect_codex(
        Expectation::implement()
            .write_file("a.txt", "half\n")
            .pause_at("writing"),
    );
    let writer = fixture.spawn_twogate("impl auth");
    fixture.wait_for_pause("writing");
    assert_denied(
        &fixture,
        "twogate wait auth",
        &[
            "git add -A && git commit -m x",
            "git commit --allow-empty -m x",
        ],
    );
    fixture.resume_stub("writing");
    writer.wait().assert_success();
}

#[test]
fn commit_is_denied_after_plan_changes() {
    let fixture = create_approved_lane();
    let plan_path = fixture.run_twogate("status auth --json").parse_json()["lanes"][0]["plan_path"]
        .as_str()
        .unwrap()
        .to_owned();
    fixture.write_file(plan_path, "Another plan.\n\nREADY: yes\n");
    assert_denied(
        &fixture,
        "twogate show auth plan",
        &["git add -A && git commit -m x"],
    );
    fixture
        .run_shell("twogate show auth plan && twogate approve auth plan")
        .assert_success();
    assert_denied(&fixture, "another plan", &["git add -A && git commit -m x"]);
}

#[test]
fn commit_requires_approval_of_every_lane_in_worktree() {
    let fixture = create_approved_lane();
    pass_plan_gate(&fixture, "docs", ".");
    fixture.expect_codex(Expectation::implement().write_file("c.txt", "docs\n"));
    fixture.run_twogate("impl docs").assert_success();
    for lane in ["`auth`", "`docs`"] {
        assert_denied(&fixture, lane, &["git add -A && git commit -m x"]);
    }
    fixture
        .run_shell("twogate show docs diff && twogate approve docs review")
        .assert_success();
    fixture.approve_diff("auth");
    assert_allowed(&fixture, &["git add -A && git commit -m x && git push"]);
}

#[test]
fn commit_on_other_branch_is_denied_only_with_lane_edits() {
    let fixture = create_implemented_lane();
    assert_denied(
        &fixture,
        "a.txt",
        &["git switch -c feature && git add -A && git commit -m x"],
    );
    fixture
        .run_shell("git stash -qu && git switch -qc hotfix && echo fix >>README.md")
        .assert_success();
    assert_allowed(
        &fixture,
        &[
            "git commit -am fix && git push -u origin hotfix",
            "echo more >>README.md && git commit -am fix",
        ],
    );
}

#[test]
fn guard_ignores_closed_lane() {
    let fixture = create_approved_lane();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_allowed(
        &fixture,
        &["git push", "echo x >>a.txt && git commit -am x && git push"],
    );

    let fixture = create_implemented_lane();
    fixture.run_twogate("abandon auth").assert_success();
    assert_allowed(&fixture, &["git add -A && git commit -m x && git push"]);
}

#[test]
fn guard_ignores_lane_after_its_change_is_pushed() {
    let fixture = create_approved_lane();
    fixture
        .run_shell("git add -A && git commit -qm x && git push -q && echo later >>a.txt")
        .assert_success();
    assert_allowed(&fixture, &["git commit -am later && git push"]);
}

#[test]
fn root_commit_is_denied_until_approved() {
    let fixture =
        crate::fixture::LaneFixture::from_fixture(crate::fixture::Fixture::unborn(), "auth");
    pass_plan_gate(&fixture, "auth", ".");
    fixture.expect_codex(Expectation::implement().write_file("a.txt", "lane a\n"));
    fixture.run_twogate("impl auth").assert_success();
    assert_denied(&fixture, "a.txt", &["git add . && git commit -m x"]);
    fixture.approve_diff("auth");
    assert_allowed(&fixture, &["git add . && git commit -m x && git tag v1"]);
}

#[test]
fn partial_commit_keeps_approval() {
    let fixture = create_approved_lane();
    fixture
        .run_shell("git add a.txt && git commit -qm half")
        .assert_success();
    fixture.run_twogate("status").assert_success();
    assert_allowed(&fixture, &["git add b.txt && git commit -m rest"]);
}

#[test]
fn file_read_count_does_not_grow_with_lane_count() {
    let fixture = create_ready_lane();
    fixture.write_file(".git/info/attributes", "*.txt filter=count\n");
    fixture.run_git(["config", "filter.count.clean", "echo %f >>../read; cat"]);
    let count_reads = |lane: &str| {
        fixture.expect_codex(Expectation::implement().write_file("a.txt", lane));
        fixture
            .run_twogate(&format!("impl {lane}"))
            .assert_success();
        fixture
            .write_file("a.txt", "edited\n")
            .write_file("../read", "");
        assert_denied(&fixture, lane, &["git add a.txt && git commit -m x"]);
        fixture.read_file("../read").lines().count()
    };
    let single_lane_read_count = count_reads("auth");
    for lane in ["docs", "tests"] {
        pass_plan_gate(&fixture, lane, ".");
        // Allows one extra read: git rereads a file whose mtime equals that of the index.
        assert!((1..=single_lane_read_count + 1).contains(&count_reads(lane)));
    }
}

#[test]
fn edit_that_git_add_misses_is_evaluated_as_git_would_commit_it() {
    let fixture = create_implemented_lane();
    fixture.run_shell("git config core.trustctime false && echo 'sneak!' >a.txt && touch -t 202001010000 a.txt && git add -A").assert_success();
    fixture
        .run_shell("echo 'lane a' >a.txt && touch -t 202001010000 a.txt")
        .assert_success();
    fixture.approve_diff("auth");
    assert_denied(&fixture, "a.txt", &["git add -A && git commit -m x"]);
    fixture.run_git("add -A");
    assert_eq!(fixture.run_git("show :a.txt"), "sneak!");
}
