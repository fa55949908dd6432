//! The directories, paths and revisions from which a command can take content.
//!
//! The guard cannot predict every command. It does not need to if none of these inputs contains an
//! open lane's work, because no order of the command's steps can then publish any.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git_args::{GitInvocation, GitOperation};
use super::git_options::GitOptions;
use super::policy::PublicationPolicy;
use super::refspec::list_pushed_tips;
use super::shell::{GitCall, Word};
use super::simulate::{SimulatedRefs, SimulatedRepo, SimulatedWorktree};
use super::state::resolve_path;
use crate::Result;
use crate::git::Repo;
use crate::model::CommitId;

/// Prefixes of the settings that select what a later command pushes, pulls or runs.
const REF_SELECTING_SETTINGS: [&str; 4] = ["alias.", "branch.", "push.default", "remote."];

#[derive(Default)]
pub struct CommandInputs {
    /// The working directory of each step. `None` is any of `visited_directories`.
    working_directories: BTreeSet<Option<PathBuf>>,
    /// Every directory that may have been the shell's or git's working directory.
    pub visited_directories: BTreeSet<PathBuf>,
    /// The words that may be paths.
    words: BTreeSet<String>,
    revisions: BTreeSet<String>,
    pushes: Vec<GitOptions>,
    /// Whether it may commit the index or the files of a working directory.
    pub may_commit: bool,
    /// Whether it selects a ref at run time.
    pub may_read_any_ref: bool,
    /// Whether it selects a directory at run time, or has twogate read or write a lane's files.
    pub may_read_any_lane: bool,
}

impl CommandInputs {
    pub fn new(script: &str, directory: &Path) -> Self {
        // The text has the paths that expansion does not yield: those in patterns and redirections.
        let words = script.split(|character: char| {
            character.is_whitespace() || "\"'`;&|<>()=".contains(character)
        });
        Self {
            visited_directories: BTreeSet::from([directory.to_owned()]),
            words: words.map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    pub fn record_command(&mut self, directory: Option<&Path>, args: &[Word]) {
        self.working_directories
            .insert(directory.map(Path::to_owned));
        self.words.extend(args.iter().flatten().cloned());
    }

    pub fn record_git_call(&mut self, call: &GitCall, invocation: &GitInvocation) {
        self.record_command(invocation.directory.as_deref(), &call.args);
        self.may_read_any_lane |= !invocation.repo_env.is_empty() || invocation.is_repo_computed;
        self.may_read_any_ref |= invocation.unsupported_input.is_some();
        let Some((subcommand, args)) = call.args[invocation.subcommand_index..].split_first()
        else {
            return;
        };
        let subcommand = subcommand.as_deref().unwrap_or_default();
        let mut literal_args = args.iter().flatten();
        match (subcommand, &invocation.operation) {
            ("commit", _) | (_, GitOperation::Commit(_)) => self.may_commit = true,
            (_, GitOperation::Unanalyzable(_)) => self.record_unanalyzable(),
            (_, GitOperation::Push(options)) => self.pushes.push(options.clone()),
            (_, GitOperation::Tag(options)) => {
                self.revisions.extend(options.operands.get(1).cloned());
            }
            // Their operands are paths, or they create no commit and move no ref.
            ("add" | "stage" | "rm" | "mv", _) | ("branch" | "config", GitOperation::NoEffect) => {}
            ("config", _) => {
                self.may_read_any_ref |= literal_args.any(|arg| {
                    let key = arg.to_lowercase();
                    REF_SELECTING_SETTINGS
                        .iter()
                        .any(|prefix| key.starts_with(prefix))
                });
            }
            // Unless the remote is a local path, the operands name its refs.
            ("fetch" | "pull", _) if !literal_args.any(|arg| arg.starts_with(['.', '/'])) => {}
            _ => self.record_revisions(subcommand, args),
        }
        if matches!(subcommand, "merge" | "pull" | "rebase") {
            self.revisions.insert("@{upstream}".to_owned());
        }
    }

    /// Records a step that may run any git command.
    pub fn record_unanalyzable(&mut self) {
        self.may_commit = true;
        self.may_read_any_ref = true;
    }

    fn record_revisions(&mut self, subcommand: &str, args: &[Word]) {
        if subcommand == "stash" {
            self.revisions.insert("refs/stash".to_owned());
        }
        for arg in args {
            match arg.as_deref() {
                // An interrupted rebase or cherry-pick has its own list of commits.
                None | Some("--continue" | "--skip") => self.may_read_any_ref = true,
                Some(search) if search.starts_with(":/") => self.may_read_any_ref = true,
                Some("-") => _ = self.revisions.insert("@{-1}".to_owned()),
                Some(index) if subcommand == "stash" && index.parse::<usize>().is_ok() => {
                    self.revisions.insert(format!("stash@{{{index}}}"));
                }
                Some(arg) => self.revisions.extend(split_revisions(arg)),
            }
        }
    }

    pub fn list_working_directories(&self) -> BTreeSet<PathBuf> {
        if self.working_directories.contains(&None) {
            return self.visited_directories.clone();
        }
        self.working_directories.iter().flatten().cloned().collect()
    }

    /// Whether a working directory or a path is in a worktree of `repo` that has a lane's files.
    pub fn can_read_lane_files(&self, repo: &Repo, policy: &PublicationPolicy) -> Result<bool> {
        if self.may_read_any_lane {
            return Ok(true);
        }
        let lane_roots = policy.list_worktree_roots()?;
        let mut roots = repo.list_worktree_roots();
        roots.extend(lane_roots.iter().cloned());
        // One worktree may be inside another.
        let is_in_lane = |path: &Path| {
            let path = resolve_path(path);
            let containing_roots = roots.iter().filter(|root| path.starts_with(root));
            containing_roots
                .max_by_key(|root| root.as_os_str().len())
                .is_some_and(|root| lane_roots.contains(root))
        };
        Ok(self.list_working_directories().iter().any(|directory| {
            is_in_lane(directory)
                || self
                    .words
                    .iter()
                    .any(|word| is_in_lane(&directory.join(word)))
        }))
    }

    /// Whether the command can take a lane's work from a revision, the index or the files of the
    /// worktree `repo`.
    pub fn can_read_lane_commit(
        &self,
        repo: &Repo,
        policy: &PublicationPolicy,
        scratch_directory: &Path,
    ) -> Result<bool> {
        let worktree = SimulatedWorktree::load(repo)?;
        let create_simulation = || {
            let refs = SimulatedRefs::new();
            SimulatedRepo::new(repo, scratch_directory, repo.root(), worktree.clone(), refs)
        };
        let mut simulation = create_simulation();
        let mut commits = self.resolve_revisions(repo)?;
        commits.extend(worktree.head.commit.clone());
        for options in &self.pushes {
            let tips = list_pushed_tips(&simulation, options)?;
            commits.extend(tips.into_iter().map(|tip| tip.commit));
        }
        if self.may_commit {
            let options = GitOptions::default();
            commits.extend(create_simulation().create_commit(&options)?);
            simulation.stage_all_files()?;
            commits.extend(simulation.create_commit(&options)?);
        }
        policy.contains_lane_work(&simulation.repo, &commits)
    }

    fn resolve_revisions(&self, repo: &Repo) -> Result<Vec<CommitId>> {
        // A missing reflog entry or upstream would end a whole batch.
        let (reflog_names, names): (Vec<_>, Vec<_>) = self
            .revisions
            .iter()
            .map(String::as_str)
            .filter(|name| !name.contains(char::is_whitespace))
            .partition(|name| name.contains("@{"));
        let mut commits = Vec::new();
        if !names.is_empty() {
            commits.extend(repo.peel_to_commits(names)?.into_iter().flatten());
        }
        for name in reflog_names {
            commits.extend(repo.resolve_commit(name)?.map(|(commit, _)| commit));
        }
        if self.may_read_any_ref {
            let refs = repo.list_ref_commits([], |name| !name.starts_with("refs/twogate/"))?;
            commits.extend(refs.into_iter().map(|(_, commit)| commit));
        }
        Ok(commits)
    }
}

/// Returns the names in an argument such as `A..B~2`, `+A:B`, `A:PATH` or `--source=A`.
fn split_revisions(arg: &str) -> impl Iterator<Item = String> {
    arg.split([':', '='])
        .flat_map(|part| part.split(".."))
        .filter_map(|part| {
            let part = part.trim_start_matches(['.', '+', '^']);
            part.split(['~', '^']).next()
        })
        .filter(|name| !name.is_empty() && !name.starts_with('-'))
        .map(str::to_owned)
}
