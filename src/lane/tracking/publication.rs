//! The commits that contain a lane's work: whether they may be published, and whether it has
//! landed.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use super::adopted::has_only_upstream_additions;
use super::attribution::Attribution;
use super::location::find_lane_tip;
use crate::Result;
use crate::git::{Commit, RemoteCommits, Repo};
use crate::lane::scan::WorktreeScan;
use crate::model::{
    Change, CommitId, Gate, Lane, LaneCommand, Observation, RefusalReason, TreeId,
    UnapprovedCommit, UnpushedCommit, Work, find_missing_paths,
};

/// The unpushed commits that lead to one tip and contain a lane's work.
pub(crate) struct History<'a> {
    repo: &'a Repo,
    work: &'a Work,
    /// Parents first.
    lane_commits: Vec<(UnpushedCommit, Commit)>,
    /// The base, and the commits that are known to descend from it.
    base_descendants: BTreeSet<CommitId>,
    /// Whether any unpushed commit in the tip modifies a file that a turn wrote.
    touches_lane_files: bool,
}

/// Which descendants of the base count as a lane's commits, whatever they contain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CommitScope {
    /// Those that lead to the tip, which is or is about to be that of the lane's branch.
    Tip,
    /// Those on the lane's branch.
    Branch,
    /// Those on its branch that modify its files. While the work is stashed, the others are the
    /// user's.
    Touching,
}

impl<'a> History<'a> {
    pub fn read(
        repo: &'a Repo,
        lane: &'a Lane,
        tip: &CommitId,
        scope: CommitScope,
    ) -> Result<Self> {
        let work = lane
            .work
            .as_ref()
            .expect("only a lane with work has a history");
        let branch_tip = if scope == CommitScope::Tip {
            Some(tip.clone())
        } else {
            find_lane_tip(repo, lane)?
        };
        let tips: Vec<_> = iter::once(tip.clone()).chain(branch_tip.clone()).collect();
        let commits =
            repo.list_commits(&tips, work.base.commit.as_slice(), RemoteCommits::Exclude)?;
        let commits_by_id: BTreeMap<_, _> =
            commits.iter().map(|commit| (&commit.id, commit)).collect();

        let get_first_parent = |id: &&CommitId| commits_by_id.get(*id)?.parents.first();
        let branch_commit_ids: BTreeSet<_> =
            iter::successors(branch_tip.as_ref(), get_first_parent).collect();
        let mut reachable_ids = BTreeSet::from([tip]);
        for commit in commits.iter().rev() {
            if reachable_ids.contains(&commit.id) {
                reachable_ids.extend(&commit.parents);
            }
        }

        let base = work.base.commit.as_ref();
        let mut base_descendants = BTreeSet::from_iter(base.cloned());
        let mut touches_lane_files = false;
        let attribution = Attribution::new(repo, lane, work);
        let mut unpushed_commits = Vec::new();
        for commit in commits
            .iter()
            .filter(|commit| reachable_ids.contains(&commit.id))
        {
            for pushed_parent in commit
                .parents
                .iter()
                .filter(|parent| !commits_by_id.contains_key(parent))
            {
                if base.map_or(Ok(true), |base| repo.is_ancestor(base, pushed_parent))? {
                    base_descendants.insert(pushed_parent.clone());
                }
            }
            let is_descendant = base.is_none()
                || commit
                    .parents
                    .iter()
                    .any(|id| base_descendants.contains(id));
            if is_descendant {
                base_descendants.insert(commit.id.clone());
            }
            let is_touching = commit
                .change
                .paths()
                .any(|path| work.written_versions.contains_key(path));
            touches_lane_files |= is_touching;
            let introduced = compute_introduced_change(repo, commit)?;
            let is_on_branch = is_descendant
                && branch_commit_ids.contains(&commit.id)
                && (scope != CommitScope::Touching || is_touching);
            unpushed_commits.push(UnpushedCommit {
                id: commit.id.clone(),
                parents: commit.parents.clone(),
                is_copy: !is_on_branch && attribution.is_copy(&commit.id, &introduced)?,
                introduced,
                is_on_branch,
            });
        }
        let lane_commits = UnpushedCommit::filter_lane_commits(&unpushed_commits)
            .into_iter()
            .map(|unpushed| (unpushed.clone(), commits_by_id[&unpushed.id].clone()))
            .collect();
        Ok(Self {
            repo,
            work,
            lane_commits,
            base_descendants,
            touches_lane_files,
        })
    }

    pub fn has_lane_commits(&self) -> bool {
        !self.lane_commits.is_empty()
    }

    /// Whether a commit modifies the lane's files, although none contains the lane's work.
    pub fn only_touches_lane_files(&self) -> bool {
        self.touches_lane_files && self.lane_commits.is_empty()
    }

    /// Returns the first commit with a version that is in neither the base nor `approved`.
    pub fn find_unapproved_commit(&self, approved: &Change) -> Result<Option<UnapprovedCommit>> {
        let mut cumulative_change = CumulativeChange::new(self.repo, self.work);
        for (unpushed, commit) in &self.lane_commits {
            let paths = self.work.find_paths_to_squash(
                unpushed,
                cumulative_change.advance_to(commit)?,
                approved,
            );
            if paths.is_empty() {
                continue;
            }
            let parent = commit
                .parents
                .first()
                .filter(|parent| self.base_descendants.contains(parent));
            return Ok(Some(UnapprovedCommit {
                commit: commit.id.clone(),
                paths,
                last_valid_commit: parent.or(self.work.base.commit.as_ref()).cloned(),
                directory: self.repo.get_directory(),
                is_merging: self.repo.is_merging(),
            }));
        }
        Ok(None)
    }

    /// Refuses a tip of adopted work that still has a version which is not `approved`.
    pub fn find_unapproved_tip(&self, approved: &Change) -> Result<Option<RefusalReason>> {
        let (Some(_), Some((_, tip))) = (&self.work.adoption, self.lane_commits.last()) else {
            return Ok(None);
        };
        let commits: Vec<_> = self.lane_commits.iter().map(|(commit, _)| commit).collect();
        let from_base = self.repo.diff_trees(&self.work.base.tree, &tip.tree)?;
        let paths = self
            .work
            .find_unapproved_tip_paths(&commits, &from_base, approved);
        Ok((!paths.is_empty()).then(|| RefusalReason::UnapprovedTip(tip.id.clone(), paths)))
    }

    /// Returns why the tip may not be published. `approved` is empty without a valid approval.
    /// `must_be_complete` is for a push or a tag, which must contain all of `approved`.
    pub fn find_violation(
        &self,
        approved: &Change,
        must_be_complete: bool,
    ) -> Result<Option<RefusalReason>> {
        if let Some(commit) = self.find_unapproved_commit(approved)? {
            return Ok(Some(RefusalReason::UnapprovedCommit(commit)));
        }
        if let Some(reason) = self.find_unapproved_tip(approved)? {
            return Ok(Some(reason));
        }
        // Every descendant of a lane commit is a lane commit, so the last one is the tip.
        if must_be_complete && let Some((_, tip)) = self.lane_commits.last() {
            let from_base = self.repo.diff_trees(&self.work.base.tree, &tip.tree)?;
            let missing_paths = find_missing_paths(&from_base, approved);
            if !missing_paths.is_empty() {
                return Ok(Some(RefusalReason::IncompleteCommit(
                    tip.id.clone(),
                    missing_paths,
                )));
            }
        }
        Ok(None)
    }
}

/// The change from a lane's base to each commit of a sequence. It runs git only for a commit whose
/// first parent is not the previous commit.
struct CumulativeChange<'a> {
    repo: &'a Repo,
    base_tree: &'a TreeId,
    previous_commit: Option<CommitId>,
    change: Change,
}

impl<'a> CumulativeChange<'a> {
    fn new(repo: &'a Repo, work: &'a Work) -> Self {
        Self {
            repo,
            base_tree: &work.base.tree,
            previous_commit: work.base.commit.clone(),
            change: Change::default(),
        }
    }

    fn advance_to(&mut self, commit: &Commit) -> Result<&Change> {
        if commit.parents.first() == self.previous_commit.as_ref() {
            self.change.extend(&commit.change);
        } else {
            self.change = self.repo.diff_trees(self.base_tree, &commit.tree)?;
        }
        self.previous_commit = Some(commit.id.clone());
        Ok(&self.change)
    }
}

/// Returns the versions that `commit` has and none of its parents has.
pub(in crate::lane) fn compute_introduced_change(repo: &Repo, commit: &Commit) -> Result<Change> {
    let mut change = commit.change.clone();
    for parent in commit.parents.iter().skip(1) {
        if let Some(parent_tree) = repo.resolve_commit_tree(parent.as_str())? {
            let from_parent = repo.diff_trees(&parent_tree, &commit.tree)?;
            change.0.retain(|path, _| from_parent.0.contains_key(path));
        }
    }
    Ok(change)
}

/// Returns the commit at which `lane` has landed: it contains the approved change, and is released
/// or on a remote.
pub(in crate::lane) fn find_landed_commit(
    scan: &WorktreeScan,
    lane: &Lane,
    observation: &Observation,
) -> Result<Option<CommitId>> {
    let approval = lane.work.as_ref().and_then(|work| work.approval.as_ref());
    find_approved_commit(
        scan,
        lane,
        observation,
        approval.is_some_and(|approval| approval.is_released),
    )
}

/// Returns how to close a lane whose approved change is committed, and whose worktree has changed
/// since.
pub(crate) fn get_close_hint(
    scan: &WorktreeScan,
    lane: &Lane,
    observation: &Observation,
) -> Result<Option<String>> {
    let has_changed = lane
        .get_diff_approval(observation)
        .is_err_and(|refusal| refusal.reason == RefusalReason::Changed(Gate::Review));
    if !has_changed {
        return Ok(None);
    }
    Ok(
        find_approved_commit(scan, lane, observation, true)?.map(|commit| {
            let release = LaneCommand::Release.format(&lane.name);
            format!(
                "if the later edits are not its work, close it with `{release} --at {commit:.12}`"
            )
        }),
    )
}

/// Returns the first commit that completes the approved change and is on a remote. With
/// `allow_unpushed`, a commit whose history has no unapproved content matches too.
fn find_approved_commit(
    scan: &WorktreeScan,
    lane: &Lane,
    observation: &Observation,
    allow_unpushed: bool,
) -> Result<Option<CommitId>> {
    let Some(work) = lane.get_open_work() else {
        return Ok(None);
    };
    let Ok(approval) = lane.get_valid_approval(observation) else {
        return Ok(None);
    };
    let approved = &approval.change;
    let repo = &scan.repo;
    let head = scan.read_head()?;
    let mut tips = Vec::from_iter(head.commit.clone());
    if head.branch != lane.location.branch {
        tips.extend(find_lane_tip(repo, lane)?);
    }
    tips.retain(|tip| Some(tip) != work.base.commit.as_ref());
    let mut cumulative_change = CumulativeChange::new(repo, work);
    let mut commits =
        repo.list_commits(&tips, work.base.commit.as_slice(), RemoteCommits::Include)?;
    // An adopted commit may have all of the approved change, and content that was removed later.
    let is_adopted = work.adoption.is_some();
    if is_adopted
        && commits
            .iter()
            .any(|commit| commit.tree == approval.diff.tree)
    {
        commits.retain(|commit| commit.tree == approval.diff.tree);
    }
    for commit in commits {
        let has_approved_version = commit
            .change
            .0
            .iter()
            .any(|(path, delta)| approved.results_in(path, delta.new.as_ref()));
        if !has_approved_version && !is_adopted {
            continue;
        }
        let from_base = cumulative_change.advance_to(&commit)?;
        if !find_missing_paths(from_base, approved).is_empty()
            || (is_adopted
                && !has_only_upstream_additions(repo, lane, &commit.id, from_base, approved)?)
        {
            continue;
        }
        if repo.is_on_remote(&commit.id)? {
            return Ok(Some(commit.id));
        }
        if allow_unpushed {
            let history = History::read(repo, lane, &commit.id, CommitScope::Branch)?;
            if history.find_unapproved_commit(approved)?.is_none() {
                return Ok(Some(commit.id));
            }
        }
    }
    Ok(None)
}
