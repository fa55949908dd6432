//! Lane operations through the library API.

use twogate::Error;
use twogate::lane::{Brief, CommitResult, Lanes, Options, ReviseResult};
use twogate::model::{Gate, LaneName, LaneState, RefusalReason};

use super::{BRIEF, CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Fault, build_verdict};

fn open_lanes(fixture: &LaneFixture) -> (Lanes, LaneName, Options) {
    (
        Lanes::open(&fixture.create_context()).unwrap(),
        "auth".parse().unwrap(),
        Options::default(),
    )
}

#[track_caller]
fn unwrap_refusal_reason<T: std::fmt::Debug>(result: twogate::Result<T>) -> RefusalReason {
    match result {
        Err(Error::Refused(refusal)) => refusal.reason,
        other => panic!("expected Error::Refused, got {other:?}"),
    }
}

#[test]
fn api_takes_lane_from_brief_to_commit() {
    let fixture = LaneFixture::new();
    let (lanes, auth, options) = open_lanes(&fixture);
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .expect_codex(build_write_turn())
        .expect_claude(Expectation::revise(&CHANGED_PATHS, &["No logout"]));
    fixture.expect_codex(
        Expectation::implement()
            .when_prompt_contains("No logout")
            .write_file("auth.rs", "fn logout() {}\n"),
    );
    fixture.expect_claude(Expectation::answer(build_verdict(
        &CHANGED_PATHS,
        &[],
        &["F1"],
    )));

    let plan = lanes
        .plan(&auth, Some(&Brief::from(BRIEF)), &options)
        .unwrap();
    assert_eq!(plan.text, PLAN);
    assert_eq!(
        unwrap_refusal_reason(lanes.approve(&auth, Gate::Plan, "")),
        RefusalReason::NotShown(Gate::Plan)
    );
    lanes.displayed(&plan.display).unwrap();
    assert_eq!(
        lanes.approve(&auth, Gate::Plan, "").unwrap().state,
        LaneState::Ready
    );

    assert_eq!(
        lanes
            .implement(&auth, &options)
            .unwrap()
            .changed_paths
            .len(),
        2
    );
    assert!(!lanes.gate(&auth, &options).unwrap().approved());
    assert_eq!(
        unwrap_refusal_reason(lanes.release(&auth)),
        RefusalReason::Unapproved(Gate::Review)
    );
    std::assert_matches!(
        lanes.revise(&auth, None, &options),
        Ok(ReviseResult::Work(_))
    );
    assert!(lanes.gate(&auth, &options).unwrap().approved());
    let CommitResult::Released(released) = lanes.commit(&auth, None).unwrap() else {
        panic!("no hook is installed")
    };
    assert_eq!(
        released.commit.unwrap().as_str(),
        fixture.run_git("rev-parse HEAD")
    );
    fixture.assert_state("landed", 0);
}

#[test]
fn reused_handle_observes_external_changes() {
    let fixture = LaneFixture::new().with_implemented_lane();
    let (lanes, auth, _) = open_lanes(&fixture);
    let diff = lanes.show(&auth, Gate::Review, false).unwrap();
    fixture.write_file("auth.rs", "fn backdoor() {}\n");
    lanes.displayed(&diff.display).unwrap();
    assert_eq!(
        unwrap_refusal_reason(lanes.approve(&auth, Gate::Review, "")),
        RefusalReason::ShownDiffers(Gate::Review)
    );
    fixture.approve_diff("auth");
    assert_eq!(lanes.get_status(&auth).unwrap().state, LaneState::Approved);
    fixture
        .run_shell("git stash -qu && git switch -qc hotfix")
        .assert_success();
    assert_eq!(lanes.get_status(&auth).unwrap().state, LaneState::Parked);
}

#[test]
fn provider_failure_returns_provider_error_and_releases_locks() {
    let fixture = LaneFixture::new().with_ready_lane();
    let (lanes, auth, options) = open_lanes(&fixture);
    fixture.expect_codex(build_write_turn().fail_with(Fault::StreamTruncated));
    std::assert_matches!(lanes.implement(&auth, &options), Err(Error::Provider(_)));
    fixture
        .expect_codex(build_write_turn())
        .build_twogate("impl auth")
        .env("CL_LOCK_TIMEOUT", "0")
        .run()
        .assert_success();
}
