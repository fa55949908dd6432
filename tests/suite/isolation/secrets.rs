//! No secret reaches a model, a stored file, a report or a commit.

use serde_json::json;

use crate::fixture::lane::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::{Expectation, Fixture, build_verdict};

/// The prefix of every dummy secret in these tests.
pub const MARKER: &str = "dummy7secret";

/// Builds a dummy credential that is detectable only by its format.
pub fn build_github_token(source: &str) -> String {
    format!("{}{:A<36}", "ghp_", format!("{MARKER}{source}"))
}

/// Asserts that no stored file, git object or report of the lane `auth` contains [`MARKER`].
pub fn assert_nothing_stored_is_secret(fixture: &Fixture) {
    fixture
        .run_twogate("report auth --html ../report.html")
        .assert_success();
    let dump = "cat ../report.html; twogate report auth; twogate report auth --json; twogate log auth; \
        GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/twogate/objects git cat-file --batch-all-objects --batch";
    let published = fixture.run_shell(dump).assert_success().stdout;
    assert!(
        published.contains("[REDACTED:") && !published.contains(MARKER),
        "{published}"
    );
    assert_eq!(
        fixture
            .run_shell(&format!("grep -rl {MARKER} .git ../tmp"))
            .stdout,
        ""
    );
}

fn build_review(paths: &[&str]) -> Expectation {
    Expectation::answer(
        json!({"pass": true, "findings": [], "detail": "", "reviewed_paths": paths}),
    )
}

#[test]
fn lane_sends_and_stores_no_secret_from_any_source() {
    let fixture = LaneFixture::new();
    let check = "[[check]]\nname = 'unit'\nrun = '''grep -q fixed auth.rs 2>/dev/null || ! test -e auth.rs || \
         { echo $PASSED_TOKEN $GITHUB_TOKEN $HOME/x; cat .env ../printed; exit 1; }'''";
    fixture
        .write_file("twogate.toml", check)
        .write_file(".gitignore", ".env\n")
        .commit_all("Check");
    fixture
        .set_env("GITHUB_TOKEN", format!("{MARKER}-variable"))
        .set_env("PASSED_TOKEN", format!("{MARKER}-passed"));
    fixture.set_env("CL_PASS_ENV", "PASSED_TOKEN");
    fixture
        .write_file(".env", format!("API_KEY={MARKER}-ignored\n"))
        .write_file("../printed", build_github_token("check"));
    fixture.write_file(".env.local", format!("API_KEY={MARKER}-untracked\n"));
    fixture.write_file("notes.txt", build_github_token("content"));

    let reply = build_github_token("reply");
    fixture
        .expect_codex(Expectation::plan(&format!("Use {reply}.\n\n{PLAN}")))
        .expect_claude(Expectation::approve(&[]));
    fixture.expect_codex(
        build_write_turn()
            .run_shell(r#"[ -z "$GITHUB_TOKEN" ] && [ -n "$PASSED_TOKEN" ]"#)
            .respond_with(&format!("I saw {reply}.")),
    );
    fixture.expect_codex(
        Expectation::implement()
            .when_prompt_contains("[REDACTED:PASSED_TOKEN] ~/x")
            .write_file("auth.rs", "fixed\n"),
    );
    fixture.expect_claude(Expectation::revise(
        &CHANGED_PATHS,
        &[&format!("It leaks {MARKER}-ignored.")],
    ));
    fixture.expect_codex(Expectation::implement().write_file("auth.rs", "fixed twice\n"));
    fixture.expect_claude(Expectation::answer(build_verdict(
        &CHANGED_PATHS,
        &[],
        &["F2"],
    )));
    fixture
        .run_twogate([
            "run",
            "auth",
            "-m",
            &format!("Add a login with {MARKER}-variable"),
        ])
        .assert_success();
    fixture.run_twogate([
        "approve",
        "auth",
        "plan",
        &format!("Tried {MARKER}-untracked"),
    ]);
    fixture
        .run_twogate("release auth --commit")
        .assert_success();

    for call in fixture.list_calls() {
        let request = format!("{} {:?} {:?}", call.prompt, call.instructions, call.args);
        assert!(!request.contains(MARKER), "{request}");
    }
    assert_nothing_stored_is_secret(&fixture);
    assert!(
        !fixture
            .run_twogate("report auth")
            .stdout
            .contains(&*fixture.home().to_string_lossy())
    );
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn validate_excludes_and_names_untracked_secret_files_until_staged() {
    let fixture = Fixture::new();
    fixture
        .write_file("README.md", "# Changed\n")
        .write_file(".env.example", "API_KEY=\n");
    fixture
        .write_file(".env", format!("API_KEY={MARKER}"))
        .write_file("deploy/token.txt", build_github_token(""));
    fixture.expect_codex(build_review(&[".env.example", "README.md"]));
    fixture
        .run_twogate("validate --skip review")
        .assert_success()
        .assert_stderr_contains(".env, deploy/token.txt")
        .assert_stderr_contains("git add");
    assert!(!fixture.get_last_call().prompt.contains(MARKER));

    fixture.run_git("add deploy/token.txt");
    fixture.expect_codex(
        build_review(&[".env.example", "README.md", "deploy/token.txt"])
            .when_prompt_contains("+[REDACTED:GITHUB_TOKEN]"),
    );
    fixture
        .run_twogate("validate --skip review")
        .assert_success()
        .assert_stderr_contains("credential in deploy/token.txt");
}

#[test]
fn secret_file_created_by_turn_is_excluded_named_and_editable() {
    let fixture = LaneFixture::new().with_ready_lane();
    let turn = build_write_turn()
        .write_file(".env", "A=1\n")
        .write_file("test.py", &build_github_token(""));
    fixture
        .expect_codex(turn)
        .run_twogate("impl auth")
        .assert_success()
        .assert_stderr_contains(".env, test.py")
        .assert_stderr_contains("git add");
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
    fixture
        .expect_codex(Expectation::implement().write_file("test.py", "fake-token\n"))
        .run_twogate("revise auth 'use a fake token'")
        .assert_success();
    let paths =
        &fixture.get_last_call().config["permissions.twogate"]["filesystem"][":workspace_roots"];
    assert_eq!(
        [&paths[".env"], &paths["test.py"]],
        [&json!("deny"), &json!(null)]
    );
    assert_eq!(fixture.list_diff_paths(), ["app.txt", "auth.rs", "test.py"]);
}

#[test]
fn release_refuses_to_commit_value_of_known_secret() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .set_env("MY_TOKEN", MARKER)
        .set_env("CL_PASS_ENV", "MY_TOKEN");
    fixture
        .expect_codex(build_write_turn().run_shell("echo $MY_TOKEN >> app.txt"))
        .run_twogate("impl auth")
        .assert_success();
    fixture.approve_diff("auth");
    let refusal = fixture
        .run_twogate("release auth --commit")
        .assert_refused("MY_TOKEN")
        .assert_stderr_contains("app.txt");
    assert!(!refusal.stderr.contains(MARKER));
    assert_eq!(fixture.run_git("rev-list --count HEAD"), "1");
}

#[test]
fn check_that_needs_withheld_variable_names_pass_env_setting() {
    let fixture = Fixture::new();
    fixture.set_env("NPM_TOKEN", MARKER);
    let check = r#"test -n "${NPM_TOKEN?}""#;
    assert!(
        crate::checks::get_check_detail(&fixture, check)
            .ends_with("CL_PASS_ENV=NPM_TOKEN passes it")
    );
    fixture.set_env("CL_PASS_ENV", "OTHER, NPM_TOKEN");
    assert_eq!(crate::checks::get_check_detail(&fixture, check), "passed");
    let refusal = fixture
        .build_twogate("plan a -m Brief")
        .env("CL_PASS_ENV", format!("A={MARKER}"))
        .run();
    assert!(
        !refusal
            .assert_refused("entry 1 is not a variable name")
            .stderr
            .contains(MARKER)
    );
}

#[test]
fn changed_file_covered_by_deny_rule_is_withheld_and_named() {
    let fixture = Fixture::new();
    let settings = json!({"permissions": {"deny": ["Read(./private/**)", "Bash(rm *)"]}});
    fixture
        .write_file(".claude/settings.json", settings.to_string())
        .write_file("private/plan.txt", "old\n")
        .commit_all("Deny");
    fixture
        .write_file("private/plan.txt", format!("{MARKER}\n"))
        .write_file("README.md", "# Changed\n");
    // The change's own rule must not hide anything from its reviewer.
    fixture.write_file(
        ".claude/settings.json",
        json!({"permissions": {"deny": ["Read(README.md)"]}}).to_string(),
    );
    fixture.expect_codex(
        build_review(&[".claude/settings.json", "README.md"]).when_prompt_contains("+# Changed"),
    );
    fixture
        .run_twogate("validate --skip review")
        .assert_success()
        .assert_stderr_contains("private/plan.txt");
    assert!(!fixture.get_last_call().prompt.contains(MARKER));
}
