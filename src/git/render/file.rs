//! Renders one file's change from its content, in the format of git's patch.

use std::fmt::Write as _;
use std::io::BufRead;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::content::Content;
use super::submodule::is_gitlink;
use super::{FileStat, RenderedFile, Renderer, SMALL_EXPANSION_BYTES, Unquoted, UnquotedReason};
use crate::model::RepoPath;
use crate::{Result, text};

/// After this time the line diff is completed with longer hunks, which are still correct.
const LINE_DIFF_TIMEOUT: Duration = Duration::from_secs(5);

impl Renderer<'_> {
    /// Completes `stat` and renders its file from the next records of `blobs`, and subtracts the
    /// size from `expansion_budget`.
    pub(super) fn render_file(
        &self,
        mut stat: FileStat,
        blobs: &mut dyn BufRead,
        expansion_budget: &mut usize,
    ) -> Result<RenderedFile> {
        let path = &stat.path.clone();
        let delta = &stat.delta.clone();
        let full_path = self.get_full_path(path);
        let mut text = String::new();
        if !stat.is_pure_rename() {
            text = render_header(&full_path, &stat);
        }
        if !stat.has_content_change() {
            stat.line_counts = Some((0, 0));
            stat.patch_bytes = text.len();
            return Ok(RenderedFile { stat, text });
        }
        let old = self.read_content(delta.old.as_ref(), blobs)?;
        let new = self.read_content(delta.new.as_ref(), blobs)?;
        stat.deleted_bytes = delta.new.is_none().then_some(old.size);
        // An edit to a renamed text file is ordinary diff text, and not an expansion.
        let mut unlimited_budget = usize::MAX;
        let expansion_budget =
            if stat.origin.is_some() && old.notes.is_empty() && new.notes.is_empty() {
                &mut unlimited_budget
            } else {
                expansion_budget
            };
        let max_bytes = SMALL_EXPANSION_BYTES.max(*expansion_budget);
        let mut reason = new.unquoted_reason.or(old.unquoted_reason);
        let mut body = String::new();
        // New text is quoted even if it replaces binary data.
        if reason.is_none() || !new.text.is_empty() {
            let (hunks, line_counts) = render_hunks(&full_path, &stat, &old, &new);
            if hunks.len() <= max_bytes {
                body = hunks;
                stat.line_counts = Some(line_counts);
            } else {
                reason = Some(UnquotedReason::TooLarge);
            }
        }
        if delta.new.as_ref().is_some_and(is_gitlink) {
            reason = self
                .render_submodule(&mut stat, max_bytes, &mut body)?
                .or(reason);
        }
        *expansion_budget = expansion_budget.saturating_sub(body.len());
        for (side, content) in [("old", &old), ("new", &new)] {
            if !content.notes.is_empty() {
                writeln!(text, "{side} content: {}", content.notes.join(", "))
                    .expect("writing to a string cannot fail");
            }
        }
        if let Some(reason) = reason {
            writeln!(text, "content not quoted: {reason}")
                .expect("writing to a string cannot fail");
            stat.unquoted.insert(
                0,
                Unquoted {
                    path: full_path,
                    reason,
                },
            );
        }
        stat.patch_bytes = text.len() + body.len();
        Ok(RenderedFile {
            stat,
            text: text + &body,
        })
    }
}

fn format_label(prefix: &str, path: &RepoPath) -> String {
    let label = RepoPath::new([prefix.as_bytes(), path.as_bytes()].concat());
    text::escape_bytes(label.to_string().as_bytes())
}

fn render_header(path: &RepoPath, stat: &FileStat) -> String {
    let delta = &stat.delta;
    let [old_id, new_id] = [&delta.old, &delta.new].map(|version| {
        version
            .as_ref()
            .map_or("0000000", |version| &version.blob.as_str()[..7])
    });
    let index = format!("index {old_id}..{new_id}");
    let modes =
        [&delta.old, &delta.new].map(|version| version.as_ref().map(|version| version.mode));
    let details = match modes {
        [Some(old), Some(new)] if old == new => format!("{index} {new:o}"),
        [Some(old), Some(new)] => format!("old mode {old:o}\nnew mode {new:o}\n{index}"),
        [None, Some(new)] => format!("new file mode {new:o}\n{index}"),
        [Some(old), None] => format!("deleted file mode {old:o}\n{index}"),
        [None, None] => unreachable!("a delta has at least one version"),
    };
    let origin_lines = stat.origin.as_ref().map_or_default(|origin| {
        let verb = if origin.is_copy { "copy" } else { "rename" };
        let [old_label, new_label] = [&origin.path, path].map(|path| format_label("", path));
        format!("{verb} from {old_label}\n{verb} to {new_label}\n")
    });
    format!(
        "diff --git {} {}\n{origin_lines}{details}\n",
        format_label("a/", stat.get_old_path().unwrap_or(path)),
        format_label("b/", path)
    )
}

/// Returns the unified diff from `old` to `new`, and the counts of added and removed lines.
fn render_hunks(
    path: &RepoPath,
    stat: &FileStat,
    old: &Content,
    new: &Content,
) -> (String, (u64, u64)) {
    let old_path = stat.get_old_path().unwrap_or(path);
    let [old_label, new_label] = [
        ("a/", old_path, &stat.delta.old),
        ("b/", path, &stat.delta.new),
    ]
    .map(|(prefix, path, version)| {
        if version.is_some() {
            format_label(prefix, path)
        } else {
            "/dev/null".into()
        }
    });
    let diff = TextDiff::configure()
        .timeout(LINE_DIFF_TIMEOUT)
        .diff_lines(&old.text, &new.text);
    let count_lines = |tag| {
        diff.iter_all_changes()
            .filter(|change| change.tag() == tag)
            .count() as u64
    };
    let hunks = diff
        .unified_diff()
        .header(&old_label, &new_label)
        .to_string();
    (
        hunks,
        (
            count_lines(ChangeTag::Insert),
            count_lines(ChangeTag::Delete),
        ),
    )
}
