//! Runs the repository's checks as part of gate 2.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::check::{self, CheckOutcome, ReviewedTree};
use crate::config::{Check, Settings};
use crate::lane::conflicts::describe_remaining_markers;
use crate::lane::locks::{HoldsLaneLock, HoldsTreeLock};
use crate::lane::session::LaneSession;
use crate::model::{
    ConflictState, DiffKey, Event, Lane, MARKER_CHECK_NAME, RepoPath, TreeId, command,
};
use crate::sys::process::ProcessOptions;
use crate::{Error, Result};

fn list_check_names<'a>(lane: &Lane, settings: &'a Settings) -> Vec<&'a str> {
    let mut names: Vec<_> = settings.checks.iter().map(|check| &*check.name).collect();
    if get_conflicts(lane).is_some() {
        names.push(MARKER_CHECK_NAME);
    }
    names
}

/// Returns `None` unless a rebase has written conflict markers in the worktree of `lane`.
fn get_conflicts(lane: &Lane) -> Option<&ConflictState> {
    let conflicts = &lane.work.as_ref()?.conflicts;
    (!conflicts.marker_labels.is_empty()).then_some(conflicts)
}

/// Whether [`run_checks`] has anything to do.
pub(super) fn are_checks_due(lane: &Lane, settings: &Settings, diff: &DiffKey) -> bool {
    command::are_checks_due(lane, &list_check_names(lane, settings), diff)
}

/// Runs each check that has not passed on the current diff, and records its result.
///
/// A failed check runs again each time, because the cause may be outside the tree and fixed by now.
pub(super) fn run_checks<'a, L: HoldsLaneLock + HoldsTreeLock>(
    session: LaneSession<'a, L>,
    settings: &Settings,
) -> Result<LaneSession<'a, L>> {
    let mut diff = session.lane().get_diff_key(&session.observation)?;
    if !are_checks_due(session.lane(), settings, &diff) {
        return Ok(session);
    }
    let check_names = list_check_names(session.lane(), settings);
    let mut events = command::decide_removed_checks(session.lane(), &check_names);
    if let Some(conflicts) = get_conflicts(session.lane())
        && !session.lane().is_checked(MARKER_CHECK_NAME, &diff)
    {
        events.push(Event::CheckCompleted {
            name: MARKER_CHECK_NAME.to_owned(),
            definition: None,
            failure: describe_remaining_markers(&session.repo, conflicts, &diff)?,
            diff: diff.clone(),
            duration_ms: 0,
        });
    }
    let mut lane = session.append(events)?.lane;
    if get_conflicts(&lane).is_some() && !lane.is_checked(MARKER_CHECK_NAME, &diff) {
        return session.refresh_journal();
    }
    let mut rewrite_count = 0;
    let mut remaining_checks = settings.checks.iter();
    while let Some(check) = remaining_checks.find(|check| !lane.is_checked(&check.name, &diff)) {
        let outcome = run_check(
            &session,
            settings,
            check,
            &diff.tree,
            &session.excluded_paths,
        )?;
        let failure = describe_failure(check, &outcome);
        let modified_tree = outcome
            .modification
            .and_then(|modification| modification.tree);
        let is_tree_modified = modified_tree.is_some();
        // The rejection is for the tree that the next turn will find.
        diff.tree = modified_tree.unwrap_or(diff.tree);
        let event = Event::CheckCompleted {
            name: check.name.clone(),
            definition: Some(check.compute_definition_hash()),
            diff: diff.clone(),
            failure,
            duration_ms: outcome.duration_ms,
        };
        lane = session.append([event])?.lane;
        let is_waived_failure = lane.list_waived_failures(&diff).contains(&check.name);
        if is_waived_failure {
            session
                .lanes
                .warn(format!("the check {} fails, and is waived", check.name));
        }
        if !is_tree_modified {
            continue;
        }
        if !is_waived_failure {
            break;
        }
        // The gate continues, so every other check must run on the tree that this one left.
        rewrite_count += 1;
        if rewrite_count > settings.checks.len() {
            return Err(Error::input(
                format!(
                    "the waived check {} and another keep changing the tree",
                    check.name
                ),
                "add the files that they write to .gitignore, then run the command again",
            ));
        }
        remaining_checks = settings.checks.iter();
    }
    session.refresh()
}

/// Runs `check` on the worktree, which has `tree` and the untracked `excluded_paths`.
pub(in crate::lane) fn run_check(
    session: &LaneSession<impl HoldsLaneLock + HoldsTreeLock>,
    settings: &Settings,
    check: &Check,
    tree: &TreeId,
    excluded_paths: &BTreeSet<RepoPath>,
) -> Result<CheckOutcome> {
    let name = session.name();
    session
        .lanes
        .report_phase(format!("{name}: running check {}", check.name));
    let tag = session.locks.get_process_tag().clone();
    let options = ProcessOptions {
        tag,
        ..ProcessOptions::new(Duration::MAX)
    };
    // A file that git ignored before a turn changed the rules counts as an installed dependency.
    let excluded = match session.work() {
        Some(work) => &(excluded_paths - &work.side_effects.unignored_paths),
        None => excluded_paths,
    };
    let reviewed = ReviewedTree {
        base: &session.get_base()?.tree,
        tree,
        excluded,
    };
    let context = &session.lanes.context;
    match check::run_check(
        context,
        &session.repo,
        check,
        settings,
        reviewed,
        excluded_paths,
        &options,
    ) {
        Err(Error::Input { cause, hint }) if session.work().is_some() => Err(Error::input(
            cause,
            format!(
                "{hint}; or commit a corrected twogate.toml, then `twogate rebase {name} --onto HEAD`"
            ),
        )),
        result => result,
    }
}

/// Returns the text of the finding for a failed `outcome` of `check`.
pub(in crate::lane) fn describe_failure(check: &Check, outcome: &CheckOutcome) -> Option<String> {
    let failure = outcome.failure.as_ref()?;
    let text = format!(
        "`{}` failed: {}\n{}",
        check.run, failure.summary, failure.output_tail
    );
    Some(text.trim_end().to_owned())
}
