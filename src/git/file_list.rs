//! Lists a worktree's files with git, and detects when that list is still valid.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::AtFlags;
use serde::{Deserialize, Serialize};

use super::cache::Records;
use super::command::GitCommand;
use super::parallel::map_in_parallel;
use super::plumbing::{join_nul, split_nul, split_path};
use super::repo::Repo;
use super::stat::{FsTimestamp, hash_stat, hash_value};
use crate::Result;
use crate::model::RepoPath;

/// One record of `git ls-files -v --stage --others`.
#[derive(Clone, Copy)]
pub(super) struct FileEntry<'a> {
    /// `?` untracked, `H` tracked, `S` skip-worktree, `M` unmerged; lower case for
    /// assume-unchanged.
    pub tag: u8,
    /// The mode, blob and stage in the real index. Empty if the file is untracked.
    pub stage_info: &'a [u8],
    pub path: &'a [u8],
}

impl<'a> FileEntry<'a> {
    pub fn parse(record: &'a [u8]) -> Self {
        let tag = record.first().copied().unwrap_or(b'?');
        let fields = record.get(2..).unwrap_or_default();
        if tag != b'?'
            && let Some(tab_index) = fields.iter().position(|&byte| byte == b'\t')
        {
            return Self {
                tag,
                stage_info: &fields[..tab_index],
                path: &fields[tab_index + 1..],
            };
        }
        Self {
            tag,
            stage_info: &[],
            path: fields.strip_suffix(b"/").unwrap_or(fields),
        }
    }

    pub fn is_untracked(self) -> bool {
        self.tag == b'?'
    }

    pub fn is_submodule(self) -> bool {
        self.stage_info.starts_with(b"160000")
    }
}

/// Whether the [`FileEntry`] in `record` is a submodule or an untracked repository.
pub(super) fn is_repository_record(record: &[u8]) -> bool {
    record.ends_with(b"/") || FileEntry::parse(record).is_submodule()
}

/// A directory's stat hash, and the hash of its [`DirectoryEntries`].
type DirectoryHashes = (u64, u64);

/// Everything that git's file list depends on. A hash is `None` if the file was too recent to
/// cache.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct FileListCache {
    #[serde(rename = "rules")]
    config_hash: u64,
    #[serde(rename = "index")]
    index_hash: Option<u64>,
    ignore_files: Vec<(RepoPath, Option<u64>)>,
    /// Each directory that git would enter.
    directories: Vec<(RepoPath, Option<DirectoryHashes>)>,
    pub attribute_files: Vec<RepoPath>,
    #[serde(rename = "unreadable")]
    pub unreadable_directories: Vec<RepoPath>,
}

impl FileListCache {
    /// Whether git would list the same files now.
    pub fn is_valid(&self, repo: &Repo, root: &File, config_hash: u64) -> bool {
        let is_file_unchanged = |path: &Path, cached_hash: Option<u64>| {
            cached_hash.is_some() && cached_hash == read_stat_hash(path, None)
        };
        let check_directories = |chunk: &[(RepoPath, Option<DirectoryHashes>)]| {
            vec![chunk.iter().all(|(path, hashes)| {
                hashes.is_some_and(|hashes| is_directory_unchanged(repo, root, path, hashes))
            })]
        };
        self.config_hash == config_hash
            && self.unreadable_directories.is_empty()
            && is_file_unchanged(&repo.git_dir.join("index"), self.index_hash)
            && self
                .ignore_files
                .iter()
                .all(|(path, hash)| is_file_unchanged(&repo.to_absolute_path(path), *hash))
            && !map_in_parallel(&self.directories, check_directories).contains(&false)
    }

    /// Hashes everything that decides which paths git ignores. Returns `None` if any of it was too
    /// recent to cache.
    pub fn compute_ignore_key(&self) -> Option<u64> {
        let ignore_files: Vec<_> = self
            .ignore_files
            .iter()
            .map(|(path, hash)| Some((path, (*hash)?)))
            .collect::<Option<_>>()?;
        let entry_hashes: Vec<_> = self
            .list_entry_hashes()
            .map(|(path, hash)| Some((path, hash?)))
            .collect::<Option<_>>()?;
        Some(hash_value((
            self.config_hash,
            self.index_hash?,
            ignore_files,
            entry_hashes,
            &self.unreadable_directories,
        )))
    }

    /// Returns each directory that git would enter, with the hash of its entries.
    pub fn list_entry_hashes(&self) -> impl Iterator<Item = (&RepoPath, Option<u64>)> {
        self.directories
            .iter()
            .map(|(path, hashes)| (path, hashes.map(|(_, entries_hash)| entries_hash)))
    }

    pub fn list_directories(&self) -> HashSet<&[u8]> {
        self.directories
            .iter()
            .map(|(path, _)| path.as_bytes())
            .collect()
    }
}

fn is_directory_unchanged(
    repo: &Repo,
    root: &File,
    path: &RepoPath,
    hashes: DirectoryHashes,
) -> bool {
    let (stat_hash, entries_hash) = hashes;
    let relative_path = match path.as_bytes() {
        [] => b".",
        bytes => bytes,
    };
    let stat = rustix::fs::statat(root, relative_path, AtFlags::SYMLINK_NOFOLLOW);
    // Saving a file by renaming over it changes the directory's status, but not its entries.
    stat.is_ok_and(|stat| hash_stat(&stat, ()) == stat_hash)
        || read_directory(&repo.to_absolute_path(path))
            .is_ok_and(|entries| hash_value(entries) == entries_hash)
}

impl Repo {
    /// Returns the files that git neither tracks nor ignores. A nested repository is one entry.
    pub fn list_untracked(&self) -> Result<BTreeSet<RepoPath>> {
        let output = self.build_ls_files_command().run()?;
        Ok(split_nul(&output)
            .map(|path| RepoPath::new(path.strip_suffix(b"/").unwrap_or(path)))
            .collect())
    }

    /// Returns the ignored files. A directory that has no other file is one entry, ending in `/`.
    pub fn list_ignored(&self) -> Result<BTreeSet<RepoPath>> {
        let output = self
            .build_ls_files_command()
            .args(["--ignored", "--directory"])
            .run()?;
        Ok(split_nul(&output).map(RepoPath::new).collect())
    }

    fn build_ls_files_command(&self) -> GitCommand {
        self.git(["ls-files", "-z", "--others", "--exclude-standard"])
            .config("core.fsmonitor=false")
    }

    /// Runs `git ls-files`. The stat hashes are read afterwards, so only those that predate
    /// `start_time` are cached.
    pub(super) fn list_files(
        &self,
        config_hash: u64,
        start_time: &FsTimestamp,
    ) -> Result<(FileListCache, Records)> {
        let output = self
            .build_ls_files_command()
            .args(["-v", "--stage"])
            .run()?;
        let records = Records::new(output, 0);
        let mut cache = FileListCache {
            config_hash,
            index_hash: read_stat_hash(&self.git_dir.join("index"), Some(start_time)),
            ..FileListCache::default()
        };
        let mut parents = HashSet::new();
        let mut repositories = HashSet::new();
        let mut previous_parent: &[u8] = &[];
        for record in records.iter() {
            let entry = FileEntry::parse(record);
            if entry.is_submodule() || record.ends_with(b"/") {
                repositories.insert(entry.path);
            }
            let (mut parent, name) = split_path(entry.path);
            if name == b".gitattributes" {
                cache.attribute_files.push(RepoPath::new(entry.path));
            }
            if parent != previous_parent {
                previous_parent = parent;
                while !parent.is_empty() && parents.insert(parent) {
                    parent = split_path(parent).0;
                }
            }
        }
        let mut parents: Vec<_> = parents.into_iter().collect();
        parents.sort_unstable();
        // These paths come from git and not from the disk, where case and Unicode form may differ.
        let candidates = parents.into_iter().chain(repositories.iter().copied());
        let walk = DirectoryWalk {
            repo: self,
            start_time,
            listed_directories: self.filter_directories(candidates),
            repositories,
        };
        walk.record_directories(&mut cache)?;
        cache.attribute_files.sort_unstable();
        cache.attribute_files.dedup();
        Ok((cache, records))
    }

    /// Returns the root, and those of `paths` that are directories and not behind a symbolic link.
    /// A parent must precede its children.
    fn filter_directories<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> HashSet<&'a [u8]> {
        let mut directories = HashSet::from([&[][..]]);
        for path in paths {
            if directories.contains(split_path(path).0)
                && let Ok(metadata) = self.root.join(OsStr::from_bytes(path)).symlink_metadata()
                && metadata.is_dir()
            {
                directories.insert(path);
            }
        }
        directories
    }

    fn remove_ignored(&self, mut paths: Vec<RepoPath>) -> Result<Vec<RepoPath>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        // The prefix keeps a leading colon from being read as pathspec magic.
        let input = join_nul(paths.iter().map(|path| [b"./", path.as_bytes()].concat()));
        let output = self
            .git(["check-ignore", "--no-index", "-z", "--stdin"])
            .stdin(input)
            .run_query()?
            .unwrap_or_default();
        let ignored: HashSet<_> = split_nul(&output)
            .filter_map(|path| path.strip_prefix(b"./"))
            .collect();
        paths.retain(|path| !ignored.contains(path.as_bytes()));
        Ok(paths)
    }
}

/// A breadth-first walk of the directories that git would enter.
struct DirectoryWalk<'a> {
    repo: &'a Repo,
    start_time: &'a FsTimestamp,
    /// The root, the ancestors of the listed files, and the `repositories`.
    listed_directories: HashSet<&'a [u8]>,
    repositories: HashSet<&'a [u8]>,
}

impl DirectoryWalk<'_> {
    fn record_directories(&self, cache: &mut FileListCache) -> Result<()> {
        let read = |path: &RepoPath| {
            let directory = self.repo.to_absolute_path(path);
            let entries = read_directory(&directory)?;
            io::Result::Ok((entries, read_stat_hash(&directory, Some(self.start_time))))
        };
        let mut level: Vec<_> = self
            .listed_directories
            .iter()
            .copied()
            .map(RepoPath::new)
            .collect();
        level.sort_unstable();
        while !level.is_empty() {
            let results = map_in_parallel(&level, |chunk| chunk.iter().map(read).collect());
            // These contain no listed file, but one may appear in any that is not ignored.
            let mut unlisted_directories = Vec::new();
            for (path, result) in level.into_iter().zip(results) {
                let (entries, mut stat_hash) = match result {
                    Ok(listing) => listing,
                    Err(error) if error.kind() == ErrorKind::NotFound => (Vec::new(), None),
                    Err(_) => {
                        cache.unreadable_directories.push(path);
                        continue;
                    }
                };
                if !self.repositories.contains(path.as_bytes()) {
                    self.record_entries(&path, &entries, cache, &mut unlisted_directories);
                    // The content of `.git` decides whether this directory is a repository.
                    let has_git_entry = entries.iter().any(|(name, _)| name == b".git");
                    if has_git_entry && !path.as_bytes().is_empty() {
                        stat_hash = None;
                    }
                }
                let hashes = stat_hash.map(|stat_hash| (stat_hash, hash_value(entries)));
                cache.directories.push((path, hashes));
            }
            level = self.repo.remove_ignored(unlisted_directories)?;
        }
        Ok(())
    }

    fn record_entries(
        &self,
        directory: &RepoPath,
        entries: &DirectoryEntries,
        cache: &mut FileListCache,
        unlisted_directories: &mut Vec<RepoPath>,
    ) {
        for (name, file_type) in entries {
            let build_path = || match directory.as_bytes() {
                [] => RepoPath::new(&name[..]),
                parent => RepoPath::new([parent, name].join(&b'/')),
            };
            if file_type.is_dir() {
                let path = build_path();
                if name != b".git" && !self.listed_directories.contains(path.as_bytes()) {
                    unlisted_directories.push(path);
                }
            } else if name == b".gitattributes" {
                cache.attribute_files.push(build_path());
            } else if name == b".gitignore" {
                let path = build_path();
                let hash =
                    read_stat_hash(&self.repo.to_absolute_path(&path), Some(self.start_time));
                cache.ignore_files.push((path, hash));
            }
        }
    }
}

/// The name and type of each entry of a directory, sorted by name.
pub(super) type DirectoryEntries = Vec<(Vec<u8>, FileType)>;

pub(super) fn read_directory(directory: &Path) -> io::Result<DirectoryEntries> {
    let mut entries = DirectoryEntries::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        entries.push((entry.file_name().into_vec(), entry.file_type()?));
    }
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}

/// Returns the stat hash of `path`, or `None` if its ctime is not older than `start_time`. A
/// missing file, such as the index of a new repository, has the hash 0.
fn read_stat_hash(path: &Path, start_time: Option<&FsTimestamp>) -> Option<u64> {
    let Ok(stat) = rustix::fs::stat(path) else {
        return Some(0);
    };
    start_time
        .is_none_or(|start_time| start_time.is_newer_than(&stat))
        .then(|| hash_stat(&stat, ()))
}
