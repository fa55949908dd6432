//! Classifies the conflicts of a merge, and finds the markers that a resolution left.

use std::collections::BTreeMap;

use crate::Result;
use crate::git::{ConflictSides, ConflictedMerge, Repo};
use crate::model::{
    BlobId, CommitId, Conflict, ConflictState, DiffKey, MergedConflicts, RepoPath, TreeId,
    format_path_list,
};

const LFS_POINTER_PREFIX: &[u8] = b"version https://git-lfs";

/// Returns the conflicts of `merge`, whose second side is `onto_tree`, and separately the paths that
/// a writer cannot resolve: binary files, links, submodules, modes, and a file against a directory.
pub(super) fn classify_conflicts(
    repo: &Repo,
    merge: &ConflictedMerge,
    onto_tree: &TreeId,
) -> Result<(MergedConflicts, Vec<RepoPath>)> {
    let change = repo.diff_trees(onto_tree, &merge.tree)?;
    let mut paths = BTreeMap::new();
    let mut unmergeable_paths = Vec::new();
    for (path, ConflictSides { ours, theirs }) in &merge.paths {
        if let Some(original_path) = strip_label(path, &merge.labels) {
            unmergeable_paths.push(original_path);
            continue;
        }
        let version = change.0.get(path).and_then(|delta| delta.new.as_ref());
        let merged_content = read_blob(repo, version.map(|version| &version.blob))?;
        let lane_content = read_blob(repo, ours.as_ref())?;
        let has_markers = contains_label(&merged_content, &merge.labels);
        let conflict = match (ours, theirs) {
            _ if has_markers && !lane_content.starts_with(LFS_POINTER_PREFIX) => {
                Conflict::Content {
                    lane_marker_count: count_marker_lines(&lane_content),
                }
            }
            (Some(_), Some(_)) => {
                unmergeable_paths.push(path.clone());
                continue;
            }
            (Some(_), None) => Conflict::MissingInBase,
            (None, Some(_)) => Conflict::MissingInLane,
            (None, None) => Conflict::MissingInBoth,
        };
        paths.insert(path.clone(), conflict);
    }
    let conflicts = MergedConflicts {
        paths,
        marker_labels: merge.labels.iter().cloned().collect(),
    };
    Ok((conflicts, unmergeable_paths))
}

/// Returns the original path of a file that git moved aside to `path`, which is `ORIGINAL~LABEL`.
pub(super) fn strip_label(path: &RepoPath, labels: &[CommitId]) -> Option<RepoPath> {
    labels.iter().find_map(|label| {
        let suffix = format!("~{label}");
        let original = path.as_bytes().strip_suffix(suffix.as_bytes())?;
        Some(RepoPath::new(original))
    })
}

/// Returns the text of a finding if a file of `diff` still has a marker of `conflicts`.
///
/// A label is found in any file, even after a formatter has rewritten its line. A marker without a
/// label is found in a conflicted file that has more such lines than both sides had.
pub(super) fn describe_remaining_markers(
    repo: &Repo,
    conflicts: &ConflictState,
    diff: &DiffKey,
) -> Result<Option<String>> {
    let change = repo.diff_trees(&diff.base, &diff.tree)?;
    let files: Vec<_> = change
        .0
        .iter()
        .filter_map(|(path, delta)| Some((path, &delta.new.as_ref()?.blob)))
        .collect();
    let blobs: Vec<_> = files.iter().map(|(_, blob)| blob.as_str()).collect();
    let mut marked_paths = Vec::new();
    let mut marker_counts = BTreeMap::new();
    repo.stream_blobs(&blobs, |index, reader| {
        let (path, _) = files[index];
        let mut content = Vec::new();
        reader.read_to_end(&mut content)?;
        if contains_label(&content, &conflicts.marker_labels) {
            marked_paths.push(path);
        } else {
            marker_counts.insert(path, count_marker_lines(&content));
        }
        Ok(())
    })?;
    for (path, marker_count) in marker_counts {
        if let Some(Conflict::Content { lane_marker_count }) = conflicts.paths.get(path)
            && marker_count > *lane_marker_count
        {
            let base_version = change.0[path].old.as_ref();
            let base_content = read_blob(repo, base_version.map(|version| &version.blob))?;
            if marker_count > lane_marker_count + count_marker_lines(&base_content) {
                marked_paths.push(path);
            }
        }
    }
    Ok((!marked_paths.is_empty()).then(|| {
        format!(
            "Conflict markers remain in {}. Resolve each conflict, and delete its `<<<<<<<`, \
             `|||||||`, `=======` and `>>>>>>>` lines with their labels. If such a line is \
             intended, as under a heading, give it another length.",
            format_path_list(marked_paths)
        )
    }))
}

/// Returns no bytes for a missing `blob`, and for a submodule's commit.
fn read_blob(repo: &Repo, blob: Option<&BlobId>) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    repo.stream_blobs(blob.map(BlobId::as_str).as_slice(), |_, reader| {
        reader.read_to_end(&mut content).map(drop)
    })?;
    Ok(content)
}

fn contains_label<'a>(content: &[u8], labels: impl IntoIterator<Item = &'a CommitId>) -> bool {
    let text = String::from_utf8_lossy(content);
    labels
        .into_iter()
        .any(|label| text.contains(label.as_str()))
}

fn count_marker_lines(content: &[u8]) -> usize {
    let is_marker = |line: &&str| match line.trim_end().split_once(' ') {
        Some((marker, _)) => ["<<<<<<<", "|||||||", ">>>>>>>"].contains(&marker),
        None => ["<<<<<<<", "|||||||", "=======", ">>>>>>>"].contains(&line.trim_end()),
    };
    let text = String::from_utf8_lossy(content);
    text.lines().filter(is_marker).count()
}
