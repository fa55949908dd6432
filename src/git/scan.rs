//! Lists every file of a worktree and reads its status.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::cache::{self, Records};
use super::config_hash::{ConfigHashes, hash_rules_file};
use super::file_list::{FileEntry, FileListCache};
use super::objects::wait_for_lock;
use super::parallel::map_in_parallel;
use super::repo::Repo;
use super::stat::{FsTimestamp, PathStatus, StatCursor, hash_value};
use super::submodule::IgnoredChanges;
use crate::model::{BlobId, RepoPath, UnhashableReason};
use crate::sys::files;
use crate::sys::lock::{Lock, LockMode};
use crate::{Error, Result};

/// The status of every file at one time. Any number of lanes can share it.
pub struct Scan {
    pub(super) repo: Repo,
    pub(super) cache_dir: PathBuf,
    pub(super) config_hashes: ConfigHashes,
    pub(super) file_list: FileListCache,
    /// The [`FileEntry`] records. An entry index is a position in these.
    pub(super) records: Records,
    /// The status of each entry.
    pub(super) statuses: Vec<PathStatus>,
    /// The result of [`Self::compute_conversion_hash`] at the time of the scan.
    pub(super) conversion_hash: u64,
    /// The sum of the stat hashes of the ordinary tracked files.
    pub(super) tracked_hash_sum: u64,
    /// The indices of the other entries, which are few. A clean repository's value is its commit.
    pub(super) special_entries: BTreeMap<usize, OnceLock<Option<BlobId>>>,
    pub(super) ignored_paths: OnceLock<Vec<RepoPath>>,
}

/// Where the tree's entry for a path comes from.
pub(super) enum EntrySource {
    /// Git reads the file, which has this stat hash.
    Disk(u64),
    /// The real index, because a sparse checkout or an uninitialized submodule omits the path.
    Index,
    /// A nested repository at this commit.
    Repository(BlobId),
}

impl Repo {
    /// Reads the status of every file.
    pub fn scan_worktree(&self) -> Result<Scan> {
        self.lock_store_shared()?;
        self.repair_moved_worktrees()?;
        let cache_dir = self.prepare_cache_dir()?;
        let cache_path = cache_dir.join(cache::FILE_LIST_FILE);
        let (config_hashes, cached_list) = std::thread::scope(|scope| {
            let worker = scope.spawn(|| self.compute_config_hashes());
            let cached_list = cache::load::<FileListCache>(&cache_path);
            let config_hashes = worker.join().expect("hashing settings does not panic");
            config_hashes.map(|config_hashes| (config_hashes, cached_list))
        })?;
        let root = File::open(&self.root).map_err(Error::io("open", &self.root))?;
        let (file_list, records) = if let Some((file_list, records)) = cached_list
            && file_list.is_valid(self, &root, config_hashes.file_list)
        {
            (file_list, records)
        } else {
            let (_lock, start_time) = lock_caches(&cache_dir)?;
            let (file_list, records) = self.list_files(config_hashes.file_list, &start_time)?;
            cache::save(&cache_path, &file_list, &records)?;
            (file_list, records)
        };
        let statuses = read_statuses(&root, &file_list, &records);
        let mut tracked_hash_sum = 0_u64;
        let mut special_entries = BTreeMap::new();
        for (index, (record, status)) in records.iter().zip(&statuses).enumerate() {
            if record.starts_with(b"H")
                && let PathStatus::File(stat_hash) = status
            {
                tracked_hash_sum = tracked_hash_sum.wrapping_add(*stat_hash);
            } else {
                special_entries.insert(index, OnceLock::new());
            }
        }
        let mut scan = Scan {
            repo: self.clone(),
            cache_dir,
            config_hashes,
            file_list,
            records,
            statuses,
            conversion_hash: 0,
            tracked_hash_sum,
            special_entries,
            ignored_paths: OnceLock::new(),
        };
        scan.conversion_hash = scan.compute_conversion_hash();
        Ok(scan)
    }

    /// Returns this worktree's cache directory, or a writable copy if that one is read-only.
    fn prepare_cache_dir(&self) -> Result<PathBuf> {
        let relative_path = Path::new("scans").join(self.get_state_name());
        let cache_dir = self.get_cache_root().join(&relative_path);
        if self.shared.overlay_directory.is_some() && !cache_dir.exists() {
            files::create_private_dir(&cache_dir)?;
            let entries = fs::read_dir(self.state_dir().join(relative_path));
            for entry in entries.into_iter().flatten().flatten() {
                // A file that cannot be copied is a cache miss.
                if let Ok(bytes) = fs::read(entry.path()) {
                    let _ = fs::write(cache_dir.join(entry.file_name()), bytes);
                }
            }
        }
        Ok(cache_dir)
    }
}

fn read_statuses(root: &File, file_list: &FileListCache, records: &Records) -> Vec<PathStatus> {
    let directories = file_list.list_directories();
    let is_directory = |path: &[u8]| directories.contains(path);
    map_in_parallel(&records.spans, |spans| {
        let mut cursor = StatCursor::new(root, &is_directory);
        spans
            .iter()
            .map(|span| records.get(span))
            .map(|record| PathStatus::from_stat(cursor.stat(FileEntry::parse(record).path), record))
            .collect()
    })
}

/// Acquires the lock for writing the caches in `cache_dir`, then reads the file system's clock.
pub(super) fn lock_caches(cache_dir: &Path) -> Result<(Lock, FsTimestamp)> {
    files::create_private_dir(cache_dir)?;
    let path = cache_dir.join(cache::LOCK_FILE);
    let lock = wait_for_lock(&path, LockMode::Exclusive)?;
    Ok((lock, FsTimestamp::read(&path)?))
}

impl Scan {
    /// Returns the files that git neither tracks nor ignores, like [`Repo::list_untracked`].
    pub fn list_untracked(&self) -> BTreeSet<RepoPath> {
        self.special_entries
            .keys()
            .map(|&index| self.get_entry(index))
            .filter(|entry| entry.is_untracked())
            .map(|entry| RepoPath::new(entry.path))
            .collect()
    }

    /// Returns the untracked directories that are other worktrees of this repository.
    pub fn list_nested_worktrees(&self) -> BTreeSet<RepoPath> {
        let indices = self.special_entries.keys().copied();
        indices
            .filter(|&index| self.get_record(index).ends_with(b"/"))
            .map(|index| self.get_path(index))
            .filter(|path| {
                self.repo
                    .is_linked_worktree(&self.repo.to_absolute_path(path))
            })
            .collect()
    }

    /// Returns the paths that are part of no change while they are untracked: twogate's output
    /// files, and the other worktrees.
    pub fn list_foreign_paths(&self) -> BTreeSet<RepoPath> {
        let mut paths = self.list_nested_worktrees();
        paths.extend(self.repo.list_output_files().into_keys());
        paths
    }

    /// Returns the foreign paths that change concurrently with a turn, so that the turn's own writes
    /// to them could not be detected.
    pub fn list_concurrently_written_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.list_nested_worktrees();
        let mut output_files = self.repo.list_output_files();
        output_files.retain(|_, file| file.is_open());
        if !output_files.is_empty() {
            let untracked = self.list_untracked();
            output_files.retain(|path, _| untracked.contains(path));
        }
        paths.extend(output_files.into_keys());
        let paths = paths.iter();
        paths.map(|path| self.repo.to_absolute_path(path)).collect()
    }

    /// Returns the submodules with uncommitted changes that `submodule.NAME.ignore` hides.
    pub fn list_ignored_dirty_submodules(&self) -> BTreeSet<RepoPath> {
        let mut paths = BTreeSet::new();
        for &index in self.special_entries.keys() {
            if !self.get_entry(index).is_submodule() {
                continue;
            }
            let path = self.get_path(index);
            let directory = self.repo.to_absolute_path(&path);
            if let Ok(Some(EntrySource::Repository(_))) = self.find_source(index, &path)
                && self
                    .repo
                    .read_ignored_changes(&path)
                    .is_ok_and(|ignored| ignored != IgnoredChanges::None)
                && self.repo.find_clean_commit(&directory).is_none()
            {
                paths.insert(path);
            }
        }
        paths
    }

    pub(super) fn get_record(&self, index: usize) -> &[u8] {
        self.records.get(&self.records.spans[index])
    }

    pub(super) fn get_entry(&self, index: usize) -> FileEntry<'_> {
        FileEntry::parse(self.get_record(index))
    }

    pub(super) fn get_path(&self, index: usize) -> RepoPath {
        RepoPath::new(self.get_entry(index).path)
    }

    /// Hashes everything that decides how files become blobs. It rereads the attributes files.
    pub(super) fn compute_conversion_hash(&self) -> u64 {
        let files_on_disk: Vec<_> = self
            .file_list
            .attribute_files
            .iter()
            .map(|path| (path, hash_rules_file(&self.repo.to_absolute_path(path))))
            .collect();
        // Git reads an attributes file from the index if a sparse checkout omits it.
        let files_in_index: Vec<_> = self
            .special_entries
            .keys()
            .map(|&index| self.get_record(index))
            .filter(|record| record.starts_with(b"S") && record.ends_with(b".gitattributes"))
            .collect();
        hash_value((self.config_hashes.conversion, files_on_disk, files_in_index))
    }

    /// Returns a hash that changes whenever the tree's entry for the entry at `index` may change.
    pub(super) fn hash_entry(&self, index: usize, source: &EntrySource) -> u64 {
        match source {
            EntrySource::Disk(stat_hash) => *stat_hash,
            EntrySource::Index => {
                let entry = self.get_entry(index);
                hash_value((entry.path, entry.stage_info))
            }
            EntrySource::Repository(commit) => hash_value((self.get_entry(index).path, commit)),
        }
    }

    /// Returns the source of the special entry at `index`, or `None` if the tree omits `path`.
    pub(super) fn find_source(
        &self,
        index: usize,
        path: &RepoPath,
    ) -> Result<Option<EntrySource>, UnhashableReason> {
        match (self.get_entry(index).tag, self.statuses[index]) {
            (b'M' | b'm', _) => Err(UnhashableReason::Unmerged),
            (b'a'..=b'z', _) => Err(UnhashableReason::AssumeUnchanged),
            (_, PathStatus::Unreadable) => {
                let metadata = self.repo.to_absolute_path(path).symlink_metadata();
                if metadata.is_ok_and(|metadata| metadata.file_type().is_char_device()) {
                    Err(UnhashableReason::SandboxMount)
                } else {
                    Err(UnhashableReason::Unreadable)
                }
            }
            (b'S', PathStatus::Missing) => Ok(Some(EntrySource::Index)),
            (b'S', _) => Err(UnhashableReason::SkipWorktree),
            (_, PathStatus::Missing) => Ok(None),
            (_, PathStatus::File(stat_hash)) => Ok(Some(EntrySource::Disk(stat_hash))),
            (_, PathStatus::Directory) => self.find_directory_source(index, path),
        }
    }

    fn find_directory_source(
        &self,
        index: usize,
        path: &RepoPath,
    ) -> Result<Option<EntrySource>, UnhashableReason> {
        let directory = self.repo.to_absolute_path(path);
        let is_submodule = self.get_entry(index).is_submodule();
        if directory.join(".git").exists() {
            let commit = self.special_entries[&index].get_or_init(|| {
                if is_submodule {
                    self.repo.find_submodule_commit(path)
                } else {
                    self.repo.find_clean_commit(&directory)
                }
            });
            return match commit {
                Some(commit) => Ok(Some(EntrySource::Repository(commit.clone()))),
                None if is_submodule => Err(UnhashableReason::DirtySubmodule),
                None => Err(UnhashableReason::NestedRepository),
            };
        }
        if !is_submodule {
            return Ok(None);
        }
        // Git lists no file in an uninitialized submodule.
        if fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_none()) {
            Ok(Some(EntrySource::Index))
        } else {
            Err(UnhashableReason::DirtySubmodule)
        }
    }
}
