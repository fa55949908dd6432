//! Observations of the in-memory git, and the events for external changes.

use twogate::model::command::{TurnReport, decide_interrupted_turn};
use twogate::model::{
    Change, CloseReason, Event, GitDirectory, GitRulesHash, LaneLocation, Observation, PlanHash,
    RepoPath, RestoreAction, SwitchTarget, TreeState, UnapprovedCommit, UnpushedCommit, Work,
    WorktreeState, find_missing_paths,
};

use super::super::builders::build_unhashable_paths;
use super::super::git::{
    Commit, build_commit_id, build_tree_id, diff_files, parse_commit_id, parse_tree_id,
};
use super::{Result, Simulation};

impl Simulation {
    pub fn observe_lane(&self) -> Observation {
        Observation {
            plan: self.plan_file.as_ref().map(PlanHash::compute),
            worktree: self
                .lane
                .get_open_work()
                .map_or_default(|work| self.scan_worktree(work)),
            ..Observation::default()
        }
    }

    fn scan_worktree(&self, work: &Work) -> WorktreeState {
        if work.is_recovering {
            return WorktreeState::NotCheckedOut(RestoreAction::Recover);
        }
        if let Some(branch) = &self.lane.location.branch
            && branch != self.git.branch
        {
            return WorktreeState::NotCheckedOut(RestoreAction::Switch {
                directory: GitDirectory::default(),
                target: SwitchTarget::Branch(branch.clone()),
                stash_index: None,
            });
        }
        if let Some(reason) = self.git.unhashable_reason {
            return WorktreeState::Unhashable(build_unhashable_paths(reason));
        }
        let merge_base = self.git.find_merge_base(self.git.head, self.git.remote);
        let has_newer_base = !self.git.contains(get_base_commit(work), merge_base)
            && self.list_lane_paths_in_commit(work, merge_base).is_empty();
        WorktreeState::CheckedOut(TreeState {
            tree: build_tree_id(self.git.files),
            rules: GitRulesHash::compute([u8::from(self.git.has_exclude_file)]),
            newer_base: has_newer_base.then(|| build_commit_id(merge_base)),
            unapproved_commit: self.find_unapproved_commit(work),
        })
    }

    pub(super) fn get_location(&self) -> LaneLocation {
        LaneLocation {
            branch: Some(self.git.branch.to_owned()),
            ..self.lane.location.clone()
        }
    }

    /// Returns the unpushed commits in HEAD that the lane's base does not contain.
    pub(super) fn list_commits_after_base(&self) -> Vec<Commit> {
        let base = self
            .lane
            .work
            .as_ref()
            .map_or(self.git.head, get_base_commit);
        let mut commits = self.git.list_unpushed_commits();
        commits.retain(|commit| !self.git.contains(base, *commit));
        commits
    }

    pub(super) fn diff_from_base(&self, work: &Work, commit: Commit) -> Change {
        diff_files(parse_tree_id(&work.base.tree), self.git.get_files(commit))
    }

    /// Returns the paths at which `commit` contains a version that a turn wrote.
    pub(super) fn list_lane_paths_in_commit(&self, work: &Work, commit: Commit) -> Vec<RepoPath> {
        let deltas = self.diff_from_base(work, commit).0.into_iter();
        deltas
            .filter(|(path, delta)| work.has_written(path, delta.new.as_ref()))
            .map(|(path, _)| path)
            .collect()
    }

    fn find_unapproved_commit(&self, work: &Work) -> Option<UnapprovedCommit> {
        let git = &self.git;
        let describe_commit = |commit| UnpushedCommit {
            id: build_commit_id(commit),
            parents: vec![build_commit_id(git.get_parent(commit))],
            introduced: diff_files(git.get_files(git.get_parent(commit)), git.get_files(commit)),
            is_on_branch: true,
            is_copy: false,
        };
        let commits: Vec<_> = self
            .list_commits_after_base()
            .into_iter()
            .map(describe_commit)
            .collect();
        let approved = work
            .approval
            .as_ref()
            .map_or_default(|approval| approval.change.clone());
        UnpushedCommit::filter_lane_commits(&commits)
            .into_iter()
            .find_map(|commit| {
                let from_base = self.diff_from_base(work, parse_commit_id(commit.id.as_str()));
                let paths = work.find_paths_to_squash(commit, &from_base, &approved);
                (!paths.is_empty()).then(|| UnapprovedCommit {
                    commit: commit.id.clone(),
                    paths,
                    last_valid_commit: commit.parents.first().cloned(),
                    directory: GitDirectory::default(),
                    is_merging: false,
                })
            })
    }

    /// Appends the events for an interrupted turn, a branch switch or a landed change.
    pub(super) fn reconcile(&mut self) -> Result {
        let empty_report = TurnReport {
            thread: None,
            call: None,
            response: None,
        };
        let report = self.turn_checkpoint.clone().unwrap_or(empty_report);
        self.append_events(decide_interrupted_turn(&self.lane, report))?;
        self.record_turn_changes()?;
        if let Some(work) = self.lane.get_open_work()
            && self.lane.location != self.get_location()
            && work.has_written_any(&diff_files(parse_tree_id(&work.base.tree), self.git.files))
        {
            self.append_event(Event::LocationChanged {
                location: self.get_location(),
            })?;
        }
        if let Some(commit) = self.find_landed_commit() {
            self.append_event(Event::Closed(CloseReason::Landed(build_commit_id(commit))))?;
        }
        Ok(())
    }

    fn find_landed_commit(&self) -> Option<Commit> {
        let work = self.lane.get_open_work()?;
        let approval = self.lane.get_valid_approval(&self.observe_lane()).ok()?;
        let is_head_eligible = approval.is_released && self.find_unapproved_commit(work).is_none();
        // Only a commit after the base counts: an earlier one has the approved content if the lane
        // reverts an unpushed commit.
        let last_pushed = self.git.find_merge_base(self.git.head, self.git.remote);
        let is_after_base = !self.git.contains(get_base_commit(work), last_pushed);
        let head = is_head_eligible.then_some(self.git.head);
        let remote = is_after_base.then_some(last_pushed);
        head.into_iter().chain(remote).find(|commit| {
            let from_base = self.diff_from_base(work, *commit);
            let has_removed_content = work.adoption.is_some()
                && !work
                    .find_unapproved_tip_paths(&[], &from_base, &approval.change)
                    .is_empty();
            find_missing_paths(&from_base, &approval.change).is_empty() && !has_removed_content
        })
    }
}

pub(super) fn get_base_commit(work: &Work) -> Commit {
    parse_commit_id(work.base.commit.as_ref().unwrap().as_str())
}
