//! Finds the repository that contains a directory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::drivers::ConfigCache;
use super::environment::GitProgram;
use super::plumbing::summarize_stderr;
use super::repo::{Repo, SharedState};
use super::worktree_links::read_gitfile;
use crate::hint::quote_for_shell;
use crate::sys::{files, temp_dir};
use crate::{Context, Error, Result};

/// `rev-parse` echoes an unknown option, so this one separates paths that may contain line feeds.
const FIELD_SEPARATOR: &str = "--twogate-next";

impl Repo {
    /// Returns the worktree that contains `CL_REPO`, or else the current directory.
    pub fn discover(context: &Context) -> Result<Self> {
        let repo_variable = context.env.get("CL_REPO");
        let directory = match repo_variable {
            Some(directory) => context.cwd.join(directory),
            None => context.cwd.clone(),
        };
        Self::discover_at(context, &directory)?.ok_or_else(|| {
            if let Some(error) = diagnose_broken_worktree(&directory) {
                return error;
            }
            let hint = match repo_variable {
                Some(_) => "point CL_REPO at a repository, or run `unset CL_REPO`",
                None => "change to a repository, or make one with `git init`",
            };
            let cause = format!("{} is not in a git worktree", directory.display());
            Error::input(cause, hint)
        })
    }

    /// Returns the worktree that contains `directory`, if there is one.
    pub fn discover_at(context: &Context, directory: &Path) -> Result<Option<Self>> {
        let repo = Self::open(context, directory, std::iter::empty::<(&str, &str)>())?;
        Ok(repo.filter(|repo| repo.root != repo.git_dir))
    }

    /// Returns the repository that git uses in `directory` with `variables` such as `GIT_DIR`. If
    /// git is in none of its worktrees, its root is its git directory.
    pub fn discover_with_env(
        context: &Context,
        directory: &Path,
        variables: impl IntoIterator<
            Item = (impl AsRef<OsStr>, impl AsRef<OsStr>),
            IntoIter: ExactSizeIterator,
        >,
    ) -> Result<Option<Self>> {
        let variables = variables.into_iter();
        let has_variables = variables.len() > 0;
        let Some(mut repo) = Self::open(context, directory, variables)? else {
            return Ok(None);
        };
        if has_variables {
            // Later commands run without `variables`, and must find the same repository.
            if let Some(worktree) = Self::discover_at(context, &repo.root)?
                && worktree.git_dir == repo.git_dir
            {
                return Ok(Some(worktree));
            }
            repo.root.clone_from(&repo.git_dir);
        }
        Ok(Some(repo))
    }

    fn open(
        context: &Context,
        directory: &Path,
        variables: impl Iterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Option<Self>> {
        let program = GitProgram::find(context)?;
        let directory = context.cwd.join(directory);
        if !directory.is_dir() {
            return Ok(None);
        }
        let mut command = program.build_command(&directory);
        for (name, value) in variables {
            command = command.env(name, value);
        }
        let output = command
            .args(["rev-parse", "--path-format=absolute"])
            .args(["--show-object-format", FIELD_SEPARATOR])
            .args(["--git-dir", FIELD_SEPARATOR])
            .args(["--git-common-dir", FIELD_SEPARATOR])
            .args(["--show-toplevel", FIELD_SEPARATOR])
            // Nearly every command needs HEAD next. On an unborn branch, git fails here.
            .args(["HEAD", "HEAD^{tree}", "HEAD", "--"])
            .env("LC_ALL", "C")
            .output()?;
        let (fields, head_output) = split_fields(&output.stdout);
        let [object_format, git_dir, common_dir, ref root @ ..] = fields[..] else {
            return check_open_failure(&directory, &output.stderr).map(|()| None);
        };
        let root = match root {
            [] => git_dir,
            [root] => root,
            _ => return check_open_failure(&directory, &output.stderr).map(|()| None),
        };
        let canonicalize = |path: &Path| path.canonicalize().map_err(Error::io("find", path));
        let common_dir = canonicalize(common_dir)?;
        let is_read_only = files::is_read_only(&common_dir.join("twogate"));
        let mut shared = SharedState::default();
        if is_read_only {
            // Without it, only a cached snapshot can be read.
            shared.overlay_directory = temp_dir::create(context).ok();
        }
        let repo = Self {
            program,
            config_cache: ConfigCache::default(),
            root: canonicalize(root)?,
            git_dir: canonicalize(git_dir)?,
            common_dir,
            is_read_only,
            is_sha256: object_format == Path::new("sha256"),
            scratch_store: None,
            query_cache: None,
            last_head_tree: Arc::default(),
            checkout_files: None,
            shared: Arc::new(shared),
        };
        let head_output = String::from_utf8_lossy(head_output);
        // The two commits differ if HEAD moved while git was reading it.
        if let [commit, tree, reread_commit, ..] = head_output.lines().collect::<Vec<_>>()[..]
            && commit == reread_commit
            && let Ok(commit) = commit.parse()
            && let Ok(tree) = tree.parse()
        {
            repo.cache_tree_id(&commit, &tree);
        }
        Ok(Some(repo))
    }
}

/// Returns an error if `directory` is in a worktree whose repository has been moved or deleted.
fn diagnose_broken_worktree(directory: &Path) -> Option<Error> {
    let root = directory
        .ancestors()
        .find(|path| path.join(".git").exists())?;
    let git_dir = read_gitfile(root).filter(|git_dir| !git_dir.exists())?;
    Some(Error::input(
        format!(
            "{} is a worktree of {}, which no longer exists",
            root.display(),
            git_dir.display()
        ),
        format!(
            "if the repository was moved, run `git worktree repair {}` in it",
            quote_for_shell(&root.to_string_lossy())
        ),
    ))
}

/// Returns the fields of `output` that [`FIELD_SEPARATOR`] terminates, and the remaining bytes.
fn split_fields(mut output: &[u8]) -> (Vec<&Path>, &[u8]) {
    let separator = format!("\n{FIELD_SEPARATOR}\n");
    let mut fields = Vec::new();
    while let Some(index) = output
        .windows(separator.len())
        .position(|bytes| bytes == separator.as_bytes())
    {
        fields.push(Path::new(OsStr::from_bytes(&output[..index])));
        output = &output[index + separator.len()..];
    }
    (fields, output)
}

/// Fails unless `stderr` reports that `directory` is in no repository.
fn check_open_failure(directory: &Path, stderr: &[u8]) -> Result<()> {
    let message = summarize_stderr(stderr);
    if message.contains("not a git repository") {
        return Ok(());
    }
    Err(Error::input(
        format!("git cannot open {}: {message}", directory.display()),
        "run `git status` there, and follow its instructions",
    ))
}
