//! Claude Code's rule files: Markdown in `.claude/rules/`, with optional `paths:` front matter.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use itertools::Itertools;
use serde::Deserialize;
use walkdir::WalkDir;

use super::imports::resolve_path;
use crate::Result;
use crate::git::Repo;
use crate::model::{RepoPath, TreeId};

const RULES_DIRECTORY: &str = ".claude/rules/";

#[derive(Deserialize)]
struct FrontMatter {
    paths: Patterns,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Patterns {
    /// Separated by commas.
    Line(String),
    List(Vec<String>),
}

/// Lists the rule files of each of the directories `prefixes`, in `base` or on disk.
pub(super) fn list_rule_files(
    repo: &Repo,
    base: &TreeId,
    prefixes: &[String],
) -> Result<BTreeSet<String>> {
    let listing = repo.list_tree(base)?;
    let mut paths = BTreeSet::new();
    for entry in listing.iter() {
        let Ok(path) = str::from_utf8(entry.path) else {
            continue;
        };
        if !path.contains(".claude") {
            continue;
        }
        paths.insert(path.to_owned());
        if !entry.is_symlink()
            || is_markdown(path)
            || !format!("{path}/rules/").contains(RULES_DIRECTORY)
        {
            continue;
        }
        // The link may lead to a directory of rules.
        let Some(version) = entry.parse_version() else {
            continue;
        };
        repo.read_texts(&[&version], |_, target| {
            if let Some(directory) = resolve_path(path, target) {
                let target_paths = listing
                    .iter()
                    .filter_map(|entry| str::from_utf8(entry.path).ok());
                let suffixes = target_paths
                    .filter_map(|path| path.strip_prefix(&directory)?.strip_prefix('/'));
                paths.extend(suffixes.map(|suffix| format!("{path}/{suffix}")));
            }
            Ok(())
        })?;
    }
    for prefix in prefixes {
        let directory = repo.root().join(prefix).join(RULES_DIRECTORY);
        for entry in WalkDir::new(directory).into_iter().flatten() {
            let path = entry.path().strip_prefix(repo.root()).ok();
            paths.extend(path.and_then(|path| path.to_str()).map(str::to_owned));
        }
    }
    paths.retain(|path| {
        let directory = path.split_once(RULES_DIRECTORY).map(|(prefix, _)| prefix);
        is_markdown(path)
            && !path.contains(char::is_control)
            && directory.is_some_and(|directory| prefixes.iter().any(|prefix| prefix == directory))
    });
    Ok(paths)
}

fn is_markdown(path: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, extension)| extension == "md")
}

/// False if `path` is a rule whose `text` limits it to patterns that match none of `changed_paths`.
/// A rule whose patterns cannot be parsed applies everywhere.
pub(super) fn is_applicable(path: &str, text: &str, changed_paths: &[&RepoPath]) -> bool {
    let Some((prefix, _)) = path.split_once(RULES_DIRECTORY) else {
        return true;
    };
    let Some(globs) = parse_globs(text) else {
        return true;
    };
    changed_paths
        .iter()
        .filter_map(|path| path.as_bytes().strip_prefix(prefix.as_bytes()))
        .any(|path| globs.is_match(OsStr::from_bytes(path)))
}

fn parse_globs(text: &str) -> Option<GlobSet> {
    let mut lines = text.trim_start().lines();
    if lines.next()?.trim_end() != "---" {
        return None;
    }
    let yaml = lines.take_while(|line| line.trim_end() != "---").join("\n");
    let lines = match serde_saphyr::from_str::<FrontMatter>(&yaml).ok()?.paths {
        Patterns::Line(line) => vec![line],
        Patterns::List(lines) => lines,
    };
    let mut builder = GlobSetBuilder::new();
    for pattern in lines.iter().flat_map(|line| split_patterns(line)) {
        // As in gitignore, a pattern with no slash matches at any depth, and one that matches a
        // directory matches everything in it.
        let pattern = pattern.trim_end_matches('/');
        let prefix = if pattern.contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        for suffix in ["", "/**"] {
            let glob = format!("{prefix}{pattern}{suffix}");
            builder.add(
                GlobBuilder::new(&glob)
                    .literal_separator(true)
                    .build()
                    .ok()?,
            );
        }
    }
    let globs = builder.build().ok()?;
    (!globs.is_empty()).then_some(globs)
}

/// Splits `line` at the commas outside braces.
fn split_patterns(line: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let patterns = line.split(move |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    patterns
        .map(str::trim)
        .filter(|pattern| !pattern.is_empty())
}
