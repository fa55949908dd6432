//! Revisions, ranges, the index, pathspecs and the intent.

use serde_json::{Value, json};

use super::{build_passing_review, build_review, create_fixture_with_checks};
use crate::fixture::{Expectation, Fixture, wait_until};

/// Has Codex pass `paths`, and returns the report and the output of `script` in its directory.
#[track_caller]
fn validate_and_inspect(
    fixture: &Fixture,
    options: &str,
    paths: &[&str],
    script: &str,
) -> (Value, String) {
    let log = fixture.path("../inspection");
    let script = format!("({script}) > '{}' 2>&1", log.display());
    fixture.expect_codex(Expectation::answer(build_review(paths, &[])).run_shell(&script));
    let command = format!("validate --json --provider codex --no-cache {options}");
    let report = fixture.run_twogate(&*command).assert_success().parse_json();
    assert_eq!(report["files"], paths.len());
    (report, fixture.read_file(log))
}

/// `topic` adds `a.txt` and then `b.txt`. `main` is checked out, and has a check that fails.
fn create_fixture_with_branch() -> Fixture {
    let fixture = create_fixture_with_checks(&[("unit", "false")]);
    fixture.run_git("switch -qc topic");
    fixture.commit_all("Add a");
    fixture.write_file("b.txt", "second\n").commit_all("Add b");
    fixture.run_git("switch -q main");
    fixture
}

#[test]
fn branch_and_range_are_reviewed_in_private_checkout_without_hooks_or_checks() {
    let fixture = create_fixture_with_branch();
    fixture.write_file("a.txt", "the user's own\n");
    for hook in [
        "post-checkout",
        "post-index-change",
        "reference-transaction",
    ] {
        let script = format!("touch '{}'", fixture.path("../hook-ran").display());
        fixture.write_script(format!(".git/hooks/{hook}"), &script);
    }
    for revision in ["topic", "main..topic", "...topic", "topic --base main"] {
        let script = "cat a.txt; git log -1 --format=%s; git --no-optional-locks status -s";
        let (report, output) =
            validate_and_inspect(&fixture, revision, &["a.txt", "b.txt"], script);
        assert_eq!(output, "new\nAdd b\n");
        let reason = "checks do not run on a revision or range";
        assert_eq!(
            report["skipped"],
            json!([{"stage": "unit", "reason": reason}])
        );
    }
    assert_eq!(fixture.read_file("a.txt"), "the user's own\n");
    assert!(!fixture.path_exists("../hook-ran"));
    assert!(!fixture.path_exists("../repo.twogate-review-1"));
    assert_eq!(fixture.run_git("worktree list").lines().count(), 1);
}

#[test]
fn second_format_of_range_reuses_review_from_private_checkout() {
    let fixture = create_fixture_with_branch();
    fixture.expect_codex(Expectation::answer(build_review(&["a.txt", "b.txt"], &[])));
    for (format, usage) in [("markdown", "1 call"), ("github", "no call")] {
        let command = format!("validate main..topic --provider codex --format {format}");
        fixture
            .run_twogate(&*command)
            .assert_success()
            .assert_stdout_contains(usage);
    }
}

#[test]
fn unchanged_branch_starts_at_most_six_git_processes() {
    let fixture = create_fixture_with_branch();
    fixture.run_git("switch -q topic");
    fixture.expect_codex(Expectation::answer(build_review(&["a.txt", "b.txt"], &[])));
    let trace_path = fixture.path("../trace");
    let count_processes = || {
        fixture.write_file(&trace_path, "");
        let command = fixture.build_twogate("validate --provider codex --skip unit");
        command.env("GIT_TRACE", &trace_path).run().assert_success();
        fixture
            .read_file(&trace_path)
            .matches("built-in: git")
            .count()
    };
    // A file's status is cached only once the file system's clock has passed its timestamp.
    wait_until("a run with six processes", || {
        (1..=6).contains(&count_processes()).then_some(())
    });
}

#[test]
fn commit_is_reviewed_against_its_parent() {
    let fixture = create_fixture_with_branch();
    let (report, _) = validate_and_inspect(&fixture, "topic~0", &["b.txt"], "true");
    assert_eq!(report["base_reason"], "the commit's parent");
    let prompt = fixture.get_last_call().prompt;
    assert!(prompt.contains("Add b") && !prompt.contains("Add a"));
    let (report, _) = validate_and_inspect(&fixture, "main~1", &["README.md"], "true");
    assert_eq!(report["base"], "an empty repository");
}

#[test]
fn revision_whose_blob_does_not_round_trip_passes() {
    let fixture = Fixture::new();
    fixture
        .write_file("a.txt", "line\r\n")
        .commit_all("Add CRLF");
    fixture.write_file(".gitattributes", "*.txt text\n");
    fixture.run_git("add .gitattributes");
    fixture.run_git("commit -qm Normalize");
    validate_and_inspect(&fixture, "HEAD", &[".gitattributes"], "true");
}

#[test]
fn pass_is_discarded_if_private_checkout_is_modified() {
    let fixture = create_fixture_with_branch();
    fixture.expect_codex(build_passing_review().write_file("a.txt", "other\n"));
    fixture
        .run_twogate("validate topic~1 --provider codex")
        .assert_exit_code(4)
        .assert_stdout_contains("changed during its review");
}

#[test]
fn private_checkout_keeps_users_deny_rules_and_redaction() {
    let fixture = Fixture::new();
    fixture.run_git("worktree add -qb topic ../linked");
    let linked = fixture.path("../linked").canonicalize().unwrap();
    let rules = [
        format!("Read(/{}/a.txt)", linked.display()),
        format!("Read(/{}/**/link*/b.*)", fixture.root().display()),
    ];
    let settings = json!({"permissions": {"deny": rules}}).to_string();
    fixture.write_file(fixture.home().join(".claude/settings.json"), settings);
    fixture.write_file("../linked/.env", "DB_PASSWORD=x7Kq93mPz4Lw\n");
    fixture.write_file("../linked/a.txt", "denied text\n");
    fixture.write_file("../linked/b.txt", "denied text\n");
    fixture.write_file("../linked/c.txt", "uses x7Kq93mPz4Lw\n");
    fixture.run_git("-C ../linked add a.txt b.txt c.txt");
    fixture.run_git("-C ../linked commit -qm Add");
    fixture.expect_codex(Expectation::answer(build_review(&["c.txt"], &[])));
    let command = fixture.build_twogate("validate HEAD --provider codex");
    command.current_dir("../linked").run().assert_success();
    let prompt = fixture.get_last_call().prompt;
    assert!(
        prompt.contains("+uses [REDACTED") && !prompt.contains("denied text"),
        "{prompt}"
    );
}

#[test]
fn sparse_checkout_limits_private_checkout_to_cone_and_change() {
    let fixture = Fixture::new();
    fixture
        .write_file("large/data.txt", "old\n")
        .commit_all("Add data");
    fixture
        .write_file("other/a.txt", "new\n")
        .commit_all("Add a");
    fixture.run_git("sparse-checkout set src");
    let (_, output) = validate_and_inspect(&fixture, "HEAD", &["other/a.txt"], "ls */*");
    assert_eq!(output, "other/a.txt\n");
}

#[test]
fn staged_reviews_index_and_runs_checks_only_if_worktree_equals_it() {
    let fixture = create_fixture_with_checks(&[("unit", "grep -q new a.txt")]);
    fixture
        .run_twogate("validate --staged")
        .assert_refused("nothing to review");
    fixture.run_git("add a.txt");
    let (report, _) = validate_and_inspect(&fixture, "--staged", &["a.txt"], "true");
    assert_eq!(report["stages"][1]["stage"], "unit");

    fixture
        .write_file("a.txt", "unstaged\n")
        .write_file("b.txt", "untracked\n");
    let (report, output) = validate_and_inspect(&fixture, "--staged", &["a.txt"], "cat *.txt");
    assert_eq!(output, "new\n");
    assert_eq!(report["skipped"][0]["stage"], "unit");
    assert!(!fixture.get_last_call().prompt.contains("unstaged"));
}

#[test]
fn staged_in_pre_commit_hook_reviews_what_commit_all_records() {
    let fixture = Fixture::new();
    fixture.write_script(
        ".git/hooks/pre-commit",
        "twogate validate --staged --provider codex",
    );
    fixture.write_file("README.md", "# Edited\n");
    fixture.expect_codex(Expectation::answer(build_review(&["README.md"], &[])));
    fixture.run_git("commit -qam Edit");
    assert!(fixture.get_last_call().prompt.contains("+# Edited"));
}

#[test]
fn pathspec_narrows_diff_but_not_checkout_or_policy() {
    let fixture = create_fixture_with_checks(&[("unit", "test -f a.txt")]);
    fixture
        .write_file("src/b.txt", "selected\n")
        .write_file("twogate.toml", "");
    let (report, output) = validate_and_inspect(&fixture, "-- src", &["src/b.txt"], "cat a.txt");
    assert_eq!(output, "new\n");
    assert_eq!(report["stages"][1]["stage"], "unit");
    assert!(!fixture.get_last_call().prompt.contains("a.txt"));

    fixture.expect_codex(Expectation::answer(build_review(&["src/b.txt"], &[])));
    let command = fixture.build_twogate("validate --provider codex --no-cache -- b.txt");
    command.current_dir("src").run().assert_success();
}

#[test]
fn intent_has_message_and_then_commit_messages_in_order() {
    let fixture = create_fixture_with_branch();
    validate_and_inspect(&fixture, "topic -m Purpose", &["a.txt", "b.txt"], "true");
    let prompt = fixture.get_last_call().prompt;
    let expected = "Purpose\n\nCommit messages, oldest first:\n\n- Add a\n\n- Add b\n";
    assert!(prompt.contains(expected), "{prompt}");
}

#[test]
fn invalid_target_is_refused_before_any_call() {
    let fixture = create_fixture_with_branch();
    for (options, reason) in [
        ("nowhere", "`nowhere` names no commit"),
        ("main..nowhere", "`nowhere` names no commit"),
        ("README.md", "a path goes after `--`"),
        ("main..topic --base main", "a range already names its base"),
        ("topic..main", "nothing to review"),
        ("topic -- c.txt", "matches c.txt"),
        ("topic -- ../outside", "invalid pathspec"),
        ("topic --skip claude --skip codex", "no stage is left"),
        ("topic --json --format sarif", "different formats"),
    ] {
        let output = fixture.run_twogate(&*format!("validate {options}"));
        output.assert_exit_code(2).assert_stderr_contains(reason);
    }
    let output = fixture.run_twogate("validate nowhere --format json");
    assert_eq!(output.parse_json()["error"]["exit"], 2);
    assert_eq!(fixture.list_called_programs(), [""; 0]);
}
