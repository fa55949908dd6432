//! Finds the old file that each added file was renamed or copied from. This affects only display.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{Origin, Renderer};
use crate::Result;
use crate::git::plumbing::{build_output_error, split_nul};
use crate::git::repo::Repo;
use crate::model::{BlobId, Change, FileDelta, FileVersion, RepoPath, TreeId};

/// A less similar file is easier to read in full than as an edited copy. A rename needs git's 50%.
const MIN_COPY_SIMILARITY_PERCENT: u32 = 80;
/// A smaller copy is quoted in full.
const MIN_COPY_BYTES: u64 = 1_000;

/// The origin of each added path that has one, with the origin's old version.
pub(super) type Origins = BTreeMap<RepoPath, (Origin, FileVersion)>;

/// An added file that git finds similar to an old file.
struct SimilarFile {
    old_path: RepoPath,
    new_path: RepoPath,
    similarity_percent: u32,
}

/// The deleted files that no rename has claimed, by content. Each path is stored reversed, so that
/// the paths with the longest common suffix are adjacent.
#[derive(Default)]
struct DeletedFiles<'a>(BTreeMap<&'a BlobId, BTreeSet<Vec<u8>>>);

impl DeletedFiles<'_> {
    /// Removes the file with the content `blob` whose path has the longest suffix of `new_path`.
    fn take_closest(&mut self, blob: &BlobId, new_path: &RepoPath) -> Option<RepoPath> {
        let candidates = self.0.get_mut(blob)?;
        let key = reverse_bytes(new_path.as_bytes());
        let previous = candidates.range(..key.clone()).next_back();
        let next = candidates.range(key.clone()..).next();
        let count_common_bytes = |candidate: &&Vec<u8>| {
            let pairs = std::iter::zip(*candidate, &key);
            pairs.take_while(|(left, right)| left == right).count()
        };
        let closest = previous
            .into_iter()
            .chain(next)
            .max_by_key(count_common_bytes)?
            .clone();
        candidates.remove(&closest);
        Some(RepoPath::new(reverse_bytes(&closest)))
    }
}

fn reverse_bytes(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

/// Only regular files are paired. A relative symbolic link changes meaning when it moves.
fn get_regular_file(version: Option<&FileVersion>) -> Option<&FileVersion> {
    version.filter(|version| version.mode & 0o170_000 == 0o100_000)
}

fn list_added_files(change: &Change) -> impl Iterator<Item = (&RepoPath, &FileVersion)> {
    let added = change.0.iter().filter(|(_, delta)| delta.old.is_none());
    added.filter_map(|(path, delta)| Some((path, get_regular_file(delta.new.as_ref())?)))
}

impl Renderer<'_> {
    /// Finds the origins of the files that `change`, which is from `old` to `new`, adds.
    pub(super) fn find_origins(
        &self,
        old: &TreeId,
        new: &TreeId,
        change: &Change,
    ) -> Result<Origins> {
        let get_old_file = |path: &RepoPath| get_regular_file(change.0.get(path)?.old.as_ref());
        let build_rename = |path: RepoPath| {
            let version = get_old_file(&path)
                .expect("the path is a deleted file")
                .clone();
            let is_copy = false;
            (Origin { path, is_copy }, version)
        };
        let mut deleted = DeletedFiles::default();
        let mut source_count = 0;
        for (path, delta) in &change.0 {
            let Some(version) = get_old_file(path) else {
                continue;
            };
            source_count += 1;
            if delta.new.is_none() {
                let paths = deleted.0.entry(&version.blob).or_default();
                paths.insert(reverse_bytes(path.as_bytes()));
            }
        }
        // Git pairs identical files across directories, so exact renames are paired here. The
        // deepest path goes first, because its suffix is the least ambiguous.
        let mut added: Vec<_> = list_added_files(change).collect();
        added.sort_by_cached_key(|(path, _)| Reverse(path.ancestors().count()));
        let mut origins = Origins::new();
        for (path, version) in &added {
            if let Some(old_path) = deleted.take_closest(&version.blob, path) {
                origins.insert((*path).clone(), build_rename(old_path));
            }
        }
        added.retain(|(path, _)| !origins.contains_key(path));
        if added.is_empty() {
            return Ok(origins);
        }

        let mut copies = self.find_exact_copies(old, &added)?;
        let mut similar_files = Vec::new();
        if source_count > 0 {
            similar_files = self.find_similar_files(old, new)?;
        }
        similar_files.sort_by_key(|file| Reverse(file.similarity_percent));
        for file in similar_files {
            let Some(version) = get_old_file(&file.old_path) else {
                continue;
            };
            if origins.contains_key(&file.new_path) {
                continue;
            }
            if let Some(old_path) = deleted.take_closest(&version.blob, &file.new_path) {
                origins.insert(file.new_path, build_rename(old_path));
            } else if file.similarity_percent >= MIN_COPY_SIMILARITY_PERCENT {
                copies
                    .entry(file.new_path)
                    .or_insert((file.old_path, version.clone()));
            }
        }
        copies.retain(|path, _| !origins.contains_key(path));
        let sizes = self.read_sizes(copies.values().map(|(_, version)| &version.blob))?;
        for ((new_path, (path, version)), size) in std::iter::zip(copies, sizes) {
            if size >= MIN_COPY_BYTES {
                let is_copy = true;
                origins.insert(new_path, (Origin { path, is_copy }, version));
            }
        }
        Ok(origins)
    }

    /// Maps each of `added` whose content `old` already has to the first file with that content.
    fn find_exact_copies(
        &self,
        old: &TreeId,
        added: &[(&RepoPath, &FileVersion)],
    ) -> Result<BTreeMap<RepoPath, (RepoPath, FileVersion)>> {
        let mut paths_by_blob: HashMap<_, _> = added
            .iter()
            .map(|(path, version)| (version.blob.as_str().as_bytes(), *path))
            .into_group_map();
        let mut copies = BTreeMap::new();
        for entry in self.repo.list_tree(old)?.iter() {
            if entry.is_regular_file()
                && let Some(paths) = paths_by_blob.get_mut(entry.object_id())
                && let Some(version) = entry.parse_version()
            {
                for path in paths.drain(..) {
                    copies.insert(path.clone(), (RepoPath::new(entry.path), version.clone()));
                }
            }
        }
        Ok(copies)
    }

    /// Lists the added files that are at least 50% similar to a deleted or modified file.
    fn find_similar_files(&self, old: &TreeId, new: &TreeId) -> Result<Vec<SimilarFile>> {
        // `-l0` removes the rename limit, above which git would skip the search.
        let output = self
            .build_command(&["diff-tree", "-r", "-z", "--name-status"])
            .args(["--find-copies=50%", "-l0", "--diff-filter=RC"])
            .args([old.as_str(), new.as_str()])
            .run()?;
        let parse_record = |(status, old_path, new_path): (&[u8], &[u8], &[u8])| {
            Some(SimilarFile {
                old_path: RepoPath::new(old_path),
                new_path: RepoPath::new(new_path),
                similarity_percent: str::from_utf8(&status[1..]).ok()?.parse().ok()?,
            })
        };
        let files: Option<_> = split_nul(&output).tuples().map(parse_record).collect();
        files.ok_or_else(|| build_output_error(&output))
    }

    /// Returns the size of each of `blobs`, or 0 for one that is missing.
    fn read_sizes<'a>(&self, blobs: impl Iterator<Item = &'a BlobId>) -> Result<Vec<u64>> {
        let input: String = blobs.flat_map(|blob| [blob.as_str(), "\n"]).collect();
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let command = self.build_command(&["cat-file", "--batch-check=%(objectsize)"]);
        let output = command.stdin(input).run_to_string()?;
        Ok(output
            .lines()
            .map(|line| line.parse().unwrap_or(0))
            .collect())
    }
}

impl Repo {
    /// Lists the changed files whose content comes from a file of `base` for which `is_source` is
    /// true, whether or not that file changed. An added file must be at least 50% similar to it.
    /// A modified file may have been similar already, so it must be identical.
    pub fn find_derived_files(
        &self,
        base: &TreeId,
        tree: &TreeId,
        is_source: impl Fn(&RepoPath) -> bool,
    ) -> Result<BTreeSet<RepoPath>> {
        let change = self.diff_trees(base, tree)?;
        let mut candidates = Change::default();
        for entry in self.list_tree(base)?.iter() {
            let path = RepoPath::new(entry.path);
            if entry.is_regular_file() && is_source(&path) {
                let old = entry.parse_version();
                candidates.0.insert(path, FileDelta { old, new: None });
            }
        }
        let source_count = candidates.0.len();
        let source_versions = candidates.0.values().filter_map(|delta| delta.old.clone());
        let source_blobs: BTreeSet<_> = source_versions.map(|version| version.blob).collect();
        for (path, delta) in &change.0 {
            let Some(version) = get_regular_file(delta.new.as_ref()) else {
                continue;
            };
            let is_candidate = delta
                .old
                .as_ref()
                .is_none_or(|old| old.blob != version.blob && source_blobs.contains(&version.blob));
            if is_candidate && !is_source(path) {
                let new = Some(version.clone());
                candidates
                    .0
                    .insert(path.clone(), FileDelta { old: None, new });
            }
        }
        if source_count == 0 || candidates.0.len() == source_count {
            return Ok(BTreeSet::new());
        }
        let (sources, added) = self.build_change_trees(&candidates)?;
        let renderer = self.create_renderer(&sources, &added)?;
        let files = renderer.find_similar_files(&sources, &added)?;
        let blobs = files
            .iter()
            .flat_map(|file| &candidates.0[&file.new_path].new);
        let sizes = renderer.read_sizes(blobs.map(|version| &version.blob))?;
        // An empty file reveals nothing of another empty file.
        let derived = std::iter::zip(files, sizes).filter(|(_, size)| *size > 0);
        Ok(derived.map(|(file, _)| file.new_path).collect())
    }
}
