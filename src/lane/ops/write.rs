//! Writing turns: `impl`, `revise` and `prompt`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::fixes::run_fixes;
use super::plan::revise_plan;
use super::show::{ReviewMaterial, show};
use super::status::{Status, build_status};
use crate::lane::context::LaneContext;
use crate::lane::instructions;
use crate::lane::locks::{LaneLock, WriteLock};
use crate::lane::observe::LaneView;
use crate::lane::options::Options;
use crate::lane::reconcile::{list_checked_out_lanes, load_view};
use crate::lane::scan::WorktreeCache;
use crate::lane::session::LaneSession;
use crate::lane::{prompt, secrets, side_effects, turn, turn_changes, uncommitted, worktree};
use crate::model::command::{self, WriteInput};
use crate::model::{
    CloseReason, Event, Gate, LaneLocation, LaneName, Phase, RefusalReason, RepoPath, TreeId,
};
use crate::provider::{Access, TurnRequest};
use crate::store::LaneRecord;
use crate::{Error, Result};

/// A writing turn that completed.
#[derive(Debug, Clone, Serialize)]
pub struct WriteResult {
    /// The writer's final message.
    #[serde(rename = "answer")]
    pub response: String,
    /// The paths that the turn changed.
    #[serde(rename = "changed")]
    pub changed_paths: Vec<RepoPath>,
    /// The lane's status afterwards.
    pub status: Status,
}

/// The result of [`Lanes::revise`](crate::lane::Lanes::revise).
#[derive(Debug, Clone)]
pub enum ReviseResult {
    /// The plan was not approved, so it was revised.
    Plan(Box<ReviewMaterial>),
    /// A writing turn ran.
    Work(Box<WriteResult>),
}

/// The worktree as the next writing turn will find it.
pub(in crate::lane) struct StartingTree {
    pub tree: TreeId,
    pub excluded_paths: BTreeSet<RepoPath>,
}

pub(in crate::lane) fn implement(
    lanes: &LaneContext,
    name: &LaneName,
    options: &Options,
) -> Result<WriteResult> {
    let session = lock_for_writing(lanes, name, Phase::Impl, options)?;
    write(session, Phase::Impl, None, options)
}

pub(in crate::lane) fn revise(
    lanes: &LaneContext,
    name: &LaneName,
    items: Option<&str>,
    options: &Options,
) -> Result<ReviseResult> {
    let items = items.map(str::trim).filter(|items| !items.is_empty());
    if items.is_some_and(|items| items.lines().any(|line| line.starts_with("====="))) {
        return Err(Error::input(
            "a line of the items starts with `=====`, which marks the parts of a prompt",
            format!("indent or remove that line, then run `twogate revise {name} ITEMS` again"),
        ));
    }
    let revises_plan =
        |view: &LaneView| command::select_revise_gate(view.lane(), &view.observation) == Gate::Plan;
    if revises_plan(&load_view(lanes, name, &WorktreeCache::shallow())?) {
        let session = LaneSession::<LaneLock>::open(lanes, name, "revise")?;
        if revises_plan(&session) {
            let items = items.map(|items| lanes.redact(items)).transpose()?;
            revise_plan(&session, items.as_deref(), options)?;
            return Ok(ReviseResult::Plan(
                show(lanes, name, Gate::Plan, true)?.into(),
            ));
        }
    }
    let session = lock_for_writing(lanes, name, Phase::Revise, options)?;
    Ok(ReviseResult::Work(
        write(session, Phase::Revise, items, options)?.into(),
    ))
}

pub(in crate::lane) fn follow_up(
    lanes: &LaneContext,
    name: &LaneName,
    request: &str,
    options: &Options,
) -> Result<WriteResult> {
    if request.trim().is_empty() {
        return Err(Error::input(
            "the request is empty",
            format!("say what you want: `twogate prompt {name} REQUEST`"),
        ));
    }
    let session = lock_for_writing(lanes, name, Phase::Prompt, options)?;
    write(session, Phase::Prompt, Some(request.trim()), options)
}

/// Creates the lane's worktree if it needs one, and waits for the locks.
pub(in crate::lane) fn lock_for_writing<'a>(
    lanes: &'a LaneContext,
    name: &LaneName,
    phase: Phase,
    options: &Options,
) -> Result<LaneSession<'a, WriteLock>> {
    // The gate is checked again under the lock. This only avoids a long wait for a certain refusal.
    let view = load_view(lanes, name, &WorktreeCache::shallow())?;
    if !view.observation.is_busy {
        view.lane().get_approved_plan(&view.observation)?;
    }
    if (view.lane().is_open() || phase == Phase::Prompt)
        && worktree::needs_worktree(lanes, view.lane(), options)?
    {
        let session = LaneSession::<LaneLock>::open(lanes, name, "impl")?;
        worktree::create_worktree(lanes, name, &session.locks, options)?;
    }
    LaneSession::open(lanes, name, phase.name())
}

/// Runs one writing turn of `phase`, and records what it changed.
pub(in crate::lane) fn write(
    session: LaneSession<WriteLock>,
    phase: Phase,
    request: Option<&str>,
    options: &Options,
) -> Result<WriteResult> {
    let lanes = session.lanes;
    let name = session.name();
    let repo = &session.repo;
    let plan_hash = session
        .lane()
        .check_can_write(&session.observation, phase, request)?;
    let StartingTree {
        tree,
        excluded_paths,
    } = find_starting_tree(lanes, &session)?;
    let base = session.get_base()?;
    let previous_tree = session.work().map_or(&base.tree, |work| &work.tree);
    let manual_edits: BTreeSet<_> = repo
        .diff_trees(previous_tree, &tree)?
        .0
        .into_keys()
        .collect();
    let settings = &session.load_settings()?;
    let untracked_state = turn_changes::store_untracked_state(&session, &excluded_paths)?;
    let (checkpoint, containment) =
        &side_effects::create_checkpoint(lanes, &session, &tree, &excluded_paths, settings)?;
    if session.work().is_none() {
        uncommitted::warn_of_uncommitted_edits(lanes, name, &manual_edits);
    }
    let input = WriteInput {
        phase,
        request: request.map(|request| containment.redactor.redact(request).into_owned()),
        location: LaneLocation {
            worktree: repo.worktree_name().map(str::to_owned),
            branch: session.scan.read_head()?.branch.clone(),
        },
        head: base,
        excluded_paths,
        tree,
        manual_edits: manual_edits.clone(),
        untracked_state,
        checkpoint: checkpoint.id.clone(),
        has_fixes: !settings.fixes.is_empty(),
    };
    let start = command::decide_write(session.lane(), &session.observation, input)?;
    let mut lane = session.lane().clone();
    lane.apply(&start);
    let prompt = &prompt::build_write_prompt(&session, &lane, phase, &plan_hash, &manual_edits)?;
    let thread = lane.get_thread();
    lanes.report_phase(match phase {
        Phase::Impl => format!("{name}: implementing"),
        Phase::Revise => format!("{name}: revising, round {}", lane.usage.round_count.max(1)),
        _ => format!("{name}: following up"),
    });
    let request = TurnRequest {
        settings,
        containment,
        access: Access::Write,
        thread,
        instructions: &instructions::format_for_thread(&session)?,
        prompt,
    };
    let response = turn::run_turn(&session, start, &request, options.timeout);
    // The observation records what the turn wrote, even if it failed.
    let session = session.refresh();
    let response = response?;
    let session = run_fixes(session?)?;
    secrets::warn_of_secret_files(lanes, &session);
    Ok(WriteResult {
        response,
        changed_paths: list_last_turn_paths(&session.record),
        status: build_status(lanes, &session)?,
    })
}

/// Includes the edits of the turn's fix commands.
fn list_last_turn_paths(record: &LaneRecord) -> Vec<RepoPath> {
    let mut paths = BTreeSet::new();
    for entry in record.entries.iter().rev() {
        match &entry.event {
            Event::ChangesRecorded { change, .. } => paths.extend(change.paths().cloned()),
            Event::WriteStarted(_) => break,
            _ => {}
        }
    }
    paths.into_iter().collect()
}

pub(in crate::lane) fn find_starting_tree(
    lanes: &LaneContext,
    view: &LaneView,
) -> Result<StartingTree> {
    let lane = view.lane();
    if view.work().is_some() {
        return Ok(StartingTree {
            tree: lane.get_tree_state(&view.observation)?.tree.clone(),
            excluded_paths: view.excluded_paths.clone(),
        });
    }
    let mut excluded_paths = view.scan.get_scan()?.list_untracked();
    if let (Some(CloseReason::Abandoned), Some(work)) = (&lane.close_reason, &lane.work) {
        excluded_paths.retain(|path| !work.written_versions.contains_key(path));
    }
    let other_views = list_checked_out_lanes(lanes, &lane.name, view.repo.worktree_name())?;
    for other_work in other_views.iter().filter_map(LaneView::work) {
        // A worktree has one tree, so another lane's new files are in this lane's diff too.
        excluded_paths.retain(|path| other_work.excluded_paths.contains(path));
    }
    if let Some(other) = other_views.first() {
        lanes.warn(format!(
            "`{}` is still open in this worktree, so the two lanes share one diff and a commit \
             needs the approval of both; lanes that start with `--worktree` stay apart",
            other.name()
        ));
    }
    let snapshot = view.scan.take_snapshot(&excluded_paths)?;
    let snapshot = snapshot.or_else(|paths| lane.refuse(RefusalReason::Unhashable(paths)))?;
    Ok(StartingTree {
        tree: snapshot.tree,
        excluded_paths: snapshot.excluded_paths,
    })
}
