//! Compatibility with the state that the released version (commit `bf2abf8`) wrote.
//!
//! `v0.1.0.tar.gz` has a repository with six lanes, their worktrees and receipts, and that
//! version's `--json` output. `record.sh` created it. Every later release must open it, so it is
//! never regenerated.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::fixture::{Expectation, Fixture, STUB_STATE_DIR, build_verdict};

const ARCHIVE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/suite/compat/v0.1.0.tar.gz"
);
/// The path of the repository when the archive was recorded.
const RECORDED_REPO_PATH: &str = "/tmp/repo";
const LANES: [&str; 6] = [
    "abandoned",
    "approved",
    "landed",
    "pruned",
    "rejected",
    "repaired",
];

/// The stored name of every `Event` variant of the released version.
const EVENT_VARIANTS: &str = "opened briefed housed prepared plan_started drafting planned \
    write_started withdrawn answered turn_ended wrote called shown review_started gate_started \
    judged checked waived set_aside moved rebase_started rebased carried limited waited released \
    ended salvaged";

/// Text for humans, which may be reworded. Only its JSON type is compared.
const PROSE_FIELDS: [&str; 5] = ["detail", "details", "what", "who", "no_diff"];

fn unpack_archive() -> Fixture {
    let fixture = Fixture::unborn();
    fixture.remove_path(".git");
    // `tar` and `gzip` are not on the fixture's `PATH`.
    let status = Command::new("tar")
        .args(["--no-same-owner", "-xzf", ARCHIVE])
        .current_dir(fixture.root())
        .status()
        .unwrap();
    assert!(status.success(), "tar failed: {status}");
    for lane in ["rejected", "repaired"] {
        // Git links a worktree and its repository by absolute paths.
        for file in [
            format!("../repo.lanes/{lane}/.git"),
            format!(".git/worktrees/{lane}/gitdir"),
        ] {
            fixture.write_file(&file, read_relocated_file(&fixture, &file));
        }
        register_threads(&fixture, lane);
    }
    fixture
}

/// The Codex stub resumes only threads that have a file in its state directory.
fn register_threads(fixture: &Fixture, lane: &str) {
    for entry in parse_json_lines(&fixture.read_file(fixture.get_journal_path(lane))) {
        if let Some(thread) = entry["event"]["drafting"]["thread"].as_str() {
            let path = format!("{STUB_STATE_DIR}/threads/{thread}.json");
            fixture.write_file(fixture.root().join(path), "");
        }
    }
}

fn read_relocated_file(fixture: &Fixture, path: &str) -> String {
    fixture
        .read_file(path)
        .replace(RECORDED_REPO_PATH, fixture.repo().to_str().unwrap())
}

fn read_recorded_output(fixture: &Fixture, name: &str) -> Value {
    let text = read_relocated_file(fixture, &format!("../repo.output/{name}.json"));
    serde_json::from_str(&text).unwrap()
}

fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Returns the tag of an externally tagged enum value.
fn get_variant_name(value: &Value) -> &str {
    match value {
        Value::Object(fields) => fields.keys().next().unwrap(),
        _ => value.as_str().unwrap(),
    }
}

fn collect_variant_names<'a>(values: impl Iterator<Item = &'a Value>) -> BTreeSet<&'a str> {
    values.map(get_variant_name).collect()
}

/// Lists where `actual` lacks a field of `expected` or has a different value. Added fields are
/// compatible.
fn list_differences(pointer: &str, expected: &Value, actual: &Value) -> Vec<String> {
    let mut differences = Vec::new();
    match (expected, actual) {
        (Value::Object(expected_fields), Value::Object(actual_fields)) => {
            for (key, expected_value) in expected_fields {
                let pointer = format!("{pointer}/{key}");
                let Some(actual_value) = actual_fields.get(key) else {
                    differences.push(format!("{pointer} is missing"));
                    continue;
                };
                let is_same_type =
                    std::mem::discriminant(expected_value) == std::mem::discriminant(actual_value);
                if !(is_same_type && PROSE_FIELDS.contains(&key.as_str())) {
                    differences.extend(list_differences(&pointer, expected_value, actual_value));
                }
            }
        }
        (Value::Array(expected_items), Value::Array(actual_items))
            if expected_items.len() == actual_items.len() =>
        {
            for (index, expected_item) in expected_items.iter().enumerate() {
                let pointer = format!("{pointer}/{index}");
                differences.extend(list_differences(
                    &pointer,
                    expected_item,
                    &actual_items[index],
                ));
            }
        }
        _ => {
            if expected != actual {
                differences.push(format!("{pointer}: expected {expected}, got {actual}"));
            }
        }
    }
    differences
}

#[track_caller]
fn assert_output_matches(fixture: &Fixture, command: &str, exit_code: i32, recorded_name: &str) {
    let output = fixture
        .run_twogate(&format!("--json {command}"))
        .assert_exit_code(exit_code);
    let expected = read_recorded_output(fixture, recorded_name);
    let mut actual = output.parse_json();
    if let Some(Value::Array(entries)) = actual.get_mut("events") {
        // The released `log` has no entry for the writer's last message.
        entries.retain(|entry| entry.pointer("/event/answered").is_none());
    }
    let differences = list_differences("", &expected, &actual);
    assert!(
        differences.is_empty(),
        "`twogate {command}`:\n{}",
        differences.join("\n")
    );
}

/// Commits `lane`, whose branch is `branch`, and audits the commits that are not on `main`.
#[track_caller]
fn assert_release_passes_audit(fixture: &Fixture, lane: &str, branch: &str) {
    fixture
        .run_twogate(&format!("release {lane} --commit"))
        .assert_success();
    let audit = fixture
        .run_twogate(&format!("--json audit main..{branch}"))
        .assert_success()
        .parse_json();
    assert_eq!(audit["commits"], 1);
    assert_eq!(audit["covered"][0]["lane"], lane);
    let status = fixture
        .run_twogate(&format!("--json status {lane}"))
        .parse_json();
    assert_eq!(status["lanes"][0]["state"], "landed");
}

#[test]
fn every_journal_line_round_trips() {
    let fixture = unpack_archive();
    for lane in LANES {
        let journal = fixture.read_file(fixture.get_journal_path(lane));
        let entries = twogate::lane::parse_journal(journal.as_bytes()).unwrap();
        let actual: Vec<_> = entries
            .iter()
            .map(|entry| serde_json::to_value(entry).unwrap())
            .collect();
        assert_eq!(actual, parse_json_lines(&journal), "lane {lane}");
    }
}

#[test]
fn archive_contains_every_released_variant() {
    let fixture = unpack_archive();
    let journals = LANES
        .map(|lane| fixture.read_file(fixture.get_journal_path(lane)))
        .concat();
    let entries = parse_json_lines(&journals);
    let select = |pointer| {
        entries
            .iter()
            .filter_map(move |entry| entry.pointer(pointer))
    };
    assert_eq!(
        collect_variant_names(select("/event")),
        EVENT_VARIANTS.split_whitespace().collect()
    );
    assert_eq!(
        collect_variant_names(select("/event/turn_ended/outcome")),
        ["completed", "failed", "interrupted"].into()
    );
    assert_eq!(
        collect_variant_names(select("/event/ended")),
        ["landed", "abandoned"].into()
    );
    assert_eq!(
        collect_variant_names(select("/event/shown/to")),
        ["person", "host"].into()
    );
    // A check is never the reviewer in an event. Replay makes it the reviewer of the finding that
    // its failure creates, so that variant is serialized only in output.
    let report = read_recorded_output(&fixture, "report-landed");
    let reviewers = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["by"]);
    assert_eq!(collect_variant_names(reviewers), ["check", "model"].into());
}

#[test]
fn json_output_keeps_every_released_field() {
    let fixture = unpack_archive();
    assert_output_matches(&fixture, "status --all", 3, "status");
    assert_output_matches(&fixture, "audit initial..main", 1, "audit");
    for lane in LANES {
        for command in ["log", "report"] {
            assert_output_matches(
                &fixture,
                &format!("{command} {lane}"),
                0,
                &format!("{command}-{lane}"),
            );
        }
    }
}

#[test]
fn comparison_reports_removed_and_changed_fields() {
    let expected = serde_json::json!({"removed": null, "items": [1], "detail": "old", "what": ""});
    let actual = serde_json::json!({"added": 1, "items": [2], "detail": "new", "what": null});
    assert_eq!(
        list_differences("", &expected, &actual),
        [
            "/removed is missing",
            "/items/0: expected 1, got 2",
            r#"/what: expected "", got null"#
        ]
    );
}

#[test]
fn wait_prints_the_stored_output_of_a_detached_job() {
    let fixture = unpack_archive();
    let output = fixture.run_twogate("wait rejected").assert_exit_code(1);
    assert_eq!(
        output.stdout,
        fixture.read_file(".git/twogate/jobs/rejected/stdout")
    );
}

#[test]
fn approved_lane_releases_without_a_provider_call() {
    let fixture = unpack_archive();
    assert_release_passes_audit(&fixture, "approved", "feature");
    assert_eq!(fixture.run_git("status --porcelain"), "?? notes.md");
}

#[test]
fn rejected_lane_resumes_its_thread_and_releases() {
    let fixture = unpack_archive();
    let turn = Expectation::implement().when_prompt_contains("The text is a draft.");
    fixture.expect_codex(turn.write_file("rejected.txt", "final\n"));
    fixture.run_twogate("revise rejected").assert_success();
    fixture.expect_claude(Expectation::answer(build_verdict(
        &["rejected.txt"],
        &[],
        &["F1"],
    )));
    fixture.run_twogate("gate rejected").assert_success();
    assert_release_passes_audit(&fixture, "rejected", "twogate/rejected");
}

#[test]
fn repaired_lane_needs_a_new_plan_approval_and_releases() {
    let fixture = unpack_archive();
    fixture.run_twogate("impl repaired").assert_exit_code(2);
    fixture.run_twogate("show repaired plan").assert_success();
    fixture
        .run_twogate("approve repaired plan")
        .assert_success();
    fixture.expect_codex(Expectation::implement().write_file("repaired.txt", "final\n"));
    fixture.run_twogate("impl repaired").assert_success();
    fixture.expect_claude(Expectation::approve(&["repaired.txt"]));
    fixture.run_twogate("gate repaired").assert_success();
    assert_release_passes_audit(&fixture, "repaired", "twogate/repaired");
}
