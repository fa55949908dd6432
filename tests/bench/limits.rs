//! Inputs that far exceed their size limits, which must be refused quickly and with little memory.

use std::fs::File;

use crate::measure::{create_checked_job, measure_medians, measure_resources};
use crate::repository::{build_new_file_turn, create_approved_lane, create_small_repository};
use crate::table::format_millis;

pub fn measure_oversized_inputs() {
    println!("### Past the limits\n\n| Input | Refused in | Peak MB |\n|---|--:|--:|");
    let fixture = create_small_repository();
    let measure_refusal = |label: &str, command_line: &str, exit_code| {
        let job = create_checked_job(&fixture, command_line, "", exit_code, "");
        let megabytes = measure_resources(&job).unwrap_or_default().peak_megabytes;
        let [duration] = measure_medians(3, [&job]);
        println!("| {label} | {} | {megabytes} |", format_millis(duration));
    };
    let create_sparse_file = |path: &str| {
        let file = File::create(fixture.path(path)).unwrap();
        file.set_len(4 << 30).unwrap();
    };
    create_sparse_file("../huge");
    measure_refusal("A brief of 4 GiB", "twogate plan two ../huge", 2);
    measure_refusal("A request of 4 GiB", "twogate verify --request ../huge", 2);
    measure_refusal("A batch of 4 GiB", "twogate verify --batch ../huge", 2);
    fixture.write_file("../deep.json", r#"{"items":"#.repeat(100_000));
    measure_refusal(
        "A schema nested 100,000 deep",
        "twogate verify Check --schema ../deep.json",
        2,
    );
    create_approved_lane(&fixture, build_new_file_turn());
    fixture.write_file("new.txt", "a line of the new file\n".repeat(1 << 20));
    fixture.run_twogate("status").assert_exit_code(3);
    measure_refusal("A diff of 24 MB, to `review`", "twogate review one", 2);
    create_sparse_file(".git/twogate/lanes/one/journal.jsonl");
    measure_refusal("A journal of 4 GiB", "twogate status one", 5);
    println!();
}
