//! Omits from a diff the bulk that nobody reads line by line, and records each omission.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use crate::Result;
use crate::git::{
    FileStat, MAX_CONTENT_BYTES, RenderedDiff, RenderedFile, Repo, Unquoted, UnquotedReason,
};
use crate::model::{ContentHash, RepoPath, TreeId};

/// The most text that is rendered.
pub const MAX_RENDERED_BYTES: usize = 256 << 20;
/// A lockfile or a generated file with more changed lines is omitted.
const LARGE_FILE_LINE_COUNT: u64 = 200;
/// A lockfile, a generated file or a deleted file with a longer patch is omitted.
const LARGE_PATCH_BYTES: usize = 20_000;
/// A run of base64 or hexadecimal of at least this length is omitted from its line.
const MIN_EMBEDDED_DATA_BYTES: usize = 4_000;

const LOCKFILES: &[&str] = &[
    "Cargo.lock",
    "Gemfile.lock",
    "Package.resolved",
    "Pipfile.lock",
    "Podfile.lock",
    "bun.lock",
    "composer.lock",
    "deno.lock",
    "flake.lock",
    "go.sum",
    "mix.lock",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "packages.lock.json",
    "pdm.lock",
    "pixi.lock",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pubspec.lock",
    "uv.lock",
    "yarn.lock",
];

/// Renders the diff from `old` to `new` with its omissions. `base` says which files are generated.
/// Only a file that satisfies `includes` has text. `None` if that is over [`MAX_RENDERED_BYTES`].
pub fn render_abridged_diff(
    repo: &Repo,
    base: &TreeId,
    [old, new]: [&TreeId; 2],
    includes: &dyn Fn(&RepoPath) -> bool,
) -> Result<Option<RenderedDiff>> {
    let mut diff = repo.render_diff(old, new, includes, MAX_RENDERED_BYTES)?;
    if diff.is_none() {
        let stats = list_abridged_stats(repo, base, old, new)?;
        let omitted = stats.iter().filter(|stat| is_omitted(stat));
        let omitted_paths: BTreeSet<_> = omitted.map(|stat| &stat.path).collect();
        diff = repo.render_diff(
            old,
            new,
            &|path| includes(path) && !omitted_paths.contains(path),
            MAX_RENDERED_BYTES,
        )?;
    }
    if let Some(diff) = &mut diff {
        abridge_files(repo, base, &mut diff.files)?;
    }
    Ok(diff)
}

/// The files of a diff that is too large to render. Embedded data is not detected.
pub(super) fn list_abridged_stats(
    repo: &Repo,
    base: &TreeId,
    old: &TreeId,
    new: &TreeId,
) -> Result<Vec<FileStat>> {
    let stats = repo.list_file_stats(old, new)?.into_iter();
    let mut files: Vec<_> = stats
        .map(|stat| RenderedFile {
            stat,
            text: String::new(),
        })
        .collect();
    abridge_files(repo, base, &mut files)?;
    Ok(files.into_iter().map(|file| file.stat).collect())
}

/// Whether the diff has no hunk of the file, although its content changed.
pub(super) fn is_omitted(stat: &FileStat) -> bool {
    stat.line_counts.is_none()
        || [
            UnquotedReason::Lockfile,
            UnquotedReason::Generated,
            UnquotedReason::LargeDeletion,
            UnquotedReason::Denied,
        ]
        .into_iter()
        .any(|reason| has_reason(stat, reason))
}

fn abridge_files(repo: &Repo, base: &TreeId, files: &mut [RenderedFile]) -> Result<()> {
    let is_large = |stat: &FileStat| {
        stat.line_counts.is_some_and(|(added, removed)| {
            added + removed > LARGE_FILE_LINE_COUNT || stat.patch_bytes > LARGE_PATCH_BYTES
        })
    };
    let candidates: Vec<_> = files
        .iter()
        .filter(|file| is_large(&file.stat) && !is_lockfile(&file.stat.path))
        .map(|file| file.stat.path.clone())
        .collect();
    let generated = repo.filter_generated(base, &candidates)?;
    for file in files {
        let stat = &file.stat;
        let mut reason = None;
        if is_large(stat) && is_lockfile(&stat.path) {
            reason = Some(UnquotedReason::Lockfile);
        } else if generated.contains(&stat.path) {
            reason = Some(UnquotedReason::Generated);
        }
        if let Some(size) = stat.deleted_bytes
            && (reason.is_some()
                || stat.patch_bytes > LARGE_PATCH_BYTES
                || has_reason(stat, UnquotedReason::TooLarge))
        {
            reason = Some(UnquotedReason::LargeDeletion);
            if size > MAX_CONTENT_BYTES {
                file.stat.line_counts = None;
                reason = Some(UnquotedReason::TooLarge);
            }
        }
        match reason {
            Some(reason) => omit_hunks(file, reason),
            None => omit_embedded_data(file),
        }
    }
    Ok(())
}

/// Whether `reason` applies to the file itself, and not to a file inside a submodule.
pub(super) fn has_reason(stat: &FileStat, reason: UnquotedReason) -> bool {
    stat.unquoted
        .iter()
        .any(|unquoted| unquoted.reason == reason && unquoted.path == stat.path)
}

/// Keeps the header, which has the file's modes.
pub(super) fn omit_hunks(file: &mut RenderedFile, reason: UnquotedReason) {
    let path = file.stat.path.clone();
    let lines = file.text.split_inclusive('\n');
    let mut header: String = lines
        .take_while(|line| !line.starts_with("--- ") && !line.starts_with("content not quoted"))
        .collect();
    if header.is_empty() {
        header = format!("diff --git a/{path} b/{path}\n");
    }
    file.text = format!("{header}content not quoted: {reason}\n");
    file.stat.unquoted = vec![Unquoted { path, reason }];
}

/// Replaces each long run of encoded data by its size and hash. The text around it is kept, so no
/// code is hidden by sharing a line or a file with data.
fn omit_embedded_data(file: &mut RenderedFile) {
    if file
        .text
        .lines()
        .all(|line| line.len() < MIN_EMBEDDED_DATA_BYTES)
    {
        return;
    }
    let is_encoded = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    let mut text = String::new();
    let mut is_change_omitted = false;
    for line in file.text.split_inclusive('\n') {
        let Some((sign @ ("+" | "-" | " "), content)) = line.split_at_checked(1) else {
            text.push_str(line);
            continue;
        };
        text.push_str(sign);
        for run in content
            .as_bytes()
            .chunk_by(|left, right| is_encoded(left) == is_encoded(right))
        {
            if run.len() >= MIN_EMBEDDED_DATA_BYTES
                && is_encoded(&run[0])
                && is_mostly_alphanumeric(run)
            {
                let hash = ContentHash::compute(run);
                write!(
                    text,
                    "⟦{} bytes of embedded data, hash {hash:.16}⟧",
                    run.len()
                )
                .expect("writing to a string cannot fail");
                is_change_omitted |= sign != " ";
            } else {
                text.push_str(str::from_utf8(run).expect("a run ends next to an ASCII byte"));
            }
        }
    }
    file.text = text;
    if is_change_omitted {
        let path = file.stat.path.clone();
        let reason = UnquotedReason::EmbeddedData;
        file.stat.unquoted.push(Unquoted { path, reason });
    }
}

/// Whether `run` has letters and digits, and too few operators to be an expression.
fn is_mostly_alphanumeric(run: &[u8]) -> bool {
    let operator_count = run
        .iter()
        .filter(|byte| !byte.is_ascii_alphanumeric())
        .count();
    run.iter().any(u8::is_ascii_digit)
        && run.iter().any(u8::is_ascii_alphabetic)
        && operator_count <= run.len() / 8
}

/// Whether a package manager generates the file at `path`.
pub fn is_lockfile(path: &RepoPath) -> bool {
    LOCKFILES
        .iter()
        .any(|name| name.as_bytes() == path.file_name())
}

/// What happened to a file, such as `added, +12 -0`.
pub fn describe_file(stat: &FileStat) -> String {
    let mut parts = Vec::from_iter(stat.origin.as_ref().map(ToString::to_string));
    match (&stat.delta.old, &stat.delta.new) {
        (None, Some(new)) if new.mode != 0o100_644 && is_omitted(stat) => {
            parts.push(format!("added, mode {:o}", new.mode));
        }
        (None, _) => parts.push("added".to_owned()),
        (_, None) => parts.push("deleted".to_owned()),
        (Some(old), Some(new)) if old.mode != new.mode => {
            parts.push(format!("mode {:o} to {:o}", old.mode, new.mode));
        }
        (_, Some(new)) if new.mode == 0o120_000 => parts.push("symbolic link modified".to_owned()),
        (_, Some(new)) if new.mode == 0o160_000 => parts.push("submodule updated".to_owned()),
        _ if stat.origin.is_some() => {}
        _ => parts.push("modified".to_owned()),
    }
    if is_omitted(stat) {
        parts.extend(stat.deleted_bytes.map(|size| format!("{size} bytes")));
    }
    parts.extend(
        stat.line_counts
            .map(|(added, removed)| format!("+{added} -{removed}")),
    );
    let own_omissions = stat
        .unquoted
        .iter()
        .filter(|unquoted| unquoted.path == stat.path);
    parts.extend(own_omissions.map(|unquoted| unquoted.reason.to_string()));
    parts.join(", ")
}
