//! A policy file that is not loaded is reported, and invalid input is refused.

use super::implement_lane;
use crate::fixture::{Expectation, LaneFixture};
use crate::setup::format_diagnostic;
use crate::validate::build_review;

#[track_caller]
fn assert_every_command_warns(fixture: &LaneFixture, plan_options: &str, warning: &str) {
    fixture
        .write_file("a.txt", "new\n")
        .expect_codex(Expectation::answer(build_review(&["a.txt"], &[])));
    let report = fixture
        .run_twogate("validate --skip review --json")
        .assert_success()
        .assert_stderr_contains(warning)
        .parse_json();
    assert!(report["warnings"][0].as_str().unwrap().contains(warning));
    fixture.remove_path("a.txt");
    implement_lane(fixture, plan_options, "echo new > a.txt");
    fixture.expect_claude(Expectation::approve(&["a.txt"]).always());
    for command in ["review x --provider claude", "approve x review", "gate x"] {
        fixture
            .run_twogate(command)
            .assert_success()
            .assert_stderr_contains(warning);
    }
    fixture
        .expect_codex(Expectation::implement().write_file("a.txt", "newer\n"))
        .run_twogate("prompt x Again")
        .assert_success();
    fixture
        .run_twogate("run x")
        .assert_success()
        .assert_stderr_contains(warning);
    let settings = format_diagnostic(
        &fixture.run_twogate("doctor --json").parse_json(),
        "settings",
    );
    assert!(
        settings.starts_with("warning: no checks") && settings.contains(warning),
        "{settings}"
    );
}

#[test]
fn ignored_settings_file_is_reported_and_its_checks_are_not_listed() {
    for plan_options in ["", "--worktree"] {
        let fixture = LaneFixture::named("x");
        fixture.write_file(".git/info/exclude", "twogate.toml\n");
        fixture.write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'false'\n");
        assert_every_command_warns(
            &fixture,
            plan_options,
            "twogate.toml was not loaded, because git ignores it",
        );
    }
}

#[test]
fn role_in_submodule_is_reported() {
    let fixture = LaneFixture::named("x");
    fixture.write_file("../team/agents/code-verifier.md", "Be strict.\n");
    fixture
        .run_shell("cd ../team && git init -q && git add -A && git commit -qm Role")
        .assert_success();
    fixture.run_git("-c protocol.file.allow=always submodule -q add ../team .claude");
    fixture.commit_all("Add the submodule");
    assert_every_command_warns(
        &fixture,
        "",
        "code-verifier.md was not loaded, because it is in the submodule .claude",
    );
}

#[test]
fn zero_limit_is_settings_error() {
    let fixture = LaneFixture::named("x");
    let check = "[[check]]\nname = 'unit'\nrun = 'true'\n";
    for (settings, line) in [
        (format!("{check}timeout = 0"), 4),
        (format!("{check}timeout = '0s'"), 4),
        (format!("{check}timeout = 1e-9"), 4),
        ("max_rounds = 0".to_owned(), 1),
        ("max_time = 0".to_owned(), 1),
        ("max_tokens = 0".to_owned(), 1),
    ] {
        fixture
            .write_file("twogate.toml", settings)
            .commit_all("Configure");
        fixture
            .run_twogate("validate")
            .assert_refused(&format!("twogate.toml (as committed), line {line}: "));
    }
    fixture
        .write_file("twogate.toml", "lock_timeout = 0")
        .commit_all("Configure");
    fixture
        .run_twogate("validate")
        .assert_refused("nothing to review");
}

#[test]
fn audit_range_with_empty_base_is_refused() {
    let fixture = LaneFixture::named("x");
    let commit = fixture
        .write_file("a.txt", "unreviewed\n")
        .commit_all("Work");
    fixture
        .run_twogate(["audit", &format!("..{commit}")])
        .assert_refused("has no base");
}
