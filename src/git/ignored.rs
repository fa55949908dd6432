//! Lists ignored paths without a git process. In a directory that git enters, each name that it
//! does not list is ignored.

use std::collections::HashSet;
use std::path::PathBuf;

use itertools::Itertools;

use super::cache::{self, Records};
use super::file_list::{FileEntry, is_repository_record, read_directory};
use super::parallel::map_in_parallel;
use super::plumbing::{join_nul, split_path};
use super::scan::Scan;
use super::stat::hash_value;
use crate::model::RepoPath;

impl Scan {
    /// Returns the top-level ignored entries, sorted. An ignored directory is one entry that ends
    /// in `/`.
    ///
    /// A directory that no pattern matches is entered even if everything in it is ignored, as in a
    /// `.venv` with its own `.gitignore`. Nested repositories are not entered. A file that was
    /// created after the scan may count as ignored. So does a `.git` in a tracked directory, which
    /// git never lists.
    pub fn list_ignored(&self) -> &[RepoPath] {
        self.ignored_paths.get_or_init(|| {
            let cache_path = self.cache_dir.join(cache::IGNORED_PATHS_FILE);
            let key = self.file_list.compute_ignore_key();
            if let Some((cached_key, records)) = cache::load::<u64>(&cache_path)
                && key == Some(cached_key)
            {
                return records.iter().map(RepoPath::new).collect();
            }
            let (ignored, is_unchanged) = self.read_ignored();
            if let Some(key) = key
                && is_unchanged
            {
                let records = Records::new(join_nul(ignored.iter().map(RepoPath::as_bytes)), 0);
                let _ = cache::save(&cache_path, &key, &records);
            }
            ignored
        })
    }

    /// Also returns whether each directory still has the entries that the scan recorded.
    fn read_ignored(&self) -> (Vec<RepoPath>, bool) {
        let listed_paths: HashSet<_> = self
            .records
            .iter()
            .map(|record| FileEntry::parse(record).path)
            .collect();
        let repositories = self.list_nested_repositories();
        let mut directories: Vec<_> = self.file_list.list_entry_hashes().collect();
        let mut scanned_directories = self.file_list.list_directories();
        scanned_directories.extend(
            self.file_list
                .unreadable_directories
                .iter()
                .map(RepoPath::as_bytes),
        );
        directories.retain(|(directory, _)| repositories.binary_search(directory).is_err());

        let find_ignored = |directory: &RepoPath, entries_hash: Option<u64>| {
            let mut ignored = Vec::new();
            let mut path = directory.as_bytes().to_vec();
            if !path.is_empty() {
                path.push(b'/');
            }
            let prefix_length = path.len();
            // `Scan::take_snapshot` reports a directory that cannot be read.
            let entries =
                read_directory(&self.repo.to_absolute_path(directory)).unwrap_or_default();
            for (name, file_type) in &entries {
                if prefix_length == 0 && name == b".git" {
                    continue;
                }
                path.truncate(prefix_length);
                path.extend(name);
                if file_type.is_dir() {
                    if !scanned_directories.contains(&path[..]) {
                        ignored.push(RepoPath::new([&path[..], b"/"].concat()));
                    }
                } else if (file_type.is_file() || file_type.is_symlink())
                    && !listed_paths.contains(&path[..])
                {
                    ignored.push(RepoPath::new(&path[..]));
                }
            }
            (ignored, entries_hash == Some(hash_value(entries)))
        };
        let listings = map_in_parallel(&directories, |chunk| {
            chunk
                .iter()
                .map(|(directory, entries_hash)| find_ignored(directory, *entries_hash))
                .collect()
        });
        let is_unchanged = listings.iter().all(|(_, is_unchanged)| *is_unchanged);
        let mut ignored: Vec<_> = listings
            .into_iter()
            .flat_map(|(ignored, _)| ignored)
            .collect();
        ignored.sort();
        (ignored, is_unchanged)
    }

    /// What [`super::GitProgram::list_unversioned`] returns, without walking the worktree again.
    pub fn list_unversioned(&self) -> Vec<PathBuf> {
        let mut tracked_directories = HashSet::from([&[][..]]);
        let mut submodules = HashSet::new();
        let mut previous_parent: &[u8] = &[];
        for entry in self
            .records
            .iter()
            .map(FileEntry::parse)
            .filter(|entry| !entry.is_untracked())
        {
            if entry.is_submodule() {
                submodules.insert(entry.path);
            }
            let mut parent = split_path(entry.path).0;
            if parent != previous_parent {
                previous_parent = parent;
                while tracked_directories.insert(parent) {
                    parent = split_path(parent).0;
                }
            }
        }
        let directories = self.file_list.list_directories();
        let untracked_directories = directories
            .iter()
            .filter(|path| !tracked_directories.contains(*path) && !submodules.contains(*path));
        let mut untracked = self.list_untracked();
        untracked.retain(|path| !directories.contains(path.as_bytes()));
        untracked
            .extend(untracked_directories.map(|path| RepoPath::new([path, &b"/"[..]].concat())));
        let paths = untracked.iter().merge(self.list_ignored()).filter(|path| {
            let path = path.as_bytes();
            tracked_directories.contains(split_path(path.strip_suffix(b"/").unwrap_or(path)).0)
        });
        paths.map(|path| self.repo.to_absolute_path(path)).collect()
    }

    /// Returns the directories that are not ignored, sorted. The root is the empty path.
    pub fn list_directories(&self) -> Vec<RepoPath> {
        let mut directories: Vec<_> = self
            .file_list
            .list_directories()
            .into_iter()
            .map(RepoPath::new)
            .collect();
        directories.sort_unstable();
        directories
    }

    /// Returns the directories that are not ignored and cannot be read.
    pub fn list_unreadable_directories(&self) -> &[RepoPath] {
        &self.file_list.unreadable_directories
    }

    /// Returns the submodules and the other nested repositories that are not ignored, sorted.
    pub fn list_nested_repositories(&self) -> Vec<RepoPath> {
        let records = self
            .records
            .iter()
            .filter(|record| is_repository_record(record));
        let mut repositories: Vec<_> = records
            .map(|record| RepoPath::new(FileEntry::parse(record).path))
            .collect();
        repositories.sort_unstable();
        repositories.dedup();
        repositories
    }
}
