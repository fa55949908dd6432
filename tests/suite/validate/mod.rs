//! `twogate validate` and `twogate verify --batch`.

mod bases;
mod batch;
mod concurrency;
mod formats;
mod inputs;
mod receipts;
pub mod reviewer_threads;
mod targets;

use serde_json::{Value, json};

use crate::fixture::{Expectation, Fault, Fixture};

pub fn build_review(paths: &[&str], severities: &[&str]) -> Value {
    let build_finding = |severity| json!({"file": "a.txt", "line": 3, "severity": severity, "summary": "The count is off by one when the list is empty, so the last page is never fetched. Start from zero."});
    let findings: Vec<_> = severities.iter().map(build_finding).collect();
    json!({"pass": true, "findings": findings, "detail": "Read it all.", "reviewed_paths": paths})
}

fn build_passing_review() -> Expectation {
    Expectation::answer(build_review(&["a.txt"], &[]))
}

fn create_fixture_with_change() -> Fixture {
    let fixture = Fixture::new();
    fixture.write_file("a.txt", "new\n");
    fixture
}

/// A repository whose base has the checks `(name, command)`, with `a.txt` as the change.
fn create_fixture_with_checks(checks: &[(&str, &str)]) -> Fixture {
    let fixture = Fixture::new();
    let tables = checks
        .iter()
        .map(|(name, command)| format!("[[check]]\nname = '{name}'\nrun = '{command}'\n"));
    fixture
        .write_file("twogate.toml", tables.collect::<Vec<_>>().concat())
        .commit_all("Configure");
    fixture.write_file("a.txt", "new\n");
    fixture
}

fn list_stage_outcomes(report: &Value) -> Vec<(&str, bool)> {
    let stages = report["stages"].as_array().unwrap();
    stages
        .iter()
        .map(|stage| (stage["stage"].as_str().unwrap(), stage["pass"] == true))
        .collect()
}

#[test]
fn both_providers_review_full_branch_concurrently() {
    let fixture = Fixture::new();
    fixture.run_git("switch -qc topic");
    for name in ["one.md", "two.md"] {
        fixture.write_file(name, format!("text of {name}\n"));
        fixture.commit_all(name);
    }
    fixture.run_git("switch -q main");
    fixture.write_file("later.txt", "on main\n");
    fixture.commit_all("later");
    fixture.run_git("switch -q topic");
    fixture.write_file("a.txt", "text of a.txt\n");
    let paths = ["a.txt", "one.md", "two.md"];
    fixture.expect_codex(
        Expectation::answer(build_review(&paths, &["CONFIRMED P2 correctness"])).pause_at("codex"),
    );
    fixture.expect_claude(
        Expectation::answer(build_review(
            &paths,
            &["CONFIRMED P2 correctness", "PLAUSIBLE P3 style"],
        ))
        .pause_at("claude"),
    );
    let child = fixture.spawn_twogate("validate");
    fixture.wait_for_pause("codex");
    fixture.wait_for_pause("claude");
    fixture.resume_stub("codex");
    fixture.resume_stub("claude");
    snap!(child.wait().assert_exit_code(1).stdout);
    for call in fixture.list_calls() {
        assert!(
            paths
                .iter()
                .all(|path| call.prompt.contains(&format!("+text of {path}")))
        );
        assert!(!call.prompt.contains("later.txt"));
    }
    assert!(!fixture.path_exists(".git/twogate/lanes"));
    assert_eq!(fixture.run_git("status --porcelain").trim(), "?? a.txt");
}

#[test]
fn each_stage_applies_own_severity_threshold() {
    let fixture = create_fixture_with_change();
    for (severity, claude_passes, codex_passes) in [
        ("CONFIRMED P1 style", true, false),
        ("CONFIRMED P3 security", false, true),
        ("CONFIRMED P0 safety", false, false),
        ("PLAUSIBLE P0 correctness", true, true),
    ] {
        fixture.expect_codex(Expectation::answer(build_review(&["a.txt"], &[severity])));
        fixture.expect_claude(Expectation::answer(build_review(&["a.txt"], &[severity])));
        let report = fixture
            .run_twogate("validate --json --no-cache")
            .assert_exit_code((!(claude_passes && codex_passes)).into())
            .parse_json();
        assert_eq!(
            list_stage_outcomes(&report),
            [("review", claude_passes), ("codex", codex_passes)],
            "{severity}"
        );
    }
}

#[test]
fn severity_outside_enum_is_schema_mismatch() {
    let fixture = create_fixture_with_change();
    fixture.expect_codex(Expectation::answer(build_review(&["a.txt"], &["high"])));
    let output = fixture.run_twogate("validate --json --provider codex");
    let report = output.assert_exit_code(4).parse_json();
    assert_eq!(report["stages"][0]["failure"]["kind"], "schema_mismatch");
    let schema = fixture.get_last_call().schema.unwrap();
    let severity = &schema["properties"]["findings"]["items"]["properties"]["severity"];
    assert_eq!(severity["enum"].as_array().unwrap().len(), 48);
}

#[test]
fn rejection_or_provider_failure_fails_only_own_stage() {
    let fixture = create_fixture_with_change();
    let mut rejection = build_review(&["a.txt"], &[]);
    rejection["pass"] = false.into();
    for expectation in [
        Expectation::answer(rejection),
        build_passing_review().fail_with(Fault::NoAnswer),
    ] {
        fixture.expect_codex(expectation);
        fixture.expect_claude(build_passing_review());
        assert_eq!(
            list_stage_outcomes(
                &fixture
                    .run_twogate("validate --json --no-cache")
                    .assert_exit_code(1)
                    .parse_json()
            ),
            [("review", true), ("codex", false)]
        );
    }
}

#[test]
fn pass_is_discarded_if_path_is_omitted_or_tree_changes() {
    let fixture = create_fixture_with_change();
    fixture.expect_codex(Expectation::answer(build_review(&[], &[])));
    fixture
        .run_twogate("validate --skip review")
        .assert_exit_code(4)
        .assert_stdout_contains("it did not review a.txt");
    fixture.expect_codex(build_passing_review().write_file("a.txt", "newer\n"));
    fixture
        .run_twogate("validate --skip review")
        .assert_exit_code(4)
        .assert_stdout_contains("the working tree changed");
}

#[test]
fn skip_flag_or_provider_setting_runs_remaining_provider() {
    let fixture = create_fixture_with_change();
    fixture.uninstall_program("codex");
    fixture
        .run_twogate("validate")
        .assert_exit_code(4)
        .assert_stderr_contains("CL_PROVIDER");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
    fixture.expect_claude(build_passing_review().times(2));
    fixture
        .run_twogate("validate --skip codex")
        .assert_success();
    let output = fixture
        .build_twogate("validate --json --no-cache")
        .env("CL_PROVIDER", "claude")
        .run();
    assert_eq!(
        list_stage_outcomes(&output.assert_success().parse_json()),
        [("review", true)]
    );
}

#[test]
fn role_and_checks_load_from_base_tree() {
    let fixture = Fixture::new();
    fixture.write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'echo broken; exit 3'\n[[check]]\nname = 'lint'\nrun = 'test -f a.txt'\n");
    fixture.write_file(".claude/agents/code-verifier.md", "Be strict.\n");
    fixture.commit_all("judge");
    fixture.write_file("twogate.toml", "");
    fixture.write_file(".claude/agents/code-verifier.md", "Be lax.\n");
    fixture.write_file("a.txt", "new\n");
    fixture.expect_claude(Expectation::answer(build_review(
        &["a.txt", "twogate.toml", ".claude/agents/code-verifier.md"],
        &[],
    )));
    snap!(
        fixture
            .run_twogate("validate --skip codex")
            .assert_exit_code(1)
            .assert_stderr_contains(
                "twogate.toml is part of the change, so it is used as main has it"
            )
            .stdout
    );
    assert!(
        fixture
            .get_last_call()
            .instructions
            .unwrap()
            .contains("Be strict.")
    );
    assert_eq!(
        list_stage_outcomes(
            &fixture
                .run_twogate("validate --json --skip codex --skip review --skip unit")
                .assert_success()
                .parse_json()
        ),
        [("lint", true)]
    );
}

#[test]
fn base_is_detected_without_configuration() {
    let detect_base = |fixture: &Fixture| {
        fixture.write_file("a.txt", "new\n");
        fixture.expect_codex(build_passing_review());
        fixture
            .run_twogate("validate --json --skip review")
            .assert_success()
            .parse_json()["base"]
            .clone()
    };
    assert_eq!(detect_base(&Fixture::unborn()), "an empty repository");
    let fixture = Fixture::new();
    fixture.run_git("branch -m stable");
    assert_eq!(detect_base(&fixture), "HEAD");
    fixture.run_git("switch -qc topic");
    fixture
        .run_twogate("validate")
        .assert_refused("could not tell which branch");
    let fixture = create_fixture_with_change();
    fixture.run_git("stash -uq");
    fixture.add_remote();
    fixture.run_git("stash pop -q");
    fixture.commit_all("not pushed");
    assert_eq!(detect_base(&fixture), "origin/main");
}

#[test]
fn invalid_input_is_refused_before_any_call() {
    let fixture = Fixture::new();
    fixture
        .run_twogate("validate")
        .assert_refused("nothing to review");
    fixture.write_file("a.txt", "new\n");
    fixture
        .run_twogate("validate --base nowhere")
        .assert_refused("`nowhere` names no commit");
    fixture
        .run_twogate("validate --skip unit")
        .assert_refused("there is no stage \"unit\"");
    fixture
        .run_twogate("validate --skip claude --skip codex")
        .assert_refused("no stage is left");
    fixture.run_git("update-index --assume-unchanged README.md");
    fixture.run_twogate("validate").assert_refused("README.md");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
}
