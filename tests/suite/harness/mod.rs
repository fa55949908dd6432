//! Tests of the fixture and the stubs. Every other test relies on their ability to detect a
//! failure.

pub mod table;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;

use self::table::{Outcome, PLAN, REPLAN, WRITE, parse_thread_id};
use crate::fixture::{CommandBuilder, Expectation, Fixture, Signal, wait_until};

fn build_plan_turn(fixture: &Fixture) -> CommandBuilder {
    table::build_invocation(fixture, PLAN, "")
}

fn build_resume_turn(fixture: &Fixture, turn: &str, thread: &str) -> CommandBuilder {
    table::build_invocation(fixture, turn, thread)
}

fn create_thread(fixture: &Fixture) -> String {
    fixture.expect_codex(Expectation::plan("A plan."));
    parse_thread_id(&build_plan_turn(fixture).run().assert_success())
}

fn catch_drop_panic(fixture: Fixture) -> String {
    *catch_unwind(AssertUnwindSafe(|| drop(fixture)))
        .expect_err("dropping the fixture must panic")
        .downcast()
        .unwrap()
}

#[test]
fn stubs_accept_and_reject_invocations_as_listed() {
    let fixture = Fixture::new();
    let thread = create_thread(&fixture);
    for expectation in [
        Expectation::plan("A."),
        Expectation::replan("B."),
        Expectation::implement(),
        Expectation::answer(json!({"pass": true})),
    ] {
        fixture.expect_codex(expectation.clone().always());
        fixture.expect_claude(expectation.always());
    }
    table::create_claude_session(&fixture);
    for (template, outcome) in table::list_invocations() {
        let output = table::build_invocation(&fixture, &template, &thread).run();
        let rejections = fixture.take_rejections().concat();
        match outcome {
            Outcome::Accepted(exit_code) => {
                assert_eq!(rejections, "", "{template}");
                output.assert_exit_code(exit_code);
            }
            Outcome::Rejected(exit_code, reason) => {
                assert!(rejections.contains(reason), "{template}: {rejections}");
                output.assert_exit_code(exit_code);
            }
            Outcome::Unsafe(reason) => {
                assert!(
                    output.exit_code != 0 && rejections.contains(reason),
                    "{template}: {rejections}"
                );
            }
        }
    }
}

#[test]
fn unexpected_call_fails_test() {
    let fixture = Fixture::new();
    build_plan_turn(&fixture).run().assert_exit_code(1);
    assert!(catch_drop_panic(fixture).contains("no expectation matches this Plan turn"));
}

#[test]
fn unmet_expectation_fails_test() {
    let fixture = Fixture::new();
    fixture.expect_claude(Expectation::answer(json!({})));
    assert!(catch_drop_panic(fixture).contains("unmet expectations"));
}

#[test]
fn stub_rejects_wrong_sandbox_thread_or_prompt() {
    let fixture = Fixture::new();
    let first_thread = create_thread(&fixture);
    let second_thread = create_thread(&fixture);
    fixture.expect_codex(
        Expectation::implement()
            .on_thread_of(&fixture.list_calls()[0])
            .when_prompt_contains("Go on"),
    );
    build_resume_turn(&fixture, REPLAN, &first_thread)
        .run()
        .assert_stderr_contains("another kind of turn");
    build_resume_turn(
        &fixture,
        &WRITE.replace("WRITING", "--sandbox danger-full-access"),
        &first_thread,
    )
    .run()
    .assert_stderr_contains("requires the sandbox");
    build_resume_turn(&fixture, WRITE, &second_thread)
        .run()
        .assert_stderr_contains("requires the thread");
    build_resume_turn(&fixture, WRITE, &first_thread)
        .stdin("Stop.")
        .run()
        .assert_stderr_contains("in the prompt");
    assert_eq!(fixture.take_rejections().len(), 4);
    build_resume_turn(&fixture, WRITE, &first_thread)
        .run()
        .assert_success();
}

#[test]
fn stub_runs_steps_in_order_and_reports_cumulative_usage() {
    let fixture = Fixture::new();
    let thread = create_thread(&fixture);
    fixture.expect_codex(
        Expectation::implement()
            .write_file("src/a", "1")
            .pause_at("between")
            .delete_file("README.md")
            .run_shell("cat > b"),
    );
    let turn = build_resume_turn(&fixture, WRITE, &thread).spawn();
    assert_eq!(fixture.wait_for_pause("between"), turn.pid());
    assert!(fixture.path_exists("src/a") && fixture.path_exists("README.md"));
    fixture.resume_stub("between");
    snap!(turn.wait());
    assert!(!fixture.path_exists("README.md"));
    assert_eq!(fixture.read_file("b"), "Go on.");
}

#[test]
fn concurrent_stubs_consume_exact_call_counts() {
    let fixture = Fixture::new();
    fixture
        .expect_codex(Expectation::plan("First.").times(5))
        .expect_codex(Expectation::plan("Second.").times(7));
    let turns: Vec<_> = (0..12).map(|_| build_plan_turn(&fixture).spawn()).collect();
    let outputs: Vec<_> = turns
        .into_iter()
        .map(|turn| turn.wait().assert_success().stdout)
        .collect();
    assert_eq!(
        outputs
            .iter()
            .filter(|output| output.contains("First."))
            .count(),
        5
    );
    assert_eq!(fixture.list_calls().len(), 12);
}

#[test]
fn concurrent_writers_in_one_worktree_fail_test() {
    let fixture = Fixture::new();
    let thread = create_thread(&fixture);
    fixture
        .expect_codex(Expectation::implement().pause_at("writing"))
        .expect_codex(Expectation::implement());
    let first_writer = build_resume_turn(&fixture, WRITE, &thread).spawn();
    fixture.wait_for_pause("writing");
    build_resume_turn(&fixture, WRITE, &thread)
        .run()
        .assert_success();
    fixture.resume_stub("writing");
    first_writer.wait();
    assert!(catch_drop_panic(fixture).contains("a second writer"));
}

#[test]
fn forked_child_outlives_stub_and_exits_with_fixture() {
    let fixture = Fixture::new();
    fixture.expect_codex(Expectation::plan("A plan.").fork_setsid().hang());
    let mut turn = build_plan_turn(&fixture).spawn();
    fixture.wait_for_pause("hang");
    assert_eq!(fixture.list_running_stubs().len(), 2);
    turn.send_signal(Signal::TERM);
    wait_until("the stub to exit", || (!turn.is_running()).then_some(()));
    assert_eq!(
        fixture.list_running_stubs(),
        fixture.list_paused_stubs("child")
    );
    assert_eq!(fixture.list_running_stubs().len(), 1);
    drop(fixture);
    turn.wait().assert_exit_code(1);
}

#[test]
fn fixture_overrides_probes_and_removes_capabilities() {
    let fixture = Fixture::new();
    fixture
        .run_shell("codex login status && codex exec --help")
        .assert_success()
        .assert_stdout_contains("--output-schema")
        .assert_stdout_contains("resume");
    fixture.expect_codex(
        Expectation::probe("login status")
            .write_stderr("Not logged in")
            .exit_with(1),
    );
    fixture
        .run_shell("codex login status")
        .assert_exit_code(1)
        .assert_stderr_contains("Not logged in");
    fixture.remove_capability("codex", "--output-schema");
    fixture.remove_capability("codex", "resume");
    let help = fixture
        .run_shell("codex exec --help")
        .assert_success()
        .stdout;
    assert!(
        !help.contains("--output-schema") && !help.contains("resume"),
        "{help}"
    );
    assert_eq!(fixture.list_calls().len(), 0);
    assert_eq!(fixture.list_probes().len(), 4);
}

#[test]
fn programs_inherit_no_environment_variables() {
    let fixture = Fixture::new();
    snap!(fixture.build_command("env", "").run());
    fixture.uninstall_program("codex");
    fixture.run_shell("codex --version").assert_exit_code(127);
}

#[test]
fn tour_runs_from_brief_to_release() {
    let fixture = Fixture::new();
    let binary_directory = std::path::Path::new(env!("CARGO_BIN_EXE_twogate"))
        .parent()
        .unwrap();
    let tour = fixture
        .build_command(
            concat!(env!("CARGO_MANIFEST_DIR"), "/stubs/tour.sh"),
            [binary_directory],
        )
        .run()
        .assert_success();
    // Concurrent providers print their progress lines in either order.
    let progress_lines = regex::Regex::new(r"(asking codex .*\n)(asking claude .*\n)").unwrap();
    snap!(progress_lines.replace_all(&tour.to_string(), "$2$1"));
    assert_eq!(fixture.list_temp_files(), Vec::<std::path::PathBuf>::new());
}
