//! A diff as a model is given it, and whether its review covered all of it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::abridge::{describe_file, has_reason, is_omitted, list_abridged_stats};
use super::denied::{hide_denied_files, list_denied_paths, render_permitted_diff};
use crate::config::Verifier;
use crate::containment::{self, DenyRules};
use crate::git::{FileStat, RenderedDiff, RenderedFile, Repo, Unquoted, UnquotedReason};
use crate::model::{
    Change, ContentHash, FileVersion, LaneName, RepoPath, TreeId, format_path_list,
};
use crate::sys::files;
use crate::{Error, Result, text};

const RENAME_INSTRUCTION: &str = "\nA file that is renamed unchanged needs no entry in \
    `reviewed_paths`. Check that it works at its new path, and that nothing uses the old one.";

/// One changed file, as a reviewer is given it.
pub struct FileDiff {
    pub path: RepoPath,
    /// The path in the base that the file was renamed or copied from.
    pub old_path: Option<RepoPath>,
    /// The file's whole unified diff. Empty if only the list of changed paths describes the file.
    pub patch: String,
    /// Whether `path` must appear in `reviewed_paths`.
    pub needs_review: bool,
}

/// The whole of a diff, ready for a prompt.
pub struct DiffInput {
    root: PathBuf,
    base: TreeId,
    deny_rules: DenyRules,
    /// Where [`Self::prepare_verifier`] writes the content of large deleted files.
    deleted_directory: PathBuf,
    rename_lines: Vec<String>,
    /// What differs.
    pub change: Change,
    stats: Vec<FileStat>,
    /// Every changed file, sorted by `path`. The old path of a rename has no element.
    pub files: Vec<FileDiff>,
}

impl DiffInput {
    /// The diff from `base` to `tree`. It is refused, never truncated, if its patches total more
    /// than `max_bytes`.
    pub fn build(
        repo: &Repo,
        base: &TreeId,
        tree: &TreeId,
        max_bytes: usize,
        lane: Option<&LaneName>,
    ) -> Result<Self> {
        let deny_rules = DenyRules::load_for_base(repo, base)?;
        let (diff, is_complete) = render_for_reviewer(repo, base, tree, &deny_rules)?;
        let mut input = Self {
            root: repo.root().to_owned(),
            base: base.clone(),
            deny_rules,
            deleted_directory: repo.deleted_files_dir().join(format!("{base:.12}")),
            rename_lines: diff.rename_lines,
            change: repo.diff_trees(base, tree)?,
            stats: Vec::new(),
            files: Vec::new(),
        };
        for RenderedFile { stat, mut text } in diff.files {
            if is_omitted(&stat) {
                text.clear();
            }
            input.files.push(FileDiff {
                path: stat.path.clone(),
                old_path: stat.get_old_path().cloned(),
                patch: text,
                needs_review: !stat.is_pure_rename() && !has_reason(&stat, UnquotedReason::Denied),
            });
            input.stats.push(stat);
        }
        if !is_complete || input.count_patch_bytes() > max_bytes {
            let quoted = input.stats.iter().filter(|stat| !is_omitted(stat));
            return Err(build_size_error(quoted, max_bytes, lane));
        }
        Ok(input)
    }

    /// Gives `verifier` the instructions for the changed paths, the content of the large deleted
    /// files, and the paths to hide. Returns a warning for each instruction file that is not used.
    pub fn prepare_verifier(&self, repo: &Repo, verifier: &mut Verifier) -> Result<Vec<String>> {
        verifier.hidden_paths = self.list_denied();
        let deleted: Vec<_> = self.stats.iter().filter_map(get_large_deletion).collect();
        if !deleted.is_empty() {
            let redactor = containment::load_redactor(repo.context(), repo.root())?;
            files::create_private_dir(&self.deleted_directory)?;
            repo.read_texts(&deleted, |version, text| {
                let path = self.get_deleted_file_path(version);
                files::write_atomic_no_sync(&path, &[redactor.redact(text).as_bytes()])
            })?;
            verifier.readable_directory = Some(self.deleted_directory.clone());
        }
        let paths: Vec<_> = self.change.paths().collect();
        let is_denied = |path: &Path| self.deny_rules.is_denied(path);
        verifier.load_instructions(repo, &self.base, &paths, &is_denied)
    }

    fn get_deleted_file_path(&self, version: &FileVersion) -> PathBuf {
        self.deleted_directory
            .join(format!("{:.16}.txt", version.blob))
    }

    /// The total size of the patches.
    pub fn count_patch_bytes(&self) -> usize {
        self.files.iter().map(|file| file.patch.len()).sum()
    }

    /// The CHANGED PATHS section, and the DIFF section with every patch.
    pub fn format_section(&self) -> String {
        let patches = self.files.iter().map(|file| file.patch.as_str());
        format!(
            "{}\n\n{}",
            self.format_changed_paths(),
            Self::format_patches(patches)
        )
    }

    /// The DIFF section with `patches`, after the legend of any escapes in them.
    pub fn format_patches<'a>(patches: impl IntoIterator<Item = &'a str>) -> String {
        let patch: String = patches.into_iter().collect();
        let section = delimit_section("DIFF", &patch);
        if text::has_escapes(&patch) {
            format!("{}\n{section}", text::ESCAPE_LEGEND)
        } else {
            section
        }
    }

    /// The CHANGED PATHS section, which lists every file.
    pub fn format_changed_paths(&self) -> String {
        let mut lines = self.rename_lines.clone();
        for stat in &self.stats {
            let remark = if has_reason(stat, UnquotedReason::Denied) {
                "; NOT in the diff below, and you cannot open it".to_owned()
            } else if stat.is_pure_rename() {
                continue;
            } else if stat.unquoted.is_empty() {
                String::new()
            } else if let Some(version) = get_large_deletion(stat) {
                let path = self.get_deleted_file_path(version);
                format!(
                    "; NOT in the diff below, and its old content is in {}",
                    path.display()
                )
            } else if stat.delta.new.is_none() {
                "; NOT in the diff below".to_owned()
            } else if is_omitted(stat) {
                "; NOT in the diff below, so open it".to_owned()
            } else {
                "; partly NOT in the diff below, so open it".to_owned()
            };
            lines.push(format!("{} ({}{remark})", stat.path, describe_file(stat)));
        }
        let mut section = delimit_section("CHANGED PATHS", &(lines.join("\n") + "\n"));
        if !self.rename_lines.is_empty() {
            section += RENAME_INSTRUCTION;
        }
        section
    }

    /// The changed paths that the reviewer must open, because the prompt does not quote them.
    pub fn list_unquoted(&self) -> Vec<Unquoted> {
        self.stats
            .iter()
            .flat_map(|stat| stat.unquoted.clone())
            .collect()
    }

    /// The changed paths that a deny rule hides from the reviewer.
    pub fn list_denied(&self) -> Vec<RepoPath> {
        list_denied_paths(&self.list_unquoted())
    }

    /// A warning that names the files whose added lines the reviewer gets with a credential redacted.
    pub fn describe_redactions(&self, repo: &Repo) -> Result<Option<String>> {
        let redactor = containment::load_redactor(repo.context(), repo.root())?;
        let patch: String = self.files.iter().map(|file| file.patch.as_str()).collect();
        let redacted = redactor.redact(&patch);
        if redacted == patch {
            return Ok(None);
        }
        // Redaction keeps the lines of a text in step.
        let lines = std::iter::zip(list_added_lines(&patch), list_added_lines(&redacted));
        let paths: BTreeSet<_> = lines
            .filter(|(line, redacted)| line != redacted)
            .map(|((path, _), _)| RepoPath::new(path))
            .collect();
        let warning = format!(
            "the change adds what looks like a credential in {}; reviewers get it redacted",
            format_path_list(&paths)
        );
        Ok((!paths.is_empty()).then_some(warning))
    }

    /// The ctime of each unquoted path. A file that is replaced and restored during a review leaves the tree
    /// unchanged although the reviewer may have read other content, so callers compare these before and after.
    pub fn read_ctimes(&self, repo: &Repo) -> Vec<Option<(i64, i64)>> {
        let unquoted = self.stats.iter().flat_map(|stat| &stat.unquoted);
        let metadata = unquoted.map(|unquoted| {
            repo.to_absolute_path(&unquoted.path)
                .symlink_metadata()
                .ok()
        });
        metadata
            .map(|metadata| metadata.map(|metadata| (metadata.ctime(), metadata.ctime_nsec())))
            .collect()
    }

    /// Those of `paths` that need a review, and that a reviewer does not claim to have read.
    pub fn find_omitted_among<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a RepoPath>,
        reviewed: &[String],
    ) -> Vec<RepoPath> {
        let root = format!("{}/", self.root.display());
        let mut claimed = BTreeSet::new();
        for text in reviewed {
            let exact = RepoPath::from(text.clone());
            let prefixes = [root.as_str(), "./", "a/", "b/"];
            let unprefixed = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix));
            // One claim covers one path: `a/x` is not also `x`.
            claimed.insert(match unprefixed {
                Some(unprefixed) if !self.change.0.contains_key(&exact) => {
                    RepoPath::new(unprefixed)
                }
                _ => exact,
            });
        }
        let paths: BTreeSet<_> = paths.into_iter().collect();
        self.files
            .iter()
            .filter(|file| file.needs_review && paths.contains(&file.path))
            .filter(|file| !claimed.contains(&file.path))
            .map(|file| file.path.clone())
            .collect()
    }
}

/// The refusal of a diff whose `quoted` files total more than `max_bytes`.
fn build_size_error<'a>(
    quoted: impl Iterator<Item = &'a FileStat>,
    max_bytes: usize,
    lane: Option<&LaneName>,
) -> Error {
    let largest = quoted
        .k_largest_by_key(5, |stat| stat.patch_bytes)
        .map(|stat| format!("{} ({} bytes)", stat.path, stat.patch_bytes))
        .join(", ");
    let remedy = "split the change, or raise `max_review_bytes` in twogate.toml";
    Error::input(
        format!(
            "the diff is over {max_bytes} bytes (`max_review_bytes`); its largest paths are {largest}"
        ),
        match lane {
            Some(lane) => format!("{remedy}, or review it yourself: `twogate show {lane} diff`"),
            None => remedy.to_owned(),
        },
    )
}

/// The paths from `base` to `tree` that a reviewer's prompt does not quote, whatever the size of the diff.
pub fn find_unquoted(repo: &Repo, base: &TreeId, tree: &TreeId) -> Result<Vec<Unquoted>> {
    let deny_rules = DenyRules::load_for_base(repo, base)?;
    let (diff, _) = render_for_reviewer(repo, base, tree, &deny_rules)?;
    Ok(diff
        .files
        .into_iter()
        .flat_map(|file| file.stat.unquoted)
        .collect())
}

/// Returns the abridged diff with the denied files marked, and whether it was small enough to have
/// any text.
fn render_for_reviewer(
    repo: &Repo,
    base: &TreeId,
    tree: &TreeId,
    deny_rules: &DenyRules,
) -> Result<(RenderedDiff, bool)> {
    if let Some(diff) = render_permitted_diff(repo, base, [base, tree], deny_rules, false)? {
        return Ok((diff, true));
    }
    let mut diff = RenderedDiff::default();
    let stats = list_abridged_stats(repo, base, base, tree)?.into_iter();
    diff.files.extend(stats.map(|stat| RenderedFile {
        stat,
        text: String::new(),
    }));
    hide_denied_files(repo, base, [base, tree], deny_rules, &mut diff.files)?;
    Ok((diff, false))
}

/// The old version of a deleted file that the reviewer reads on demand.
fn get_large_deletion(stat: &FileStat) -> Option<&FileVersion> {
    if has_reason(stat, UnquotedReason::LargeDeletion) {
        stat.delta.old.as_ref()
    } else {
        None
    }
}

/// `text` between two lines that it cannot contain, because they hold its own hash.
pub fn delimit_section(label: &str, text: &str) -> String {
    let marker = ContentHash::compute(text);
    let text = text.strip_suffix('\n').unwrap_or(text);
    format!("===== BEGIN {label} {marker:.24} =====\n{text}\n===== END {label} {marker:.24} =====")
}

/// The warning that names the untracked `secret_files` which are left out of a change.
pub fn describe_secret_files(secret_files: &BTreeSet<RepoPath>) -> Option<String> {
    let warning = format!(
        "left out of the change, because it looks like a credential: {}; `git add FILE` includes one",
        format_path_list(secret_files)
    );
    (!secret_files.is_empty()).then_some(warning)
}

/// Each line that `patch` adds, after the name of its file.
pub fn list_added_lines(patch: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut path = "";
    let mut is_in_header = false;
    patch.lines().filter_map(move |line| {
        is_in_header = line.starts_with("diff --git ") || (is_in_header && !line.starts_with("@@"));
        if !is_in_header {
            return Some((path, line.strip_prefix('+')?));
        }
        let name = line.strip_prefix("+++ ")?.trim_end();
        path = name.strip_prefix("b/").unwrap_or(name);
        None
    })
}
