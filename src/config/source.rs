//! The names of the configuration files, and where they are read from.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::error::FileError;
use crate::git::Repo;
use crate::model::{LaneName, TreeId};
use crate::{Context, Error, Result, text};

pub(crate) const SETTINGS_FILE: &str = "twogate.toml";
pub(crate) const CLAUDE_SETTINGS_FILE: &str = ".claude/settings.json";
pub(crate) const ROLE_FILE: &str = ".claude/agents/code-verifier.md";
pub(crate) const ADAPTER_FILE: &str = ".codex/agents/code-verifier.toml";

/// The files that configure a review: the settings, the role, the adapter, then the instructions.
pub(crate) const REVIEW_CONFIG_FILES: [&str; 7] = [
    SETTINGS_FILE,
    ROLE_FILE,
    ADAPTER_FILE,
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
];

/// Where a repository's files are read from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// The files on disk under this root.
    Worktree(&'a Path),
    /// The files in a tree, which a lane cannot modify.
    Tree(&'a Repo, &'a TreeId),
    /// Like `Tree`, for the base of a lane, which the hints then name.
    LaneBase(&'a Repo, &'a TreeId, &'a LaneName),
}

impl Source<'_> {
    /// Returns the text of each of `paths`, or `None` for one that does not exist.
    pub(crate) fn read(self, paths: &[&str]) -> Result<Vec<Option<String>>> {
        match self {
            Self::Worktree(root) => paths
                .iter()
                .map(|path| {
                    let path = root.join(path);
                    if is_dangling_instruction_link(&path) {
                        return Ok(None);
                    }
                    read_optional(&path)
                })
                .collect(),
            Self::Tree(repo, tree) | Self::LaneBase(repo, tree, _) => {
                std::iter::zip(paths, repo.read_files(tree, paths)?)
                    .map(|(path, bytes)| bytes.map(|bytes| self.decode(path, &bytes)).transpose())
                    .collect()
            }
        }
    }

    pub(super) fn is_tree(self) -> bool {
        !matches!(self, Self::Worktree(_))
    }

    /// Renders `error`, which is in the file `path` of this source.
    pub(super) fn render_error(self, path: &str, error: FileError) -> Error {
        error.render(
            &self.format_file_name(path),
            self.format_commit_step().as_deref(),
        )
    }

    fn decode(self, path: &str, bytes: &[u8]) -> Result<String> {
        text::decode(bytes, &self.format_file_name(path)).map_err(|error| {
            match (error, self.format_commit_step()) {
                (Error::Input { cause, hint }, Some(commit_step)) => {
                    Error::input(cause, format!("{hint}, and {commit_step}"))
                }
                (error, _) => error,
            }
        })
    }

    fn format_file_name(self, path: &str) -> String {
        if self.is_tree() {
            format!("{path} (as committed)")
        } else {
            path.to_owned()
        }
    }

    /// Returns how to make an edit on disk take effect, if this source is a tree.
    fn format_commit_step(self) -> Option<String> {
        let lane = match self {
            Self::Worktree(_) => return None,
            Self::Tree(..) => "LANE",
            Self::LaneBase(_, _, lane) => lane.as_str(),
        };
        Some(format!(
            "commit that; a lane that has written then needs `twogate rebase {lane} --onto HEAD`"
        ))
    }
}

/// Whether `path` is a link to missing instructions, such as a personal file that was never
/// committed. Unlike missing settings, those cannot change what a gate requires.
fn is_dangling_instruction_link(path: &Path) -> bool {
    let [_settings, _role, _adapter, instruction_files @ ..] = REVIEW_CONFIG_FILES;
    instruction_files.iter().any(|name| path.ends_with(name))
        && matches!(path.try_exists(), Ok(false))
}

/// Reads the settings, the role, the adapter and the root instructions of `tree` in one process.
pub(crate) fn prefetch_policy_files(repo: &Repo, tree: &TreeId) -> Result<()> {
    let paths = [&REVIEW_CONFIG_FILES[..], &[CLAUDE_SETTINGS_FILE]].concat();
    repo.prefetch_files(tree, &paths)
}

/// Reads a user's file, or returns `None` if `path` does not exist. A dangling symbolic link is an
/// error.
pub(crate) fn read_optional(path: &Path) -> Result<Option<String>> {
    if let Err(error) = path.symlink_metadata()
        && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
    {
        return Ok(None);
    }
    text::read_file(path)
        .map(Some)
        .map_err(|error| Error::input(error.to_string(), "correct that file, or remove it"))
}

/// Returns the directory of the user's own Claude Code settings.
pub(crate) fn get_claude_config_dir(context: &Context) -> Option<PathBuf> {
    match context.env.get("CLAUDE_CONFIG_DIR") {
        Some(directory) => Some(context.cwd.join(directory)),
        None => Some(context.cwd.join(context.env.get("HOME")?).join(".claude")),
    }
}
