//! `queue` runs briefs as worktree lanes, and lands them on one branch.

mod input;
mod jobs;
mod limits;
mod restart;
mod status;

use serde_json::{Value, json};

use crate::fixture::{Expectation, Fixture, LaneFixture, build_verdict};

const BRANCH: &str = "twogate-queue";
/// Creates `LANE.txt`. A worktree's directory has the name of its lane.
const WRITE_OWN_FILE: &str = r#"name=$(basename "$PWD"); echo "$name" > "$name.txt""#;
/// Adds the lane's name to `CHANGES`, and resolves any conflict there.
const ADD_CHANGE_LINE: &str = r#"lines=$({ sed '/^[<=>|]/d' CHANGES; basename "$PWD"; } | sort -u)
echo "$lines" > CHANGES"#;

/// Creates a repository with a check, and an empty `CHANGES`.
fn create_fixture() -> LaneFixture {
    let fixture = LaneFixture::named("a");
    let check = "[[check]]\nname = 'markers'\nrun = \"! grep '^<<<' CHANGES\"\n";
    fixture
        .write_file("twogate.toml", check)
        .write_file("CHANGES", "")
        .commit_all("Add a check");
    fixture
}

/// Writes `../briefs/NAME.md`, whose text contains `TASK-NAME`.
fn write_brief(fixture: &Fixture, name: &str, dependencies: &[&str]) {
    let mut text = format!("Do TASK-{name}\n");
    if !dependencies.is_empty() {
        text = format!("---\nafter: [{}]\n---\n{text}", dependencies.join(", "));
    }
    fixture.write_file(format!("../briefs/{name}.md"), text);
}

/// Writes a brief without dependencies for each of `names`.
fn write_briefs(fixture: &Fixture, names: &[&str]) {
    for name in names {
        write_brief(fixture, name, &[]);
    }
}

/// Builds the arguments of `queue` for the briefs `names`, which are separated by spaces.
fn format_command(names: &str, flags: &str) -> String {
    let paths = names.split(' ').map(|name| format!("../briefs/{name}.md"));
    format!("queue {} {flags}", paths.collect::<Vec<_>>().join(" "))
}

fn build_turn(name: &str) -> Expectation {
    Expectation::implement().when_prompt_contains(&format!("TASK-{name}"))
}

fn build_approval() -> Expectation {
    Expectation::answer(json!({})).respond_with_output_of(include_str!("../docs/reviewer.sh"))
}

/// Approves a resolution. The prompt for a resumed thread does not list the changed paths.
fn build_resolution_approval() -> Expectation {
    Expectation::approve(&["CHANGES"])
        .on_resumed_thread()
        .when_prompt_contains("another base")
}

/// Makes each call that no earlier expectation matches succeed.
fn expect_successful_calls(fixture: &Fixture) {
    fixture
        .expect_writer(Expectation::plan("# A plan").always())
        .expect_writer(Expectation::implement().run_shell(WRITE_OWN_FILE).always())
        .expect_reviewer(build_approval().always());
}

fn list_outcomes(result: &Value) -> Vec<&str> {
    let briefs = result["briefs"].as_array().unwrap().iter();
    briefs
        .map(|brief| brief["outcome"].as_str().unwrap())
        .collect()
}

fn count_landed_commits(fixture: &Fixture) -> usize {
    let range = format!("main..{BRANCH}");
    fixture.run_git(["rev-list", &range]).lines().count()
}

fn assert_audit_passes(fixture: &Fixture) {
    fixture
        .run_twogate(["audit", &format!("main..{BRANCH}")])
        .assert_success();
}

#[test]
fn queue_lands_briefs_in_dependency_order_and_leaves_checkout_untouched() {
    let fixture = create_fixture();
    write_brief(&fixture, "c", &["a", "b"]);
    write_briefs(&fixture, &["a", "b"]);
    fixture
        .write_file("README.md", "staged\n")
        .run_git("add README.md");
    fixture
        .write_file("README.md", "unstaged\n")
        .write_file("a.txt", "mine\n");
    let read_checkout = || {
        fixture.run_shell("git rev-parse HEAD && git status -sb && git diff && git diff --cached && cat a.txt").stdout
    };
    let expected_checkout = read_checkout();
    fixture.expect_writer(build_turn("c").run_shell("cat a.txt b.txt > c.txt"));
    expect_successful_calls(&fixture);

    let command = format_command("c a b", "--no-plan --json");
    let result = fixture.run_twogate(&command).assert_success().parse_json();
    assert_eq!(list_outcomes(&result), ["landed"; 3]);
    assert_eq!(
        result["briefs"][0]["commit"],
        fixture.run_git(["rev-parse", BRANCH])
    );
    assert_eq!(fixture.run_git("show twogate-queue:c.txt"), "a\nb");
    assert_eq!(read_checkout(), expected_checkout);
    assert_audit_passes(&fixture);
    let calls = fixture.list_calls();
    assert_eq!(calls.len(), 6, "a disjoint landing must make no call");
    assert!(calls.iter().all(|call| !call.prompt.contains("after: [")));

    fixture.run_twogate("prune").assert_success();
    assert_eq!(fixture.run_git("worktree list").lines().count(), 1);
    fixture.run_twogate(&command).assert_success();
    assert_eq!(fixture.list_calls().len(), 6);
    assert_eq!(count_landed_commits(&fixture), 3);
}

#[test]
fn each_conflicting_lane_costs_one_turn_and_one_review() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "b", "c"]);
    fixture
        .expect_writer(
            Expectation::implement()
                .pause_at("held")
                .run_shell(ADD_CHANGE_LINE)
                .always(),
        )
        .expect_reviewer(build_approval().on_new_thread().times(3))
        .expect_reviewer(build_resolution_approval().times(2));
    let child = fixture.spawn_twogate(&format_command("a b c", "--no-plan"));
    crate::fixture::wait_until("three turns", || {
        (fixture.list_paused_stubs("held").len() == 3).then_some(())
    });
    fixture.resume_stub("held");
    child.wait().assert_success();
    assert_eq!(fixture.run_git("show twogate-queue:CHANGES"), "a\nb\nc");
    assert_eq!(fixture.list_calls().len(), 3 * 2 + 2 * 2);
    assert_audit_passes(&fixture);
}

#[test]
fn failed_lane_blocks_only_its_dependents_until_next_run() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "d"]);
    write_brief(&fixture, "b", &["a"]);
    write_brief(&fixture, "c", &["b", "d"]);
    let mut verdict = build_verdict(&["d.txt"], &[], &[]);
    verdict["nits"] = json!(["Name the file after its content."]);
    fixture
        .expect_writer(
            build_turn("a").fail_with(crate::fixture::Fault::Api(400, "Bad request.".into())),
        )
        .expect_writer(
            build_turn("d")
                .run_shell(WRITE_OWN_FILE)
                .respond_with("I added d.txt."),
        )
        .expect_reviewer(Expectation::answer(verdict));
    let command = format_command("a b c d", "--no-plan");
    let output = fixture.run_twogate(&command).assert_exit_code(3);
    let summary = output
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for expected in [
        "a failed",
        "Bad request.",
        "next: twogate run a",
        "b blocked - - - why: it starts after a, which",
        "c blocked - - - why: it starts after b, which",
        "d landed 0 220",
        "nit: Name the file after its content.",
        "writer: I added d.txt.",
        "1 of 4 briefs landed on twogate-queue",
        "then run the queue again",
        "to merge: git merge twogate-queue",
    ] {
        assert!(
            summary.contains(expected),
            "{expected:?} is not in {output}"
        );
    }
    assert!(!fixture.path_exists("../repo.lanes/b"));

    expect_successful_calls(&fixture);
    fixture.run_twogate(&command).assert_success();
    assert_eq!(count_landed_commits(&fixture), 4);
}

#[test]
fn queue_applies_writer_provider_setup_and_branch_flags() {
    let fixture = create_fixture();
    fixture.install_bubblewrap();
    fixture.run_git("switch -qc release");
    fixture.write_file("version", "1\n").commit_all("Version");
    fixture.run_git("switch -q main");
    write_briefs(&fixture, &["a"]);
    fixture
        .expect_claude(Expectation::plan("# A plan"))
        .expect_claude(Expectation::implement().run_shell("cp version a.txt"))
        .expect_claude(build_approval().times(2));
    let flags = "--writer claude --provider claude --into release --setup 'touch ../was-set-up'";
    fixture
        .run_twogate(&format_command("a", flags))
        .assert_success();
    assert_eq!(fixture.run_git("show release:a.txt"), "1");
    assert!(fixture.path_exists("../repo.lanes/was-set-up"));
    assert_eq!(fixture.run_git(["branch", "--list", BRANCH]), "");
}

#[test]
fn later_queue_starts_from_head_and_accepts_landed_dependency() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    write_brief(&fixture, "b", &["a"]);
    expect_successful_calls(&fixture);
    fixture
        .run_twogate(&format_command("a", "--no-plan"))
        .assert_success();
    fixture.run_git(["merge", "-q", BRANCH]);
    let head = fixture.write_file("mine.txt", "mine\n").commit_all("Mine");
    fixture
        .run_twogate(&format_command("b", "--no-plan"))
        .assert_success();
    assert_eq!(fixture.run_git("rev-parse twogate-queue~"), head);
}

#[test]
fn lane_continues_on_commit_that_fixes_baseline_check() {
    let fixture = create_fixture();
    fixture
        .write_file("CHANGES", "<<<\n")
        .commit_all("Break the check");
    write_briefs(&fixture, &["a"]);
    let command = format_command("a", "--no-plan");
    fixture
        .run_twogate(&command)
        .assert_exit_code(3)
        .assert_stdout_contains("the check `markers` fails")
        .assert_stdout_contains("commit a fix");
    fixture
        .write_file("CHANGES", "")
        .commit_all("Fix the check");
    expect_successful_calls(&fixture);
    fixture.run_twogate(&command).assert_success();
    assert_eq!(count_landed_commits(&fixture), 1);
}

#[test]
fn lane_with_plan_for_another_brief_is_not_landed() {
    let fixture = create_fixture();
    fixture.pass_plan_gate_in(".", "a", "-m Other --worktree", "# Another plan");
    write_briefs(&fixture, &["a"]);
    let command = format_command("a", "--json");
    let result = fixture
        .run_twogate(&command)
        .assert_exit_code(3)
        .parse_json();
    assert_eq!(
        result["briefs"][0]["cause"],
        "../briefs/a.md: the lane `a` has an approved plan for another brief"
    );
    fixture.run_twogate("abandon a").assert_success();
    expect_successful_calls(&fixture);
    fixture.run_twogate(&command).assert_success();
    assert_eq!(count_landed_commits(&fixture), 1);
}

repeat_with_claude_writer![each_conflicting_lane_costs_one_turn_and_one_review];
