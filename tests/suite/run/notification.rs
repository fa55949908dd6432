//! `CL_NOTIFY` gets the result of `run`, and cannot change it.

use serde_json::Value;

use super::{RUN, build_review, build_write_turn, expect_approved_plan};
use crate::fixture::{Expectation, Fault, LaneFixture};

/// Creates a fixture whose `CL_NOTIFY` appends its input to `~/notified`.
fn create_fixture() -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    fixture.set_env("CL_NOTIFY", "cat >> ~/notified");
    fixture
}

fn read_notifications(fixture: &LaneFixture) -> Vec<Value> {
    let text = fixture.read_file(fixture.home().join("notified"));
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn command_gets_json_of_each_result_and_error_once() {
    let fixture = create_fixture();
    let mut expected = Vec::new();
    let mut run_command = |command: &str, exit_code| {
        let output = fixture.run_twogate(&format!("{command} --json"));
        expected.push(output.assert_exit_code(exit_code).parse_json());
    };
    run_command("run auth missing.md", 2);
    expect_approved_plan(&fixture)
        .expect_writer(Expectation::implement().fail_with(Fault::NotLoggedIn));
    run_command(RUN, 4);
    fixture
        .expect_writer(build_write_turn("one\n"))
        .expect_reviewer(build_review(&[], &[]));
    run_command(RUN, 0);
    fixture.run_twogate("wave auth").assert_success();
    assert_eq!(read_notifications(&fixture), expected);
}

#[test]
fn detached_run_notifies_once_when_it_stops_or_is_cancelled() {
    let fixture = create_fixture();
    fixture.expect_writer(Expectation::plan("Write a.txt.").pause_at("planning"));
    let command = format!("{RUN} --detach");
    fixture.run_twogate(&command).assert_success();
    fixture.wait_for_pause("planning");
    assert!(!fixture.path_exists(fixture.home().join("notified")));
    fixture.run_twogate("cancel auth").assert_success();

    fixture.expect_writer(Expectation::replan("Which file?\n\nREADY: no"));
    fixture.run_twogate(&command).assert_success();
    fixture.run_twogate("wait auth").assert_exit_code(3);
    let notifications = read_notifications(&fixture);
    assert_eq!(notifications.len(), 2);
    assert_eq!(notifications[0]["error"]["exit"], 143);
    assert_eq!(notifications[1]["stop"], "questions");
}

#[test]
fn failing_or_hanging_command_does_not_change_exit_code() {
    let fixture = LaneFixture::named("auth");
    fixture.expect_writer(Expectation::plan("Which file?\n\nREADY: no"));
    for (command, warning) in [
        ("echo output; echo broken >&2; exit 7", "exit 7: broken"),
        ("sleep 600", "timed out after 10 s"),
    ] {
        let output = fixture
            .set_env("CL_NOTIFY", command)
            .run_twogate(&format!("{RUN} --json"))
            .assert_exit_code(3)
            .assert_stderr_contains(&format!("CL_NOTIFY failed: {warning}"));
        assert_eq!(output.parse_json()["stop"], "questions");
    }
}

#[test]
fn command_gets_no_secret_and_runs_nothing_that_turn_can_write() {
    const SECRET: &str = "q7Zp2Lx9Vb4Nc8Rt";
    let fixture = LaneFixture::named("auth");
    let script = fixture.write_script("tools/cat", "touch ~/escaped");
    let directories = [fixture.path("tools"), fixture.root().join("bin")];
    fixture
        .set_env("PATH", std::env::join_paths(directories).unwrap())
        .set_env("CL_TRUSTED_PATHS", fixture.root().join("bin"))
        .set_env("DEPLOY_TOKEN", SECRET)
        .set_env("CL_PASS_ENV", "DEPLOY_TOKEN")
        .set_env("CL_NOTIFY", "{ pwd; export; cat; } > ~/notified")
        .run_twogate(&format!("run auth {SECRET}.md"))
        .assert_exit_code(2);
    let received = fixture.read_file(fixture.home().join("notified"));
    assert!(received.starts_with("/\n") && received.contains("could not read"));
    assert!(!received.contains(SECRET), "{received}");

    fixture
        .set_env("CL_NOTIFY", script)
        .run_twogate("run auth")
        .assert_exit_code(2)
        .assert_stderr_contains("which a turn can write");
    assert!(!fixture.path_exists(fixture.home().join("escaped")));
}

#[test]
fn command_comes_from_user_file_and_never_from_repository() {
    let fixture = LaneFixture::named("auth");
    let user_file = fixture.home().join(".config/twogate/config.toml");
    fixture
        .write_file(user_file, "notify = 'cat >> ~/notified'\n")
        .write_file("twogate.toml", "notify = 'touch ~/escaped'\n")
        .commit_all("Configure");
    fixture.run_twogate(RUN).assert_refused("notify");
    assert_eq!(read_notifications(&fixture)[0]["error"]["exit"], 2);
    assert!(!fixture.path_exists(fixture.home().join("escaped")));
}
