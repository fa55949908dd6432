//! The checkpoint before a writing turn, and the report of what the turn did outside its diff.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::context::LaneContext;
use super::observe::LaneView;
use super::secrets::{build_writer_containment, list_protected_secrets};
use crate::Result;
use crate::checkpoint::{
    Checkpoint, CheckpointStore, FileChange, Inventory, InventoryScope, MAX_CHECKPOINT_BYTES,
    Origin, summarize_ignored_changes,
};
use crate::config::Settings;
use crate::containment::Containment;
use crate::git::{Repo, Scan};
use crate::model::{
    ChangeKind, CheckpointId, Event, IgnoredChange, LaneName, RepoPath, SideEffects, TreeId, Work,
    format_path_list,
};
use crate::sys::artifacts::Category;
use crate::sys::process::run_in_parallel;

/// The most paths that a printed command contains.
const MAX_COMMAND_PATHS: usize = 20;

/// Stores the uncommitted content of the worktree, whose lane has `tree` and leaves out `excluded`.
/// Warns of the content that does not fit. Also returns the turn's containment, whose protected
/// secret files are not stored.
pub(super) fn create_checkpoint(
    lanes: &LaneContext,
    view: &LaneView,
    tree: &TreeId,
    excluded: &BTreeSet<RepoPath>,
    settings: &Settings,
) -> Result<(Checkpoint, Containment)> {
    let repo = &view.repo;
    let head_tree = &view.scan.read_head()?.tree;
    let scan = view.scan.get_scan()?;
    let read_inventory = || {
        let mut modified = repo.list_filtered()?;
        modified.extend(repo.diff_trees(head_tree, tree)?.0.into_keys());
        // The user may have edited a report, and the turn can overwrite it.
        let mut output_files = repo.list_output_files();
        output_files.retain(|_, file| !file.is_open());
        modified.extend(output_files.into_keys());
        Inventory::read(
            repo,
            scan,
            InventoryScope {
                head_tree,
                base_tree: head_tree,
                modified,
                excluded,
            },
        )
    };
    let ((staged, inventory), containment) = run_in_parallel(
        || run_in_parallel(|| repo.list_staged(head_tree), read_inventory),
        || build_writer_containment(lanes, view, settings),
    );
    let containment = containment?;
    let skip = &list_protected_secrets(&containment);
    let checkpoint = inventory?.save(repo, &staged?, skip, &BTreeSet::new())?;
    let omitted = checkpoint.list_omitted(skip);
    if !omitted.is_empty() {
        lanes.warn(format!(
            "the checkpoint omits files that are unreadable or over its limit of {} MiB, so `twogate undo` \
             cannot restore them: {}; move them out of the worktree to protect them from the turn",
            MAX_CHECKPOINT_BYTES >> 20,
            format_path_list(omitted)
        ));
    }
    Ok((checkpoint, containment))
}

/// Compares the worktree with the checkpoint of the turn that has ended, warns the user, and
/// returns the events to record. It returns none if they are recorded already.
pub(super) fn compute_side_effects(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
) -> Result<Vec<Event>> {
    let Some(id) = &work.side_effects.pending_checkpoint else {
        return Ok(Vec::new());
    };
    let repo = &view.repo;
    let mut effects = SideEffects {
        checkpoint: id.clone(),
        lost: BTreeSet::new(),
        lost_without_copy: BTreeSet::new(),
        ignored: Vec::new(),
    };
    let store = CheckpointStore::new(repo);
    let name = view.name();
    let (checkpoint, scan) = run_in_parallel(|| store.load(id, name), || view.scan.get_scan());
    let checkpoint = match checkpoint {
        Ok(checkpoint) => checkpoint,
        Err(error) => {
            lanes.warn(format!(
                "the turn's changes to untracked and ignored files are unknown: {error}"
            ));
            return Ok(vec![Event::SideEffectsRecorded(effects)]);
        }
    };
    let scan = scan?;
    let mut changes = checkpoint.list_changes(repo, scan)?;
    let output_files = repo.list_output_files();
    changes.retain(|change| {
        change.entry.origin == Origin::Tree || !output_files.contains_key(&change.entry.path)
    });
    for change in &changes {
        if !is_user_content_lost(repo, work, &checkpoint, change)? {
            continue;
        }
        if change.entry.is_stored() {
            // A deleted ignored directory or nested repository is reported as one path.
            let is_nested = change.entry.origin == Origin::Nested;
            effects
                .lost
                .insert(checkpoint.find_outermost(&change.entry.path, |parent| {
                    let is_repository = || {
                        checkpoint
                            .find_entry(&[parent.path.as_bytes(), b"/.git"].concat())
                            .is_some()
                    };
                    (parent.origin != Origin::Tree || (is_nested && is_repository()))
                        && !repo.to_absolute_path(&parent.path).exists()
                }));
        } else {
            effects.lost_without_copy.insert(change.entry.path.clone());
        }
    }
    effects.lost.extend(checkpoint.list_lost_staged(repo)?);
    effects.ignored =
        summarize_ignored_changes(&checkpoint, &changes, |path| is_lane_file(work, path));
    effects
        .ignored
        .extend(list_submodule_changes(scan, &changes));
    warn_of_side_effects(lanes, name, &effects);
    let unignored = exclude_unignored(lanes, view, work, &checkpoint)?;
    Ok(unignored
        .into_iter()
        .chain([Event::SideEffectsRecorded(effects)])
        .collect())
}

/// Returns those of `changes` that are in a submodule whose uncommitted changes git ignores.
fn list_submodule_changes(scan: &Scan, changes: &[FileChange]) -> Vec<IgnoredChange> {
    let submodules = LazyCell::new(|| scan.list_ignored_dirty_submodules());
    changes
        .iter()
        .filter(|change| {
            change.entry.origin == Origin::Nested && change.entry.path.is_within(&submodules)
        })
        .map(|change| IgnoredChange {
            path: change.entry.path.clone(),
            kind: change.kind,
            file_count: None,
            alters_environment: true,
        })
        .collect()
}

fn warn_of_side_effects(lanes: &LaneContext, name: &LaneName, effects: &SideEffects) {
    if !effects.lost.is_empty() {
        lanes.warn(format!(
            "the turn deleted, overwrote or reverted your uncommitted content in {}; restore it with `{}`, or \
             revert the whole turn with `twogate undo {name}`",
            format_path_list(&effects.lost),
            format_undo_command(name, &effects.checkpoint, &effects.lost)
        ));
    }
    if !effects.lost_without_copy.is_empty() {
        lanes.warn(format!(
            "the turn deleted or modified uncommitted files that the checkpoint does not store, so `twogate undo` \
             cannot restore them: {}",
            format_path_list(&effects.lost_without_copy)
        ));
    }
    let is_reported =
        |path: &RepoPath| path.is_within(&effects.lost) || effects.lost_without_copy.contains(path);
    let altered = effects
        .ignored
        .iter()
        .filter(|change| change.alters_environment && !is_reported(&change.path));
    let mut descriptions = altered.map(ToString::to_string);
    let listed = descriptions.by_ref().take(8).join(", ");
    if !listed.is_empty() {
        let remainder = match descriptions.count() {
            0 => String::new(),
            count => format!(" and {count} more, which `twogate log {name}` lists"),
        };
        lanes.warn(format!(
            "the turn changed ignored dependency or configuration files, which no diff shows and checks may \
             use: {listed}{remainder}"
        ));
    }
}

/// Returns the event that keeps the files which git ignored at `checkpoint`, and no longer does,
/// out of the change. The other lanes of the worktree get the same event, since they share its
/// tree.
pub(super) fn exclude_unignored(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
    checkpoint: &Checkpoint,
) -> Result<Option<Event>> {
    let mut paths = checkpoint.list_unignored(&view.scan.get_scan()?.list_untracked());
    paths.retain(|path| !work.written_versions.contains_key(path));
    if paths.is_empty() {
        return Ok(None);
    }
    for other in lanes.list_worktree_lanes(view.repo.worktree_name())? {
        let is_recorded = other
            .work
            .is_some_and(|work| work.side_effects.unignored_paths.is_superset(&paths));
        if other.name != *view.name() && !is_recorded {
            lanes.append(
                &other.name,
                [Event::Unignored {
                    paths: paths.clone(),
                }],
            )?;
        }
    }
    let roots: BTreeSet<_> = paths
        .iter()
        .map(|path| checkpoint.find_outermost(path, |parent| parent.origin == Origin::Ignored))
        .collect();
    let arguments = format_path_arguments(&roots).unwrap_or_else(|| "PATH...".to_owned());
    lanes.warn(format!(
        "git no longer ignores {}, which stays out of the change; if it belongs there, stage it: `{} \
         --literal-pathspecs add -- {arguments}`",
        format_path_list(&roots),
        view.repo.get_directory().format_git_command()
    ));
    Ok(Some(Event::Unignored { paths }))
}

/// Returns the command that restores `paths` from `checkpoint`. For no path or too many, it
/// restores all paths.
pub fn format_undo_command(
    name: &LaneName,
    checkpoint: &CheckpointId,
    paths: &BTreeSet<RepoPath>,
) -> String {
    // `:/` makes a path relative to the root of the lane's worktree, wherever the command runs.
    let anchored = paths
        .iter()
        .map(|path| RepoPath::new([b":/", path.as_bytes()].concat()))
        .collect();
    let arguments = format_path_arguments(&anchored).filter(|arguments| !arguments.is_empty());
    format!(
        "twogate undo {name} --from {checkpoint} {}",
        arguments.as_deref().unwrap_or(":/")
    )
}

/// Returns `paths` as shell words, unless there are more than [`MAX_COMMAND_PATHS`].
fn format_path_arguments(paths: &BTreeSet<RepoPath>) -> Option<String> {
    (paths.len() <= MAX_COMMAND_PATHS)
        .then(|| paths.iter().map(RepoPath::quote_for_shell).join(" "))
}

/// Whether an earlier turn of the lane created the ignored file at `path`.
fn is_lane_file(work: &Work, path: &RepoPath) -> bool {
    work.side_effects.ignored_paths.contains(path)
}

/// Whether `change` destroyed content that the user, and no turn, had written.
fn is_user_content_lost(
    repo: &Repo,
    work: &Work,
    checkpoint: &Checkpoint,
    change: &FileChange,
) -> Result<bool> {
    let entry = &change.entry;
    let is_user_file = match entry.origin {
        Origin::Tree => {
            work.manual_edits.contains(&entry.path)
                || work.side_effects.adopted_paths.contains(&entry.path)
        }
        Origin::Excluded => true,
        Origin::Ignored | Origin::Nested => {
            entry.category == Category::UserData && !is_lane_file(work, &entry.path)
        }
    };
    if !is_user_file || change.kind == ChangeKind::Created {
        return Ok(false);
    }
    if change.kind == ChangeKind::Deleted {
        return Ok(true);
    }
    // `git status` in a nested repository rewrites its index, and a test run rewrites its log.
    let path = entry.path.as_bytes();
    if path.ends_with(b".git/index") || (entry.origin == Origin::Ignored && path.ends_with(b".log"))
    {
        return Ok(false);
    }
    let Some((before, after)) = checkpoint.read_text_versions(repo, entry) else {
        return Ok(true);
    };
    let lines_before = collect_lines(&before);
    let lines_after = collect_lines(&after);
    if entry.origin != Origin::Tree || work.side_effects.adopted_paths.contains(&entry.path) {
        return Ok(!lines_before.is_subset(&lines_after));
    }
    // In a tracked file, only the lines that the user added or removed are the user's.
    let mut has_manual_lines = false;
    for [old, new] in read_manual_edits(repo, work, &entry.path)? {
        let old_lines = collect_lines(&old);
        let new_lines = collect_lines(&new);
        let added: Vec<_> = new_lines
            .difference(&old_lines)
            .filter(|line| lines_before.contains(*line))
            .collect();
        let removed: Vec<_> = old_lines
            .difference(&new_lines)
            .filter(|line| !lines_before.contains(*line))
            .collect();
        if added.iter().any(|line| !lines_after.contains(*line))
            || removed.iter().any(|line| lines_after.contains(*line))
        {
            return Ok(true);
        }
        has_manual_lines |= !added.is_empty() || !removed.is_empty();
    }
    // The edit changed only the order of lines or the mode, or a filter hides it. So any change may
    // have undone it.
    Ok(!has_manual_lines && !work.written_versions.contains_key(&entry.path))
}

/// Returns the content of `path` before and after each manual edit. It is empty if missing or left
/// unchanged.
fn read_manual_edits(repo: &Repo, work: &Work, path: &RepoPath) -> Result<Vec<[Vec<u8>; 2]>> {
    let trees = work
        .side_effects
        .manual_edit_trees
        .iter()
        .flat_map(|(old_tree, new_tree)| [old_tree, new_tree]);
    let names: Vec<_> = trees
        .map(|tree| [tree.as_str().as_bytes(), path.as_bytes()].join(&b':'))
        .collect();
    let mut edits = vec![[Vec::new(), Vec::new()]; work.side_effects.manual_edit_trees.len()];
    repo.stream_blobs(&names, |index, source| {
        let edit = &mut edits[index / 2];
        source.read_to_end(&mut edit[index % 2])?;
        // Most edits are of other files.
        if edit[0] == edit[1] {
            *edit = Default::default();
        }
        Ok(())
    })?;
    Ok(edits)
}

/// Returns the distinct lines of `text` that are not blank, without their line endings.
fn collect_lines(text: &[u8]) -> HashSet<&[u8]> {
    text.split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .filter(|line| !line.is_empty())
        .collect()
}
