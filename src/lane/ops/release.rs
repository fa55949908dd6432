//! `release` and `abandon`, which close a lane.

use serde::Serialize;

use super::commit_message::build_commit_message;
use super::show::{ReviewMaterial, build_review_material};
use super::status::{Status, build_status};
use crate::git::{CommitOutcome, CommitRequest};
use crate::lane::context::LaneContext;
use crate::lane::locks::{LaneLock, ReviewLock, find_active_writer};
use crate::lane::observe::LaneView;
use crate::lane::reconcile::{list_checked_out_lanes, load_view};
use crate::lane::scan::WorktreeCache;
use crate::lane::secrets::ensure_no_known_secret;
use crate::lane::session::LaneSession;
use crate::lane::tracking::base::find_newer_base;
use crate::lane::tracking::publication::{CommitScope, History};
use crate::lane::uncommitted::list_retained_staged;
use crate::model::command::{decide_abandon, decide_release};
use crate::model::{
    Approval, CloseReason, CommitId, Gate, LaneCommand, LaneName, RefusalReason, RepoPath, TreeId,
    find_missing_paths, find_unapproved_paths, format_path_list,
};
use crate::sys::program::resolve_existing;
use crate::{Error, Result, receipt};

/// What a release did.
#[derive(Debug, Clone, Serialize)]
pub struct ReleaseResult {
    /// The commit that contains the change, once the lane has landed.
    pub commit: Option<CommitId>,
    /// The command that pushes the receipt, which `git push` does not.
    pub push_receipts: String,
    /// The lane's status afterwards.
    pub status: Status,
}

/// What a release with a commit did.
#[derive(Debug, Clone)]
pub enum CommitResult {
    /// The approved change is committed.
    Released(Box<ReleaseResult>),
    /// A hook rewrote files, so no commit was created. This difference needs approval.
    RewrittenByHook(Box<ReviewMaterial>),
}

/// Confirms that both gates pass for the current tree, and writes the receipt.
pub(in crate::lane) fn release(lanes: &LaneContext, name: &LaneName) -> Result<ReleaseResult> {
    let session = LaneSession::<ReviewLock>::open(lanes, name, "release")?;
    record_release(lanes, &session, get_releasable_approval(&session)?, None)?;
    build_release_result(lanes, &session.refresh_journal()?.view)
}

/// Releases the lane and commits exactly the reviewed tree. Without `message`, it derives one from
/// the brief and the plan.
pub(in crate::lane) fn commit(
    lanes: &LaneContext,
    name: &LaneName,
    message: Option<&str>,
) -> Result<CommitResult> {
    let session = LaneSession::<ReviewLock>::open(lanes, name, "release")?;
    let approval = get_releasable_approval(&session)?;
    let needs_commit =
        session.scan.read_head()?.tree != approval.diff.tree && session.work().is_some();
    if needs_commit
        && commit_approved_tree(lanes, &session, approval, message)?
            == CommitOutcome::RewrittenByHook
    {
        let material = build_review_material(lanes, &session.refresh()?.view, Gate::Review, false)?;
        return Ok(CommitResult::RewrittenByHook(Box::new(material)));
    }
    record_release(lanes, &session, approval, None)?;
    let session = if needs_commit {
        session.refresh()?
    } else {
        session.refresh_journal()?
    };
    Ok(CommitResult::Released(Box::new(build_release_result(
        lanes, &session,
    )?)))
}

fn commit_approved_tree(
    lanes: &LaneContext,
    view: &LaneView,
    approval: &Approval,
    message: Option<&str>,
) -> Result<CommitOutcome> {
    ensure_other_lanes_approved(lanes, view)?;
    let message = match message {
        Some(message) => lanes.redact(message)?,
        None => lanes.redact(&build_commit_message(view)?)?,
    };
    ensure_no_known_secret(lanes, view, &approval.diff)?;
    ensure_no_unreviewed_hook(view)?;
    ensure_no_reverted_commit(view, approval)?;
    let tree = &approval.diff.tree;
    let retained = list_retained_staged(view, tree)?;
    let index_tree = view.repo.update_tree(tree, &retained)?;
    let request = CommitRequest {
        head: view.scan.read_head()?,
        tree,
        index_tree: &index_tree,
        message: &message,
    };
    // A rejection takes no lock, so one may be recorded while the hooks run.
    let confirm_approval = || -> Result<()> {
        decide_release(
            &lanes.load_record(view.name())?.lane,
            &view.observation,
            &approval.diff,
            None,
        )?;
        Ok(())
    };
    let outcome = view.repo.commit_with_hooks(&request, confirm_approval)?;
    if outcome == CommitOutcome::Committed && !retained.is_empty() {
        lanes.warn(format!(
            "staged content that is not in the worktree was not committed, and stays staged: {}",
            format_path_list(retained.keys())
        ));
    }
    Ok(outcome)
}

/// Closes the lane at `revision`, a commit of its approved change, whatever the worktree contains.
pub(in crate::lane) fn release_at(
    lanes: &LaneContext,
    name: &LaneName,
    revision: &str,
) -> Result<ReleaseResult> {
    let session = LaneSession::<ReviewLock>::open(lanes, name, "release")?;
    let lane = session.lane();
    if lane.close_reason == Some(CloseReason::Abandoned) {
        lane.ensure_open()?;
    }
    let approval = lane.get_valid_approval(&session.observation)?;
    let (commit, tree) = lanes.repo.resolve_commit(revision)?.ok_or_else(|| {
        Error::input(
            format!("{revision:?} is not a commit"),
            "find the commit with `git log --oneline`",
        )
    })?;
    let missing_paths = find_missing_paths(
        &session.repo.diff_trees(&approval.diff.base, &tree)?,
        &approval.change,
    );
    if !missing_paths.is_empty() {
        return Ok(lane.refuse(RefusalReason::IncompleteCommit(commit, missing_paths))?);
    }
    let history = History::read(&session.repo, lane, &commit, CommitScope::Branch)?;
    if let Some(unapproved_commit) = history.find_unapproved_commit(&approval.change)? {
        return Ok(lane.refuse(RefusalReason::UnapprovedCommit(unapproved_commit))?);
    }
    if let Some(reason) = history.find_unapproved_tip(&approval.change)? {
        return Ok(lane.refuse(reason)?);
    }
    record_release(lanes, &session, approval, Some(commit))?;
    build_release_result(lanes, &session.refresh_journal()?.view)
}

/// Writes the receipt under the journal lock, so that no rejection can precede its event.
fn record_release(
    lanes: &LaneContext,
    view: &LaneView,
    approval: &Approval,
    landed_commit: Option<CommitId>,
) -> Result<()> {
    lanes.store.append(view.name(), |record| {
        let events = decide_release(
            &record.lane,
            &view.observation,
            &approval.diff,
            landed_commit,
        )?;
        receipt::write_receipt(&view.repo, view.lane(), approval)?;
        Ok(events)
    })?;
    Ok(())
}

fn build_release_result(lanes: &LaneContext, view: &LaneView) -> Result<ReleaseResult> {
    let commit = match &view.lane().close_reason {
        Some(CloseReason::Landed(commit)) => Some(commit.clone()),
        _ => None,
    };
    Ok(ReleaseResult {
        commit,
        push_receipts: receipt::format_push_command(&view.repo)?,
        status: build_status(lanes, view)?,
    })
}

/// Deletes the receipt of a change that was rejected after its release, so that it fails an audit.
pub(in crate::lane) fn withdraw_receipt(lanes: &LaneContext, view: &LaneView) -> Result<()> {
    // The pre-push hook also writes receipts, so the journal does not show whether there is one.
    if let Some(diff) = view.work().and_then(|work| work.last_approved.as_ref()) {
        let change = view.repo.diff_trees(&diff.base, &diff.tree)?;
        if receipt::delete_receipts(&view.repo, view.name(), &change)? {
            lanes.note(
                "its receipt is withdrawn here; a copy that you have pushed remains valid"
                    .to_owned(),
            );
        }
    }
    Ok(())
}

/// Closes a lane and leaves its edits in place. Returns `None` if its journal was unreadable, and
/// its files were quarantined.
pub(in crate::lane) fn abandon(lanes: &LaneContext, name: &LaneName) -> Result<Option<Status>> {
    let lane = match lanes.load_record(name) {
        Err(Error::State { .. }) => {
            let directory = lanes.store.quarantine_lane(name)?;
            lanes.note(format!(
                "`{name}` could not be read; its files are now in {}",
                directory.display()
            ));
            return Ok(None);
        }
        result => result?.lane,
    };
    let _lane_lock = LaneLock::acquire(lanes, name, "abandon")?;
    if lane.get_open_turn().is_some()
        && let Some(writer) = find_active_writer(lanes, lane.location.worktree.as_deref())?
    {
        return Ok(lane.refuse(RefusalReason::WriterRunning(writer))?);
    }
    // The worktree is not observed first, because this must succeed in any state of the worktree.
    lanes.store.append(name, |record| {
        Ok(Vec::from_iter(decide_abandon(&record.lane)))
    })?;
    let view = load_view(lanes, name, &WorktreeCache::default())?;
    build_status(lanes, &view).map(Some)
}

/// Refuses unless the other lanes of the worktree are approved, since the commit contains their
/// work.
fn ensure_other_lanes_approved(lanes: &LaneContext, view: &LaneView) -> Result<()> {
    for shallow_view in list_checked_out_lanes(lanes, view.name(), view.repo.worktree_name())? {
        let other = load_view(lanes, shallow_view.name(), &view.to_cache())?;
        if let Err(refusal) = other.lane().get_diff_approval(&other.observation)
            && !matches!(
                refusal.reason,
                RefusalReason::Closed(_) | RefusalReason::NotCheckedOut(_)
            )
        {
            return Err(refusal.into());
        }
    }
    Ok(())
}

/// Refuses while the hook directory has a file that a turn created and no diff shows.
fn ensure_no_unreviewed_hook(view: &LaneView) -> Result<()> {
    let Some(work) = view.work() else {
        return Ok(());
    };
    let ignored_paths = &work.side_effects.ignored_paths;
    if ignored_paths.is_empty() && view.excluded_paths.is_empty() {
        return Ok(());
    }
    let mut hook_directory = resolve_existing(&view.repo.find_hooks_dir()?);
    // Husky's hooks, in `.husky/_`, run the scripts in the parent directory.
    if hook_directory.ends_with("_") {
        hook_directory.pop();
    }
    let is_hook = |path: &&RepoPath| {
        let file = view.repo.to_absolute_path(path);
        file.starts_with(&hook_directory) && !file.ends_with(".gitignore") && file.exists()
    };
    let secret_paths = view.excluded_paths.difference(&work.excluded_paths);
    let hooks: Vec<_> = ignored_paths
        .iter()
        .chain(secret_paths)
        .filter(is_hook)
        .collect();
    if hooks.is_empty() {
        return Ok(());
    }
    Err(Error::input(
        format!(
            "a turn created {} among the hooks, and the approved diff does not show it",
            format_path_list(hooks)
        ),
        "delete it, or commit with `git add` and `git commit` once you have read it",
    ))
}

/// Refuses if committing the reviewed tree would revert other people's commits. HEAD can gain those
/// while the files stay unchanged, as with `git reset --soft`.
fn ensure_no_reverted_commit(view: &LaneView, approval: &Approval) -> Result<()> {
    let repo = &view.repo;
    let head = view.scan.read_head()?;
    if head.tree != approval.diff.base
        && let Some(tip) = &head.commit
        && let Some(newer_base) = find_newer_base(repo, view.lane(), tip, &approval.diff.tree)?
        && let Some(newer_tree) = repo.resolve_commit_tree(newer_base.as_str())?
    {
        let upstream_change = repo.diff_trees(&approval.diff.base, &newer_tree)?;
        let reverted_paths =
            find_unapproved_paths(&upstream_change, &upstream_change, &approval.change);
        if !reverted_paths.is_empty() {
            let name = view.name();
            let paths = format_path_list(&reverted_paths);
            let rebase = LaneCommand::Rebase.format(name);
            return Err(Error::input(
                format!("committing `{name}` would undo what {newer_base:.12} did to {paths}"),
                format!(
                    "update those files unless that is intended, then `{rebase} --onto {newer_base:.12}`"
                ),
            ));
        }
    }
    Ok(())
}

/// Returns the approval that covers the worktree. That of a landed lane covers it only while
/// nothing else has changed.
fn get_releasable_approval(view: &LaneView) -> Result<&Approval> {
    let lane = view.lane();
    if let Some(CloseReason::Landed(commit)) = &lane.close_reason
        && let Some(work) = &lane.work
    {
        let approval = lane.get_valid_approval(&view.observation)?;
        if let Ok(snapshot) = view.scan.take_snapshot(&work.excluded_paths)?
            && (snapshot.tree == approval.diff.tree
                || is_exact_commit(view, commit, &snapshot.tree, approval)?)
        {
            return Ok(approval);
        }
    }
    Ok(lane.check_can_release(&view.observation)?)
}

/// Whether `commit` has `tree` and makes exactly the approved change, as a squash onto a newer base
/// does.
fn is_exact_commit(
    view: &LaneView,
    commit: &CommitId,
    tree: &TreeId,
    approval: &Approval,
) -> Result<bool> {
    let repo = &view.repo;
    if repo.resolve_commit_tree(commit.as_str())?.as_ref() != Some(tree) {
        return Ok(false);
    }
    match repo.resolve_commit_tree(&format!("{commit}^"))? {
        Some(parent_tree) => Ok(repo.diff_trees(&parent_tree, tree)? == approval.change),
        None => Ok(false),
    }
}
