//! SIGKILL around each mutating git command of `release --commit`, `rebase` and `prune`.

use super::{
    LIST_CONTENT, WORKTREE, build_add_file_turn, create_fixture_with_check, land_lane,
    pass_both_gates,
};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

/// Runs `command` repeatedly from the same initial state, kills it one step later each time, and
/// calls `recover` after each run.
///
/// Read-only git commands change nothing, so kills immediately before and after the other git
/// commands reach every state.
pub(super) fn kill_at_each_step(fixture: &LaneFixture, command: &str, recover: impl Fn()) {
    let git = which::which("git").unwrap();
    let root = fixture.root().display().to_string();
    let mutating_patterns =
        "*update-ref*|*read-tree*|*\\ reset*|*checkout*|*commit-tree*|*\\ worktree*|*\\ branch*";
    let step = format!("read left < {root}/left; echo $((left - 1)) > {root}/left; [ $left != 0 ]");
    let step = format!("{step} || {{ kill -9 $PPID; exit 1; }}");
    let git = format!("{} \"$@\"", git.display());
    let body = format!(
        "case \" $*\" in {mutating_patterns}) {step}; {git}; code=$?; {step}; exit $code;; esac; exec {git}"
    );
    fixture.write_script("../wrappers/git", &body);
    fixture
        .run_shell("mkdir ../start && cp -a ../repo* ../start")
        .assert_success();
    for remaining_steps in 0.. {
        fixture.write_file("../left", format!("{remaining_steps}\n"));
        let output = fixture
            .build_twogate(command)
            .env("PATH", format!("{root}/wrappers:{root}/bin"))
            .run();
        assert!(
            output.exit_code == -9 || (output.exit_code == 0 && remaining_steps > 1),
            "after {remaining_steps} steps: {output}"
        );
        recover();
        if output.exit_code == 0 {
            return;
        }
        fixture
            .run_shell("cd .. && rm -rf repo* && cp -a start/* .")
            .assert_success();
    }
}

#[test]
fn killed_commit_leaves_reviewed_commit_or_none() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(
        &fixture,
        "a",
        build_add_file_turn("a").delete_file("README.md"),
    );
    let initial_head = fixture.run_git("rev-parse HEAD");
    kill_at_each_step(&fixture, "release a --commit", || {
        assert_eq!(fixture.read_file("a.txt"), "a\n");
        fixture.run_twogate("release a --commit").assert_success();
        assert_eq!(
            fixture.run_git("log -1 --format=%P --name-status"),
            format!("{initial_head}\n\nD\tREADME.md\nA\ta.txt")
        );
        assert_eq!(fixture.run_git("status --porcelain"), "");
        fixture.run_twogate("audit HEAD~..").assert_success();
    });
}

#[test]
fn kill_after_hook_rewrites_file_commits_nothing() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a", build_add_file_turn("a"));
    let hook = "echo tidy > a.txt; git add a.txt; touch ../tidied; until [ -e ../over ]; do sleep 0.01; done";
    fixture.write_script(".git/hooks/pre-commit", &format!("{hook}; rm ../over"));
    let mut release = fixture.spawn_twogate("release a --commit");
    wait_until("the hook to start", || {
        fixture.path_exists("../tidied").then_some(())
    });
    release.send_signal(Signal::KILL);
    fixture.write_file("../over", "");
    wait_until("the hook to exit", || {
        (!fixture.path_exists("../over")).then_some(())
    });
    release.wait().assert_exit_code(-9);
    assert_eq!(
        (
            fixture.run_git("rev-list --count HEAD"),
            fixture.read_file("a.txt")
        ),
        ("1".to_owned(), "tidy\n".to_owned())
    );
    fixture
        .run_twogate("release a --commit")
        .assert_exit_code(2);
}

#[test]
fn killed_rebase_resumes_and_transfers_approval() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_add_file_turn("a").write_file("README.md", "lane\n"),
    );
    fixture
        .write_file("main.txt", "main\n")
        .commit_all("Main moves");
    kill_at_each_step(&fixture, "rebase a", || {
        assert_eq!(
            fixture.read_file("../repo.lanes/a/a.txt")
                + &fixture.read_file("../repo.lanes/a/README.md"),
            "a\nlane\n"
        );
        fixture.run_twogate("rebase a").assert_success();
        fixture.run_twogate("release a --commit").assert_success();
        assert_eq!(
            fixture.run_git("diff --name-only main twogate/a"),
            "README.md\na.txt"
        );
        assert_eq!(
            fixture.run_git("rev-parse twogate/a~"),
            fixture.run_git("rev-parse main")
        );
    });
}

#[test]
fn killed_prune_resumes_and_retains_unmerged_lane() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "merged");
    land_lane(&fixture, "unmerged");
    fixture.run_git("merge -q twogate/merged");
    kill_at_each_step(&fixture, "prune", || {
        fixture.run_twogate("prune").assert_success();
        assert_eq!(
            fixture.run_git("branch --format=%(refname:short)"),
            "main\ntwogate/unmerged"
        );
        assert_eq!(
            fixture
                .run_shell("ls -A ../repo.lanes .git/worktrees")
                .stdout
                .matches("merged")
                .count(),
            2
        );
        assert_eq!(
            fixture.read_file("../repo.lanes/unmerged/unmerged.txt"),
            "unmerged\n"
        );
    });
}

/// Runs `command`, and kills it before the first git command whose arguments contain `step`.
fn kill_before_git_command(fixture: &LaneFixture, step: &str, command: &str) {
    let git = which::which("git").unwrap();
    let body = format!(
        "case \"$*\" in *'{step}'*) kill -9 $PPID; exit 1;; esac; exec {} \"$@\"",
        git.display()
    );
    fixture.write_script("../wrappers/git", &body);
    fixture
        .build_twogate(command)
        .env(
            "PATH",
            format!("{0}/wrappers:{0}/bin", fixture.root().display()),
        )
        .run()
        .assert_exit_code(-9);
}

#[test]
fn resumed_rebase_repairs_partial_files_and_retains_later_edits() {
    let fixture = create_fixture_with_check();
    pass_both_gates(
        &fixture,
        "a --worktree",
        build_add_file_turn("a").run_shell("echo lane >> list"),
    );
    fixture
        .write_file("list", &LIST_CONTENT[2..])
        .write_file("README.md", "main\n")
        .write_file("new", "new\n")
        .commit_all("Main moves");
    kill_before_git_command(&fixture, " -m -u ", "rebase a");
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && printf '2\n3' > list && rm README.md && echo edited > a.txt"
        ))
        .assert_success();
    fixture
        .run_twogate("release a")
        .assert_refused("did not finish")
        .assert_stderr_contains("twogate rebase a");
    fixture.run_twogate("rebase a").assert_success();
    let files = fixture
        .run_shell(&format!("cd {WORKTREE} && cat list README.md new a.txt"))
        .assert_success()
        .stdout;
    assert_eq!(
        files,
        format!("{}lane\nmain\nnew\nedited\n", &LIST_CONTENT[2..])
    );
}

#[test]
fn killed_rebase_of_landed_lane_resumes() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    fixture
        .write_file("main.txt", "main\n")
        .commit_all("Main moves");
    for step in [" -m -u ", "twogate rebase HEAD", "merge --quit"] {
        kill_before_git_command(&fixture, step, "rebase a");
    }
    fixture
        .run_shell(
            "twogate rebase a && twogate release a --commit && git merge -q --ff-only twogate/a",
        )
        .assert_success();
    assert_eq!(fixture.read_file("a.txt"), "a\n");
}

#[test]
fn interrupted_approval_transfer_completes_before_new_base_is_selected() {
    let fixture = LaneFixture::named("a");
    let check = "test ! -e ../stall || { rm ../stall; sleep 600; }";
    fixture
        .write_file(
            "twogate.toml",
            format!("[[check]]\nname = 'unit'\nrun = '{check}'\n"),
        )
        .commit_all("Check");
    pass_both_gates(
        &fixture,
        "a --worktree",
        Expectation::implement().write_file("a.txt", "a\n"),
    );
    let first_base = fixture
        .write_file("main.txt", "main\n")
        .commit_all("Main moves");
    fixture.write_file("../repo.lanes/stall", "");
    let mut rebase = fixture.spawn_twogate("rebase a");
    wait_until("the check to start", || {
        (!fixture.path_exists("../repo.lanes/stall")).then_some(())
    });
    rebase.send_signal(Signal::TERM);
    rebase.wait().assert_exit_code(143);
    fixture
        .run_twogate("release a")
        .assert_refused("has not been approved");
    fixture
        .write_file("a.txt", "in conflict\n")
        .commit_all("Main moves again");
    fixture.run_twogate("rebase a").assert_refused("conflicts");
    let status = &fixture
        .run_twogate("status a --json")
        .assert_success()
        .parse_json()["lanes"][0];
    assert_eq!(
        [&status["state"], &status["base"]],
        ["approved", &first_base]
    );
}
