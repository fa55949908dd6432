//! Measures how the number of lanes affects `status` and the guard.

use crate::fixture::{Fixture, LaneFixture};
use crate::measure::{Job, create_guard_job, create_job, measure_medians};
use crate::repository::create_ready_lane;
use crate::table::print_ratio_row;

/// Creates 50 open and 1,000 closed lanes in `.git/twogate/many`, from copies of `one` and `old`.
const COPY_LANES_SCRIPT: &str = "
    set -e
    cd .git/twogate
    mkdir many
    mv closed many/closed
    mkdir closed
    cp -R lanes many/lanes
    cd many
    index=1
    while [ $index -lt 1000 ]; do
        cp -R closed/old closed/old$index
        [ $index -ge 50 ] || cp -R lanes/one lanes/one$index
        index=$((index + 1))
    done";

pub fn measure_many_lanes(fixture: &LaneFixture) {
    create_ready_lane(fixture, "old");
    fixture.run_twogate("abandon old").assert_success();
    fixture.run_shell(COPY_LANES_SCRIPT).assert_success();
    for (name, job) in [
        ("`status`", create_job(fixture, "twogate status")),
        ("`guard`", create_guard_job(fixture, "git commit -m x", "")),
    ] {
        let open_job = wrap_with_copies(fixture, "lanes", &job);
        let closed_job = wrap_with_copies(fixture, "closed", &job);
        let [open_time, closed_time, baseline] =
            measure_medians(15, [&open_job, &closed_job, &job]);
        for (lanes, duration) in [("50 open", open_time), ("1,000 closed", closed_time)] {
            let label = format!("{name} with {lanes} lanes");
            print_ratio_row(&label, duration, "one lane", baseline, 1.2);
        }
    }
}

/// Swaps the copied lanes into the store's `directory` for each run of `job`.
fn wrap_with_copies<'a>(fixture: &'a Fixture, directory: &'a str, job: &'a Job) -> Job<'a> {
    Box::new(move || {
        swap_directories(fixture, directory);
        let duration = job();
        swap_directories(fixture, directory);
        duration
    })
}

fn swap_directories(fixture: &Fixture, directory: &str) {
    let store = fixture.path(".git/twogate");
    let active_path = store.join(directory);
    let inactive_path = store.join("many").join(directory);
    let temp_path = store.join("swap");
    std::fs::rename(&active_path, &temp_path).unwrap();
    std::fs::rename(&inactive_path, &active_path).unwrap();
    std::fs::rename(&temp_path, &inactive_path).unwrap();
}
