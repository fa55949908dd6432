//! twogate's overhead per turn on a large tree with many ignored files, compared with an earlier
//! binary.

use std::path::Path;
use std::time::Duration;

use crate::baseline::{install_baseline, set_turn};
use crate::fixture::{Expectation, Fixture};
use crate::measure::{
    create_checked_job, create_guard_job, create_replay_jobs, create_turn_job, measure_medians,
};
use crate::repository::{create_large_repository, wait_for_clock_tick};
use crate::table::{format_millis, print_heading, print_ratio_row};

const IGNORED_FILE_COUNT: usize = 50_000;

/// Returns the path of the ignored file with an index, given the tracked files.
type Layout = fn(usize, &[&str]) -> String;

const LAYOUTS: [(&str, Layout); 3] = [
    ("`node_modules/`", |index, _| {
        format!("node_modules/package{}/lib/{index}.js", index / 20)
    }),
    ("a directory with an arbitrary name", |index, _| {
        format!("scratch-data/{}/{index}.txt", index / 20)
    }),
    ("scattered `*.o` files", |index, tracked_paths| {
        format!(
            "{}.{index}.o",
            tracked_paths[index * tracked_paths.len() / IGNORED_FILE_COUNT]
        )
    }),
];

/// Each binary has its own repository, because an earlier version cannot read the current journal.
pub fn compare_with_baseline(source: &Path, baseline_binary: &Path) {
    let baseline = create_large_repository(source);
    install_baseline(&baseline, baseline_binary);
    let current = create_large_repository(source);
    let fixtures = [&current, &baseline];
    let file_list = current.run_git("-c core.quotePath=false ls-files");
    let tracked_paths: Vec<_> = file_list.lines().collect();
    for fixture in fixtures {
        fixture.write_file(".git/info/exclude", "node_modules/\nscratch-data/\n*.o\n");
        set_turn(fixture, Expectation::plan("Add the files."));
        fixture
            .run_shell("twogate plan one -m 'Add them' && twogate approve one plan")
            .assert_success();
        set_turn(
            fixture,
            Expectation::implement().write_file("twogate.txt", "new\n"),
        );
        fixture.run_twogate("impl one").assert_success();
    }
    print_heading(&format!(
        "A tree of {} files, and {IGNORED_FILE_COUNT} ignored ones",
        tracked_paths.len()
    ));
    for (layout_name, build_path) in LAYOUTS {
        for fixture in fixtures {
            for index in 0..IGNORED_FILE_COUNT {
                fixture.write_file(
                    build_path(index, &tracked_paths),
                    format!("{index:>99}\n").repeat(10),
                );
            }
            wait_for_clock_tick(fixture);
        }
        measure_turns(&current, &baseline, layout_name);
        let status_jobs =
            fixtures.map(|fixture| create_checked_job(fixture, "twogate status", "", 3, ""));
        let guard_jobs = fixtures
            .map(|fixture| create_guard_job(fixture, "git add -A && git commit -m x", "deny"));
        for (command, jobs) in [("status", status_jobs), ("guard", guard_jobs)] {
            let [duration, baseline_duration] = measure_medians(9, jobs.each_ref());
            let label = format!("`{command}`, {layout_name}");
            print_ratio_row(&label, duration, "baseline", baseline_duration, 1.1);
        }
        for fixture in fixtures {
            fixture.run_git("clean -qfdX");
        }
    }
    println!();
}

fn measure_turns(current: &Fixture, baseline: &Fixture, layout_name: &str) {
    let turns = [
        ("changes nothing", Expectation::implement()),
        (
            "edits a file",
            Expectation::implement().run_shell("echo $$ >>twogate.txt"),
        ),
    ];
    for (turn_index, (turn_name, expectation)) in turns.into_iter().enumerate() {
        set_turn(current, expectation.clone());
        set_turn(baseline, expectation);
        let first_time = create_turn_job(current)();
        let first_baseline_time = create_turn_job(baseline)();
        if turn_index == 0 {
            let ratio = first_time.div_duration_f64(first_baseline_time);
            let times = format!(
                "{} | baseline: {}",
                format_millis(first_time),
                format_millis(first_baseline_time)
            );
            println!("| The first turn, {layout_name} | {times} | {ratio:.2}× | | |");
        }
        let [time, baseline_time] =
            measure_medians(9, [&create_turn_job(current), &create_turn_job(baseline)]);
        print_ratio_row(
            &format!("Own time around a turn that {turn_name}, {layout_name}"),
            time.saturating_sub(measure_stub(current)),
            "baseline",
            baseline_time.saturating_sub(measure_stub(baseline)),
            1.5,
        );
    }
}

/// Returns the duration of the last turn and its sandbox probe when they are sent directly to the
/// stub.
fn measure_stub(fixture: &Fixture) -> Duration {
    measure_medians(5, create_replay_jobs(fixture).each_ref())
        .into_iter()
        .sum()
}
