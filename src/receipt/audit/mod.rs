//! Checks whether receipts cover a range of commits. It reads only git, and no lane state.

mod composition;
mod coverage;
mod history;
mod range;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::thread;

use serde::Serialize;

use self::coverage::{ReceiptIndex, Segment, compose_commits};
use self::history::{AuditedCommit, ChangeHasher, ChangeSum, LinearHistory};
use self::range::CommitRange;
use super::format::Receipt;
use super::refs::{format_fetch_command, load_receipts};
use crate::git::{Commit, Repo};
use crate::model::{Author, Change, ChangeId, CommitId, LaneName, RepoPath, Reviewer, TreeId};
use crate::{Context, Result, text};

/// The receipt coverage of a range. Commits are listed oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct AuditReport {
    /// Whether `uncovered` is empty.
    #[serde(rename = "pass")]
    pub passed: bool,
    /// The number of commits in the range.
    #[serde(rename = "commits")]
    pub commit_count: usize,
    /// The sequences of commits that have a receipt.
    pub covered: Vec<CoveredRange>,
    /// The commits that need a receipt and have none.
    pub uncovered: Vec<UncoveredCommit>,
    /// The number of commits whose author matches none of the author patterns.
    #[serde(rename = "other_authors")]
    pub other_author_count: usize,
    /// The number of receipts in this clone.
    #[serde(rename = "receipts")]
    pub receipt_count: usize,
    /// The refs that this release cannot read as a receipt, each with the reason.
    #[serde(rename = "unreadable")]
    pub unreadable_refs: Vec<String>,
    /// The command that fetches receipts. `None` if the audit passed.
    #[serde(rename = "fetch")]
    pub fetch_command: Option<String>,
}

/// Commits whose net change has a receipt. If several receipts compose to it, each has an item with
/// the same commits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CoveredRange {
    /// The commits, oldest first.
    pub commits: Vec<CommitId>,
    /// The receipt's change.
    pub change: ChangeId,
    /// The lane that released the change.
    pub lane: LaneName,
    /// Who wrote the change. Empty for a format 1 receipt.
    #[serde(rename = "written_by")]
    pub authors: Vec<Author>,
    /// The reviewers who approved the diff.
    #[serde(rename = "review_by")]
    pub diff_reviewers: Vec<Reviewer>,
    /// The number of waived findings.
    #[serde(rename = "waivers")]
    pub waiver_count: usize,
    /// Whether the change landed on a base other than the one it was released and checked on.
    #[serde(rename = "other_base")]
    pub has_other_base: bool,
}

/// A commit that no receipt covers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct UncoveredCommit {
    /// The commit's ID.
    pub commit: CommitId,
    /// The first line of its message. Empty for a merge whose author matches no author pattern.
    pub subject: String,
    /// The commit that merged it from a side branch.
    pub merged_by: Option<CommitId>,
    /// The paths that it changes.
    pub paths: Vec<RepoPath>,
    /// A lane whose receipt partially matches, and the paths that differ.
    pub nearest: Option<(LaneName, Vec<RepoPath>)>,
}

/// Audits `range`, which is `BASE..TIP`, or `TIP` for all of its history.
///
/// Unless `author_patterns` is empty, a commit needs a receipt only if its author matches one, as
/// for `git log --author`.
pub fn audit(context: &Context, range: &str, author_patterns: &[String]) -> Result<AuditReport> {
    let repo = Repo::discover(context)?;
    thread::scope(|scope| {
        let receipt_loader = scope.spawn(|| load_receipts(&repo));
        let range = CommitRange::load(&repo, range, author_patterns)?;
        let stored = receipt_loader
            .join()
            .expect("load_receipts does not panic")?;
        let (covered, uncovered) = compute_coverage(&range, &stored.receipts);
        let passed = uncovered.is_empty();
        let fetch_command = if passed {
            None
        } else {
            Some(format_fetch_command(&repo)?)
        };
        Ok(AuditReport {
            passed,
            commit_count: range.commits.len(),
            covered,
            uncovered,
            other_author_count: range.commits.len().saturating_sub(range.subjects.len()),
            receipt_count: stored.receipts.len(),
            unreadable_refs: stored.unreadable_refs,
            fetch_command,
        })
    })
}

fn compute_coverage(
    range: &CommitRange,
    receipts: &[Receipt],
) -> (Vec<CoveredRange>, Vec<UncoveredCommit>) {
    let hasher = ChangeHasher::default();
    let is_audited = |commit: &CommitId| range.subjects.contains_key(commit);
    let receipt_index = ReceiptIndex::new(receipts, &hasher);
    let history = LinearHistory::new(&range.commits, &hasher, &is_audited);
    let history_sum: ChangeSum = history.commits.iter().map(|entry| entry.sum).sum();
    let net_change = range.net_change.as_ref();
    let net_sum = net_change.map_or(history_sum, |change| hasher.hash_change(change));

    let tip_tree = range.commits.last().map(|tip| &tip.tree);
    let net_receipts = receipt_index.find_receipts(net_sum);
    if let Some(full_range) = CoveredRange::new(net_receipts, range.commits.iter(), tip_tree) {
        return (vec![full_range], Vec::new());
    }

    let mut covered = Vec::new();
    let mut uncovered = Vec::new();
    for segment in receipt_index.partition_commits(&history.commits) {
        match segment {
            Segment::Covered(indices, changes) => {
                let last = &history.commits[indices.end - 1];
                let tree = (!last.is_combined).then_some(&last.commit.tree);
                let commits = history.commits[indices].iter().map(|entry| entry.commit);
                covered.extend(describe_sequence(&receipt_index, &changes, &commits, tree));
            }
            Segment::Uncovered(index) => {
                let entry = &history.commits[index];
                if entry.is_audited {
                    uncovered.push(describe_uncovered(entry, &receipt_index, &range.subjects));
                }
            }
        }
    }
    if let Some(net_change) = net_change
        && net_sum != history_sum
    {
        uncovered.extend(find_uncovered_merge(range, &history, net_change));
    }
    if !uncovered.is_empty() {
        let net_change = net_change.map_or_else(|| compose_commits(&range.commits), Clone::clone);
        if let Some(changes) = receipt_index.find_sequence(&net_change)
            && !changes.is_empty()
        {
            let commits = range.commits.iter();
            let covered = describe_sequence(&receipt_index, &changes, &commits, tip_tree);
            return (covered, Vec::new());
        }
    }
    (covered, uncovered)
}

/// Returns an item for each of `changes`, which together cover `commits` and result in `tree`.
fn describe_sequence<'a>(
    receipt_index: &ReceiptIndex,
    changes: &[ChangeSum],
    commits: &(impl Iterator<Item = &'a Commit> + Clone),
    tree: Option<&TreeId>,
) -> Vec<CoveredRange> {
    let receipt_groups = changes.iter().map(|&sum| receipt_index.find_receipts(sum));
    // A receipt landed on its own base if it resulted in `tree`, or in the base of one that did.
    let mut base_trees: HashMap<_, _> = receipt_groups
        .clone()
        .flatten()
        .map(|receipt| (&receipt.tree, &receipt.base.tree))
        .collect();
    let landed_trees: HashSet<_> =
        std::iter::successors(tree, |tree| base_trees.remove(*tree)).collect();
    receipt_groups
        .filter_map(|receipts| {
            let mut trees = receipts.iter().map(|receipt| &receipt.tree);
            let tree = trees.find(|tree| landed_trees.contains(tree));
            CoveredRange::new(receipts, commits.clone(), tree)
        })
        .collect()
}

fn describe_uncovered(
    entry: &AuditedCommit,
    receipt_index: &ReceiptIndex,
    subjects: &HashMap<CommitId, String>,
) -> UncoveredCommit {
    let change = &entry.commit.change;
    let nearest = receipt_index.find_nearest(change);
    UncoveredCommit {
        merged_by: entry.merged_by.cloned(),
        nearest: nearest.map(|(receipt, paths)| (receipt.lane.clone(), paths)),
        ..UncoveredCommit::new(entry.commit, subjects, change.paths().cloned().collect())
    }
}

/// Attributes the part of `net_change` that no commit in `history` explains to the latest audited
/// update merge, or else to the latest audited merge of any kind.
fn find_uncovered_merge(
    range: &CommitRange,
    history: &LinearHistory,
    net_change: &Change,
) -> Option<UncoveredCommit> {
    let update_merges = history.update_merges.iter().copied();
    let all_merges = range
        .commits
        .iter()
        .filter(|commit| commit.parents.len() > 1);
    let merge = update_merges
        .rev()
        .chain(all_merges.rev())
        .find(|merge| range.subjects.contains_key(&merge.id))?;
    let paths = history.find_unexplained_paths(net_change);
    Some(UncoveredCommit::new(merge, &range.subjects, paths))
}

impl CoveredRange {
    /// Uses the receipt that was released as `tree`, or else the first. `None` if there are none.
    fn new<'a>(
        receipts: &[&Receipt],
        commits: impl Iterator<Item = &'a Commit>,
        tree: Option<&TreeId>,
    ) -> Option<Self> {
        let exact_match = receipts.iter().find(|receipt| Some(&receipt.tree) == tree);
        let receipt = exact_match.or(receipts.first())?;
        Some(Self {
            commits: commits.map(|commit| commit.id.clone()).collect(),
            change: receipt.change.clone(),
            lane: receipt.lane.clone(),
            authors: receipt.authors.clone(),
            diff_reviewers: receipt.diff_reviewers.clone(),
            waiver_count: receipt.waivers.len(),
            has_other_base: exact_match.is_none(),
        })
    }
}

impl UncoveredCommit {
    fn new(commit: &Commit, subjects: &HashMap<CommitId, String>, paths: Vec<RepoPath>) -> Self {
        let subject = subjects.get(&commit.id);
        Self {
            commit: commit.id.clone(),
            subject: subject.map_or_default(|subject| text::collapse_whitespace(subject)),
            merged_by: None,
            paths,
            nearest: None,
        }
    }
}
