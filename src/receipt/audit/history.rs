//! Linearizes a range of history into commits whose changes sum to the range's net change.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash, RandomState};
use std::num::Wrapping;

use crate::git::Commit;
use crate::model::{Change, CommitId, FileVersion, RepoPath};

/// A side branch that is nested deeper is audited by its merge commit only. This bounds the stack.
const MAX_DEPTH: usize = 200;

/// An additive hash: the sum over consecutive changes equals the hash of their net change.
pub type ChangeSum = Wrapping<u64>;

/// Hashes with a random seed for each process, so that a collision cannot be constructed.
#[derive(Default)]
pub struct ChangeHasher(RandomState);

impl ChangeHasher {
    pub fn hash_version(&self, path: &RepoPath, version: Option<&FileVersion>) -> ChangeSum {
        self.hash_value((path, version))
    }

    pub fn hash_value(&self, value: impl Hash) -> ChangeSum {
        Wrapping(self.0.hash_one(value))
    }

    pub fn hash_change(&self, change: &Change) -> ChangeSum {
        self.hash_deltas(change).map(|(_, sum)| sum).sum()
    }

    fn hash_deltas<'a>(
        &self,
        change: &'a Change,
    ) -> impl Iterator<Item = (&'a RepoPath, ChangeSum)> {
        change.0.iter().map(|(path, delta)| {
            let new_hash = self.hash_version(path, delta.new.as_ref());
            let old_hash = self.hash_version(path, delta.old.as_ref());
            (path, new_hash - old_hash)
        })
    }
}

pub struct AuditedCommit<'a> {
    pub commit: &'a Commit,
    /// The hash of its change from its first parent.
    pub sum: ChangeSum,
    /// The commit that merged it from a side branch.
    pub merged_by: Option<&'a CommitId>,
    /// Whether a merge combined it with changes that its own tree does not contain.
    pub is_combined: bool,
    /// Whether it, or a commit that it merges, is by an audited author.
    pub is_audited: bool,
}

/// A first-parent traversal. A merge whose change equals that of its side branch is replaced by the
/// branch's commits, so one merge can contain several lanes. Any other merge is a single entry.
pub struct LinearHistory<'a> {
    hasher: &'a ChangeHasher,
    is_audited: &'a dyn Fn(&CommitId) -> bool,
    unvisited: HashMap<&'a CommitId, &'a Commit>,
    pub commits: Vec<AuditedCommit<'a>>,
    /// Merges that add no commit to the range, as when a branch is updated from main. They are not
    /// in `commits`; [`Self::find_unexplained_paths`] reports any other change that they make.
    pub update_merges: Vec<&'a Commit>,
}

#[derive(Default)]
struct BranchSummary<'a> {
    update_merges: Vec<&'a Commit>,
    has_audited_commit: bool,
}

impl<'a> LinearHistory<'a> {
    /// `commits` must list parents first and end with the tip.
    pub fn new(
        commits: &'a [Commit],
        hasher: &'a ChangeHasher,
        is_audited: &'a dyn Fn(&CommitId) -> bool,
    ) -> Self {
        let mut history = Self {
            hasher,
            is_audited,
            unvisited: commits.iter().map(|commit| (&commit.id, commit)).collect(),
            commits: Vec::new(),
            update_merges: Vec::new(),
        };
        if let Some(tip) = commits.last() {
            history.update_merges = history.append_branch(&tip.id, None, 0).update_merges;
        }
        history
    }

    /// Appends the unvisited commits that lead to `tip`.
    fn append_branch(
        &mut self,
        tip: &'a CommitId,
        merged_by: Option<&'a CommitId>,
        depth: usize,
    ) -> BranchSummary<'a> {
        let get_first_parent =
            |commit: &&Commit| self.unvisited.get(commit.parents.first()?).copied();
        let first_parent_chain: Vec<_> =
            std::iter::successors(self.unvisited.get(tip).copied(), get_first_parent).collect();
        let mut summary = BranchSummary::default();
        let mut uncombined_start = self.commits.len();
        for commit in first_parent_chain.into_iter().rev() {
            self.unvisited.remove(&commit.id);
            let sum = self.hasher.hash_change(&commit.change);
            let side_start = self.commits.len();
            let side_parents = commit.parents.get(1..).unwrap_or_default();
            let adds_commits = side_parents
                .iter()
                .any(|parent| self.unvisited.contains_key(parent));
            let side_tree = side_parents
                .first()
                .and_then(|parent| self.unvisited.get(parent))
                .map(|parent| &parent.tree);
            let mut is_audited = (self.is_audited)(&commit.id);
            for parent in side_parents {
                if depth >= MAX_DEPTH {
                    is_audited = true;
                } else {
                    let side_branch = self.append_branch(parent, Some(&commit.id), depth + 1);
                    is_audited |= side_branch.has_audited_commit;
                }
            }
            summary.has_audited_commit |= is_audited;

            if !side_parents.is_empty() && !adds_commits {
                summary.update_merges.push(commit);
                self.mark_combined(uncombined_start);
                uncombined_start = side_start;
            } else if adds_commits && self.sum_commits(side_start) == sum {
                if side_tree != Some(&commit.tree) {
                    self.mark_combined(side_start);
                }
            } else {
                self.commits.truncate(side_start);
                self.commits.push(AuditedCommit {
                    commit,
                    sum,
                    merged_by,
                    is_combined: false,
                    is_audited,
                });
            }
        }
        summary
    }

    fn sum_commits(&self, start: usize) -> ChangeSum {
        self.commits[start..].iter().map(|entry| entry.sum).sum()
    }

    fn mark_combined(&mut self, start: usize) {
        for entry in &mut self.commits[start..] {
            entry.is_combined = true;
        }
    }

    /// Returns the paths at which `net_change` differs from the sum of the commits.
    ///
    /// The cause is a merge. It may have edited a file, or discarded the other parent's changes, in
    /// which case its own diff is empty.
    pub fn find_unexplained_paths(&self, net_change: &Change) -> Vec<RepoPath> {
        let mut residuals: BTreeMap<_, _> = self.hasher.hash_deltas(net_change).collect();
        for entry in &self.commits {
            for (path, sum) in self.hasher.hash_deltas(&entry.commit.change) {
                *residuals.entry(path).or_default() -= sum;
            }
        }
        residuals
            .into_iter()
            .filter(|(_, residual)| residual.0 != 0)
            .map(|(path, _)| path.clone())
            .collect()
    }
}
