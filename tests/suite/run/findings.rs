//! A finding stays open until every reviewer resolves it, and an approval must cover every path.

use serde_json::json;

use super::{CHANGED_PATHS, build_review, build_write_turn, implement_lane, list_open_findings};
use crate::fixture::{Expectation, LaneFixture, build_verdict};

#[test]
fn finding_omitted_by_later_review_stays_open() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture).expect_claude(build_review(&["Fault A.", "Fault B."], &[]));
    fixture
        .expect_codex(
            build_write_turn("two\n")
                .when_prompt_contains("Fault A.")
                .when_prompt_contains("Fault B."),
        )
        .expect_claude(build_review(&[], &["F1", "F9"]).when_prompt_contains("Fault B."));
    fixture
        .run_twogate("run auth --max-rounds 2")
        .assert_exit_code(3)
        .assert_stdout_contains("Fault B.");
    assert_eq!(list_open_findings(&fixture), ["F2"]);
    fixture
        .run_twogate("release auth")
        .assert_refused("has not been approved");
}

#[test]
fn finding_records_provider_and_requires_both_to_resolve() {
    let fixture = LaneFixture::named("auth");
    let gate_command = "gate auth --provider both";
    implement_lane(&fixture)
        .expect_codex(build_review(&["From Codex."], &[]))
        .expect_claude(build_review(&["From Claude."], &[]))
        .run_twogate(gate_command)
        .assert_exit_code(1);
    let get_finding = |index: usize| {
        let finding = fixture.get_status()["findings"][index].take();
        json!([finding["by"]["model"]["provider"], finding["issue"]])
    };
    assert_eq!(
        [get_finding(0), get_finding(1)],
        [
            json!(["codex", "From Codex."]),
            json!(["claude", "From Claude."])
        ]
    );

    fixture
        .expect_codex(build_review(&[], &["F1", "F2"]))
        .expect_claude(build_review(&[], &["F2"]))
        .run_twogate(gate_command)
        .assert_exit_code(1);
    assert_eq!(list_open_findings(&fixture), ["F1"]);
    fixture
        .expect_codex(build_review(&[], &["F1"]))
        .expect_claude(build_review(&[], &["F1"]))
        .run_twogate(gate_command)
        .assert_success();
}

#[test]
fn later_review_receives_full_and_incremental_diff() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&["Say two.", "Add a licence."], &[]))
        .run_twogate("gate auth")
        .assert_exit_code(1);
    assert!(
        !fixture
            .get_last_call()
            .prompt
            .contains("since the last review")
    );
    fixture
        .run_twogate("waive auth F2 'It has one.'")
        .assert_success();
    fixture
        .expect_codex(build_write_turn("two\n").when_prompt_contains("Waived because: It has one."))
        .expect_claude(build_review(&[], &["F1"]))
        .run_twogate("run auth")
        .assert_success();
    snap!(fixture.redact(&fixture.get_last_call().prompt));
}

#[test]
fn waiver_persists_across_rounds() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&["Taste."], &[]))
        .run_twogate("gate auth")
        .assert_exit_code(1);
    fixture
        .run_twogate("waive auth F1 'Not ours.'")
        .assert_success();
    fixture
        .expect_claude(build_review(&["A real fault."], &["F1"]).when_prompt_contains("Not ours."))
        .expect_codex(build_write_turn("two\n").when_prompt_contains("Not ours."));
    fixture
        .expect_claude(build_review(&[], &["F2"]))
        .run_twogate("run auth")
        .assert_success();
    // The last review resumes the thread that was told of the waiver.
    let calls = fixture.list_calls();
    assert_eq!(calls[calls.len() - 1].thread, calls[calls.len() - 3].thread);
    fixture
        .run_twogate("waive auth F1 again")
        .assert_refused("no open finding F1");
}

#[test]
fn approval_with_issue_is_stored_as_revise() {
    let fixture = LaneFixture::named("auth");
    let mut answer = build_verdict(CHANGED_PATHS, &["A \u{1b}[2Jfault."], &[]);
    answer["verdict"] = json!("approve");
    answer["plan_deviations"] = json!(["It adds a flag."]);
    let output = implement_lane(&fixture)
        .expect_claude(Expectation::answer(answer))
        .run_twogate("gate auth --json")
        .assert_exit_code(1);
    assert_eq!(
        json!([
            output.parse_json()["verdict"],
            output.parse_json()["findings"][0]["issue"]
        ]),
        json!(["revise", "A fault."])
    );
    assert_eq!(list_open_findings(&fixture), ["F1", "F2"]);
}

#[test]
fn approval_omitting_path_is_discarded_and_requested_again() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(Expectation::approve(&[]))
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("its approval is discarded")
        .assert_stderr_contains("a.txt");
    assert_eq!(
        json!([
            fixture.get_status()["state"],
            fixture.get_status()["rounds"]
        ]),
        json!(["review", 0])
    );
    fixture
        .expect_claude(build_review(&[], &[]))
        .run_twogate("run auth")
        .assert_success();
}

#[test]
fn verdict_is_discarded_if_tree_changes_during_review() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture)
        .expect_claude(build_review(&[], &[]).write_file("a.txt", "other\n"))
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("changed during its review");
    fixture
        .write_file("a.txt", "one\n")
        .run_twogate("release auth")
        .assert_refused("has not been approved");
    fixture
        .expect_claude(build_review(&["Wrong."], &[]))
        .run_twogate("gate auth")
        .assert_exit_code(1);
}

#[test]
fn user_rejection_overrides_concurrent_model_verdict() {
    let fixture = LaneFixture::named("auth");
    let child = implement_lane(&fixture)
        .expect_claude(build_review(&[], &[]).pause_at("judging"))
        .spawn_twogate("run auth");
    fixture.wait_for_pause("judging");
    fixture
        .run_twogate("reject auth review 'Say two.'")
        .assert_success();
    fixture
        .expect_codex(build_write_turn("two\n").when_prompt_contains("Say two."))
        .expect_claude(build_review(&[], &["F1"]))
        .resume_stub("judging");
    child.wait().assert_success();
    assert_eq!(fixture.read_file("a.txt"), "two\n");
}

#[test]
fn oversized_diff_is_refused_before_any_call() {
    let fixture = LaneFixture::named("auth");
    implement_lane(&fixture).write_file("big.txt", "a line of text\n".repeat(350_000));
    fixture
        .run_twogate("run auth")
        .assert_refused("twogate show auth diff");
    assert_eq!(fixture.list_calls().len(), 2);
}
