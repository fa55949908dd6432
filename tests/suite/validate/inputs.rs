//! Bases, policy files and checks whose problems `validate` must report.

use serde_json::json;

use super::{build_passing_review, build_review, create_fixture_with_checks, list_stage_outcomes};
use crate::fixture::{Expectation, Fixture};

#[test]
fn checkout_without_base_is_refused() {
    let fixture = Fixture::new();
    let commit = fixture
        .write_file("a.txt", "unreviewed\n")
        .commit_all("Work");
    let cases = [
        ("--depth 1", ""),
        ("--depth 1", "-b topic"),
        ("--depth 1", "-b main"),
        ("", ""),
    ];
    for (fetch_options, checkout_options) in cases {
        fixture.run_shell(&format!(
            "rm -rf ../ci && git init -q ../ci && cd ../ci && git fetch -q {fetch_options} file://$OLDPWD {commit} &&
             git checkout -q {checkout_options} FETCH_HEAD && echo log > build.log"
        ))
        .assert_success();
        fixture
            .build_twogate("validate")
            .current_dir("../ci")
            .run()
            .assert_refused("could not tell which branch")
            .assert_stderr_contains("--base");
    }
    assert_eq!(fixture.list_called_programs(), [""; 0]);
    fixture.expect_codex(Expectation::answer(build_review(&["build.log"], &[])));
    fixture
        .build_twogate("validate --base HEAD --skip review")
        .current_dir("../ci")
        .run()
        .assert_success();
}

#[test]
fn missing_check_program_does_not_skip_reviews_or_later_checks() {
    let fixture = create_fixture_with_checks(&[("lint", "no-such-linter ."), ("unit", "true")]);
    fixture
        .expect_codex(build_passing_review().times(2))
        .expect_claude(build_passing_review().times(2));
    fixture
        .run_twogate("validate")
        .assert_exit_code(1)
        .assert_stdout_contains("Read it all.")
        .assert_stdout_contains("hint: install no-such-linter");
    let report = fixture
        .run_twogate("validate --json --no-cache")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!(
        list_stage_outcomes(&report),
        [
            ("review", true),
            ("codex", true),
            ("lint", false),
            ("unit", true)
        ]
    );
    assert!(
        report["stages"][2]["error"]["cause"]
            .as_str()
            .unwrap()
            .contains("not on PATH")
    );
    fixture
        .run_twogate("validate --skip review --skip codex")
        .assert_exit_code(4);
}

#[test]
fn check_modifying_tracked_file_fails_and_stops_later_checks() {
    let fixture =
        create_fixture_with_checks(&[("format", "echo edited > README.md"), ("unit", "touch ran")]);
    let report = fixture
        .expect_codex(build_passing_review())
        .run_twogate("validate --json --skip review")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!(
        list_stage_outcomes(&report),
        [("codex", true), ("format", false), ("unit", false)]
    );
    assert_eq!(
        report["stages"][1]["detail"],
        "it changed README.md, and a check must leave the tree as it is"
    );
    assert!(!fixture.path_exists("ran"));
}

#[test]
fn review_is_discarded_if_unquoted_file_is_swapped_and_restored() {
    let fixture = Fixture::new();
    fixture.write_file("logo.png", b"\x89PNG\0\xff");
    let build_review = || Expectation::answer(build_review(&["logo.png"], &[]));
    fixture.expect_codex(
        build_review()
            .run_shell("cp logo.png ../saved && echo other > logo.png && cp ../saved logo.png"),
    );
    fixture
        .run_twogate("validate --skip review")
        .assert_exit_code(4)
        .assert_stdout_contains("the working tree changed");
    fixture.expect_codex(build_review().times(2));
    fixture
        .run_twogate("validate --skip review")
        .assert_success()
        .assert_stdout_contains("not quoted: logo.png (binary)");
    let report = fixture
        .run_twogate("validate --skip review --json --no-cache")
        .assert_success()
        .parse_json();
    assert_eq!(
        report["unquoted"],
        json!([{"path": "logo.png", "reason": "binary"}])
    );
}

#[test]
fn skipping_reviewer_does_not_skip_check_with_same_name() {
    let fixture = create_fixture_with_checks(&[("codex", "false")]);
    fixture.expect_claude(build_passing_review().times(2));
    fixture
        .run_twogate("validate --skip codex")
        .assert_exit_code(1);
    fixture
        .run_twogate("validate --skip codex --skip check:codex --no-cache")
        .assert_success();
}
