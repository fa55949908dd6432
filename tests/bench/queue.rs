//! Measures how `queue` scales with its jobs and its briefs. Each sample has a new repository.

use std::time::Duration;

use serde_json::json;

use crate::fixture::{Expectation, Fixture};
use crate::measure::{create_job, measure_resources};
use crate::table::{format_outcome, print_heading, print_ratio_row};

/// A plan, a writing turn and a review of each.
const CALLS_PER_BRIEF: usize = 4;
const SAMPLE_COUNT: usize = 3;

pub fn measure_queue() {
    print_heading("Queue");
    let single = measure_median(1, "--jobs 8", 5);
    let parallel = measure_median(8, "--jobs 8", 5);
    let label = "8 briefs, `--jobs 8`, calls of 5 s";
    print_ratio_row(label, parallel.duration, "one brief", single.duration, 1.3);
    print_count_row(
        "Calls to land them",
        parallel.call_count - 8 * CALLS_PER_BRIEF,
    );

    let small = measure_median(10, "", 0);
    let large = measure_median(100, "", 0);
    print_ratio_row(
        "100 briefs",
        large.duration,
        "10 briefs",
        small.duration,
        10.0,
    );
    let small_peak = measure_peak_megabytes(10);
    let large_peak = measure_peak_megabytes(100);
    if small_peak > 0 {
        println!(
            "| Memory for 100 briefs | {large_peak} MB | 10 briefs: {small_peak} MB | {:.2}× | 10.0× | {} |",
            f64::from(large_peak) / f64::from(small_peak),
            format_outcome(large_peak <= small_peak * 10)
        );
    }
    print_count_row(
        "Processes and worktrees left after `prune`",
        large.leftover_count,
    );
    println!();
}

struct Sample {
    duration: Duration,
    call_count: usize,
    leftover_count: usize,
}

/// Returns the fixture, and the command line that runs its queue.
fn create_backlog(brief_count: usize, flags: &str, call_seconds: u32) -> (Fixture, String) {
    let fixture = Fixture::new();
    let mut command_line = format!("twogate queue {flags}");
    for index in 0..brief_count {
        let path = format!("../briefs/task{index}.md");
        fixture.write_file(&path, format!("Do task {index}\n"));
        command_line.extend([" ", &path]);
    }
    let add_delay = |expectation: Expectation| match call_seconds {
        0 => expectation.always(),
        _ => expectation
            .run_shell(&format!("sleep {call_seconds}"))
            .always(),
    };
    let turn = Expectation::implement().run_shell(r#"echo new > "${PWD##*/}.txt""#);
    let review = Expectation::answer(json!({}))
        .respond_with_output_of(include_str!("../suite/docs/reviewer.sh"));
    fixture
        .expect_codex(add_delay(Expectation::plan("# A plan")))
        .expect_codex(add_delay(turn))
        .expect_claude(add_delay(review));
    (fixture, command_line)
}

fn measure_median(brief_count: usize, flags: &str, call_seconds: u32) -> Sample {
    let measure_sample = |_| {
        let (fixture, command_line) = create_backlog(brief_count, flags, call_seconds);
        let duration = create_job(&fixture, &command_line)();
        fixture.run_twogate("prune").assert_success();
        let worktree_count = fixture.run_git("worktree list").lines().count() - 1;
        Sample {
            duration,
            call_count: fixture.list_calls().len(),
            leftover_count: worktree_count + fixture.list_running_stubs().len(),
        }
    };
    let mut samples: Vec<_> = (0..SAMPLE_COUNT).map(measure_sample).collect();
    samples.sort_by_key(|sample| sample.duration);
    samples.swap_remove(SAMPLE_COUNT / 2)
}

/// Returns 0 on a system that does not report it.
fn measure_peak_megabytes(brief_count: usize) -> u32 {
    let (fixture, command_line) = create_backlog(brief_count, "", 0);
    let usage = measure_resources(&create_job(&fixture, &command_line));
    usage.map_or(0, |usage| usage.peak_megabytes.try_into().unwrap())
}

/// Prints a row whose target is that `count` is 0.
fn print_count_row(label: &str, count: usize) {
    println!(
        "| {label} | {count} | | | 0 | {} |",
        format_outcome(count == 0)
    );
}
