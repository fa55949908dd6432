//! Keeps an open lane's base commit from garbage collection, and replaces one that is gone.

use std::collections::BTreeSet;
use std::fs;

use super::context::LaneContext;
use crate::Result;
use crate::git::{IndexUpdate, Repo};
use crate::model::{Base, Event, Work};
use crate::store::LaneRecord;
use crate::sys::files;

/// The file in a lane's directory that has the target of its ref, so that reading it needs no git
/// process.
const MARKER_FILE: &str = "base";

/// Points `refs/twogate/bases/LANE` at the base of an open lane, and deletes that of a closed one.
pub(super) fn update_base_ref(repo: &Repo, record: &LaneRecord) {
    let work = record.lane.get_open_work();
    let base = work.and_then(|work| work.base.commit.as_ref());
    let marker_path = record.dir.join(MARKER_FILE);
    let current = fs::read_to_string(&marker_path).unwrap_or_default();
    let expected = base.map_or("", |base| base.as_str());
    if current == expected || repo.is_read_only() {
        return;
    }
    // The next observation retries after a failure.
    let ref_name = format!("refs/twogate/bases/{}", record.lane.name);
    if repo.set_ref(&ref_name, base).is_ok() {
        let _ = files::write_atomic_no_sync(&marker_path, &[expected.as_bytes()]);
    }
}

/// Returns the event that moves the lane to a new base, if git no longer has its base commit.
pub(super) fn replace_missing_base(
    lanes: &LaneContext,
    record: &LaneRecord,
) -> Result<Option<Event>> {
    let Some(work) = record.lane.get_open_work() else {
        return Ok(None);
    };
    let Some(missing_commit) = &work.base.commit else {
        return Ok(None);
    };
    let repo = lanes.get_worktree(&record.lane)?;
    if repo.has_commit(missing_commit)? {
        return Ok(None);
    }
    let base = select_base(&repo, record, work)?;
    let deltas = work.turn_edits.0.iter();
    let update: IndexUpdate = deltas
        .map(|(path, delta)| (path.clone(), delta.new.clone()))
        .collect();
    let tree = repo.update_tree(&base.tree, &update)?;
    Ok(Some(Event::Rebased {
        change: repo.diff_trees(&base.tree, &tree)?,
        base,
        tree,
        overlapping_paths: BTreeSet::new(),
    }))
}

/// Returns the newest commit on the lane's branch that was authored before the lane got its base,
/// and has none of the lane's work. Amending or rewriting a commit preserves its author date.
fn select_base(repo: &Repo, record: &LaneRecord, work: &Work) -> Result<Base> {
    let sets_base = |event: &Event| match event {
        Event::WriteStarted(start) => start.base == work.base,
        Event::ChangeAdopted { change, .. } => change.base == work.base,
        Event::Rebased { base, .. } => *base == work.base,
        _ => false,
    };
    let entry = record.entries.iter().find(|entry| sets_base(&entry.event));
    let base_time = entry.or(record.entries.first());
    let base_time = base_time.map_or(i64::MIN, |entry| entry.timestamp.as_second());
    let tip = match &record.lane.location.branch {
        Some(branch) => repo.find_branch_tip(branch)?,
        None => None,
    };
    let commits = match tip.or(repo.read_head()?.commit) {
        Some(tip) => repo.list_commit_infos(&["--first-parent", tip.as_str()])?,
        None => Vec::new(),
    };
    let empty_tree = repo.empty_tree();
    for commit in commits {
        let adoption = work.adoption.as_ref();
        let is_adopted = adoption.is_some_and(|adoption| adoption.commits.contains(&commit.id));
        if commit.author_time > base_time || is_adopted {
            continue;
        }
        let Some(tree) = repo.resolve_commit_tree(commit.id.as_str())? else {
            continue;
        };
        let files = repo.diff_trees(&empty_tree, &tree)?;
        let has_lane_work = work.turn_edits.paths().any(|path| {
            let version = files.0.get(path).and_then(|delta| delta.new.as_ref());
            work.has_written(path, version)
        });
        if !has_lane_work {
            return Ok(Base {
                commit: Some(commit.id),
                tree,
            });
        }
    }
    Ok(Base {
        commit: None,
        tree: empty_tree,
    })
}
