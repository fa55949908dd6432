//! Removes from a diff the content that a deny rule hides from models.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use super::abridge::{MAX_RENDERED_BYTES, omit_hunks, render_abridged_diff};
use crate::Result;
use crate::containment::DenyRules;
use crate::git::{RenderedDiff, RenderedFile, Repo, Unquoted, UnquotedReason};
use crate::model::{RepoPath, TreeId};

/// Renders the diff from `old` to `new` without what `deny_rules` hide. It is abridged unless
/// `is_full`. `None` if it is over [`MAX_RENDERED_BYTES`].
pub fn render_permitted_diff(
    repo: &Repo,
    base: &TreeId,
    [old, new]: [&TreeId; 2],
    deny_rules: &DenyRules,
    is_full: bool,
) -> Result<Option<RenderedDiff>> {
    let includes = |path: &RepoPath| {
        deny_rules.is_empty() || !deny_rules.is_denied(&repo.to_absolute_path(path))
    };
    let mut diff = if is_full {
        repo.render_diff(old, new, &includes, MAX_RENDERED_BYTES)?
    } else {
        render_abridged_diff(repo, base, [old, new], &includes)?
    };
    if let Some(diff) = &mut diff {
        hide_denied_files(repo, base, [old, new], deny_rules, &mut diff.files)?;
    }
    Ok(diff)
}

/// Marks those of `files` that `deny_rules` cover as [`UnquotedReason::Denied`], and removes their
/// text. `files` are the changes from `old` to `new`.
pub(super) fn hide_denied_files(
    repo: &Repo,
    base: &TreeId,
    [old, new]: [&TreeId; 2],
    deny_rules: &DenyRules,
    files: &mut [RenderedFile],
) -> Result<()> {
    if deny_rules.is_empty() {
        return Ok(());
    }
    let is_denied = |path: &RepoPath| deny_rules.is_denied(&repo.to_absolute_path(path));
    // A rule covers content, so it also covers a new path that the content is moved or copied to.
    let mut derived_paths = BTreeSet::new();
    for (source, destination) in BTreeSet::from([(base, old), (base, new), (old, new)]) {
        if source != destination {
            derived_paths.extend(repo.find_derived_files(source, destination, is_denied)?);
        }
    }
    for file in files {
        let path = &file.stat.path;
        if is_denied(path)
            || file.stat.get_old_path().is_some_and(is_denied)
            || derived_paths.contains(path)
        {
            file.text.clear();
            omit_hunks(file, UnquotedReason::Denied);
        } else if file.stat.submodule_files.values().any(is_denied) {
            hide_submodule_files(file, is_denied);
        }
    }
    Ok(())
}

/// Removes the sections of the denied files from the text of a submodule update.
fn hide_submodule_files(file: &mut RenderedFile, is_denied: impl Fn(&RepoPath) -> bool) {
    let reason = UnquotedReason::Denied;
    let stat = &mut file.stat;
    let mut text = String::new();
    let mut is_hidden = false;
    for line in file.text.split_inclusive('\n') {
        if let Some(path) = stat.submodule_files.get(line) {
            is_hidden = is_denied(path);
            text.push_str(line);
            if is_hidden {
                writeln!(text, "content not quoted: {reason}").expect("it is a string");
            }
        } else if !is_hidden {
            text.push_str(line);
        }
    }
    file.text = text;
    stat.unquoted.retain(|unquoted| !is_denied(&unquoted.path));
    for path in stat.submodule_files.values().filter(|path| is_denied(path)) {
        let path = path.clone();
        stat.unquoted.push(Unquoted { path, reason });
    }
}

/// Returns the paths of `unquoted` that a deny rule hides.
pub fn list_denied_paths(unquoted: &[Unquoted]) -> Vec<RepoPath> {
    unquoted
        .iter()
        .filter(|unquoted| unquoted.reason == UnquotedReason::Denied)
        .map(|unquoted| unquoted.path.clone())
        .collect()
}
