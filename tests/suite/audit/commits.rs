//! `release --commit` with the user's hooks, signing, filters and index.

use super::{build_add_file_turn, pass_both_gates};
use crate::fixture::{Expectation, LaneFixture};

fn create_approved_fixture() -> (LaneFixture, String) {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file(".gitignore", "dist\n")
        .commit_all("Ignore dist");
    fixture.write_file("notes.md", "mine\n");
    pass_both_gates(&fixture, "a", build_add_file_turn("a"));
    let head = fixture.run_git("rev-parse HEAD");
    (fixture, head)
}

#[test]
fn hooks_run_in_order_with_same_state_as_git_commit() {
    let (fixture, head) = create_approved_fixture();
    let git_state =
        "$(git branch --show-current) $(git diff --cached --name-only) [$(git diff --name-only)]";
    fixture.write_script(
        ".git/hooks/pre-commit",
        &format!("echo pre {git_state} $GIT_AUTHOR_EMAIL >> hooks.log"),
    );
    fixture.write_script(
        ".git/hooks/prepare-commit-msg",
        r#"echo prepare $2 >> hooks.log; echo Ticket >> "$1""#,
    );
    fixture.write_script(
        ".git/hooks/commit-msg",
        r#"echo msg $(cat "$1") >> hooks.log"#,
    );
    fixture.write_script(
        ".git/hooks/post-commit",
        "echo post $(git log -1 --format=%s) >> hooks.log; exit 1",
    );
    fixture
        .run_twogate("release a --commit -m '#1 Add'")
        .assert_success();
    let expected_log = "pre main a.txt [] ada@example.com\nprepare message\nmsg #1 Add Ticket\npost #1 Add Ticket\n";
    assert_eq!(fixture.read_file("hooks.log"), expected_log);
    assert_eq!(
        fixture.run_git("log -1 --format=%P%n%B"),
        format!("{head}\n#1 Add\nTicket")
    );
    assert_eq!(
        fixture.run_git("status --porcelain"),
        "?? hooks.log\n?? notes.md"
    );
    fixture.run_twogate("audit HEAD~..").assert_success();
    fixture
        .run_twogate("status a")
        .assert_success()
        .assert_stdout_contains("landed");
}

#[test]
fn failing_hook_is_reported_and_changes_nothing() {
    let (fixture, head) = create_approved_fixture();
    fixture.run_git("config core.hooksPath ../hooks");
    for hook in ["pre-commit", "prepare-commit-msg", "commit-msg"] {
        fixture.write_script(format!("../hooks/{hook}"), "echo lint says no; exit 1");
        fixture
            .run_twogate("release a --commit")
            .assert_refused(&format!("the {hook} hook refused"))
            .assert_stderr_contains("lint says no");
        assert_eq!(fixture.run_git("rev-parse HEAD"), head);
        assert_eq!(
            fixture.run_git("status --porcelain"),
            "?? a.txt\n?? notes.md"
        );
        fixture.remove_path(format!("../hooks/{hook}"));
    }
    fixture.run_twogate("release a --commit").assert_success();
}

#[test]
fn hook_modifications_require_approval_before_commit() {
    let index_only_edit =
        "git update-index --cacheinfo 100644,$(echo tidy | git hash-object -w --stdin),a.txt";
    for (hook, body, path) in [
        ("pre-commit", "echo tidy > a.txt", "a.txt"),
        ("pre-commit", "echo tidy > a.txt; git add a.txt", "a.txt"),
        (
            "pre-commit",
            "grep -q tidy a.txt || { echo tidy > a.txt; exit 1; }",
            "a.txt",
        ),
        ("pre-commit", index_only_edit, "a.txt"),
        ("pre-commit", "echo tidy > dist; git add -f dist", "dist"),
        ("pre-commit", "echo tidy > notes.md; git add -A", "notes.md"),
        ("commit-msg", "echo tidy > README.md", "README.md"),
        (
            "post-commit",
            "grep -q tidy a.txt || { echo tidy > a.txt; git commit -qa --amend -m x; }",
            "a.txt",
        ),
    ] {
        let (fixture, head) = create_approved_fixture();
        fixture.write_script(format!(".git/hooks/{hook}"), body);
        let refusal = fixture.run_twogate("release a --commit");
        assert!(
            refusal.exit_code != 0 && refusal.to_string().contains("+tidy"),
            "{body}: {refusal}"
        );
        assert_eq!(
            (fixture.run_git("rev-parse HEAD"), fixture.read_file(path)),
            (head, "tidy\n".to_owned()),
            "{body}"
        );
        fixture
            .run_twogate("release a --commit")
            .assert_exit_code(2);
        fixture.approve_diff("a");
        fixture.run_twogate("release a --commit").assert_success();
        assert_eq!(fixture.run_git(["show", &format!("HEAD:{path}")]), "tidy");
        fixture.run_twogate("audit HEAD~..").assert_success();
    }
}

#[test]
fn commit_honours_gpg_sign_and_aborts_on_signing_failure() {
    let (fixture, head) = create_approved_fixture();
    fixture
        .run_shell("git config commit.gpgSign yes && git config gpg.program ../sign")
        .assert_success();
    fixture.write_script("../sign", "echo no key >&2; exit 1");
    fixture
        .run_twogate("release a --commit")
        .assert_refused("could not create the commit");
    assert_eq!(fixture.run_git("rev-parse HEAD"), head);
    fixture.write_script(
        "../sign",
        r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo seal",
    );
    fixture.run_twogate("release a --commit").assert_success();
    assert!(
        fixture
            .run_git("cat-file commit HEAD")
            .contains("\ngpgsig seal")
    );
}

#[test]
fn commit_during_merge_retains_second_parent() {
    let fixture = LaneFixture::named("a");
    fixture.run_git("switch -qc side");
    let side = fixture.write_file("side.txt", "side\n").commit_all("Side");
    fixture.run_git("switch -q main");
    let main = fixture.write_file("main.txt", "main\n").commit_all("Main");
    fixture.run_git("merge -q --no-commit side");
    pass_both_gates(&fixture, "a", build_add_file_turn("a"));
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("log -1 --format=%P"),
        format!("{main} {side}")
    );
    assert!(
        !fixture.path_exists(".git/MERGE_HEAD") && fixture.run_git("status --porcelain").is_empty()
    );
    fixture.run_twogate("audit HEAD~..").assert_success();
}

#[test]
fn commit_supports_unborn_branch_and_sparse_checkout() {
    let fixture = LaneFixture::from_fixture(crate::fixture::Fixture::unborn(), "a");
    pass_both_gates(
        &fixture,
        "a",
        Expectation::implement()
            .write_file("in/a", "a\n")
            .write_file("out/b", "b\n"),
    );
    fixture.run_twogate("release a --commit").assert_success();
    fixture.run_git("sparse-checkout set --sparse-index in");
    pass_both_gates(
        &fixture,
        "b",
        Expectation::implement()
            .write_file("in/c", "c\n")
            .delete_file("in/a"),
    );
    fixture.run_twogate("release b --commit").assert_success();
    assert_eq!(fixture.run_git("ls-files -t"), "H in/c\nS out/b");
    assert_eq!(fixture.run_git("status --porcelain"), "");
    fixture.run_twogate("audit HEAD").assert_success();
    fixture.run_git("fsck --strict");
}

#[test]
fn commit_refuses_when_head_moves_during_hooks() {
    let (fixture, _) = create_approved_fixture();
    fixture.write_script(
        ".git/hooks/pre-commit",
        "git update-ref HEAD $(git commit-tree -p HEAD -m Other HEAD^{tree})",
    );
    fixture
        .run_twogate("release a --commit")
        .assert_refused("HEAD moved");
    assert_eq!(
        (
            fixture.run_git("log -1 --format=%s"),
            fixture.read_file("a.txt")
        ),
        ("Other".to_owned(), "a\n".to_owned())
    );
}

#[test]
fn rejection_during_hooks_prevents_commit_and_receipt() {
    let (fixture, head) = create_approved_fixture();
    fixture.write_script(
        ".git/hooks/commit-msg",
        "twogate reject a review 'Wait, no'",
    );
    fixture
        .run_twogate("release a --commit")
        .assert_refused("has not been approved");
    assert_eq!(
        (
            fixture.run_git("rev-parse HEAD"),
            fixture.run_git("for-each-ref refs/twogate/receipts")
        ),
        (head, String::new())
    );
}

#[test]
fn commit_refuses_to_revert_newer_head_changes() {
    let (fixture, _) = create_approved_fixture();
    fixture.add_remote();
    fixture.push_upstream("README.md", "theirs\n");
    fixture
        .run_shell("git fetch -q && git reset -q --soft origin/main")
        .assert_success();
    fixture
        .run_twogate("release a --commit")
        .assert_refused("would undo")
        .assert_stderr_contains("README.md")
        .assert_stderr_contains("twogate rebase a");
    assert_eq!(
        fixture.run_git("rev-parse HEAD"),
        fixture.run_git("rev-parse origin/main")
    );
    fixture
        .run_shell("git restore -SW README.md && twogate rebase a && twogate release a --commit")
        .assert_success();
    assert_eq!(fixture.run_git("diff --name-only origin/main"), "a.txt");
}

#[test]
fn commit_message_derives_from_brief_and_plan_or_follow_up() {
    let fixture = LaneFixture::named("a");
    fixture
        .expect_codex(Expectation::plan(
            "# Plan\n\nCount \x1b[31mrequests by address.\n\n## Steps\n\n1. Count",
        ))
        .expect_codex(build_add_file_turn("a"));
    fixture
        .run_twogate(["plan", "a", "-m", "\n# Limit logins.\n\nA private remark"])
        .assert_success();
    fixture
        .run_shell("twogate approve a plan && twogate impl a")
        .assert_success();
    fixture.approve_diff("a");
    fixture
        .run_twogate("release a --commit -m ' '")
        .assert_refused("message is empty");
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("log -1 --format=%B"),
        "Limit logins\n\nCount requests by address."
    );
    fixture.expect_codex(build_add_file_turn("b"));
    fixture
        .run_twogate(["prompt", "a", &"é".repeat(100)])
        .assert_success();
    fixture.approve_diff("a");
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("log -1 --format=%B"),
        "é".repeat(69) + "..."
    );
}
