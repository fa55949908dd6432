//! `rebase`: moves a lane to a new base. An approval transfers only to the identical change, and
//! only after the checks pass on that base.

mod apply;
mod conflict;
mod plan;

use std::collections::BTreeSet;

use serde::Serialize;

use self::apply::apply_rebase;
use self::conflict::apply_policy;
pub(in crate::lane) use self::conflict::{ConflictPolicy, StoppedRebase};
pub(in crate::lane) use self::plan::find_untracked_collisions;
use self::plan::{RebaseInput, plan_rebase};
use super::checks::run_checks;
use super::status::{Status, build_status};
use super::write::{WriteResult, write};
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::options::Options;
use crate::lane::session::LaneSession;
use crate::model::command::{decide_approval_transfer, decide_rebased};
use crate::model::{
    CloseReason, Event, LaneName, Observation, Phase, Rebase, RefusalReason, RepoPath, TreeState,
    Work, WorktreeState,
};
use crate::{Error, Result};

/// What a rebase did.
#[derive(Debug, Clone, Serialize)]
pub struct RebaseResult {
    /// Whether the base moved, or finished moving.
    #[serde(rename = "moved")]
    pub has_moved: bool,
    /// Paths that the lane and the new base both changed. They merged cleanly, and need a review.
    #[serde(rename = "overlap")]
    pub overlapping_paths: BTreeSet<RepoPath>,
    /// The writer's turn, if it resolved conflicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Box<WriteResult>>,
    /// The lane's status afterwards, which says whether its approval was transferred.
    pub status: Status,
}

/// Moves the lane's base to `onto`: by default to what HEAD has pulled, or else to the lane's
/// target branch. If HEAD lacks the new base, the branch moves there and the change is uncommitted.
///
/// A lane that has landed on its own branch is reopened if the new base lacks its change.
pub(in crate::lane) fn rebase(
    lanes: &LaneContext,
    name: &LaneName,
    onto: Option<&str>,
) -> Result<RebaseResult> {
    let session = LaneSession::<WriteLock>::open(lanes, name, "rebase")?;
    if onto.is_some() || !is_unfinished(&session) {
        return rebase_locked(session, onto);
    }
    let session = transfer_approval(resume_rebase(session)?)?.refresh()?;
    Ok(RebaseResult {
        has_moved: true,
        ..rebase_locked(session, None)?
    })
}

/// Like [`rebase`], and has the writer resolve any conflicts. The result then needs a review.
///
/// After a failure or a kill, the lane's next step is that turn, which this also resumes.
pub(in crate::lane) fn resolve(
    lanes: &LaneContext,
    name: &LaneName,
    onto: Option<&str>,
    options: &Options,
) -> Result<RebaseResult> {
    let session = LaneSession::<WriteLock>::open(lanes, name, "rebase")?;
    let is_resumed = is_unfinished(&session);
    let mut session = resume_rebase(session)?;
    let mut resolution = None;
    // The conflicts of an earlier merge come first, so that markers are never merged again.
    if needs_resolution(&session) {
        resolution = Some(write(session, Phase::Revise, None, options)?);
        session = LaneSession::open(lanes, name, "rebase")?;
    }
    let (session, has_moved) =
        try_rebase(session, onto, ConflictPolicy::Merge)?.map_err(|stopped| stopped.error)?;
    let mut result = build_result(&session, has_moved || is_resumed || resolution.is_some())?;
    if needs_resolution(&session) {
        let turn = resolution.insert(write(session, Phase::Revise, None, options)?);
        result.status = turn.status.clone();
    }
    result.resolution = resolution.map(Box::new);
    Ok(result)
}

/// Whether the worktree has conflicts that no completed turn has received.
pub(in crate::lane) fn needs_resolution(view: &LaneView) -> bool {
    view.work().is_some_and(|work| work.conflicts.needs_turn)
}

/// Like [`rebase`], except that without `onto`, it selects no other base after it has finished an
/// interrupted rebase.
pub(in crate::lane) fn rebase_locked(
    session: LaneSession<'_, WriteLock>,
    onto: Option<&str>,
) -> Result<RebaseResult> {
    let (session, has_moved) =
        try_rebase(session, onto, ConflictPolicy::Stop)?.map_err(|stopped| stopped.error)?;
    build_result(&session, has_moved)
}

/// Returns the session after the rebase, and whether the base moved.
pub(in crate::lane) fn try_rebase<'a>(
    session: LaneSession<'a, WriteLock>,
    onto: Option<&str>,
    policy: ConflictPolicy,
) -> Result<Result<(LaneSession<'a, WriteLock>, bool), StoppedRebase>> {
    let mut has_moved = is_unfinished(&session);
    let mut session = resume_rebase(session)?;
    if onto.is_some() || !has_moved || policy == ConflictPolicy::Merge {
        match move_base(session.lanes, &session, onto, policy)? {
            Ok(true) => {
                session = session.refresh()?;
                has_moved = true;
            }
            Ok(false) => {}
            Err(stopped) => return Ok(Err(stopped)),
        }
    }
    Ok(Ok((transfer_approval(session)?, has_moved)))
}

fn build_result(session: &LaneSession<'_, WriteLock>, has_moved: bool) -> Result<RebaseResult> {
    Ok(RebaseResult {
        has_moved,
        overlapping_paths: session
            .work()
            .map_or_default(|work| work.overlapping_paths.clone()),
        resolution: None,
        status: build_status(session.lanes, session)?,
    })
}

/// Whether an earlier rebase was interrupted, and can be finished now.
fn is_unfinished(view: &LaneView) -> bool {
    let lane = view.lane();
    let has_started = lane.work.as_ref().is_some_and(|work| work.rebase.is_some());
    lane.has_pending_approval(&view.observation)
        || (has_started && !view.observation.worktree.is_not_checked_out())
}

/// Finishes an interrupted update of the worktree, if there is one.
fn resume_rebase(session: LaneSession<'_, WriteLock>) -> Result<LaneSession<'_, WriteLock>> {
    let work = get_movable_work(&session)?;
    match &work.rebase {
        Some(rebase) if is_unfinished(&session) => {
            apply_rebase(session.lanes, &session, work, rebase, &work.excluded_paths)?;
            record_rebase(session.lanes, &session, work, rebase)?;
        }
        _ => return Ok(session),
    }
    session.refresh()
}

/// Plans, applies and records a rebase. Returns `false` if the base has no need to move.
fn move_base(
    lanes: &LaneContext,
    view: &LaneView,
    onto: Option<&str>,
    policy: ConflictPolicy,
) -> Result<Result<bool, StoppedRebase>> {
    let lane = view.lane();
    let work = get_movable_work(view)?;
    let new_exclusions = list_new_exclusions(view, work)?;
    let excluded_paths = &work.excluded_paths | &new_exclusions;
    let input = read_rebase_input(view, work, &excluded_paths)?;
    let Some(plan) = plan_rebase(lanes, &input, onto)? else {
        return match &lane.close_reason {
            Some(reason) => Ok(lane.refuse(RefusalReason::Closed(reason.clone()))?),
            None => Ok(Ok(false)),
        };
    };
    let mut conflicts = None;
    if let Some(planned) = &plan.conflicts {
        match apply_policy(view, planned, &plan.rebase.onto, onto, policy)? {
            Ok(merged) => conflicts = Some(Event::ConflictsMerged(merged)),
            Err(stopped) => return Ok(Err(stopped)),
        }
    }
    let exclusions = new_exclusions
        .into_iter()
        .map(|path| Event::PathExcluded { path });
    let start = plan
        .moves_head
        .then(|| Event::RebaseStarted(plan.rebase.clone()));
    lanes.append(view.name(), exclusions.chain(conflicts).chain(start))?;
    if plan.moves_head {
        apply_rebase(lanes, view, work, &plan.rebase, &excluded_paths)?;
    }
    record_rebase(lanes, view, work, &plan.rebase)?;
    Ok(Ok(true))
}

/// Returns the untracked files that were created after the lane landed. They must not join its
/// change when it is reopened.
fn list_new_exclusions(view: &LaneView, work: &Work) -> Result<BTreeSet<RepoPath>> {
    if view.lane().is_open() {
        return Ok(BTreeSet::new());
    }
    let mut paths = &view.scan.get_scan()?.list_untracked() - &work.excluded_paths;
    if let Some(approval) = &work.approval {
        paths.retain(|path| !approval.change.0.contains_key(path));
    }
    Ok(paths)
}

/// The observation of a landed lane has no tree, so this hashes its worktree without
/// `excluded_paths`.
fn read_rebase_input<'a>(
    view: &'a LaneView,
    work: &'a Work,
    excluded_paths: &BTreeSet<RepoPath>,
) -> Result<RebaseInput<'a>> {
    let lane = view.lane();
    if lane.is_open() {
        let state = lane.get_tree_state(&view.observation)?.clone();
        return Ok(RebaseInput {
            view,
            work,
            state,
            excluded_paths: view.excluded_paths.clone(),
        });
    }
    let mut present_paths = BTreeSet::new();
    let worktree = match view.scan.take_snapshot(excluded_paths)? {
        Ok(snapshot) => {
            present_paths = snapshot.excluded_paths;
            WorktreeState::CheckedOut(TreeState {
                tree: snapshot.tree,
                rules: snapshot.rules,
                newer_base: None,
                unapproved_commit: None,
            })
        }
        Err(unhashable) => WorktreeState::Unhashable(unhashable),
    };
    let observation = Observation {
        worktree,
        ..view.observation.clone()
    };
    let state = lane.get_tree_state(&observation)?.clone();
    Ok(RebaseInput {
        view,
        work,
        state,
        excluded_paths: present_paths,
    })
}

fn record_rebase(lanes: &LaneContext, view: &LaneView, work: &Work, rebase: &Rebase) -> Result<()> {
    let upstream_change = view.repo.diff_trees(&work.base.tree, &rebase.onto.tree)?;
    let change = view.repo.diff_trees(&rebase.onto.tree, &rebase.new_tree)?;
    lanes.append(
        view.name(),
        [decide_rebased(work, rebase, &upstream_change, change)],
    )?;
    Ok(())
}

/// Runs the checks for a pending approval, and makes it valid if they pass.
fn transfer_approval(session: LaneSession<'_, WriteLock>) -> Result<LaneSession<'_, WriteLock>> {
    if !session.lane().has_pending_approval(&session.observation) {
        return Ok(session);
    }
    let settings = session.load_settings()?;
    let session = run_checks(session, &settings)?;
    let Some(event) = decide_approval_transfer(session.lane(), &session.observation) else {
        return Ok(session);
    };
    session.append([event])?;
    session.refresh_journal()
}

/// Returns the work of an open lane, or of a landed lane whose branch is checked out.
fn get_movable_work(view: &LaneView) -> Result<&Work> {
    let lane = view.lane();
    let is_checked_out = view.repo.worktree_name() == lane.location.worktree.as_deref()
        && view.scan.read_head()?.branch == lane.location.branch;
    if lane.close_reason == Some(CloseReason::Abandoned) || !is_checked_out {
        lane.ensure_open()?;
    }
    lane.work.as_ref().ok_or_else(|| {
        let git = view.repo.get_directory().format_git_command();
        let subcommand = match lane
            .managed_worktree
            .as_ref()
            .and_then(|managed| managed.source_branch.as_deref())
        {
            Some(source_branch) => format!("merge {}", quote_for_shell(source_branch)),
            None => "pull".to_owned(),
        };
        Error::input(
            format!(
                "`{}` has no base yet: it gets HEAD at its first write",
                lane.name
            ),
            format!("bring HEAD up to date before that: `{git} {subcommand}`"),
        )
    })
}
