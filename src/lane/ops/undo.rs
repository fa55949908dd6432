//! `undo`: restores the worktree from a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::status::{Status, build_status};
use crate::checkpoint::{Checkpoint, CheckpointStore, Origin, RestorePlan, RestoreScope};
use crate::lane::context::LaneContext;
use crate::lane::journal_queries::{find_last_checkpoint, list_checkpoints};
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::secrets::{build_writer_containment, list_protected_secrets};
use crate::lane::session::LaneSession;
use crate::lane::side_effects::{exclude_unignored, format_undo_command};
use crate::model::{
    Change, CheckpointId, Event, Lane, LaneName, RepoPath, UndoResult, UndoStart, command,
    format_path_list,
};
use crate::store::LaneRecord;
use crate::{Error, Result};

/// Choices for [`Lanes::undo`](crate::lane::Lanes::undo).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UndoOptions {
    /// The files and directories to restore. An empty list restores all. A path that starts with
    /// `:/` is relative to the root of the lane's worktree, and any other to the current directory.
    pub paths: Vec<PathBuf>,
    /// The checkpoint to restore. `None` is the one from before the last writing turn.
    pub checkpoint: Option<CheckpointId>,
}

/// What [`Lanes::undo`](crate::lane::Lanes::undo) did.
#[derive(Debug, Clone, Serialize)]
pub struct UndoSummary {
    /// The checkpoint that was restored.
    pub checkpoint: CheckpointId,
    /// The paths that were written.
    pub restored: BTreeSet<RepoPath>,
    /// The files that were deleted, because they did not exist at the checkpoint.
    pub removed: BTreeSet<RepoPath>,
    /// The files that differ from the checkpoint, which does not store their content.
    pub unrestorable: BTreeSet<RepoPath>,
    /// The shell command that restores what was replaced. `None` if nothing was.
    pub redo: Option<String>,
    /// The lane's status afterwards.
    pub status: Status,
}

/// Restores the worktree and the index to their state before the lane's last writing turn.
///
/// It first stores everything that it replaces in a new checkpoint. It can be rerun after a kill.
pub(in crate::lane) fn undo(
    lanes: &LaneContext,
    name: &LaneName,
    options: &UndoOptions,
) -> Result<UndoSummary> {
    let mut session = LaneSession::<WriteLock>::open(lanes, name, "undo")?;
    let view = &session.view;
    let repo = &view.repo;
    let id = select_checkpoint(&view.record, options.checkpoint.as_ref())?;
    check_selection(view.lane(), options)?;
    command::check_can_undo(view.lane(), &view.observation)?;
    let requested: BTreeSet<_> = options
        .paths
        .iter()
        .map(|path| resolve_path(lanes, view, path))
        .collect::<Result<_>>()?;
    let mut selection = requested.clone();
    if selection.is_empty() {
        selection.insert(RepoPath::new(""));
    }
    let checkpoint = CheckpointStore::new(repo).load(&id, name)?;
    let skip = list_protected_secrets(&build_writer_containment(
        lanes,
        view,
        &view.load_settings(lanes)?,
    )?);
    let preserved = list_preserved(view, &checkpoint, &requested)?;
    let excluded = view
        .work()
        .map_or_default(|work| work.excluded_paths.clone());
    let head_tree = view.scan.read_head()?.tree.clone();
    let scope = RestoreScope {
        selection: &selection,
        preserved: &preserved,
        skip: &skip,
        excluded: &excluded,
        head_tree: &head_tree,
    };
    let (plan, inventory) = RestorePlan::new(repo, &checkpoint, &scope)?;
    for path in requested.iter().filter(|path| !plan.is_known(path)) {
        check_path_exists(view, &checkpoint, path)?;
    }
    warn_of_partial_restore(lanes, &plan);
    let restored = plan.list_restored();
    let mut starts = list_unfinished_undos(&view.record);
    if !plan.is_empty() || !starts.is_empty() {
        lanes.context.cancellation.check()?;
        let mut paths = &restored | &plan.removed;
        if !starts.is_empty()
            && let Some(work) = view.work()
        {
            // A killed `undo` may have restored these already.
            paths.extend(
                work.side_effects
                    .lost_paths
                    .keys()
                    .filter(|path| scope.contains(path))
                    .cloned(),
            );
        }
        let start = UndoStart {
            checkpoint: id.clone(),
            backup: plan.save_backup(repo, inventory, &skip)?.id.clone(),
            selection: requested,
            excluded: &list_selected_files(&checkpoint, &scope, Origin::Excluded) - &excluded,
        };
        lanes.append(name, [Event::UndoStarted(start.clone())])?;
        starts.push(start);
        plan.apply(repo)?;
        let included = &list_selected_files(&checkpoint, &scope, Origin::Tree) & &excluded;
        // Only the earliest backup shows what git ignored before any `.gitignore` was restored.
        let earliest_backup = CheckpointStore::new(repo).load(&starts[0].backup, name)?;
        record_undo(lanes, name, &earliest_backup, &scope, paths, included)?;
        session = session.refresh()?;
    }
    Ok(UndoSummary {
        checkpoint: id,
        restored,
        redo: format_redo_command(name, &starts),
        removed: plan.removed,
        unrestorable: plan.unrestorable,
        status: build_status(lanes, &session)?,
    })
}

/// Returns the files of `checkpoint` that have `origin` and are in `scope`.
fn list_selected_files(
    checkpoint: &Checkpoint,
    scope: &RestoreScope,
    origin: Origin,
) -> BTreeSet<RepoPath> {
    let entries = checkpoint.entries.iter();
    entries
        .filter(|entry| {
            entry.origin == origin && !entry.is_directory() && scope.contains(&entry.path)
        })
        .map(|entry| entry.path.clone())
        .collect()
}

/// Returns the command that reverts the `undo` runs of `starts`, which is ordered oldest first.
fn format_redo_command(name: &LaneName, starts: &[UndoStart]) -> Option<String> {
    // The earliest backup is restored last, since it has the state from before any of these ran.
    let commands: Vec<_> = starts
        .iter()
        .rev()
        .map(|start| format_undo_command(name, &start.backup, &start.selection))
        .collect();
    (!commands.is_empty()).then(|| commands.join(" && "))
}

fn warn_of_partial_restore(lanes: &LaneContext, plan: &RestorePlan) {
    if !plan.is_complete() {
        lanes.warn(
            "the checkpoint's worktree or commit no longer exists here, so only its stored files \
             are restored"
                .to_owned(),
        );
    }
    if !plan.unrestorable.is_empty() {
        lanes.warn(format!(
            "these files changed and are not restored, since checkpoints omit dependencies, secret files and \
             content over the size limit: {}",
            format_path_list(&plan.unrestorable)
        ));
    }
}

/// Journals the end of an `undo` that changed `paths`.
fn record_undo(
    lanes: &LaneContext,
    name: &LaneName,
    backup: &Checkpoint,
    scope: &RestoreScope,
    paths: BTreeSet<RepoPath>,
    included: BTreeSet<RepoPath>,
) -> Result<()> {
    // A full observation would hash the files that a restored `.gitignore` no longer ignores.
    let view = LaneView::without_observation(lanes, name)?;
    let mut events = Vec::new();
    let mut result = UndoResult {
        paths,
        included,
        tree: None,
        change: Change::default(),
        manual_edits: BTreeSet::new(),
    };
    if let Some(work) = view.work() {
        let mut excluded = &work.excluded_paths - &result.included;
        if let Some(Event::Unignored { mut paths }) = exclude_unignored(lanes, &view, work, backup)?
        {
            paths.retain(|path| !result.paths.contains(path));
            excluded.extend(paths.iter().cloned());
            events.push(Event::Unignored { paths });
        }
        if let Ok(snapshot) = view.scan.take_snapshot(&excluded)? {
            let change = view.repo.diff_trees(&work.tree, &snapshot.tree)?;
            let (selected, others): (BTreeMap<_, _>, BTreeMap<_, _>) = change
                .0
                .into_iter()
                .partition(|(path, _)| scope.contains(path));
            result.paths.extend(selected.keys().cloned());
            // While the turn's own change is unrecorded, `ChangesRecorded` will record this
            // difference.
            if work.pending_scan.is_none() {
                result.change = Change(selected);
                result.manual_edits = others.into_keys().collect();
                result.tree = Some(snapshot.tree);
            }
        }
    }
    events.push(Event::UndoFinished(result));
    lanes.append(name, events)?;
    Ok(())
}

/// Converts a `PATH` argument. It need not exist, so `..` is resolved lexically.
fn resolve_path(lanes: &LaneContext, view: &LaneView, argument: &Path) -> Result<RepoPath> {
    let root = view.repo.root();
    let absolute = match argument.as_os_str().as_bytes().strip_prefix(b":/") {
        Some(relative) => view.repo.to_absolute_path(&RepoPath::new(relative)),
        None => lanes
            .context
            .cwd
            .canonicalize()
            .map_err(Error::io("find", &lanes.context.cwd))?
            .join(argument),
    };
    let mut normalized = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    // From another worktree of the repository, a path names the same file of the lane's.
    let relative = normalized
        .strip_prefix(root)
        .or_else(|_| normalized.strip_prefix(lanes.repo.root()));
    match relative {
        Ok(relative) if !argument.as_os_str().is_empty() => {
            Ok(RepoPath::new(relative.as_os_str().as_bytes()))
        }
        _ => Err(Error::input(
            format!(
                "the path `{}` is not inside the worktree {}",
                argument.display(),
                root.display()
            ),
            format!(
                "give a path inside it, or none to restore everything: `twogate undo {}`",
                view.name()
            ),
        )),
    }
}

fn select_checkpoint(
    record: &LaneRecord,
    requested: Option<&CheckpointId>,
) -> Result<CheckpointId> {
    let name = &record.lane.name;
    let selected = match requested {
        Some(id) => list_checkpoints(record).find(|recorded| *recorded == id),
        None => find_last_checkpoint(record),
    };
    selected.cloned().ok_or_else(|| {
        let cause = match requested {
            Some(id) => format!("`{name}` has no checkpoint {id}"),
            None => format!("nothing to undo: `{name}` has no writing turn with a checkpoint"),
        };
        Error::input(
            cause,
            format!("see its turns and checkpoints with `twogate log {name}`"),
        )
    })
}

/// Refuses to restore all of a closed lane's worktree unless `options` names the paths.
fn check_selection(lane: &Lane, options: &UndoOptions) -> Result<()> {
    if lane.is_open() || !options.paths.is_empty() {
        return Ok(());
    }
    let name = &lane.name;
    Err(Error::input(
        format!("`{name}` is closed, so the worktree may contain later work"),
        format!("name the paths to restore, or `:/` for all: `twogate undo {name} PATH...`"),
    ))
}

/// Refuses a `path` that `checkpoint` lacks, unless it exists now or an earlier `undo` has removed
/// it.
fn check_path_exists(view: &LaneView, checkpoint: &Checkpoint, path: &RepoPath) -> Result<()> {
    let name = view.name();
    let list_events = || view.record.entries.iter().map(|entry| &entry.event);
    let was_selected = list_events()
        .any(|event| matches!(event, Event::UndoStarted(start) if start.selection.contains(path)));
    if was_selected || view.repo.to_absolute_path(path).symlink_metadata().is_ok() {
        return Ok(());
    }
    let earlier_checkpoint = list_events().find_map(|event| match event {
        Event::SideEffectsRecorded(effects) if path.is_within(&effects.lost) => {
            Some(&effects.checkpoint)
        }
        _ => None,
    });
    let hint = match earlier_checkpoint {
        Some(id) => {
            format!(
                "an earlier turn deleted it: `{}`",
                format_undo_command(name, id, &[path.clone()].into())
            )
        }
        None => format!("check the path; `twogate log {name}` lists what each turn changed"),
    };
    Err(Error::input(
        format!(
            "{path} is in neither checkpoint {} nor the worktree",
            checkpoint.id
        ),
        hint,
    ))
}

/// Returns the paths that are not the lane's to revert, unless they are `requested`: those that
/// commits since the checkpoint changed and no turn wrote, and other worktrees inside this one.
fn list_preserved(
    view: &LaneView,
    checkpoint: &Checkpoint,
    requested: &BTreeSet<RepoPath>,
) -> Result<BTreeSet<RepoPath>> {
    let repo = &view.repo;
    let mut preserved = BTreeSet::new();
    let head_tree = &view.scan.read_head()?.tree;
    if *head_tree != checkpoint.header.head_tree && repo.has_tree(&checkpoint.header.head_tree)? {
        let work = view.lane().work.as_ref();
        preserved.extend(
            repo.diff_trees(&checkpoint.header.head_tree, head_tree)?
                .0
                .into_keys(),
        );
        preserved.retain(|path| work.is_none_or(|work| !work.has_turn_written(path)));
    }
    for worktree in repo
        .list_worktrees()?
        .iter()
        .filter(|worktree| worktree.root() != repo.root())
    {
        if let Ok(relative) = worktree.root().strip_prefix(repo.root()) {
            preserved.insert(RepoPath::new(relative.as_os_str().as_bytes()));
        }
    }
    for path in requested {
        for candidate in path.ancestors().chain([path.as_bytes()]) {
            preserved.remove(&RepoPath::new(candidate));
        }
    }
    Ok(preserved)
}

/// Returns the `undo` runs that were killed since the last finished one or the last turn, oldest
/// first.
fn list_unfinished_undos(record: &LaneRecord) -> Vec<UndoStart> {
    let mut starts = Vec::new();
    for entry in &record.entries {
        match &entry.event {
            Event::UndoStarted(start) => starts.push(start.clone()),
            Event::UndoFinished(_)
            | Event::WriteStarted(_)
            | Event::Opened { .. }
            | Event::ChangeAdopted { .. } => {
                starts.clear();
            }
            _ => {}
        }
    }
    starts
}
