//! What `prune` must retain: any content that may have no other copy.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::trash::get_trash_directory;
use crate::git::{Head, Repo};
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::locks::{LockOwner, get_writer_lock_path};
use crate::lane::output_files::list_disposable_outputs;
use crate::lane::tracking::merged::find_containing_commit;
use crate::lane::tracking::worktree_paths::find_registered_root;
use crate::model::{CommitId, Event, LaneCommand, ManagedWorktree, RepoPath, format_path_list};
use crate::store::LaneRecord;
use crate::sys::artifacts::is_cache;
use crate::{Error, Result};

/// The kernel timestamps files with a clock that it advances only every few milliseconds.
const FILE_CLOCK_LAG: SignedDuration = SignedDuration::from_millis(20);

/// Returns why a closed lane's worktree and branch must be retained. `tip` is the branch's commit.
pub(super) fn find_retention_reason(
    lanes: &LaneContext,
    record: &LaneRecord,
    managed: &ManagedWorktree,
    tip: Option<&CommitId>,
) -> Result<Option<String>> {
    for name in lanes.store.list_open_lanes()? {
        if let Some(other) = lanes.store.load(&name)?
            && other.lane.is_open()
            && (other.lane.location.worktree.as_ref() == Some(&managed.worktree)
                || other.lane.location.branch.as_ref() == Some(&managed.branch))
        {
            return Ok(Some(format!("lane {name} is open there")));
        }
    }
    let reason = match lanes.repo.find_worktree(Some(&managed.worktree))? {
        Some(worktree) => find_worktree_reason(lanes, record, managed, &worktree)?
            .map(|reason| format!("{} {reason}", worktree.root().display())),
        None => find_missing_worktree_reason(&lanes.repo, managed)?,
    };
    if reason.is_none()
        && let Some(tip) = tip
        && find_containing_commit(&lanes.repo, managed, tip)?.is_none()
    {
        return Ok(Some(format!("{} is not merged", managed.branch)));
    }
    Ok(reason)
}

fn find_missing_worktree_reason(repo: &Repo, managed: &ManagedWorktree) -> Result<Option<String>> {
    let Some(root) = find_registered_root(repo, &managed.worktree)? else {
        let other_root = repo.find_branch_worktree(&managed.branch)?;
        return Ok(other_root
            .map(|root| format!("{} is checked out in {}", managed.branch, root.display())));
    };
    if !root.exists() && get_trash_directory(&root).exists() {
        return Ok(None);
    }
    // The user may have moved it, or its disk may not be mounted.
    Ok(Some(format!(
        "{} is missing; if it was deleted, run `git worktree prune`",
        root.display()
    )))
}

/// Returns the reason to retain `worktree`, as the predicate of a sentence about its root.
fn find_worktree_reason(
    lanes: &LaneContext,
    record: &LaneRecord,
    managed: &ManagedWorktree,
    worktree: &Repo,
) -> Result<Option<String>> {
    let head = worktree.read_head()?;
    let root = worktree.root();
    let reason = if head.branch.as_ref() != Some(&managed.branch) {
        format!("is not on {}", managed.branch)
    } else if worktree.git_dir().join("locked").exists() {
        "is locked".to_owned()
    } else if worktree.has_inactive_submodule() {
        "has submodules, whose commits may have no other copy".to_owned()
    } else if root == lanes.repo.root() || lanes.context.cwd.starts_with(root) {
        "is the current directory".to_owned()
    } else if let Some(owner) =
        LockOwner::read(&get_writer_lock_path(lanes, Some(&managed.worktree)))?
    {
        format!(
            "may still be in use: see `{}`",
            LaneCommand::Recover.format(&owner.lane)
        )
    } else {
        return find_unique_content_reason(lanes, record, worktree, &head);
    };
    Ok(Some(reason))
}

fn find_unique_content_reason(
    lanes: &LaneContext,
    record: &LaneRecord,
    worktree: &Repo,
    head: &Head,
) -> Result<Option<String>> {
    let snapshot = match worktree.take_snapshot(&BTreeSet::new())? {
        Ok(snapshot) => snapshot,
        Err(unhashable) => return Ok(Some(format!("may contain uncommitted work: {unhashable}"))),
    };
    if worktree.has_staged_changes()? || snapshot.tree != head.tree {
        return Ok(Some("has uncommitted work".to_owned()));
    }
    let outputs = list_disposable_outputs(worktree);
    let mut foreign_paths = snapshot.excluded_paths;
    foreign_paths.retain(|path| !snapshot.secret_files.contains(path) && !outputs.contains(path));
    if !foreign_paths.is_empty() {
        let path_list = format_path_list(&foreign_paths);
        return Ok(Some(format!("has uncommitted work: {path_list}")));
    }
    let scan = worktree.scan_worktree()?;
    let candidates = [&scan.list_nested_repositories(), scan.list_ignored()].concat();
    let candidates = candidates
        .iter()
        .map(|path| to_normalized_path(worktree, path))
        .collect();
    if let Some(nested_root) = worktree.find_unpushed_repository(candidates)? {
        let path = to_repo_path(worktree, &nested_root);
        return Ok(Some(format!(
            "contains the repository {path}, which has unpushed or uncommitted work"
        )));
    }
    let mut unique_files = list_unique_ignored_files(lanes, record, worktree)?;
    unique_files.retain(|path| !outputs.contains(path));
    if unique_files.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "has ignored files of its own: {}; to delete them, run `git worktree remove {}`",
        format_path_list(&unique_files),
        quote_for_shell(&worktree.root().to_string_lossy())
    )))
}

/// Returns the ignored files that are not caches, that the setup did not write, and of which the
/// main worktree has no copy.
fn list_unique_ignored_files(
    lanes: &LaneContext,
    record: &LaneRecord,
    worktree: &Repo,
) -> Result<Vec<RepoPath>> {
    let setup_period = find_setup_period(record);
    let main_worktree = lanes.repo.find_worktree(None)?;
    let mut pending_paths = list_ignored_roots(worktree)?;
    let mut unique_files = Vec::new();
    while let Some(path) = pending_paths.pop() {
        let metadata = path.symlink_metadata().map_err(Error::io("read", &path))?;
        if is_cache(&path) {
            continue;
        }
        if metadata.is_dir() {
            for entry in fs::read_dir(&path).map_err(Error::io("list", &path))? {
                pending_paths.push(entry.map_err(Error::io("list", &path))?.path());
            }
            continue;
        }
        let is_from_setup = setup_period
            .as_ref()
            .is_some_and(|period| was_changed_during(&metadata, period));
        if is_from_setup || !(metadata.is_file() || metadata.is_symlink()) {
            continue;
        }
        let repo_path = to_repo_path(worktree, &path);
        let main_path = main_worktree
            .as_ref()
            .map(|main| main.to_absolute_path(&repo_path));
        if !main_path.is_some_and(|main_path| has_same_content(&path, &metadata, &main_path)) {
            unique_files.push(repo_path);
        }
    }
    unique_files.sort();
    Ok(unique_files)
}

/// Returns the ignored paths that are not inside an ignored directory. Git also lists the entries
/// of a directory that its own `.gitignore` hides, such as `.venv` or `.pytest_cache`.
fn list_ignored_roots(worktree: &Repo) -> Result<Vec<PathBuf>> {
    let paths: BTreeSet<_> = worktree
        .list_ignored()?
        .iter()
        .map(|path| to_normalized_path(worktree, path))
        .collect();
    let is_root = |path: &&PathBuf| {
        let mut parents = path.ancestors().skip(1);
        !parents.any(|parent| paths.contains(parent))
    };
    Ok(paths.iter().filter(is_root).cloned().collect())
}

/// Returns the range of file timestamps that the last setup of the lane's worktree can have
/// written.
fn find_setup_period(record: &LaneRecord) -> Option<RangeInclusive<Timestamp>> {
    let start = record
        .entries
        .iter()
        .rfind(|entry| matches!(entry.event, Event::WorktreeCreated(_)))?;
    let end = record
        .entries
        .iter()
        .rfind(|entry| entry.event == Event::WorktreeReady)?;
    Some(start.timestamp - FILE_CLOCK_LAG..=end.timestamp)
}

fn was_changed_during(metadata: &Metadata, period: &RangeInclusive<Timestamp>) -> bool {
    let nanoseconds = i32::try_from(metadata.ctime_nsec()).unwrap_or_default();
    Timestamp::new(metadata.ctime(), nanoseconds)
        .is_ok_and(|change_time| period.contains(&change_time))
}

/// Whether `other_path` has the content or link target of `path`, whose metadata is `metadata`.
fn has_same_content(path: &Path, metadata: &Metadata, other_path: &Path) -> bool {
    let read_content = |path: &Path| {
        let target = fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes());
        target.or_else(|_| fs::read(path)).ok()
    };
    other_path
        .symlink_metadata()
        .is_ok_and(|other| other.len() == metadata.len())
        && read_content(other_path).is_some_and(|content| Some(content) == read_content(path))
}

/// Returns the absolute path without a trailing slash, with which `lstat` would follow a link.
fn to_normalized_path(worktree: &Repo, path: &RepoPath) -> PathBuf {
    worktree.to_absolute_path(path).components().collect()
}

fn to_repo_path(worktree: &Repo, path: &Path) -> RepoPath {
    RepoPath::new(
        path.strip_prefix(worktree.root())
            .unwrap_or(path)
            .as_os_str()
            .as_bytes(),
    )
}
