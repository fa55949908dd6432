//! Finds the files outside version control that look like credentials.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::find_main_worktree;
use crate::git::{GitProgram, find_checkout_source, list_submodule_dirs};
use crate::secret::{has_secret_content, has_secret_name};
use crate::sys::artifacts::is_cache;
use crate::sys::program::find_common_dir;
use crate::{Context, Result};

/// The search is breadth-first, so these limits cut off only the depths of large data directories.
const MAX_LISTED_ENTRIES: usize = 200_000;
const MAX_READ_FILES: usize = 500;

/// Compiled and media files, which are not read.
const BINARY_EXTENSIONS: &[&str] = &[
    "a", "class", "d", "dylib", "gif", "gz", "jar", "jpg", "ko", "map", "o", "obj", "png", "pyc",
    "so", "wasm", "zip",
];

/// The logins of the user's tools, relative to the home directory.
const LOGIN_PATHS: [&str; 8] = [
    ".aws/credentials",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".git-credentials",
    ".netrc",
    ".ssh",
];

/// Lists the paths under `root` that git does not track. Outside a repository that is `root`
/// itself.
pub(super) fn list_unversioned(git: &GitProgram, root: &Path) -> Result<Vec<PathBuf>> {
    if find_common_dir(root).is_some() {
        git.list_unversioned(root)
    } else {
        Ok(vec![root.join("")])
    }
}

/// Finds the secret files among `unversioned`, in the submodules of `root`, and in its main
/// worktree.
pub(super) fn find_secret_files(
    git: &GitProgram,
    root: &Path,
    unversioned: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let mut secret_files = search_entries(unversioned);
    // A private checkout has none of the secret files of the worktree that it was created from.
    let source_directories = find_checkout_source(root).map_or_default(|source| {
        let mut directories = list_submodule_dirs(&source);
        directories.push(source);
        directories
    });
    let is_checked_out = |directory: &PathBuf| find_common_dir(directory).is_some();
    for directory in list_submodule_dirs(root)
        .into_iter()
        .chain(find_main_worktree(root))
        .chain(source_directories)
        .filter(is_checked_out)
    {
        secret_files.extend(search_entries(&git.list_unversioned(&directory)?));
    }
    secret_files.sort();
    secret_files.dedup();
    Ok(secret_files)
}

/// Lists the login files in the home directory that exist.
pub(super) fn list_login_files(context: &Context) -> Vec<PathBuf> {
    let join = |variable, name| Some(context.cwd.join(context.env.get(variable)?).join(name));
    let in_home = LOGIN_PATHS.map(|name| join("HOME", name));
    let relocated = [
        join("CODEX_HOME", "auth.json"),
        join("CLAUDE_CONFIG_DIR", ".credentials.json"),
    ];
    in_home
        .into_iter()
        .chain(relocated)
        .filter_map(|path| path?.canonicalize().ok())
        .collect()
}

/// `entries` are files, and directories that end in `/`.
fn search_entries(entries: &[PathBuf]) -> Vec<PathBuf> {
    let mut search = Search::default();
    for path in entries {
        search.visit_path(path.clone(), path.as_os_str().as_bytes().ends_with(b"/"));
    }
    while let Some(directory) = search.directories.pop_front()
        && search.entry_count < MAX_LISTED_ENTRIES
    {
        // The suffixes of caches have no trailing slash.
        let directory = directory.components().as_path();
        if directory.ends_with(".git") || is_cache(directory) {
            continue;
        }
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            search.visit_path(
                entry.path(),
                entry.file_type().is_ok_and(|file_type| file_type.is_dir()),
            );
        }
    }
    let mut candidates = search.candidates;
    if candidates.len() > MAX_READ_FILES {
        candidates.select_nth_unstable(MAX_READ_FILES);
        candidates.truncate(MAX_READ_FILES);
    }
    let by_content = candidates
        .into_iter()
        .map(|candidate| candidate.path)
        .filter(|path| has_secret_content(path));
    search.secret_files.into_iter().chain(by_content).collect()
}

/// A file that is classified by its content. The order of the fields is the order of priority.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    depth: usize,
    index: usize,
    path: PathBuf,
}

#[derive(Default)]
struct Search {
    directories: VecDeque<PathBuf>,
    secret_files: Vec<PathBuf>,
    candidates: Vec<Candidate>,
    entry_count: usize,
}

impl Search {
    fn visit_path(&mut self, path: PathBuf, is_directory: bool) {
        self.entry_count += 1;
        if is_directory {
            self.directories.push_back(path);
            return;
        }
        let bytes = path.as_os_str().as_bytes();
        let name = bytes
            .rsplit(|&byte| byte == b'/')
            .next()
            .unwrap_or_default();
        let extension = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        if BINARY_EXTENSIONS
            .iter()
            .any(|binary| binary.as_bytes() == extension)
        {
            return;
        }
        if !has_secret_name(name) {
            let depth = bytes.split(|&byte| byte == b'/').count();
            self.candidates.push(Candidate {
                depth,
                index: self.entry_count,
                path,
            });
        } else if path.exists() && !path.is_dir() {
            self.secret_files.push(path);
        }
    }
}
