//! Recreates the deleted worktree of a lane, with its change.
//!
//! The files are written to a sibling directory, which is then renamed. Until the journal records
//! the end, the lane is parked, so a killed recovery never appears as a change that deletes files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::checkpoint::{CheckpointStore, Origin};
use crate::git::{IndexUpdate, Repo};
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::journal_queries::{find_last_checkpoint, find_latest_tree};
use crate::lane::tracking::worktree_paths::{
    find_registered_root, get_main_worktree, get_recovery_path,
};
use crate::lane::worktree::{
    clone_submodules, copy_included_files, lock_worktrees, remove_directory,
};
use crate::model::{Event, Lane, LaneCommand, LaneLocation, Work};
use crate::store::LaneRecord;
use crate::sys::files;
use crate::{Error, Result, text};

/// Recreates the worktree of the lane in `record`. The caller holds its locks.
pub(super) fn recover_worktree(
    lanes: &LaneContext,
    record: &LaneRecord,
    work: &Work,
) -> Result<()> {
    let lane = &record.lane;
    let root = get_recovery_path(&lanes.repo, lane)?;
    let _worktrees_lock = lock_worktrees(lanes)?;
    let list_names = || {
        fs::read_dir(&root)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name())
    };
    let has_files = list_names().any(|name| name != ".git");
    if has_files && !(work.is_recovering && root.join(".git").is_file()) {
        return Err(Error::input(
            format!(
                "{} contains files, and is not the worktree of `{}`",
                root.display(),
                lane.name
            ),
            format!(
                "move it elsewhere, then run `{}`",
                LaneCommand::Recover.format(&lane.name)
            ),
        ));
    }
    let registered_name = find_registration(lanes, lane, &root)?;
    if registered_name
        .as_ref()
        .is_some_and(|name| lanes.repo.get_admin_directory(name).join("locked").exists())
        && !work.is_recovering
    {
        return Err(Error::input(
            format!(
                "the worktree of `{}` is locked, so it may be on a disk that is not mounted",
                lane.name
            ),
            format!(
                "mount it, or run `git worktree unlock {}`",
                quote_for_shell(&root.to_string_lossy())
            ),
        ));
    }
    lanes.append(&lane.name, [Event::RecoveryStarted])?;
    // Git's entry has the index, the reflog and the submodules' commits, so one that still exists
    // is reused.
    let worktree_name = match registered_name {
        Some(name) => name,
        None => register_worktree(lanes, lane, work, &root)?,
    };
    if !has_files {
        write_worktree(lanes, record, work, &worktree_name, &root)?;
    }
    let repo = lanes
        .repo
        .find_worktree(Some(&worktree_name))?
        .ok_or_else(|| {
            Error::state(
                format!("git does not recognize {} as a worktree", root.display()),
                "run `git worktree repair` there",
            )
        })?;
    let main_worktree = get_main_worktree(&lanes.repo)?;
    clone_submodules(lanes, &main_worktree, &repo)?;
    copy_included_files(&lanes.context, &main_worktree, &repo)?;
    let location = LaneLocation {
        worktree: Some(worktree_name),
        branch: repo.read_head()?.branch,
    };
    lanes.append(&lane.name, [Event::RecoveryFinished { location }])?;
    lanes.note(format!(
        "restored {}, without its dependencies and build output",
        root.display()
    ));
    if let Some(setup) = lane
        .managed_worktree
        .as_ref()
        .and_then(|managed| managed.setup.as_ref())
    {
        lanes.note(format!(
            "its setup command was `{}`; run it there again",
            text::collapse_whitespace(setup)
        ));
    }
    Ok(())
}

/// Returns git's name for the worktree at `root`, or for the lane's missing one, if git still has
/// an entry.
fn find_registration(lanes: &LaneContext, lane: &Lane, root: &Path) -> Result<Option<String>> {
    let existing = Repo::discover_at(&lanes.context, root)?
        .filter(|repo| repo.common_dir() == lanes.repo.common_dir());
    if let Some(repo) =
        existing.filter(|repo| Some(repo.root()) == root.canonicalize().ok().as_deref())
    {
        return Ok(repo.worktree_name().map(str::to_owned));
    }
    let entries = fs::read_dir(lanes.repo.common_dir().join("worktrees"))
        .into_iter()
        .flatten()
        .flatten();
    for name in entries.filter_map(|entry| entry.file_name().into_string().ok()) {
        let Some(path) = find_registered_root(&lanes.repo, &name)? else {
            continue;
        };
        if path == root || (lane.location.worktree.as_ref() == Some(&name) && !path.exists()) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// Registers an empty worktree at `root` on the lane's branch, and returns git's name for it.
fn register_worktree(lanes: &LaneContext, lane: &Lane, work: &Work, root: &Path) -> Result<String> {
    let branch = lane
        .location
        .branch
        .clone()
        .unwrap_or_else(|| format!("twogate/{}", lane.name));
    let start = if lanes.repo.find_branch_tip(&branch)?.is_some() {
        None
    } else {
        work.base.commit.as_ref()
    };
    lanes.repo.register_worktree(root, &branch, start)?;
    find_registration(lanes, lane, root)?.ok_or_else(|| {
        Error::state(
            format!("git did not register a worktree at {}", root.display()),
            "see `git worktree list`",
        )
    })
}

/// Writes HEAD with the lane's change, and the untracked and ignored files of its last checkpoint,
/// to `root`.
fn write_worktree(
    lanes: &LaneContext,
    record: &LaneRecord,
    work: &Work,
    worktree_name: &str,
    root: &Path,
) -> Result<()> {
    let admin_directory = lanes.repo.get_admin_directory(worktree_name);
    let head_tree = lanes
        .repo
        .resolve_worktree_head(worktree_name)?
        .unwrap_or_else(|| work.base.tree.clone());
    let change = lanes.repo.diff_trees(
        &work.base.tree,
        find_latest_tree(record).unwrap_or(&work.tree),
    )?;
    let update: IndexUpdate = change
        .0
        .into_iter()
        .map(|(path, delta)| (path, delta.new))
        .collect();
    let tree = lanes.repo.update_tree(&head_tree, &update)?;
    // A checkout reads Git LFS objects only from the real store.
    lanes.repo.publish_objects(&tree)?;

    let temporary_root = root.with_file_name(format!(
        ".{}.recovering",
        root.file_name().unwrap_or_default().display()
    ));
    remove_directory(&temporary_root)?;
    let link = [b"gitdir: ", admin_directory.as_os_str().as_bytes(), b"\n"].concat();
    let created = fs::create_dir_all(&temporary_root)
        .and_then(|()| fs::write(temporary_root.join(".git"), link));
    created.map_err(Error::io("create", &temporary_root))?;
    lanes
        .repo
        .export_tree(&tree, &admin_directory, &temporary_root)?;
    match find_last_checkpoint(record)
        .map(|id| CheckpointStore::new(&lanes.repo).load(id, &record.lane.name))
    {
        Some(Ok(checkpoint)) => checkpoint.write_missing_files(&temporary_root, |entry| {
            entry.origin == Origin::Ignored || entry.path.is_within(&work.excluded_paths)
        })?,
        Some(Err(error)) => lanes.warn(format!(
            "untracked and ignored files are not restored: {error}"
        )),
        None => {}
    }
    let back_link = [root.join(".git").as_os_str().as_bytes(), b"\n"].concat();
    files::write_atomic(&admin_directory.join("gitdir"), &back_link)?;
    // A rename replaces only an empty directory.
    let _ = fs::remove_file(root.join(".git"));
    fs::rename(&temporary_root, root).map_err(Error::io("move", &temporary_root))
}
