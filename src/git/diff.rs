//! Reads the content of trees, and the differences between them.

use std::collections::BTreeSet;
use std::iter::Peekable;

use itertools::Itertools;
use tempfile::TempDir;

use super::command::GitCommand;
use super::index::IndexInfo;
use super::plumbing::{TREE_MODE, build_output_error, join_nul, parse_id, split_nul};
use super::repo::{FileContent, Repo};
use crate::model::{Change, FileDelta, FileVersion, RepoPath, TreeId};
use crate::sys::temp_dir;
use crate::{Error, Result};

/// The options for output that [`parse_raw_diff`] accepts.
pub(super) const RAW_DIFF_OPTIONS: [&str; 6] = [
    "--raw",
    "-r",
    "-z",
    "--no-abbrev",
    "--no-renames",
    "--ignore-submodules=none",
];

impl Repo {
    /// Every file that differs between two trees.
    pub fn diff_trees(&self, old: &TreeId, new: &TreeId) -> Result<Change> {
        if old == new {
            return Ok(Change::default());
        }
        let key = (old.clone(), new.clone());
        if let Some(change) = self
            .shared
            .changes
            .lock()
            .expect("the mutex is not poisoned")
            .get(&key)
        {
            return Ok(change.clone());
        }
        let (change, _) = self.diff_with_subtrees(old, new)?;
        Ok(change)
    }

    /// Returns the change from `old` to `new`, and the ids of `new` and of its changed subtrees.
    pub(super) fn diff_with_subtrees(
        &self,
        old: &TreeId,
        new: &TreeId,
    ) -> Result<(Change, Vec<String>)> {
        let output = self
            .git(["diff-tree", "-t"])
            .args(RAW_DIFF_OPTIONS)
            .args([old.as_str(), new.as_str(), "--"])
            // This saves the time that git would spend reading the real index.
            .env("GIT_INDEX_FILE", "")
            .read_private_store()
            .run()?;
        let mut change = Change::default();
        let mut tree_ids = vec![new.to_string()];
        for (path, delta) in parse_raw_diff(&mut split_nul(&output).peekable())? {
            let mut versions = delta.new.iter().chain(&delta.old);
            if versions.any(|version| version.mode == TREE_MODE) {
                tree_ids.extend(delta.new.map(|version| version.blob.to_string()));
            } else {
                change.0.insert(path, delta);
            }
        }
        let mut cache = self
            .shared
            .changes
            .lock()
            .expect("the mutex is not poisoned");
        cache.insert((old.clone(), new.clone()), change.clone());
        Ok((change, tree_ids))
    }

    /// Builds an old and a new tree that contain only the files of `change`.
    ///
    /// A change's blobs outlive the lane's own trees, which `prune` deletes, and which no commit
    /// contains once the change has been squashed onto another base.
    pub fn build_change_trees(&self, change: &Change) -> Result<(TreeId, TreeId)> {
        let state_directory = self.state_dir();
        let build_tree = |get_version: fn(&FileDelta) -> Option<&FileVersion>| {
            let directory = tempfile::tempdir_in(&state_directory)
                .map_err(Error::io("write in", &state_directory))?;
            let index = directory.path().join("index");
            let git = |args: &[&str]| self.git(args).with_private_index(&index);
            let mut index_info = IndexInfo::new(self);
            for (path, delta) in &change.0 {
                if let Some(version) = get_version(delta) {
                    index_info.add(path.as_bytes(), version.mode, &version.blob);
                }
            }
            index_info.apply(git)?;
            parse_id(git(&["write-tree"]).run()?)
        };
        Ok((
            build_tree(|delta| delta.old.as_ref())?,
            build_tree(|delta| delta.new.as_ref())?,
        ))
    }

    /// Those of `paths` that `base` itself marks `linguist-generated`.
    pub fn filter_generated(
        &self,
        base: &TreeId,
        paths: &[RepoPath],
    ) -> Result<BTreeSet<RepoPath>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let bare_repo = self.create_bare_repo()?;
        self.build_bare_command(&bare_repo, &["read-tree", base.as_str()])
            .run()?;
        let output = self
            .build_bare_command(&bare_repo, &["check-attr", "--cached", "-z", "--stdin"])
            .arg("linguist-generated")
            .stdin(join_nul(paths.iter().map(RepoPath::as_bytes)))
            .run()?;
        Ok(output
            .split(|&byte| byte == 0)
            .tuples()
            .filter(|(_, _, value)| matches!(*value, b"set" | b"true"))
            .map(|(path, _, _)| RepoPath::new(path))
            .collect())
    }

    /// Reads `paths` of `tree` in one process, so that [`Self::read_files`] needs none for them.
    pub fn prefetch_files(&self, tree: &TreeId, paths: &[&str]) -> Result<()> {
        let contents = self.read_files(tree, paths)?;
        let keys = paths.iter().map(|&path| (tree.clone(), path.to_owned()));
        let mut files = self.shared.files.lock().expect("the mutex is not poisoned");
        files.extend(keys.zip(contents));
        Ok(())
    }

    fn find_prefetched_files(&self, tree: &TreeId, paths: &[&str]) -> Option<Vec<FileContent>> {
        let files = self.shared.files.lock().expect("the mutex is not poisoned");
        let keys = paths.iter().map(|&path| (tree.clone(), path.to_owned()));
        keys.map(|key| files.get(&key).cloned()).collect()
    }

    /// Returns the content of each of `paths` in `tree`, following symbolic links that stay inside
    /// it.
    pub fn read_files(&self, tree: &TreeId, paths: &[&str]) -> Result<Vec<FileContent>> {
        if let Some(contents) = self.find_prefetched_files(tree, paths) {
            return Ok(contents);
        }
        // The first request distinguishes a missing tree from a tree without these files.
        let mut input = format!("{tree}\n");
        input.extend(
            paths
                .iter()
                .flat_map(|path| [tree.as_str(), ":", path, "\n"]),
        );
        let output = self
            .git(["cat-file", "--batch=%(objecttype) %(objectsize)"])
            .arg("--follow-symlinks")
            .stdin(input)
            .read_private_store()
            .run()?;
        if !output.starts_with(b"tree ") {
            return Err(Error::state(
                format!("the tree {tree:.12} is missing"),
                "run `git fsck`",
            ));
        }
        let mut remaining = &output[..];
        let mut read_next =
            || take_batch_record(&mut remaining).ok_or_else(|| build_output_error(&output));
        read_next()?;
        paths
            .iter()
            .map(|_| Ok(read_next()?.blob_content.map(<[u8]>::to_vec)))
            .collect()
    }

    /// Whether any file of `tree` contains `text`. It may be a secret, so it is sent on standard
    /// input.
    pub fn contains_text(&self, tree: &TreeId, text: &str) -> Result<bool> {
        let search = self
            .git(["grep", "--quiet", "--fixed-strings"])
            .args(["--no-recurse-submodules", "-f", "-", tree.as_str()])
            .stdin(text)
            .read_private_store();
        Ok(search.run_query()?.is_some())
    }

    /// Creates an empty bare repository. Git 2.39 has no other way to ignore `info/attributes` and
    /// the local settings.
    pub(super) fn create_bare_repo(&self) -> Result<TempDir> {
        let format = if self.is_sha256 { "sha256" } else { "sha1" };
        let config = format!(
            "[core]\nrepositoryFormatVersion=1\nbare\nquotePath=false\nattributesFile=/dev/null\n\
             [extensions]\nobjectFormat={format}\n"
        );
        let bare_repo = temp_dir::create(self.context())?;
        std::fs::create_dir(bare_repo.path().join("refs"))
            .and_then(|()| std::fs::write(bare_repo.path().join("HEAD"), "ref: refs/heads/none\n"))
            .and_then(|()| std::fs::write(bare_repo.path().join("config"), config))
            .map_err(Error::io("write in", bare_repo.path()))?;
        Ok(bare_repo)
    }

    pub(super) fn build_bare_command(&self, bare_repo: &TempDir, args: &[&str]) -> GitCommand {
        self.git(args)
            .dir(bare_repo.path())
            .env("GIT_DIR", bare_repo.path())
            .env("GIT_OBJECT_DIRECTORY", self.common_dir.join("objects"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
            .env("GIT_CONFIG_PARAMETERS", "")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .read_private_store()
    }
}

/// One record of `cat-file --batch="%(objecttype) %(objectsize)"`.
struct BatchRecord<'a> {
    /// `None` if the object is missing or is not a blob.
    blob_content: Option<&'a [u8]>,
}

/// Removes the first record from `output`. Returns `None` if it is malformed.
fn take_batch_record<'a>(output: &mut &'a [u8]) -> Option<BatchRecord<'a>> {
    let header_length = output.iter().position(|&byte| byte == b'\n')? + 1;
    let header = str::from_utf8(output.split_off(..header_length)?).ok()?;
    let (object_type, size) = header.trim_end().rsplit_once(' ')?;
    let Ok(size) = size.parse::<usize>() else {
        return Some(BatchRecord { blob_content: None });
    };
    // A line feed follows the content.
    let content = &output.split_off(..=size)?[..size];
    Some(BatchRecord {
        blob_content: (object_type == "blob").then_some(content),
    })
}

/// Consumes the leading pairs of `:MODE MODE ID ID STATUS` and path records.
pub(super) fn parse_raw_diff<'a>(
    records: &mut Peekable<impl Iterator<Item = &'a [u8]>>,
) -> Result<Vec<(RepoPath, FileDelta)>> {
    let mut deltas = Vec::new();
    while let Some(record) = records.next_if(|record| record.trim_ascii_start().starts_with(b":")) {
        let text = String::from_utf8_lossy(&record.trim_ascii_start()[1..]);
        let Some([old_mode, new_mode, old_id, new_id, _]) = text.split(' ').collect_array() else {
            return Err(build_output_error(record));
        };
        let path = records.next().ok_or_else(|| build_output_error(record))?;
        let parse_version = |mode, id| match u32::from_str_radix(mode, 8) {
            Ok(0) => Ok(None),
            Ok(mode) => parse_id(id).map(|blob| Some(FileVersion { mode, blob })),
            Err(_) => Err(build_output_error(record)),
        };
        let delta = FileDelta {
            old: parse_version(old_mode, old_id)?,
            new: parse_version(new_mode, new_id)?,
        };
        deltas.push((RepoPath::new(path), delta));
    }
    Ok(deltas)
}
