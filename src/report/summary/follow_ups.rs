//! Combines a lane's current change with those that it landed before, which the same pull request
//! contains.

use crate::Result;
use crate::git::{MergeResult, Repo};
use crate::model::{Approval, Change, CloseReason, Event, FileDelta, Lane, RepoPath};
use crate::store::LaneRecord;

/// Returns the lane as it was at each landing before its current work, oldest first.
pub fn list_earlier_landings(record: &LaneRecord) -> Vec<Lane> {
    let mut landings: Vec<Lane> = Vec::new();
    let replay_before = |index: usize| {
        let events = record.entries[..index].iter().map(|entry| &entry.event);
        Lane::replay(record.lane.name.clone(), events)
    };
    for (index, entry) in record.entries.iter().enumerate() {
        match &entry.event {
            Event::Opened { .. } => landings.clear(),
            Event::Closed(CloseReason::Landed(_)) => landings.push(replay_before(index)),
            // A rebase reopens the landed work itself.
            Event::Rebased { .. } if is_landed(&replay_before(index)) => _ = landings.pop(),
            // An adopted change includes everything since its base.
            Event::ChangeAdopted { change, .. } => {
                let mut bases = landings.iter().map(|lane| Some(&lane.work.as_ref()?.base));
                if let Some(first) = bases.position(|base| base == Some(&change.base)) {
                    landings.truncate(first);
                }
            }
            _ => {}
        }
    }
    if is_landed(&record.lane) {
        landings.pop();
    }
    landings
}

fn is_landed(lane: &Lane) -> bool {
    matches!(lane.close_reason, Some(CloseReason::Landed(_)))
}

pub fn get_approval(lane: &Lane) -> Option<&Approval> {
    lane.work.as_ref()?.approval.as_ref()
}

/// Returns the net change of `landings` followed by `current`.
pub fn compose_changes(repo: &Repo, landings: &[Lane], current: &Change) -> Result<Change> {
    let approvals = landings.iter().filter_map(get_approval);
    let mut net_change = Change::default();
    for change in approvals.map(|approval| &approval.change).chain([current]) {
        for (path, later) in &change.0 {
            if let Some(earlier) = net_change.0.get_mut(path)
                && earlier.new != later.old
            {
                transplant_delta(repo, path, earlier, later)?;
            }
        }
        net_change.extend(change);
    }
    Ok(net_change)
}

/// Another commit changed `path` between `earlier` and `later`. This applies its edit to both sides
/// of `earlier`, so that the report omits it. An edit that overlaps `earlier` remains in the report.
fn transplant_delta(
    repo: &Repo,
    path: &RepoPath,
    earlier: &mut FileDelta,
    later: &FileDelta,
) -> Result<()> {
    let build_trees = |delta: &FileDelta| {
        repo.build_change_trees(&Change([(path.clone(), delta.clone())].into()))
    };
    let (old_tree, new_tree) = build_trees(earlier)?;
    let (edited_tree, _) = build_trees(later)?;
    if let MergeResult::Merged(tree) = repo.merge_trees(&new_tree, &edited_tree, &old_tree)? {
        let mut added_files = repo.diff_trees(&repo.empty_tree(), &tree)?;
        earlier.old = added_files.0.remove(path).and_then(|delta| delta.new);
        earlier.new.clone_from(&later.old);
    }
    Ok(())
}
