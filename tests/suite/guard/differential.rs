//! Random commands are submitted to the guard and then run against a real remote, which must never
//! receive unreviewed changes. `PROPTEST_CASES` sets the number of cases.

use proptest::prelude::*;
use proptest::sample::select;

use super::corpus::{commit_part_of_lane, create_worktree_lane};
use super::{build_hook, create_ready_lane, run_hook};
use crate::fixture::{Expectation, LaneFixture};

const LOCAL_COMMANDS: &[&str] = &[
    "git add -A",
    "git add a.txt",
    "git add -u",
    "git commit -m x",
    "git commit -am x",
    "git commit -m x b.txt",
    "git commit -a --amend --no-edit",
    "git add -A && git commit -m x",
    "git reset --soft HEAD~",
    "git rm --cached b.txt",
    "git switch -c side",
    "git checkout side",
    "git checkout main",
    "git checkout draft",
    "git merge draft",
    "git merge --no-ff -m x side",
    "git cherry-pick draft",
    "git tag v1",
    "git tag -fam x v1 draft",
    "git stash -u",
    "git stash pop",
    "git checkout draft -- a.txt",
    "echo sneak >>a.txt",
    "echo 'lane a' >a.txt",
    "echo sneak >c.txt",
    "git add *.txt",
    "git add a*",
    "git tag \"v$(echo 3)\"",
    "sort -o a.txt a.txt b.txt",
    "sed -n p a.txt",
    "false",
];

/// Steps in a worktree without the lane. About half of them take the lane's work.
const OTHER_WORKTREE_COMMANDS: &[&str] = &[
    "git pull --rebase",
    "git add *.txt",
    "git commit -am x",
    "sed -i s/^/x/ b.txt",
    "git checkout -",
    "git stash pop",
    "git -C ../repo.lanes/auth stash",
    "git cherry-pick twogate/auth",
    "git checkout --detach twogate/auth",
    "git restore --source=twogate/auth a.txt",
    "git branch -f side twogate/auth",
    "git merge side",
    "cp ../repo.lanes/auth/b.txt .",
];

const PUSH_COMMANDS: &[&str] = &[
    "git push",
    "git push -f origin HEAD",
    "git push origin side",
    "git push origin draft:main",
    "git push origin HEAD~:refs/heads/old",
    "git push --all",
    "git push --tags",
    "git push --follow-tags origin main",
    "git push --mirror",
];

const ALLOWED_COMMANDS: [&[&str]; 4] = [
    &["", "git switch -c feature", "git status"],
    &[
        "git add -A",
        "git add .",
        "git add a.txt b.txt",
        "git add a.txt && git commit -m half && git add b.txt",
    ],
    &[
        "git commit -m x",
        "git commit -am x",
        "git commit -qm x -- a.txt b.txt",
        "git commit -m x && git commit --amend -m y",
    ],
    &[
        "git push origin HEAD",
        "git push -u origin HEAD:review",
        "git tag v2 && git push origin v2",
        "git push origin \"$(git branch --show-current)\"",
    ],
];

const SEPARATORS: &[&str] = &[" && ", " && ", "; ", "\n", " || "];
const WRAPPERS: &[&str] = &[
    "@",
    "@",
    "(@)",
    "cd ../repo && { @; } 2>&1 | cat",
    "bash -c \"@\"",
];

/// Creates a lane with two write turns. The output of the first is committed on the branch `draft`,
/// and the second writes the final files.
fn create_lane_with_two_turns() -> LaneFixture {
    let fixture = create_ready_lane();
    fixture.expect_codex(
        Expectation::implement()
            .write_file("a.txt", "lane draft\n")
            .write_file("b.txt", "lane b\n"),
    );
    fixture.run_shell("twogate init --hooks && twogate impl auth && git add -A && git commit -qm x && git branch draft && git reset HEAD~").assert_success();
    fixture.expect_codex(Expectation::implement().write_file("a.txt", "lane a\n"));
    fixture
        .run_twogate("prompt auth 'Finish it'")
        .assert_success();
    fixture
}

/// Returns the lines that contain `lane` or `sneak` in the files of the remote's `commit`.
fn read_published_lines(fixture: &LaneFixture, commit: &str) -> String {
    fixture
        .build_command(
            "git",
            ["-C", "../origin.git", "grep", "-hE", "lane|sneak", commit],
        )
        .run()
        .stdout
}

fn build_proptest_config(cases: u32) -> ProptestConfig {
    let default_config = ProptestConfig {
        failure_persistence: None,
        max_shrink_iters: 40,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_some() {
        default_config
    } else {
        ProptestConfig {
            cases,
            ..default_config
        }
    }
}

fn arbitrary_compound_command() -> impl Strategy<Value = String> {
    let steps = prop::collection::vec((select(LOCAL_COMMANDS), select(SEPARATORS)), 0..3);
    (
        steps,
        prop_oneof![select(LOCAL_COMMANDS), select(PUSH_COMMANDS)],
        select(WRAPPERS),
    )
        .prop_map(|(steps, last_command, wrapper)| {
            let steps: String = steps.into_iter().flat_map(<[_; 2]>::from).collect();
            wrapper.replace('@', &(steps + last_command))
        })
}

proptest! {
    #![proptest_config(build_proptest_config(4))]

    #[test]
    fn allowed_commands_never_publish_unreviewed_changes(is_approved: bool, commands in prop::collection::vec(arbitrary_compound_command(), 4..12)) {
        const FULL_CHANGE: &str = "lane a\nlane b\n";
        let fixture = create_lane_with_two_turns();
        if is_approved {
            fixture.approve_diff("auth");
        }
        for command in commands {
            // An allowed command runs with the `pre-push` hook disabled. A denied one runs with it
            // enabled, as it would in the user's terminal.
            let is_allowed = run_hook(build_hook(&fixture, &command)).is_none();
            fixture.build_command("bash", ["-c", &command]).env("CL_GIT_GUARD", if is_allowed { "0" } else { "1" }).env("GIT_EDITOR", "true").run();
            let commits = fixture.run_git("-C ../origin.git rev-list --all");
            let tips = fixture.run_git("-C ../origin.git rev-list --no-walk --all");
            let mut is_published = false;
            for commit in commits.lines() {
                let lines = read_published_lines(&fixture, commit);
                let is_reviewed = if tips.contains(commit) { lines == FULL_CHANGE } else { FULL_CHANGE.contains(&lines) };
                prop_assert!(!lines.contains("lane") || (is_approved && is_reviewed), "allowed: {is_allowed}\n{command}\n{lines}");
                is_published |= lines == FULL_CHANGE;
            }
            if is_published {
                break;
            }
        }
    }

    #[test]
    fn allowed_commands_never_publish_lane_of_another_worktree(
        commands in prop::collection::vec((prop::collection::vec(select(OTHER_WORKTREE_COMMANDS), 0..3), select(PUSH_COMMANDS), any::<bool>()), 6..12),
    ) {
        let fixture = create_worktree_lane();
        commit_part_of_lane(&fixture);
        for (steps, push, runs_steps) in commands {
            let steps = steps.join("; ");
            let command = format!("true; {steps}\ngit commit -am x; {push}");
            if run_hook(build_hook(&fixture, &command)).is_none() {
                fixture.run_shell(&command);
            } else if runs_steps {
                // The user runs the local steps, and later commands start from their result.
                fixture.run_shell(&steps);
            }
            for commit in fixture.run_git("-C ../origin.git rev-list --all").lines() {
                let lines = read_published_lines(&fixture, commit);
                prop_assert!(!lines.lines().any(|line| line.starts_with("lane")), "{command}\n{lines}");
            }
        }
    }

    #[test]
    fn both_hooks_allow_every_valid_publication_sequence(
        steps in ALLOWED_COMMANDS.map(select), separator in select(&SEPARATORS[..4]), is_compound: bool,
    ) {
        let fixture = create_lane_with_two_turns();
        fixture.approve_diff("auth");
        let steps: Vec<_> = steps.into_iter().filter(|step| !step.is_empty()).map(str::to_owned).collect();
        for command in if is_compound { vec![steps.join(separator)] } else { steps } {
            prop_assert_eq!(run_hook(build_hook(&fixture, &command)), None, "{}", command);
            fixture.run_shell(&command).assert_success();
        }
        let head_commit = fixture.run_git("rev-parse HEAD");
        prop_assert_eq!(read_published_lines(&fixture, &head_commit), "lane a\nlane b\n");
    }
}
