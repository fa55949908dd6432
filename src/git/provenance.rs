//! When, by whom and where commits were created.

use std::collections::BTreeSet;

use super::plumbing::build_output_error;
use super::repo::Repo;
use crate::Result;
use crate::model::CommitId;

/// The metadata of a commit. Times are in seconds since the Unix epoch.
pub struct CommitInfo {
    pub id: CommitId,
    pub commit_time: i64,
    pub author_time: i64,
    /// The author's time and address, and the subject. A cherry-pick or a rebase preserves these.
    pub authorship: String,
}

impl Repo {
    /// Returns the metadata of the commits that `revisions` select, as arguments of `git rev-list`.
    pub fn list_commit_infos(&self, revisions: &[&str]) -> Result<Vec<CommitInfo>> {
        let output = self
            .git(["rev-list", "--no-commit-header", "--encoding=UTF-8"])
            .arg("--format=%H %ct %at %ae %s")
            .args(revisions)
            .arg("--")
            .read_private_store()
            .run_to_string()?;
        output
            .lines()
            .map(|line| parse_commit_info(line).ok_or_else(|| build_output_error(line.as_bytes())))
            .collect()
    }

    /// Returns the commits that were created in this repository and not fetched, according to its
    /// reflogs.
    pub fn list_locally_created_commits(&self) -> Result<BTreeSet<CommitId>> {
        let output = self
            .git(["rev-list", "--walk-reflogs", "--extended-regexp"])
            .arg(r"--grep-reflog=^(commit|cherry-pick|revert|am)|\((pick|reword|squash|fixup)\)")
            .args(["--exclude=refs/remotes/*", "--all", "--"])
            .output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        Ok(stdout.lines().filter_map(|id| id.parse().ok()).collect())
    }

    /// Whether the object store has `commit`.
    pub fn has_commit(&self, commit: &CommitId) -> Result<bool> {
        let query = self.git(["cat-file", "-e", commit.as_str()]);
        Ok(query.run_query()?.is_some())
    }

    /// Points `ref_name` at `commit`, or deletes it if that is `None`.
    pub fn set_ref(&self, ref_name: &str, commit: Option<&CommitId>) -> Result<()> {
        let args = match commit {
            Some(commit) => ["update-ref", ref_name, commit.as_str()],
            None => ["update-ref", "-d", ref_name],
        };
        self.git(args).run()?;
        Ok(())
    }
}

fn parse_commit_info(line: &str) -> Option<CommitInfo> {
    let (id, fields) = line.split_once(' ')?;
    let (commit_time, authorship) = fields.split_once(' ')?;
    let author_time = authorship.split(' ').next()?;
    Some(CommitInfo {
        id: id.parse().ok()?,
        // A malformed date is empty. The maximum makes such a commit newer than any lane.
        commit_time: commit_time.parse().unwrap_or(i64::MAX),
        author_time: author_time.parse().unwrap_or(i64::MAX),
        authorship: authorship.trim_end().to_owned(),
    })
}
