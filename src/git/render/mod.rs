//! Renders the difference between two trees as text.
//!
//! The rendering is injective: for one old tree, two new trees give different text, or the path at
//! which they differ is disclosed as [`Unquoted`]. Git's patch is used for ordinary text. A file
//! that git would summarize (binary data, a Git LFS pointer, a submodule) is rendered from its
//! content. A renamed or copied file is rendered as its difference from the old file.

mod content;
mod file;
mod patch;
mod rename_summary;
mod renames;
mod submodule;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub use self::content::MAX_CONTENT_BYTES;
use self::renames::Origins;
use super::command::GitCommand;
use super::repo::Repo;
use crate::Result;
use crate::model::{Change, FileDelta, FileVersion, RepoPath, TreeId};

/// The total size of the text that a diff may have in place of git's summaries. Without this bound,
/// one data file in Git LFS or one vendored submodule would make a small change too large to
/// review.
const MAX_EXPANSION_BYTES: usize = 300_000;
/// An expansion of at most this size is quoted even after [`MAX_EXPANSION_BYTES`] is used up.
const SMALL_EXPANSION_BYTES: usize = 4_000;

/// A summary of one file's change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileStat {
    pub path: RepoPath,
    pub origin: Option<Origin>,
    /// The two versions that are compared. The old one is that of `origin`, if there is one.
    pub delta: FileDelta,
    /// The size of a deleted file.
    pub deleted_bytes: Option<u64>,
    /// Lines added and removed. `None` when the diff quotes no content, whatever attributes say.
    pub line_counts: Option<(u64, u64)>,
    /// The size of this file's part of the diff, before escaping.
    pub patch_bytes: usize,
    /// What the diff does not quote: this file, or files inside it if it is a submodule.
    pub unquoted: Vec<Unquoted>,
    /// For a submodule, each changed file in it, by the first line of that file's section.
    pub submodule_files: BTreeMap<String, RepoPath>,
}

impl FileStat {
    fn new(path: &RepoPath, delta: &FileDelta) -> Self {
        Self {
            path: path.clone(),
            origin: None,
            delta: delta.clone(),
            deleted_bytes: None,
            line_counts: None,
            patch_bytes: 0,
            unquoted: Vec::new(),
            submodule_files: BTreeMap::new(),
        }
    }

    /// False for a rename or a copy that has the content of its origin.
    fn has_content_change(&self) -> bool {
        let [old_blob, new_blob] = [&self.delta.old, &self.delta.new]
            .map(|version| version.as_ref().map(|version| &version.blob));
        self.origin.is_none() || old_blob != new_blob
    }

    /// Whether the file was renamed, with the same content and mode.
    pub fn is_pure_rename(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| !origin.is_copy)
            && self.delta.old == self.delta.new
    }

    /// The path in the old tree that the file was renamed or copied from.
    pub fn get_old_path(&self) -> Option<&RepoPath> {
        self.origin.as_ref().map(|origin| &origin.path)
    }
}

/// The old file that an added file was renamed or copied from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub path: RepoPath,
    pub is_copy: bool,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_copy { "copied" } else { "renamed" };
        write!(f, "{verb} from {}", self.path)
    }
}

/// A changed path whose content a diff does not quote in full.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unquoted {
    /// The path from the root of the worktree.
    pub path: RepoPath,
    /// Why it is not quoted.
    pub reason: UnquotedReason,
}

/// Why a diff does not quote a changed path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum UnquotedReason {
    /// The old or the new content is not text.
    #[strum(to_string = "binary")]
    Binary,
    /// The content of a Git LFS file, a submodule or a file with raw bytes exceeds the size limit.
    #[strum(to_string = "too large")]
    TooLarge,
    /// This clone does not have the Git LFS object.
    #[strum(to_string = "Git LFS object not fetched")]
    LfsUnavailable,
    /// This clone does not have the submodule's old or new commit.
    #[strum(to_string = "submodule commit not fetched")]
    SubmoduleUnavailable,
    /// It is a large change to a lockfile.
    #[strum(to_string = "lockfile")]
    Lockfile,
    /// It is a large change to a `linguist-generated` file.
    #[strum(to_string = "generated")]
    Generated,
    /// It is a large file that was deleted.
    #[strum(to_string = "large deleted file")]
    LargeDeletion,
    /// Long runs of base64 or hexadecimal are omitted from its lines. The rest is quoted.
    #[strum(to_string = "embedded data")]
    EmbeddedData,
    /// A deny rule in Claude Code's settings hides it from models. Only a reviewer's prompt omits
    /// it.
    #[strum(to_string = "hidden by a deny rule")]
    Denied,
}

impl UnquotedReason {
    /// Whether the content is omitted only for brevity, so that `show --full` quotes it.
    pub fn is_abridgement(self) -> bool {
        matches!(
            self,
            Self::Lockfile | Self::Generated | Self::LargeDeletion | Self::EmbeddedData
        )
    }
}

impl Unquoted {
    /// Formats every path of `unquoted` with its reason, on one line.
    pub fn format_list(unquoted: &[Self]) -> String {
        let items = unquoted
            .iter()
            .map(|Self { path, reason }| format!("{path} ({reason})"));
        items.collect::<Vec<_>>().join(", ")
    }
}

/// One file's part of a diff.
pub struct RenderedFile {
    pub stat: FileStat,
    /// The escaped text. Empty for a pure rename, and if the caller did not select the file.
    pub text: String,
}

/// The difference between two trees.
#[derive(Default)]
pub struct RenderedDiff {
    /// The changed files, sorted by path. The old path of a rename has no element.
    pub files: Vec<RenderedFile>,
    /// The pure renames, collapsed by directory.
    pub rename_lines: Vec<String>,
}

impl RenderedDiff {
    /// The rename lines, and then the text of each file.
    pub fn format_text(&self) -> String {
        let renames = self.rename_lines.iter().flat_map(|line| [line, "\n"]);
        renames
            .chain(self.files.iter().map(|file| file.text.as_str()))
            .collect()
    }
}

/// Which files' text a caller needs.
struct Selection<'a> {
    includes: &'a dyn Fn(&RepoPath) -> bool,
    /// The limit on the total size of the selected text.
    max_bytes: usize,
}

/// Renders diffs of the repository, or of one of its submodules.
///
/// Git runs in an empty bare repository that borrows the objects, so no configuration or attribute
/// applies. That also keeps a submodule's configuration, which a turn can write, from starting a
/// program.
struct Renderer<'a> {
    repo: &'a Repo,
    bare_repo: TempDir,
    /// The git directories that hold the objects and the `modules` directory.
    git_directories: Vec<PathBuf>,
    /// The submodule's path with a trailing slash. Empty for the repository itself.
    prefix: Vec<u8>,
    /// The directory that `lfs.storage` names, once it has been read.
    lfs_storage: OnceCell<PathBuf>,
}

impl Repo {
    /// The unified diff between two trees without the paths in `excluded_paths`, escaped by
    /// [`escape_bytes`](crate::text::escape_bytes). `None` if it is longer than `max_bytes` bytes.
    pub fn render_patch(
        &self,
        old: &TreeId,
        new: &TreeId,
        excluded_paths: &[RepoPath],
        max_bytes: usize,
    ) -> Result<Option<String>> {
        // A pathspec would also exclude everything below a path, so files are dropped from git's
        // output.
        let excluded_paths: BTreeSet<_> = excluded_paths.iter().collect();
        let diff = self.render_diff(old, new, &|path| !excluded_paths.contains(path), max_bytes)?;
        Ok(diff.map(|diff| diff.format_text()))
    }

    /// The diff between two trees, with the text of each file whose old and new path satisfy
    /// `includes`. `None` if that text totals more than `max_bytes`.
    pub fn render_diff(
        &self,
        old: &TreeId,
        new: &TreeId,
        includes: &dyn Fn(&RepoPath) -> bool,
        max_bytes: usize,
    ) -> Result<Option<RenderedDiff>> {
        let renderer = self.create_renderer(old, new)?;
        let change = self.diff_trees(old, new)?;
        let origins = renderer.find_origins(old, new, &change)?;
        let selection = Selection {
            includes,
            max_bytes,
        };
        let revisions = [old.as_str(), new.as_str()];
        let Some(files) = renderer.render_change(revisions, &change, &origins, &selection)? else {
            return Ok(None);
        };
        let pure_renames = files
            .iter()
            .map(|file| &file.stat)
            .filter(|stat| stat.is_pure_rename());
        let renames: Vec<_> = pure_renames
            .filter_map(|stat| Some((stat.get_old_path()?.as_bytes(), stat.path.as_bytes())))
            .collect();
        let mut rename_lines = Vec::new();
        if !renames.is_empty() {
            let changed_paths: BTreeSet<_> = change.paths().map(RepoPath::as_bytes).collect();
            let listing = self.list_tree(old)?;
            let mut unchanged_paths: Vec<_> = listing.iter().map(|entry| entry.path).collect();
            unchanged_paths.retain(|path| !changed_paths.contains(path));
            rename_lines = rename_summary::format_renames(renames, &unchanged_paths);
        }
        Ok(Some(RenderedDiff {
            files,
            rename_lines,
        }))
    }

    /// The line counts of each changed file, and what [`Self::render_patch`] does not quote of it.
    pub fn list_file_stats(&self, old: &TreeId, new: &TreeId) -> Result<Vec<FileStat>> {
        let diff = self.render_diff(old, new, &|_| false, 0)?;
        let files = diff.expect("no text is selected").files;
        Ok(files.into_iter().map(|file| file.stat).collect())
    }

    /// Passes the escaped text of each of `versions` to `consume`, as a diff would quote it.
    pub fn read_texts(
        &self,
        versions: &[&FileVersion],
        mut consume: impl FnMut(&FileVersion, &str) -> Result<()>,
    ) -> Result<()> {
        let renderer = self.create_local_renderer()?;
        renderer.read_blobs(versions.iter().copied(), |blobs| {
            for version in versions {
                consume(version, &renderer.read_content(Some(version), blobs)?.text)?;
            }
            Ok(true)
        })?;
        Ok(())
    }

    /// Creates a renderer that has every blob which differs between `old` and `new`.
    fn create_renderer(&self, old: &TreeId, new: &TreeId) -> Result<Renderer<'_>> {
        let mut packs = std::fs::read_dir(self.common_dir.join("objects/pack"))
            .into_iter()
            .flatten()
            .flatten();
        if packs.any(|pack| {
            pack.path()
                .extension()
                .is_some_and(|extension| extension == "promisor")
        }) {
            // Only the real repository knows where a partial clone's missing blobs come from.
            self.git(["diff-tree", "-r", "--shortstat", old.as_str(), new.as_str()])
                .read_private_store()
                .run()?;
        }
        self.create_local_renderer()
    }

    fn create_local_renderer(&self) -> Result<Renderer<'_>> {
        Ok(Renderer {
            repo: self,
            bare_repo: self.create_bare_repo()?,
            git_directories: vec![self.common_dir.clone(), self.git_dir.clone()],
            prefix: Vec::new(),
            lfs_storage: OnceCell::new(),
        })
    }
}

impl Renderer<'_> {
    fn build_command(&self, args: &[&str]) -> GitCommand {
        let command = self.repo.build_bare_command(&self.bare_repo, args);
        if self.prefix.is_empty() {
            return command;
        }
        command.env(
            "GIT_OBJECT_DIRECTORY",
            self.bare_repo.path().join("objects"),
        )
    }

    /// The path from the root of the superproject's worktree.
    fn get_full_path(&self, path: &RepoPath) -> RepoPath {
        RepoPath::new([&self.prefix, path.as_bytes()].concat())
    }

    /// Renders `change`, which is the difference between `revisions`. `None` if the selected text
    /// is too long.
    fn render_change(
        &self,
        revisions: [&str; 2],
        change: &Change,
        origins: &Origins,
        selection: &Selection,
    ) -> Result<Option<Vec<RenderedFile>>> {
        let renames = origins.values().filter(|(origin, _)| !origin.is_copy);
        let renamed_paths: BTreeSet<_> = renames.map(|(origin, _)| &origin.path).collect();
        let is_paired =
            |path: &RepoPath| origins.contains_key(path) || renamed_paths.contains(path);
        let unpaired_selection = Selection {
            includes: &|path| !is_paired(path) && (selection.includes)(path),
            max_bytes: selection.max_bytes,
        };
        let Some(patches) = self.read_patch(revisions, change, &unpaired_selection)? else {
            return Ok(None);
        };
        let mut files = Vec::new();
        let mut pending = Vec::new();
        for ((path, delta), patch) in std::iter::zip(&change.0, patches) {
            let mut stat = FileStat::new(path, delta);
            if let Some((origin, old_version)) = origins.get(path) {
                stat.origin = Some(origin.clone());
                stat.delta.old = Some(old_version.clone());
                pending.push(stat);
            } else if !renamed_paths.contains(path) {
                match patch {
                    Some(file) => files.push(file),
                    None => pending.push(stat),
                }
            }
        }
        let mut total_bytes: usize = files.iter().map(|file| file.text.len()).sum();
        let mut expansion_budget = MAX_EXPANSION_BYTES;
        let deltas = pending
            .iter()
            .filter(|stat| stat.has_content_change())
            .map(|stat| &stat.delta);
        let versions = deltas.flat_map(|delta| delta.old.iter().chain(&delta.new));
        let is_within_limit = self.read_blobs(versions, |blobs| {
            for stat in &pending {
                let mut file = self.render_file(stat.clone(), blobs, &mut expansion_budget)?;
                let mut paths = stat.get_old_path().into_iter().chain([&stat.path]);
                if !paths.all(selection.includes) {
                    file.text = String::new();
                }
                total_bytes += file.text.len();
                if total_bytes > selection.max_bytes {
                    return Ok(false);
                }
                files.push(file);
            }
            Ok(true)
        })?;
        files.sort_by(|left, right| left.stat.path.cmp(&right.stat.path));
        Ok(is_within_limit.then_some(files))
    }
}
