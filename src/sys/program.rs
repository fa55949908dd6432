//! Resolves every program that twogate starts outside a sandbox, and the environment that it starts
//! in.
//!
//! A turn can write its worktree and `CL_WRITABLE_ROOTS`. A search path entry that leads there, or
//! that is relative, would let the turn choose the program, or a library that the program loads.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Context, Env};

/// Variables that list directories or files from which programs and libraries are loaded.
const SEARCH_PATH_VARIABLES: &[&str] = &[
    "PATH",
    "DYLD_FRAMEWORK_PATH",
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PERL5LIB",
    "PYTHONPATH",
    "RUBYLIB",
];

/// Variables whose value is a command line, or names code to load.
const COMMAND_VARIABLES: &[&str] = &[
    "BASH_ENV",
    "BUN_OPTIONS",
    "DYLD_INSERT_LIBRARIES",
    "ENV",
    "GIT_ASKPASS",
    "GIT_EXEC_PATH",
    "GIT_PROXY_COMMAND",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "LD_AUDIT",
    "LD_PRELOAD",
    "NODE_OPTIONS",
    "PYTHONHOME",
    "RUBYOPT",
    "SHELL",
    "SSH_ASKPASS",
    "ZDOTDIR",
];

/// The limit on a chain of symbolic links, as in Linux.
const MAX_SYMLINK_DEPTH: usize = 40;

/// Distinguishes the paths that a turn can write from those that it cannot.
pub struct ProgramResolver<'a> {
    context: &'a Context,
    /// The common git directory of the repository that the operation runs in.
    common_dir: Option<PathBuf>,
    writable_roots: Vec<PathBuf>,
    trusted_paths: Vec<PathBuf>,
}

impl<'a> ProgramResolver<'a> {
    /// Reads only the file system, because git is one of the programs to resolve.
    pub fn new(context: &'a Context) -> Self {
        let start_directory = context
            .cwd
            .join(context.env.get("CL_REPO").unwrap_or_default());
        let common_dir = start_directory.ancestors().find_map(find_common_dir);
        let mut writable_roots = list_paths(context, "CL_WRITABLE_ROOTS");
        // A root that contains the repository is refused before any turn starts.
        writable_roots.retain(|root| {
            !common_dir
                .as_ref()
                .is_some_and(|git_dir| git_dir.starts_with(root))
        });
        Self {
            context,
            common_dir,
            writable_roots,
            trusted_paths: list_paths(context, "CL_TRUSTED_PATHS"),
        }
    }

    /// Returns the first program called `name` on `PATH` that no turn can have written.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.list_candidates(name)
            .find(|program| !self.is_untrusted(program))
    }

    /// If `PATH` has `name` only where a turn can write, returns a hint that explains this and
    /// names the setting.
    pub fn explain_skipped_program(&self, name: &str) -> Option<String> {
        let skipped = self.list_candidates(name).next()?;
        Some(format!(
            "{} is not used, because a turn can write there; install {name} outside the \
             repository, or list the directory that it is installed in in CL_TRUSTED_PATHS",
            skipped.display()
        ))
    }

    /// Returns the entries of `PATH` that [`Self::build_env`] removes.
    pub fn list_untrusted_path_entries(&self) -> Vec<PathBuf> {
        let entries = self
            .context
            .env
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths);
        entries.filter(|entry| self.is_untrusted(entry)).collect()
    }

    /// Returns the context's environment, without the entries and variables that load code from
    /// where a turn can write.
    pub fn build_env(&self) -> Env {
        let mut env = self.context.env.clone();
        for name in SEARCH_PATH_VARIABLES {
            let Some(value) = self.context.env.get(name) else {
                continue;
            };
            let entries = std::env::split_paths(value).filter(|entry| !self.is_untrusted(entry));
            let trusted =
                std::env::join_paths(entries).expect("a split entry contains no separator");
            if trusted.is_empty() {
                // An empty list means the current directory.
                env = env.without(|variable, _| variable == *name);
            } else if trusted != value {
                env = env.with(name, trusted);
            }
        }
        for name in COMMAND_VARIABLES {
            if self
                .context
                .env
                .get(name)
                .is_some_and(|value| self.contains_untrusted_path(value))
            {
                env = env.without(|variable, _| variable == *name);
            }
        }
        env
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one search of PATH")]
    fn list_candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let search_path: Option<OsString> = self.context.env.get("PATH").map(OsStr::to_owned);
        which::which_in_all(name.to_owned(), search_path, self.context.cwd.clone())
            .into_iter()
            .flatten()
    }

    fn contains_untrusted_path(&self, command: &OsStr) -> bool {
        let tokens = command.as_bytes().split(|byte| b" \t=:\"'".contains(byte));
        // Node.js takes `--import file:///path`, and the loader separates `LD_PRELOAD` with colons.
        tokens
            .filter(|token| token.contains(&b'/'))
            .any(|token| self.is_untrusted(OsStr::from_bytes(token).as_ref()))
    }

    /// Whether a turn can replace what `path` resolves to, at any link of the chain.
    pub fn is_untrusted(&self, path: &Path) -> bool {
        if path.is_relative() {
            return true;
        }
        let mut link = path.to_owned();
        for _ in 0..MAX_SYMLINK_DEPTH {
            // In `REPO/../tools`, the worktree is only passed through.
            if let Some(prefix) = link.ancestors().find(|ancestor| ancestor.ends_with("..")) {
                let mut shortened = resolve_existing(prefix);
                shortened.extend(link.strip_prefix(prefix).expect("`prefix` is an ancestor"));
                link = shortened;
            }
            let directory = resolve_existing(link.parent().unwrap_or(&link));
            let resolved = directory.join(link.file_name().unwrap_or_default());
            if self.is_writable(&link) || (resolved != link && self.is_writable(&resolved)) {
                return true;
            }
            match resolved.read_link() {
                Ok(target) => link = directory.join(target),
                Err(_) => return false,
            }
        }
        true
    }

    fn is_writable(&self, path: &Path) -> bool {
        // Package managers such as Homebrew and nvm are installed in git repositories, so not every
        // worktree counts.
        let is_used_by_turns = |git_dir: PathBuf| {
            Some(&git_dir) == self.common_dir.as_ref() || git_dir.join("twogate").exists()
        };
        let is_inside = self
            .writable_roots
            .iter()
            .any(|root| path.starts_with(root))
            || path
                .ancestors()
                .filter_map(find_common_dir)
                .any(is_used_by_turns);
        // `path` itself may be a link, which is classified by its location and then by its target.
        let resolve_location = || {
            resolve_existing(path.parent().unwrap_or(path))
                .join(path.file_name().unwrap_or_default())
        };
        is_inside
            && !self
                .trusted_paths
                .iter()
                .any(|trusted| resolve_location().starts_with(trusted))
    }
}

/// Returns the colon-separated paths in `variable`, made absolute and canonical.
pub fn list_paths(context: &Context, variable: &str) -> Vec<PathBuf> {
    let paths = context
        .get_setting(variable)
        .into_iter()
        .flat_map(std::env::split_paths);
    let paths = paths.filter(|path| !path.as_os_str().is_empty());
    paths
        .map(|path| resolve_existing(&context.cwd.join(path)))
        .collect()
}

/// Returns `path` with the symbolic links resolved in the part of it that exists.
pub fn resolve_existing(path: &Path) -> PathBuf {
    let resolve = |ancestor: &Path| {
        let mut resolved = ancestor.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(ancestor).ok()?);
        Some(resolved)
    };
    path.ancestors()
        .find_map(resolve)
        .unwrap_or_else(|| path.to_owned())
}

/// Returns the common git directory, if `directory` is the root of a worktree. See
/// `gitrepository-layout(5)`.
pub fn find_common_dir(directory: &Path) -> Option<PathBuf> {
    let read_path = |file: PathBuf, prefix: &[u8]| {
        let content = std::fs::read(file).ok()?;
        Some(PathBuf::from(OsStr::from_bytes(
            content.strip_prefix(prefix)?.trim_ascii_end(),
        )))
    };
    let mut git_dir = directory.join(".git");
    if git_dir.metadata().ok()?.is_file() {
        git_dir = directory.join(read_path(git_dir, b"gitdir: ")?);
        git_dir = git_dir.join(read_path(git_dir.join("commondir"), b"").unwrap_or_default());
    }
    git_dir.canonicalize().ok()
}
