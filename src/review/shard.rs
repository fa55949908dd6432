//! Partitions a diff into shards, at boundaries that stay in place from one round to the next.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{ContentHash, RepoPath};

const HUNK_PREFIX: &str = "@@ ";
/// The number of lines after a boundary by which it is found again in an edited patch.
const ANCHOR_LINE_COUNT: usize = 3;
const MAX_ANCHOR_LINE_BYTES: usize = 200;

/// One file of the diff. The files are sorted by `path`.
pub(super) struct ShardFile<'a> {
    pub path: &'a RepoPath,
    pub patch: String,
    /// The size that the file counts as if `patch` is empty, because a reviewer has to open it.
    pub listed_bytes: usize,
}

/// Identifies a shard's thread from one round to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ShardId(u64);

impl ShardId {
    fn generate() -> Self {
        Self(fastrand::u64(..))
    }
}

/// A contiguous part of the diff.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Shard {
    pub id: ShardId,
    range: Range<Position>,
}

/// The part of one file that is in a shard.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Slice {
    pub file_index: usize,
    /// The bytes of the file's patch.
    pub range: Range<usize>,
}

/// The start of a shard, in a form that applies to a later version of the diff.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Boundary {
    id: ShardId,
    path: RepoPath,
    offset: usize,
    /// The hash of the lines at `offset`, unless that is 0.
    anchor: Option<ContentHash>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    file_index: usize,
    /// 0, or less than the length of the file's patch.
    offset: usize,
}

impl Position {
    fn at_file(file_index: usize) -> Self {
        Self {
            file_index,
            offset: 0,
        }
    }
}

/// Returns at least one shard. Each byte of each patch, and each file, is in exactly one.
///
/// A shard of `boundaries` keeps its id until it is a quarter over `max_bytes`.
pub(super) fn partition_diff(
    files: &[ShardFile],
    boundaries: &[Boundary],
    max_bytes: usize,
) -> Vec<Shard> {
    let end = Position::at_file(files.len());
    let mut shards: Vec<Shard> = Vec::new();
    for boundary in boundaries {
        let mut start = Position::at_file(0);
        if let Some(previous) = shards.last_mut() {
            start = locate_boundary(files, boundary).max(previous.range.start);
            previous.range.end = start;
        }
        shards.push(Shard {
            id: boundary.id,
            range: start..end,
        });
    }
    if shards.is_empty() {
        return pack_range(files, Position::at_file(0)..end, max_bytes);
    }
    if shards.len() > 1 && shards.iter().any(|shard| shard.range.is_empty()) {
        shards.retain(|shard| !shard.range.is_empty());
        // No thread is left to be told that a whole shard is gone. The first shard checks that the
        // change is complete, so it is reviewed anew.
        match shards.first_mut() {
            Some(first) => first.id = ShardId::generate(),
            None => return pack_range(files, end..end, max_bytes),
        }
    }
    let repack = |shard: Shard| {
        if shard.count_bytes(files) <= max_bytes + max_bytes / 4 {
            return vec![shard];
        }
        pack_range(files, shard.range, max_bytes)
    };
    shards.into_iter().flat_map(repack).collect()
}

/// Returns the boundaries from which [`partition_diff`] restores `shards`.
pub(super) fn list_boundaries(files: &[ShardFile], shards: &[Shard]) -> Vec<Boundary> {
    let to_boundary = |shard: &Shard| {
        let Position { file_index, offset } = shard.range.start;
        let file = files.get(file_index);
        Boundary {
            id: shard.id,
            path: file.map_or_else(|| RepoPath::new(""), |file| file.path.clone()),
            offset,
            anchor: match file {
                Some(file) if offset > 0 => Some(compute_anchor(&file.patch[offset..])),
                _ => None,
            },
        }
    };
    shards.iter().map(to_boundary).collect()
}

impl Shard {
    pub fn list_slices(&self, files: &[ShardFile]) -> Vec<Slice> {
        let Range { start, end } = self.range;
        let end_index = end.file_index + usize::from(end.offset > 0);
        let to_slice = |file_index: usize| {
            let mut range = 0..files[file_index].patch.len();
            if file_index == start.file_index {
                range.start = start.offset;
            }
            if file_index == end.file_index {
                range.end = end.offset;
            }
            Slice { file_index, range }
        };
        (start.file_index..end_index).map(to_slice).collect()
    }

    pub fn count_bytes(&self, files: &[ShardFile]) -> usize {
        let slices = self.list_slices(files).into_iter();
        slices
            .map(|slice| files[slice.file_index].count_bytes(slice.range))
            .sum()
    }

    /// Returns new shards of at most `max_bytes` that replace this one.
    pub fn split(&self, files: &[ShardFile], max_bytes: usize) -> Vec<Self> {
        pack_range(files, self.range.clone(), max_bytes)
    }
}

impl ShardFile<'_> {
    fn count_bytes(&self, range: Range<usize>) -> usize {
        if self.patch.is_empty() {
            self.listed_bytes
        } else {
            range.len()
        }
    }
}

fn pack_range(files: &[ShardFile], range: Range<Position>, max_bytes: usize) -> Vec<Shard> {
    let mut shards = Vec::new();
    let mut start = range.start;
    loop {
        let end = find_shard_end(files, start..range.end, max_bytes);
        shards.push(Shard {
            id: ShardId::generate(),
            range: start..end,
        });
        if end == range.end {
            return shards;
        }
        start = end;
    }
}

/// Returns the end of the first shard of `range`. It prefers the boundary between the least related
/// directories, and cuts only a file that is larger than a shard.
fn find_shard_end(files: &[ShardFile], range: Range<Position>, max_bytes: usize) -> Position {
    let remainder = Shard {
        id: ShardId(0),
        range: range.clone(),
    };
    let mut total_bytes = 0;
    // The files that may start the next shard, because this one is two thirds full.
    let mut candidates = Vec::new();
    for Slice {
        file_index,
        range: bytes,
    } in remainder.list_slices(files)
    {
        let file = &files[file_index];
        if total_bytes * 3 >= max_bytes * 2 {
            candidates.push(file_index);
        }
        let byte_count = file.count_bytes(bytes.clone());
        let is_first = file_index == range.start.file_index;
        if total_bytes + byte_count <= max_bytes || (is_first && file.patch.is_empty()) {
            total_bytes += byte_count;
            continue;
        }
        let rank = |&index: &usize| {
            let depth = count_common_directories(files[index - 1].path, files[index].path);
            (depth, Reverse(index))
        };
        if let Some(index) = candidates.into_iter().min_by_key(rank) {
            return Position::at_file(index);
        }
        if byte_count <= max_bytes || file.patch.is_empty() {
            return Position::at_file(file_index);
        }
        let window = bytes.start..bytes.start + max_bytes - total_bytes;
        return Position {
            file_index,
            offset: find_cut(&file.patch, window),
        };
    }
    range.end
}

/// Returns an offset after the start of `window`: of a hunk if possible, else of a line.
fn find_cut(patch: &str, window: Range<usize>) -> usize {
    let end = patch.floor_char_boundary(window.end);
    let middle = patch.floor_char_boundary(window.start.midpoint(end));
    let text = &patch[middle..end];
    let newline = text.rfind("\n@@ ").or_else(|| text.rfind('\n'));
    newline.map_or(end, |index| middle + index + 1)
}

fn count_common_directories(left: &RepoPath, right: &RepoPath) -> usize {
    std::iter::zip(left.as_bytes(), right.as_bytes())
        .take_while(|(left, right)| left == right)
        .filter(|(byte, _)| **byte == b'/')
        .count()
}

/// Any position is correct, since each shard's content is compared with what its thread has. The
/// same position avoids a call.
fn locate_boundary(files: &[ShardFile], boundary: &Boundary) -> Position {
    let file_index = files.partition_point(|file| *file.path < boundary.path);
    let (Some(file), Some(anchor)) = (files.get(file_index), &boundary.anchor) else {
        return Position::at_file(file_index);
    };
    if *file.path != boundary.path {
        return Position::at_file(file_index);
    }
    let patch = &file.patch;
    let old_offset = patch.floor_char_boundary(boundary.offset);
    let mut offsets: Vec<_> = patch.match_indices('\n').map(|(at, _)| at + 1).collect();
    offsets.sort_by_key(|offset| offset.abs_diff(old_offset));
    let nearest_line = offsets
        .first()
        .copied()
        .filter(|offset| offset.abs_diff(old_offset) <= MAX_ANCHOR_LINE_BYTES);
    let offset = std::iter::once(old_offset)
        .chain(offsets)
        .find(|&offset| compute_anchor(&patch[offset..]) == *anchor)
        .or(nearest_line)
        .unwrap_or(old_offset);
    if offset == patch.len() {
        return Position::at_file(file_index + 1);
    }
    Position { file_index, offset }
}

fn compute_anchor(text: &str) -> ContentHash {
    let text = &text[..text.floor_char_boundary(ANCHOR_LINE_COUNT * MAX_ANCHOR_LINE_BYTES)];
    let lines = text.split_inclusive('\n').take(ANCHOR_LINE_COUNT);
    ContentHash::compute(lines.map(normalize_line).collect::<String>())
}

/// Removes what an edit elsewhere in the file changes: blob ids, and a hunk's line numbers.
pub(super) fn normalize_line(line: &str) -> &str {
    if line.starts_with(HUNK_PREFIX) {
        "@@\n"
    } else if line.starts_with("index ") {
        ""
    } else {
        line
    }
}

/// Returns the numbers, in the old and the new file, of the line at `offset` of `patch`.
pub(super) fn find_line_numbers(patch: &str, offset: usize) -> [u64; 2] {
    let mut numbers = [0, 0];
    let mut line_start = 0;
    for line in patch.split_inclusive('\n') {
        if line_start > offset {
            break;
        }
        line_start += line.len();
        if let Some(header) = line.strip_prefix(HUNK_PREFIX) {
            for (number, field) in numbers.iter_mut().zip(header.split(' ')) {
                let digits = field.trim_start_matches(['-', '+']).split(',').next();
                *number = digits.and_then(|text| text.parse().ok()).unwrap_or(0);
            }
        } else if line_start <= offset {
            numbers[0] += u64::from(line.starts_with([' ', '-']));
            numbers[1] += u64::from(line.starts_with([' ', '+']));
        }
    }
    numbers
}

/// Returns `range` of `patch`, after the headers that say where it is.
pub(super) fn format_slice(patch: &str, range: Range<usize>) -> String {
    let mut text = String::new();
    if range.start > 0 {
        let header_end = patch.find("\n@@ ").map_or(0, |index| index + 1);
        text += &patch[..header_end.min(range.start)];
        if range.start > header_end && !patch[range.start..].starts_with(HUNK_PREFIX) {
            let [old, new] = find_line_numbers(patch, range.start);
            text.extend([&format!("@@ -{old} +{new} @@"), " continued\n"]);
        }
    }
    text += &patch[range.clone()];
    if range.end < patch.len() {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text += "\\ This file continues in the next shard\n";
    }
    text
}
