//! Who writes, and who reviews by default.

use super::{CHANGED_PATHS, LaneFixture};
use crate::fixture::Expectation;

#[test]
fn other_writer_is_refused_on_lane_with_thread_and_setting_is_ignored() {
    let fixture = LaneFixture::new().with_ready_lane();
    for command in ["wave", "run"] {
        fixture
            .assert_refused(
                &format!("{command} auth --writer claude"),
                "claude cannot continue it",
            )
            .assert_stderr_contains("twogate plan auth --writer claude");
    }
    fixture.set_env("CL_WRITER", "claude");
    assert_eq!(fixture.get_status_field("waiting_on"), "codex");
    fixture.implement_lane("auth", super::build_write_turn());
}

#[test]
fn flag_overrides_variable_which_overrides_file() {
    for (variable, flag, expected) in [
        (None, "", "claude"),
        (Some("codex"), "", "codex"),
        (Some("codex"), "--writer claude", "claude"),
    ] {
        let fixture = LaneFixture::new();
        fixture
            .write_file("twogate.toml", "writer = 'claude'\n")
            .commit_all("Choose the writer");
        if let Some(writer) = variable {
            fixture.set_env("CL_WRITER", writer);
        }
        fixture.write_file("new.txt", "new\n");
        fixture
            .run_shell(&format!(
                "twogate adopt auth -m Add {flag} && twogate reject auth review No"
            ))
            .assert_success();
        assert_eq!(fixture.get_status_field("waiting_on"), expected);
    }
}

#[test]
fn codex_reviews_by_default_if_claude_is_writer() {
    let fixture = LaneFixture::with_own_commits();
    fixture
        .run_twogate("adopt auth --writer claude")
        .assert_success();
    fixture.expect_codex(Expectation::approve(&CHANGED_PATHS));
    fixture.run_twogate("gate auth").assert_success();
}

#[test]
fn missing_program_is_error_that_names_settings() {
    for (missing, other) in [("codex", "claude"), ("claude", "codex")] {
        let fixture = LaneFixture::new();
        fixture.uninstall_program(missing);
        fixture
            .run_twogate("run auth -m Fix --no-plan")
            .assert_exit_code(4)
            .assert_stderr_contains(&format!("CL_WRITER={other}"))
            .assert_stderr_contains(&format!("CL_PROVIDER={other}"));
        assert!(fixture.list_calls().is_empty());
    }
}

#[test]
fn invalid_writer_is_refused() {
    let fixture = LaneFixture::new();
    fixture.set_env("CL_WRITER", "both");
    fixture.assert_refused(
        "plan auth -m Fix",
        "CL_WRITER: writer must be codex or claude",
    );
}

#[test]
fn missing_recorded_writer_is_replaced_with_flag_that_hint_names() {
    let fixture = LaneFixture::with_own_commits();
    fixture.uninstall_program("claude");
    fixture
        .run_twogate("adopt auth --writer claude")
        .assert_success();
    fixture
        .run_twogate("run auth")
        .assert_exit_code(4)
        .assert_stderr_contains("twogate run auth --writer PROVIDER");
    fixture.expect_codex(Expectation::approve(&CHANGED_PATHS));
    fixture
        .run_twogate("run auth --writer codex --provider codex")
        .assert_success();
}
