//! Reads a lane's plan file, locks and worktree. Nothing here appends to a journal.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::context::LaneContext;
use super::scan::{WorktreeCache, WorktreeScan};
use super::tracking::publication::{CommitScope, History};
use super::tracking::{base, stash};
use crate::config::{Settings, Source, Verifier};
use crate::git::Repo;
use crate::model::{
    Base, Lane, LaneName, NextStep, Observation, PlanHash, RepoPath, RestoreAction, TreeState,
    Work, WorktreeState, get_next_step,
};
use crate::store::LaneRecord;
use crate::{Result, text};

/// A lane's journal, with an observation of its current state.
pub(crate) struct LaneView {
    pub record: LaneRecord,
    pub observation: Observation,
    /// The lane's worktree, or the caller's if that no longer exists.
    pub repo: Repo,
    /// The untracked files that exist now, and are not part of the lane's tree.
    pub excluded_paths: BTreeSet<RepoPath>,
    pub scan: Rc<WorktreeScan>,
    /// The bytes that `observation.plan` is the hash of.
    pub plan: Option<Vec<u8>>,
}

impl LaneView {
    /// Reads the plan file. The worktree is not scanned yet.
    pub(super) fn new(record: LaneRecord, scan: Rc<WorktreeScan>) -> Result<Self> {
        let plan = record.read_plan()?;
        Ok(Self {
            record,
            observation: Observation {
                plan: plan.as_ref().map(PlanHash::compute),
                ..Observation::default()
            },
            repo: scan.repo.clone(),
            excluded_paths: BTreeSet::new(),
            scan,
            plan,
        })
    }

    /// Loads the journal and finds the worktree, without reading any file there.
    pub(super) fn without_observation(lanes: &LaneContext, name: &LaneName) -> Result<Self> {
        let record = lanes.load_record(name)?;
        let scan = WorktreeScan::new(lanes.get_worktree(&record.lane)?);
        Self::new(record, scan)
    }

    pub fn lane(&self) -> &Lane {
        &self.record.lane
    }

    pub fn name(&self) -> &LaneName {
        &self.record.lane.name
    }

    /// The work of an open lane.
    pub fn work(&self) -> Option<&Work> {
        self.lane().get_open_work()
    }

    pub fn get_next_step(&self) -> NextStep {
        get_next_step(self.lane(), &self.observation)
    }

    /// Returns the lane's base, or HEAD if it has not written yet.
    pub(super) fn get_base(&self) -> Result<Base> {
        if let Some(work) = self.work() {
            return Ok(work.base.clone());
        }
        let head = self.scan.read_head()?;
        Ok(Base {
            commit: head.commit.clone(),
            tree: head.tree.clone(),
        })
    }

    pub(super) fn decode_plan(&self) -> Result<String> {
        let path = self.record.plan_path();
        text::decode(
            self.plan.as_deref().unwrap_or_default(),
            &path.display().to_string(),
        )
    }

    /// Stores the plan's bytes, so that an approved plan can be restored and compared with an edit.
    pub(super) fn store_plan(&self) -> Result<()> {
        if let Some(plan) = &self.plan {
            self.record.store_blob(plan)?;
        }
        Ok(())
    }

    /// Returns a cache for another observation, when the worktree cannot have changed.
    pub(super) fn to_cache(&self) -> WorktreeCache {
        WorktreeCache::from_scan(&self.scan)
    }

    /// Loads the settings from the lane's base, which the lane cannot edit.
    pub(super) fn load_settings(&self, lanes: &LaneContext) -> Result<Settings> {
        let base = self.get_base()?;
        Settings::load(
            &lanes.context,
            Source::LaneBase(&self.repo, &base.tree, self.name()),
        )
    }

    /// Loads the role and the adapter from the lane's base.
    pub(super) fn load_verifier(&self) -> Result<Verifier> {
        Verifier::load(Source::LaneBase(
            &self.repo,
            &self.get_base()?.tree,
            self.name(),
        ))
    }

    /// Sets `observation.worktree` and `excluded_paths` for a lane whose branch is checked out.
    pub(super) fn scan_worktree(&mut self) -> Result<()> {
        let lane = self.lane();
        let Some(work) = self.work() else {
            return Ok(());
        };
        let snapshot = match self.scan.take_snapshot(&work.excluded_paths)? {
            Ok(snapshot) => snapshot,
            Err(paths) => {
                self.observation.worktree = WorktreeState::Unhashable(paths);
                return Ok(());
            }
        };
        let mut state = TreeState {
            tree: snapshot.tree,
            rules: snapshot.rules,
            newer_base: None,
            unapproved_commit: None,
        };
        let approval = lane.get_valid_approval(&self.observation).ok();
        let approval = approval.filter(|approval| approval.diff.tree == state.tree);
        let head_commit = self.scan.read_head()?.commit.as_ref();
        let tip = head_commit.filter(|commit| Some(*commit) != work.base.commit.as_ref());
        if let Some((approval, tip)) = approval.zip(tip) {
            let history = History::read(&self.repo, lane, tip, CommitScope::Tip)?;
            state.unapproved_commit = history.find_unapproved_commit(&approval.change)?;
        }
        if approval.is_none() || state.unapproved_commit.is_some() {
            state.newer_base =
                base::find_newer_or_merging_base(&self.repo, lane, tip, &state.tree)?;
        }
        let stash_index = match approval {
            Some(_) => None,
            None => stash::find_unapplied_entry(&self.scan, &self.record, work, &state.tree)?,
        };
        self.observation.worktree = match stash_index {
            Some(index) => {
                let directory = self.repo.get_directory();
                WorktreeState::NotCheckedOut(RestoreAction::PopStash { directory, index })
            }
            None => WorktreeState::CheckedOut(state),
        };
        self.excluded_paths = snapshot.excluded_paths;
        Ok(())
    }
}
