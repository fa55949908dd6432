//! The links between a worktree and its git directory, which a move of either one breaks.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::repo::Repo;
use super::unversioned::list_submodule_dirs;
use crate::sys::files;
use crate::{Error, Result};

/// The file in the state directory that has the root of the main worktree.
const MAIN_ROOT_FILE: &str = "main-worktree";

/// Returns the git directory that the `.git` file in `root` names. It may not exist.
pub(super) fn read_gitfile(root: &Path) -> Option<PathBuf> {
    let gitfile = root.join(".git");
    if !gitfile.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let content = fs::read(gitfile).ok()?;
    let target = content.strip_prefix(b"gitdir: ")?.trim_ascii_end();
    Some(root.join(OsStr::from_bytes(target)))
}

fn write_gitfile(root: &Path, git_dir: &Path) -> Result<()> {
    let gitfile = root.join(".git");
    let content = [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat();
    fs::write(&gitfile, content).map_err(Error::io("write", &gitfile))
}

impl Repo {
    /// Stores the root of this main worktree if git has no record of it, as after `git init
    /// --separate-git-dir`.
    pub(super) fn save_main_root(&self) {
        if self.git_dir == self.root.join(".git")
            || self.load_main_root().as_ref() == Some(&self.root)
        {
            return;
        }
        // This fails if there is no state directory, and then no lane needs the root.
        let path = self.state_dir().join(MAIN_ROOT_FILE);
        let _ = files::write_atomic(&path, self.root.as_os_str().as_bytes());
    }

    pub(super) fn load_main_root(&self) -> Option<PathBuf> {
        let bytes = fs::read(self.state_dir().join(MAIN_ROOT_FILE)).ok()?;
        Some(OsStr::from_bytes(&bytes).into())
    }

    /// Whether `directory` is the root of a linked worktree of this repository. Both links must
    /// agree, because a turn can write a `.git` file but not git's own entry.
    pub(super) fn is_linked_worktree(&self, directory: &Path) -> bool {
        let Some(git_dir) = read_gitfile(directory).and_then(|path| path.canonicalize().ok())
        else {
            return false;
        };
        let link = fs::read(git_dir.join("gitdir")).unwrap_or_default();
        let gitfile = git_dir.join(OsStr::from_bytes(link.trim_ascii_end()));
        git_dir.parent() == Some(&self.common_dir.join("worktrees"))
            && gitfile
                .canonicalize()
                .is_ok_and(|gitfile| gitfile == directory.join(".git"))
    }

    /// Reconnects the linked worktree of `git_dir` after the repository was moved, as `git worktree
    /// repair` would. `registered_root` is where git last had it. Returns its current root.
    pub(super) fn repair_worktree(
        &self,
        git_dir: &Path,
        registered_root: &Path,
    ) -> Result<Option<PathBuf>> {
        let Some(suffix) = git_dir.strip_prefix(&self.common_dir).ok() else {
            return Ok(None);
        };
        if self.is_read_only {
            return Ok(None);
        }
        for root in self.list_candidate_roots(registered_root)? {
            // If the old git directory exists, the worktree belongs to a copy of this repository.
            let Some(old_git_dir) = read_gitfile(&root)
                .filter(|path| path.ends_with(suffix) && matches!(path.try_exists(), Ok(false)))
            else {
                continue;
            };
            let back_link = [root.join(".git").as_os_str().as_bytes(), b"\n"].concat();
            files::write_atomic(&git_dir.join("gitdir"), &back_link)?;
            let mut directories = list_submodule_dirs(&root);
            while let Some(directory) = directories.pop() {
                if directory
                    .canonicalize()
                    .is_ok_and(|path| path.starts_with(&root))
                    && let Some(old_path) = read_gitfile(&directory)
                    && let Ok(relative_path) = old_path.strip_prefix(&old_git_dir)
                {
                    write_gitfile(&directory, &git_dir.join(relative_path))?;
                    directories.extend(list_submodule_dirs(&directory));
                }
            }
            write_gitfile(&root, git_dir)?;
            return Ok(Some(root));
        }
        Ok(None)
    }

    /// Returns the directories in which a worktree may be if it stayed at `registered_root`, moved
    /// with the main worktree, or is a lane's and was renamed to match.
    fn list_candidate_roots(&self, registered_root: &Path) -> Result<Vec<PathBuf>> {
        if let Ok(root) = registered_root.canonicalize() {
            return Ok(vec![root]);
        }
        let Some(main_worktree) = self.find_worktree(None)? else {
            return Ok(Vec::new());
        };
        let main_root = main_worktree.root();
        let name = registered_root.file_name().unwrap_or_default();
        let mut roots = vec![main_root.with_added_extension("lanes").join(name)];
        for old_parent in registered_root.ancestors().skip(1) {
            if let Ok(suffix) = registered_root.strip_prefix(old_parent) {
                roots.extend(main_root.ancestors().take(2).map(|path| path.join(suffix)));
            }
        }
        Ok(roots)
    }
}
