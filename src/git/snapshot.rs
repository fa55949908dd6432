//! The tree of a worktree: the result of `git add -A` and `git write-tree` if every file is reread.
//!
//! Only git computes a tree id. Three self-validating caches reduce its work: the file list
//! (`file_list.rs`), the earlier trees by the sum of their stat hashes (this file), and a private
//! index in which only the files with new stat hashes are reread (`index_cache.rs`).

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use super::cache::{self, Records};
use super::plumbing::split_path;
use super::repo::Repo;
use super::scan::{EntrySource, Scan, lock_caches};
use super::stat::{PathStatus, hash_value};
use crate::Result;
use crate::model::{GitRulesHash, RepoPath, TreeId, UnhashablePaths, UnhashableReason};
use crate::secret::{has_secret_content, has_secret_name};

/// Each lane with different excluded paths needs its own cached tree.
const MAX_CACHED_TREES: usize = 256;

/// A worktree's content at one time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// The tree, which is always readable through the private store.
    pub tree: TreeId,
    /// The hash of the ignore, attribute and filter settings that applied.
    pub rules: GitRulesHash,
    /// The requested exclusions and the foreign paths that exist and are still untracked, and the
    /// `secret_files`.
    pub excluded_paths: BTreeSet<RepoPath>,
    /// The other untracked files that are excluded, because they look like credentials.
    pub secret_files: BTreeSet<RepoPath>,
}

#[derive(Clone, Serialize, Deserialize)]
struct CachedTree {
    /// A hash of the sum of the entry hashes, and of the conversion hash.
    key: u64,
    tree: TreeId,
    secret_files: BTreeSet<RepoPath>,
}

impl Repo {
    /// Scans this worktree and calls [`Scan::take_snapshot`].
    pub fn take_snapshot(
        &self,
        exclusions: &BTreeSet<RepoPath>,
    ) -> Result<Result<Snapshot, UnhashablePaths>> {
        self.scan_worktree()?.take_snapshot(exclusions)
    }
}

impl Scan {
    /// Computes the tree without the untracked files in `exclusions` and
    /// [`Self::list_foreign_paths`], which are never read.
    pub fn take_snapshot(
        &self,
        exclusions: &BTreeSet<RepoPath>,
    ) -> Result<Result<Snapshot, UnhashablePaths>> {
        let mut excluded_paths = BTreeSet::new();
        let mut sources = BTreeMap::new();
        let mut unhashable: Vec<_> = self
            .list_unreadable_directories()
            .iter()
            .map(|path| (UnhashableReason::Unreadable, path.clone()))
            .collect();
        let foreign_paths = LazyCell::new(|| self.list_foreign_paths());
        for &index in self.special_entries.keys() {
            let path = self.get_path(index);
            if self.get_entry(index).is_untracked()
                && (exclusions.contains(&path) || foreign_paths.contains(&path))
            {
                excluded_paths.insert(path);
                continue;
            }
            match self.find_source(index, &path) {
                Ok(source) => sources.extend(source.map(|source| (index, source))),
                Err(reason) => unhashable.push((reason, path)),
            }
        }
        if let Some(&(first_reason, _)) = unhashable.first() {
            unhashable.retain(|(reason, _)| *reason == first_reason);
            unhashable.dedup();
            let paths = unhashable.into_iter().map(|(_, path)| path).collect();
            return Ok(Err(self.build_unhashable_paths(first_reason, paths)));
        }
        let hash_sum = sources
            .iter()
            .map(|(&index, source)| self.hash_entry(index, source))
            .fold(self.tracked_hash_sum, u64::wrapping_add);
        let key = hash_value((hash_sum, self.conversion_hash));
        let result = match self
            .load_cached_trees()
            .into_iter()
            .find(|cached| cached.key == key)
        {
            Some(cached) => Ok(cached),
            None => self.compute_tree(key, sources)?,
        };
        Ok(result.map(|cached| {
            excluded_paths.extend(cached.secret_files.iter().cloned());
            Snapshot {
                tree: cached.tree,
                rules: self.config_hashes.rules.clone(),
                excluded_paths,
                secret_files: cached.secret_files,
            }
        }))
    }

    fn build_unhashable_paths(
        &self,
        reason: UnhashableReason,
        paths: Vec<RepoPath>,
    ) -> UnhashablePaths {
        UnhashablePaths {
            reason,
            paths,
            directory: self.repo.get_directory(),
        }
    }

    /// Removes the untracked files that look like credentials from `sources`, and returns them.
    fn extract_secret_files(
        &self,
        sources: &mut BTreeMap<usize, EntrySource>,
    ) -> BTreeSet<RepoPath> {
        let is_secret = |&index: &usize, source: &mut EntrySource| {
            let entry = self.get_entry(index);
            entry.is_untracked()
                && matches!(source, EntrySource::Disk(_))
                && (has_secret_name(split_path(entry.path).1)
                    || has_secret_content(&self.repo.to_absolute_path(&self.get_path(index))))
        };
        sources
            .extract_if(.., is_secret)
            .map(|(index, _)| self.get_path(index))
            .collect()
    }

    fn load_cached_trees(&self) -> Vec<CachedTree> {
        cache::load(&self.cache_dir.join(cache::TREES_FILE)).map_or_default(|(trees, _)| trees)
    }

    /// Writes the tree of the ordinary tracked files and `special_sources`, and caches it as `key`.
    fn compute_tree(
        &self,
        key: u64,
        mut special_sources: BTreeMap<usize, EntrySource>,
    ) -> Result<Result<CachedTree, UnhashablePaths>> {
        let secret_files = self.extract_secret_files(&mut special_sources);
        let mut sources = Vec::new();
        for (index, status) in self.statuses.iter().enumerate() {
            if let PathStatus::File(stat_hash) = status
                && !self.special_entries.contains_key(&index)
            {
                sources.push((index, EntrySource::Disk(*stat_hash)));
            }
        }
        sources.extend(special_sources);
        let (_lock, start_time) = lock_caches(&self.cache_dir)?;
        let written = match self.write_tree(&sources, &start_time) {
            Ok(written) => written,
            Err(error) => {
                let paths = self.find_unreadable_files(&sources);
                if paths.is_empty() {
                    return Err(error);
                }
                return Ok(Err(
                    self.build_unhashable_paths(UnhashableReason::Unreadable, paths)
                ));
            }
        };
        let cached = CachedTree {
            key,
            tree: written.tree,
            secret_files,
        };
        if written.is_cacheable {
            let mut trees = self.load_cached_trees();
            trees.insert(0, cached.clone());
            trees.truncate(MAX_CACHED_TREES);
            cache::save(
                &self.cache_dir.join(cache::TREES_FILE),
                &trees,
                &Records::default(),
            )?;
        }
        Ok(Ok(cached))
    }

    fn find_unreadable_files(&self, sources: &[(usize, EntrySource)]) -> Vec<RepoPath> {
        let is_unreadable = |path: &RepoPath| {
            let absolute_path = self.repo.to_absolute_path(path);
            !absolute_path.is_symlink()
                && File::open(absolute_path).is_err_and(|error| error.kind() != ErrorKind::NotFound)
        };
        let paths = sources.iter().map(|(index, _)| self.get_path(*index));
        paths.filter(is_unreadable).collect()
    }
}
