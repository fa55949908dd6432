//! Finds nested repositories whose work exists nowhere else.

use std::fs;
use std::path::{Path, PathBuf};

use super::repo::Repo;
use crate::{Error, Result};

impl Repo {
    /// Returns a repository at or below one of `directories` that has uncommitted changes, a stash
    /// entry, or a commit that no remote-tracking branch contains. One that git cannot read counts
    /// too.
    pub fn find_unpushed_repository(
        &self,
        mut directories: Vec<PathBuf>,
    ) -> Result<Option<PathBuf>> {
        while let Some(directory) = directories.pop() {
            if !directory
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.is_dir())
            {
                continue;
            }
            let mut has_git_entry = false;
            let mut bare_marker_count = 0;
            for entry in fs::read_dir(&directory).map_err(Error::io("list", &directory))? {
                let entry = entry.map_err(Error::io("list", &directory))?;
                let name = entry.file_name();
                if name == ".git" {
                    // Some package caches contain an empty `.git` file, which stops git's upward
                    // search.
                    has_git_entry = !entry
                        .metadata()
                        .is_ok_and(|file| file.is_file() && file.len() == 0);
                    continue;
                }
                if name == "HEAD" || name == "objects" || name == "refs" {
                    bare_marker_count += 1;
                }
                if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                    directories.push(entry.path());
                }
            }
            let is_unpushed = if has_git_entry {
                self.find_clean_commit(&directory).is_none()
                    || self.has_unpushed_commit(&directory, ".git")?
            } else {
                bare_marker_count == 3 && self.has_unpushed_commit(&directory, ".")?
            };
            if is_unpushed {
                return Ok(Some(directory));
            }
        }
        Ok(None)
    }

    fn has_unpushed_commit(&self, directory: &Path, git_dir: &str) -> Result<bool> {
        let command = self.git([
            "rev-list",
            "--max-count=1",
            "--all",
            "--not",
            "--remotes",
            "--",
        ]);
        // The repository's configuration is untrusted, so a partial clone must not start a
        // transport.
        let output = command
            .dir(directory)
            .env("GIT_DIR", git_dir)
            .env("GIT_ALLOW_PROTOCOL", "")
            .output()?;
        Ok(!output.status.success() || !output.stdout.is_empty())
    }
}
