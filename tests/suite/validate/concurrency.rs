//! Checks that run while the reviewers do.

use serde_json::json;

use super::{build_passing_review, create_fixture_with_checks, list_stage_outcomes};
use crate::fixture::wait_until;

#[test]
fn temporary_edit_by_check_is_invisible_to_reviewer_and_fails_nothing() {
    let check = "echo edited > a.txt; until test -f reviewed; do sleep 0.05; done; \
                 rm reviewed; echo new > a.txt";
    let fixture = create_fixture_with_checks(&[("unit", check)]);
    let log = fixture.path("../inspection");
    let script = format!("(cat a.txt; git status -s) > '{}'", log.display());
    fixture.expect_codex(
        build_passing_review()
            .pause_at("review")
            .run_shell(&script)
            .pause_at("read"),
    );
    let child = fixture.spawn_twogate("validate --json --provider codex");
    fixture.wait_for_pause("review");
    wait_until("the check's edit", || {
        (fixture.read_file("a.txt") == "edited\n").then_some(())
    });
    fixture.resume_stub("review");
    fixture.wait_for_pause("read");
    fixture.resume_stub("read");
    wait_until("the end of the review", || {
        let is_running =
            |call: &crate::fixture::Call| fixture.list_running_stubs().contains(&call.pid);
        (!fixture.list_calls().iter().any(is_running)).then_some(())
    });
    fixture.write_file("reviewed", "");
    let report = child.wait().assert_success().parse_json();
    assert_eq!(
        list_stage_outcomes(&report),
        [("codex", true), ("unit", true)]
    );
    assert_eq!(fixture.read_file(log), "new\n?? a.txt\n");
}

#[test]
fn edit_by_user_during_review_fails_validate() {
    let fixture = create_fixture_with_checks(&[("unit", "true")]);
    for options in ["--skip unit -- a.txt", ""] {
        fixture
            .write_file("a.txt", "new\n")
            .write_file("b.txt", "new\n");
        let review = super::build_review(&["a.txt", "b.txt"], &[]);
        let script = format!("echo newer > '{}'", fixture.path("a.txt").display());
        fixture.expect_codex(crate::fixture::Expectation::answer(review).run_shell(&script));
        let output = fixture.run_twogate(&*format!(
            "validate --json --provider codex --no-cache {options}"
        ));
        assert_eq!(output.parse_json()["pass"], false, "{options}");
    }
}

#[test]
fn refused_review_does_not_wait_for_check() {
    let fixture = create_fixture_with_checks(&[("unit", "sleep 600")]);
    fixture
        .write_file(".codex/agents/code-verifier.toml", "not TOML")
        .commit_all("Break");
    fixture.write_file("b.txt", "new\n");
    fixture
        .run_twogate("validate")
        .assert_refused("code-verifier.toml");
}

#[test]
fn check_that_can_delete_hidden_path_starts_after_review() {
    let settings = json!({"permissions": {"deny": ["Read(./build.log)"]}});
    for (path, variable, value) in [
        ("test.key", "CL_PASS_FILES", "test.key"),
        ("test.key", "CL_CHECK_SANDBOX", "danger-full-access"),
        ("build.log", "CL_CHECK_SANDBOX", "workspace-write"),
    ] {
        let fixture = create_fixture_with_checks(&[("unit", &format!("rm {path}"))]);
        let log = fixture.path("../inspection");
        let script = format!(
            "sleep 1; ls '{}' > '{}'",
            fixture.repo().display(),
            log.display()
        );
        fixture
            .write_file(path, "text\n")
            .write_file(".git/info/exclude", path)
            .write_file("../home/.claude/settings.json", settings.to_string())
            .set_env(variable, value)
            .expect_codex(build_passing_review().run_shell(&script))
            .run_twogate("validate --provider codex")
            .assert_success();
        assert!(fixture.read_file(log).contains(path), "{variable}={value}");
        assert!(!fixture.path_exists(path));
    }
}

#[test]
fn temporary_key_file_of_check_is_not_in_sandbox_policy_of_reviewer() {
    let check = "touch temporary.key; until test -f reviewed; do sleep 0.05; done; \
                 rm reviewed temporary.key";
    let fixture = create_fixture_with_checks(&[("unit", check)]);
    let script = format!("touch '{}'", fixture.path("reviewed").display());
    fixture
        .expect_claude(build_passing_review().run_shell(&script))
        .run_twogate("validate --provider claude")
        .assert_success();
    let settings = json!(fixture.get_last_call().config).to_string();
    assert!(
        settings.contains("deny") && !settings.contains("temporary.key"),
        "{settings}"
    );
}
