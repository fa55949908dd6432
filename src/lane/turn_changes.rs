//! Determines what a writing turn changed, from the worktree before and after it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::observe::LaneView;
use super::output_files::{OutputState, read_output_states, unregister_modified_outputs};
use crate::Result;
use crate::model::{ContentHash, Event, RepoPath, Work};

/// The hashes of the excluded files before a turn.
#[derive(Default, Serialize, Deserialize)]
struct UntrackedState {
    #[serde(rename = "outside")]
    hashes: BTreeMap<RepoPath, ContentHash>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    outputs: BTreeMap<RepoPath, OutputState>,
}

fn load_untracked_state(view: &LaneView, work: &Work) -> Option<UntrackedState> {
    let bytes = view.record.load_blob(work.pending_scan.as_ref()?.as_str());
    serde_json::from_slice(&bytes.ok()?).ok()
}

/// Makes the output files that the last turn modified ordinary files.
pub(super) fn detect_modified_outputs(view: &LaneView, work: &Work) -> Result<()> {
    if view.repo.is_read_only() {
        return Ok(());
    }
    let before = load_untracked_state(view, work);
    unregister_modified_outputs(&view.repo, before.as_ref().map(|state| &state.outputs))
}

/// Stores the hashes of those `excluded_paths` that the next turn could add to the change.
pub(super) fn store_untracked_state(
    view: &LaneView,
    excluded_paths: &BTreeSet<RepoPath>,
) -> Result<ContentHash> {
    // A turn never adopts a file that git ignored earlier.
    let adoptable_paths = match &view.lane().work {
        Some(work) => &(excluded_paths - &work.side_effects.unignored_paths),
        None => excluded_paths,
    };
    let state = UntrackedState {
        hashes: view.repo.hash_files(adoptable_paths)?,
        outputs: read_output_states(&view.repo),
    };
    view.record
        .store_blob(&serde_json::to_vec(&state).expect("paths serialize as strings"))
}

/// Returns the `ChangesRecorded` event of the turn that has ended, unless that cannot be told yet.
pub(super) fn compute_turn_changes(view: &LaneView) -> Result<Option<Event>> {
    let Some(work) = view.work() else {
        return Ok(None);
    };
    let repo = &view.repo;
    let head = view.scan.read_head()?;
    // If the state is lost, every excluded file counts as the turn's, which hides nothing.
    let before = load_untracked_state(view, work).unwrap_or_default();
    let scan = view.scan.get_scan()?;
    let adoptable_paths = &work.excluded_paths - &work.side_effects.unignored_paths;
    let mut adopted_paths =
        &(&adoptable_paths & &scan.list_untracked()) - &scan.list_foreign_paths();
    let hashes = repo.hash_files(&adopted_paths)?;
    adopted_paths.retain(|path| before.hashes.get(path) != hashes.get(path));
    let Ok(snapshot) = view
        .scan
        .take_snapshot(&(&work.excluded_paths - &adopted_paths))?
    else {
        return Ok(None);
    };
    let change = repo.diff_trees(&work.tree, &snapshot.tree)?;
    if head.branch != view.lane().location.branch {
        // The branch was switched after a crash. Another branch's files are not the turn's work.
        let descends_from_base = match (&work.base.commit, &head.commit) {
            (Some(base), Some(head)) => repo.is_ancestor(base, head)?,
            (base, _) => base.is_none(),
        };
        if !descends_from_base || change.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(Event::ChangesRecorded {
        tree: snapshot.tree,
        change,
        adopted_paths,
        ignored_paths: BTreeSet::new(),
    }))
}
