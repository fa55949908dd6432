//! Creates and sets up a lane's own branch and linked worktree.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::context::LaneContext;
use super::locks::{HoldsLaneLock, LaneLock};
use super::options::Options;
use super::tracking::merged::{contains_change, find_containing_commit};
use super::tracking::worktree_paths::{get_main_worktree, get_worktree_path};
use crate::check::{self, SandboxChoice};
use crate::config::{self, Check, Settings, Source};
use crate::git::{Head, Repo};
use crate::model::{CloseReason, CommitId, Event, Lane, LaneName, ManagedWorktree};
use crate::provider::ProcessOptions;
use crate::sys::lock::{Lock, LockMode};
use crate::sys::temp_dir;
use crate::{Context, Error, Result, text};

const INCLUDE_FILE: &str = ".worktreeinclude";

/// Returns the settings at a new lane's start. Reports the errors that would otherwise occur after
/// the lane is opened.
pub(super) fn check_new_lane(lanes: &LaneContext, options: &Options) -> Result<Settings> {
    let head = read_source(lanes, options)?;
    if options.worktree && head.commit.is_none() {
        return Err(build_no_commit_error());
    }
    Settings::load(&lanes.context, Source::Tree(&lanes.repo, &head.tree))
}

/// Returns the tip of `options.source_branch`, or else HEAD.
fn read_source(lanes: &LaneContext, options: &Options) -> Result<Head> {
    let Some(branch) = &options.source_branch else {
        return lanes.repo.read_head();
    };
    let Some((commit, tree)) = lanes.repo.resolve_commit(&format!("refs/heads/{branch}"))? else {
        return Err(Error::input(
            format!("there is no branch `{branch}`"),
            "`git branch` lists the branches",
        ));
    };
    Ok(Head {
        commit: Some(commit),
        tree,
        branch: Some(branch.clone()),
    })
}

/// Whether `options` requests a worktree for `lane`, or its worktree is missing or not set up.
pub(super) fn needs_worktree(lanes: &LaneContext, lane: &Lane, options: &Options) -> Result<bool> {
    let name = &lane.name;
    let Some(managed) = &lane.managed_worktree else {
        if options.worktree && lane.work.is_some() {
            return Err(Error::input(
                format!(
                    "`{name}` has already written in its current worktree, so it cannot be given a worktree"
                ),
                "run the command again without `--worktree`",
            ));
        }
        if options.setup.is_some() && !options.worktree {
            return Err(reject_setup_without_worktree());
        }
        return Ok(options.worktree);
    };
    if options.setup.is_some() && options.setup != managed.setup {
        if lane.get_open_work().is_none() {
            return Ok(true);
        }
        let root = get_worktree_path(&lanes.repo, name)?;
        return Err(Error::input(
            format!(
                "`{name}` has already written, so `--setup` would run code that nobody approved"
            ),
            format!(
                "read the diff, then run that command yourself in {}",
                root.display()
            ),
        ));
    }
    // A new worktree would not contain an open lane's work. A closed lane's worktree may have been
    // pruned, and only a closed lane with work can have a follow-up.
    if lane.work.is_some() == lane.is_open() {
        return Ok(false);
    }
    Ok(!lane.is_worktree_ready
        || lanes.repo.find_worktree(Some(&managed.worktree))?.is_none()
        || (!lane.is_open() && lanes.repo.find_branch_tip(&managed.branch)?.is_none()))
}

/// Creates and sets up the lane's worktree if it [needs one](needs_worktree).
pub(super) fn create_worktree(
    lanes: &LaneContext,
    name: &LaneName,
    lock: &LaneLock,
    options: &Options,
) -> Result<()> {
    let lane = lanes.load_record(name)?.lane;
    if !needs_worktree(lanes, &lane, options)? {
        lanes.repo.copy_hooks_from_main_worktree()?;
        return Ok(());
    }
    let settings = check_new_lane(lanes, options)?;
    let existing = lane.managed_worktree.as_ref();
    // After a rename of the repository, an existing worktree is not at the default path.
    let existing_worktree = match existing {
        Some(existing) => lanes.repo.find_worktree(Some(&existing.worktree))?,
        None => None,
    };
    let branch = format!("twogate/{name}");
    let root = match existing_worktree {
        Some(worktree) if worktree.read_head()?.branch.as_ref() == Some(&branch) => {
            worktree.root().to_owned()
        }
        _ => get_worktree_path(&lanes.repo, name)?,
    };
    let source_head = read_source(lanes, options)?;
    let start = select_start_commit(&lanes.repo, &lane, source_head.commit)?;
    // A retry of the same lane finds only the files that its own setup wrote.
    let is_reused =
        (existing.is_none() || !lane.is_open()) && lanes.repo.find_branch_tip(&branch)?.is_some();
    let repo = add_worktree(lanes, &root, &branch, &start)?;
    // An earlier lane of this name may have left the branch. Its unmerged commits and its edits are
    // retained.
    if existing.is_none()
        && let Some(tip) = repo.read_head()?.commit
        && tip != start
        && !(contains_change(&repo, &start, &tip)? && repo.try_reset_branch(&start)?)
    {
        lanes.warn(format!(
            "{branch} has work that HEAD lacks, so `{name}` builds on {tip:.12}"
        ));
    }
    let source_branch = match existing {
        Some(existing) => existing.source_branch.clone(),
        None => source_head.branch,
    };
    let previous_setup = existing.and_then(|existing| existing.setup.as_ref());
    let managed = ManagedWorktree {
        worktree: repo.worktree_name().unwrap_or_default().to_owned(),
        branch,
        source_branch,
        setup: options
            .setup
            .as_ref()
            .or(settings.setup.as_ref())
            .or(previous_setup)
            .cloned(),
    };
    lanes.append(name, [Event::WorktreeCreated(managed.clone())])?;
    lanes.note(format!(
        "`{name}` works in {}, on the branch {}",
        repo.root().display(),
        managed.branch
    ));
    let source = if lanes.repo.root() == repo.root() {
        get_main_worktree(&lanes.repo)?
    } else {
        lanes.repo.clone()
    };
    clone_submodules(lanes, &source, &repo)?;
    copy_included_files(&lanes.context, &source, &repo)?;
    repo.copy_hooks_from_main_worktree()?;
    if let Some(command) = managed.setup {
        lanes.report_phase(format!("{name}: setting up the worktree"));
        // An earlier lane of this name may have left unapproved edits, such as an install script.
        let sandbox_choice = if is_reused && !matches_commit(&repo, &start)? {
            lanes.warn(format!(
                "the worktree of `{name}` has earlier edits, so its setup runs in the sandbox"
            ));
            SandboxChoice::Sandboxed(&settings)
        } else {
            SandboxChoice::Direct
        };
        run_setup(lanes, name, lock, &repo, command, sandbox_choice)?;
    }
    lanes.append(name, [Event::WorktreeReady])?;
    Ok(())
}

/// Checks out the submodules of `destination` from their copies in `source`, and warns of those
/// that stay empty.
pub(super) fn clone_submodules(
    lanes: &LaneContext,
    source: &Repo,
    destination: &Repo,
) -> Result<()> {
    for directory in destination.clone_submodules(source.root())? {
        lanes.warn(format!(
            "the submodule {} is empty, because {} has no copy of its commit; fetch it with `{} \
             submodule update --init --recursive`",
            directory.display(),
            source.root().display(),
            destination.get_directory().format_git_command()
        ));
    }
    Ok(())
}

/// Whether the files of `repo` are exactly those of `commit`.
fn matches_commit(repo: &Repo, commit: &CommitId) -> Result<bool> {
    let commit_tree = repo.resolve_commit_tree(commit.as_str())?;
    Ok(repo
        .take_snapshot(&BTreeSet::new())?
        .ok()
        .map(|snapshot| snapshot.tree)
        == commit_tree)
}

fn run_setup(
    lanes: &LaneContext,
    name: &LaneName,
    lock: &LaneLock,
    repo: &Repo,
    command: String,
    sandbox_choice: SandboxChoice,
) -> Result<()> {
    let setup = Check {
        name: "setup".to_owned(),
        run: command,
        timeout: config::READ_TIMEOUT,
    };
    let process_options = ProcessOptions {
        tag: lock.get_process_tag().clone(),
        ..ProcessOptions::new(setup.timeout)
    };
    let failure = match check::run_command(
        &lanes.context,
        repo,
        &setup,
        sandbox_choice,
        &process_options,
    ) {
        Ok(result) if result.passed => return Ok(()),
        Ok(result) => {
            for line in text::strip_control_codes(&result.output_tail).lines() {
                lanes.note(line.to_owned());
            }
            result.status
        }
        Err(Error::Input { cause, .. }) => cause,
        Err(error) => return Err(error),
    };
    Err(Error::input(
        format!(
            "setting up `{name}` failed: `{}`: {failure}",
            text::collapse_whitespace(&setup.run)
        ),
        format!(
            "fix that error, then `twogate wave {name}`; `--setup COMMAND` replaces the command"
        ),
    ))
}

/// Returns `head`, unless `lane` is a follow-up to a change that was merged into another branch.
fn select_start_commit(repo: &Repo, lane: &Lane, head: Option<CommitId>) -> Result<CommitId> {
    let head = head.ok_or_else(build_no_commit_error)?;
    if let Some(CloseReason::Landed(landed_commit)) = &lane.close_reason
        && let Some(managed) = &lane.managed_worktree
        && !contains_change(repo, &head, landed_commit)?
    {
        return Ok(find_containing_commit(repo, managed, landed_commit)?.unwrap_or(head));
    }
    Ok(head)
}

/// Serializes the git commands that add or remove worktrees. Each can fail on another's incomplete
/// entry.
pub(super) fn lock_worktrees(lanes: &LaneContext) -> Result<Option<Lock>> {
    let path = lanes.store.get_lock_path("worktrees", "add");
    Lock::acquire(
        &path,
        LockMode::Exclusive,
        config::READ_TIMEOUT,
        &lanes.context.cancellation,
    )
}

/// Creates the worktree. An existing one at `root` on `branch` is reused, so a crash can be
/// retried.
fn add_worktree(lanes: &LaneContext, root: &Path, branch: &str, start: &CommitId) -> Result<Repo> {
    let _worktrees_lock = lock_worktrees(lanes)?;
    if let Some(repo) = find_worktree_on_branch(lanes, root, branch)? {
        repo.finish_interrupted_checkout()?;
        return Ok(repo);
    }
    let error_message = lanes.repo.try_add_worktree(root, branch, start)?;
    find_worktree_on_branch(lanes, root, branch)?.ok_or_else(|| {
        Error::input(
            format!("could not create a worktree: {error_message}"),
            "move the conflicting directory or checkout (`git worktree list` shows where branches \
             are), then run the command again",
        )
    })
}

fn find_worktree_on_branch(lanes: &LaneContext, root: &Path, branch: &str) -> Result<Option<Repo>> {
    if let Some(repo) = Repo::discover_at(&lanes.context, root)?
        && repo.common_dir() == lanes.repo.common_dir()
        && repo.read_head()?.branch.as_deref() == Some(branch)
    {
        return Ok(Some(repo));
    }
    Ok(None)
}

pub(super) fn reject_setup_without_worktree() -> Error {
    Error::input(
        "`--setup` prepares a lane's own worktree, and this lane has none",
        "add `--worktree`",
    )
}

fn build_no_commit_error() -> Error {
    Error::input(
        "a worktree needs a commit to start from",
        "create one, for example with `git commit --allow-empty -m Start`",
    )
}

/// Copies the ignored files of `source` that `.worktreeinclude` matches. It overwrites nothing.
pub(super) fn copy_included_files(
    context: &Context,
    source: &Repo,
    destination: &Repo,
) -> Result<()> {
    let Some(patterns) = config::read_optional(&source.root().join(INCLUDE_FILE))? else {
        return Ok(());
    };
    // Git would not decode the original file.
    let directory = temp_dir::create(context)?;
    let pattern_file = temp_dir::write_file(&directory, "patterns", &patterns)?;
    for path in source.list_ignored_matching(&pattern_file)? {
        let source_path = source.to_absolute_path(&path);
        let destination_path = destination.to_absolute_path(&path);
        if destination_path.symlink_metadata().is_err() {
            copy_atomically(&source_path, &destination_path)
                .map_err(Error::io("copy", &source_path))?;
        }
    }
    Ok(())
}

fn copy_atomically(source: &Path, destination: &Path) -> io::Result<()> {
    let directory = destination
        .parent()
        .expect("the destination is inside a worktree");
    fs::create_dir_all(directory)?;
    if source.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(source)?, destination);
    }
    let temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    fs::copy(source, &temporary_file)?;
    temporary_file.persist(destination)?;
    Ok(())
}

/// Deletes `directory` recursively, if it exists.
pub(super) fn remove_directory(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::io("remove", directory)(error))
        }
        _ => Ok(()),
    }
}
