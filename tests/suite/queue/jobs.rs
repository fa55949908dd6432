//! `--jobs`, `--detach`, `wait --all`, `cancel` and `CL_NOTIFY`.

use super::{
    WRITE_OWN_FILE, build_turn, count_landed_commits, create_fixture, expect_successful_calls,
    format_command, list_outcomes, write_brief, write_briefs,
};
use crate::fixture::{Expectation, wait_until};

#[test]
fn brief_starts_only_when_job_is_free() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b", "c"]);
    for name in ["a", "b", "c"] {
        fixture.expect_writer(build_turn(name).pause_at(name).run_shell(WRITE_OWN_FILE));
    }
    expect_successful_calls(&fixture);
    let child = fixture.spawn_twogate(&format_command("a b c", "--no-plan --jobs 2"));
    fixture.wait_for_pause("a");
    fixture.wait_for_pause("b");
    assert!(!fixture.path_exists(".git/twogate/lanes/c"));
    fixture.resume_stub("b");
    fixture.wait_for_pause("c");
    assert_eq!(count_landed_commits(&fixture), 1);
    fixture.resume_stub("a");
    fixture.resume_stub("c");
    child
        .wait()
        .assert_success()
        .assert_stderr_contains("b: landed\n");
}

#[test]
fn wait_all_gives_output_and_exit_code_of_detached_queue() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    write_brief(&fixture, "b", &["a"]);
    fixture.expect_writer(build_turn("a").pause_at("held").run_shell(WRITE_OWN_FILE));
    expect_successful_calls(&fixture);
    let notification_path = fixture.root().join("notification.json");
    fixture.set_env(
        "CL_NOTIFY",
        format!("cat >> '{}'", notification_path.display()),
    );
    let command = format_command("a b", "--no-plan --detach");
    fixture
        .run_twogate(&command)
        .assert_success()
        .assert_stdout_contains("twogate wait --all");
    fixture.wait_for_pause("held");
    fixture.assert_refused(&command, "a detached queue is already running");
    fixture.remove_path("../briefs");
    // The refusal above is a notification too.
    fixture.write_file(&notification_path, "");
    fixture
        .run_twogate("wait --all --for 0")
        .assert_exit_code(3)
        .assert_stdout_contains("still running");
    fixture.resume_stub("held");
    fixture
        .run_twogate("wait --all")
        .assert_success()
        .assert_stdout_contains("2 of 2 briefs landed on twogate-queue");
    let notification = serde_json::from_str(&fixture.read_file(notification_path)).unwrap();
    assert_eq!(list_outcomes(&notification), ["landed"; 2]);
}

#[test]
fn wait_all_waits_for_detached_lane() {
    let fixture = create_fixture();
    fixture.expect_writer(Expectation::plan("# A plan").pause_at("held"));
    fixture
        .run_twogate("plan a -m Task --detach")
        .assert_success();
    fixture.wait_for_pause("held");
    fixture
        .run_twogate("wait --all --for 0")
        .assert_exit_code(3);
    fixture.resume_stub("held");
    fixture
        .run_twogate("wait --all")
        .assert_success()
        .assert_stdout_contains("plan-review");
}

#[test]
fn cancel_all_terminates_queue_and_other_lanes() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b", "c"]);
    fixture
        .expect_writer(Expectation::implement().hang().times(2))
        .expect_writer(Expectation::plan("").hang());
    let command = format_command("a b c", "--no-plan --jobs 2");
    fixture
        .run_twogate(&format!("{command} --detach"))
        .assert_success();
    let other = fixture.spawn_twogate("plan other -m Task");
    wait_until("three turns", || {
        (fixture.list_paused_stubs("hang").len() == 3).then_some(())
    });
    fixture.run_twogate("cancel --all").assert_success();
    assert_eq!(fixture.list_running_stubs(), Vec::<u32>::new());
    other.wait().assert_exit_code(143);
    fixture.run_twogate("wait --all").assert_exit_code(143);
    assert!(!fixture.path_exists(".git/twogate/lanes/c"));

    expect_successful_calls(&fixture);
    fixture.run_twogate(&command).assert_success();
    assert_eq!(count_landed_commits(&fixture), 3);
}

#[test]
fn cancel_of_one_lane_lets_queue_continue() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "c"]);
    write_brief(&fixture, "b", &["a"]);
    fixture.expect_writer(build_turn("a").hang());
    expect_successful_calls(&fixture);
    let child = fixture.spawn_twogate(&format_command("a b c", "--no-plan --jobs 1 --json"));
    fixture.wait_for_pause("hang");
    fixture.run_twogate("cancel a").assert_success();
    let result = child.wait().assert_exit_code(3).parse_json();
    assert_eq!(list_outcomes(&result), ["cancelled", "blocked", "landed"]);
}
