//! Writes the stored entries of a checkpoint to a directory.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::entry::{ContentRef, Entry};
use super::store::Checkpoint;
use super::worktree_writer::WorktreeWriter;
use crate::model::RepoPath;
use crate::sys::artifacts::Category;
use crate::{Error, Result};

impl Checkpoint {
    /// Writes the stored files that satisfy `predicate` below `root`, where nothing exists at their
    /// paths.
    pub fn write_missing_files(
        &self,
        root: &Path,
        predicate: impl Fn(&Entry) -> bool,
    ) -> Result<()> {
        let is_missing = |entry: &Entry| {
            let metadata = root
                .join(OsStr::from_bytes(entry.path.as_bytes()))
                .symlink_metadata();
            metadata.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let entries = self
            .entries
            .iter()
            .filter(|entry| entry.category == Category::UserData && predicate(entry));
        let (directories, mut files): (Vec<_>, Vec<_>) = entries
            .filter(|entry| is_missing(entry))
            .partition(|entry| entry.is_directory());
        files.retain(|entry| entry.is_stored());
        for entry in &files {
            if let Some(content) = &entry.content {
                self.verify_content(&entry.path, content)?;
            }
        }
        self.write_entries(root, &files, &directories)
    }

    pub(super) fn write_entries(
        &self,
        root: &Path,
        files: &[&Entry],
        directories: &[&Entry],
    ) -> Result<()> {
        let writer = WorktreeWriter::open(root).map_err(Error::io("open", root))?;
        // Directories come last and innermost first, since their modes may forbid access.
        for entry in files.iter().chain(directories.iter().rev()) {
            let result = match &entry.content {
                Some(content) => self.store.open_content(content).and_then(|mut source| {
                    writer.write_file(&entry.path, entry.status.mode, &mut source)
                }),
                None => writer.write_directory(&entry.path, entry.status.mode),
            };
            result.map_err(Error::io(
                "restore",
                &root.join(OsStr::from_bytes(entry.path.as_bytes())),
            ))?;
        }
        Ok(())
    }

    pub(super) fn verify_content(&self, path: &RepoPath, content: &ContentRef) -> Result<()> {
        self.store.verify_content(content).map_err(|error| {
            let mut hint = "no file was changed".to_owned();
            if let Some(lane) = &self.lane {
                hint =
                    format!("{hint}; restore the other files with `twogate undo {lane} PATH...`");
            }
            Error::state(
                format!("could not read {path} from checkpoint {}: {error}", self.id),
                hint,
            )
        })
    }
}
