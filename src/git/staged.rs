//! The content of the real index that differs from HEAD.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

use super::diff::{RAW_DIFF_OPTIONS, parse_raw_diff};
use super::index::IndexInfo;
use super::plumbing::{join_nul, parse_id, split_nul};
use super::repo::Repo;
use crate::model::{Change, FileVersion, RepoPath, TreeId};
use crate::{Error, Result};

/// The version to give each path in an index. `None` removes the path.
pub type IndexUpdate = BTreeMap<RepoPath, Option<FileVersion>>;

impl Repo {
    /// Returns the difference from `tree` to the index, without the paths that are only intended to
    /// be added.
    pub fn list_staged(&self, tree: &TreeId) -> Result<Change> {
        let diff = self
            .git(["diff-index", "--cached", "--ita-invisible-in-index"])
            .args(RAW_DIFF_OPTIONS);
        let output = diff
            .args([tree.as_str(), "--"])
            .config("core.fsmonitor=false")
            .run()?;
        Ok(Change(
            parse_raw_diff(&mut split_nul(&output).peekable())?
                .into_iter()
                .collect(),
        ))
    }

    /// Applies `update` to the real index.
    pub fn update_index(&self, update: &IndexUpdate) -> Result<()> {
        self.build_index_info(update).apply(|args| {
            self.git(args)
                .config("core.hooksPath=/dev/null")
                .config("core.fsmonitor=false")
        })
    }

    /// Returns the tree that results from applying `update` to `tree`. It is written to the private
    /// store.
    pub fn update_tree(&self, tree: &TreeId, update: &IndexUpdate) -> Result<TreeId> {
        if update.is_empty() {
            return Ok(tree.clone());
        }
        let directory = self.create_temporary_directory()?;
        let git = |args: &[&str]| {
            self.git(args)
                .with_private_index(&directory.path().join("index"))
        };
        git(&["read-tree", tree.as_str()]).run()?;
        self.build_index_info(update).apply(git)?;
        parse_id(git(&["write-tree"]).run()?)
    }

    fn build_index_info(&self, update: &IndexUpdate) -> IndexInfo {
        let versions = update
            .iter()
            .map(|(path, version)| (path, version.as_ref()));
        IndexInfo::from_versions(self, versions)
    }

    /// Calls `consume` with the index and content of each of `blobs` that either object store has.
    /// Each is an id, or `TREE:PATH`.
    pub fn stream_blobs(
        &self,
        blobs: &[impl AsRef<[u8]>],
        mut consume: impl FnMut(usize, &mut dyn Read) -> io::Result<()>,
    ) -> Result<()> {
        if blobs.is_empty() {
            return Ok(());
        }
        let command = self
            .git(["cat-file", "-z", "--batch=%(objectsize)"])
            .read_private_store();
        command.stdin(join_nul(blobs)).stream(|reader| {
            for (index, name) in blobs.iter().enumerate() {
                let mut header = Vec::new();
                reader.read_until(b'\n', &mut header)?;
                let Ok(size) = String::from_utf8_lossy(&header).trim_end().parse() else {
                    // Git repeats the name of a missing object, with any newline that it has.
                    for _ in name.as_ref().iter().filter(|&&byte| byte == b'\n') {
                        reader.skip_until(b'\n')?;
                    }
                    continue;
                };
                consume(index, &mut reader.take(size))?;
                reader.skip_until(b'\n')?;
            }
            Ok(Some(()))
        })?;
        Ok(())
    }

    /// Writes the content of each of `sources` to the real object store, without filters.
    pub fn write_blobs(&self, sources: impl Iterator<Item = Result<impl Read>>) -> Result<()> {
        let directory = self.create_temporary_directory()?;
        let mut paths = Vec::new();
        for (index, source) in sources.enumerate() {
            let path = directory.path().join(index.to_string());
            let mut source = source?;
            let copied = File::create(&path).and_then(|mut file| io::copy(&mut source, &mut file));
            copied.map_err(Error::io("write", &path))?;
            paths.push(path);
        }
        // The chunk size keeps the argument list under the system's limit.
        for chunk in paths.chunks(200) {
            self.git(["hash-object", "-w", "--no-filters", "--"])
                .args(chunk)
                .run()?;
        }
        Ok(())
    }
}
