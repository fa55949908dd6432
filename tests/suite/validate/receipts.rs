//! `validate --receipt`.

use serde_json::{Value, json};

use super::{build_passing_review, build_review, create_fixture_with_checks};
use crate::fixture::{Expectation, Fault, Fixture};

fn load_receipts(fixture: &Fixture) -> Vec<Value> {
    let output = fixture.run_git("for-each-ref --format=%(raw) refs/twogate/receipts");
    let lines = output.lines().filter(|line| !line.is_empty());
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn receipt_covers_several_commits_and_no_later_one() {
    let fixture = create_fixture_with_checks(&[("unit", "test -f b.txt")]);
    fixture.run_git("switch -qc topic");
    fixture.commit_all("Add a");
    fixture.write_file("b.txt", "new\n").commit_all("Add b");
    fixture.run_twogate("audit main..topic").assert_exit_code(1);
    let review = || Expectation::answer(build_review(&["a.txt", "b.txt"], &[]));
    fixture.expect_codex(review()).expect_claude(review());
    fixture.run_twogate("validate").assert_success();
    fixture
        .run_twogate("validate --receipt")
        .assert_success()
        .assert_stdout_contains("no call")
        .assert_stdout_contains("git push origin 'refs/twogate/receipts/*'");
    fixture.run_twogate("audit main..topic").assert_success();
    let [receipt] = &load_receipts(&fixture)[..] else {
        panic!("expected one receipt");
    };
    assert_eq!(receipt["checks"], json!(["unit"]));
    assert_eq!(receipt["written_by"], json!(["person"]));
    assert_eq!(receipt["plan_by"], json!([]));
    assert_eq!(receipt["review_by"].as_array().unwrap().len(), 2);
    assert!(receipt["review_by"][0]["model"]["model"].is_string());
    assert!(!receipt.to_string().contains("Add a"));

    fixture.write_file("b.txt", "newer\n").commit_all("Edit b");
    fixture.run_twogate("audit main..topic").assert_exit_code(1);
}

#[test]
fn receipt_of_uncommitted_edits_covers_their_commit() {
    let fixture = create_fixture_with_checks(&[]);
    fixture.expect_codex(build_passing_review());
    fixture
        .run_twogate("validate --receipt --provider codex")
        .assert_success()
        .assert_stderr_contains("the receipt includes the uncommitted a.txt");
    fixture.commit_all("Add a");
    fixture.run_twogate("audit HEAD~1..HEAD").assert_success();
}

#[test]
fn no_receipt_is_written_unless_requested_and_every_stage_passes() {
    let blocking = Expectation::answer(build_review(&["a.txt"], &["CONFIRMED P0 safety"]));
    for (review, check, options, exit_code) in [
        (build_passing_review(), "true", "", 0),
        (build_passing_review(), "false", "--receipt", 1),
        (blocking, "true", "--receipt", 1),
        (
            build_passing_review().fail_with(Fault::NoAnswer),
            "true",
            "--receipt",
            4,
        ),
    ] {
        let fixture = create_fixture_with_checks(&[("unit", check)]);
        fixture.expect_codex(review);
        let output = fixture.run_twogate(&*format!("validate --provider codex {options}"));
        output.assert_exit_code(exit_code);
        assert_eq!(load_receipts(&fixture).len(), 0);
    }
}

#[test]
fn receipt_for_partial_validation_is_refused_before_any_call() {
    let fixture = create_fixture_with_checks(&[("unit", "true")]);
    fixture.run_git("add a.txt");
    fixture.write_file("hidden.txt", "new\n");
    let settings = json!({"permissions": {"deny": ["Read(./hidden.txt)"]}}).to_string();
    fixture.write_file(fixture.home().join(".claude/settings.json"), settings);
    for (options, reason) in [
        ("-- a.txt", "a pathspec selects part"),
        ("--skip unit", "\"unit\" would be skipped"),
        ("--staged", "the working tree differs from the index"),
        ("--skip claude --skip codex", "every reviewer is skipped"),
        ("", "hidden.txt, which a deny rule hides"),
    ] {
        let command = format!("validate --receipt {options}");
        fixture.run_twogate(&*command).assert_refused(reason);
    }
    fixture.commit_all("Add");
    let output = fixture.run_twogate("validate --receipt HEAD");
    output.assert_refused("checks do not run on a revision");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
    assert_eq!(load_receipts(&fixture).len(), 0);
}
