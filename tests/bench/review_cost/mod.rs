//! What `validate` sends to models for upstream changes, and how long it takes.

mod checkout;
mod requests;
mod samples;

use std::path::Path;
use std::time::Duration;

use checkout::{APIS, Checkout, Run, format_kilobytes};
use requests::{count_uncached_bytes, measure_coverage};
use samples::CommitRange;

use crate::fixture::Api;
use crate::measure::{create_job, measure_medians, measure_resources};
use crate::table::{format_millis, format_outcome};

/// The model's time to reply, in the rows that measure concurrency. A real review takes longer.
const MODEL_LATENCY: Duration = Duration::from_secs(30);

pub fn measure_review_cost(source: &Path) {
    let checkout = Checkout::new(source);
    println!("### The cost of a review, at {:.10}\n", checkout.head);
    println!("| Work | Result | Target | |\n|---|---|---|---|");
    let single_shard_duration = measure_ordinary_change(&checkout);
    measure_rename(&checkout);
    measure_deletion(&checkout);
    measure_large_change(&checkout, single_shard_duration);
    measure_concurrent_check(&checkout);
    println!();
}

fn print_row(work: &str, result: &str, target: &str, is_target_met: bool) {
    println!(
        "| {work} | {result} | {target} | {} |",
        format_outcome(is_target_met)
    );
}

/// Prints the `sizes` for each of [`APIS`], whose target is at most `max_bytes` for both.
fn print_size_row(work: &str, sizes: [usize; 2], max_bytes: usize) {
    let [codex, claude] = sizes.map(format_kilobytes);
    let is_target_met = sizes.iter().all(|size| *size <= max_bytes);
    print_row(
        work,
        &format!("Codex {codex}, Claude {claude}"),
        &format_kilobytes(max_bytes),
        is_target_met,
    );
}

fn print_duration_row(work: &str, duration: Duration, baseline: Duration, max_ratio: f64) {
    let ratio = duration.div_duration_f64(baseline);
    let [duration, baseline] = [duration, baseline].map(|duration| duration.as_secs_f64());
    let result = format!("{duration:.1} s against {baseline:.1} s, {ratio:.2}×");
    print_row(work, &result, &format!("{max_ratio}×"), ratio <= max_ratio);
}

/// Checks out upstream commits whose diff has about `target_bytes`, and describes them.
fn start_upstream_range(checkout: &Checkout, branch: &str, target_bytes: usize) -> String {
    let CommitRange {
        base,
        tip,
        diff_bytes,
    } = samples::find_range(&checkout.fixture, &checkout.head, target_bytes);
    checkout.start_branch(branch, &base, &tip);
    let file_count = checkout.list_changed_paths("-M").len();
    format!(
        "`{base:.8}..{tip:.8}`: {file_count} files, {}",
        format_kilobytes(diff_bytes)
    )
}

/// Returns the first changed file that exists and that the prompts of `run` quote.
fn find_quoted_path(checkout: &Checkout, run: &Run) -> String {
    let unquoted_paths = list_unquoted_paths(run);
    let mut paths = checkout
        .list_changed_paths("-M --diff-filter=AM")
        .into_iter();
    paths
        .find(|path| !unquoted_paths.contains(&path.as_str()))
        .unwrap()
}

fn list_unquoted_paths(run: &Run) -> Vec<&str> {
    let unquoted = run.report["unquoted"].as_array().unwrap();
    unquoted
        .iter()
        .map(|file| file["path"].as_str().unwrap())
        .collect()
}

fn measure_uncached_bytes(earlier: &Run, later: &Run) -> [usize; 2] {
    APIS.map(|api| {
        let requests = later.list_requests(api).into_iter();
        requests
            .map(|request| count_uncached_bytes(request, &earlier.list_requests(api)))
            .sum()
    })
}

/// Returns the duration of a review of one shard.
fn measure_ordinary_change(checkout: &Checkout) -> Duration {
    let description = start_upstream_range(checkout, "ordinary", 26_000);
    let paths = checkout.list_changed_paths("-M --diff-filter=AM");
    checkout.set_behavior(MODEL_LATENCY, Some(&paths[0]));
    let first = checkout.validate("");
    println!(
        "| A first review of {description} | {} | | |",
        first.format_cost()
    );

    checkout.set_behavior(Duration::ZERO, None);
    let repeated = checkout.validate("");
    print_row(
        "Again, unchanged",
        &repeated.format_cost(),
        "No call",
        repeated.requests.is_empty(),
    );
    crate::repository::wait_for_clock_tick(&checkout.fixture);
    let jobs = ["twogate validate --base main", "git status"]
        .map(|command| create_job(&checkout.fixture, command));
    let [duration, baseline] = measure_medians(21, jobs.each_ref());
    let limit = baseline * 2 + Duration::from_millis(20);
    let target = format!("2 × `git status` + 20 ms: {}", format_millis(limit));
    let process_count = measure_resources(&jobs[0]).unwrap().git_process_count;
    print_row(
        "Its time",
        &format!(
            "{}, in {process_count} git processes",
            format_millis(duration)
        ),
        &target,
        duration <= limit,
    );

    checkout.append_line(&find_quoted_path(checkout, &first));
    let later = checkout.validate("");
    let work = "After a one-line fix: bytes outside the previous request's prefix";
    print_size_row(work, measure_uncached_bytes(&first, &later), 3_000);
    let has_first_prompt = APIS.iter().all(|&api| {
        let prompt = first.list_requests(api)[0].get_prompt();
        let diff = &prompt
            [prompt.find("===== BEGIN DIFF").unwrap()..prompt.rfind("===== END DIFF").unwrap()];
        later
            .list_requests(api)
            .iter()
            .any(|request| request.contains(diff))
    });
    let result = if has_first_prompt { "Yes" } else { "No" };
    print_row(
        "The whole diff is still in the context",
        result,
        "Yes",
        has_first_prompt,
    );
    first.duration
}

/// Reviews a one-line change to `path`, then that change after `command`. Returns the increase in
/// the size of the requests.
fn measure_increase(checkout: &Checkout, path: &str, command: &[&str]) -> [usize; 2] {
    checkout.append_line(path);
    let baseline = checkout.validate("");
    checkout.fixture.run_git(command);
    // Another branch has no reviewer thread to resume.
    checkout.fixture.run_git(["switch", "-qc", command[0]]);
    let run = checkout.validate("");
    assert_eq!(run.requests.len(), APIS.len());
    APIS.map(|api| {
        run.count_bytes(api)
            .saturating_sub(baseline.count_bytes(api))
    })
}

fn measure_rename(checkout: &Checkout) {
    checkout.start_branch("rename", &checkout.head, &checkout.head);
    let (directory, file_count) = samples::find_directory(&checkout.fixture, 334);
    let files = samples::list_text_files(&checkout.fixture).into_iter();
    let prefix = format!("{directory}/");
    let (_, path) = files
        .filter(|(_, path)| path.starts_with(&prefix))
        .max()
        .unwrap();
    let sizes = measure_increase(
        checkout,
        &path,
        &["mv", &directory, &format!("{directory}-renamed")],
    );
    let work = format!(
        "`{directory}` renamed, {file_count} files with one edit: bytes beyond the edit alone"
    );
    print_size_row(&work, sizes, 5_000);
}

fn measure_deletion(checkout: &Checkout) {
    checkout.start_branch("deletion", &checkout.head, &checkout.head);
    let mut files = samples::list_text_files(&checkout.fixture);
    files.sort_by_key(|(size, _)| size.abs_diff(328_000));
    let (size, path) = &files[0];
    // An edit in the same directory has the same instructions.
    let count_common_bytes = |other: &str| {
        std::iter::zip(path.bytes(), other.bytes())
            .take_while(|(left, right)| left == right)
            .count()
    };
    let (_, edited_path) = files[1..]
        .iter()
        .max_by_key(|(_, path)| count_common_bytes(path))
        .unwrap();
    let sizes = measure_increase(checkout, edited_path, &["rm", "-q", path]);
    let work = format!(
        "A file of {} deleted: bytes beyond a one-line change",
        format_kilobytes(*size)
    );
    print_size_row(&work, sizes, 2_000);
}

fn measure_large_change(checkout: &Checkout, single_shard_duration: Duration) {
    let description = start_upstream_range(checkout, "large", 1_700_000);
    checkout.fixture.set_env("CL_REVIEW_JOBS", "32");
    checkout.set_behavior(MODEL_LATENCY, None);
    let first = checkout.validate("");
    println!(
        "| A first review of {description} | {} | | |",
        first.format_cost()
    );

    let unquoted_paths = list_unquoted_paths(&first);
    let exclusions: Vec<_> = unquoted_paths
        .iter()
        .map(|path| format!(":(exclude,literal){path}"))
        .collect();
    let mut args = vec!["diff", "-M", "-l0", "main", "--"];
    args.extend(exclusions.iter().map(String::as_str));
    let patch = checkout.fixture.run_git(&args[..]);
    for api in APIS {
        let coverage = measure_coverage(&patch, &first.list_requests(api));
        let work = format!(
            "Its {} changed lines, in all files but the {} unquoted, to {api:?}",
            coverage.expected_total,
            unquoted_paths.len()
        );
        let result = format!(
            "{} missing, {} surplus",
            coverage.missing_count, coverage.surplus_count
        );
        print_row(
            &work,
            &result,
            "Each once",
            coverage.missing_count + coverage.surplus_count == 0,
        );
    }
    let work = format!(
        "Its time in {} concurrent shards, against one",
        first.list_requests(Api::Codex).len()
    );
    print_duration_row(&work, first.duration, single_shard_duration, 1.5);

    checkout.set_behavior(Duration::ZERO, None);
    checkout.append_line(&find_quoted_path(checkout, &first));
    let later = checkout.validate("");
    let shard_count = APIS
        .iter()
        .map(|&api| later.list_requests(api).len())
        .max()
        .unwrap();
    print_row(
        "After a one-line fix: shards asked",
        &shard_count.to_string(),
        "1",
        shard_count == 1,
    );
    print_size_row(
        "Their bytes outside the previous prefix",
        measure_uncached_bytes(&first, &later),
        3_000,
    );
}

fn measure_concurrent_check(checkout: &Checkout) {
    let fixture = &checkout.fixture;
    checkout.start_branch("checks", &checkout.head, &checkout.head);
    let settings = format!(
        "[[check]]\nname = \"wait\"\nrun = \"sleep {}\"\n",
        MODEL_LATENCY.as_secs()
    );
    fixture
        .write_file("twogate.toml", settings)
        .commit_all("Add a check");
    fixture.run_git("branch -f main");
    checkout.append_line("README.md");
    checkout.set_behavior(MODEL_LATENCY, None);
    let [reviews, check, both] = ["--skip wait", "--skip review --skip codex", ""]
        .map(|options| checkout.validate(&format!("--no-cache {options}")).duration);
    print_duration_row(
        "Reviews and a check, against the longer alone",
        both,
        reviews.max(check),
        1.2,
    );
}
