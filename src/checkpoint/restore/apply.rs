//! Executes a [`RestorePlan`].

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::RestorePlan;
use crate::checkpoint::worktree_writer::WorktreeWriter;
use crate::git::{AttributeSource, Repo};
use crate::model::RepoPath;
use crate::{Error, Result};

impl RestorePlan<'_> {
    /// Modifies the worktree and the index. The stored content is verified before the first change.
    pub fn apply(&self, repo: &Repo) -> Result<()> {
        let checkpoint = self.checkpoint;
        let staged_entries = checkpoint
            .header
            .staged
            .iter()
            .filter(|entry| self.index_update.contains_key(&entry.path));
        let staged_contents: Vec<_> = staged_entries
            .filter_map(|entry| Some((&entry.path, entry.content?)))
            .collect();
        let file_contents = self
            .stored_files
            .iter()
            .filter_map(|entry| Some((&entry.path, entry.content?)));
        for (path, content) in file_contents.chain(staged_contents.iter().copied()) {
            checkpoint.verify_content(path, &content)?;
        }
        let writer = WorktreeWriter::open(repo.root()).map_err(Error::io("open", repo.root()))?;
        for path in &self.removed {
            writer
                .remove_file(path)
                .map_err(Error::io("remove", &repo.to_absolute_path(path)))?;
        }
        for path in self.removed_directories.iter().rev() {
            writer.remove_empty_directory(path);
        }
        checkpoint.write_entries(repo.root(), &self.stored_files, &[])?;
        // Git converts a file by the attributes in the worktree, so those are restored before any
        // other export.
        let (attribute_files, other_files): (Vec<_>, Vec<_>) = self
            .tracked_files
            .keys()
            .partition(|path| path.file_name() == b".gitattributes");
        self.revert_tracked_files(repo, &writer, &attribute_files, AttributeSource::Tree)?;
        self.revert_tracked_files(repo, &writer, &other_files, AttributeSource::Worktree)?;
        checkpoint.write_entries(repo.root(), &[], &self.directories)?;

        repo.write_blobs(staged_contents.iter().map(|(path, content)| {
            checkpoint
                .store
                .open_content(content)
                .map_err(Error::io("restore", &repo.to_absolute_path(path)))
        }))?;
        repo.update_index(&self.index_update)
    }

    fn revert_tracked_files(
        &self,
        repo: &Repo,
        writer: &WorktreeWriter,
        paths: &[&RepoPath],
        attributes: AttributeSource,
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let export_directory = repo.create_temporary_directory()?;
        repo.export_files(
            &self.checkpoint.header.base_tree,
            paths,
            attributes,
            export_directory.path(),
        )?;
        for path in paths {
            let source = export_directory
                .path()
                .join(OsStr::from_bytes(path.as_bytes()));
            copy_tracked_file(writer, path, &source, self.tracked_files[*path])
                .map_err(Error::io("restore", &repo.to_absolute_path(path)))?;
        }
        Ok(())
    }
}

/// Git records only the type and the executable bit, so the file keeps `current_mode` if that
/// agrees with both.
fn copy_tracked_file(
    writer: &WorktreeWriter,
    path: &RepoPath,
    source: &Path,
    current_mode: Option<u32>,
) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    let mode = current_mode
        .filter(|mode| (mode ^ metadata.mode()) & 0o170_100 == 0)
        .unwrap_or(metadata.mode());
    if metadata.is_symlink() {
        writer.write_file(
            path,
            mode,
            &mut fs::read_link(source)?.as_os_str().as_bytes(),
        )
    } else {
        writer.write_file(path, mode, &mut File::open(source)?)
    }
}
