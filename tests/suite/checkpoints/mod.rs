//! Checkpoints, `undo`, and everything else that keeps the user's uncommitted work from being lost.

mod ignored_files;
mod lost_work;
mod property;
mod recovery;
mod retention;
mod uncommitted;
mod undo;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fixture::{CommandOutput, Expectation, LaneFixture};

/// The worktree of the lane `x`, if it has its own.
const WORKTREE: &str = "../repo.lanes/x";

/// Creates a repository with `a.txt`, `b.txt` and a `.gitignore`.
fn create_repository() -> LaneFixture {
    let fixture = LaneFixture::from_fixture(crate::fixture::Fixture::unborn(), "x");
    fixture.write_file(
        ".gitignore",
        ".env\n*.o\n*.local\nnode_modules\n.venv\ntarget\ndata\n",
    );
    fixture
        .write_file("a.txt", "a\n")
        .write_file("b.txt", "b\n")
        .commit_all("Begin");
    fixture
}

/// Creates that repository with the lane `x`, whose plan is approved. `flags` go to `twogate plan`.
#[track_caller]
fn create_lane(flags: &str) -> LaneFixture {
    let fixture = create_repository();
    fixture.pass_plan_gate_in(".", "x", &format!("-m Brief {flags}"), "Edit a.txt.");
    fixture
}

/// Runs a write turn that executes `script`.
#[track_caller]
fn run_turn(fixture: &LaneFixture, script: &str) -> CommandOutput {
    fixture.implement_lane("x", Expectation::implement().run_shell(script))
}

/// Returns the prompt of a review of the lane's diff.
#[track_caller]
fn get_review_prompt(fixture: &LaneFixture) -> String {
    fixture
        .expect_codex(Expectation::approve(&[]))
        .run_twogate("review x");
    fixture.get_last_call().prompt
}

#[track_caller]
fn list_diff_paths(fixture: &LaneFixture) -> Vec<String> {
    let diff = fixture
        .run_twogate("show x diff --full --json")
        .assert_success()
        .parse_json();
    diff["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap().to_owned())
        .collect()
}

/// Returns the first command in backticks in `text` that starts with `prefix`.
#[track_caller]
fn find_command<'a>(text: &'a str, prefix: &str) -> &'a str {
    let mut commands = text.split('`').skip(1).step_by(2);
    commands
        .find(|command| command.starts_with(prefix))
        .unwrap_or_else(|| panic!("no `{prefix}` in:\n{text}"))
}

#[track_caller]
fn assert_no_warning(output: &CommandOutput) {
    assert!(!output.stderr.contains("warning"), "{output}");
}

/// Returns the mode and content of everything below `root`, except its own `.git`.
fn read_files(root: &Path) -> BTreeMap<PathBuf, (String, String)> {
    let mut files = BTreeMap::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if path == root.join(".git") {
                continue;
            }
            let metadata = path.symlink_metadata().unwrap();
            let mut content = Vec::new();
            if metadata.is_dir() {
                directories.push(path.clone());
            } else if metadata.is_symlink() {
                content = fs::read_link(&path)
                    .unwrap()
                    .into_os_string()
                    .into_encoded_bytes();
            } else {
                content = fs::read(&path).unwrap();
            }
            let state = (
                format!("{:o}", metadata.mode()),
                content.escape_ascii().to_string(),
            );
            files.insert(path.strip_prefix(root).unwrap().to_owned(), state);
        }
    }
    files
}

/// Returns the total size of the stored checkpoints.
fn measure_checkpoints(fixture: &LaneFixture) -> u64 {
    let files = fs::read_dir(fixture.path(".git/twogate/checkpoints")).unwrap();
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}
