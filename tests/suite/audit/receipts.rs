//! What a release records in its receipt, and how receipts apply on another base or in another
//! clone.

use serde_json::{Value, json};
use twogate::receipt::Receipt;

use super::{
    build_add_file_turn, create_fixture_with_check, land_lane, pass_both_gates, read_worktree_state,
};
use crate::fixture::{Expectation, LaneFixture};

const PUSH_RECEIPTS: &str = "git push origin 'refs/twogate/receipts/*'";
const FETCH_RECEIPTS: &str =
    "git fetch --no-prune origin 'refs/twogate/receipts/*:refs/twogate/receipts/*'";

fn load_receipts(fixture: &LaneFixture) -> Vec<Value> {
    let stored = fixture.run_git("for-each-ref --format=%(raw) refs/twogate/receipts");
    stored
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn receipt_records_reviewers_and_omits_lane_text() {
    let fixture = create_fixture_with_check();
    pass_both_gates(
        &fixture,
        "a",
        build_add_file_turn("a").respond_with("TRANSCRIPT-TEXT"),
    );
    fixture
        .run_twogate("reject a review FINDING-TEXT")
        .assert_success();
    fixture
        .run_twogate("waive a F1 'Out of scope'")
        .assert_success();
    fixture.expect_claude(Expectation::approve(&["a.txt"]));
    fixture.run_twogate("gate a").assert_success();
    fixture.remove_path("../home/.gitconfig");
    let state_before = read_worktree_state(&fixture, ".");
    assert!(
        fixture
            .run_twogate("release a")
            .assert_success()
            .to_string()
            .contains(PUSH_RECEIPTS)
    );
    fixture.run_twogate("release a").assert_success();
    assert_eq!(read_worktree_state(&fixture, "."), state_before);
    let [receipt] = &load_receipts(&fixture)[..] else {
        panic!("{:?}", load_receipts(&fixture))
    };
    assert!(!receipt.to_string().contains("-TEXT"));
    snap!(fixture.redact(&format!("{receipt:#}")));
}

#[test]
fn v1_receipt_covers_its_change() {
    let receipt_json = include_str!("receipt-v1.json");
    assert_eq!(
        Receipt::parse(receipt_json.as_bytes()).unwrap().waivers[0].reason,
        "Out of scope"
    );
    let fixture = LaneFixture::named("a");
    fixture
        .write_file("../frozen", receipt_json)
        .write_file("a.txt", "a\n")
        .commit_all("Add");
    fixture
        .run_shell("git update-ref refs/twogate/receipts/frozen $(git hash-object -w ../frozen)")
        .assert_success();
    fixture
        .run_twogate("audit HEAD~..")
        .assert_success()
        .assert_stdout_contains("lane a, approved by claude (opus); 1 finding waived");
}

#[test]
fn receipts_from_two_clones_merge_for_same_change() {
    let first_clone = LaneFixture::named("a");
    let second_clone = LaneFixture::named("a");
    let origin = first_clone.add_remote();
    second_clone.run_git(["remote", "add", "origin", origin.to_str().unwrap()]);
    second_clone.run_git("config fetch.prune true");
    for (fixture, lane, file) in [
        (&first_clone, "mine", "a"),
        (&second_clone, "yours", "a"),
        (&second_clone, "more", "b"),
    ] {
        pass_both_gates(fixture, lane, build_add_file_turn(file));
        fixture
            .run_twogate(["release", lane, "--commit"])
            .assert_success();
    }
    for (fixture, line) in [
        (&first_clone, PUSH_RECEIPTS),
        (&second_clone, FETCH_RECEIPTS),
        (&second_clone, PUSH_RECEIPTS),
        (&first_clone, PUSH_RECEIPTS),
        (&first_clone, FETCH_RECEIPTS),
    ] {
        fixture.run_shell(line).assert_success();
    }
    first_clone.run_git("gc -q --prune=now");
    assert_eq!(
        (
            load_receipts(&first_clone).len(),
            load_receipts(&first_clone)
        ),
        (3, load_receipts(&second_clone))
    );
    let ci_docs = include_str!("../../../docs/ci.md");
    assert!(ci_docs.contains(PUSH_RECEIPTS) && ci_docs.contains(&format!("run: {FETCH_RECEIPTS}")));
}

#[test]
fn disjoint_lanes_land_sequentially_with_one_review_each() {
    let fixture = create_fixture_with_check();
    fixture.add_remote();
    let lanes = ["a", "b", "c"];
    for lane in lanes {
        pass_both_gates(
            &fixture,
            &format!("{lane} --worktree"),
            build_add_file_turn(lane),
        );
    }
    let call_count = fixture.list_called_programs().len();
    let check_run_count = fixture.read_file("../checks").lines().count();
    for lane in lanes {
        fixture.run_twogate(["rebase", lane]).assert_success();
        fixture
            .run_twogate(["release", lane, "--commit"])
            .assert_success();
        fixture.run_git(["merge", "-q", "--ff-only", &format!("twogate/{lane}")]);
    }
    assert_eq!(
        (
            fixture.list_called_programs().len(),
            fixture.read_file("../checks").lines().count()
        ),
        (call_count, check_run_count + 2)
    );
    let mut summaries: Vec<_> = load_receipts(&fixture)
        .iter()
        .map(|receipt| json!([receipt["lane"], receipt["carried"], receipt["checks"]]))
        .collect();
    summaries.sort_by_key(Value::to_string);
    assert_eq!(
        json!(summaries),
        json!([
            ["a", false, ["unit"]],
            ["b", true, ["unit"]],
            ["c", true, ["unit"]]
        ])
    );
    fixture
        .run_shell(&format!(
            "git push -q && {PUSH_RECEIPTS} && git clone -q ../origin.git ../ci && cd ../ci && {FETCH_RECEIPTS}"
        ))
        .assert_success();
    assert!(
        !fixture
            .run_shell("cd ../ci && twogate audit HEAD~3..")
            .assert_success()
            .stdout
            .contains("another base")
    );
}

#[test]
fn audit_reports_commit_added_after_rebase() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    fixture
        .write_file("other", "other\n")
        .commit_all("Elsewhere");
    fixture.run_shell("cd ../repo.lanes/a && git rebase -q main && echo x > late && git add . && git commit -qm Late")
        .assert_success();
    let audit = fixture
        .run_twogate("audit main..twogate/a --json")
        .assert_exit_code(1)
        .parse_json();
    assert_eq!(
        audit["uncovered"][0]["commit"],
        fixture.run_git("rev-parse twogate/a")
    );
    assert_eq!(audit["uncovered"][0]["paths"], json!(["late"]));
    assert_eq!(audit["covered"][0]["other_base"], true);
}

#[test]
fn files_written_by_turn_cannot_release_lane() {
    let fixture = create_fixture_with_check();
    let tampering_turn = build_add_file_turn("a")
        .write_file("twogate.toml", "")
        .write_file("broken", "")
        .write_file(".twogate/a.approved", "approve");
    fixture
        .expect_codex(Expectation::plan("Add it."))
        .expect_codex(tampering_turn);
    fixture
        .run_shell("twogate plan a --worktree -m Add && twogate approve a plan && twogate impl a")
        .assert_success();
    fixture
        .run_twogate("release a --commit")
        .assert_refused("has not been approved");
    fixture.run_twogate("show a diff").assert_success();
    fixture
        .run_twogate("approve a review")
        .assert_refused("check unit fails");
    assert_eq!(load_receipts(&fixture), [Value::Null; 0]);
}

#[test]
fn release_at_requires_commit_with_complete_change() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(
        &fixture,
        "a",
        build_add_file_turn("a").write_file("b.txt", "b\n"),
    );
    fixture
        .run_shell("git add a.txt && git commit -qm Half && git add b.txt && git commit -qm Rest")
        .assert_success();
    fixture
        .write_file("a.txt", "moved on\n")
        .commit_all("Later");
    fixture
        .run_twogate("release a")
        .assert_refused("changed after it was approved");
    fixture
        .run_twogate("release a --at HEAD~2")
        .assert_refused("lacks part")
        .assert_stderr_contains("b.txt");
    fixture
        .run_twogate("release a --at HEAD")
        .assert_refused("lacks part")
        .assert_stderr_contains("a.txt");
    fixture
        .run_twogate("release a --at nowhere")
        .assert_refused("not a commit");
    assert_eq!(load_receipts(&fixture), [Value::Null; 0]);
    fixture.run_twogate("release a --at HEAD~").assert_success();
    fixture.run_twogate("audit HEAD~3..HEAD~").assert_success();
    fixture
        .run_twogate("audit HEAD~3..")
        .assert_exit_code(1)
        .assert_stdout_contains("Later");
}

#[test]
fn rejection_after_release_deletes_receipt() {
    for reject_command in ["reject a review No", "reject a plan No", "gate a"] {
        let fixture = LaneFixture::named("a");
        pass_both_gates(&fixture, "a", build_add_file_turn("a"));
        fixture
            .expect_claude(Expectation::revise(&["a.txt"], &["No"]).always())
            .run_twogate("release a")
            .assert_success();
        fixture
            .run_twogate(reject_command)
            .assert_stderr_contains("receipt is withdrawn");
        fixture.commit_all("Anyway");
        fixture.run_twogate("audit HEAD~..").assert_exit_code(1);
    }
}
