//! Finds, in one pass, the sequences of commits that have a receipt.
//!
//! The net change of a sequence is the difference between the prefix sums at its two ends. Given
//! its last commit and a receipt, one lookup therefore finds its start. Few receipts are
//! candidates: a file version that is new in the last commit must be in the receipt. Only a commit
//! that just restores earlier versions has to try them all. If that leaves a commit
//! uncovered, it may be a squash, and `composition` searches for several receipts.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::composition::VersionGraph;
use super::history::{AuditedCommit, ChangeHasher, ChangeSum};
use crate::git::Commit;
use crate::model::{Change, RepoPath};
use crate::receipt::format::Receipt;

/// The maximum number of commits in a segment that several receipts cover together. The whole range
/// has no such limit.
const MAX_COMPOSED_COMMIT_COUNT: usize = 32;

/// Receipts, indexed by their change and by each file version that they approve.
pub struct ReceiptIndex<'a> {
    hasher: &'a ChangeHasher,
    receipts_by_change: HashMap<ChangeSum, Vec<&'a Receipt>>,
    changes_by_version: HashMap<ChangeSum, Vec<ChangeSum>>,
    /// Each distinct change, in the order of the receipts.
    changes: Vec<(ChangeSum, &'a Change)>,
    version_graph: OnceCell<VersionGraph<'a>>,
}

/// Consecutive commits, by index.
pub enum Segment {
    /// Their net change is that of these changes in sequence. Each has a receipt or is empty.
    Covered(Range<usize>, Vec<ChangeSum>),
    Uncovered(usize),
}

/// Counts of uncovered commits, compared in field order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    audited_count: usize,
    total_count: usize,
}

/// The cheapest partition of a prefix of the commits.
#[derive(Clone, Default)]
struct Partition {
    cost: Cost,
    last_segment_start: usize,
    /// `None` if the last segment is uncovered.
    last_segment_changes: Option<Vec<ChangeSum>>,
}

impl<'a> ReceiptIndex<'a> {
    pub fn new(receipts: &'a [Receipt], hasher: &'a ChangeHasher) -> Self {
        let mut receipts_by_change: HashMap<_, Vec<_>> = HashMap::new();
        let mut changes_by_version: HashMap<_, Vec<_>> = HashMap::new();
        let mut changes = Vec::new();
        for receipt in receipts {
            let sum = hasher.hash_change(&receipt.files);
            let same_receipts = receipts_by_change.entry(sum).or_default();
            same_receipts.push(receipt);
            if same_receipts.len() > 1 {
                continue;
            }
            changes.push((sum, &receipt.files));
            for (path, delta) in &receipt.files.0 {
                let version = hasher.hash_version(path, delta.new.as_ref());
                changes_by_version.entry(version).or_default().push(sum);
            }
        }
        Self {
            hasher,
            receipts_by_change,
            changes_by_version,
            changes,
            version_graph: OnceCell::new(),
        }
    }

    /// Returns changes that have a receipt each and compose to `change`, oldest first.
    pub fn find_sequence(&self, change: &Change) -> Option<Vec<ChangeSum>> {
        self.version_graph
            .get_or_init(|| VersionGraph::new(self.changes.iter().copied(), self.hasher))
            .find_sequence(change)
    }

    /// Returns a partition that costs less than `max_cost`, and whose last segment ends with the
    /// last of `commits` and is covered by a sequence of receipts.
    fn find_composed_partition(
        &self,
        commits: &[AuditedCommit],
        partitions: &[Partition],
        mut max_cost: Cost,
    ) -> Option<Partition> {
        let mut best = None;
        let earliest_start = commits.len().saturating_sub(MAX_COMPOSED_COMMIT_COUNT);
        for start in (earliest_start..commits.len()).rev() {
            let cost = partitions[start].cost;
            if cost >= max_cost {
                continue;
            }
            let segment = &commits[start..];
            let net_change = compose_commits(segment.iter().map(|entry| entry.commit));
            // The sums differ if a merge changed a file between two of the commits.
            let is_contiguous = segment.len() == 1
                || self.hasher.hash_change(&net_change)
                    == segment.iter().map(|entry| entry.sum).sum();
            if is_contiguous && let Some(changes) = self.find_sequence(&net_change) {
                max_cost = cost;
                best = Some(Partition {
                    cost,
                    last_segment_start: start,
                    last_segment_changes: Some(changes),
                });
            }
        }
        best
    }

    pub fn find_receipts(&self, change: ChangeSum) -> &[&'a Receipt] {
        self.receipts_by_change
            .get(&change)
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the changes that have a receipt and produce `version`.
    fn find_changes(&self, version: ChangeSum) -> &[ChangeSum] {
        self.changes_by_version
            .get(&version)
            .map_or(&[], Vec::as_slice)
    }

    /// Splits `commits` into segments with the lowest [`Cost`].
    pub fn partition_commits(&self, commits: &[AuditedCommit]) -> Vec<Segment> {
        // Indexed by prefix length.
        let mut partitions = vec![Partition::default()];
        let mut prefix_length_by_sum = HashMap::from([(ChangeSum::default(), 0)]);
        let mut prefix_sum = ChangeSum::default();
        let mut replaced_versions = HashSet::new();
        let all_changes: Vec<_> = self.receipts_by_change.keys().copied().collect();
        for (index, entry) in commits.iter().enumerate() {
            prefix_sum += entry.sum;
            let deltas = &entry.commit.change.0;
            for (path, delta) in deltas {
                replaced_versions.insert(self.hasher.hash_version(path, delta.old.as_ref()));
            }
            let candidates = deltas
                .iter()
                .map(|(path, delta)| self.hasher.hash_version(path, delta.new.as_ref()))
                .filter(|version| !replaced_versions.contains(version))
                .map(|version| self.find_changes(version))
                .min_by_key(|changes| changes.len())
                .unwrap_or(if deltas.is_empty() { &[] } else { &all_changes });
            let previous_cost = partitions[index].cost;
            let mut best = Partition {
                cost: Cost {
                    audited_count: previous_cost.audited_count + usize::from(entry.is_audited),
                    total_count: previous_cost.total_count + 1,
                },
                last_segment_start: index,
                last_segment_changes: None,
            };
            for &change in candidates.iter().chain(&[ChangeSum::default()]) {
                if let Some(&start) = prefix_length_by_sum.get(&(prefix_sum - change))
                    && partitions[start].cost < best.cost
                {
                    best = Partition {
                        cost: partitions[start].cost,
                        last_segment_start: start,
                        last_segment_changes: Some(vec![change]),
                    };
                }
            }
            if !candidates.is_empty() {
                let composed =
                    self.find_composed_partition(&commits[..=index], &partitions, best.cost);
                best = composed.unwrap_or(best);
            }
            partitions.push(best);
            // Returning to an earlier tree costs nothing, so the longest such prefix is optimal.
            prefix_length_by_sum.insert(prefix_sum, index + 1);
        }
        collect_segments(&partitions)
    }

    /// Returns a receipt that shares a file version with `change`, and the paths that differ.
    pub fn find_nearest(&self, change: &Change) -> Option<(&'a Receipt, Vec<RepoPath>)> {
        let candidates = change
            .0
            .iter()
            .filter(|(_, delta)| delta.new.is_some())
            .map(|(path, delta)| self.hasher.hash_version(path, delta.new.as_ref()))
            .map(|version| self.find_changes(version))
            .filter(|changes| !changes.is_empty())
            .min_by_key(|changes| changes.len())?;
        let receipt = self.find_receipts(candidates[0])[0];
        let differing_paths = change
            .paths()
            .filter(|path| change.0.get(path) != receipt.files.0.get(path));
        let missing_paths = receipt
            .files
            .paths()
            .filter(|path| !change.0.contains_key(path));
        let paths = differing_paths.chain(missing_paths).cloned().collect();
        Some((receipt, paths))
    }
}

/// Returns the net change of consecutive `commits`.
pub fn compose_commits<'a>(commits: impl IntoIterator<Item = &'a Commit>) -> Change {
    let mut net_change = Change::default();
    for commit in commits {
        net_change.extend(&commit.change);
    }
    net_change
}

/// Backtracks from the last of `partitions`, and returns its segments oldest first.
fn collect_segments(partitions: &[Partition]) -> Vec<Segment> {
    let mut segments = Vec::new();
    let mut end = partitions.len() - 1;
    while end > 0 {
        let start = partitions[end].last_segment_start;
        segments.push(match &partitions[end].last_segment_changes {
            Some(changes) => Segment::Covered(start..end, changes.clone()),
            None => Segment::Uncovered(start),
        });
        end = start;
    }
    segments.reverse();
    segments
}
