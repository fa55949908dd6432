//! Builds what a resumed thread lacks of its shard's diff.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use itertools::Itertools;
use similar::TextDiff;

use super::{DiffMaterial, hash_line, normalize_patch};
use crate::model::{Change, RepoPath, TreeId};
use crate::review::abridge::render_abridged_diff;
use crate::review::input::{DiffInput, delimit_section};
use crate::review::shard::{ShardFile, Slice};
use crate::review::thread::{SentSlice, ShardInput};
use crate::{Error, Result};

/// The paths that changed in other shards are context, so their list may be truncated.
const MAX_OTHER_PATHS: usize = 30;
/// The new base's own edits are context, so larger ones are left for the reviewer to open.
const MAX_BASE_EDIT_BYTES: usize = 8_000;

/// What changed in a shard since its thread's last prompt.
pub(in crate::review) struct DiffUpdate {
    pub paragraphs: Vec<String>,
    pub patch_bytes: usize,
    pub changed_paths: Vec<RepoPath>,
}

impl DiffMaterial<'_> {
    /// Returns what turns the diff that a thread was `sent` into `slices`. `None` if the thread's
    /// tree can no longer be read, or its diff is now in the base.
    pub fn build_update(&self, sent: &ShardInput, slices: &[Slice]) -> Result<Option<DiffUpdate>> {
        match self.try_build_update(sent, slices) {
            Err(error @ Error::Interrupted(_)) => Err(error),
            result => Ok(result.ok().flatten()),
        }
    }

    fn try_build_update(&self, sent: &ShardInput, slices: &[Slice]) -> Result<Option<DiffUpdate>> {
        let (Some(old_base), Some(old_tree)) = (&sent.base, &sent.tree) else {
            return Ok(None);
        };
        let base_change = self.repo.diff_trees(old_base, self.base)?;
        if !base_change.is_empty() && self.is_merged_into_base(sent, old_tree)? {
            return Ok(None);
        }
        let mut rebased = BTreeSet::new();
        let change = self.repo.diff_trees(old_tree, self.tree)?;
        let mut changed_paths = Vec::new();
        let mut edited = BTreeSet::new();
        let mut replacements = Vec::new();
        let mut interdiffs = Vec::new();
        let mut old_diff = None;
        for slice in slices {
            let path = self.files[slice.file_index].path;
            let current = self.describe_slice(slice);
            let previous = sent.slices.get(path);
            if previous.is_some_and(|previous| previous.hash == current.hash) {
                continue;
            }
            changed_paths.push(path.clone());
            let delta = change.0.get(path);
            let is_edit = delta.is_some_and(|delta| delta.old.is_some() && delta.new.is_some());
            // Between the trees, the new base's edits would appear as part of the change.
            let is_rebased = std::iter::once(path)
                .chain(&current.old_path)
                .any(|path| base_change.0.contains_key(path));
            if is_rebased {
                rebased.insert(path);
            }
            match previous {
                Some(previous)
                    if is_edit
                        && !is_rebased
                        && previous.is_plain
                        && current.is_plain
                        && previous.old_path == current.old_path =>
                {
                    edited.insert(path);
                }
                Some(previous)
                    if (is_edit || is_rebased)
                        && !self.files[slice.file_index].patch.is_empty() =>
                {
                    if old_diff.is_none() {
                        let limit = self.max_bytes;
                        old_diff = Some(DiffInput::build(
                            self.repo, old_base, old_tree, limit, None,
                        )?);
                    }
                    let old_diff = old_diff.as_ref().expect("it was just built");
                    match self.build_interdiff(old_diff, previous, slice) {
                        Some(interdiff) => interdiffs.push(interdiff),
                        None => replacements.push(self.format_slice(slice)),
                    }
                }
                _ => replacements.push(self.format_slice(slice)),
            }
        }
        let Some(edits) = self.render_edits([old_tree, self.tree], &edited)? else {
            return Ok(None);
        };
        let mut update = DiffUpdate {
            paragraphs: self.describe_path_changes(sent, slices, &change),
            patch_bytes: 0,
            changed_paths,
        };
        if !base_change.is_empty() {
            let paragraph = self.describe_new_base(old_base, &base_change, &rebased)?;
            update.paragraphs.insert(0, paragraph);
        }
        for (introduction, patches) in [
            ("What changed since your last review:", edits),
            (
                "The diff from the base of these files, which replaces any that you have:",
                replacements,
            ),
            (
                "How your diff of these files changed. The first column marks the lines that left \
                 or joined that diff:",
                interdiffs,
            ),
        ] {
            let byte_count: usize = patches.iter().map(String::len).sum();
            if byte_count > 0 {
                let section = DiffInput::format_patches(patches.iter().map(String::as_str));
                update.paragraphs.push(format!("{introduction}\n{section}"));
                update.patch_bytes += byte_count;
            }
        }
        Ok(Some(update))
    }

    /// Whether the base now has every file that the thread was `sent`, as it is in `old_tree`. The
    /// current diff is then another change, as in a follow-up.
    fn is_merged_into_base(&self, sent: &ShardInput, old_tree: &TreeId) -> Result<bool> {
        let remaining_change = self.repo.diff_trees(self.base, old_tree)?;
        let mut paths = sent.slices.keys();
        Ok(!paths.any(|path| remaining_change.0.contains_key(path)))
    }

    /// Announces the new base, and quotes its edits to `paths` if they are small.
    fn describe_new_base(
        &self,
        old_base: &TreeId,
        base_change: &Change,
        paths: &BTreeSet<&RepoPath>,
    ) -> Result<String> {
        let introduction = "The change now applies to another base. The base's own edits are not \
                            under review, but the change must work with them.";
        let mut paths = paths.clone();
        paths.retain(|path| base_change.0.contains_key(path));
        let patches = self.render_edits([old_base, self.base], &paths)?;
        let patches = patches.unwrap_or_default();
        let byte_count: usize = patches.iter().map(String::len).sum();
        if byte_count == 0 || byte_count > MAX_BASE_EDIT_BYTES {
            return Ok(introduction.to_owned());
        }
        let section = DiffInput::format_patches(patches.iter().map(String::as_str));
        Ok(format!(
            "{introduction} Its edits to your files:\n{section}"
        ))
    }

    /// Returns the patches of `paths` between `trees`. `None` unless each is quoted in full.
    fn render_edits(
        &self,
        trees: [&TreeId; 2],
        paths: &BTreeSet<&RepoPath>,
    ) -> Result<Option<Vec<String>>> {
        if paths.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let includes = |path: &RepoPath| paths.contains(path);
        let diff = render_abridged_diff(self.repo, self.base, trees, &includes)?;
        let files = diff.unwrap_or_default().files.into_iter();
        let patches: Vec<_> = files
            .filter(|file| includes(&file.stat.path))
            .filter(|file| file.stat.unquoted.is_empty() && !file.text.is_empty())
            .map(|file| file.text)
            .collect();
        Ok((patches.len() == paths.len()).then_some(patches))
    }

    /// Compares the text that the thread has of a file with `slice`. Git's diff between the trees
    /// would not show a line that moved here from another shard, or a change of the rename source.
    fn build_interdiff(
        &self,
        old_diff: &DiffInput,
        previous: &SentSlice,
        slice: &Slice,
    ) -> Option<String> {
        let ShardFile { path, patch, .. } = &self.files[slice.file_index];
        let old_index = old_diff.files.iter().position(|file| file.path == **path)?;
        let old_material = DiffMaterial::new(self.repo, [self.base; 2], old_diff, self.redactor, 0);
        let old_patch = &old_material.files[old_index].patch;
        let old_slice = Slice {
            file_index: old_index,
            range: previous.range.clone().unwrap_or(0..old_patch.len()),
        };
        let old_text = old_patch.get(old_slice.range.clone())?;
        if old_text.is_empty() || old_material.describe_slice(&old_slice).hash != previous.hash {
            return None;
        }
        let old_text = normalize_patch(old_text);
        let new_text = normalize_patch(&patch[slice.range.clone()]);
        let mut text = format!("{path}\n");
        let interdiff = TextDiff::from_lines(&old_text, &new_text);
        write!(text, "{}", interdiff.unified_diff()).expect("it is a string");
        if old_text == new_text {
            text += "Its quoted lines are the same, and the rest of the file changed.\n";
        }
        Some(text)
    }

    fn describe_path_changes(
        &self,
        sent: &ShardInput,
        slices: &[Slice],
        change: &Change,
    ) -> Vec<String> {
        let shard_paths: BTreeSet<_> = slices
            .iter()
            .map(|slice| self.files[slice.file_index].path)
            .collect();
        let sent_hashes = BTreeSet::from_iter(&sent.path_line_hashes);
        let new_lines = self
            .list_path_lines()
            .filter(|line| !sent_hashes.contains(&hash_line(line)));
        let removed = sent
            .slices
            .keys()
            .filter(|path| !shard_paths.contains(path));
        let is_other =
            |path: &&RepoPath| !shard_paths.contains(path) && !sent.slices.contains_key(path);
        let other_paths: Vec<_> = change.paths().filter(is_other).collect();
        let mut other_list = other_paths.iter().take(MAX_OTHER_PATHS).join("\n");
        if other_paths.len() > MAX_OTHER_PATHS {
            let remaining_count = other_paths.len() - MAX_OTHER_PATHS;
            write!(other_list, "\n(and {remaining_count} more)").expect("it is a string");
        }
        let lists = [
            (
                "These entries of CHANGED PATHS are new or different:",
                new_lines.collect::<Vec<_>>().join("\n"),
            ),
            (
                "Your earlier diff of these paths is no longer part of the change. Check what \
                 depended on it:",
                removed.into_iter().join("\n"),
            ),
            (
                "These paths outside your diff changed since your last review:",
                other_list,
            ),
        ];
        let mut paragraphs = Vec::new();
        if change.is_empty() && sent.base.as_ref() == Some(self.base) {
            paragraphs.push("Nothing has changed since the last review.".to_owned());
        }
        for (introduction, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            paragraphs.push(format!(
                "{introduction}\n{}",
                delimit_section("PATHS", list)
            ));
        }
        paragraphs
    }
}
