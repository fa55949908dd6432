//! A call leaves no process and no temporary file, regardless of how it terminates.

use super::{VERIFY, build_pass, create_fixture, format_verify_command};
use crate::fixture::{Expectation, Fixture, Signal};

/// Builds a turn that forks one child in its own process group and one in its own session. Both
/// ignore SIGTERM.
fn build_forking_turn() -> Expectation {
    build_pass().fork_child().fork_setsid()
}

fn assert_no_process_or_temp_file(fixture: &Fixture) {
    assert_eq!(fixture.list_running_stubs(), [0; 0]);
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn success_and_failure_leave_no_process_or_temp_file() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_forking_turn())
        .expect_claude(build_forking_turn().exit_with(1));
    fixture
        .run_twogate(&format_verify_command("both"))
        .assert_exit_code(4)
        .assert_stderr_contains("claude failed: exit 1");
    assert_no_process_or_temp_file(&fixture);
}

#[test]
fn timeout_leaves_no_process_or_temp_file() {
    let fixture = create_fixture();
    // On a loaded machine the timeout can expire before either provider has started.
    fixture
        .expect_codex(build_forking_turn().hang().always())
        .expect_claude(build_forking_turn().ignore_sigterm().hang().always());
    let error = fixture
        .run_twogate(&(format_verify_command("both") + " --timeout 1 --json"))
        .assert_exit_code(4)
        .assert_stderr_contains("timed out after 1 s")
        .parse_json();
    assert_eq!(
        [0, 1].map(|index| &error["error"]["failures"][index]["kind"]),
        ["timeout"; 2]
    );
    assert_no_process_or_temp_file(&fixture);
}

#[test]
fn ctrl_c_leaves_no_process_or_temp_file() {
    let fixture = create_fixture();
    fixture.expect_codex(build_forking_turn().ignore_sigterm().hang());
    let mut child = fixture.spawn_twogate(VERIFY);
    fixture.wait_for_pause("hang");
    assert_eq!(
        (
            fixture.list_running_stubs().len(),
            fixture.list_temp_files().is_empty()
        ),
        (3, false)
    );
    child.send_ctrl_c();
    child.wait().assert_exit_code(130);
    assert_no_process_or_temp_file(&fixture);
}

#[test]
fn sigterm_terminates_both_providers_and_cleans_up() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_forking_turn().pause_at("codex"))
        .expect_claude(build_forking_turn().pause_at("claude"));
    let mut child = fixture.spawn_twogate(&format_verify_command("both"));
    assert_ne!(
        fixture.wait_for_pause("codex"),
        fixture.wait_for_pause("claude")
    );
    child.send_signal(Signal::TERM);
    child.wait().assert_exit_code(143);
    assert_no_process_or_temp_file(&fixture);
}

#[test]
fn verify_returns_answer_when_provider_never_exits() {
    let fixture = create_fixture();
    fixture.expect_codex(build_pass().emit_response().hang());
    fixture
        .run_twogate(VERIFY)
        .assert_success()
        .assert_stdout_contains("true");
    assert_no_process_or_temp_file(&fixture);
}

#[test]
fn verify_does_not_block_on_open_stdin() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_pass())
        .expect_claude(build_pass());
    fixture
        .build_twogate(&format_verify_command("both"))
        .open_stdin()
        .spawn()
        .wait()
        .assert_success();
}

#[test]
fn large_prompt_and_large_output_do_not_deadlock() {
    let fixture = create_fixture();
    let prompt = "é".repeat(500_000);
    let filler = "x".repeat(300_000);
    fixture.expect_codex(build_pass().write_stderr(&filler).write_stdout(&filler));
    fixture
        .build_twogate("verify --schema ../schema.json")
        .stdin(prompt.clone())
        .run()
        .assert_success();
    assert!(fixture.get_last_call().prompt.ends_with(&prompt));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn cleanup_in_pid_namespace_with_outer_proc_kills_only_call_processes() {
    let fixture = create_fixture();
    fixture.install_program("unshare", which::which("unshare").unwrap());
    fixture.expect_codex(
        build_forking_turn().run_shell("env -i sleep 600 >&- 2>&- & echo $! > ../unmarked"),
    );
    let script = format!(
        "sleep 600 & twogate {VERIFY} < /dev/null; echo exit $?
         kill -0 $! && echo spared
         kill -0 $(cat ../unmarked) 2>&- || echo swept
         echo over; cat"
    );
    let mut sandbox = fixture
        .build_command(
            "unshare",
            ["--map-root-user", "--pid", "--fork", "sh", "-c", &script],
        )
        .open_stdin()
        .spawn();
    sandbox.wait_for_output("over\n");
    // When the PID namespace exits, the kernel kills every process in it. The processes are
    // therefore listed before the exit, and the assertion follows it.
    let remaining_pids = fixture.list_running_stubs();
    sandbox.close_stdin();
    let output = sandbox
        .wait()
        .assert_success()
        .assert_stdout_contains("exit 0\nspared\nswept\n");
    assert_eq!(
        (remaining_pids, output.stderr.contains("could not")),
        (vec![], false),
        "{output}"
    );
}
