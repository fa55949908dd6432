//! The paths of a worktree that git does not track, whether or not it ignores them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::environment::GitProgram;
use super::plumbing::{join_nul, split_nul};
use crate::Result;

impl GitProgram {
    /// The untracked and ignored paths under `root`. A directory with no tracked file is one entry,
    /// ending in `/`.
    pub fn list_unversioned(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let output = self
            .build_command(root)
            .args(["ls-files", "-z", "--others", "--directory"])
            .run()?;
        Ok(split_nul(&output)
            .map(|path| root.join(OsStr::from_bytes(path)))
            .collect())
    }

    /// Those of `paths`, which are relative to `root` and may be absent, that git ignores and does
    /// not track.
    pub fn filter_ignored(&self, root: &Path, paths: &[&str]) -> Result<Vec<PathBuf>> {
        let query = self
            .build_command(root)
            .args(["check-ignore", "-z", "--stdin"])
            .stdin(join_nul(paths));
        let output = query.run_query()?.unwrap_or_default();
        Ok(split_nul(&output)
            .map(|path| root.join(OsStr::from_bytes(path)))
            .collect())
    }
}

/// The directories that `.gitmodules` names and that have a repository checked out.
pub fn list_submodule_dirs(root: &Path) -> Vec<PathBuf> {
    let text = crate::text::read_file(&root.join(".gitmodules")).unwrap_or_default();
    let assignments = text.lines().filter_map(|line| line.split_once('='));
    let paths = assignments
        .filter(|(name, _)| name.trim() == "path")
        .map(|(_, path)| path.trim().trim_matches('"'));
    paths
        .map(|path| root.join(path))
        .filter(|directory| directory.join(".git").exists())
        .collect()
}
