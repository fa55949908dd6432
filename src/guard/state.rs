//! The accumulated effects of a command's actions along one execution path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::simulate::{SimulatedRefs, SimulatedWorktree};
use crate::git::Repo;

/// Each `String` is an excerpt of the responsible action's source, for quoting in a denial.
#[derive(Clone, Default, PartialEq)]
pub struct EvaluationState {
    /// Keyed by git directory.
    pub worktrees: BTreeMap<PathBuf, SimulatedWorktree>,
    /// Keyed by common directory.
    pub refs: BTreeMap<PathBuf, SimulatedRefs>,
    /// The directories in which `git init` created a repository, which therefore has no lanes.
    pub new_repos: BTreeSet<PathBuf>,
    /// Keyed by common directory. The empty path represents every repository.
    unknown_state_repos: BTreeMap<PathBuf, String>,
    written_files: BTreeMap<PathBuf, String>,
    /// The first program that may have modified any file.
    first_program: Option<String>,
}

impl EvaluationState {
    pub fn record_write(&mut self, path: &Path, excerpt: &str) {
        self.written_files
            .insert(resolve_path(path), excerpt.to_owned());
    }

    pub fn record_program(&mut self, excerpt: &str) {
        self.first_program.get_or_insert_with(|| excerpt.to_owned());
    }

    pub fn mark_state_unknown(&mut self, repo: &Repo, excerpt: &str) {
        self.unknown_state_repos
            .entry(repo.common_dir().to_owned())
            .or_insert_with(|| excerpt.to_owned());
    }

    pub fn mark_all_states_unknown(&mut self, excerpt: &str) {
        self.unknown_state_repos
            .insert(PathBuf::new(), excerpt.to_owned());
    }

    /// Returns the action after which `repo` can no longer be simulated.
    pub fn find_unknown_state_cause(&self, repo: &Repo) -> Option<&str> {
        self.unknown_state_repos
            .get(repo.common_dir())
            .or(self.unknown_state_repos.get(Path::new("")))
            .map(String::as_str)
    }

    /// Returns an action that may have modified the git directory of `repo` or, with
    /// `includes_worktree`, its worktree.
    pub fn find_earlier_edit(&self, repo: &Repo, includes_worktree: bool) -> Option<&str> {
        if let Some(program) = &self.first_program {
            return Some(program);
        }
        let (_, excerpt) = self.written_files.iter().find(|(path, _)| {
            path.starts_with(repo.common_dir())
                || (includes_worktree && path.starts_with(repo.root()))
        })?;
        Some(excerpt)
    }
}

/// Canonicalizes the longest prefix of `path` that exists.
pub fn resolve_path(path: &Path) -> PathBuf {
    // These would resolve to the guard's own streams instead of the command's.
    let is_stream = ["/dev/stdout", "/dev/stderr", "/dev/fd"]
        .iter()
        .any(|stream| path.starts_with(stream));
    if is_stream {
        return path.to_owned();
    }
    let resolved = path.ancestors().find_map(|ancestor| {
        let suffix = path.strip_prefix(ancestor).ok()?;
        Some(ancestor.canonicalize().ok()?.join(suffix))
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::{Path, resolve_path};

    #[test]
    fn resolve_path_skips_only_streams_under_dev() {
        let stream = Path::new("/dev/stdout");
        assert_eq!(resolve_path(stream), stream);
        assert_eq!(resolve_path(Path::new("/dev/../new")), Path::new("/new"));
    }
}
