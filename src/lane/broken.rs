//! A lane whose journal or worktree cannot be read. It must not affect the other lanes.

use std::collections::BTreeSet;
use std::slice;

use serde::Serialize;

use super::context::LaneContext;
use super::tracking::attribution::ApprovedVersions;
use super::tracking::publication::compute_introduced_change;
use crate::git::{RemoteCommits, Repo};
use crate::model::{CommitId, Lane, LaneName};
use crate::{Error, Result};

/// A lane that could not be observed.
#[derive(Debug, Clone, Serialize)]
pub struct BrokenLane {
    /// The lane's name.
    pub name: LaneName,
    /// The error.
    pub cause: String,
    /// What to do about it.
    pub hint: String,
    /// `None` if the journal cannot be read.
    #[serde(skip)]
    lane: Option<Lane>,
    /// Whether it may have written anything.
    #[serde(skip)]
    pub(super) may_have_work: bool,
}

impl BrokenLane {
    /// Returns `error` itself if it is an interruption, which is not specific to the lane.
    pub(super) fn new(lanes: &LaneContext, name: &LaneName, error: Error) -> Result<Self> {
        if matches!(error, Error::Interrupted(_)) {
            return Err(error);
        }
        let record = lanes.store.load(name).ok().flatten();
        let lane = record.map(|record| record.lane);
        let mut cause = error.to_string();
        if !cause.contains(&format!("`{name}`")) {
            cause = format!("`{name}` cannot be read: {cause}");
        }
        Ok(Self {
            name: name.clone(),
            cause,
            hint: error.hint().unwrap_or_default(),
            may_have_work: match &lane {
                Some(lane) => lane.get_open_work().is_some(),
                None => lanes.store.may_have_written(name),
            },
            lane,
        })
    }

    /// Returns the error that the lane's own commands report.
    pub fn to_error(&self) -> Error {
        Error::state(&self.cause, &self.hint)
    }

    /// Whether its work may be checked out in the worktree `repo`.
    pub(super) fn may_be_in(&self, repo: &Repo) -> bool {
        self.lane
            .as_ref()
            .is_none_or(|lane| lane.location.worktree.as_deref() == repo.worktree_name())
    }

    /// Whether an unpushed commit in `tip` may contain the lane's work. `branch` is the branch that
    /// is about to point at `tip`.
    ///
    /// The lane may hold any version of its own paths, and anything on its branch. If its journal
    /// does not name those, it may hold every version that no other lane has an approval for.
    pub(super) fn may_hold(
        &self,
        repo: &Repo,
        tip: &CommitId,
        branch: Option<&str>,
    ) -> Result<bool> {
        let lane = self.lane.as_ref();
        let work = lane.and_then(Lane::get_open_work);
        let lane_branch = lane.and_then(|lane| lane.location.branch.as_deref());
        let mut excluded = Vec::new();
        if let Some(base) = work.and_then(|work| work.base.commit.as_ref())
            && repo.has_commit(base)?
        {
            excluded.push(base.clone());
        }
        let list_unpushed = |tip: &CommitId| {
            repo.list_commits(slice::from_ref(tip), &excluded, RemoteCommits::Exclude)
        };
        let mut branch_commit_ids = BTreeSet::new();
        if let Some(lane_branch) = lane_branch
            && let Some(lane_tip) = repo.find_branch_tip(lane_branch)?
        {
            let commits = list_unpushed(&lane_tip)?;
            branch_commit_ids.extend(commits.into_iter().map(|commit| commit.id));
        }
        let is_lane_branch = branch == lane_branch && (branch.is_some() || self.may_be_in(repo));
        let approvals = ApprovedVersions::new(repo, lane);
        for commit in list_unpushed(tip)? {
            let is_on_branch = is_lane_branch || branch_commit_ids.contains(&commit.id);
            for (path, delta) in compute_introduced_change(repo, &commit)?.0 {
                let is_lane_path = work.is_none_or(|work| {
                    work.pending_scan.is_some() || work.written_versions.contains_key(&path)
                });
                if (is_on_branch || is_lane_path)
                    && !approvals.contains(&path, delta.new.as_ref())?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
