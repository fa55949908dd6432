//! The settings of submodules, and their checkout in a new worktree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::config::split_key;
use super::plumbing::split_nul;
use super::repo::Repo;
use super::unversioned::list_submodule_dirs;
use super::worktree_links::read_gitfile;
use crate::model::RepoPath;
use crate::{Error, Result};

/// The uncommitted changes in a submodule that `git status` does not report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IgnoredChanges {
    None,
    Untracked,
    All,
}

struct Submodule {
    name: Vec<u8>,
    path: RepoPath,
    ignore: Option<Vec<u8>>,
}

impl Repo {
    /// Lists the submodules in the `.gitmodules` of HEAD. A turn can edit the worktree's copy.
    fn list_submodules(&self) -> Result<Vec<Submodule>> {
        let output = self
            .git(["config", "-z", "--no-includes", "--list"])
            .arg("--blob=HEAD:.gitmodules")
            .output()?;
        let settings: Vec<_> = split_nul(&output.stdout)
            .filter_map(|record| {
                let index = record.iter().position(|&byte| byte == b'\n')?;
                Some((split_key(&record[..index]), &record[index + 1..]))
            })
            .collect();
        let mut submodules = Vec::new();
        for &((section, name, variable), path) in &settings {
            if section != b"submodule" || variable != b"path" {
                continue;
            }
            let ignore = settings
                .iter()
                .rfind(|(key, _)| *key == (section, name, &b"ignore"[..]));
            submodules.push(Submodule {
                name: name.to_vec(),
                path: RepoPath::new(path),
                ignore: ignore.map(|(_, value)| value.to_vec()),
            });
        }
        Ok(submodules)
    }

    /// Reads `submodule.NAME.ignore` for the submodule at `path`, with git's order of precedence.
    pub(super) fn read_ignored_changes(&self, path: &RepoPath) -> Result<IgnoredChanges> {
        let submodules = self.list_submodules()?;
        let Some(submodule) = submodules.iter().find(|submodule| submodule.path == *path) else {
            return Ok(IgnoredChanges::None);
        };
        let config = self.program.load_config(&self.root)?;
        let value = config
            .get_value(&[b"submodule.", &submodule.name[..], b".ignore"].concat())
            .or(submodule.ignore.as_deref())
            .or(config.get_value(b"diff.ignoresubmodules"));
        Ok(match value {
            Some(b"untracked") => IgnoredChanges::Untracked,
            Some(b"dirty" | b"all") => IgnoredChanges::All,
            _ => IgnoredChanges::None,
        })
    }

    /// Checks out each empty submodule, at any depth, from its copy in the worktree at
    /// `source_root`. It contacts no remote. Returns the directories that stay empty.
    pub fn clone_submodules(&self, source_root: &Path) -> Result<Vec<PathBuf>> {
        let mut empty_directories = Vec::new();
        if !self.root.join(".gitmodules").exists() {
            return Ok(empty_directories);
        }
        for submodule in self.list_submodules()? {
            let directory = self.to_absolute_path(&submodule.path);
            let source = source_root.join(OsStr::from_bytes(submodule.path.as_bytes()));
            let Some(commit) = self.find_gitlink(&submodule.path)? else {
                continue;
            };
            if !is_empty_directory(&directory) {
                continue;
            }
            match self.clone_submodule(&submodule, &source, &commit)? {
                Some(repo) => empty_directories.extend(repo.clone_submodules(&source)?),
                None => empty_directories.push(directory),
            }
        }
        Ok(empty_directories)
    }

    /// Returns the commit that the index has for the submodule at `path`.
    fn find_gitlink(&self, path: &RepoPath) -> Result<Option<String>> {
        let output = self
            .git(["--literal-pathspecs", "ls-files", "-z", "--stage", "--"])
            .arg(OsStr::from_bytes(path.as_bytes()))
            .output()?;
        let suffix = [b" 0\t", path.as_bytes()].concat();
        let commit = split_nul(&output.stdout)
            .find_map(|record| record.strip_prefix(b"160000 ")?.strip_suffix(&suffix[..]));
        Ok(commit.map(|commit| String::from_utf8_lossy(commit).into_owned()))
    }

    /// Returns `None`, and leaves the submodule's directory empty, if `source` lacks `commit`.
    fn clone_submodule(
        &self,
        submodule: &Submodule,
        source: &Path,
        commit: &str,
    ) -> Result<Option<Self>> {
        let name = Path::new(OsStr::from_bytes(&submodule.name));
        // Git rejects such a name too, because it selects a directory outside `modules`.
        if name.is_absolute() || name.iter().any(|component| component == "..") {
            return Ok(None);
        }
        let git_dir = self.git_dir.join("modules").join(name);
        let directory = self.to_absolute_path(&submodule.path);
        let gitfile = directory.join(".git");
        let is_new = !git_dir.exists();
        if is_new {
            if !source.join(".git").exists() || !self.clone_local(source, &git_dir, &directory)? {
                return Ok(None);
            }
        } else {
            // The git directory of a deleted worktree's submodule may have commits of its own.
            let link = [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat();
            fs::write(&gitfile, link).map_err(Error::io("write", &gitfile))?;
        }
        if let Some(repo) = Self::discover_at(self.context(), &directory)?
            && repo.root == directory
        {
            let checkout = repo
                .git(["checkout", "--quiet", "--force", "--no-recurse-submodules"])
                .args(["--detach", commit, "--"]);
            if checkout.output()?.status.success() {
                return Ok(Some(repo));
            }
        }
        fs::remove_file(&gitfile).map_err(Error::io("remove", &gitfile))?;
        if is_new {
            fs::remove_dir_all(&git_dir).map_err(Error::io("remove", &git_dir))?;
        }
        Ok(None)
    }

    /// Clones `source` without a checkout, with the remote-tracking refs and the `origin` of
    /// `source`. Returns whether that succeeded.
    fn clone_local(&self, source: &Path, git_dir: &Path, directory: &Path) -> Result<bool> {
        let parent = git_dir.parent().expect("`git_dir` is below `modules`");
        fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        let git = |args: &[&str]| {
            self.git(args)
                .env("GIT_ALLOW_PROTOCOL", "file")
                .env("GIT_NO_LAZY_FETCH", "1")
        };
        let clone = git(&["clone", "--quiet", "--no-checkout", "--origin=origin"])
            .arg("--separate-git-dir")
            .args([git_dir, Path::new("--"), source, directory]);
        if !clone.output()?.status.success() {
            return Ok(false);
        }
        git(&["fetch", "--quiet", "--no-recurse-submodules"])
            .args(["--no-auto-maintenance", "origin"])
            .arg("+refs/remotes/*:refs/remotes/*")
            .dir(directory)
            .output()?;
        let url = git(&["config", "--local", "remote.origin.url"]).dir(source);
        if let Some(url) = url.run_query()? {
            git(&["config", "--local", "--", "remote.origin.url"])
                .arg(OsStr::from_bytes(url.trim_ascii_end()))
                .dir(directory)
                .run()?;
        }
        Ok(true)
    }

    /// Whether this worktree's git directory stores a submodule that is not checked out, and whose
    /// commits therefore cannot be inspected through the worktree.
    pub fn has_inactive_submodule(&self) -> bool {
        let mut active_git_dirs = BTreeSet::new();
        let mut directories = list_submodule_dirs(&self.root);
        while let Some(directory) = directories.pop() {
            let git_dir = read_gitfile(&directory).and_then(|path| path.canonicalize().ok());
            if git_dir.is_some_and(|git_dir| active_git_dirs.insert(git_dir)) {
                directories.extend(list_submodule_dirs(&directory));
            }
        }
        let mut entries = WalkDir::new(self.git_dir.join("modules"))
            .into_iter()
            .flatten();
        entries.any(|entry| {
            let path = entry.path();
            path.join("HEAD").is_file()
                && path.join("objects").is_dir()
                && !active_git_dirs.contains(path)
        })
    }
}

fn is_empty_directory(path: &Path) -> bool {
    !path.is_symlink() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}
