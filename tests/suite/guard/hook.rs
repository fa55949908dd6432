//! The hook protocol: input, `CL_GIT_GUARD`, failures and confirmation prompts.

use super::{
    assert_allowed, assert_denied, build_hook, create_approved_lane, create_implemented_lane,
    run_hook,
};
use crate::fixture::LaneFixture;

#[test]
fn guard_allows_repository_without_lanes_and_creates_no_state() {
    let fixture = LaneFixture::named("auth");
    assert_allowed(
        &fixture,
        &[
            "git add -A && git commit -m x && git push",
            "cd .. && git push",
        ],
    );
    fixture
        .build_twogate("guard pre-push origin url")
        .stdin("not a line\n")
        .run()
        .assert_success();
    assert!(!fixture.path_exists(".git/twogate"));
}

#[test]
fn guard_denies_malformed_input_and_ignores_other_tools() {
    let fixture = LaneFixture::named("auth");
    for input in [
        &b""[..],
        b"not json",
        b"[]",
        b"{}",
        br#"{"tool_input": {"command": 7}}"#,
        b"\xff\xff",
    ] {
        assert_eq!(
            run_hook(fixture.build_twogate("guard").stdin(input))
                .unwrap()
                .0,
            "deny"
        );
    }
    assert_eq!(
        run_hook(
            fixture
                .build_twogate("guard")
                .stdin(r#"{"tool_name": "Edit", "tool_input": {}}"#)
        ),
        None
    );
}

#[test]
fn unreadable_state_is_denied_unless_guard_is_disabled() {
    let fixture = create_implemented_lane();
    fixture.write_file(".git/twogate/lanes/auth/journal.jsonl", "damaged\n");
    assert_denied(
        &fixture,
        "twogate recover auth",
        &["git add -A && git commit -m x"],
    );
    fixture.commit_all("WIP");
    assert_denied(&fixture, "twogate recover auth", &["git push"]);
    assert_allowed(&fixture, &["git status"]);
    fixture.set_env("CL_GIT_GUARD", "0");
    assert_allowed(&fixture, &["git commit -m x"]);
    assert_eq!(
        run_hook(fixture.build_twogate("guard").stdin("not json")),
        None
    );
}

#[test]
fn guard_ignores_inherited_repository_variables() {
    let fixture = create_implemented_lane();
    fixture
        .run_shell("git add -A && git init -q ../other")
        .assert_success();
    for (name, value) in [
        ("GIT_DIR", "other/.git"),
        ("GIT_INDEX_FILE", "index"),
        ("CL_REPO", "other"),
    ] {
        let command = build_hook(&fixture, "git commit -m x").env(name, fixture.root().join(value));
        assert!(run_hook(command).unwrap().1.contains("a.txt"), "{name}");
    }
}

#[test]
fn guard_denies_on_timeout_and_leaves_no_temp_files() {
    let fixture = create_approved_lane();
    // The filter blocks until the fixture's directory is removed.
    fixture.write_file(".git/info/attributes", "a.txt filter=slow\n");
    fixture.run_git([
        "config",
        "filter.slow.clean",
        "while [ -d \"$HOME\" ]; do sleep 0.1; done",
    ]);
    let event = r#"{"tool_input": {"command": "git add -A && git commit -m x"}}"#;
    let (decision, reason) =
        run_hook(fixture.build_twogate("guard --deadline 1").stdin(event)).unwrap();
    assert!(
        decision == "deny" && reason.contains("timed out after 1 s"),
        "{reason}"
    );
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn abandon_and_waive_require_user_confirmation() {
    let fixture = create_implemented_lane();
    for command in [
        "twogate abandon auth",
        "cd . && ~/bin/twogate --json waive auth F1 'no'",
        "bash -c 'twogate abandon auth'",
        "echo auth | xargs twogate abandon",
        "twogate $verb auth",
    ] {
        assert_eq!(
            run_hook(build_hook(&fixture, command)).unwrap().0,
            "ask",
            "{command}"
        );
    }
    assert_allowed(
        &fixture,
        &[
            "twogate status",
            "echo twogate abandon auth",
            "twogate revise auth 'do not abandon or waive'",
        ],
    );
    let response = run_hook(build_hook(
        &fixture,
        "twogate abandon auth && git add -A && git commit -m x",
    ));
    assert_eq!(response.unwrap().0, "deny");
}

#[test]
fn malformed_here_document_evaluation_terminates() {
    use twogate::guard::{Decision, TIMEOUT, evaluate_command};
    let text = String::from_utf8_lossy(include_bytes!("../../fuzz/seeds/guard/requoting"));
    assert_eq!(
        evaluate_command(&LaneFixture::named("auth").create_context(), &text, TIMEOUT),
        Decision::Allow
    );
}
