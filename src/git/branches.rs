//! Lists branches, and the commits that one has and another lacks.

use itertools::Itertools;

use super::plumbing::{build_output_error, parse_id, split_nul};
use super::repo::Repo;
use crate::Result;
use crate::model::CommitId;

/// A local or remote-tracking branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Branch {
    /// The full name, such as `refs/remotes/origin/main`.
    pub ref_name: String,
    pub commit: CommitId,
    /// The full name of the ref that a symbolic ref points to. Empty for any other.
    pub symref_target: String,
    /// The full name of its upstream, or empty.
    pub upstream: String,
}

/// The commits that a tip has and a base lacks.
pub struct Divergence {
    /// `None` if the two have no common ancestor.
    pub merge_base: Option<CommitId>,
    /// The message of each that is not a merge, oldest first.
    pub messages: Vec<String>,
}

impl Repo {
    /// Returns every local and remote-tracking branch.
    pub fn list_all_branches(&self) -> Result<Vec<Branch>> {
        let format = "--format=%(refname) %(objectname) %(symref) %(upstream)";
        let output = self
            .git(["for-each-ref", format, "refs/heads", "refs/remotes"])
            .run()?;
        let parse_branch = |line: &str| {
            let fields = line.split(' ').collect_array();
            let [ref_name, commit, symref_target, upstream] =
                fields.ok_or_else(|| build_output_error(line.as_bytes()))?;
            Ok(Branch {
                ref_name: ref_name.to_owned(),
                commit: parse_id(commit)?,
                symref_target: symref_target.to_owned(),
                upstream: upstream.to_owned(),
            })
        };
        let output = String::from_utf8_lossy(&output);
        output.lines().map(parse_branch).collect()
    }

    /// Returns the full name of each local and remote-tracking branch that contains `commit`.
    pub fn list_containing_branches(&self, commit: &CommitId) -> Result<Vec<String>> {
        let output = self
            .git(["for-each-ref", "--format=%(refname)", "--contains"])
            .args([commit.as_str(), "refs/heads", "refs/remotes"])
            .run()?;
        let output = String::from_utf8_lossy(&output);
        Ok(output.lines().map(str::to_owned).collect())
    }

    /// Returns the full name of the branch that `revision` names, if it names one.
    pub fn resolve_branch_name(&self, revision: &str) -> Result<Option<String>> {
        let query = self
            .git(["rev-parse", "-q", "--verify", "--symbolic-full-name"])
            .args(["--end-of-options", revision]);
        let output = query.run_query()?.unwrap_or_default();
        let name = String::from_utf8_lossy(&output).trim().to_owned();
        let is_branch = name.starts_with("refs/heads/") || name.starts_with("refs/remotes/");
        Ok(is_branch.then_some(name))
    }

    /// Whether git accepts `branch` literally as the name of a branch.
    pub fn is_valid_branch_name(&self, branch: &str) -> Result<bool> {
        // The output differs for a shorthand such as `@{-1}`.
        let output = self
            .git(["check-ref-format", "--branch", branch])
            .output()?;
        Ok(output.status.success() && output.stdout.trim_ascii_end() == branch.as_bytes())
    }

    /// Points `branch` at `commit`. Fails unless its tip is `expected`, where `None` means that it
    /// does not exist. It updates no worktree.
    pub fn update_branch(
        &self,
        branch: &str,
        expected: Option<&CommitId>,
        commit: &CommitId,
    ) -> Result<()> {
        self.git(["update-ref", "-m", "twogate queue"])
            .arg(format!("refs/heads/{branch}"))
            .args([commit.as_str(), expected.map_or("", CommitId::as_str)])
            .run()?;
        Ok(())
    }

    /// Returns `init.defaultBranch`, or an empty string.
    pub fn read_initial_branch_name(&self) -> Result<String> {
        self.git(["config", "--default=", "init.defaultBranch"])
            .run_to_string()
    }

    /// Whether the reflog of the remote-tracking branch `ref_name` records a push from this clone.
    pub fn has_pushed_to(&self, ref_name: &str) -> Result<bool> {
        let subjects = self
            .git(["log", "--walk-reflogs", "--no-show-signature"])
            .args(["--encoding=UTF-8", "--format=%gs", ref_name, "--"])
            .run_to_string()?;
        Ok(subjects.lines().any(|line| line == "update by push"))
    }

    /// Returns the number of commits in `base..tip`.
    pub fn count_commits_ahead(&self, base: &CommitId, tip: &CommitId) -> Result<usize> {
        let output = self
            .git(["rev-list", "--count", &format!("{base}..{tip}"), "--"])
            .run_to_string()?;
        output
            .parse()
            .map_err(|_| build_output_error(output.as_bytes()))
    }

    /// Reads `base..tip`. Unless the range contains a merge, that takes one git process, which also
    /// caches the tree of the merge base. Without `base`, it reads the whole history of `tip`.
    pub fn read_divergence(&self, base: Option<&CommitId>, tip: &CommitId) -> Result<Divergence> {
        let mut divergence = Divergence {
            merge_base: Some(tip.clone()),
            messages: Vec::new(),
        };
        if base == Some(tip) {
            return Ok(divergence);
        }
        let output = self
            .git([
                "rev-list",
                "--boundary",
                "--topo-order",
                "--no-commit-header",
            ])
            .args(["--encoding=UTF-8", "--format=%x00%m %H %T %P%n%B"])
            .arg(tip.as_str())
            .args(base.map(|base| format!("^{base}")))
            .arg("--")
            .run()?;
        let mut boundaries = Vec::new();
        for record in split_nul(&output) {
            let text = String::from_utf8_lossy(record);
            let (header, message) = text.split_once('\n').unwrap_or((&text, ""));
            let fields: Vec<_> = header.split_whitespace().collect();
            match fields[..] {
                ["-", commit, tree, ..] => {
                    let commit = parse_id(commit)?;
                    self.cache_tree_id(&commit, &parse_id(tree)?);
                    boundaries.push(commit);
                }
                [_, _, _] | [_, _, _, _] => divergence.messages.push(message.trim().to_owned()),
                _ => {}
            }
        }
        divergence.messages.reverse();
        if let (Some(base), [_, _, ..]) = (base, &boundaries[..]) {
            divergence.merge_base = self.find_merge_base(base, tip)?;
        } else if !output.is_empty() {
            divergence.merge_base = boundaries.pop();
        }
        Ok(divergence)
    }
}
