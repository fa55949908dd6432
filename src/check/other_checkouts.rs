//! Keeps a check from resolving code in another worktree of the repository, as an editable install
//! does.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::command::CheckRun;
use crate::Result;
use crate::git::Repo;
use crate::sandbox::SandboxPolicy;
use crate::secret::{Redactor, has_secret_name};
use crate::sys::artifacts::is_cache;
use crate::sys::program::resolve_existing;

/// Variables from which an interpreter imports modules.
const IMPORT_PATH_VARIABLES: [&str; 5] = [
    "CLASSPATH",
    "NODE_PATH",
    "PERL5LIB",
    "PYTHONPATH",
    "RUBYLIB",
];

pub(super) const SETUP_HINT: &str = "give the worktree its own environment with \
    `twogate run LANE --setup COMMAND`, such as `--setup 'uv sync'`, and have the check use it";

/// Ignored paths that a test suite commonly needs, and that a new worktree lacks.
const LOCAL_PATHS: [&str; 4] = [".env", ".venv", "node_modules", "vendor"];

#[derive(Default)]
pub(super) struct OtherCheckouts {
    roots: Vec<PathBuf>,
    /// Those of [`LOCAL_PATHS`] that the main worktree has and this one lacks.
    missing_paths: Vec<&'static str>,
    /// The content of `roots`, except git directories, installed dependencies, and the targets of
    /// this worktree's links.
    pub masked_paths: Vec<PathBuf>,
    /// A setting of the check's environment that leads into `masked_paths`.
    pub import: Option<Import>,
}

pub(super) struct Import {
    pub cause: String,
    /// A masked file, by which to tell whether the sandbox masks anything.
    pub example_file: PathBuf,
}

impl OtherCheckouts {
    pub fn find(repo: &Repo, policy: &SandboxPolicy) -> Result<Self> {
        let mut checkouts = Self {
            roots: repo.list_worktree_roots(),
            ..Self::default()
        };
        // A worktree inside this one is part of what a test runner walks, and a mask would fail it.
        checkouts
            .roots
            .retain(|root| !root.starts_with(&policy.root));
        if checkouts.roots.is_empty() {
            return Ok(checkouts);
        }
        if let Some(main) = checkouts
            .roots
            .iter()
            .find(|root| repo.common_dir().starts_with(root))
        {
            let is_missing =
                |name: &&str| main.join(name).exists() && !policy.root.join(name).exists();
            checkouts.missing_paths = LOCAL_PATHS.into_iter().filter(is_missing).collect();
        }
        let accessible = list_accessible_paths(repo, policy)?;
        for root in checkouts.roots.clone() {
            if repo.common_dir().starts_with(&root)
                || accessible.iter().any(|path| path.starts_with(&root))
            {
                checkouts.mask_children(&root, &policy.root, &accessible);
            } else if !policy.is_writable(&root) {
                checkouts.masked_paths.push(root);
            }
        }
        checkouts.import = checkouts.find_masked_import(policy);
        Ok(checkouts)
    }

    fn find_masked_import(&self, policy: &SandboxPolicy) -> Option<Import> {
        list_import_paths(policy)
            .into_iter()
            .find_map(|(source, path)| {
                let is_in_checkout = self.roots.iter().any(|root| path.starts_with(root))
                    && !path.starts_with(&policy.root);
                if !is_in_checkout {
                    return None;
                }
                let example = self
                    .masked_paths
                    .iter()
                    .filter(|masked| masked.starts_with(&path) || path.starts_with(masked))
                    .flat_map(WalkDir::new)
                    .flatten()
                    .find(|entry| entry.file_type().is_file())?;
                Some(Import {
                    cause: format!("{source} leads to {}, in another checkout", path.display()),
                    example_file: example.into_path(),
                })
            })
    }

    /// Returns a hint if `run` may have failed because it needs a file of another checkout.
    pub fn explain_failure(&self, run: &CheckRun, redactor: &Redactor) -> Option<String> {
        if run.passed {
            return None;
        }
        let redact = |text: &str| redactor.redact_for_publication(text);
        let mut roots = self
            .roots
            .iter()
            .map(|root| redact(&format!("{}/", root.display())));
        let cause = if let Some(import) = &self.import {
            redact(&import.cause)
        } else if let Some(root) = roots.find(|root| run.output_tail.contains(root)) {
            format!("the check reads {root}, another checkout")
        } else if self.missing_paths.is_empty() {
            return None;
        } else {
            return Some(format!(
                "this worktree lacks {} of the main one; if the check needs that, copy it or \
                 install it here, and use `.worktreeinclude` or `--setup COMMAND` for later \
                 lanes",
                self.missing_paths.join(", ")
            ));
        };
        Some(format!("{cause}, which checks cannot read; {SETUP_HINT}"))
    }

    fn mask_children(&mut self, directory: &Path, worktree_root: &Path, accessible: &[PathBuf]) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_shared = entry.file_name() == ".git"
                || has_secret_name(entry.file_name().as_encoded_bytes())
                || is_cache(&path);
            // Tools look for their configuration in each directory above the worktree.
            let is_inherited_file = worktree_root.starts_with(directory) && !path.is_dir();
            if is_shared
                || is_inherited_file
                || path.is_symlink()
                || accessible.iter().any(|accessible| {
                    path.starts_with(accessible) && !worktree_root.starts_with(accessible)
                })
                || path == worktree_root
            {
                continue;
            }
            if accessible
                .iter()
                .any(|accessible| accessible.starts_with(&path))
            {
                self.mask_children(&path, worktree_root, accessible);
            } else {
                self.masked_paths.push(path);
            }
        }
    }
}

/// Returns the paths that must not be masked even if they are inside another checkout.
fn list_accessible_paths(repo: &Repo, policy: &SandboxPolicy) -> Result<Vec<PathBuf>> {
    let mut paths = vec![policy.root.clone(), repo.common_dir().to_owned()];
    paths.extend(policy.writable_roots.iter().cloned());
    let program_dirs = list_search_path(policy, "PATH");
    let dependency_dirs = program_dirs
        .iter()
        .filter_map(|entry| entry.ancestors().find(|path| is_cache(path)));
    paths.extend(dependency_dirs.map(Path::to_owned));
    let scan = repo.scan_worktree()?;
    let links = scan
        .list_ignored()
        .iter()
        .map(|path| repo.to_absolute_path(path))
        .filter(|path| path.is_symlink());
    paths.extend(links.filter_map(|link| link.canonicalize().ok()));
    Ok(paths)
}

/// Lists each directory from which a check's interpreters import, after the setting that names it.
pub(super) fn list_import_paths(policy: &SandboxPolicy) -> Vec<(String, PathBuf)> {
    let mut paths = Vec::new();
    for name in IMPORT_PATH_VARIABLES {
        paths.extend(
            list_search_path(policy, name)
                .into_iter()
                .map(|path| (name.to_owned(), path)),
        );
    }
    let program_dirs = list_search_path(policy, "PATH");
    let environments = program_dirs
        .iter()
        .filter_map(|entry| entry.parent().map(Path::to_owned));
    for environment in environments.chain([policy.root.join(".venv")]) {
        if environment.join("pyvenv.cfg").exists() {
            let source = format!("an editable install in {}", environment.display());
            paths.extend(
                list_editable_installs(&environment)
                    .into_iter()
                    .map(|path| (source.clone(), path)),
            );
        }
    }
    paths
}

/// Lists the absolute entries of the search path in the variable `name`, resolved.
fn list_search_path(policy: &SandboxPolicy, name: &str) -> Vec<PathBuf> {
    let entries = policy
        .env
        .get(name)
        .into_iter()
        .flat_map(std::env::split_paths);
    entries
        .filter(|entry| entry.is_absolute())
        .map(|entry| resolve_existing(&entry))
        .collect()
}

/// Lists the absolute paths that the `.pth` files and the finders of a Python environment add to
/// the import path.
fn list_editable_installs(environment: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(environment.join("lib"))
        .min_depth(3)
        .max_depth(3)
        .into_iter()
        .flatten();
    let mut paths = Vec::new();
    for entry in entries {
        let name = entry.file_name().to_string_lossy();
        let is_path_file = entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "pth" || extension == "egg-link");
        if is_path_file || name.starts_with("__editable__") {
            let text = crate::text::read_file(entry.path()).unwrap_or_default();
            let tokens = text
                .split(['\n', '\'', '"'])
                .map(str::trim)
                .filter(|token| token.starts_with('/'));
            paths.extend(tokens.map(|token| resolve_existing(token.as_ref())));
        }
    }
    paths
}
