//! Whether the open lanes allow a commit to be published. The guard uses nothing else of `lane`.

use std::path::PathBuf;

use super::broken::BrokenLane;
use super::context::LaneContext;
use super::observe::LaneView;
use super::reconcile::{load_open_views, load_view};
use super::scan::WorktreeCache;
use super::tracking::publication::{CommitScope, History, get_close_hint};
use crate::git::{Head, Repo};
use crate::model::{Change, CommitId, LaneName, NextStep, Refusal, RefusalReason, TreeId};
use crate::sys::program::resolve_existing;
use crate::{Context, Result, receipt};

/// A commit that git is about to create, merge, tag or push.
pub(crate) struct PublishedTip<'a> {
    pub commit: &'a CommitId,
    /// Whether it must contain all of an approved change, as a push or a tag must.
    pub must_be_complete: bool,
    /// The HEAD of the worktree that git runs in, as the earlier commands will have left it.
    pub head: Option<&'a Head>,
    /// Whether those commands replace the worktree's files.
    pub is_worktree_replaced: bool,
}

/// A lane's reason to deny the tip at `tip_index`, and the state of that lane.
pub(crate) struct Violation {
    pub tip_index: usize,
    pub refusal: Refusal,
    /// Why the lane cannot be released. `None` if it can.
    pub release_refusal: Option<Refusal>,
    pub needs_rebase: bool,
    pub close_hint: Option<String>,
}

/// The open lanes of one repository that have written.
pub(crate) struct PublicationGate {
    lanes: LaneContext,
    /// Shallow views. A worktree is scanned only when a decision or an explanation needs it.
    views: Vec<LaneView>,
    broken_lanes: Vec<BrokenLane>,
    worktree_cache: WorktreeCache,
}

impl PublicationGate {
    /// Returns `None` if there is no such lane.
    pub fn load(context: &Context, repo: &Repo) -> Result<Option<Self>> {
        let lanes = LaneContext::new(context, repo.clone());
        let (mut views, mut broken_lanes) =
            load_open_views(&lanes, &WorktreeCache::shallow(), |lane| {
                lane.work.is_some()
            })?;
        views.retain(|view| view.work().is_some());
        broken_lanes.retain(|broken| broken.may_have_work);
        let has_work = !views.is_empty() || !broken_lanes.is_empty();
        Ok(has_work.then(|| Self {
            lanes,
            views,
            broken_lanes,
            worktree_cache: WorktreeCache::default(),
        }))
    }

    pub fn list_lane_names(&self) -> impl ExactSizeIterator<Item = &LaneName> {
        let mut names: Vec<_> = self.views.iter().map(LaneView::name).collect();
        names.extend(self.broken_lanes.iter().map(|broken| &broken.name));
        names.into_iter()
    }

    /// Whether a lane's work is checked out in the worktree `repo`.
    pub fn is_active_in(&self, repo: &Repo) -> bool {
        self.list_views_in(repo).next().is_some()
            || self.broken_lanes.iter().any(|lane| lane.may_be_in(repo))
    }

    /// Returns the canonical root of each worktree in which a lane's work is checked out.
    pub fn list_worktree_roots(&self) -> Result<Vec<PathBuf>> {
        let mut roots: Vec<_> = self
            .views
            .iter()
            .filter(|view| !view.observation.worktree.is_not_checked_out())
            .map(|view| resolve_existing(view.repo.root()))
            .collect();
        if !self.broken_lanes.is_empty() {
            let mut worktrees = self.lanes.repo.list_worktrees()?;
            worktrees.retain(|worktree| self.is_active_in(worktree));
            roots.extend(
                worktrees
                    .iter()
                    .map(|worktree| resolve_existing(worktree.root())),
            );
        }
        Ok(roots)
    }

    /// Whether an unpushed commit that leads to `tip` contains a lane's work, approved or not.
    pub fn contains_work(&self, repo: &Repo, tip: &CommitId) -> Result<bool> {
        let mut broken_lanes = self.broken_lanes.clone();
        for view in &self.views {
            match History::read(repo, view.lane(), tip, CommitScope::Branch) {
                Ok(history) if history.has_lane_commits() => return Ok(true),
                Ok(_) => {}
                Err(error) => broken_lanes.push(BrokenLane::new(&self.lanes, view.name(), error)?),
            }
        }
        for broken in &broken_lanes {
            if broken.may_hold(repo, tip, None)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the receipt of each approved lane whose whole change is in one of `tips`.
    pub fn write_receipts(&self, repo: &Repo, tips: &[&CommitId]) -> Result<()> {
        for view in &self.views {
            let Ok(approval) = view.lane().get_valid_approval(&view.observation) else {
                continue;
            };
            for tip in tips {
                let history = History::read(repo, view.lane(), tip, CommitScope::Branch)?;
                if approval.is_released
                    || !history.has_lane_commits()
                    || history.find_violation(&approval.change, true)?.is_some()
                {
                    continue;
                }
                // The journal's lock orders this before or after a rejection, which deletes it.
                self.lanes.store.append(view.name(), |latest| {
                    if latest.lane.get_valid_approval(&view.observation) == Ok(approval) {
                        receipt::write_receipt(&view.repo, &latest.lane, approval)?;
                    }
                    Ok(Vec::new())
                })?;
                break;
            }
        }
        Ok(())
    }

    /// Returns the tree of all the files in the worktree `repo`, if that is a lane's tree.
    pub fn find_full_tree(&self, repo: &Repo) -> Result<Option<TreeId>> {
        let excludes_nothing = |view: &&LaneView| {
            let mut paths = view
                .work()
                .into_iter()
                .flat_map(|work| &work.excluded_paths);
            paths.all(|path| repo.to_absolute_path(path).symlink_metadata().is_err())
        };
        let Some(view) = self.list_views_in(repo).find(excludes_nothing) else {
            return Ok(None);
        };
        let view = self.load_full_view(view)?;
        if !is_checked_out_in(&view, repo) || !view.excluded_paths.is_empty() {
            return Ok(None);
        }
        Ok(view
            .lane()
            .get_tree_state(&view.observation)
            .ok()
            .map(|state| state.tree.clone()))
    }

    /// Returns a refusal for each lane in the worktree `repo` while a writer is running there.
    pub fn list_writer_refusals(&self, repo: &Repo) -> Vec<Refusal> {
        let refusals = self.list_views_in(repo).filter_map(|view| {
            let reason = RefusalReason::WriterRunning(view.observation.writer.clone()?);
            Some(Refusal {
                lane: view.name().clone(),
                reason,
            })
        });
        refusals.collect()
    }

    /// Returns a refusal for each lane in the worktree `repo` whose diff awaits an approval.
    pub fn list_unapproved_diffs(&self, repo: &Repo) -> Result<Vec<Refusal>> {
        use RefusalReason::{Closed, NotCheckedOut, NothingToReview};
        let mut refusals = Vec::new();
        for view in self.list_views_in(repo) {
            let view = self.load_full_view(view)?;
            refusals.extend(view.lane().get_diff_approval(&view.observation).err());
        }
        refusals.retain(|refusal| {
            !matches!(
                refusal.reason,
                NothingToReview | NotCheckedOut(_) | Closed(_)
            )
        });
        Ok(refusals)
    }

    /// Returns the first violation of each lane among `tips`. Fails if they may contain the work of
    /// a lane that cannot be read.
    pub fn check_publication(&self, repo: &Repo, tips: &[PublishedTip]) -> Result<Vec<Violation>> {
        let mut violations = Vec::new();
        let mut broken_lanes = self.broken_lanes.clone();
        for view in &self.views {
            match self.find_first_violation(view, repo, tips) {
                Ok(violation) => violations.extend(violation),
                Err(error) => broken_lanes.push(BrokenLane::new(&self.lanes, view.name(), error)?),
            }
        }
        for broken in &broken_lanes {
            for tip in tips {
                let head = tip
                    .head
                    .filter(|head| head.commit.as_ref() == Some(tip.commit));
                let branch = head.and_then(|head| head.branch.as_deref());
                if broken.may_hold(repo, tip.commit, branch)? {
                    return Err(broken.to_error());
                }
            }
        }
        Ok(violations)
    }

    fn find_first_violation(
        &self,
        view: &LaneView,
        repo: &Repo,
        tips: &[PublishedTip],
    ) -> Result<Option<Violation>> {
        for (tip_index, tip) in tips.iter().enumerate() {
            let Some(reason) = self.find_violation(view, repo, tip)? else {
                continue;
            };
            let view = self.load_full_view(view)?;
            return Ok(Some(Violation {
                tip_index,
                refusal: Refusal {
                    lane: view.name().clone(),
                    reason,
                },
                release_refusal: view.lane().check_can_release(&view.observation).err(),
                needs_rebase: view.get_next_step() == NextStep::Rebase,
                close_hint: get_close_hint(&view.scan, view.lane(), &view.observation)?,
            }));
        }
        Ok(None)
    }

    fn find_violation(
        &self,
        view: &LaneView,
        repo: &Repo,
        tip: &PublishedTip,
    ) -> Result<Option<RefusalReason>> {
        let lane = view.lane();
        let is_branch_tip = match tip
            .head
            .filter(|head| head.commit.as_ref() == Some(tip.commit))
        {
            Some(head) if head.branch.is_some() && head.branch == lane.location.branch => true,
            // The lane will follow a switch that keeps its edits in the worktree.
            Some(_) if !tip.is_worktree_replaced && is_checked_out_in(view, repo) => {
                is_checked_out_in(&self.load_full_view(view)?, repo)
            }
            _ => false,
        };
        let no_change = Change::default();
        let approval = lane.get_valid_approval(&view.observation);
        let approved = approval.map_or(&no_change, |approval| &approval.change);
        let scope = if is_branch_tip {
            CommitScope::Tip
        } else {
            CommitScope::Branch
        };
        let history = History::read(repo, lane, tip.commit, scope)?;
        let reason = history.find_violation(approved, tip.must_be_complete)?;
        if reason.is_none() && !history.only_touches_lane_files() {
            return Ok(None);
        }
        // Only a scan shows that the work has been stashed, or committed on another branch.
        let full_view = self.load_full_view(view)?;
        let scope = if !full_view.observation.worktree.is_not_checked_out() {
            return Ok(reason);
        } else if full_view.lane().location != lane.location {
            CommitScope::Branch
        } else if view.observation.worktree.is_not_checked_out() {
            return Ok(reason);
        } else {
            CommitScope::Touching
        };
        History::read(repo, full_view.lane(), tip.commit, scope)?
            .find_violation(approved, tip.must_be_complete)
    }

    fn list_views_in(&self, repo: &Repo) -> impl Iterator<Item = &LaneView> {
        self.views
            .iter()
            .filter(|view| is_checked_out_in(view, repo))
    }

    fn load_full_view(&self, view: &LaneView) -> Result<LaneView> {
        load_view(&self.lanes, view.name(), &self.worktree_cache)
    }
}

fn is_checked_out_in(view: &LaneView, repo: &Repo) -> bool {
    view.repo.git_dir() == repo.git_dir() && !view.observation.worktree.is_not_checked_out()
}
