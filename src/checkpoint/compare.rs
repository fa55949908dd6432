//! Compares a checkpoint with the worktree after a turn.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use itertools::{EitherOrBoth, Itertools};

use super::entry::{ContentHash, Entry, FileStatus, Origin};
use super::inventory::{list_ignored_entries, open_content, read_statuses};
use super::store::{Checkpoint, compute_hash};
use crate::Result;
use crate::git::{Repo, Scan};
use crate::model::{ChangeKind, IgnoredChange, RepoPath};
use crate::sys::artifacts::Category;
use crate::sys::process::run_in_parallel;

/// The most files of one directory that a summary names, for each kind of change but a
/// modification.
const MAX_NAMED_FILES: usize = 20;
/// The most modified files of one directory that a summary names.
const MAX_NAMED_MODIFICATIONS: usize = 100;
/// The largest file whose content is loaded to compare its lines.
const MAX_COMPARED_BYTES: u64 = 8 << 20;

/// One file that differs from a checkpoint.
pub(crate) struct FileChange {
    /// The file as the checkpoint has it, or as it is now if it was created.
    pub entry: Entry,
    pub kind: ChangeKind,
}

impl Checkpoint {
    /// Returns the checkpoint's files that were modified or deleted, and the ignored files that
    /// were created.
    pub fn list_changes(&self, repo: &Repo, scan: &Scan) -> Result<Vec<FileChange>> {
        let (statuses, ignored_entries) = run_in_parallel(
            || read_statuses(repo, &self.entries, None),
            || list_ignored_entries(repo, scan),
        );
        let mut changes = Vec::new();
        for (entry, status) in self.entries.iter().zip(statuses?) {
            if entry.is_directory() {
                continue;
            }
            let kind = match status {
                Some(status) if status.is_directory() => ChangeKind::Deleted,
                Some(status) if is_unchanged(repo, entry, status) => continue,
                Some(_) => ChangeKind::Modified,
                None => ChangeKind::Deleted,
            };
            changes.push(FileChange {
                entry: entry.clone(),
                kind,
            });
        }
        let files = self.entries.iter().filter(|entry| !entry.is_directory());
        let ignored_files = ignored_entries
            .into_iter()
            .filter(|entry| !entry.is_directory());
        for pair in ignored_files.merge_join_by(files, |entry, old| entry.path.cmp(&old.path)) {
            if let EitherOrBoth::Left(entry) = pair {
                changes.push(FileChange {
                    entry,
                    kind: ChangeKind::Created,
                });
            }
        }
        Ok(changes)
    }

    /// Returns the paths whose staged content is no longer in the index or the worktree.
    pub fn list_lost_staged(&self, repo: &Repo) -> Result<Vec<RepoPath>> {
        if self.header.staged.is_empty() {
            return Ok(Vec::new());
        }
        let staged = repo.list_staged(&self.header.head_tree)?;
        let lost = self.header.staged.iter().filter(|entry| {
            let is_staged = staged
                .0
                .get(&entry.path)
                .is_some_and(|delta| delta.new == entry.version);
            !is_staged
                && entry
                    .content
                    .is_some_and(|content| hash_file(repo, &entry.path) != Some(content.hash))
        });
        Ok(lost.map(|entry| entry.path.clone()).collect())
    }

    /// Returns the members of `untracked` that git ignored at this checkpoint.
    pub fn list_unignored(&self, untracked: &BTreeSet<RepoPath>) -> BTreeSet<RepoPath> {
        let was_ignored = |path: &&RepoPath| {
            self.find_entry(path.as_bytes())
                .is_some_and(|entry| entry.origin == Origin::Ignored)
        };
        untracked.iter().filter(was_ignored).cloned().collect()
    }

    /// Returns the outermost ancestor of `path` that satisfies `predicate`, or else `path`.
    pub fn find_outermost(&self, path: &RepoPath, predicate: impl Fn(&Entry) -> bool) -> RepoPath {
        let mut ancestors = path
            .ancestors()
            .filter_map(|ancestor| self.find_entry(ancestor));
        ancestors
            .find(|entry| predicate(entry))
            .map_or(path, |entry| &entry.path)
            .clone()
    }

    /// Returns the stored and the current content of `entry`, unless either is missing, binary or
    /// too large.
    pub fn read_text_versions(&self, repo: &Repo, entry: &Entry) -> Option<(Vec<u8>, Vec<u8>)> {
        let content = entry
            .content
            .filter(|content| content.length <= MAX_COMPARED_BYTES)?;
        let stored = self.store.read_content(&content).ok()?;
        let mut current = Vec::new();
        open_content(repo, &entry.path)
            .ok()??
            .take(2 * MAX_COMPARED_BYTES)
            .read_to_end(&mut current)
            .ok()?;
        (!stored.contains(&0)).then_some((stored, current))
    }
}

/// Whether the file of `entry`, which now has `status`, still has the same mode and content.
pub(super) fn is_unchanged(repo: &Repo, entry: &Entry, status: FileStatus) -> bool {
    let Some(content) = entry.content else {
        return entry.status.matches(status);
    };
    if entry.status.matches(status) && !entry.status.is_racy {
        return true;
    }
    entry.status.mode == status.mode
        && content.length == status.size
        && hash_file(repo, &entry.path) == Some(content.hash)
}

fn hash_file(repo: &Repo, path: &RepoPath) -> Option<ContentHash> {
    compute_hash(&mut open_content(repo, path).ok()??).ok()
}

/// Summarizes the changes to ignored files. Build output, and a long list in one directory, become
/// that directory and a count. `is_lane_file` tests whether an earlier turn created a path.
pub(crate) fn summarize_ignored_changes(
    checkpoint: &Checkpoint,
    changes: &[FileChange],
    is_lane_file: impl Fn(&RepoPath) -> bool,
) -> Vec<IgnoredChange> {
    let mut groups = BTreeMap::<_, Vec<&RepoPath>>::new();
    for FileChange { entry, kind } in changes
        .iter()
        .filter(|change| change.entry.origin == Origin::Ignored)
    {
        // A marker file that the turn added must not reclassify a dependency directory.
        let existing_parent = entry
            .path
            .ancestors()
            .rev()
            .find_map(|ancestor| checkpoint.find_entry(ancestor));
        let is_in_dependency =
            existing_parent.is_some_and(|parent| parent.category == Category::Dependency);
        let alters_environment = match (entry.category, kind) {
            (Category::BuildOutput, _) => false,
            (_, ChangeKind::Created) => is_in_dependency,
            (Category::Dependency, _) => true,
            (Category::UserData, _) => {
                !entry.path.as_bytes().ends_with(b".log") && !is_lane_file(&entry.path)
            }
        };
        let directory = get_group_directory(checkpoint, &entry.path);
        groups
            .entry((!alters_environment, *kind, entry.category, directory))
            .or_default()
            .push(&entry.path);
    }
    let mut summary = Vec::new();
    for ((is_harmless, kind, category, directory), paths) in groups {
        let named_count = match (category, kind) {
            (Category::BuildOutput, _) if directory == b"." && paths.len() == 1 => 1,
            (Category::BuildOutput, _) => 0,
            (_, ChangeKind::Modified) => paths.len().min(MAX_NAMED_MODIFICATIONS),
            _ => {
                if paths.len() > MAX_NAMED_FILES {
                    0
                } else {
                    paths.len()
                }
            }
        };
        let alters_environment = !is_harmless;
        for path in &paths[..named_count] {
            summary.push(IgnoredChange {
                path: (*path).clone(),
                kind,
                file_count: None,
                alters_environment,
            });
        }
        if named_count < paths.len() {
            let path = RepoPath::new([directory, b"/"].concat());
            summary.push(IgnoredChange {
                path,
                kind,
                file_count: Some(paths.len() - named_count),
                alters_environment,
            });
        }
    }
    summary
}

/// Returns the outermost ancestor of `path` that was ignored or did not exist at `checkpoint`. For
/// a file directly in a source directory it returns the first component, so that scattered `*.o`
/// files form few groups.
fn get_group_directory<'a>(checkpoint: &Checkpoint, path: &'a RepoPath) -> &'a [u8] {
    let is_ignored_or_new = |ancestor: &&[u8]| {
        checkpoint
            .find_entry(ancestor)
            .is_none_or(|entry| entry.origin == Origin::Ignored)
    };
    path.ancestors()
        .find(is_ignored_or_new)
        .or(path.ancestors().next())
        .unwrap_or(b".")
}
