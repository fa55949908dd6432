//! `status` reports each lane's state, consistently with the gates.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{LaneFixture, PLAN, build_write_turn};
use crate::fixture::Expectation;

#[test]
fn status_without_lanes_succeeds_and_creates_no_state() {
    let fixture = LaneFixture::new();
    fixture.run_twogate("status").assert_success();
    assert_eq!(
        fixture
            .run_twogate("status --json")
            .assert_success()
            .parse_json()["lanes"],
        json!([])
    );
    fixture.run_twogate("recover").assert_success();
    fixture.assert_refused("status auth", "there is no lane `auth`");
    assert!(!fixture.path_exists(".git/twogate"));
}

#[test]
fn status_lists_open_lanes_and_exits_3_for_unreviewed_changes() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .run_twogate("plan docs -m Brief")
        .assert_success();
    fixture
        .run_twogate("status")
        .assert_success()
        .assert_stdout_contains("auth")
        .assert_stdout_contains("docs");
    fixture
        .expect_codex(build_write_turn())
        .run_twogate("impl auth")
        .assert_success();
    let lanes = fixture
        .build_twogate("status --json")
        .current_dir("..")
        .env("CL_REPO", "repo")
        .run()
        .assert_exit_code(3)
        .parse_json();
    assert_eq!(lanes["lanes"][0]["worktree"], json!(fixture.repo()));
    assert_eq!(
        lanes["lanes"][0]["plan_path"],
        json!(fixture.get_plan_path())
    );
    assert_eq!(lanes["lanes"][1]["next"], "twogate approve docs plan");
    fixture.run_twogate("status docs").assert_success();
    fixture.approve_diff("auth");
    fixture.run_twogate("status").assert_success();
}

#[test]
fn status_omits_invalidated_approvals() {
    let fixture = LaneFixture::new().with_approved_lane();
    let get_approval_flags = || {
        ["plan_approved_by", "diff_approved_by"].map(|field| !fixture.get_status()[field].is_null())
    };
    fixture.write_file("new.rs", "\n");
    fixture.assert_state("stale", 3);
    assert_eq!(get_approval_flags(), [true, false]);
    fixture.remove_path("new.rs");
    fixture.edit_plan();
    fixture.assert_state("stale", 3);
    assert_eq!(get_approval_flags(), [false, false]);
    fixture.assert_refused("release auth", "the plan of `auth` changed");
}

#[test]
fn state_dir_is_in_git_dir_with_owner_only_permissions() {
    let fixture = LaneFixture::new().with_implemented_lane();
    let mode = fixture
        .path(".git/twogate")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn next_commands_take_lane_from_plan_to_commit() {
    let fixture = LaneFixture::new().with_planned_lane();
    fixture.expect_codex(build_write_turn());
    let expected = [
        "approve auth plan",
        "impl auth",
        "show auth diff",
        "approve auth review",
        "release auth",
        "release auth --commit",
    ];
    assert_eq!(
        fixture.run_next_commands(),
        expected.map(|command| format!("twogate {command}"))
    );
    assert_eq!(fixture.run_git("status --porcelain"), "");
}
