//! Formats the files that were renamed without any other change, collapsed by directory.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::git::plumbing::split_path;
use crate::model::RepoPath;
use crate::text;

/// Fewer files get one line each.
const MIN_GROUP_SIZE: usize = 4;
/// A directory's line has at most one exception for this many files.
const FILES_PER_EXCEPTION: usize = 3;

/// An old path and a new path.
pub(super) type Rename<'a> = (&'a [u8], &'a [u8]);

/// Returns lines that determine every one of `renames`. `unchanged_paths` is the sorted list of
/// the files that the diff does not touch.
pub(super) fn format_renames(renames: Vec<Rename>, unchanged_paths: &[&[u8]]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut remaining = Vec::new();
    collapse_directory(b"", renames, unchanged_paths, &mut lines, &mut remaining);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (old_path, new_path) in remaining {
        let (old_directory, old_name) = split_path(old_path);
        let (new_directory, new_name) = split_path(new_path);
        let key = (old_directory, new_directory, old_name == new_name);
        groups.entry(key).or_default().push((old_path, new_path));
    }
    for ((old_directory, new_directory, is_name_kept), renames) in groups {
        if is_name_kept && renames.len() >= MIN_GROUP_SIZE {
            let mut names = renames
                .iter()
                .map(|(path, _)| format_path(split_path(path).1));
            let directories = format_directories(old_directory, new_directory);
            lines.push(format!(
                "{directories} (renamed unchanged: only {})",
                names.join(", ")
            ));
            continue;
        }
        for (old_path, new_path) in renames {
            let [old_path, new_path] = [old_path, new_path].map(format_path);
            lines.push(format!("{old_path} => {new_path} (renamed unchanged)"));
        }
    }
    lines.sort();
    lines
}

/// Adds a line for the directory `prefix` if most of its files moved to one directory, and
/// otherwise tries its subdirectories. `prefix` is empty or ends in a slash, and contains the old
/// path of each of `renames`. Those that no line covers are added to `remaining`.
fn collapse_directory<'a>(
    prefix: &[u8],
    renames: Vec<Rename<'a>>,
    unchanged_paths: &[&[u8]],
    lines: &mut Vec<String>,
    remaining: &mut Vec<Rename<'a>>,
) {
    let get_new_prefix = |(old_path, new_path): &Rename<'a>| {
        let new_prefix = new_path.strip_suffix(&old_path[prefix.len()..])?;
        (new_prefix.is_empty() || new_prefix.ends_with(b"/")).then_some(new_prefix)
    };
    let unchanged_paths =
        &unchanged_paths[unchanged_paths.partition_point(|path| *path < prefix)..];
    let unchanged_paths =
        &unchanged_paths[..unchanged_paths.partition_point(|path| path.starts_with(prefix))];
    let counts = renames.iter().filter_map(get_new_prefix).counts();
    if let Some((new_prefix, count)) = counts.into_iter().max_by_key(|&(_, count)| count)
        && count >= MIN_GROUP_SIZE
        && (renames.len() - count + unchanged_paths.len()) * FILES_PER_EXCEPTION <= count
    {
        let mut line = format!(
            "{} ({count} files renamed unchanged: all that are not listed separately",
            format_directories(prefix, new_prefix)
        );
        if !unchanged_paths.is_empty() {
            let mut names = unchanged_paths
                .iter()
                .map(|path| format_path(&path[prefix.len()..]));
            line = format!("{line}, except {}", names.join(", "));
        }
        lines.push(line + ")");
        remaining.extend(
            renames
                .iter()
                .filter(|rename| get_new_prefix(rename) != Some(new_prefix)),
        );
        return;
    }
    let mut subdirectories = BTreeMap::<_, Vec<_>>::new();
    for rename @ (old_path, _) in renames {
        match old_path[prefix.len()..]
            .iter()
            .position(|&byte| byte == b'/')
        {
            Some(index) => subdirectories
                .entry(&old_path[..=prefix.len() + index])
                .or_default()
                .push(rename),
            None => remaining.push(rename),
        }
    }
    for (prefix, renames) in subdirectories {
        collapse_directory(prefix, renames, unchanged_paths, lines, remaining);
    }
}

fn format_directories(old_directory: &[u8], new_directory: &[u8]) -> String {
    let format_directory =
        |directory: &[u8]| match directory.strip_suffix(b"/").unwrap_or(directory) {
            b"" => "./".to_owned(),
            directory => format_path(&[directory, b"/"].concat()),
        };
    format!(
        "{} => {}",
        format_directory(old_directory),
        format_directory(new_directory)
    )
}

/// Quotes a path that could be mistaken for the text around it, or for a line of a patch.
fn format_path(path: &[u8]) -> String {
    let path = text::escape_bytes(RepoPath::new(path).to_string().as_bytes());
    if !path.starts_with('"') && (path.contains(' ') || path.starts_with(['+', '-', '@'])) {
        format!("\"{path}\"")
    } else {
        path
    }
}
