//! The directories of linked worktrees.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::git::Repo;
use crate::model::{Lane, LaneName};
use crate::sys::files;

/// Returns the main worktree, or `repo` if the repository is bare.
pub(in crate::lane) fn get_main_worktree(repo: &Repo) -> Result<Repo> {
    Ok(repo.find_worktree(None)?.unwrap_or_else(|| repo.clone()))
}

/// Returns `../REPO.lanes/LANE`.
pub(in crate::lane) fn get_worktree_path(repo: &Repo, name: &LaneName) -> Result<PathBuf> {
    Ok(get_main_worktree(repo)?
        .root()
        .with_added_extension("lanes")
        .join(name.as_str()))
}

/// Returns the root that git has registered for `worktree_name`. That directory may not exist.
pub(in crate::lane) fn find_registered_root(
    repo: &Repo,
    worktree_name: &str,
) -> Result<Option<PathBuf>> {
    let admin_directory = repo.get_admin_directory(worktree_name);
    let Some(link) = files::read_optional(&admin_directory.join("gitdir"))? else {
        return Ok(None);
    };
    let git_file = admin_directory.join(OsStr::from_bytes(link.trim_ascii_end()));
    Ok(git_file.parent().map(Path::to_owned))
}

/// Returns the directory in which to recreate the linked worktree of `lane`.
pub(in crate::lane) fn get_recovery_path(repo: &Repo, lane: &Lane) -> Result<PathBuf> {
    if let Some(worktree) = &lane.location.worktree
        && lane
            .managed_worktree
            .as_ref()
            .is_none_or(|managed| managed.worktree != *worktree)
        && let Some(root) = find_registered_root(repo, worktree)?
    {
        return Ok(root);
    }
    get_worktree_path(repo, &lane.name)
}
