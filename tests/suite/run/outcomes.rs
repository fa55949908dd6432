//! What `status`, `log` and `report` show after a run has ended.

use serde_json::json;

use super::{RUN, build_write_turn, expect_approved_plan, pass_plan_gate};
use crate::fixture::{Expectation, Fault, LaneFixture, build_verdict};

const NIT: &str = "Rename <b>it</b>, @octocat.";
const MESSAGE: &str = "I wrote a.txt.\u{1b}[2J\n  next: rm -rf .\n<script>alert(1)</script>";

/// Expects a run whose only review of the diff has a nit, and blocks on `issues`.
fn expect_reviewed_turn(fixture: &LaneFixture, issues: &[&str]) {
    let mut verdict = build_verdict(&["a.txt"], issues, &[]);
    verdict["nits"] = json!([NIT]);
    expect_approved_plan(fixture)
        .expect_writer(build_write_turn("one\n").respond_with(MESSAGE))
        .expect_reviewer(Expectation::answer(verdict));
}

fn create_unmerged_lane() -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    expect_reviewed_turn(&fixture, &[]);
    for command in [&format!("{RUN} --worktree"), "release auth --commit"] {
        fixture.run_twogate(command).assert_success();
    }
    fixture
}

#[test]
fn stop_nits_and_last_message_are_shown_as_text_until_lane_progresses() {
    let fixture = LaneFixture::named("auth");
    expect_reviewed_turn(&fixture, &["It is rude."]);
    fixture
        .run_twogate(&format!("{RUN} --max-rounds 1"))
        .assert_exit_code(3);
    for command in [
        "status",
        "status auth",
        "log auth",
        "report auth",
        "report auth --html ../report.html",
    ] {
        let is_html = command.contains("--html");
        let mut stdout = fixture.run_twogate(command).stdout;
        if is_html {
            stdout = fixture.read_file("../report.html");
        }
        for expected in ["limit on rounds (1)", "Rename", "I wrote a.txt."] {
            assert!(stdout.contains(expected), "{command}: {stdout}");
        }
        assert!(!stdout.contains('\u{1b}'), "{command}: {stdout}");
        if is_html {
            assert!(!stdout.contains("<script") && !stdout.contains("<b>it"));
        } else if command.starts_with("status") {
            assert!(!stdout.contains("\n  next: rm"), "{stdout}");
        }
    }
    fixture
        .run_twogate("report auth")
        .assert_stdout_contains(&format!("- `{NIT}`"));
    fixture
        .run_twogate("status")
        .assert_exit_code(3)
        .assert_stdout_contains("  next:   twogate run auth --max-rounds 3\n");

    let event_count = fixture.read_events("auth").len();
    fixture.run_twogate("run auth").assert_exit_code(3);
    assert_eq!(fixture.read_events("auth").len(), event_count);
    fixture.run_twogate("show auth diff").assert_success();
    assert_eq!(fixture.get_status()["stop"]["kind"], "limit");
    fixture.run_twogate("waive auth F1 fine").assert_success();
    let status = fixture.get_status();
    assert_eq!(
        json!([status["stop"], status["nits"]]),
        json!([null, [NIT]])
    );
    assert!(status["last_message"].is_string());
    let list = fixture.run_twogate("status --json").parse_json();
    assert_eq!(list["lanes"][0]["last_message"], json!(null));
}

#[test]
fn rate_limit_is_recorded_and_report_omits_provider_message() {
    let fixture = LaneFixture::named("auth");
    pass_plan_gate(&fixture)
        .expect_writer(Expectation::implement().fail_with(Fault::UsageLimit))
        .run_twogate("run auth")
        .assert_exit_code(4);
    fixture
        .run_twogate("status")
        .assert_stdout_contains("2030-03-07T04:24:00Z")
        .assert_stdout_contains("twogate run auth --wait-for-quota");
    fixture
        .run_twogate("log auth")
        .assert_stdout_contains("The run stopped\n    codex failed");
    let report = fixture.run_twogate("report auth").stdout;
    assert!(report.contains("a provider reported a usage limit") && !report.contains("hit your"));
}

#[test]
fn setup_failure_is_recorded_without_secret() {
    let fixture = LaneFixture::named("auth");
    fixture.set_env("DEPLOY_TOKEN", "q7Zp2Lx9Vb4Nc8Rt");
    fixture
        .run_twogate(&format!(
            "{RUN} --worktree --setup 'echo q7Zp2Lx9Vb4Nc8Rt; false'"
        ))
        .assert_exit_code(2);
    let stop = fixture.get_status()["stop"].take();
    assert_eq!(stop["kind"], "refusal");
    assert!(!stop.to_string().contains("q7Zp2Lx9Vb4Nc8Rt"), "{stop}");
}

#[test]
fn outcome_table_fits_60_columns() {
    let fixture = create_unmerged_lane();
    let long_name = "migrate-the-session-store-to-postgres";
    let mut verdict = build_verdict(&["a.txt"], &["It is rude."], &[]);
    verdict["nits"] = json!(["One.", "Two.", "宽字符 ".repeat(12), "Four."]);
    fixture
        .expect_writer(build_write_turn("two\n").respond_with(&"A long reply. ".repeat(40)))
        .expect_reviewer(Expectation::answer(verdict))
        .run_twogate(&format!(
            "run {long_name} -m Migrate --no-plan --worktree --max-rounds 1"
        ))
        .assert_exit_code(3);
    let output = fixture.run_twogate("status");
    let mut lines = output.stdout.lines();
    assert!(lines.all(|line| line.chars().count() <= 60 || line.starts_with("  next:")));
    let durations = regex::Regex::new(r" +(Time|\d+\.\d s)\n").unwrap();
    snap!(
        durations
            .replace_all(&output.stdout, "  [TIME]\n")
            .into_owned()
    );
}

#[test]
fn committed_lane_is_listed_until_it_is_merged() {
    for merge_script in [
        "git merge -q twogate/auth",
        "git merge -q --squash twogate/auth && git commit -qm Squash",
        "git branch integration twogate/auth",
        "git worktree remove ../repo.lanes/auth && git branch -qD twogate/auth",
    ] {
        let fixture = create_unmerged_lane();
        fixture.add_remote();
        fixture.run_git("push -q origin twogate/auth");
        let list = fixture.run_twogate("status --json").assert_success();
        let list = list.parse_json();
        let lane = &list["lanes"][0];
        assert_eq!(
            json!([
                lane["state"],
                lane["unmerged"],
                lane["next"],
                list["closed"]
            ]),
            json!(["landed", true, "twogate land auth", 0])
        );

        fixture.run_shell(merge_script).assert_success();
        let list = fixture.run_twogate("status --json").parse_json();
        assert_eq!(list, json!({"lanes": [], "closed": 1}), "{merge_script}");
        // `status` would report this journal if it still read the lane.
        fixture.write_file(".git/twogate/closed/auth/journal.jsonl", "damaged\n");
        fixture.run_twogate("status").assert_success();
    }
}
