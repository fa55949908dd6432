//! Hides the untracked files that a clone of the reviewed tree would lack from a check.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::command::TAIL_BYTES;
use super::integrity::ReviewedTree;
use super::other_checkouts::list_import_paths;
use crate::Result;
use crate::config::Check;
use crate::git::Repo;
use crate::sandbox::SandboxPolicy;

/// Each masked path is one mount, and part of one argument.
const MAX_MASKED_PATHS: usize = 500;
/// The size of the largest diff that is searched for the names of untracked files.
const MAX_SEARCHED_BYTES: usize = 4 << 20;

pub(super) struct ExcludedFiles {
    files: Vec<PathBuf>,
    /// Files, and directories that have no other file.
    masked_paths: Vec<PathBuf>,
    /// Symbolic links, which no mount can cover, and the paths past [`MAX_MASKED_PATHS`].
    unmasked_paths: Vec<PathBuf>,
    /// The check's command and the diff. `None` if the diff is too large to search.
    referring_text: Option<String>,
}

impl ExcludedFiles {
    pub fn find(repo: &Repo, check: &Check, reviewed: ReviewedTree) -> Result<Self> {
        let files: Vec<_> = reviewed
            .excluded
            .iter()
            .map(|path| repo.to_absolute_path(path))
            .collect();
        let mut paths = if files.len() > MAX_MASKED_PATHS {
            collapse_directories(repo, reviewed)?
        } else {
            files.clone()
        };
        let mut excluded = Self {
            files,
            masked_paths: Vec::new(),
            unmasked_paths: Vec::new(),
            referring_text: None,
        };
        if !paths.is_empty() {
            let patch = repo.render_patch(reviewed.base, reviewed.tree, &[], MAX_SEARCHED_BYTES)?;
            excluded.referring_text = patch.map(|patch| patch + &check.run);
        }
        if paths.len() > MAX_MASKED_PATHS {
            paths.sort_by_cached_key(|path| !excluded.is_mentioned(path.file_stem()));
        }
        for path in paths {
            if path.is_symlink() || excluded.masked_paths.len() == MAX_MASKED_PATHS {
                excluded.unmasked_paths.push(path);
            } else if path.exists() {
                excluded.masked_paths.push(path);
            }
        }
        Ok(excluded)
    }

    pub fn mask(&self, policy: &mut SandboxPolicy) {
        let is_masked = |path: &PathBuf| {
            self.masked_paths
                .iter()
                .any(|masked| path.starts_with(masked))
        };
        policy.protected_paths.retain(|path| !is_masked(path));
        policy
            .unreadable_paths
            .extend(self.masked_paths.iter().cloned());
    }

    /// Makes the files that [`Self::mask`] would hide read-only.
    pub fn protect(&self, policy: &mut SandboxPolicy) {
        for path in &self.masked_paths {
            if policy.is_writable(path) {
                let marked_path = if path.is_dir() {
                    path.join("")
                } else {
                    path.clone()
                };
                policy.protected_paths.insert(marked_path);
            }
        }
    }

    /// Returns a masked file, unless masking is not equivalent to the files' absence: one is
    /// unmasked, or the command or the change names one, so that its mere existence may matter.
    pub fn find_probe_file(&self) -> Option<&PathBuf> {
        if !self.unmasked_paths.is_empty()
            || self
                .files
                .iter()
                .any(|file| self.is_mentioned(file.file_name()))
        {
            return None;
        }
        self.files.iter().find(|file| file.is_file())
    }

    /// Returns an unmasked path that the change may import even from a copy of the worktree,
    /// through an editable install, an import path or a linked package.
    pub fn find_importable(&self, policy: &SandboxPolicy) -> Option<&PathBuf> {
        let mut mentioned = self
            .unmasked_paths
            .iter()
            .filter(|path| self.is_mentioned(path.file_stem()))
            .peekable();
        mentioned.peek()?;
        let mut import_paths: Vec<_> = list_import_paths(policy)
            .into_iter()
            .map(|(_, path)| path)
            .collect();
        let packages = WalkDir::new(policy.root.join("node_modules"))
            .max_depth(2)
            .into_iter()
            .flatten();
        import_paths.extend(
            packages
                .filter(walkdir::DirEntry::path_is_symlink)
                .flat_map(|link| link.path().canonicalize()),
        );
        mentioned.find(|path| {
            import_paths
                .iter()
                .any(|directory| path.starts_with(directory))
        })
    }

    /// Whether a masked file that still has its name may have caused the failure that printed
    /// `output`.
    pub fn may_explain_failure(&self, output: &str) -> bool {
        let mut names = self.files.iter().filter_map(|file| file.file_name());
        // The cause may lie in the part of a long output that was dropped.
        output.len() >= TAIL_BYTES / 2
            || ["ermission", "EACCES", "not permitted"]
                .iter()
                .any(|error| output.contains(error))
            || names.any(|name| output.contains(&*name.to_string_lossy()))
            || output.trim().is_empty()
    }

    fn is_mentioned(&self, name: Option<&OsStr>) -> bool {
        let name = name.unwrap_or_default().to_string_lossy();
        self.referring_text
            .as_ref()
            .is_none_or(|text| text.contains(&*name))
    }
}

/// Returns the excluded files, each replaced by its outermost ancestor that has no reviewed or
/// ignored file.
fn collapse_directories(repo: &Repo, reviewed: ReviewedTree) -> Result<Vec<PathBuf>> {
    let scan = repo.scan_worktree()?;
    let reviewed_files = repo.diff_trees(&repo.empty_tree(), reviewed.tree)?;
    let retained_files: Vec<_> = reviewed_files
        .paths()
        .chain(scan.list_ignored())
        .map(|path| repo.to_absolute_path(path))
        .collect();
    let retained_directories: HashSet<_> = retained_files
        .iter()
        .flat_map(|path| path.ancestors())
        .chain([repo.root()])
        .collect();
    let collapse = |file: PathBuf| {
        let outermost = file
            .ancestors()
            .take_while(|path| !retained_directories.contains(path))
            .last();
        outermost.map(Path::to_owned)
    };
    let paths: BTreeSet<_> = reviewed
        .excluded
        .iter()
        .map(|path| repo.to_absolute_path(path))
        .filter_map(collapse)
        .collect();
    Ok(paths.into_iter().collect())
}
