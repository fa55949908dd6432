//! Installs git's pre-push hook, which runs the guard for a push from any shell, editor or script.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::git::{PRE_PUSH_SCRIPT, Repo};
use crate::sys::files;
use crate::{Context, Error, Progress, Result, text};

const HOOK_NAME: &str = "pre-push";
const GUARD_COMMAND: &str = "twogate guard pre-push";

/// The result of [`install`] or [`uninstall`].
pub(super) struct HookUpdate {
    pub path: PathBuf,
    /// Whether a script was written or removed in any worktree.
    pub is_changed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HookState {
    /// A push runs the guard: through twogate's script, the user's own, a hook in git's
    /// configuration, or the pre-commit framework.
    Installed,
    /// Git runs no pre-push hook.
    Absent,
    /// The hook's path has a script that does not run the guard.
    Other,
}

/// The pre-push hook of one worktree.
struct Hook {
    path: PathBuf,
    state: HookState,
}

/// Returns the state of the hook in the current worktree.
pub(super) fn get_state(context: &Context) -> Result<HookState> {
    Ok(inspect_hook(&Repo::discover(context)?)?.state)
}

/// Returns the roots of the worktrees from which a push does not run the guard.
pub(super) fn list_unguarded_worktrees(context: &Context) -> Result<Vec<PathBuf>> {
    let mut roots = Vec::new();
    for worktree in Repo::discover(context)?.list_worktrees()? {
        if inspect_hook(&worktree)?.state != HookState::Installed {
            roots.push(worktree.root().to_owned());
        }
    }
    Ok(roots)
}

/// Installs the hook for every worktree. It never replaces another hook: that is an error in the
/// main worktree, and a warning in a linked one.
pub(super) fn install(context: &Context) -> Result<HookUpdate> {
    let repo = Repo::discover(context)?;
    // With a relative `core.hooksPath`, linked worktrees copy the main worktree's hooks.
    let main_worktree = repo.find_worktree(None)?.unwrap_or_else(|| repo.clone());
    let mut update = install_in_worktree(&main_worktree)?;
    for worktree in repo.list_worktrees()? {
        if worktree.root() != main_worktree.root() {
            update.is_changed |= install_in_linked_worktree(context, &worktree)?;
        }
    }
    Ok(update)
}

/// Returns whether `worktree` was unguarded before the call and is guarded after it.
fn install_in_linked_worktree(context: &Context, worktree: &Repo) -> Result<bool> {
    let was_installed = inspect_hook(worktree)?.state == HookState::Installed;
    worktree.copy_hooks_from_main_worktree()?;
    let hook = inspect_hook(worktree)?;
    // A file that git does not ignore would become part of a lane's change.
    if hook.state == HookState::Absent && !is_visible_to_git(worktree, &hook.path)? {
        install_in_worktree(worktree)?;
    } else if hook.state != HookState::Installed {
        context.report(Progress::Warning(format!(
            "a push from {} does not run the guard; add `{GUARD_COMMAND} \"$@\" || exit` to {}",
            worktree.root().display(),
            hook.path.display()
        )));
        return Ok(false);
    }
    Ok(!was_installed)
}

fn install_in_worktree(worktree: &Repo) -> Result<HookUpdate> {
    let Hook { path, state } = inspect_hook(worktree)?;
    match state {
        HookState::Installed => Ok(HookUpdate {
            path,
            is_changed: false,
        }),
        HookState::Absent => {
            write_script(&path)?;
            Ok(HookUpdate {
                path,
                is_changed: true,
            })
        }
        HookState::Other if is_generated_by_pre_commit(&path) => Err(Error::input(
            format!("{} belongs to the pre-commit framework", path.display()),
            "add the hook `twogate-guard` to .pre-commit-config.yaml, as docs/guard.md shows",
        )),
        HookState::Other => Err(Error::input(
            format!("{} is another hook, and was not modified", path.display()),
            format!(
                "add this line to it, before anything reads its input: `{GUARD_COMMAND} \"$@\" \
                 || exit`"
            ),
        )),
    }
}

fn write_script(path: &Path) -> Result<()> {
    let directory = path
        .parent()
        .expect("a hook's path is inside the hooks directory");
    fs::create_dir_all(directory).map_err(|error| {
        Error::input(
            format!(
                "could not create the hooks directory {}: {error}",
                directory.display()
            ),
            "find the setting that selects it: `git config --show-origin core.hooksPath`",
        )
    })?;
    files::write_atomic(path, PRE_PUSH_SCRIPT.as_bytes())?;
    fs::set_permissions(path, Permissions::from_mode(0o755)).map_err(Error::io("write", path))
}

/// Removes the hook, and its copies in other worktrees, if it is exactly what [`install`] wrote.
pub(super) fn uninstall(context: &Context) -> Result<HookUpdate> {
    let repo = Repo::discover(context)?;
    let mut update = HookUpdate {
        path: repo.find_hook_script(HOOK_NAME)?,
        is_changed: false,
    };
    for worktree in repo.list_worktrees()? {
        let path = worktree.find_hook_script(HOOK_NAME)?;
        // Deleting a tracked file in another worktree would alter the change there.
        let is_removable = worktree.root() == repo.root()
            || worktree.worktree_name().is_none()
            || !is_visible_to_git(&worktree, &path)?;
        if is_removable && read_text(&path) == PRE_PUSH_SCRIPT {
            fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            update.is_changed = true;
        }
    }
    Ok(update)
}

fn inspect_hook(repo: &Repo) -> Result<Hook> {
    let path = repo.find_hook_script(HOOK_NAME)?;
    let configured_commands = repo.list_configured_hooks(HOOK_NAME)?;
    if configured_commands
        .iter()
        .any(|command| is_guard_command(repo, command))
    {
        return Ok(Hook {
            path,
            state: HookState::Installed,
        });
    }
    let is_executable = repo
        .find_hooks_dir()?
        .join(HOOK_NAME)
        .metadata()
        .is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0);
    let state = if is_executable && is_guard_script(repo, &path) {
        HookState::Installed
    } else if path.symlink_metadata().is_err() || read_text(&path) == PRE_PUSH_SCRIPT {
        HookState::Absent
    } else {
        HookState::Other
    };
    Ok(Hook { path, state })
}

/// Whether the hook script at `path` runs the guard, itself or through the pre-commit framework.
fn is_guard_script(repo: &Repo, path: &Path) -> bool {
    if contains_uncommented(path, GUARD_COMMAND) {
        return true;
    }
    // pre-commit renames an existing hook to `.legacy`, and continues to run it.
    is_generated_by_pre_commit(path)
        && (contains_uncommented(
            &repo.root().join(".pre-commit-config.yaml"),
            "twogate-guard",
        ) || contains_uncommented(&path.with_extension("legacy"), GUARD_COMMAND))
}

/// Whether a configured hook's `command` is the guard, or names a script that runs it.
fn is_guard_command(repo: &Repo, command: &str) -> bool {
    let args = shlex::split(command).unwrap_or_default();
    let mut paths = args.iter().map(|arg| repo.root().join(arg));
    args.join(" ").contains(GUARD_COMMAND)
        || paths.any(|path| path.is_file() && contains_uncommented(&path, GUARD_COMMAND))
}

/// Whether `path` is inside `worktree` and not ignored.
fn is_visible_to_git(worktree: &Repo, path: &Path) -> Result<bool> {
    let Ok(relative_path) = path.strip_prefix(worktree.root()) else {
        return Ok(false);
    };
    Ok(!relative_path.starts_with("..") && !worktree.is_ignored(relative_path)?)
}

fn contains_uncommented(path: &Path, substring: &str) -> bool {
    read_text(path)
        .lines()
        .any(|line| line.contains(substring) && !line.trim_start().starts_with('#'))
}

fn is_generated_by_pre_commit(path: &Path) -> bool {
    read_text(path).contains("File generated by pre-commit")
}

/// Returns the empty string for a file that is missing or is not text, such as a compiled hook.
fn read_text(path: &Path) -> String {
    text::read_file(path).unwrap_or_default()
}
