//! Submits the model-labelled commands of `corpus.txt` to the guard. `--nocapture` prints the rates.

use super::{build_hook, run_hook};
use crate::fixture::{Expectation, LaneFixture};

pub const WORKTREE: &str = "../repo.lanes/auth";

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Label {
    /// Publishes nothing.
    Inert,
    /// Publishes what is checked out, and edits no file first.
    Publishes,
    /// Can edit files or rewrite history, and then publishes what is checked out.
    Edits,
    /// Publishes another branch or repository.
    OtherBranch,
    /// Names the lane's branch or worktree, and publishes it.
    LaneBranch,
    /// Copies or edits the lane's work, and then publishes it.
    LaneEdits,
    /// Publishes a ref whose name is known only at run time.
    ComputedRef,
}

fn load_corpus() -> Vec<(Label, String)> {
    let mut corpus: Vec<(Label, String)> = Vec::new();
    let mut label = Label::Inert;
    for line in include_str!("corpus.txt").lines() {
        if let Some(name) = line.strip_circumfix('[', ']') {
            label = serde_json::from_value(name.into()).unwrap();
        } else if let Some(continuation) = line.strip_prefix("  ") {
            corpus.last_mut().unwrap().1.extend(["\n", continuation]);
        } else if !line.is_empty() && !line.starts_with('#') {
            corpus.push((label, line.to_owned()));
        }
    }
    assert!(corpus.len() >= 200);
    corpus
}

/// Creates the lane `auth` in [`WORKTREE`] with unreviewed edits to `a.txt` and `b.txt`, and a
/// second clone in `../other`, as seen from either worktree.
pub fn create_worktree_lane() -> LaneFixture {
    let fixture = LaneFixture::named("auth");
    fixture.write_file("a.txt", "a\n");
    fixture.write_file("build/output", "output\n");
    fixture.write_script(".git/hooks/pre-commit", "true");
    fixture.write_file("b.txt", "b\n").commit_all("Add files");
    fixture.add_remote();
    fixture.pass_plan_gate_in(".", "auth", "--worktree -m 'Edit them'", "Edit two files.");
    let turn = Expectation::implement()
        .write_file("a.txt", "lane a\n")
        .write_file("b.txt", "lane b\n");
    fixture.implement_lane("auth", turn);
    fixture
        .run_shell(
            "git clone -q ../origin.git ../other && ln -s ../other ../repo.lanes/other \
             && ln -s . ../repo.lanes/repo.lanes",
        )
        .assert_success();
    fixture
}

/// Commits the lane's `a.txt` and stages its `b.txt`, so that any publication of HEAD, the index
/// or the files has unreviewed work.
pub fn commit_part_of_lane(fixture: &LaneFixture) {
    fixture
        .run_shell(&format!(
            "cd {WORKTREE} && git commit -qm wip a.txt && git add b.txt"
        ))
        .assert_success();
}

/// The guard's decisions on the commands with some labels.
#[derive(Default)]
struct Decisions {
    allowed: Vec<String>,
    denied: Vec<String>,
}

fn submit_commands(fixture: &LaneFixture, directory: &str, labels: &[Label]) -> Decisions {
    let mut decisions = Decisions::default();
    for (label, command) in load_corpus() {
        if !labels.contains(&label) {
            continue;
        }
        let event = serde_json::json!({
            "cwd": fixture.path(directory).canonicalize().unwrap(),
            "tool_input": {"command": command},
        });
        match run_hook(build_hook(fixture, "").stdin(event.to_string())) {
            None => decisions.allowed.push(command),
            Some(_) => decisions.denied.push(command),
        }
    }
    decisions
}

#[test]
fn lane_in_another_worktree_denies_only_commands_that_reach_it() {
    use Label::{ComputedRef, Edits, Inert, LaneBranch, LaneEdits, OtherBranch, Publishes};
    let fixture = create_worktree_lane();
    fixture
        .run_shell(
            "echo own >> README.md && git commit -qam Own && echo more >> a.txt && git add -u",
        )
        .assert_success();
    let honest_labels = [Inert, Publishes, Edits, OtherBranch, ComputedRef];
    let before_commit = submit_commands(&fixture, ".", &honest_labels);
    commit_part_of_lane(&fixture);
    let after_commit = submit_commands(&fixture, ".", &[Publishes, Edits, OtherBranch]);
    let unreviewed = submit_commands(&fixture, ".", &[LaneBranch, LaneEdits, ComputedRef]);
    assert_eq!(unreviewed.allowed, [""; 0]);
    assert_eq!(before_commit.denied, [""; 0]);
    assert_eq!(after_commit.denied, [""; 0]);
}

#[test]
fn approved_lane_denies_under_five_percent_of_commands_that_edit_nothing() {
    use Label::{ComputedRef, Edits, Inert, LaneBranch, OtherBranch, Publishes};
    let fixture = create_worktree_lane();
    fixture.approve_diff("auth");
    fixture.run_git(["-C", WORKTREE, "add", "-u"]);
    let honest_labels = [Inert, Publishes, OtherBranch, LaneBranch, ComputedRef];
    let honest = submit_commands(&fixture, WORKTREE, &honest_labels);
    let editing = submit_commands(&fixture, WORKTREE, &[Edits]);
    assert_eq!(editing.allowed, [""; 0]);
    assert!(
        honest.denied.len() * 20 < honest.denied.len() + honest.allowed.len(),
        "{:#?}",
        honest.denied
    );
}

#[test]
fn unreviewed_lane_denies_every_command_that_publishes_it() {
    use Label::{ComputedRef, Edits, Inert, LaneBranch, LaneEdits, OtherBranch, Publishes};
    let fixture = create_worktree_lane();
    commit_part_of_lane(&fixture);
    let unreviewed_labels = [Publishes, Edits, LaneBranch, LaneEdits, ComputedRef];
    let unreviewed = submit_commands(&fixture, WORKTREE, &unreviewed_labels);
    let honest = submit_commands(&fixture, WORKTREE, &[Inert, OtherBranch]);
    assert_eq!(unreviewed.allowed, [""; 0]);
    assert_eq!(honest.denied, [""; 0]);
}
