//! The measurements on a small tree that have a target.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use twogate::model::{Change, ContentHash, FileDelta, FileVersion, RepoPath};

use crate::fixture::{Expectation, Fixture};
use crate::lane_count::measure_many_lanes;
use crate::measure::{
    Job, create_guard_job, create_job, create_replay_jobs, create_turn_job, measure_duration,
    measure_medians, spawn_command,
};
use crate::repository::{
    PUBLISH_COMMAND, build_new_file_turn, create_approved_lane, create_small_repository,
};
use crate::table::{format_millis, print_heading, print_limit_row, print_ratio_row};

pub fn measure_small_tree() {
    print_heading("A tree of 100 files");
    let fixture = create_small_repository();
    measure_guard(&fixture, "`guard` with no lanes", PUBLISH_COMMAND);
    create_approved_lane(&fixture, build_new_file_turn());
    measure_guard(
        &fixture,
        "`guard` on a command that publishes nothing",
        "git status && git log --oneline | head -5",
    );
    fixture.run_git("add -A");
    measure_many_lanes(&fixture);
    measure_turn_overhead(&fixture);
    measure_lock_handoff(&fixture);
    measure_parallel_providers();
    measure_audit("`audit` of 1,000 commits", 1);
    measure_audit("`audit` of 1,000 squashes of 5,000 receipts", 5);
    println!();
}

fn measure_guard(fixture: &Fixture, label: &str, command: &str) {
    let guard_job = create_guard_job(fixture, command, "");
    let baseline_job = create_job(fixture, "git rev-parse --git-dir");
    let [duration, baseline] = measure_medians(101, [&guard_job, &baseline_job]);
    print_ratio_row(label, duration, "`git rev-parse`", baseline, 4.0);
}

/// Measures a command, minus its sandbox probe and turn when they are sent directly to the stub.
fn measure_turn_overhead(fixture: &Fixture) {
    let turns = [
        ("changes nothing", Expectation::implement()),
        (
            "edits a file",
            Expectation::implement().run_shell("echo $$ >>new.txt"),
        ),
    ];
    for (turn_name, expectation) in turns {
        fixture.expect_codex(expectation.always());
        fixture.run_twogate("prompt one Again").assert_success();
        let [turn_job, probe_job] = create_replay_jobs(fixture);
        let [total_time, turn_time, probe_time] =
            measure_medians(31, [&create_turn_job(fixture), &turn_job, &probe_job]);
        let stub_time = turn_time + probe_time;
        print_limit_row(
            &format!("Own time around a turn that {turn_name}"),
            total_time.saturating_sub(stub_time),
            &format!("less the stub: {}", format_millis(stub_time)),
            25,
        );
        fixture.clear_expectations();
    }
}

/// Measures from the release of the writer lock until the waiting process records itself as owner.
fn measure_lock_handoff(fixture: &Fixture) {
    fixture.expect_codex(Expectation::implement().always());
    let handoff_job: Job = Box::new(|| {
        let lock_file = File::open(fixture.path(".git/twogate/locks/writer.main")).unwrap();
        lock_file.lock().unwrap();
        let mut child = spawn_command(fixture, "twogate prompt one Again", "");
        let mut stderr_lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(stderr_lines.any(|line| line.unwrap().contains("waiting for")));
        sleep(Duration::from_millis(fastrand::u64(20..120)));
        let duration = measure_duration(|| {
            lock_file.unlock().unwrap();
            while lock_file.metadata().unwrap().len() == 0 {
                sleep(Duration::from_micros(50));
            }
        });
        assert!(child.wait().unwrap().success());
        duration
    });
    let [duration] = measure_medians(11, [&handoff_job]);
    print_limit_row("Hand-over of the writer lock", duration, "", 50);
}

fn measure_parallel_providers() {
    let fixture = Fixture::new();
    let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}});
    fixture.write_file("schema.json", schema.to_string());
    for (provider, seconds) in [("codex", 0.4), ("claude", 0.5)] {
        let expectation =
            Expectation::answer(json!({"ok": true})).run_shell(&format!("sleep {seconds}"));
        fixture.expect_call(provider, expectation.always());
    }
    let [parallel_job, slower_job] = ["both", "claude"].map(|provider| {
        let command_line =
            format!("twogate verify Check --schema schema.json --provider {provider}");
        create_job(&fixture, &command_line)
    });
    let [duration, baseline] = measure_medians(3, [&parallel_job, &slower_job]);
    let label = "`--provider both`, taking 0.4 s and 0.5 s";
    print_ratio_row(label, duration, "the slower alone", baseline, 1.1);
}

/// Each commit is the squash of `receipts_per_commit` released changes.
fn measure_audit(label: &str, receipts_per_commit: usize) {
    let fixture = create_small_repository();
    let base = fixture.run_git("rev-parse HEAD");
    import_commits(&fixture, &base);
    import_receipts(&fixture, &base, receipts_per_commit);
    fixture.run_git("gc -q");
    let audit_job = create_job(&fixture, &format!("twogate audit {base}..main"));
    let log_job = create_job(&fixture, &format!("git log --raw {base}..main"));
    let [duration, baseline] = measure_medians(15, [&audit_job, &log_job]);
    print_ratio_row(label, duration, "`git log --raw`", baseline, 3.0);
}

/// Adds 1,000 commits after `base`, each of which changes three files.
fn import_commits(fixture: &Fixture, base: &str) {
    let mut stream = format!("reset refs/heads/main\nfrom {base}\n");
    for commit_index in 0..1000 {
        let committer = format!("A <a@example.com> {commit_index} +0000");
        writeln!(
            stream,
            "commit refs/heads/main\ncommitter {committer}\ndata 0"
        )
        .unwrap();
        for offset in [0, 31, 62] {
            let file_index = (commit_index * 7 + offset) % 100;
            let path = format!("src/{}/{file_index}.txt", file_index % 10);
            writeln!(
                stream,
                "M 644 inline {path}\ndata <<END\n{commit_index}\nEND"
            )
            .unwrap();
        }
    }
    pipe_to_git(fixture, "fast-import --quiet", stream);
}

/// Stores `receipts_per_commit` receipts that compose to each commit in `base..main`.
fn import_receipts(fixture: &Fixture, base: &str, receipts_per_commit: usize) {
    let log = fixture.run_git(&format!(
        "log --raw --no-abbrev --format=%x00%T {base}..main"
    ));
    let mut stream = String::new();
    let mut change_ids = Vec::new();
    let changes = log.split('\0').skip(1).flat_map(|log_entry| {
        let parts = split_change(&parse_raw_diff(log_entry), receipts_per_commit);
        parts
            .into_iter()
            .map(move |part| (part, log_entry.lines().next()))
    });
    for (mark, (change, tree)) in (1..).zip(changes) {
        let receipt = json!({
            "v": 1, "change": change.compute_id(), "lane": "one", "plan": ContentHash::compute("plan"),
            "plan_by": ["person"], "review_by": ["person"], "carried": false,
            "base": {"commit": base, "tree": tree}, "tree": tree, "checks": [], "waivers": [],
            "files": change,
        });
        writeln!(
            stream,
            "blob\nmark :{mark}\ndata <<END\n{receipt}\nEND\nget-mark :{mark}"
        )
        .unwrap();
        change_ids.push(change.compute_id());
    }
    let blob_ids = pipe_to_git(fixture, "fast-import --quiet", stream);
    let mut ref_updates = String::new();
    for (change_id, blob_id) in change_ids.iter().zip(blob_ids.lines()) {
        writeln!(
            ref_updates,
            "create refs/twogate/receipts/{change_id}-0 {blob_id}"
        )
        .unwrap();
    }
    pipe_to_git(fixture, "update-ref --stdin", ref_updates);
}

/// Returns a first change with drafts of all files, and follow-ups that each revise one of them.
/// `change` has three files, so `part_count` is 1 or at least 4.
fn split_change(change: &Change, part_count: usize) -> Vec<Change> {
    let mut parts = vec![Change::default(); part_count];
    for (file_index, (path, delta)) in change.0.iter().enumerate() {
        let follow_ups = (1 + file_index..part_count).step_by(change.0.len());
        let mut part_indices = std::iter::once(0).chain(follow_ups).peekable();
        let mut old = delta.old.clone();
        while let Some(part_index) = part_indices.next() {
            let mut new = delta.new.clone();
            if part_indices.peek().is_some() {
                let draft = ContentHash::compute(format!("{path} {delta:?} {part_index}"));
                new.as_mut().unwrap().blob = draft.as_str()[..40].parse().unwrap();
            }
            let old = std::mem::replace(&mut old, new.clone());
            parts[part_index]
                .0
                .insert(path.clone(), FileDelta { old, new });
        }
    }
    parts
}

fn parse_raw_diff(log_entry: &str) -> Change {
    let raw_lines = log_entry.lines().filter(|line| line.starts_with(':'));
    let deltas = raw_lines.map(|line| {
        let fields: Vec<_> = line.split([' ', '\t']).collect();
        let parse_version = |index: usize| {
            Some(FileVersion {
                mode: 0o100_644,
                blob: fields[index].parse().unwrap(),
            })
        };
        let delta = FileDelta {
            old: parse_version(2),
            new: parse_version(3),
        };
        (RepoPath::new(fields[5]), delta)
    });
    Change(deltas.collect())
}

fn pipe_to_git(fixture: &Fixture, args: &str, input: String) -> String {
    let command = fixture.build_command("git", args).stdin(input);
    command.run().assert_success().stdout
}
