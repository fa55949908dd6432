//! Renders the commits and the diff of a submodule update, from the objects that this clone has.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fmt::Write as _;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::renames::Origins;
use super::{FileStat, Renderer, Selection, UnquotedReason};
use crate::git::diff::{RAW_DIFF_OPTIONS, parse_raw_diff};
use crate::git::plumbing::{GITLINK_MODE, split_nul};
use crate::model::{Change, FileVersion, RepoPath};
use crate::{Error, Result, text};

const MAX_LISTED_COMMITS: usize = 50;

pub(super) fn is_gitlink(version: &FileVersion) -> bool {
    version.mode == GITLINK_MODE
}

impl Renderer<'_> {
    /// Appends the commits and the diff of the submodule of `stat` to `output`, and records its
    /// files in `stat`. Returns the reason if no diff was appended.
    pub(super) fn render_submodule(
        &self,
        stat: &mut FileStat,
        max_bytes: usize,
        output: &mut String,
    ) -> Result<Option<UnquotedReason>> {
        let Some(submodule) = self.open_submodule(&stat.path)? else {
            return Ok(Some(UnquotedReason::SubmoduleUnavailable));
        };
        let delta = &stat.delta;
        let new_commit = delta
            .new
            .as_ref()
            .expect("the new version is a gitlink")
            .blob
            .as_str();
        let old_commit = delta
            .old
            .as_ref()
            .filter(|old| is_gitlink(old))
            .map(|old| old.blob.as_str());
        if let Some(old_commit) = old_commit {
            submodule.render_commits(old_commit, new_commit, output)?;
        }
        let empty_tree = self.repo.empty_tree();
        match submodule.render_revisions(
            [old_commit.unwrap_or(empty_tree.as_str()), new_commit],
            max_bytes,
        ) {
            Ok(Some(files)) => {
                for file in files {
                    let path = submodule.get_full_path(&file.stat.path);
                    for line in file.text.split_inclusive('\n') {
                        // A distinct header keeps these files within the section of the submodule.
                        match line.strip_prefix("diff --git ") {
                            Some(labels) => {
                                let header = format!("diff --submodule {labels}");
                                output.push_str(&header);
                                stat.submodule_files.insert(header, path.clone());
                            }
                            None => output.push_str(line),
                        }
                    }
                    stat.submodule_files.extend(file.stat.submodule_files);
                    stat.unquoted.extend(file.stat.unquoted);
                }
                Ok(None)
            }
            Ok(None) => Ok(Some(UnquotedReason::TooLarge)),
            // A shallow, partial or outdated clone of the submodule lacks a commit, a tree or a
            // blob.
            Err(Error::State { .. }) => Ok(Some(UnquotedReason::SubmoduleUnavailable)),
            Err(error) => Err(error),
        }
    }

    fn render_revisions(
        &self,
        revisions: [&str; 2],
        max_bytes: usize,
    ) -> Result<Option<Vec<super::RenderedFile>>> {
        let raw_diff = self
            .build_command(&["diff-tree"])
            .args(RAW_DIFF_OPTIONS)
            .args(revisions)
            .run()?;
        let change = Change(
            parse_raw_diff(&mut split_nul(&raw_diff).peekable())?
                .into_iter()
                .collect(),
        );
        self.render_change(
            revisions,
            &change,
            &Origins::new(),
            &Selection {
                includes: &|_| true,
                max_bytes,
            },
        )
    }

    /// Appends one line for each commit that only one side has: `>` if it is added, `<` if it is
    /// removed.
    fn render_commits(
        &self,
        old_commit: &str,
        new_commit: &str,
        output: &mut String,
    ) -> Result<()> {
        let log = self
            .build_command(&[
                "rev-list",
                "--left-right",
                "--no-commit-header",
                "--encoding=UTF-8",
            ])
            .args([
                "--abbrev=12",
                "--format=%m %h %<(200,trunc)%s",
                &format!("{old_commit}...{new_commit}"),
            ])
            .output()?;
        if !log.status.success() {
            return Ok(());
        }
        let log = text::escape_bytes(&log.stdout);
        let mut commits = log.lines();
        for commit in commits.by_ref().take(MAX_LISTED_COMMITS) {
            writeln!(output, "commit {}", commit.trim_end())
                .expect("writing to a string cannot fail");
        }
        if let remaining_count @ 1.. = commits.count() {
            writeln!(output, "and {remaining_count} more commits")
                .expect("writing to a string cannot fail");
        }
        Ok(())
    }

    /// A renderer that borrows the objects of every local clone of the submodule at `path`, if
    /// there is one.
    fn open_submodule(&self, path: &RepoPath) -> Result<Option<Self>> {
        let full_path = self.get_full_path(path);
        // A linked worktree's submodule may be uninitialized while the main worktree's has the
        // commits.
        let root = crate::git::find_checkout_source(&self.repo.root);
        let worktrees = [
            root.unwrap_or_else(|| self.repo.root.clone()),
            self.repo.common_dir.join(".."),
        ];
        let checkouts = worktrees
            .iter()
            .map(|root| root.join(OsStr::from_bytes(full_path.as_bytes())));
        let modules = self
            .git_directories
            .iter()
            .map(|directory| directory.join("modules"));
        let mut git_directories: Vec<_> = checkouts
            .filter_map(|checkout| find_git_directory(&checkout))
            .chain(modules.map(|modules| modules.join(OsStr::from_bytes(path.as_bytes()))))
            .filter_map(|directory| directory.canonicalize().ok())
            .filter(|directory| directory.join("objects").is_dir())
            .collect();
        git_directories.sort();
        git_directories.dedup();
        if git_directories.is_empty() {
            return Ok(None);
        }
        let bare_repo = self.repo.create_bare_repo()?;
        let mut alternates = Vec::new();
        let mut shallow_commits = Vec::new();
        for directory in &git_directories {
            alternates.extend([directory.as_os_str().as_bytes(), b"/objects\n"].concat());
            shallow_commits
                .extend(read_regular_file(&directory.join("shallow")).unwrap_or_default());
        }
        fs::create_dir_all(bare_repo.path().join("objects/info"))
            .and_then(|()| fs::write(bare_repo.path().join("objects/info/alternates"), alternates))
            .and_then(|()| fs::write(bare_repo.path().join("shallow"), shallow_commits))
            .map_err(Error::io("write in", bare_repo.path()))?;
        let prefix = [full_path.as_bytes(), b"/"].concat();
        Ok(Some(Self {
            repo: self.repo,
            bare_repo,
            git_directories,
            prefix,
            lfs_storage: OnceCell::new(),
        }))
    }
}

/// Follows the `.git` directory or gitfile of `checkout`.
fn find_git_directory(checkout: &Path) -> Option<PathBuf> {
    let dot_git = checkout.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let gitfile = read_regular_file(&dot_git)?;
    Some(checkout.join(OsStr::from_bytes(
        gitfile.strip_prefix(b"gitdir: ")?.trim_ascii_end(),
    )))
}

/// Reading a FIFO would block.
fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    if path.is_file() {
        fs::read(path).ok()
    } else {
        None
    }
}
