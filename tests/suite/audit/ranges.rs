//! Which commit ranges a set of receipts covers. The tests build receipts from the output of `git
//! diff-tree`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use twogate::model::{Change, PlanHash};

use crate::fixture::LaneFixture;

fn compute_change(fixture: &LaneFixture, from: &str, to: &str) -> Change {
    let parse_version = |mode: &str, blob: &str| match u32::from_str_radix(mode, 8).unwrap() {
        0 => Value::Null,
        mode => json!({"mode": mode, "blob": blob}),
    };
    let raw_diff = fixture.run_git(["diff-tree", "-r", "--no-renames", from, to]);
    let edits = raw_diff.lines().map(|line| {
        let fields: Vec<_> = line[1..].split_whitespace().collect();
        let edit =
            json!({"old": parse_version(fields[0], fields[2]), "new": parse_version(fields[1], fields[3])});
        (fields[5].to_owned(), edit)
    });
    serde_json::from_value(Value::Object(edits.collect())).unwrap()
}

fn store_receipt(fixture: &LaneFixture, name: &str, content: &str) {
    let line = format!("git update-ref refs/twogate/receipts/{name} $(git hash-object -w --stdin)");
    fixture
        .build_command("sh", ["-c", &line])
        .stdin(content)
        .run()
        .assert_success();
}

fn build_receipt(fixture: &LaneFixture, lane: &str, from: &str, to: &str) -> Value {
    let files = compute_change(fixture, from, to);
    let get_tree = |commit| fixture.run_git(["rev-parse", &format!("{commit}^{{tree}}")]);
    json!({
        "v": 1, "change": files.compute_id(), "lane": lane, "plan": PlanHash::compute("plan"), "plan_by": ["person"],
        "review_by": ["person"], "carried": false, "base": {"commit": null, "tree": get_tree(from)},
        "tree": get_tree(to), "checks": [], "waivers": [], "files": files,
    })
}

fn approve_range(fixture: &LaneFixture, lane: &str, from: &str, to: &str) {
    store_receipt(
        fixture,
        lane,
        &build_receipt(fixture, lane, from, to).to_string(),
    );
}

/// Commits `{name}.txt` and stores a receipt for that commit.
fn commit_with_receipt(fixture: &LaneFixture, name: &str) -> String {
    let commit = commit_without_receipt(fixture, name);
    approve_range(fixture, name, "HEAD~", "HEAD");
    commit
}

fn commit_without_receipt(fixture: &LaneFixture, name: &str) -> String {
    fixture
        .write_file(format!("{name}.txt"), name)
        .commit_all(name)
}

fn create_tagged_fixture() -> LaneFixture {
    let fixture = LaneFixture::named("a");
    fixture.run_git("tag start");
    fixture
}

/// Runs `audit`, and returns the subject and paths of each uncovered commit.
#[track_caller]
fn list_uncovered(fixture: &LaneFixture, arguments: &str) -> Vec<String> {
    let output = fixture.run_twogate(format!("audit --json {arguments}").as_str());
    let audit = output.parse_json();
    let uncovered = audit["uncovered"]
        .as_array()
        .unwrap_or_else(|| panic!("{audit}"));
    output.assert_exit_code(i32::from(!uncovered.is_empty()));
    uncovered
        .iter()
        .map(|commit| format!("{} {}", commit["subject"], commit["paths"]).replace('"', ""))
        .collect()
}

#[test]
fn audit_lists_uncovered_commits_and_paths() {
    let fixture = create_tagged_fixture();
    commit_with_receipt(&fixture, "a");
    commit_without_receipt(&fixture, "b");
    commit_without_receipt(&fixture, "c");
    commit_without_receipt(&fixture, "d");
    approve_range(&fixture, "cd", "HEAD~2", "HEAD");
    snap!(fixture.run_twogate("audit start..").assert_exit_code(1));
    snap!(fixture.run_twogate("audit HEAD~2...HEAD").assert_success());
    assert!(fixture.list_called_programs().is_empty() && !fixture.path_exists(".git/twogate"));
}

#[test]
fn receipt_survives_squash_and_rebase_but_not_edit_or_split() {
    let fixture = create_tagged_fixture();
    fixture.run_git("switch -qc lane");
    commit_without_receipt(&fixture, "a");
    commit_without_receipt(&fixture, "b");
    approve_range(&fixture, "ab", "start", "HEAD");
    assert_eq!(list_uncovered(&fixture, "start..HEAD~"), ["a [a.txt]"]);
    fixture
        .run_shell("git reset -q --soft start && git commit -qm Squashed")
        .assert_success();
    assert_eq!(
        fixture
            .run_twogate("audit main..lane --json")
            .assert_success()
            .parse_json()["covered"][0]["other_base"],
        false
    );
    fixture.run_git("switch -q main");
    commit_without_receipt(&fixture, "elsewhere");
    assert_eq!(
        fixture
            .run_twogate("audit main..lane --json")
            .assert_success()
            .parse_json()["covered"][0]["other_base"],
        false
    );
    fixture.run_git("rebase -q main lane");
    fixture
        .run_twogate("audit main..lane")
        .assert_success()
        .assert_stdout_contains("landed on another base");
    for tamper in ["printf ' ' >> b.txt", "chmod +x b.txt", "rm b.txt"] {
        fixture
            .run_shell(&format!(
                "git switch -q --detach lane && {tamper} && git commit -qa --amend --no-edit"
            ))
            .assert_success();
        fixture
            .run_twogate("audit main..")
            .assert_exit_code(1)
            .assert_stdout_contains("differs from the receipt of lane ab in b.txt)");
    }
}

#[test]
fn receipt_does_not_cover_same_patch_on_different_blob() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file("f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")
        .commit_all("f");
    fixture
        .run_shell("git switch -qc lane && echo 10 >> f && git commit -qam lane")
        .assert_success();
    approve_range(&fixture, "lane", "main", "lane");
    fixture.run_shell(
        "git switch -q main && tail -n 8 f > g && mv g f && git commit -qam main && git rebase -q main lane",
    )
    .assert_success();
    assert_eq!(list_uncovered(&fixture, "main..lane"), ["lane [f]"]);
}

#[test]
fn audit_covers_multiple_lanes_in_one_merge() {
    let fixture = create_tagged_fixture();
    fixture.run_git("switch -qc side");
    commit_with_receipt(&fixture, "a");
    fixture.run_git("switch -q main");
    commit_with_receipt(&fixture, "m");
    fixture
        .run_shell("git switch -q side && git merge -q --no-edit main")
        .assert_success();
    commit_with_receipt(&fixture, "b");
    assert_eq!(list_uncovered(&fixture, "main..side"), [""; 0]);
    fixture.run_git("switch -q main");
    commit_with_receipt(&fixture, "n");
    fixture.run_git("merge -q --no-edit side");
    let audit = fixture
        .run_twogate("audit start..main --json")
        .assert_success()
        .parse_json();
    let segments = audit["covered"].as_array().unwrap().iter();
    let segments: Vec<_> = segments
        .map(|segment| {
            (
                segment["lane"].as_str().unwrap(),
                segment["other_base"] == true,
            )
        })
        .collect();
    assert_eq!(
        segments,
        [("m", false), ("n", false), ("a", true), ("b", true)]
    );
}

#[test]
fn audit_detects_changes_introduced_by_merge() {
    let fixture = create_tagged_fixture();
    fixture.run_git("switch -qc side");
    commit_with_receipt(&fixture, "a");
    fixture.run_git("switch -q main");
    commit_with_receipt(&fixture, "m");
    let tampered_merge = "--no-commit && echo x > evil && git add evil && git commit -qm Merge";
    fixture
        .run_shell(&format!(
            "git switch -q --detach main && git merge -q side {tampered_merge}"
        ))
        .assert_success();
    assert_eq!(list_uncovered(&fixture, "start.."), ["Merge [a.txt,evil]"]);
    fixture
        .run_shell(&format!(
            "git switch -q --detach side && git merge -q main {tampered_merge}"
        ))
        .assert_success();
    assert_eq!(list_uncovered(&fixture, "main.."), ["Merge [evil]"]);
    // This merge has no diff against its first parent, but it removes `m.txt` from main.
    fixture
        .run_shell("git switch -q --detach side && git merge -q -s ours main -m Merge")
        .assert_success();
    assert_eq!(list_uncovered(&fixture, "main.."), ["Merge [m.txt]"]);
    fixture.run_git("switch -q side");
    commit_without_receipt(&fixture, "b");
    fixture
        .run_shell("git switch -q main && git merge -q side -m Merge")
        .assert_success();
    assert_eq!(list_uncovered(&fixture, "start.."), ["b [b.txt]"]);
    fixture
        .run_twogate("audit start..")
        .assert_stdout_contains(&format!(
            "(merged by {:.12})",
            fixture.run_git("rev-parse HEAD")
        ));
}

#[test]
fn author_filter_applies_to_merged_commits() {
    let fixture = create_tagged_fixture();
    commit_without_receipt(&fixture, "by-ada");
    fixture.run_git("switch -qc side");
    fixture
        .run_shell("echo b > b && git add b && git commit -qm bot --author 'Bot <bot@example.com>'")
        .assert_success();
    fixture
        .run_shell("git switch -q main && git merge -q --no-ff --no-commit side && echo x > x")
        .assert_success();
    fixture.commit_all("Merge");
    assert_eq!(
        list_uncovered(&fixture, "start.. --author nobody --author bot@"),
        [" [b,x]"]
    );
    approve_range(&fixture, "bot", "HEAD~", "HEAD");
    fixture
        .run_twogate("audit start.. --author bot@")
        .assert_success()
        .assert_stdout_contains("2 commits by other authors");
    fixture
        .run_twogate("audit start.. --author nobody")
        .assert_success()
        .assert_stderr_contains("no commit in the range matches");
    fixture
        .run_twogate("audit start.. --author '['")
        .assert_refused("cannot list the range");
}

#[test]
fn audit_prints_fetch_hint_for_shallow_clone_or_missing_receipts() {
    let fixture = LaneFixture::named("a");
    fixture.add_remote();
    commit_with_receipt(&fixture, "a");
    commit_with_receipt(&fixture, "b");
    fixture.run_git("push -q origin main refs/twogate/receipts/*");
    fixture
        .run_shell("git clone -q --depth 1 file://$PWD/../origin.git ../ci")
        .assert_success();
    let audit = |range: &str| {
        fixture
            .build_twogate(["audit", range, "--json"])
            .current_dir("../ci")
            .run()
    };
    audit("HEAD~2..")
        .assert_refused("shallow clone")
        .assert_stderr_contains("git fetch --unshallow");
    audit("HEAD").assert_refused("shallow clone lacks the history");
    fixture.run_git("-C ../ci fetch -q --unshallow");
    fixture
        .build_twogate("audit HEAD~2..")
        .current_dir("../ci")
        .run()
        .assert_exit_code(1)
        .assert_stdout_contains("This clone has no receipts");
    fixture
        .run_shell(&format!(
            "cd ../ci && {}",
            audit("HEAD~2..").parse_json()["fetch"].as_str().unwrap()
        ))
        .assert_success();
    audit("HEAD~2..").assert_success();
    fixture
        .run_twogate("audit nowhere..HEAD")
        .assert_refused("\"nowhere\" is not a commit");
    fixture
        .run_twogate("audit HEAD..HEAD")
        .assert_success()
        .assert_stdout_contains("no commits");
}

#[test]
fn invalid_receipt_covers_nothing_and_does_not_affect_others() {
    let fixture = create_tagged_fixture();
    commit_with_receipt(&fixture, "a");
    commit_without_receipt(&fixture, "b");
    for (field, value) in [
        ("v", json!(3)),
        ("change", json!(PlanHash::compute("x"))),
        ("extra", json!(1)),
    ] {
        let mut altered = build_receipt(&fixture, "b", "HEAD~", "HEAD");
        altered[field] = value;
        store_receipt(&fixture, field, &altered.to_string());
    }
    store_receipt(&fixture, "binary", "\0 \n\x1b[2J");
    fixture.run_git("update-ref refs/twogate/receipts/commit HEAD");
    assert_eq!(list_uncovered(&fixture, "start.."), ["b [b.txt]"]);
    fixture
        .run_twogate("audit start..HEAD~")
        .assert_success()
        .assert_stderr_contains("receipts/v: it has format 3; upgrade twogate");
}

#[test]
fn coverage_matches_brute_force_search() {
    for seed in 0..6 {
        let fixture = create_tagged_fixture();
        let mut rng = fastrand::Rng::with_seed(seed);
        // With three files and three contents, reverts and repeated changes are common.
        let mut commits = vec![fixture.run_git("rev-parse HEAD")];
        for _ in 0..10 {
            let file = rng.u8(..3);
            let content = rng.u8(..3);
            let edit = if content == 0 {
                format!("rm -f f{file}")
            } else {
                format!("echo {content} > f{file}")
            };
            let line =
                format!("{edit}; git add -A; git commit -q --allow-empty -m c; git rev-parse HEAD");
            commits.push(
                fixture
                    .run_shell(&line)
                    .assert_success()
                    .stdout
                    .trim()
                    .to_owned(),
            );
        }
        let commit_changes: Vec<_> = commits
            .windows(2)
            .map(|pair| compute_change(&fixture, &pair[0], &pair[1]))
            .collect();
        let compute_net_change = |from: usize, to: usize| {
            let mut net_change = Change::default();
            commit_changes[from..to]
                .iter()
                .for_each(|step| net_change.extend(step));
            net_change.compute_id()
        };
        let mut approved_changes = BTreeSet::from([compute_net_change(0, 0)]);
        for lane in 0..3 {
            let from = rng.usize(..10);
            let to = rng.usize(from + 1..=10.min(from + 4));
            if approved_changes.insert(compute_net_change(from, to)) {
                approve_range(&fixture, &format!("l{lane}"), &commits[from], &commits[to]);
            }
        }
        let mut min_uncovered = vec![0];
        for to in 1..=10 {
            let segments = (0..to)
                .filter(|&from| approved_changes.contains(&compute_net_change(from, to)))
                .map(|from| min_uncovered[from]);
            min_uncovered.push(segments.fold(min_uncovered[to - 1] + 1, usize::min));
            assert_eq!(
                list_uncovered(&fixture, &format!("start..{}", commits[to])).len(),
                min_uncovered[to],
                "seed {seed}, {to}"
            );
        }
    }
}
