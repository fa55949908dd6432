//! Which commits contain a lane's work, and what they may contain. `release` and the guard share
//! these rules.

use std::collections::BTreeSet;

use super::{Change, CommitId, FileVersion, RepoPath, Work};

/// The ids of the empty blob, with SHA-1 and with SHA-256.
const EMPTY_BLOB_IDS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

/// Where a commit that is not a lane's own comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommitOrigin {
    /// It was committed before the lane's first write.
    BeforeLane,
    /// It has the author, the author date and the subject of a commit on the lane's branch.
    CherryPick,
    /// It is on a remote, and was not created in this repository.
    Fetched,
    /// Any other commit.
    Local,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnpushedCommit {
    pub id: CommitId,
    pub parents: Vec<CommitId>,
    /// The file versions that it has and none of its parents has.
    pub introduced: Change,
    /// Whether it descends from the base on the lane's branch.
    pub is_on_branch: bool,
    /// Whether it copies the lane's work, as [`Work::is_copied_by`] decides.
    pub is_copy: bool,
}

impl Work {
    /// Whether `change`, which has this `origin`, copies this work. `turn_states` are the net edits
    /// after each earlier turn.
    ///
    /// Two authors can delete the same file, add the same empty file or set the same mode, so only
    /// new content is evidence on its own. A fetched commit must also modify every path of the
    /// work, as a squash merge does.
    pub fn is_copied_by(
        &self,
        change: &Change,
        origin: CommitOrigin,
        turn_states: &[Change],
    ) -> bool {
        let has_content = change.0.iter().any(|(path, delta)| {
            self.has_written(path, delta.new.as_ref())
                && is_new_content(delta.old.as_ref(), delta.new.as_ref())
        });
        let states = turn_states.iter().chain([&self.turn_edits]);
        let mut states = states.filter(|state| !state.is_empty());
        match origin {
            CommitOrigin::BeforeLane => false,
            CommitOrigin::CherryPick => self.has_written_any(change),
            CommitOrigin::Fetched => {
                has_content
                    && states.any(|state| state.paths().all(|path| change.0.contains_key(path)))
            }
            CommitOrigin::Local => {
                has_content
                    || states.any(|state| {
                        let mut deltas = state.0.iter();
                        deltas.all(|(path, delta)| change.results_in(path, delta.new.as_ref()))
                    })
            }
        }
    }

    /// Whether `change`, which was made in this repository, copies this work.
    pub fn is_copied_locally_by(&self, change: &Change) -> bool {
        self.is_copied_by(change, CommitOrigin::Local, &[])
    }
}

fn is_new_content(old: Option<&FileVersion>, new: Option<&FileVersion>) -> bool {
    new.is_some_and(|new| {
        !EMPTY_BLOB_IDS.contains(&new.blob.as_str()) && old.is_none_or(|old| old.blob != new.blob)
    })
}

impl UnpushedCommit {
    /// Returns the members of `commits`, which lists parents first, that contain the lane's work.
    pub fn filter_lane_commits(commits: &[Self]) -> Vec<&Self> {
        let mut lane_commit_ids = BTreeSet::new();
        let mut lane_commits = Vec::new();
        for commit in commits {
            if commit.is_on_branch
                || commit
                    .parents
                    .iter()
                    .any(|parent| lane_commit_ids.contains(parent))
                || commit.is_copy
            {
                lane_commit_ids.insert(&commit.id);
                lane_commits.push(commit);
            }
        }
        lane_commits
    }
}

/// Returns the paths at which a commit `introduced` a version that is in neither the base nor the
/// `approved` change. `from_base` is the change from the base to the commit.
pub fn find_unapproved_paths(
    introduced: &Change,
    from_base: &Change,
    approved: &Change,
) -> Vec<RepoPath> {
    let deltas = introduced.0.iter();
    deltas
        .filter(|(path, delta)| {
            from_base.0.contains_key(path) && !approved.results_in(path, delta.new.as_ref())
        })
        .map(|(path, _)| path.clone())
        .collect()
}

/// Returns the paths of the `approved` change that a commit lacks. `from_base` is the change from
/// the base to the commit.
pub fn find_missing_paths(from_base: &Change, approved: &Change) -> Vec<RepoPath> {
    let deltas = approved.0.iter();
    deltas
        .filter(|(path, delta)| from_base.0.get(*path) != Some(*delta))
        .map(|(path, _)| path.clone())
        .collect()
}
