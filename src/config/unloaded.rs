//! Finds the role, instruction and settings files on disk that a review does not use.

use std::path::Path;

use super::source::{REVIEW_CONFIG_FILES, Source};
use crate::Result;
use crate::git::Repo;
use crate::model::TreeId;

/// A policy file whose working copy differs from the base.
pub(crate) struct UnloadedFile {
    pub name: &'static str,
    /// Whether the base has a version of it, which is loaded instead.
    pub is_in_base: bool,
    /// The cause, and how to have the file loaded.
    pub warning: String,
}

/// Compares the policy files in the worktree of `repo` with those in `base`, which are the ones
/// that are loaded.
pub(crate) fn find_unloaded_files(repo: &Repo, base: &TreeId) -> Result<Vec<UnloadedFile>> {
    // A linked worktree has neither the ignored files nor the submodules of the main one.
    let main_worktree = if repo.worktree_name().is_some() {
        repo.find_worktree(None)?
    } else {
        None
    };
    let loaded_texts = Source::Tree(repo, base).read(&REVIEW_CONFIG_FILES)?;
    let mut unloaded = Vec::new();
    for (name, loaded_text) in std::iter::zip(REVIEW_CONFIG_FILES, loaded_texts) {
        let differs_in = |worktree: &Repo| {
            !Source::Worktree(worktree.root())
                .read(&[name])
                .is_ok_and(|texts| texts[0] == loaded_text)
        };
        let warning = if loaded_text.is_none() {
            let mut worktrees = std::iter::once(repo).chain(&main_worktree);
            let Some(worktree) = worktrees.find(|worktree| differs_in(worktree)) else {
                continue;
            };
            let cause = explain_missing_file(worktree, name)?;
            format!("{name} was not loaded, because {cause}")
        } else if differs_in(repo) {
            format!(
                "the working copy of {name} differs from the base's, which is the one that counts"
            )
        } else {
            continue;
        };
        unloaded.push(UnloadedFile {
            name,
            is_in_base: loaded_text.is_some(),
            warning,
        });
    }
    Ok(unloaded)
}

/// Explains why the base does not have the file `name`, which exists in `worktree`.
pub(super) fn explain_missing_file(worktree: &Repo, name: &str) -> Result<String> {
    let path = Path::new(name);
    let mut prefixes = path
        .ancestors()
        .filter(|prefix| !prefix.as_os_str().is_empty());
    if let Some(submodule) = prefixes
        .clone()
        .find(|prefix| worktree.root().join(prefix).join(".git").exists())
    {
        return Ok(format!(
            "it is in the submodule {}; commit a copy in this repository",
            submodule.display()
        ));
    }
    if worktree.is_ignored(path)? {
        return Ok(format!(
            "git ignores it and policy comes from the base; commit it after `git add -f {name}`"
        ));
    }
    if let Some(link) = prefixes.find(|prefix| worktree.root().join(prefix).is_symlink()) {
        let link = link.display();
        return Ok(format!(
            "the symbolic link {link} does not lead to a file in the base; commit the file"
        ));
    }
    Ok("the base does not have it; commit it to the base branch".to_owned())
}
