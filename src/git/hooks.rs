//! Where a worktree's hooks come from, and how a linked worktree gets those that no checkout
//! creates.
//!
//! Git resolves a relative `core.hooksPath` in each worktree, and runs no hook if the directory is
//! missing.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::plumbing::{join_nul, split_nul};
use super::repo::Repo;
use crate::sys::files;
use crate::{Error, Result};

/// The hook that `twogate init --hooks` installs.
pub const PRE_PUSH_SCRIPT: &str = include_str!("pre-push.sh");

impl Repo {
    /// Returns the directory of the hooks, which `core.hooksPath` may change.
    pub fn find_hooks_dir(&self) -> Result<PathBuf> {
        let output = self
            .git(["rev-parse", "--git-path", "hooks"])
            .with_hooks()
            .run()?;
        let path = output.strip_suffix(b"\n").unwrap_or(&output);
        Ok(self.root.join(OsStr::from_bytes(path)))
    }

    /// The user's script for the hook `event`. It need not exist.
    ///
    /// husky generates wrappers in `.husky/_`, overwrites them on each install, and has them run
    /// the scripts in `.husky`.
    pub fn find_hook_script(&self, event: &str) -> Result<PathBuf> {
        let directory = self.find_hooks_dir()?;
        let hook = directory.join(event);
        let is_husky_wrapper = directory.ends_with("_")
            && hook.is_file()
            && fs::read_to_string(&hook).is_ok_and(|script| script.trim_end().ends_with("/h\""));
        Ok(if is_husky_wrapper {
            directory.with_file_name(event)
        } else {
            hook
        })
    }

    /// The commands of the enabled hooks that git's configuration defines for `event`. Empty if
    /// this version of git does not run such hooks.
    pub fn list_configured_hooks(&self, event: &str) -> Result<Vec<String>> {
        let query = ["config", "-z", "--show-scope", "--get-regexp", r"^hook\."];
        let output = self.git(query).run_query()?.unwrap_or_default();
        let fields: Vec<_> = split_nul(&output).map(String::from_utf8_lossy).collect();
        let mut commands = BTreeMap::new();
        let mut is_registered = BTreeMap::new();
        let mut is_enabled = BTreeMap::new();
        // twogate's own overrides have the scope `command`, and do not apply to the user's git
        // commands.
        for [_, setting] in fields
            .as_chunks::<2>()
            .0
            .iter()
            .filter(|[scope, _]| scope != "command")
        {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            match key.trim_start_matches("hook.").rsplit_once('.') {
                Some((name, "command")) => {
                    commands.insert(name, value);
                }
                // An empty value clears the hook's list of events.
                Some((name, "event")) if value == event || value.is_empty() => {
                    is_registered.insert(name, value == event);
                }
                Some((name, "enabled")) => {
                    let is_false =
                        ["", "0", "false", "no", "off"].contains(&value.to_lowercase().as_str());
                    is_enabled.insert(name, !is_false);
                }
                _ => {}
            }
        }
        commands.retain(|name, _| {
            is_registered.get(name) == Some(&true)
                && [*name, event]
                    .iter()
                    .all(|name| is_enabled.get(name) != Some(&false))
        });
        // `git hook list` was added together with configured hooks. 129 is git's exit code for a
        // usage error.
        if commands.is_empty()
            || self.git(["hook", "list", event]).output()?.status.code() == Some(129)
        {
            return Ok(Vec::new());
        }
        Ok(commands.into_values().map(str::to_owned).collect())
    }

    /// Copies the main worktree's ignored hooks and twogate's `pre-push` script to this linked
    /// worktree, if they are missing or older here. The copies are ignored, so they never enter a
    /// change.
    ///
    /// Any other untracked hook is not copied, because it may be the unreviewed work of a turn.
    pub fn copy_hooks_from_main_worktree(&self) -> Result<()> {
        if self.worktree_name().is_none() {
            return Ok(());
        }
        let directory = self.find_hooks_dir()?;
        let Some(relative_directory) = self.get_relative_path(&directory) else {
            return Ok(());
        };
        let Some(main) = self.find_worktree(None)? else {
            return Ok(());
        };
        let mut paths = Vec::new();
        if main.root.join(relative_directory).is_symlink() {
            paths.push(relative_directory.to_owned());
        } else {
            let ignored = main
                .git([
                    "--literal-pathspecs",
                    "ls-files",
                    "-z",
                    "--others",
                    "--ignored",
                    "--exclude-standard",
                ])
                .config("core.fsmonitor=false")
                .args([Path::new("--"), relative_directory])
                .run()?;
            paths.extend(split_nul(&ignored).map(|path| PathBuf::from(OsStr::from_bytes(path))));
        }
        let script = main.find_hook_script("pre-push")?;
        if fs::read(&script).is_ok_and(|content| content == PRE_PUSH_SCRIPT.as_bytes()) {
            paths.extend(main.get_relative_path(&script).map(Path::to_owned));
        }
        // An ignore file goes first, since it decides whether the other copies are ignored.
        paths.sort_by_key(|path| (!path.ends_with(".gitignore"), path.clone()));
        paths.dedup();
        paths.retain(|path| self.is_outdated_copy(&main.root.join(path), path));
        paths
            .iter()
            .try_for_each(|path| self.copy_as_ignored(&main.root.join(path), path))
    }

    /// `path` from the root, if it is inside this worktree and outside its git directory.
    fn get_relative_path<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let relative_path = path.strip_prefix(&self.root).ok()?;
        let is_inside = !relative_path.as_os_str().is_empty()
            && relative_path
                .iter()
                .all(|component| component != ".." && component != ".git");
        is_inside.then_some(relative_path)
    }

    fn is_outdated_copy(&self, source: &Path, path: &Path) -> bool {
        // A symbolic link in the worktree must not redirect the write.
        let mut parents = path
            .ancestors()
            .skip(1)
            .map(|parent| self.root.join(parent));
        if parents.any(|parent| parent.is_symlink() || parent.is_file()) {
            return false;
        }
        let get_mtime = |file: &Path| {
            file.symlink_metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
        };
        get_mtime(source) > get_mtime(&self.root.join(path))
    }

    /// Copies `source` to `path`, unless git would see the copy as a change.
    fn copy_as_ignored(&self, source: &Path, path: &Path) -> Result<()> {
        let target = self.root.join(path);
        let directory = target.parent().expect("`target` is inside the worktree");
        fs::create_dir_all(directory).map_err(Error::io("create", directory))?;
        let is_ignore_file = path.ends_with(".gitignore");
        if !self.is_ignored(path)? {
            let is_new = target.symlink_metadata().is_err() && !self.is_tracked(path)?;
            if !is_new || !(is_ignore_file || self.add_ignore_pattern(path)?) {
                return Ok(());
            }
        }
        let copy = || {
            if source.is_symlink() {
                let _ = fs::remove_file(&target);
                return std::os::unix::fs::symlink(source, &target);
            }
            let temporary_file = tempfile::NamedTempFile::new_in(directory)?;
            fs::copy(source, &temporary_file)?;
            temporary_file.persist(&target)?;
            Ok(())
        };
        copy().map_err(Error::io("copy", source))?;
        // An ignore file usually matches itself.
        if is_ignore_file && !self.is_ignored(path)? {
            append_pattern(&target, path)?;
        }
        Ok(())
    }

    /// Ignores `path` through the `.gitignore` beside it. Returns false if editing that would be a
    /// change.
    fn add_ignore_pattern(&self, path: &Path) -> Result<bool> {
        let ignore_path = path.with_file_name(".gitignore");
        let ignore_file = self.root.join(&ignore_path);
        if ignore_file.symlink_metadata().is_err() && !self.is_tracked(&ignore_path)? {
            append_pattern(&ignore_file, &ignore_path)?;
        } else if !self.is_ignored(&ignore_path)? {
            return Ok(false);
        }
        append_pattern(&ignore_file, path)?;
        Ok(true)
    }

    /// Whether git ignores `path`, which is relative to the root. A tracked file is never ignored.
    pub fn is_ignored(&self, path: &Path) -> Result<bool> {
        // The prefix keeps a leading colon from being read as pathspec magic.
        let input = join_nul([Path::new(".").join(path).as_os_str().as_bytes()]);
        let query = self
            .git(["check-ignore", "-z", "--stdin"])
            .config("core.fsmonitor=false");
        // Git fails for a path inside a submodule or behind a symbolic link, which it does not
        // ignore either.
        Ok(query.stdin(input).output()?.status.success())
    }

    fn is_tracked(&self, path: &Path) -> Result<bool> {
        let query = self
            .git(["--literal-pathspecs", "ls-files", "--"])
            .config("core.fsmonitor=false");
        Ok(!query.arg(path).run()?.is_empty())
    }
}

/// Adds a pattern for the file name of `path` to `ignore_file`, which need not exist.
fn append_pattern(ignore_file: &Path, path: &Path) -> Result<()> {
    let patterns = files::read_optional(ignore_file)?.unwrap_or_default();
    let name = path.file_name().unwrap_or_default().as_bytes();
    files::write_atomic(
        ignore_file,
        &[patterns.trim_ascii_end(), b"\n/", name, b"\n"].concat(),
    )
}
