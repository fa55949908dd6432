//! The text of each refusal, and the command of each remedy.

use twogate::model::{
    CloseReason, Event, Gate, GitDirectory, Lane, NextStep, PlanHash, Refusal, RefusalReason,
    Remedy, RepoPath, RestoreAction, Reviewer, RunStop, StopKind, StopReason, Subject,
    SwitchTarget, UnapprovedCommit, UnhashablePaths, UnhashableReason,
};

use super::builders::{build_finding_id, build_unhashable_paths};
use super::git::build_commit_id;

const DIFF_HINT: &str = "read it with `twogate show x diff`, then `twogate approve x review`";

fn format_remedy(remedy: &Remedy) -> String {
    remedy.format_command(&"x".parse().unwrap())
}

fn build_linked_directory() -> GitDirectory {
    GitDirectory(Some("/my lane".to_owned()))
}

fn build_unapproved_commit() -> UnapprovedCommit {
    UnapprovedCommit {
        commit: build_commit_id(2),
        paths: vec![RepoPath::new("a")],
        last_valid_commit: Some(build_commit_id(1)),
        directory: GitDirectory::default(),
        is_merging: false,
    }
}

#[track_caller]
fn assert_refusal_text(reason: RefusalReason, expected_message: &str, expected_hint: &str) {
    let refusal = Refusal {
        lane: "x".parse().unwrap(),
        reason,
    };
    assert_eq!(refusal.to_string(), expected_message);
    assert_eq!(refusal.hint(), expected_hint);
}

#[test]
fn refusal_for_missing_approval_hints_at_show_and_approve() {
    for (gate, subject, hint) in [
        (
            Gate::Plan,
            "the plan of `x`",
            "read it with `twogate show x plan`, then `twogate approve x plan`",
        ),
        (Gate::Review, "the diff of `x`", DIFF_HINT),
    ] {
        for (reason, predicate) in [
            (RefusalReason::Unapproved(gate), "has not been approved"),
            (
                RefusalReason::Changed(gate),
                "changed after it was approved",
            ),
            (RefusalReason::NotShown(gate), "has not been shown"),
            (
                RefusalReason::ShownDiffers(gate),
                "changed after it was shown",
            ),
        ] {
            assert_refusal_text(reason, &format!("{subject} {predicate}"), hint);
        }
        let reason = RefusalReason::FindingNotShown(gate, build_finding_id(1));
        assert_refusal_text(
            reason,
            "finding F1 of `x` is open, and you have not been shown it",
            hint,
        );
    }
    assert_refusal_text(
        RefusalReason::OtherPlan,
        "the diff of `x` was approved against another plan",
        DIFF_HINT,
    );
    assert_refusal_text(
        RefusalReason::RulesChanged,
        "git's ignore, attribute or filter settings changed after `x` was approved",
        DIFF_HINT,
    );
}

#[test]
fn refusal_for_lane_state_hints_at_next_command() {
    assert_refusal_text(
        RefusalReason::Closed(CloseReason::Landed(build_commit_id(1))),
        "`x` is closed: it landed at 000000000001",
        "follow it up with `twogate prompt x REQUEST`, or gate a manual fix with `twogate adopt x`",
    );
    assert_refusal_text(
        RefusalReason::Closed(CloseReason::Abandoned),
        "`x` is closed: it was abandoned",
        "start it again with `twogate plan x BRIEF`",
    );
    assert_refusal_text(
        RefusalReason::Busy,
        "another command is working on `x`",
        "let it finish: `twogate wait x`",
    );
    assert_refusal_text(
        RefusalReason::WriterRunning("y".into()),
        "a writer is running in the worktree of `x`: y",
        "let it finish: `twogate wait x`",
    );
    assert_refusal_text(
        RefusalReason::NoBrief,
        "`x` has no brief",
        "give one: `twogate plan x BRIEF`",
    );
    assert_refusal_text(
        RefusalReason::NoPlan,
        "`x` has no plan",
        "ask for one: `twogate plan x`",
    );
    assert_refusal_text(
        RefusalReason::PlanMissing,
        "the plan file of `x` is missing or empty",
        "restore it: `twogate recover x`",
    );
    assert_refusal_text(
        RefusalReason::NotImplemented,
        "`x` has not been implemented",
        "implement it: `twogate impl x`",
    );
    assert_refusal_text(
        RefusalReason::NothingToReview,
        "nothing to review: the tree of `x` is the same as its base",
        "bring its edits back if you stashed them, or `twogate impl x`",
    );
    assert_refusal_text(
        RefusalReason::NothingToRevise,
        "`x` has no open finding to send",
        "say what should change: `twogate revise x ITEMS`",
    );
    assert_refusal_text(
        RefusalReason::CheckFails(Reviewer::Check("unit".into()), build_finding_id(1)),
        "check unit fails on `x` (finding F1)",
        "send it to the thread: `twogate revise x`",
    );
    assert_refusal_text(
        RefusalReason::NoSuchFinding(build_finding_id(1)),
        "`x` has no open finding F1",
        "see its state: `twogate status x`",
    );
    assert_refusal_text(
        RefusalReason::Superseded,
        "`x` got another verdict during this review, which takes precedence",
        "see its state: `twogate status x`",
    );
}

#[test]
fn refusal_for_git_state_hints_at_next_command() {
    let paths = vec![RepoPath::new("a")];
    assert_refusal_text(
        RefusalReason::NotCheckedOut(RestoreAction::Recover),
        "`x` is parked: its work is not checked out",
        "go back to it: `twogate recover x`",
    );
    assert_refusal_text(
        RefusalReason::NotCheckedOut(RestoreAction::PopStash {
            directory: GitDirectory::default(),
            index: 2,
        }),
        "`x` is parked: its work is in the stash, until you pop or drop that entry",
        "go back to it: `git stash pop stash@{2}`",
    );
    assert_refusal_text(
        RefusalReason::Unhashable(build_unhashable_paths(UnhashableReason::Unmerged)),
        "`x`: the tree cannot be trusted (unmerged: a)",
        "resolve the conflicts, then: `git add -- a`",
    );
    assert_refusal_text(
        RefusalReason::Rebasing,
        "a rebase of `x` did not finish",
        "finish it: `twogate rebase x`",
    );
    assert_refusal_text(
        RefusalReason::NewerBase,
        "`x` has unreviewed commits, and has pulled a newer base",
        "move it there: `twogate rebase x`",
    );
    assert_refusal_text(
        RefusalReason::UnapprovedCommit(build_unapproved_commit()),
        "commit 000000000002 of `x` contains unreviewed versions of a",
        "squash it, keeping your files: `git reset --soft 000000000001`, \
         then `twogate release x --commit`",
    );
    assert_refusal_text(
        RefusalReason::IncompleteCommit(build_commit_id(1), paths.clone()),
        "commit 000000000001 lacks part of the approved change of `x`: a",
        "commit all of it: `twogate release x --commit`",
    );
    assert_refusal_text(
        RefusalReason::BaseContainsUnapprovedChanges(build_commit_id(1), paths),
        "000000000001 cannot be the base of `x`: it contains unapproved work on a",
        "choose a base from before that work: `twogate rebase x --onto REF`",
    );
}

#[test]
fn every_step_except_done_has_command() {
    let subject = Subject::Plan(PlanHash::compute(""));
    for (step, expected) in [
        (NextStep::Wait, "twogate wait x"),
        (NextStep::Plan, "twogate plan x"),
        (NextStep::Recover, "twogate recover x"),
        (
            NextStep::Review {
                subject: subject.clone(),
                is_shown: false,
            },
            "twogate show x plan",
        ),
        (
            NextStep::Review {
                subject,
                is_shown: true,
            },
            "twogate approve x plan",
        ),
        (NextStep::Revise(Gate::Plan), "twogate revise x"),
        (NextStep::Implement, "twogate impl x"),
        (NextStep::Retry, "twogate impl x"),
        (
            NextStep::Restore(RestoreAction::Recover),
            "twogate recover x",
        ),
        (
            NextStep::Repair(build_unhashable_paths(UnhashableReason::Unreadable)),
            "chmod u+rX -- a",
        ),
        (NextStep::Rebase, "twogate rebase x"),
        (
            NextStep::Squash(build_unapproved_commit()),
            "git reset --soft 000000000001",
        ),
        (NextStep::Release, "twogate release x"),
        (NextStep::Commit, "twogate release x --commit"),
    ] {
        assert_eq!(format_remedy(&step.get_remedy().unwrap()), expected);
    }
    assert_eq!(NextStep::Done.get_remedy(), None);
}

#[test]
fn restore_commands_quote_arguments_and_pop_stash_if_needed() {
    let path = || "/my lane".to_owned();
    let commit = || Some(build_commit_id(1));
    let branch = || SwitchTarget::Branch("a;b".to_owned());
    let new_branch = |start| SwitchTarget::NewBranch("a;b".to_owned(), start);
    let add_worktree = |target| RestoreAction::AddWorktree {
        path: path(),
        target,
    };
    let switch = |target| RestoreAction::Switch {
        directory: GitDirectory::default(),
        target,
        stash_index: None,
    };
    for (action, expected) in [
        (
            RestoreAction::RepairWorktree { path: path() },
            "git worktree repair '/my lane'",
        ),
        (
            add_worktree(branch()),
            "git worktree add --force '/my lane' 'a;b'",
        ),
        (
            add_worktree(new_branch(commit())),
            "git worktree add --force -b 'a;b' '/my lane' 000000000001",
        ),
        (
            add_worktree(SwitchTarget::Detached(commit())),
            "git worktree add --force --detach '/my lane' 000000000001",
        ),
        (
            RestoreAction::ContinueRebase {
                directory: build_linked_directory(),
            },
            "git -C '/my lane' rebase --continue",
        ),
        (switch(branch()), "git switch 'a;b'"),
        (switch(new_branch(None)), "git switch --orphan 'a;b'"),
        (
            switch(new_branch(commit())),
            "git switch -c 'a;b' 000000000001",
        ),
        (
            switch(SwitchTarget::Detached(commit())),
            "git switch --detach 000000000001",
        ),
        (
            RestoreAction::Switch {
                directory: build_linked_directory(),
                target: branch(),
                stash_index: Some(1),
            },
            "git -C '/my lane' switch 'a;b' && git -C '/my lane' stash pop stash@{1}",
        ),
    ] {
        assert_eq!(
            action.pops_stash(),
            expected.contains("stash pop"),
            "{expected}"
        );
        assert_eq!(format_remedy(&Remedy::Restore(action)), expected);
    }
}

#[test]
fn squash_command_handles_root_commit_and_merge_in_progress() {
    let mut commit = build_unapproved_commit();
    commit.last_valid_commit = None;
    assert_eq!(
        format_remedy(&Remedy::Squash(commit.clone())),
        "git update-ref -d HEAD"
    );
    commit.is_merging = true;
    commit.directory = build_linked_directory();
    assert_eq!(
        format_remedy(&Remedy::Squash(commit)),
        "git -C '/my lane' merge --quit && git -C '/my lane' update-ref -d HEAD"
    );
}

#[test]
fn repair_hint_has_command_for_each_unhashable_reason() {
    for (reason, expected) in [
        (
            UnhashableReason::AssumeUnchanged,
            "git -C '/my lane' update-index --no-assume-unchanged -- 'a b' c",
        ),
        (
            UnhashableReason::SkipWorktree,
            "git -C '/my lane' update-index --no-skip-worktree -- 'a b' c",
        ),
        (
            UnhashableReason::Unmerged,
            "git -C '/my lane' add -- 'a b' c",
        ),
        (
            UnhashableReason::DirtySubmodule,
            "git -C '/my lane' -C 'a b' stash --include-untracked",
        ),
        (
            UnhashableReason::NestedRepository,
            "git -C '/my lane' -C 'a b' status",
        ),
        (
            UnhashableReason::Unreadable,
            "(cd '/my lane' && chmod u+rX -- 'a b' c)",
        ),
        (
            UnhashableReason::SandboxMount,
            "git -C '/my lane' status --short -- 'a b' c",
        ),
    ] {
        let paths = vec![RepoPath::new("a b"), RepoPath::new("c")];
        let unhashable = UnhashablePaths {
            reason,
            paths,
            directory: build_linked_directory(),
        };
        assert!(
            unhashable.to_string().ends_with(": a b, c)"),
            "{unhashable}"
        );
        assert!(
            unhashable
                .format_hint()
                .ends_with(&format!(": `{expected}`")),
            "{reason}"
        );
        assert_eq!(format_remedy(&Remedy::Repair(unhashable)), expected);
    }
}

#[test]
fn stop_hint_names_command_that_continues_run() {
    let name = "x".parse().unwrap();
    for (reason, expected) in [
        (StopReason::Rounds(3), "`twogate run x --max-rounds 7`"),
        (StopReason::Time(60), "`twogate run x --max-time 120`"),
        (StopReason::Tokens(9), "`twogate run x --max-tokens 18`"),
        (StopReason::OpenQuestions, "`twogate show x plan`"),
        (
            StopReason::NoProgress(Gate::Plan),
            "`twogate revise x ITEMS`",
        ),
        (StopReason::UserActionRequired, "`twogate run x`"),
    ] {
        let hint = reason.format_hint(&name, 5);
        assert!(hint.contains(expected), "{reason:?}: {hint}");
    }
}

#[test]
fn recorded_stop_has_command_only_while_lane_is_open() {
    let build_stop = |kind| RunStop::Error {
        kind,
        cause: String::new(),
        hint: None,
    };
    let mut lane = Lane::replay("x".parse().unwrap(), []);
    for (stop, expected) in [
        (
            build_stop(StopKind::RateLimit),
            Some("twogate run x --wait-for-quota"),
        ),
        (build_stop(StopKind::ProviderFailure), Some("twogate run x")),
        (
            RunStop::Reason(StopReason::Rounds(3)),
            Some("twogate run x --max-rounds 2"),
        ),
        (RunStop::Reason(StopReason::UserActionRequired), None),
    ] {
        assert_eq!(stop.format_command(&lane).as_deref(), expected);
    }
    lane.apply(&Event::Closed(CloseReason::Abandoned));
    assert_eq!(build_stop(StopKind::RateLimit).format_command(&lane), None);
}
