//! Commits exactly one tree, with the user's hooks and signing.
//!
//! `git commit` would move the branch to whatever its hooks leave in the index, and a kill before
//! that is reverted would leave an unreviewed commit. So the hooks run on a temporary index, and
//! the branch moves last, atomically, to a commit that was created from the reviewed tree's id.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::index::copy_index;
use super::plumbing::diagnose_lock_conflict;
use super::{GitCommand, Head, Repo, join_nul, parse_id, split_nul};
use crate::model::{Change, CommitId, RepoPath, TreeId};
use crate::sys::files;
use crate::{Error, Result, text};

/// The most lines of git's standard error that an error quotes.
const MAX_STDERR_LINES: usize = 60;

/// The input of [`Repo::commit_with_hooks`].
pub struct CommitRequest<'a> {
    /// What must still be checked out when the branch moves.
    pub head: &'a Head,
    /// The tree to commit, which the worktree contains.
    pub tree: &'a TreeId,
    /// The index afterwards: `tree` with the content that stays staged.
    pub index_tree: &'a TreeId,
    pub message: &'a str,
}

/// The result of [`Repo::commit_with_hooks`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommitOutcome {
    /// The branch is at a commit of the requested tree.
    Committed,
    /// A hook rewrote files in the worktree. The branch has not moved.
    RewrittenByHook,
}

impl Repo {
    /// Commits `request.tree`. `before_update_ref` can refuse after the hooks and the signing.
    pub fn commit_with_hooks(
        &self,
        request: &CommitRequest,
        before_update_ref: impl FnOnce() -> Result<()>,
    ) -> Result<CommitOutcome> {
        let &CommitRequest {
            head,
            tree,
            index_tree,
            message,
        } = request;
        let author = run_git_or_fail(
            self.git(["var", "GIT_AUTHOR_IDENT"]),
            "git has no author identity",
        )?;
        self.copy_hooks_from_main_worktree()?;
        self.publish_objects(tree)?;
        if index_tree != tree {
            self.publish_objects(index_tree)?;
        }
        let state_directory = self.state_dir();
        let temporary_directory = tempfile::tempdir_in(&state_directory)
            .map_err(Error::io("write in", &state_directory))?;
        let hooks = HookRunner {
            repo: self,
            index: temporary_directory.path().join("index"),
            author,
        };
        hooks.stage_tree(tree)?;

        let message_path = self.git_dir().join("COMMIT_EDITMSG");
        let strip_whitespace = |text: Vec<u8>| self.git(["stripspace"]).stdin(text).run();
        fs::write(&message_path, strip_whitespace(message.into())?)
            .map_err(Error::io("write", &message_path))?;
        let hook_result = hooks.run_hooks_before_commit(&message_path);
        if self.read_head()? != *head {
            return Err(Error::input(
                "HEAD moved while the hooks ran",
                "see `git log` and `twogate status`",
            ));
        }
        if hooks.collect_rewrites(tree)? != *tree {
            return Ok(CommitOutcome::RewrittenByHook);
        }
        hook_result?;
        let message = strip_whitespace(files::read_optional(&message_path)?.unwrap_or_default())?;
        let merge_head_path = self.git_dir().join("MERGE_HEAD");
        let merge_heads = files::read_optional(&merge_head_path)?;
        let commit = create_commit(
            self,
            request,
            merge_heads.as_deref().unwrap_or_default(),
            &message,
        )?;
        before_update_ref()?;

        // The index is written first: until the branch moves, it shows the reviewed change as
        // staged.
        run_git_or_fail(
            self.git(["read-tree", "--reset", index_tree.as_str()]),
            "the index cannot be written",
        )?;
        self.git(["update-index", "-q", "--refresh"]).output()?;
        let subject = message
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let reflog_message = format!("commit: {}", String::from_utf8_lossy(subject));
        move_head(self, head.commit.as_ref(), Some(&commit), &reflog_message)?;
        clear_merge_state(self)?;

        // As in git, this hook's exit status is ignored. It may amend the commit.
        let hooks = HookRunner {
            index: self.git_dir().join("index"),
            ..hooks
        };
        let _ = hooks.run_hook("post-commit", &[]);
        let new_head = self.read_head()?;
        if new_head.branch != head.branch || new_head.tree == *tree {
            return Ok(CommitOutcome::Committed);
        }
        move_head(
            self,
            new_head.commit.as_ref(),
            head.commit.as_ref(),
            "twogate: undo what a hook amended",
        )?;
        if let Some(merge_heads) = merge_heads {
            files::write_atomic(&merge_head_path, &merge_heads)?;
        }
        Ok(CommitOutcome::RewrittenByHook)
    }
}

/// Runs the repository's hooks on `index`.
struct HookRunner<'a> {
    repo: &'a Repo,
    index: PathBuf,
    /// `NAME <EMAIL> DATE`
    author: String,
}

impl HookRunner<'_> {
    fn build_command(&self, args: &[&str]) -> GitCommand {
        self.repo.git(args).env("GIT_INDEX_FILE", &self.index)
    }

    /// Writing a split index can delete the shared index that the real one needs.
    fn build_index_command(&self, args: &[&str]) -> GitCommand {
        self.build_command(args).config("core.splitIndex=false")
    }

    /// Starts from a copy of the real index, for its sparse-checkout flags and its file times.
    fn stage_tree(&self, tree: &TreeId) -> Result<()> {
        copy_index(&self.repo.git_dir().join("index"), &self.index)?;
        self.build_index_command(&["read-tree", "--reset", tree.as_str()])
            .run()?;
        self.build_index_command(&["update-index", "-q", "--refresh"])
            .output()?;
        Ok(())
    }

    fn run_hooks_before_commit(&self, message_path: &Path) -> Result<()> {
        self.run_hook("pre-commit", &[])?;
        self.run_hook(
            "prepare-commit-msg",
            &[message_path.as_os_str(), OsStr::new("message")],
        )?;
        self.run_hook("commit-msg", &[message_path.as_os_str()])
    }

    /// Runs `hook` with the environment variables that `git commit` sets.
    fn run_hook(&self, hook: &str, args: &[&OsStr]) -> Result<()> {
        let (name, email_and_date) = self.author.split_once(" <").unwrap_or_default();
        let (email, date) = email_and_date.split_once("> ").unwrap_or_default();
        let command = self
            .build_command(&["hook", "run", "--ignore-missing", hook, "--"])
            .args(args)
            .with_hooks()
            .env("GIT_EDITOR", ":")
            .env("GIT_AUTHOR_NAME", name)
            .env("GIT_AUTHOR_EMAIL", email)
            .env("GIT_AUTHOR_DATE", format!("@{date}"));
        let Err(error) = run_git_or_fail(command, &format!("the {hook} hook refused the commit"))
        else {
            return Ok(());
        };
        match (error, self.repo.list_untrusted_path_entries().first()) {
            (Error::Input { cause, hint }, Some(entry)) => Err(Error::input(
                cause,
                format!(
                    "{hint}; hooks run without \"{}\" on PATH, because a turn can write there, \
                     unless CL_TRUSTED_PATHS lists it",
                    entry.display()
                ),
            )),
            (error, _) => Err(error),
        }
    }

    /// Copies the hooks' changes to `tree` from their index to the worktree, and returns the
    /// worktree's tree. A new file that they did not stage, such as a log, is not part of it.
    fn collect_rewrites(&self, tree: &TreeId) -> Result<TreeId> {
        let repo = self.repo;
        let staged_tree: TreeId = parse_id(self.build_index_command(&["write-tree"]).run()?)?;
        let staged_change = repo.diff_trees(tree, &staged_tree)?;
        let mut excluded_paths = repo.list_untracked()?;
        let index_paths = self.build_index_command(&["ls-files", "-z"]).run()?;
        for path in split_nul(&index_paths)
            .map(RepoPath::new)
            .chain(staged_change.paths().cloned())
        {
            excluded_paths.remove(&path);
        }
        let worktree_tree = hash_worktree(repo, &excluded_paths)?;
        if staged_change.is_empty() {
            return Ok(worktree_tree);
        }
        self.export_staged_change(&staged_change, &repo.diff_trees(tree, &worktree_tree)?)?;
        hash_worktree(repo, &excluded_paths)
    }

    /// Some formatters write only to the index, and that content would be deleted with it.
    fn export_staged_change(&self, staged_change: &Change, worktree_change: &Change) -> Result<()> {
        let mut modified_paths = Vec::new();
        let mut missing_paths = Vec::new();
        let mut added_paths = Vec::new();
        for (path, delta) in &staged_change.0 {
            let is_index_only = delta.new.is_some() && !worktree_change.0.contains_key(path);
            if delta.old.is_none() {
                added_paths.push(path.as_bytes());
            }
            if is_index_only && delta.old.is_some() {
                modified_paths.push(path.as_bytes());
            } else if is_index_only {
                missing_paths.push(path.as_bytes());
            }
        }
        if !modified_paths.is_empty() {
            let command = self.build_index_command(&["checkout-index", "--force", "-z", "--stdin"]);
            command.stdin(join_nul(modified_paths)).run()?;
        }
        if !missing_paths.is_empty() {
            // Without `--force`, this writes the missing files and fails harmlessly on the others.
            let command = self.build_index_command(&["checkout-index", "-z", "--stdin"]);
            command.stdin(join_nul(missing_paths)).output()?;
        }
        if !added_paths.is_empty() {
            // An ignored or excluded file joins the lane's change only when it is staged.
            let command = self
                .repo
                .git(["update-index", "--add", "--remove", "-z", "--stdin"]);
            command.stdin(join_nul(added_paths)).run()?;
        }
        Ok(())
    }
}

fn hash_worktree(repo: &Repo, excluded_paths: &BTreeSet<RepoPath>) -> Result<TreeId> {
    match repo.take_snapshot(excluded_paths)? {
        Ok(snapshot) => Ok(snapshot.tree),
        Err(unhashable) => Err(Error::input(
            format!("after the hooks ran, {unhashable}"),
            "see `twogate status`",
        )),
    }
}

/// Creates the commit object, which no ref points to yet. `merge_heads` is the content of
/// `MERGE_HEAD`, and `message` is what the hooks left of `request.message`.
fn create_commit(
    repo: &Repo,
    request: &CommitRequest,
    merge_heads: &[u8],
    message: &[u8],
) -> Result<CommitId> {
    if message.is_empty() {
        return Err(Error::input(
            "the commit message is empty",
            "give one with `-m TEXT`",
        ));
    }
    let merge_heads = String::from_utf8_lossy(merge_heads);
    let parents = request
        .head
        .commit
        .iter()
        .map(CommitId::as_str)
        .chain(merge_heads.split_whitespace());
    // Unlike `commit`, `commit-tree` does not read this setting.
    let sign_setting = run_git_or_fail(
        repo.git(["config", "--bool", "--default=no", "commit.gpgSign"]),
        "git cannot read commit.gpgSign",
    )?;
    let command = repo
        .git(["commit-tree", request.tree.as_str()])
        .args(parents.flat_map(|parent| ["-p", parent]))
        .args((sign_setting == "true").then_some("-S"))
        .stdin(message);
    parse_id(run_git_or_fail(command, "git could not create the commit")?)
}

/// Moves the branch to `new_commit` if it is at `old_commit`. `None` is a branch with no commit.
fn move_head(
    repo: &Repo,
    old_commit: Option<&CommitId>,
    new_commit: Option<&CommitId>,
    reflog_message: &str,
) -> Result<()> {
    let command = repo
        .git(["update-ref", "-m", reflog_message])
        .args(new_commit.map_or(["-d", "HEAD"], |commit| ["HEAD", commit.as_str()]))
        .arg(old_commit.map_or("", CommitId::as_str));
    run_git_or_fail(command, "the branch cannot be moved")?;
    Ok(())
}

/// Removes the files that a merge, cherry-pick or revert left for the commit that concludes it.
fn clear_merge_state(repo: &Repo) -> Result<()> {
    let has_file = |name: &str| repo.git_dir().join(name).exists();
    if has_file("MERGE_HEAD") || has_file("MERGE_MSG") {
        repo.git(["merge", "--quit"]).run()?;
        for name in ["CHERRY_PICK_HEAD", "REVERT_HEAD"] {
            repo.git(["update-ref", "-d", name]).run()?;
        }
    }
    let _ = fs::remove_file(repo.git_dir().join("SQUASH_MSG"));
    Ok(())
}

/// Returns the trimmed output of `command`. A failure is for the user to fix, so the error has
/// `failure_message` and the end of the command's standard error.
fn run_git_or_fail(command: GitCommand, failure_message: &str) -> Result<String> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    if let Some(error) = diagnose_lock_conflict(&output.stderr) {
        return Err(error);
    }
    let stderr = text::strip_control_codes(&String::from_utf8_lossy(&output.stderr));
    let lines: Vec<_> = stderr.trim().lines().collect();
    let tail = lines[lines.len().saturating_sub(MAX_STDERR_LINES)..].join("\n");
    let cause = if tail.is_empty() {
        format!("{failure_message} ({})", output.status)
    } else {
        format!("{failure_message}:\n{tail}")
    };
    Err(Error::input(
        cause,
        "nothing was committed; fix that error, then run the command again",
    ))
}
