//! Usage errors, closed pipes, colour, and control codes in untrusted text.

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::Expectation;

#[test]
fn unknown_lane_suggests_nearest_name() {
    let fixture = LaneFixture::new().with_planned_lane();
    for command in [
        "status auht",
        "approve aut plan",
        "impl Auth",
        "wave auht",
        "log auht",
        "abandon auht",
        "recover auht",
    ] {
        fixture
            .assert_refused(command, "there is no lane")
            .assert_stderr_contains("did you mean `auth`?");
    }
    fixture
        .assert_refused("show billing plan", "there is no lane `billing`")
        .assert_stderr_contains("twogate plan billing");
    assert_eq!(fixture.run_shell("ls .git/twogate/lanes").stdout, "auth\n");
}

#[test]
fn path_like_lane_name_is_refused() {
    let fixture = LaneFixture::new();
    for name in ["../up", "a/b", "..", ".hidden", "a b", "", "x.lock"] {
        fixture
            .run_twogate(["plan", name, "-m", "Brief"])
            .assert_refused("is not a lane name");
        fixture
            .run_twogate(["approve", name, "plan"])
            .assert_refused("is not a lane name");
    }
    assert!(!fixture.path_exists(".git/twogate") && fixture.list_calls().is_empty());
}

#[test]
fn usage_error_exits_2_with_empty_stdout() {
    let fixture = LaneFixture::new();
    for command in [
        "",
        "implement auth",
        "plan",
        "approve auth",
        "approve auth code",
        "reject auth plan",
        "release auth --commit --at HEAD",
    ] {
        assert_eq!(
            fixture
                .run_twogate(command)
                .assert_exit_code(2)
                .assert_stderr_contains("help")
                .stdout,
            "",
            "{command}"
        );
    }
    fixture
        .build_twogate("status")
        .current_dir("..")
        .run()
        .assert_refused("not in a git worktree");
}

#[test]
fn diff_written_to_broken_pipe_is_not_recorded_as_shown() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.write_file("long.txt", "a line that fills the pipe\n".repeat(20_000));
    let output = fixture
        .run_shell("{ twogate show auth diff; echo \"exit $?\" >&2; } | head -1")
        .assert_stderr_contains("exit 0");
    assert!(
        !output.stderr.contains("panicked") && !output.stderr.contains("error"),
        "{output}"
    );
    fixture.assert_refused("approve auth review", "has not been shown");
}

#[test]
fn closed_pipe_preserves_turn_and_exit_code() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.expect_codex(build_write_turn());
    // The command starts only after the read end of the pipe is closed.
    let wait_script = "until test -e ../closed; do sleep 0.01; done";
    for (command, exit_code) in [("impl auth", "0\n"), ("status", "3\n"), ("log auth", "0\n")] {
        let writer_script = format!("{wait_script}; twogate {command} 2>&1; echo $? > ../exit");
        fixture
            .run_shell(&format!(
                "rm -f ../closed; {{ {writer_script}; }} | {{ exec <&-; touch ../closed; }}"
            ))
            .assert_success();
        assert_eq!(fixture.read_file("../exit"), exit_code, "{command}");
    }
    fixture.assert_state("review", 3);
}

#[test]
fn colour_is_opt_in_and_no_color_takes_precedence() {
    let fixture = LaneFixture::new().with_implemented_lane();
    for command in ["show auth diff", "status", "release auth"] {
        let has_colour = |env_vars: &[&str]| {
            let output = env_vars
                .iter()
                .fold(fixture.build_twogate(command), |command, name| {
                    command.env(name, "1")
                })
                .run();
            (output.stdout + &output.stderr).contains('\x1b')
        };
        assert!(has_colour(&["CLICOLOR_FORCE"]), "{command}");
        assert!(
            !has_colour(&[]) && !has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]),
            "{command}"
        );
    }
}

#[test]
fn control_codes_from_models_and_files_never_reach_terminal() {
    let fixture = LaneFixture::new();
    let control_codes = "\x1b[8m\x1b]0;title\x07\r";
    fixture.set_env("CLICOLOR_FORCE", "1");
    let run_and_assert_sanitized = |command: &str| {
        let output = fixture.run_twogate(command);
        let combined_output = format!("{}{}", output.stdout, output.stderr);
        assert!(
            !["\x1b[8m", "\x1b]", "\x07", "\r"]
                .iter()
                .any(|code| combined_output.contains(code)),
            "{command}: {combined_output:?}"
        );
        output
    };
    fixture.expect_codex(Expectation::plan(&format!("Plan {control_codes}this.")));
    run_and_assert_sanitized("plan auth -m Brief").assert_success();
    fixture.write_file(
        fixture.get_plan_path(),
        format!("{control_codes}Hidden step.\n{PLAN}"),
    );
    run_and_assert_sanitized("show auth plan")
        .assert_success()
        .assert_stdout_contains("Hidden step.");
    fixture.run_twogate("approve auth plan").assert_success();
    fixture.expect_codex(
        build_write_turn()
            .write_file("auth.rs", &format!("{control_codes}backdoor\n"))
            .write_file(&format!("a{control_codes}"), "")
            .respond_with(&format!("Done{control_codes}.")),
    );
    run_and_assert_sanitized("impl auth").assert_success();
    run_and_assert_sanitized("show auth diff")
        .assert_success()
        .assert_stdout_contains("⟦0x1B⟧[8m");
    fixture.expect_claude(Expectation::revise(
        &CHANGED_PATHS,
        &[&format!("Bad{control_codes} code")],
    ));
    run_and_assert_sanitized("gate auth").assert_exit_code(1);
    fixture
        .expect_codex(Expectation::implement())
        .run_twogate(["revise", "auth", "-m", &format!("Fix{control_codes} it")])
        .assert_success();
    for command in ["status auth", "log auth", "show auth diff"] {
        run_and_assert_sanitized(command);
    }
}

#[test]
fn json_flag_prints_one_value_even_for_refusal() {
    let fixture = LaneFixture::new();
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .expect_codex(build_write_turn().times(3))
        .expect_codex(Expectation::approve(&CHANGED_PATHS))
        .expect_claude(Expectation::approve(&CHANGED_PATHS));
    for command in [
        "plan auth -m Brief",
        "approve auth plan",
        "impl auth",
        "reject auth review No",
        "revise auth",
        "prompt auth More",
        "review auth",
        "waive auth F1 Fine",
        "gate auth",
        "wave auth",
        "release auth --commit",
    ] {
        assert!(
            fixture
                .run_twogate(&format!("{command} --json"))
                .assert_success()
                .parse_json()
                .is_object(),
            "{command}"
        );
    }
    let error = fixture
        .run_twogate("impl auth --json")
        .assert_exit_code(2)
        .parse_json()["error"]
        .take();
    assert!(
        error["cause"].as_str().unwrap().contains("closed") && error["hint"].is_string(),
        "{error}"
    );
}
