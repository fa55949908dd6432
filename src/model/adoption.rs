//! A change that existed before its lane, and what that means for the commits that contain it.

use super::{Author, Change, RepoPath, UnpushedCommit, Work, find_unapproved_paths};

impl Work {
    /// Returns who adopted this work. It is the host agent if that adopted it at any time.
    pub fn get_adopter(&self) -> Option<Author> {
        self.adoption.as_ref()?;
        if self.authors.contains(&Author::HostAgent) {
            Some(Author::HostAgent)
        } else {
            Some(Author::User)
        }
    }

    /// Whether a turn wrote `path`. An adopted file does not count until one does.
    pub fn has_turn_written(&self, path: &RepoPath) -> bool {
        match &self.adoption {
            Some(adoption) => adoption.turn_versions.contains_key(path),
            None => self.written_versions.contains_key(path),
        }
    }

    /// Returns the paths for which `commit` must be squashed. `from_base` is the change from the
    /// base to it.
    ///
    /// Once adopted work has an `approved` change, only the versions that turns wrote count. The
    /// author's own are judged at the tip, by [`Self::find_unapproved_tip_paths`].
    pub fn find_paths_to_squash(
        &self,
        commit: &UnpushedCommit,
        from_base: &Change,
        approved: &Change,
    ) -> Vec<RepoPath> {
        let mut paths = find_unapproved_paths(&commit.introduced, from_base, approved);
        if let Some(adoption) = &self.adoption
            && !approved.is_empty()
        {
            paths.retain(|path| {
                let version = &commit.introduced.0[path].new;
                let turn_versions = adoption.turn_versions.get(path);
                !adoption.commits.contains(&commit.id)
                    && turn_versions.is_some_and(|versions| versions.contains(version))
            });
        }
        paths
    }

    /// Returns the paths at which a tip still has a version that is not `approved`, and that the
    /// lane or one of its unpushed `commits` introduced. `from_base` is the change to that tip.
    pub fn find_unapproved_tip_paths(
        &self,
        commits: &[&UnpushedCommit],
        from_base: &Change,
        approved: &Change,
    ) -> Vec<RepoPath> {
        let mut paths = find_unapproved_paths(from_base, from_base, approved);
        paths.retain(|path| {
            let version = from_base.0[path].new.as_ref();
            self.has_written(path, version)
                || commits
                    .iter()
                    .any(|commit| commit.introduced.results_in(path, version))
        });
        paths
    }
}
