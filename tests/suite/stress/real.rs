//! Signal handling with real Codex, which runs an infinite write loop in its real sandbox.

use std::time::Duration;

use super::run_until_landed;
use crate::fixture::{Api, ChildProcess, RealCliFixture, Reply, Signal, wait_until};

/// Starts `impl`, and waits until Codex is writing. Codex leaves a command running after it yields,
/// so `next_reply` keeps the turn open at the next request.
fn start_writing_turn(fixture: &RealCliFixture, next_reply: Reply) -> ChildProcess {
    fixture
        .server
        .expect_codex("", [Reply::text("Add a.\n\nREADY: yes")]);
    fixture
        .run_shell("twogate plan x -m Brief && twogate approve x plan")
        .assert_success();
    let command = serde_json::json!({"cmd": "while :; do echo more >> a; sleep 0.01; done", "yield_time_ms": 250});
    fixture
        .server
        .expect_codex("", [Reply::tool("exec_command", command), next_reply]);
    let child = fixture.spawn_twogate("impl x");
    wait_until("Codex to write", || {
        (fixture.server.list_requests(Api::Codex).len() == 3 && fixture.path_exists("a"))
            .then_some(())
    });
    child
}

/// Asserts that the first turn no longer writes, and that a second turn reaches release on the same
/// thread.
fn assert_resumes_without_orphan(fixture: &RealCliFixture) {
    let size = fixture.read_file("a").len();
    // On a loaded machine this can miss a live writer, but it has no false positives.
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(
        fixture.read_file("a").len(),
        size,
        "the first turn is still writing"
    );
    fixture.run_twogate("release x").assert_exit_code(2);
    fixture.server.expect_codex("", [Reply::text("Done.")]);
    run_until_landed(fixture);
    assert!(
        fixture
            .server
            .list_requests(Api::Codex)
            .last()
            .unwrap()
            .contains("Add a."),
        "the second turn did not resume the planning thread"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn sigterm_terminates_codex_and_its_commands() {
    let fixture = RealCliFixture::named("x");
    let mut child = start_writing_turn(&fixture, Reply::Hang);
    child.send_signal(Signal::TERM);
    child.wait().assert_exit_code(143);
    assert_eq!(fixture.get_status_field("state"), "interrupted");
    assert_resumes_without_orphan(&fixture);
}

#[test]
#[ignore = "needs the real CLIs"]
fn orphaned_codex_holds_lock_until_it_exits() {
    let fixture = RealCliFixture::named("x");
    let resume_marker = fixture.root().join("resume");
    let marker_path = resume_marker.clone();
    let delayed_reply = move |_: &_| {
        wait_until("the resume marker", || {
            marker_path.exists().then(|| Reply::text("Done."))
        })
    };
    let mut child = start_writing_turn(&fixture, Reply::computed(delayed_reply));
    child.send_signal(Signal::KILL);
    child.wait();

    assert_eq!(fixture.get_status_field("state"), "interrupted");
    fixture
        .build_twogate("impl x")
        .env("CL_LOCK_TIMEOUT", "0")
        .run()
        .assert_exit_code(2);
    fixture
        .run_twogate("show x diff")
        .assert_refused("a writer is running");
    assert_eq!(fixture.server.list_requests(Api::Codex).len(), 3);

    fixture.write_file(resume_marker, "");
    wait_until("the orphan to exit", || {
        (fixture.get_status()["next"] == "twogate impl x").then_some(())
    });
    assert_resumes_without_orphan(&fixture);
}
