//! Which commits the branches, the remotes and the reflogs reach.

use std::collections::BTreeSet;

use super::{Repo, parse_id};
use crate::Result;
use crate::model::{CommitId, TreeId};

/// The last commit of a local branch.
pub struct BranchTip {
    /// The branch's short name.
    pub branch: String,
    pub tree: TreeId,
    /// The committer date, in seconds since the Unix epoch.
    pub commit_time: Option<i64>,
}

impl Repo {
    /// Returns the commit of the local branch `branch`.
    pub fn find_branch_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        Ok(self
            .resolve_commit(&format!("refs/heads/{branch}"))?
            .map(|(commit, _)| commit))
    }

    /// Returns the tree of the commit that `revision` names.
    pub fn resolve_commit_tree(&self, revision: &str) -> Result<Option<TreeId>> {
        Ok(self.resolve_commit(revision)?.map(|(_, tree)| tree))
    }

    /// Whether `tip` exists, and is `commit` or descends from it.
    pub fn is_reachable_from(&self, commit: &CommitId, tip: Option<&CommitId>) -> Result<bool> {
        tip.map_or(Ok(false), |tip| self.is_ancestor(commit, tip))
    }

    /// Whether a remote-tracking ref contains `commit`.
    pub fn is_on_remote(&self, commit: &CommitId) -> Result<bool> {
        Ok(self
            .git(["rev-list", "-1", commit.as_str(), "--not", "--remotes"])
            .read_private_store()
            .run()?
            .is_empty())
    }

    /// Whether the reflog of `branch` has `commit` itself as their fork point.
    pub fn is_fork_point(&self, branch: &str, commit: &CommitId) -> Result<bool> {
        match self
            .git(["merge-base", "--fork-point", branch, commit.as_str()])
            .run_query()?
        {
            Some(output) => Ok(parse_id::<CommitId>(output)? == *commit),
            None => Ok(false),
        }
    }

    /// Returns the commits in `tip` that are not in `base`, on a remote, or on a local branch other
    /// than `branch`.
    pub fn list_exclusive_commits(
        &self,
        tip: &CommitId,
        base: Option<&CommitId>,
        branch: Option<&str>,
    ) -> Result<BTreeSet<CommitId>> {
        let command = self
            .git(["rev-list", tip.as_str()])
            .args(build_exclusion_args(base, branch));
        command.run_to_string()?.lines().map(parse_id).collect()
    }

    /// Returns the parents at which [`Self::list_exclusive_commits`] ends, or `tip` if that is
    /// empty.
    pub fn list_boundary_commits(
        &self,
        tip: &CommitId,
        base: Option<&CommitId>,
        branch: Option<&str>,
    ) -> Result<Vec<CommitId>> {
        let command = self.git(["rev-list", "--boundary", tip.as_str()]);
        let output = command
            .args(build_exclusion_args(base, branch))
            .run_to_string()?;
        if output.is_empty() {
            return Ok(vec![tip.clone()]);
        }
        output
            .lines()
            .filter_map(|line| line.strip_prefix('-'))
            .map(parse_id)
            .collect()
    }

    /// Returns the commits in `base..tip` that `git commit` created on `branch`, according to the
    /// reflog of `branch`.
    pub fn list_commits_created_on(
        &self,
        branch: &str,
        tip: &CommitId,
        base: Option<&CommitId>,
    ) -> Result<Vec<CommitId>> {
        let ref_name = format!("refs/heads/{branch}");
        let reflog_args = [
            "rev-list",
            "--walk-reflogs",
            "--grep-reflog=^commit",
            &ref_name,
            "--",
        ];
        let reflog = self.git(reflog_args).output()?.stdout;
        let created_ids: BTreeSet<_> = reflog.split(|&byte| byte == b'\n').collect();
        let range = self
            .git(["rev-list", tip.as_str()])
            .args(base.map(|base| format!("^{base}")))
            .arg("--")
            .run_to_string()?;
        range
            .lines()
            .filter(|id| created_ids.contains(id.as_bytes()))
            .map(parse_id)
            .collect()
    }

    /// Returns the last `max_count` commits in the reflog of HEAD, newest first.
    pub fn list_recent_heads(&self, max_count: usize) -> Result<Vec<CommitId>> {
        let limit = format!("--max-count={max_count}");
        let reflog = self
            .git(["rev-list", "--walk-reflogs", &limit, "HEAD", "--"])
            .output()?
            .stdout;
        Ok(String::from_utf8_lossy(&reflog)
            .lines()
            .filter_map(|id| id.parse().ok())
            .collect())
    }

    /// Returns those of the `max_count` latest branches containing `commit` that no worktree has
    /// checked out, newest first.
    pub fn list_inactive_branches(
        &self,
        commit: &CommitId,
        max_count: usize,
    ) -> Result<Vec<BranchTip>> {
        let format = "--format=%(if)%(worktreepath)%(then)%(else)\
                      %(committerdate:unix) %(tree) %(refname:strip=2)%(end)";
        let output = self
            .git([
                "for-each-ref",
                "--sort=-committerdate",
                &format!("--count={max_count}"),
            ])
            .args(["--contains", commit.as_str(), format, "refs/heads"])
            .run_to_string()?;
        let mut tips = Vec::new();
        for line in output.lines() {
            if let [time, tree, branch] = line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                tips.push(BranchTip {
                    branch: branch.to_owned(),
                    tree: parse_id(tree)?,
                    commit_time: time.parse().ok(),
                });
            }
        }
        Ok(tips)
    }
}

/// Returns the `rev-list` arguments that exclude `base`, the remotes and all branches but `branch`.
fn build_exclusion_args(base: Option<&CommitId>, branch: Option<&str>) -> Vec<String> {
    let mut args = vec!["--not".to_owned()];
    args.extend(base.map(ToString::to_string));
    args.extend(branch.map(|branch| format!("--exclude={branch}")));
    args.extend(["--branches", "--remotes", "--"].map(str::to_owned));
    args
}
