//! `./gates.sh bench [LARGE_REPOSITORY] [SECTION...]` prints Markdown tables. The method is in
//! `docs/performance.md`. The large repository is only read: its HEAD is checked out in a temporary
//! directory.

#![allow(
    clippy::disallowed_methods,
    reason = "the rule on starting programs is for the product"
)]
#![expect(clippy::print_stdout, reason = "the tables are the result")]

mod baseline;
mod features;
#[expect(
    dead_code,
    unused_imports,
    reason = "the benchmark uses a part of the tests' fixture"
)]
#[path = "../suite/fixture/mod.rs"]
mod fixture;
mod ignored;
mod lane_count;
mod large_tree;
mod limits;
mod measure;
mod queue;
mod repository;
mod review_cost;
mod small_tree;
mod table;

use std::path::Path;

const SECTIONS: [&str; 8] = [
    "large",
    "cold-cache",
    "ignored",
    "small",
    "features",
    "limits",
    "review-cost",
    "queue",
];

fn main() {
    // `cargo bench` passes `--bench`. Without it, the caller is `cargo test --all-targets`.
    let (flags, args): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with("--"));
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    let (sections, paths): (Vec<_>, Vec<_>) = args
        .iter()
        .partition(|arg| SECTIONS.contains(&arg.as_str()));
    let is_selected =
        |section: &str| sections.is_empty() || sections.iter().any(|name| *name == section);
    let core_count = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "{}, {core_count} cores, {}\n",
        std::env::consts::OS,
        fixture::Fixture::unborn().run_git("--version")
    );

    if is_selected("large") || is_selected("cold-cache") {
        match paths.first() {
            Some(path) => large_tree::measure_large_tree(
                Path::new(path),
                is_selected("large"),
                is_selected("cold-cache"),
            ),
            None => {
                println!("Skipped the large tree: run `./gates.sh bench PATH`.\n");
            }
        }
    }
    if is_selected("ignored") {
        match (paths.first(), std::env::var_os("TWOGATE_BASELINE")) {
            (Some(path), Some(baseline)) => {
                ignored::compare_with_baseline(Path::new(path), Path::new(&baseline));
            }
            _ => println!(
                "Skipped `ignored`: it requires a large tree's path and TWOGATE_BASELINE.\n"
            ),
        }
    }
    if is_selected("review-cost") {
        match paths.first() {
            Some(path) => review_cost::measure_review_cost(Path::new(path)),
            None => println!("Skipped `review-cost`: it requires a repository's path.\n"),
        }
    }
    if is_selected("small") {
        small_tree::measure_small_tree();
    }
    if is_selected("features") {
        features::measure_features();
    }
    if is_selected("queue") {
        queue::measure_queue();
    }
    if is_selected("limits") {
        limits::measure_oversized_inputs();
    }
}
