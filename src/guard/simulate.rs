//! The state of a repository after the git commands so far.
//!
//! Git computes it on copies of the index and in a scratch object store, so the real repository is
//! not modified.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::git_options::GitOptions;
use crate::Result;
use crate::git::{Head, Pathspecs, Repo, create_index_copy, generate_index_path};
use crate::model::{CommitId, TreeId};

const CREATE_BRANCH_OPTIONS: &str = "b B create force-create";

#[derive(Clone, PartialEq)]
pub struct SimulatedWorktree {
    pub head: Head,
    index: PathBuf,
    /// The tree that `index` would contain after a `git add --all` that has been deferred.
    deferred_add_tree: Option<TreeId>,
    /// The additional parents of the next commit.
    merge_heads: Vec<CommitId>,
    /// Whether a switch or a merge has replaced the files with those of another commit.
    pub has_replaced_files: bool,
    /// Whether `index` is only a bound, because paths that are unknown have been staged.
    pub is_index_approximate: bool,
}

/// The refs that the simulated commands have set, by full name.
pub type SimulatedRefs = BTreeMap<String, CommitId>;

pub struct SimulatedRepo<'a> {
    /// Reads and writes the scratch object store.
    pub repo: Repo,
    scratch_directory: &'a Path,
    /// The directory to which the command's pathspecs are relative.
    working_directory: &'a Path,
    pub worktree: SimulatedWorktree,
    pub refs: SimulatedRefs,
}

/// A commit that is about to be published, and the name by which the command refers to it.
pub struct Tip {
    pub commit: CommitId,
    pub name: String,
}

/// How a simulated command would exit.
pub enum PredictedExit {
    Success,
    /// The command may fail, in which case it modifies nothing.
    PossibleFailure,
    Failure,
    /// The command's effect is not known.
    Unknown,
}

impl SimulatedWorktree {
    pub fn load(repo: &Repo) -> Result<Self> {
        let merge_heads = repo.read_merge_heads()?;
        Ok(Self {
            head: repo.read_head()?,
            index: repo.git_dir().join("index"),
            deferred_add_tree: None,
            merge_heads,
            has_replaced_files: false,
            is_index_approximate: false,
        })
    }
}

impl<'a> SimulatedRepo<'a> {
    pub fn new(
        repo: &Repo,
        scratch_directory: &'a Path,
        working_directory: &'a Path,
        worktree: SimulatedWorktree,
        refs: SimulatedRefs,
    ) -> Self {
        Self {
            repo: repo.with_scratch_store(scratch_directory),
            scratch_directory,
            working_directory,
            worktree,
            refs,
        }
    }

    /// Returns the commit that `revision` would name, and its tree.
    pub fn resolve_commit(&self, revision: &str) -> Result<Option<(CommitId, TreeId)>> {
        let head = &self.worktree.head;
        let revision = if revision == "-" {
            "@{-1}".to_owned()
        } else if let Some(branch) = &head.branch
            && revision.starts_with("@{")
            && !revision.starts_with("@{-")
        {
            format!("{branch}{revision}")
        } else {
            revision.to_owned()
        };
        let (name, suffix) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let simulated_commit = if matches!(name, "HEAD" | "@") {
            head.commit.as_ref()
        } else {
            ["", "refs/", "refs/tags/", "refs/heads/"]
                .iter()
                .find_map(|prefix| self.refs.get(&format!("{prefix}{name}")))
        };
        match simulated_commit {
            Some(commit) if suffix.is_empty() && head.commit.as_ref() == Some(commit) => {
                Ok(Some((commit.clone(), head.tree.clone())))
            }
            Some(commit) => self.repo.resolve_commit(&format!("{commit}{suffix}")),
            None => self.repo.resolve_commit(&revision),
        }
    }

    pub fn resolve_tip(&self, revision: &str) -> Result<Option<Tip>> {
        Ok(self.resolve_commit(revision)?.map(|(commit, _)| Tip {
            commit,
            name: revision.to_owned(),
        }))
    }

    /// Moves HEAD and its branch to `commit`, whose tree is `tree`.
    pub fn move_head(&mut self, commit: CommitId, tree: TreeId) {
        let head = &mut self.worktree.head;
        if let Some(branch) = &head.branch {
            self.refs
                .insert(format!("refs/heads/{branch}"), commit.clone());
        }
        head.commit = Some(commit);
        head.tree = tree;
    }

    /// Runs `args`, a command that modifies only the index. Returns whether it succeeded.
    pub fn stage_files(&mut self, args: &[String]) -> Result<bool> {
        self.detach_index()?;
        self.repo
            .simulate_staging(&self.worktree.index, self.working_directory, args)
    }

    pub fn stage_all_files(&mut self) -> Result<()> {
        self.detach_index()?;
        self.repo.simulate_add_all(&self.worktree.index)
    }

    /// Whether `args` is the first staging command, and stages the whole worktree.
    pub fn is_initial_add_all(&self, args: &[String]) -> bool {
        let selects_all_files = match args.join("\0").as_str() {
            "add\0-A" | "add\0--all" => true,
            "add\0." | "add\0-A\0." => self
                .working_directory
                .canonicalize()
                .is_ok_and(|directory| directory == self.repo.root()),
            _ => false,
        };
        // Git stages no file outside a sparse checkout.
        let is_sparse = self.repo.git_dir().join("info/sparse-checkout").exists();
        selects_all_files && !is_sparse && self.worktree.index == self.repo.git_dir().join("index")
    }

    /// Uses `worktree_tree` as the result of `git add --all`, which avoids a scan of every file.
    /// Returns `false` if git might stage a different tree.
    pub fn try_defer_add_all(&mut self, worktree_tree: TreeId) -> Result<bool> {
        let is_equivalent = self.repo.would_add_all_produce(&worktree_tree)?;
        self.worktree.deferred_add_tree = is_equivalent.then_some(worktree_tree);
        Ok(is_equivalent)
    }

    /// Returns `None` if git would create no commit: nothing is staged, a pathspec matches no file,
    /// or a conflict is unresolved.
    pub fn create_commit(&mut self, options: &GitOptions) -> Result<Option<CommitId>> {
        let Some(tree) = self.build_commit_tree(options)? else {
            return Ok(None);
        };
        let mut parents = Vec::from_iter(self.worktree.head.commit.clone());
        parents.append(&mut self.worktree.merge_heads);
        if options.contains_any("amend")
            && let [amended_commit] = parents.as_slice()
        {
            parents = self.repo.list_simulated_parents(amended_commit)?;
        } else if tree == self.worktree.head.tree
            && parents.len() < 2
            && !options.contains_any("allow-empty fixup")
        {
            return Ok(None);
        }
        self.commit_tree(tree, &parents).map(Some)
    }

    fn build_commit_tree(&mut self, options: &GitOptions) -> Result<Option<TreeId>> {
        let is_reword = options
            .get_value("fixup")
            .is_some_and(|target| target.starts_with("reword:"));
        let has_pathspecs = !options.operands.is_empty();
        let is_partial = !options.contains_any("include")
            && (is_reword || options.contains_any("only") || has_pathspecs);
        if self.worktree.deferred_add_tree.is_some() && !is_partial && !has_pathspecs {
            return Ok(self.worktree.deferred_add_tree.clone());
        }
        self.detach_index()?;
        let pathspecs = Pathspecs {
            directory: self.working_directory,
            patterns: &options.operands,
        };
        let index = &self.worktree.index;
        let mut commit_index = index.clone();
        if is_partial {
            commit_index = generate_index_path(self.scratch_directory);
            let head_tree = &self.worktree.head.tree;
            if !self
                .repo
                .simulate_partial_commit(index, &commit_index, head_tree, pathspecs)?
            {
                return Ok(None);
            }
        }
        let stages_tracked_files =
            options.contains_any("all include") && !(is_partial && has_pathspecs);
        if stages_tracked_files && !self.repo.simulate_add_update(&commit_index, pathspecs)? {
            return Ok(None);
        }
        self.repo.simulate_write_tree(&commit_index)
    }

    /// Merges `revision` with git's default strategy. Returns whether the merge succeeded.
    pub fn merge_revision(&mut self, revision: &str, options: &GitOptions) -> Result<bool> {
        let Some((theirs, their_tree)) = self.resolve_commit(revision)? else {
            return Ok(false);
        };
        self.worktree.has_replaced_files = true;
        let Some(ours) = self.worktree.head.commit.clone() else {
            self.move_head(theirs, their_tree);
            return Ok(true);
        };
        let merge_base = self.repo.find_merge_base(&ours, &theirs)?;
        if merge_base.as_ref() == Some(&theirs) {
            return Ok(true);
        }
        if merge_base.as_ref() == Some(&ours) && !options.contains_any("no-ff") {
            self.move_head(theirs, their_tree);
            return Ok(true);
        }
        let Some(merged_tree) = self.repo.simulate_merge(&ours, &theirs)? else {
            return Ok(false);
        };
        if options.contains_any("ff-only") {
            return Ok(false);
        }
        self.commit_tree(merged_tree, &[ours, theirs])?;
        Ok(true)
    }

    /// Simulates a `checkout` or `switch` to a branch. Any other form has an unknown effect.
    pub fn switch_branch(&mut self, options: &GitOptions) -> Result<PredictedExit> {
        let new_branch = options.get_value(CREATE_BRANCH_OPTIONS);
        let (branch, start_point) = match (new_branch, options.operands.as_slice()) {
            (Some(branch), []) => (branch, "HEAD".to_owned()),
            (Some(branch), [start_point]) => (branch, start_point.clone()),
            (None, [branch]) if !options.contains_any(CREATE_BRANCH_OPTIONS) => {
                (branch.as_str(), format!("refs/heads/{branch}"))
            }
            _ => return Ok(PredictedExit::Unknown),
        };
        let Some((commit, tree)) = self.resolve_commit(&start_point)? else {
            return Ok(PredictedExit::Unknown);
        };
        let existing_branch = self.resolve_commit(&format!("refs/heads/{branch}"))?;
        self.worktree.has_replaced_files |= tree != self.worktree.head.tree;
        self.worktree.head.branch = Some(branch.to_owned());
        self.move_head(commit, tree);
        if existing_branch.is_some() || self.worktree.has_replaced_files {
            Ok(PredictedExit::PossibleFailure)
        } else {
            Ok(PredictedExit::Success)
        }
    }

    /// A hook or an editor, which the guard does not run, may abort a commit.
    pub fn predict_commit_exit(&self, options: &GitOptions) -> Result<PredictedExit> {
        let hooks_directory = self.repo.find_hooks_dir()?;
        let has_hook = ["pre-commit", "prepare-commit-msg", "commit-msg"]
            .iter()
            .any(|name| hooks_directory.join(name).exists());
        let opens_editor = !options.contains_any("message file reuse-message no-edit fixup");
        if has_hook || opens_editor || options.get_value("message") == Some("") {
            Ok(PredictedExit::PossibleFailure)
        } else {
            Ok(PredictedExit::Success)
        }
    }

    fn commit_tree(&mut self, tree: TreeId, parents: &[CommitId]) -> Result<CommitId> {
        let commit = self.repo.simulate_commit(&tree, parents)?;
        self.move_head(commit.clone(), tree);
        Ok(commit)
    }

    /// Switches to a copy of the index that git may modify, and runs any deferred `git add --all`.
    fn detach_index(&mut self) -> Result<()> {
        self.worktree.index = create_index_copy(&self.worktree.index, self.scratch_directory)?;
        if self.worktree.deferred_add_tree.take().is_some() {
            self.repo.simulate_add_all(&self.worktree.index)?;
        }
        Ok(())
    }
}
