//! Reads the stash.

use super::{Repo, parse_id};
use crate::Result;
use crate::model::{Change, CommitId, TreeId};

/// One entry of the stash.
pub struct StashEntry {
    /// The `N` of `stash@{N}`.
    pub index: usize,
    /// Its first parent was HEAD. Its third parent, if it has one, contains the untracked files.
    commit: CommitId,
    /// The committer date, in seconds since the Unix epoch.
    pub commit_time: Option<i64>,
    /// Whether git retained the entry after applying it with conflicts.
    pub is_autostash: bool,
}

impl Repo {
    /// Whether the stash has an entry.
    pub fn has_stash(&self) -> Result<bool> {
        Ok(self.resolve_commit("refs/stash")?.is_some())
    }

    /// Returns the `max_count` latest entries, newest first.
    pub fn list_stash_entries(&self, max_count: usize) -> Result<Vec<StashEntry>> {
        let limit = format!("--max-count={max_count}");
        let output = self
            .git(["stash", "list", &limit, "--format=%H %ct %gs"])
            .run_to_string()?;
        let mut entries = Vec::new();
        for (index, line) in output.lines().enumerate() {
            if let [commit, time, subject] = line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                entries.push(StashEntry {
                    index,
                    commit: parse_id(commit)?,
                    commit_time: time.parse().ok(),
                    is_autostash: subject == "autostash",
                });
            }
        }
        Ok(entries)
    }

    /// Returns the change that `entry` stores, including its untracked files.
    pub fn read_stashed_change(&self, entry: &StashEntry) -> Result<Change> {
        let resolve_tree = |suffix: &str| -> Result<TreeId> {
            let tree = self.resolve_commit_tree(&format!("{}{suffix}", entry.commit))?;
            Ok(tree.unwrap_or_else(|| self.empty_tree()))
        };
        let mut change = self.diff_trees(&resolve_tree("^1")?, &resolve_tree("")?)?;
        change
            .0
            .extend(self.diff_trees(&self.empty_tree(), &resolve_tree("^3")?)?.0);
        Ok(change)
    }
}
