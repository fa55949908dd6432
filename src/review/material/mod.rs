//! Builds a shard's prompt: all of it for a new thread, or what a resumed thread lacks.

mod update;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::json;

use super::input::{DiffInput, delimit_section};
use super::shard::{self, ShardFile, Slice};
use super::thread::SentSlice;
use crate::git::Repo;
use crate::model::{ContentHash, RepoPath, TreeId};
use crate::secret::Redactor;

/// The share of a shard that an unquoted file takes.
const LISTED_FILE_BYTES: usize = 500;
const REGULAR_FILE_MODES: [u32; 2] = [0o100_644, 0o100_755];

/// The diff under review, in the form that is partitioned.
pub(super) struct DiffMaterial<'a> {
    repo: &'a Repo,
    pub base: &'a TreeId,
    tree: &'a TreeId,
    max_bytes: usize,
    redactor: &'a Redactor,
    pub diff: &'a DiffInput,
    /// The patches are redacted first, because a credential that is cut in two is not recognized.
    pub files: Vec<ShardFile<'a>>,
    changed_paths: String,
    /// The paths that are not quoted in full.
    unquoted_paths: BTreeSet<RepoPath>,
}

impl<'a> DiffMaterial<'a> {
    pub fn new(
        repo: &'a Repo,
        [base, tree]: [&'a TreeId; 2],
        diff: &'a DiffInput,
        redactor: &'a Redactor,
        max_bytes: usize,
    ) -> Self {
        let files = diff.files.iter().map(|file| ShardFile {
            path: &file.path,
            patch: redactor.redact(&file.patch).into_owned(),
            listed_bytes: usize::from(file.needs_review) * LISTED_FILE_BYTES,
        });
        let unquoted = diff.list_unquoted().into_iter();
        Self {
            repo,
            base,
            tree,
            max_bytes,
            redactor,
            diff,
            files: files.collect(),
            changed_paths: diff.format_changed_paths(),
            unquoted_paths: unquoted.map(|unquoted| unquoted.path).collect(),
        }
    }

    /// Returns what a thread has once it has received `slices`.
    pub fn describe_slices(&self, slices: &[Slice]) -> BTreeMap<RepoPath, SentSlice> {
        let to_entry = |slice: &Slice| {
            let path = self.files[slice.file_index].path.clone();
            (path, self.describe_slice(slice))
        };
        slices.iter().map(to_entry).collect()
    }

    fn describe_slice(&self, slice: &Slice) -> SentSlice {
        let file = &self.diff.files[slice.file_index];
        let patch = &self.files[slice.file_index].patch;
        let delta = self.diff.change.0.get(&file.path);
        let is_regular = delta.is_some_and(|delta| {
            let mut versions = delta.old.iter().chain(&delta.new);
            versions.all(|version| REGULAR_FILE_MODES.contains(&version.mode))
        });
        let is_plain = is_regular && !patch.is_empty() && !self.unquoted_paths.contains(&file.path);
        if slice.range.len() == patch.len() {
            return SentSlice {
                hash: ContentHash::compute(json!([delta, file.old_path, patch]).to_string()),
                range: None,
                old_path: file.old_path.clone(),
                is_plain,
            };
        }
        // The quoted text identifies a plain file's slice, so an edit changes no other slice.
        let version = if is_plain { None } else { delta };
        let text = normalize_patch(&patch[slice.range.clone()]);
        let is_last = slice.range.end == patch.len();
        SentSlice {
            hash: ContentHash::compute(json!([version, file.old_path, text, is_last]).to_string()),
            range: Some(slice.range.clone()),
            old_path: file.old_path.clone(),
            is_plain: false,
        }
    }

    fn format_slice(&self, slice: &Slice) -> String {
        let patch = &self.files[slice.file_index].patch;
        if slice.range.len() == patch.len() {
            return self.diff.files[slice.file_index].patch.clone();
        }
        shard::format_slice(patch, slice.range.clone())
    }

    fn list_path_lines(&self) -> impl Iterator<Item = &str> {
        let lines = self.changed_paths.lines();
        lines.filter(|line| !(line.starts_with("===== ") && line.ends_with(" =====")))
    }

    pub fn hash_path_lines(&self) -> Vec<u64> {
        self.list_path_lines().map(hash_line).collect()
    }

    /// Returns the paths of `slices` that a response must list in `reviewed_paths`.
    pub fn list_required_paths(&self, slices: &[Slice]) -> Vec<RepoPath> {
        let files = slices
            .iter()
            .map(|slice| &self.diff.files[slice.file_index]);
        files
            .filter(|file| file.needs_review)
            .map(|file| file.path.clone())
            .collect()
    }

    /// Returns the diff of a new thread, for shard `index` of `shard_count`.
    pub fn format_shard(&self, slices: &[Slice], index: usize, shard_count: usize) -> String {
        if shard_count == 1 {
            return format!("The whole change:\n{}", self.diff.format_section());
        }
        let completeness_rule = if index == 0 {
            "You alone also check that the change as a whole omits nothing that its plan or \
             purpose requires. Search the working tree before you report an omission."
        } else {
            "Another reviewer checks that the change as a whole is complete."
        };
        let paths = std::iter::zip(1_usize.., self.list_required_paths(slices))
            .map(|(number, path)| format!("#{number} {path}"))
            .join("\n");
        let patches: Vec<_> = slices.iter().map(|it| self.format_slice(it)).collect();
        format!(
            "{}\n\n{}{completeness_rule}\n\nThe paths of shard {} of {shard_count}. In this \
             reply's `reviewed_paths`, write only the number of each, such as \"#1\":\n{}\n\n{}",
            self.changed_paths,
            include_str!("../shard.md"),
            index + 1,
            delimit_section("SHARD PATHS", &paths),
            DiffInput::format_patches(patches.iter().map(String::as_str))
        )
    }

    /// Returns the file that `location` names, and the offset of its line in the file's patch.
    pub fn locate(&self, location: &str) -> Option<(usize, usize)> {
        let names = self.files.iter().map(|file| file.path.to_string());
        let (file_index, name) = names
            .enumerate()
            .filter(|(_, name)| location.contains(name))
            .max_by_key(|(_, name)| name.len())?;
        let (_, rest) = location.split_once(&name)?;
        let mut numbers = rest.split(|character: char| !character.is_ascii_digit());
        let line_number = numbers.find_map(|digits| digits.parse().ok()).unwrap_or(0);
        let patch = &self.files[file_index].patch;
        let offsets: Vec<_> = patch.match_indices('\n').map(|(at, _)| at).collect();
        let index = offsets
            .partition_point(|&offset| shard::find_line_numbers(patch, offset)[1] < line_number);
        let offset = offsets.get(index).or(offsets.last()).copied();
        Some((file_index, offset.unwrap_or(0)))
    }
}

fn normalize_patch(patch: &str) -> String {
    let lines = patch.split_inclusive('\n');
    lines.map(shard::normalize_line).collect()
}

fn hash_line(line: &str) -> u64 {
    u64::from_str_radix(&ContentHash::compute(line).as_str()[..16], 16)
        .expect("a hash is hexadecimal")
}
