//! Snapshots of all terminal output and all prompts of one lane, from brief to follow-up.

use std::fmt::Write as _;

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, build_verdict};

#[test]
fn lane_output_and_prompts_match_snapshots() {
    let fixture = LaneFixture::new();
    fixture.write_file("brief.md", "Add a login.\n");
    fixture.expect_codex(Expectation::plan(
        "# Login\n\nAdd auth.rs. Sessions or tokens?\n\nREADY: no",
    ));
    fixture
        .expect_codex(Expectation::replan(PLAN))
        .expect_claude(Expectation::approve(&[]));
    fixture.expect_codex(build_write_turn().respond_with("Added auth.rs."));
    fixture.expect_claude(Expectation::revise(
        &CHANGED_PATHS,
        &["It checks no password.", "It has no test."],
    ));
    fixture.expect_codex(
        Expectation::implement()
            .write_file("auth.rs", "fn login(password: &str) {}\n")
            .respond_with("F1: it now takes one."),
    );
    fixture.expect_codex(Expectation::answer(build_verdict(
        &["README.md", "app.txt", "auth.rs"],
        &[],
        &["F1"],
    )));
    fixture.expect_codex(
        Expectation::implement()
            .write_file("auth.rs", "fn sign_in(password: &str) {}\n")
            .respond_with("Renamed."),
    );

    let mut transcript = String::new();
    for command in [
        "twogate plan auth brief.md",
        "twogate impl auth",
        "twogate revise auth -m Sessions.",
        "twogate gate auth",
        "twogate impl auth",
        "twogate gate auth",
        "twogate waive auth F2 'The tests come next.'",
        "echo 'Log in first.' >> README.md",
        "twogate status",
        "twogate revise auth -m 'Keep it short.'",
        "twogate release auth",
        "twogate review auth",
        "twogate show auth diff",
        "twogate approve auth review",
        "twogate release auth --commit",
        "git log -1 --format=%B --stat",
        "twogate status",
        "twogate prompt auth 'Call it sign_in.'",
        "twogate status auth",
        "twogate log auth",
    ] {
        writeln!(transcript, "$ {command}\n{}", fixture.run_shell(command)).unwrap();
    }
    snap!("lane", transcript);

    let prompt_names = [
        "plan",
        "replan",
        "review-plan",
        "implement",
        "review-diff",
        "revise",
        "review-again",
        "follow-up",
    ];
    assert_eq!(fixture.list_calls().len(), prompt_names.len());
    for (name, call) in prompt_names.into_iter().zip(fixture.list_calls()) {
        // The router's snapshots cover the role that precedes a request to Codex.
        let request = call.prompt.rsplit("# The request\n\n").next().unwrap();
        snap!(format!("prompt-{name}"), fixture.redact(request));
    }
}
