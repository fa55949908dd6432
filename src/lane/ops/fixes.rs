//! Runs the repository's fix commands, such as formatters, after a writing turn.

use crate::check::{self, ReviewedTree};
use crate::config::{Check, Settings};
use crate::lane::context::LaneContext;
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::session::LaneSession;
use crate::lane::turn::TurnLock;
use crate::lane::turn_changes::store_untracked_state;
use crate::model::{Event, FixStart, TreeId, Work};
use crate::{Error, Result};

/// Runs the fixes that a killed command left, unless another command is working on the lane.
pub(super) fn resume_fixes(lanes: &LaneContext, view: &LaneView, command: &str) -> Result<()> {
    let is_idle = !view.observation.is_busy && view.observation.writer.is_none();
    if is_idle && view.work().is_some_and(Work::are_fixes_due) {
        run_fixes(LaneSession::open(lanes, view.name(), command)?)?;
    }
    Ok(())
}

/// Runs the fixes if they are due. A failure is only a warning, since the checks judge the tree.
pub(super) fn run_fixes(session: LaneSession<'_, WriteLock>) -> Result<LaneSession<'_, WriteLock>> {
    let Some(work) = session.work().filter(|work| work.are_fixes_due()) else {
        return Ok(session);
    };
    // The lane's next step repairs the worktree, and the fixes stay due.
    let Ok(state) = session.lane().get_tree_state(&session.observation) else {
        return Ok(session);
    };
    let mut failed = Vec::new();
    // A formatter must not create a diff where the writer left none.
    if state.tree != work.base.tree {
        let settings = session.load_settings()?;
        let manual_change = session.repo.diff_trees(&work.tree, &state.tree)?;
        session.append([Event::FixesStarted(FixStart {
            tree: state.tree.clone(),
            manual_edits: manual_change.0.into_keys().collect(),
            untracked_state: store_untracked_state(&session, &session.excluded_paths)?,
        })])?;
        for fix in &settings.fixes {
            if let Some(failure) = run_fix(&session, &settings, fix, work, &state.tree)? {
                session.lanes.warn(failure);
                failed.push(fix.name.clone());
            }
        }
    }
    session.append([Event::FixesFinished { failed }])?;
    session.refresh()
}

/// Returns a description of the failure, if `fix` fails or cannot start.
fn run_fix(
    session: &LaneSession<WriteLock>,
    settings: &Settings,
    fix: &Check,
    work: &Work,
    tree: &TreeId,
) -> Result<Option<String>> {
    let lanes = session.lanes;
    lanes.report_phase(format!("{}: running fix {}", session.name(), fix.name));
    let reviewed = ReviewedTree {
        base: &work.base.tree,
        tree,
        excluded: &session.excluded_paths,
    };
    // Like a writer, it inherits the worktree's lock, so that no tree is hashed while it runs.
    let options = session.locks.build_process_options(Some(fix.timeout));
    let repo = &session.repo;
    match check::run_fix(&lanes.context, repo, fix, settings, reviewed, &options) {
        Ok(run) if run.passed => Ok(None),
        Ok(run) => {
            let text = format!(
                "the fix {} failed, which blocks nothing: {}\n{}",
                fix.name, run.status, run.output_tail
            );
            Ok(Some(text.trim_end().to_owned()))
        }
        Err(error @ (Error::Input { .. } | Error::Provider(_))) => Ok(Some(format!(
            "{error}; the lane continues without that fix"
        ))),
        Err(error) => Err(error),
    }
}
