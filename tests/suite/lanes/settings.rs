//! Each `CL_*` setting applies only to the turns that it names.

use serde_json::json;

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Call, Expectation};

/// Runs `plan`, `revise`, `impl`, `prompt`, `review` and `gate` on Codex, and returns the six
/// calls. `sandboxes` has the expected modes for planning, writing and reviewing.
fn run_all_turn_kinds(fixture: &LaneFixture, sandboxes: [&str; 3]) -> Vec<Call> {
    let [plan_sandbox, write_sandbox, review_sandbox] = sandboxes;
    fixture
        .expect_codex(Expectation::plan(PLAN).in_sandbox(plan_sandbox))
        .run_twogate("plan auth -m Brief")
        .assert_success();
    let replan = if plan_sandbox == "read-only" {
        Expectation::replan(PLAN)
    } else {
        Expectation::implement().respond_with(PLAN)
    };
    fixture
        .expect_codex(replan.in_sandbox(plan_sandbox))
        .run_twogate("revise auth -m Note")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    fixture
        .expect_codex(build_write_turn().in_sandbox(write_sandbox).times(2))
        .expect_codex(
            Expectation::approve(&CHANGED_PATHS)
                .in_sandbox(review_sandbox)
                .times(2),
        );
    for command in ["impl auth", "prompt auth More", "review auth"] {
        fixture.run_twogate(command).assert_success();
    }
    // Without an edit, `gate` would reuse the response to `review`.
    fixture.write_file("app.txt", "edited\n");
    fixture
        .run_twogate("gate auth --provider codex")
        .assert_success();
    fixture.list_calls()
}

const DEFAULT_SANDBOXES: [&str; 3] = ["read-only", "workspace-write", "read-only"];

#[test]
fn model_settings_apply_to_matching_turns() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(
            "twogate.toml",
            "plan_model = \"filed\"\nimpl_model = \"writer\"\n",
        )
        .commit_all("Settings");
    fixture
        .set_env("CL_PLAN_MODEL", "planner")
        .set_env("CL_IMPL_MODEL", "")
        .set_env("CL_REVIEW_MODEL", "critic");
    let models: Vec<_> = run_all_turn_kinds(&fixture, DEFAULT_SANDBOXES)
        .into_iter()
        .map(|call| call.model.unwrap())
        .collect();
    assert_eq!(
        models,
        ["planner", "planner", "writer", "writer", "critic", "critic"]
    );
}

#[test]
fn turns_use_codex_config_model_and_effort_or_default_to_high() {
    let fixture = LaneFixture::new().with_ready_lane();
    assert_eq!(
        (
            fixture.get_last_call().model,
            fixture.get_last_call().effort
        ),
        (None, Some("high".into()))
    );
    fixture.write_file(
        fixture.home().join(".codex/config.toml"),
        "model = \"mine\"\nmodel_reasoning_effort = \"medium\"\n",
    );
    fixture
        .expect_codex(build_write_turn())
        .run_twogate("impl auth")
        .assert_success()
        .assert_stderr_contains("mine")
        .assert_stderr_contains("medium");
    assert_eq!(
        (
            fixture.get_last_call().model,
            fixture.get_last_call().effort
        ),
        (Some("mine".into()), Some("medium".into()))
    );
    fixture
        .expect_codex(build_write_turn())
        .build_twogate("impl auth")
        .env("CL_IMPL_MODEL", "other")
        .run()
        .assert_success();
    assert_eq!(fixture.get_last_call().model.unwrap(), "other");
}

#[test]
fn sandbox_settings_apply_to_matching_turns() {
    for (index, name) in ["CL_PLAN_SANDBOX", "CL_SANDBOX", "CL_REVIEW_SANDBOX"]
        .into_iter()
        .enumerate()
    {
        let fixture = LaneFixture::new();
        let mut expected = DEFAULT_SANDBOXES;
        expected[index] = "danger-full-access";
        fixture.set_env(name, expected[index]);
        let actual: Vec<_> = run_all_turn_kinds(&fixture, expected)
            .into_iter()
            .map(|call| call.sandbox.unwrap())
            .collect();
        assert_eq!(actual, expected.map(|mode| [mode; 2]).concat());
    }
}

#[test]
fn network_and_writable_roots_apply_to_single_turn() {
    let fixture = LaneFixture::new().with_ready_lane();
    let roots = ["my cache", "other"].map(|name| fixture.root().join(name));
    fixture
        .run_shell("mkdir '../my cache' ../other")
        .assert_success();
    let get_permissions = || {
        let config = fixture.get_last_call().config;
        let profile = &config["permissions.twogate"];
        let writable = roots
            .iter()
            .filter(|root| profile["filesystem"][root.to_str().unwrap()] == "write");
        [
            json!(writable.collect::<Vec<_>>()),
            profile["network"]["enabled"].clone(),
        ]
    };
    let joined_roots = std::env::join_paths(&roots).unwrap();
    fixture
        .expect_codex(build_write_turn())
        .build_twogate("impl auth")
        .env("CL_WRITABLE_ROOTS", joined_roots)
        .env("CL_NET", "1")
        .run()
        .assert_success();
    assert_eq!(get_permissions(), [json!(roots), json!(true)]);
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate("prompt auth More")
        .assert_success();
    assert_eq!(get_permissions(), [json!([]), json!(false)]);
}

#[test]
fn writable_root_overlapping_git_dir_is_refused() {
    let fixture = LaneFixture::new().with_ready_lane();
    for root in [
        fixture.path(".git"),
        fixture.path(".git/twogate"),
        fixture.root().to_owned(),
    ] {
        fixture.set_env("CL_WRITABLE_ROOTS", root);
        fixture.assert_refused("impl auth", "would let a turn write to a git directory");
    }
    fixture.assert_state("ready", 0);
}

#[test]
fn invalid_setting_is_refused_before_any_turn() {
    let fixture = LaneFixture::new().with_approved_lane();
    for name in [
        "CL_SANDBOX",
        "CL_NET",
        "CL_LOCK_TIMEOUT",
        "CL_PROVIDER",
        "CL_ALLOW_CONCURRENT_REVIEW",
    ] {
        fixture.set_env(name, "maybe");
        for command in ["plan new -m Brief", "prompt auth More", "gate auth"] {
            fixture.assert_refused(command, name);
        }
        fixture.set_env(name, "");
    }
    fixture.assert_state("approved", 0);
    fixture.assert_refused("status new", "there is no lane");
}

#[test]
fn repository_config_cannot_widen_sandbox() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .write_file("twogate.toml", "sandbox = \"danger-full-access\"\n")
        .commit_all("Widen");
    fixture.assert_refused("impl auth", "twogate.toml");
}

#[test]
fn provider_defaults_per_command_unless_overridden() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .expect_codex(Expectation::approve(&CHANGED_PATHS).always())
        .expect_claude(Expectation::approve(&CHANGED_PATHS).always());
    for (setting, command, expected) in [
        ("", "gate auth", "claude"),
        ("", "review auth", "codex"),
        ("codex", "gate auth", "codex"),
        ("claude", "review auth", "claude"),
        ("codex", "gate auth --provider claude", "claude"),
    ] {
        fixture
            .build_twogate(command)
            .env("CL_PROVIDER", setting)
            .run()
            .assert_success();
        assert_eq!(
            fixture.get_last_call().program,
            expected,
            "CL_PROVIDER={setting} {command}"
        );
    }
    fixture.uninstall_program("claude");
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(4)
        .assert_stderr_contains("CL_PROVIDER=codex");
    fixture.assert_state("approved", 0);
}

#[test]
fn concurrent_review_is_advisory_only() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_codex(build_write_turn().pause_at("held"));
    let writer = fixture.spawn_until_paused("impl auth");
    fixture.set_env("CL_ALLOW_CONCURRENT_REVIEW", "1");
    fixture
        .expect_codex(Expectation::approve(&CHANGED_PATHS).when_prompt_contains("+fn login() {}"))
        .run_twogate("review auth")
        .assert_success()
        .assert_stderr_contains("advice only");
    fixture.assert_refused("gate auth", "a writer is running");
    fixture.resume_stub("held");
    writer.wait().assert_success();
    fixture.assert_refused("approve auth review", "has not been shown");
}

#[test]
fn cl_repo_applies_to_lane_commands_and_git_hints() {
    let fixture = LaneFixture::new();
    fixture
        .set_env("CL_REPO", fixture.repo())
        .write_file("../brief.md", "Add a login\n");
    let run_outside_repo = |line: &str| fixture.run_shell(&format!("cd .. && {line}"));
    fixture
        .expect_codex(Expectation::plan(PLAN).when_prompt_contains("Add a login"))
        .expect_codex(build_write_turn());
    run_outside_repo(
        "twogate plan auth brief.md && twogate approve auth plan && twogate impl auth",
    )
    .assert_success();
    assert_eq!(fixture.get_last_call().cwd, fixture.repo());
    fixture
        .run_shell("git stash -qu && git switch -qc hotfix")
        .assert_success();
    let status = run_outside_repo("twogate status --json").parse_json();
    run_outside_repo(status["lanes"][0]["next"].as_str().unwrap()).assert_success();
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn disabling_guard_does_not_bypass_gates() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.set_env("CL_GIT_GUARD", "0");
    fixture.assert_refused("release auth --commit", "has not been approved");
}
