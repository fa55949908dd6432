//! Temporary indexes, through which git turns files into a tree.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use super::command::GitCommand;
use super::file_list::FileEntry;
use super::parallel::{MIN_FILES_PER_THREAD, map_in_parallel};
use super::plumbing::{join_nul, parse_id, split_nul};
use super::repo::Repo;
use crate::model::{BlobId, FileVersion, RepoPath, TreeId};
use crate::{Error, Result};

/// The input of `git update-index -z --index-info`.
pub(super) struct IndexInfo {
    bytes: Vec<u8>,
    /// The mode and object id that remove a path.
    removal_info: String,
}

impl IndexInfo {
    pub fn new(repo: &Repo) -> Self {
        let null_id = "0".repeat(repo.empty_tree().as_str().len());
        Self {
            bytes: Vec::new(),
            removal_info: format!("0 {null_id}"),
        }
    }

    /// Sets each path to its version, or removes it if that is `None`.
    pub fn from_versions<'a>(
        repo: &Repo,
        versions: impl Iterator<Item = (&'a RepoPath, Option<&'a FileVersion>)>,
    ) -> Self {
        let mut index_info = Self::new(repo);
        for (path, version) in versions {
            match version {
                Some(version) => index_info.add(path.as_bytes(), version.mode, &version.blob),
                None => index_info.remove(path.as_bytes()),
            }
        }
        index_info
    }

    pub fn add(&mut self, path: &[u8], mode: u32, blob: &BlobId) {
        self.add_stage_info(path, format!("{mode:o} {blob}").as_bytes());
    }

    /// Adds `path` with the mode, object id and stage that `git ls-files --stage` printed.
    pub fn add_stage_info(&mut self, path: &[u8], stage_info: &[u8]) {
        append_record(&mut self.bytes, stage_info, path);
    }

    pub fn remove(&mut self, path: &[u8]) {
        append_record(&mut self.bytes, self.removal_info.as_bytes(), path);
    }

    /// Updates the index of the command that `build_command` builds from git's arguments. It starts
    /// no process if there is no record.
    pub fn apply(self, build_command: impl FnOnce(&[&str]) -> GitCommand) -> Result<()> {
        if !self.bytes.is_empty() {
            build_command(&["update-index", "-z", "--index-info"])
                .stdin(self.bytes)
                .run()?;
        }
        Ok(())
    }
}

fn append_record(bytes: &mut Vec<u8>, stage_info: &[u8], path: &[u8]) {
    bytes.extend(stage_info);
    bytes.push(b'\t');
    bytes.extend(path);
    bytes.push(0);
}

/// An index with a unique file name, so that an orphaned git process cannot modify it.
pub(super) struct PrivateIndex<'a> {
    repo: &'a Repo,
    directory: &'a Path,
    pub name: String,
}

impl<'a> PrivateIndex<'a> {
    /// Returns an empty index in `directory`.
    pub fn new(repo: &'a Repo, directory: &'a Path) -> Self {
        Self {
            repo,
            directory,
            name: format!("index-{:016x}", fastrand::u64(..)),
        }
    }

    /// Returns a copy of the index `source_name` in `directory`.
    pub fn copy(repo: &'a Repo, directory: &'a Path, source_name: &str) -> Result<Self> {
        let index = Self::new(repo, directory);
        let source = directory.join(source_name);
        let destination = directory.join(&index.name);
        // Git replaces an index and never modifies one in place, so a hard link acts as a copy.
        if fs::hard_link(&source, &destination).is_err() {
            fs::copy(&source, &destination).map_err(Error::io("copy", &source))?;
        }
        Ok(index)
    }

    pub fn apply(&self, index_info: IndexInfo) -> Result<()> {
        index_info.apply(|args| self.build_command(args))
    }

    /// Has git read the files at `paths`, and returns the tree of the whole index.
    ///
    /// Git reads on one thread. So a long list is divided among copies of the index, and the
    /// changes of each copy are then applied to this one.
    pub fn add_files(&self, paths: &[&[u8]]) -> Result<TreeId> {
        if paths.len() < 2 * MIN_FILES_PER_THREAD {
            return self.add_files_serially(paths);
        }
        let old_tree = self.write_tree()?;
        let compute_change = |chunk| {
            let copy = Self::copy(self.repo, self.directory, &self.name)?;
            self.repo
                .diff_trees(&old_tree, &copy.add_files_serially(chunk)?)
        };
        let changes = map_in_parallel(paths, |chunk| vec![compute_change(chunk)])
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let versions = changes
            .iter()
            .flat_map(|change| &change.0)
            .map(|(path, delta)| (path, delta.new.as_ref()));
        self.apply(IndexInfo::from_versions(self.repo, versions))?;
        self.write_tree()
    }

    /// Returns the tree of this index with each key of `renames` moved to its value. The index is
    /// not modified.
    pub fn write_renamed_tree(&self, renames: &HashMap<&[u8], Vec<u8>>) -> Result<TreeId> {
        let output = self
            .build_command(&["ls-files", "-z", "-v", "--stage"])
            .run()?;
        let mut index_info = IndexInfo::new(self.repo);
        for entry in split_nul(&output).map(FileEntry::parse) {
            if let Some(new_path) = renames.get(entry.path) {
                index_info.remove(entry.path);
                index_info.add_stage_info(new_path, entry.stage_info);
            }
        }
        let copy = Self::copy(self.repo, self.directory, &self.name)?;
        copy.apply(index_info)?;
        copy.write_tree()
    }

    fn add_files_serially(&self, paths: &[&[u8]]) -> Result<TreeId> {
        if !paths.is_empty() {
            self.build_command(&["update-index", "--add", "--remove", "--replace"])
                .args(["-z", "--stdin"])
                .stdin(join_nul(paths))
                .run()?;
        }
        self.write_tree()
    }

    fn write_tree(&self) -> Result<TreeId> {
        parse_id(self.build_command(&["write-tree", "--missing-ok"]).run()?)
    }

    fn build_command(&self, args: &[&str]) -> GitCommand {
        let path = self.directory.join(&self.name);
        // Whenever git writes an index, it rereads the files that are as recent as the index,
        // unless the mtime of the index is 0.
        let _ = File::open(&path).and_then(|file| file.set_modified(std::time::UNIX_EPOCH));
        self.repo
            .git(args)
            .with_private_index(&path)
            .config("core.ignoreStat=false")
            .config("core.sparseCheckout=false")
            .config("core.untrackedCache=false")
    }
}

/// Copies the index at `source` to `destination`, or does nothing if `source` is missing. The copy
/// keeps the modification time, which git uses to find racy entries.
pub(super) fn copy_index(source: &Path, destination: &Path) -> Result<()> {
    let copy = || {
        let modified_time = source.metadata()?.modified()?;
        fs::copy(source, destination)?;
        File::open(destination)?.set_modified(modified_time)
    };
    match copy() {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io("copy", source)(error)),
        _ => Ok(()),
    }
}
