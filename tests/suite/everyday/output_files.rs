//! twogate's own output stays out of a change, and hides nothing else.

use super::run_validate;
use crate::fixture::Expectation;
use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};

#[test]
fn run_succeeds_with_its_log_in_worktree() {
    for redirection in [
        ">run.log 2>&1",
        ">>run.log 2>&1",
        "2>&1 | tee run.log",
        "2>&1 | cat | tee -a run.log >/dev/null",
    ] {
        let fixture = LaneFixture::new();
        fixture
            .expect_codex(Expectation::plan(PLAN))
            .expect_claude(Expectation::approve(&[]).when_prompt_contains("Judge the plan"))
            .expect_codex(build_write_turn())
            .expect_claude(Expectation::approve(&CHANGED_PATHS))
            .run_shell(&format!("twogate run auth -m Brief {redirection}"))
            .assert_success();
        let log = fixture.read_file("run.log");
        assert!(!log.contains("warning"), "{redirection}: {log}");
        fixture
            .run_twogate("release auth --commit")
            .assert_success();
        assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    }
}

#[test]
fn validate_excludes_its_log_on_this_and_later_runs() {
    for script in [
        "twogate validate >v.txt 2>&1",
        "twogate validate 2>&1 | tee v.txt",
        "{ echo Start; twogate validate; echo End; } 2>&1 | tee v.txt",
        "{ echo Start; twogate validate; } >v.txt 2>&1",
        "echo Earlier >nohup.out && twogate validate >>nohup.out 2>&1",
    ] {
        let fixture = LaneFixture::new();
        fixture.write_file("a.txt", "one\n");
        run_validate(&fixture, script, &["a.txt"]).assert_success();
        fixture.write_file("a.txt", "two\n");
        let output = run_validate(&fixture, "twogate validate --json", &["a.txt"]);
        assert_eq!(output.assert_success().parse_json()["files"], 1, "{script}");
    }
}

#[test]
fn report_in_worktree_keeps_approval() {
    let fixture = LaneFixture::new().with_approved_lane();
    for command in [
        "twogate report auth --html report.html",
        "twogate report auth >pr.md",
        "twogate log auth | tee log.txt",
        "mkdir out && cd out && twogate status >status.txt",
    ] {
        fixture.run_shell(command).assert_success();
        fixture.assert_state("approved", 0);
    }
    fixture.run_next_commands();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn status_excludes_its_output_file_from_printed_state() {
    for redirection in [">status.txt", "| tee status.txt"] {
        let fixture = LaneFixture::new().with_approved_lane();
        fixture.run_shell(&format!("twogate status {redirection}"));
        let text = fixture.read_file("status.txt");
        assert!(text.contains("auth  approved"), "{redirection}: {text}");
    }
}

#[test]
fn redirection_hides_no_tracked_turn_written_or_appended_file() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.write_file("mine.rs", "fn mine() {}\n");
    fixture
        .run_shell(
            "twogate log auth >README.md && twogate log auth | tee auth.rs && \
             twogate report auth --html auth.rs && twogate log auth >>mine.rs",
        )
        .assert_success()
        .assert_stderr_contains("a turn of `auth` wrote auth.rs");
    assert_eq!(
        fixture.list_diff_paths(),
        ["README.md*", "app.txt", "auth.rs*", "mine.rs*"]
    );
}

#[test]
fn output_file_joins_change_when_staged_or_replaced() {
    for command in [
        "git add pr.md",
        "echo Notes >pr.md",
        "rm pr.md && echo Notes >pr.md",
    ] {
        let fixture = LaneFixture::new().with_implemented_lane();
        fixture
            .run_shell(&format!("twogate report auth >pr.md && {command}"))
            .assert_success();
        assert_eq!(fixture.list_diff_paths(), ["app.txt", "auth.rs", "pr.md*"]);
    }
}

#[test]
fn output_file_joins_change_when_turn_writes_it() {
    for (before, script, redirection) in [
        ("twogate report auth >out.sh", "echo code >>out.sh", ""),
        (
            "twogate report auth >out.sh",
            "rm out.sh; echo code >out.sh",
            "",
        ),
        ("true", "twogate log auth >out.sh; echo code >>out.sh", ""),
        ("twogate log auth >out.sh", "echo code >out.sh", ">>out.sh"),
    ] {
        let fixture = LaneFixture::new().with_implemented_lane();
        fixture
            .expect_codex(Expectation::implement().run_shell(script))
            .run_shell(&format!(
                "{before} && twogate prompt auth Again {redirection}"
            ))
            .assert_success();
        let diff = fixture.run_twogate("show auth diff").assert_success();
        assert!(diff.stdout.contains("+code"), "{script}\n{diff}");
    }
}

#[test]
fn undo_leaves_log_unchanged() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_codex(build_write_turn())
        .run_shell("twogate impl auth >impl.log 2>&1")
        .assert_success();
    let log = fixture.read_file("impl.log");
    fixture.run_twogate("undo auth").assert_success();
    assert_eq!(fixture.read_file("impl.log"), log);
}

#[test]
fn open_log_and_nested_worktree_are_protected_from_turn() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.run_git("worktree add -q nested-worktree");
    fixture
        .expect_codex(build_write_turn())
        .run_shell("twogate impl auth >impl.log 2>&1")
        .assert_success();
    let args = fixture.get_last_call().args.join(" ");
    for path in ["impl.log", "nested-worktree"] {
        assert!(args.contains(path), "{path} is not in {args}");
    }
}
