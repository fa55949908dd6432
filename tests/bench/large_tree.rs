//! The measurements on a large tree that have a target.

use std::path::Path;

use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::lane_count::measure_many_lanes;
use crate::measure::{
    Job, add_setup, create_checked_job, create_guard_job, create_job, measure_medians,
    measure_resources,
};
use crate::repository::{
    PUBLISH_COMMAND, create_approved_lane, create_large_repository, wait_for_clock_tick,
};
use crate::table::{format_outcome, print_heading, print_ratio_row};

pub fn measure_large_tree(source: &Path, includes_warm: bool, includes_cold: bool) {
    let fixture = create_large_repository(source);
    let tracked_paths = fixture.run_git("ls-files");
    let file_count = tracked_paths.lines().count();
    let sample_paths: Vec<_> = tracked_paths
        .lines()
        .filter(|path| !path.contains(".git") && !fixture.path(path).is_symlink())
        .step_by(file_count.div_ceil(10))
        .collect();
    let turn = Expectation::implement()
        .write_file("twogate.txt", "new\n")
        .write_file(sample_paths[1], "changed\n");
    create_approved_lane(&fixture, turn);
    wait_for_clock_tick(&fixture);
    print_heading(&format!("A tree of {file_count} files"));
    if includes_cold {
        measure_cold_cache(&fixture);
    }
    if includes_warm {
        measure_unchanged_tree(&fixture);
        measure_edited_tree(&fixture, &sample_paths);
    }
    println!();
}

fn measure_cold_cache(fixture: &Fixture) {
    let hash_job = create_job(
        fixture,
        "sh -c 'git ls-files -s | grep ^100 | cut -f2 | git hash-object --stdin-paths'",
    );
    let clear_cache = || fixture.remove_path(".git/twogate/scans");
    let status_job = add_setup(clear_cache, create_job(fixture, "twogate status"));
    let [duration, baseline] = measure_medians(3, [&status_job, &hash_job]);
    print_ratio_row(
        "`status`, nothing cached",
        duration,
        "git hashing each file once",
        baseline,
        1.0,
    );
    measure_status_memory("nothing cached", &status_job);
}

fn measure_unchanged_tree(fixture: &LaneFixture) {
    let measure_job = |name: &str, job: Job| {
        compare_with_git_status(fixture, &format!("{name}, unchanged"), &job, 1.0);
    };
    let allow_command = |command| create_guard_job(fixture, command, "");
    measure_job(
        "`guard` on add, commit and push",
        allow_command(PUBLISH_COMMAND),
    );
    fixture.run_git("add -A");
    wait_for_clock_tick(fixture);
    measure_job("`guard` on `git commit`", allow_command("git commit -m x"));
    measure_job("`status`", create_job(fixture, "twogate status"));
    fixture.run_git("commit -qm work");
    measure_job(
        "`guard` on `git push`",
        allow_command("git push origin main"),
    );
    fixture.run_git("reset -q --soft HEAD~");
    measure_many_lanes(fixture);
    measure_job("`release`", create_job(fixture, "twogate release one"));
}

fn measure_edited_tree(fixture: &Fixture, paths: &[&str]) {
    let edit_files = || {
        for path in paths {
            fixture.write_file(path, fastrand::u64(..).to_string());
        }
    };
    let deny_command = |command| create_guard_job(fixture, command, "deny");
    let create_status_job = || create_checked_job(fixture, "twogate status", "", 3, "");
    for (name, job) in [
        (
            "`guard` on `git commit -a`",
            deny_command("git commit -am x"),
        ),
        (
            "`guard` on add, commit and push",
            deny_command(PUBLISH_COMMAND),
        ),
        ("`status`", create_status_job()),
        (
            "`release`",
            create_checked_job(fixture, "twogate release one", "", 2, ""),
        ),
    ] {
        let label = format!("{name}, after ten edits");
        compare_with_git_status(fixture, &label, &add_setup(edit_files, job), 3.0);
    }
    let edit_and_add_files = || {
        edit_files();
        fixture.write_file(format!("new-{}.txt", fastrand::u64(..)), "new\n");
    };
    let status_job = add_setup(edit_and_add_files, create_status_job());
    let label = "`status`, after ten edits and a new file";
    compare_with_git_status(fixture, label, &status_job, 3.0);
    measure_status_memory("after edits", &status_job);
}

fn compare_with_git_status(fixture: &Fixture, label: &str, job: &Job, max_ratio: f64) {
    let [duration, baseline] = measure_medians(9, [job, &create_job(fixture, "git status")]);
    print_ratio_row(label, duration, "`git status`", baseline, max_ratio);
}

fn measure_status_memory(scenario: &str, status_job: &Job) {
    let megabytes = measure_resources(status_job)
        .unwrap_or_default()
        .peak_megabytes;
    if megabytes > 0 {
        let outcome = format_outcome(megabytes < 64);
        println!(
            "| Peak memory of `status`, {scenario} | {megabytes} MB | | | 64 MB | {outcome} |"
        );
    }
}
