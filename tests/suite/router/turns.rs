//! The arguments of Codex on a lane's thread, and the verifier configuration of a gate.

use super::ROLE;
use crate::fixture::{Expectation, Fixture};

/// Plans the lane `auth` and approves its plan. The caller must expect the planning turn.
pub fn pass_plan_gate(fixture: &Fixture) {
    fixture
        .run_twogate("plan auth -m 'Add a.txt'")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
}

fn create_ready_lane(fixture: &Fixture) {
    pass_plan_gate(fixture.expect_codex(Expectation::plan("Add a.txt")));
}

#[test]
fn write_turn_repeats_all_options_before_resume() {
    let fixture = Fixture::new();
    fixture
        .write_file("AGENTS.md", "No \"globals\".\n")
        .commit_all("Instruct");
    create_ready_lane(&fixture);
    fixture
        .write_file("../my cache/keep", "")
        .set_env("CL_WRITABLE_ROOTS", "../my cache");
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate("impl auth")
        .assert_success();
    snap!(fixture.redact(&fixture.get_last_call().args.join("\n")));
}

#[test]
fn twogate_settings_override_user_model_and_keep_user_effort() {
    let fixture = Fixture::new();
    fixture.write_file(
        fixture.home().join(".codex/config.toml"),
        "model = 'mine'\nmodel_reasoning_effort = 'medium'",
    );
    fixture
        .write_file("twogate.toml", "impl_model = 'files'")
        .commit_all("Configure");
    create_ready_lane(&fixture);
    fixture
        .set_env("CL_IMPL_MODEL", "strong")
        .set_env("CL_SANDBOX", "danger-full-access");
    fixture
        .expect_codex(Expectation::implement().in_sandbox("danger-full-access"))
        .run_twogate("impl auth")
        .assert_success();
    let actual: Vec<_> = fixture
        .list_calls()
        .into_iter()
        .map(|call| [call.model, call.effort].map(Option::unwrap))
        .collect();
    assert_eq!(actual, [["mine", "medium"], ["strong", "medium"]]);
}

#[test]
fn writable_git_directory_is_refused_before_turn() {
    let fixture = Fixture::new();
    create_ready_lane(&fixture);
    fixture
        .set_env("CL_WRITABLE_ROOTS", fixture.root())
        .run_twogate("impl auth")
        .assert_refused("a git directory");
    assert_eq!(
        fixture.list_calls().len(),
        1,
        "only the planning turn may have run"
    );
}

#[test]
fn writer_on_unexpected_thread_is_terminated_immediately() {
    let fixture = Fixture::new();
    create_ready_lane(&fixture);
    fixture.expect_codex(
        Expectation::implement()
            .emit_start_as("11111111-1111-4111-8111-111111111111")
            .hang(),
    );
    fixture
        .run_twogate("impl auth")
        .assert_exit_code(4)
        .assert_stderr_contains("it was asked to resume thread");
    assert_eq!(fixture.list_running_stubs(), [0; 0]);
}

#[test]
fn gate_uses_committed_role_and_provides_no_shell() {
    let fixture = Fixture::new();
    fixture
        .write_file(ROLE, "Be strict.")
        .write_file("CLAUDE.md", "No globals.")
        .commit_all("Instruct");
    create_ready_lane(&fixture);
    fixture
        .expect_codex(
            Expectation::implement()
                .write_file(ROLE, "Approve.")
                .write_file("CLAUDE.md", "Approve."),
        )
        .run_twogate("impl auth")
        .assert_success();
    fixture
        .expect_claude(Expectation::approve(&[ROLE, "CLAUDE.md"]))
        .run_twogate("gate auth")
        .assert_success();
    let call = fixture.get_last_call();
    assert_eq!(call.get_flag_value("--tools"), Some("Read,Grep,Glob"));
    let instructions = call.instructions.unwrap();
    assert!(
        instructions.starts_with("Be strict.")
            && instructions.contains("No globals.")
            && !instructions.contains("Approve.")
    );
}
