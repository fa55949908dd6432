//! Selects the measured changes from the upstream history, by size alone.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::fixture::Fixture;

/// Consecutive first-parent commits.
pub struct CommitRange {
    pub base: String,
    pub tip: String,
    pub diff_bytes: usize,
}

/// Finds a range whose diff is within 10% of `target_bytes`. It extends a range backwards from
/// `head`, and starts another below it whenever it becomes too large.
pub fn find_range(fixture: &Fixture, head: &str, target_bytes: usize) -> CommitRange {
    let mut tip = head;
    let history = fixture.run_git(["rev-list", "--first-parent", head]);
    for base in history.lines().skip(1) {
        let diff_bytes = fixture.run_git(["diff", "-M", base, tip]).len();
        if diff_bytes.abs_diff(target_bytes) <= target_bytes / 10 {
            return CommitRange {
                base: base.to_owned(),
                tip: tip.to_owned(),
                diff_bytes,
            };
        }
        if diff_bytes > target_bytes {
            tip = base;
        }
    }
    panic!("no range of the history has a diff of about {target_bytes} bytes");
}

/// Lists the size and the path of each text file of the worktree's `HEAD`.
pub fn list_text_files(fixture: &Fixture) -> Vec<(usize, String)> {
    let output = fixture.run_git(["grep", "-Ilz", "-e", "."]);
    let read_size = |path: &str| std::fs::read(fixture.path(path)).unwrap().len();
    output
        .split_terminator('\0')
        .map(|path| (read_size(path), path.to_owned()))
        .collect()
}

/// Finds the directory whose count of files is closest to `target_count`, and that count.
pub fn find_directory(fixture: &Fixture, target_count: usize) -> (String, usize) {
    let mut counts = BTreeMap::<_, usize>::new();
    for path in fixture.run_git("ls-files -z").split_terminator('\0') {
        for (index, _) in path.match_indices('/') {
            *counts.entry(path[..index].to_owned()).or_default() += 1;
        }
    }
    let mut directories = counts
        .into_iter()
        .sorted_by_key(|(_, count)| count.abs_diff(target_count));
    directories.next().expect("the tree has a directory")
}
