//! Deletes a worktree through a trash directory. Partly deleted in place, it would appear to have
//! uncommitted work.

use std::fs;
use std::path::{Path, PathBuf};

use crate::lane::context::LaneContext;
use crate::lane::worktree::{lock_worktrees, remove_directory};
use crate::{Error, Result};

/// Returns the trash directory of the worktree at `root`. While it exists, a missing worktree is
/// known to have been removed by `prune`.
pub(super) fn get_trash_directory(root: &Path) -> PathBuf {
    root.with_file_name(format!(
        ".{}.pruning",
        root.file_name().unwrap_or_default().display()
    ))
}

pub(super) fn remove_worktree(lanes: &LaneContext, root: &Path) -> Result<()> {
    let trash_directory = get_trash_directory(root);
    let trashed_root = trash_directory.join("worktree");
    if root.exists() {
        remove_directory(&trashed_root)?;
        fs::create_dir_all(&trash_directory)
            .and_then(|()| fs::rename(root, &trashed_root))
            .map_err(Error::io("move", root))?;
    }
    remove_directory(&trashed_root)?;
    {
        let _worktrees_lock = lock_worktrees(lanes)?;
        lanes.repo.unregister_worktree(root)?;
    }
    remove_trash(lanes, root)
}

/// Removes the trash directory of `root`, and `REPO.lanes` if that is then empty.
pub(super) fn remove_trash(lanes: &LaneContext, root: &Path) -> Result<()> {
    remove_directory(&get_trash_directory(root))?;
    let _worktrees_lock = lock_worktrees(lanes)?;
    if let Some(parent) = root.parent()
        && parent
            .extension()
            .is_some_and(|extension| extension == "lanes")
    {
        let _ = fs::remove_dir(parent);
    }
    Ok(())
}
