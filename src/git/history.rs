//! Commits and branches.

use std::collections::{BTreeSet, HashMap};
use std::sync::MutexGuard;

use super::diff::{RAW_DIFF_OPTIONS, parse_raw_diff};
use super::plumbing::{build_output_error, parse_id, split_nul};
use super::repo::Repo;
use crate::Result;
use crate::model::{Change, CommitId, TreeId};

/// What a worktree has checked out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    /// `None` before the branch's first commit.
    pub commit: Option<CommitId>,
    /// The commit's tree, or the empty tree.
    pub tree: TreeId,
    /// The branch's short name. `None` when HEAD is detached.
    pub branch: Option<String>,
}

/// A commit and its change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub id: CommitId,
    pub tree: TreeId,
    pub parents: Vec<CommitId>,
    /// The difference from the first parent.
    pub change: Change,
}

/// Whether to list the commits that are reachable from a remote-tracking ref.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoteCommits {
    Include,
    Exclude,
}

impl Repo {
    /// Returns what is checked out now.
    pub fn read_head(&self) -> Result<Head> {
        let head = self.query_head()?;
        *self
            .last_head_tree
            .lock()
            .expect("the mutex is not poisoned") = Some(head.tree.clone());
        Ok(head)
    }

    fn query_head(&self) -> Result<Head> {
        let to_branch = |ref_name: &str| ref_name.strip_prefix("refs/heads/").map(str::to_owned);
        let head_file = std::fs::read_to_string(self.git_dir.join("HEAD")).unwrap_or_default();
        if let Some(line) = head_file.strip_suffix('\n')
            && let Some(ref_name) = line.strip_prefix("ref: ")
            && let Some((commit, tree)) = self.resolve_from_cache(ref_name)
        {
            return Ok(Head {
                commit: Some(commit),
                tree,
                branch: to_branch(ref_name),
            });
        }
        let result = self
            .git(["rev-parse", "HEAD", "HEAD^{tree}", "HEAD"])
            .args(["--symbolic-full-name", "HEAD", "--"])
            .config("core.warnAmbiguousRefs=false")
            .run_to_string();
        if result.is_err() && self.is_head_unborn()? {
            let ref_name = self.git(["symbolic-ref", "HEAD"]).run_to_string()?;
            return Ok(Head {
                commit: None,
                tree: self.empty_tree(),
                branch: to_branch(&ref_name),
            });
        }
        let output = result?;
        let [commit, tree, reread_commit, ref_name, ..] = output.lines().collect::<Vec<_>>()[..]
        else {
            return Err(build_output_error(output.as_bytes()));
        };
        if commit != reread_commit {
            // HEAD moved while git was reading it.
            let mut uncached = self.clone();
            uncached.query_cache = None;
            return uncached.read_head();
        }
        let commit = parse_id(commit)?;
        let tree = parse_id(tree)?;
        self.cache_tree_id(&commit, &tree);
        Ok(Head {
            commit: Some(commit),
            tree,
            branch: to_branch(ref_name),
        })
    }

    fn is_head_unborn(&self) -> Result<bool> {
        let query = self.git(["rev-parse", "-q", "--verify", "HEAD"]);
        Ok(query.run_query()?.is_none())
    }

    /// Whether a merge is in progress.
    pub fn is_merging(&self) -> bool {
        self.git_dir.join("MERGE_HEAD").exists()
    }

    pub(super) fn lock_commit_trees(&self) -> MutexGuard<'_, HashMap<CommitId, TreeId>> {
        self.shared
            .commit_trees
            .lock()
            .expect("the mutex is not poisoned")
    }

    pub(super) fn cache_tree_id(&self, commit: &CommitId, tree: &TreeId) {
        self.lock_commit_trees()
            .insert(commit.clone(), tree.clone());
    }

    /// Resolves a full id or a loose branch ref without git, if the commit's tree is cached. A
    /// loose ref overrides the packed refs. Refs in any other storage need git.
    fn resolve_from_cache(&self, revision: &str) -> Option<(CommitId, TreeId)> {
        let commit: CommitId = if revision.starts_with("refs/heads/") && !revision.contains("..") {
            let content = std::fs::read_to_string(self.common_dir.join(revision)).ok()?;
            content.trim_end().parse().ok()?
        } else {
            revision.parse().ok()?
        };
        let tree = self.lock_commit_trees().get(&commit)?.clone();
        Some((commit, tree))
    }

    /// Returns the commit that `revision` names, and its tree.
    pub fn resolve_commit(&self, revision: &str) -> Result<Option<(CommitId, TreeId)>> {
        if revision.starts_with(['-', '^']) || revision.contains('\0') {
            return Ok(None);
        }
        if let Some(cached) = self.resolve_from_cache(revision) {
            return Ok(Some(cached));
        }
        // `:/text` uses the rest of the argument as its pattern, so it cannot have a suffix.
        let is_message_search = revision.starts_with(":/");
        let suffix = if is_message_search { "" } else { "^{commit}" };
        let output = self
            .git(["rev-list", "--no-walk", "--no-commit-header"])
            .args(["--encoding=UTF-8", "--format=%H %T"])
            .args([&format!("{revision}{suffix}"), "--"])
            .read_private_store()
            .output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let [commit, tree] = stdout.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        if revision.contains("..") && !is_message_search {
            return Ok(None);
        }
        let commit = parse_id(commit)?;
        let tree = parse_id(tree)?;
        self.cache_tree_id(&commit, &tree);
        Ok(Some((commit, tree)))
    }

    /// Resolves each of `names`, which are ref names or object ids, to a commit through any tags.
    pub fn peel_to_commits<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Option<CommitId>>> {
        let input: String = names
            .into_iter()
            .flat_map(|name| [name, "^{commit}\n"])
            .collect();
        let output = self
            .git(["cat-file", "--batch-check=%(objectname)"])
            .stdin(input)
            .read_private_store()
            .run_to_string()?;
        Ok(output.lines().map(|line| line.parse().ok()).collect())
    }

    /// Returns the message of `commit`, or `None` if the commit no longer exists.
    pub fn read_commit_message(&self, commit: &CommitId) -> Result<Option<String>> {
        let output = self
            .git(["rev-list", "--no-walk", "--no-commit-header"])
            .args(["--encoding=UTF-8", "--format=%B", commit.as_str(), "--"])
            .output()?;
        let message = String::from_utf8_lossy(output.stdout.trim_ascii_end());
        Ok((!message.is_empty()).then(|| format!("{message}\n")))
    }

    /// Whether `ancestor` is reachable from `descendant`, or equal to it.
    pub fn is_ancestor(&self, ancestor: &CommitId, descendant: &CommitId) -> Result<bool> {
        let query = [
            "merge-base",
            "--is-ancestor",
            ancestor.as_str(),
            descendant.as_str(),
        ];
        Ok(ancestor == descendant || self.git(query).read_private_store().run_query()?.is_some())
    }

    /// The best common ancestor, if the two have any.
    pub fn find_merge_base(&self, left: &CommitId, right: &CommitId) -> Result<Option<CommitId>> {
        let query = ["merge-base", left.as_str(), right.as_str()];
        self.git(query)
            .read_private_store()
            .run_query()?
            .map(parse_id)
            .transpose()
    }

    /// Returns a revision for the branch that changes are merged into: origin's default, or else
    /// the first conventional name that exists. Origin's branches take precedence over local ones.
    pub fn find_default_branch(&self) -> Result<Option<String>> {
        let configured_name = self
            .git(["config", "--default=main", "init.defaultBranch"])
            .run_to_string()?;
        let names = [
            "HEAD",
            "main",
            "master",
            &configured_name,
            "trunk",
            "develop",
        ];
        let candidates: Vec<_> = ["refs/remotes/origin", "refs/heads"]
            .into_iter()
            .flat_map(|namespace| names.map(|name| format!("{namespace}/{name}")))
            .collect();
        let format =
            "--format=%(refname) %(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)";
        let output = self
            .git(["for-each-ref", format])
            .args(&candidates)
            .run_to_string()?;
        let short_names: HashMap<_, _> = output
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        Ok(candidates
            .iter()
            .find_map(|ref_name| short_names.get(ref_name.as_str()))
            .map(|&short_name| short_name.to_owned()))
    }

    /// Whether there is a branch besides the current one, or a remote that may have one.
    pub fn has_other_branch_or_remote(&self) -> Result<bool> {
        let format = "--format=%(if)%(HEAD)%(then)%(else)other%(end)";
        let other_branches = self
            .git(["for-each-ref", format, "refs/heads", "refs/remotes"])
            .run_to_string()?;
        Ok(!other_branches.is_empty() || !self.git(["remote"]).run_to_string()?.is_empty())
    }

    /// Whether `branch` tracks a branch of the same name.
    pub fn has_same_name_upstream(&self, branch: &str) -> Result<bool> {
        let key = format!("branch.{branch}.merge");
        let upstream = self.git(["config", "--default=", &key]).run_to_string()?;
        Ok(upstream.strip_prefix("refs/heads/") == Some(branch))
    }

    /// Returns the commits that `tip` contains and `base` does not.
    pub fn list_commit_ids(
        &self,
        tip: &CommitId,
        base: Option<&CommitId>,
    ) -> Result<BTreeSet<CommitId>> {
        let output = self
            .git(["rev-list", tip.as_str()])
            .args(base.map(|base| format!("^{base}")))
            .arg("--")
            .run_to_string()?;
        output.lines().map(parse_id).collect()
    }

    /// Returns the messages of [`Self::list_commit_ids`], oldest first, without those of merges and
    /// the empty ones.
    pub fn list_commit_messages(
        &self,
        tip: &CommitId,
        base: Option<&CommitId>,
    ) -> Result<Vec<String>> {
        let output = self
            .git(["rev-list", "--topo-order", "--reverse", "--no-merges"])
            .args(["--no-commit-header", "--encoding=UTF-8", "--format=%B%x00"])
            .arg(tip.as_str())
            .args(base.map(|base| format!("^{base}")))
            .arg("--")
            .run()?;
        Ok(split_nul(&output)
            .map(|message| String::from_utf8_lossy(message).trim().to_owned())
            .filter(|message| !message.is_empty())
            .collect())
    }

    /// Returns the commits that are reachable from `include` and not from `exclude`, parents first.
    pub fn list_commits(
        &self,
        include: &[CommitId],
        exclude: &[CommitId],
        remote: RemoteCommits,
    ) -> Result<Vec<Commit>> {
        if include.is_empty() {
            return Ok(Vec::new());
        }
        let included = include.iter().flat_map(|id| ["", id.as_str(), "\n"]);
        let excluded = exclude.iter().flat_map(|id| ["^", id.as_str(), "\n"]);
        let revisions: String = included.chain(excluded).collect();
        // `log` obeys the user's settings, so each one that could alter this output is overridden.
        let mut command = self
            .git(["log", "--topo-order", "--reverse", "--format=%H %T %P"])
            .args(["--encoding=UTF-8", "--root", "--no-show-signature"])
            .args(["--no-notes", "--no-color", "--no-relative", "-O/dev/null"])
            .args(RAW_DIFF_OPTIONS)
            .args(["--diff-merges=first-parent", "--stdin"]);
        if remote == RemoteCommits::Exclude {
            command = command.args(["--not", "--remotes"]);
        }
        let output = command
            .arg("--")
            .stdin(revisions)
            .read_private_store()
            .run()?;
        let mut records = split_nul(&output).peekable();
        let mut commits = Vec::new();
        while let Some(header) = records.next() {
            let mut ids = header.trim_ascii().split(|&byte| byte == b' ');
            commits.push(Commit {
                id: parse_id(ids.next().unwrap_or_default())?,
                tree: parse_id(ids.next().unwrap_or_default())?,
                parents: ids.map(parse_id).collect::<Result<_>>()?,
                change: Change(parse_raw_diff(&mut records)?.into_iter().collect()),
            });
        }
        Ok(commits)
    }
}

/// Returns the local name of `branch`, which is a result of [`Repo::find_default_branch`]. A caller
/// that needs both names saves two git processes with this.
pub fn strip_origin(branch: &str) -> &str {
    // Git shortens an ambiguous name only to `remotes/origin/NAME`.
    branch
        .split_once("origin/")
        .map_or(branch, |(_, name)| name)
}
