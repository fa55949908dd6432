//! Splits git's patch into files, and finds those for which it is not an adequate rendering.

use std::ffi::OsStr;
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;

use super::{FileStat, RenderedFile, Renderer, Selection};
use crate::git::plumbing::build_output_error;
use crate::model::Change;
use crate::{Result, text};

/// A longer line is read in chunks, so that an unselected file needs no memory.
const MAX_CHUNK_BYTES: u64 = 1 << 16;
const FILE_HEADER: &[u8] = b"diff --git ";

/// One file's part of git's patch.
#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    /// The size of the section, of which `bytes` may hold only a prefix.
    byte_count: usize,
    added_count: u64,
    removed_count: u64,
    /// The size of the removed lines in the old file.
    removed_bytes: u64,
    /// Whether the file must be rendered from its content.
    needs_content: bool,
}

impl Renderer<'_> {
    /// Returns git's rendering of each path of `change`, or `None` for one that must be rendered
    /// from its content. The outer `None` means that the selected text is too long.
    pub(super) fn read_patch(
        &self,
        revisions: [&str; 2],
        change: &Change,
        selection: &Selection,
    ) -> Result<Option<Vec<Option<RenderedFile>>>> {
        let prefixes =
            [b"--src-prefix=a/", b"--dst-prefix=b/"].map(|flag| [&flag[..], &self.prefix].concat());
        let command = self
            .build_command(&["diff-tree", "-r", "--patch"])
            .args(prefixes.iter().map(|prefix| OsStr::from_bytes(prefix)))
            .args(revisions);
        let mut is_complete = false;
        let files = command.stream(|reader| {
            let mut files = Vec::new();
            let mut remaining_bytes = selection.max_bytes;
            let mut chunk = Vec::new();
            read_chunk(reader, &mut chunk)?;
            for (path, delta) in &change.0 {
                if !chunk.starts_with(FILE_HEADER) {
                    break;
                }
                let is_selected = (selection.includes)(path);
                let section =
                    read_section(reader, &mut chunk, is_selected.then_some(remaining_bytes))?;
                if section.needs_content
                    || delta.new.as_ref().is_some_and(super::submodule::is_gitlink)
                {
                    files.push(None);
                    continue;
                }
                let text = text::escape_bytes(&section.bytes);
                let Some(new_remaining_bytes) = remaining_bytes.checked_sub(text.len()) else {
                    return Ok(None);
                };
                remaining_bytes = new_remaining_bytes;
                let line_counts = Some((section.added_count, section.removed_count));
                let stat = FileStat {
                    line_counts,
                    patch_bytes: section.byte_count,
                    deleted_bytes: delta.new.is_none().then_some(section.removed_bytes),
                    ..FileStat::new(path, delta)
                };
                files.push(Some(RenderedFile { stat, text }));
            }
            is_complete = files.len() == change.0.len() && chunk.is_empty();
            Ok(Some(files))
        })?;
        if files.is_some() && !is_complete {
            return Err(build_output_error(
                b"the patch does not have one section for each changed path",
            ));
        }
        Ok(files)
    }
}

fn read_chunk(reader: &mut dyn BufRead, chunk: &mut Vec<u8>) -> io::Result<()> {
    chunk.clear();
    reader.take(MAX_CHUNK_BYTES).read_until(b'\n', chunk)?;
    Ok(())
}

/// Reads the section whose header is in `chunk`, and leaves the next header there, or nothing at
/// the end.
///
/// It stops storing bytes once it has more than `max_bytes`, and stores none if that is `None`.
fn read_section(
    reader: &mut dyn BufRead,
    chunk: &mut Vec<u8>,
    max_bytes: Option<usize>,
) -> io::Result<Section> {
    let header = chunk.clone();
    let mut section = Section::default();
    let mut is_line_start = true;
    let mut is_in_hunk = false;
    let mut is_removed_line = false;
    while !chunk.is_empty() {
        if is_line_start {
            // `\ No newline at end of file` applies to the previous line.
            section.removed_bytes -= u64::from(is_removed_line && chunk[0] == b'\\');
            is_removed_line = is_in_hunk && chunk[0] == b'-';
            match chunk[0] {
                // A file that changes type has two sections with the same header.
                b'd' if *chunk == header => is_in_hunk = false,
                b'd' if chunk.starts_with(FILE_HEADER) => break,
                b'B' => section.needs_content |= chunk.starts_with(b"Binary files "),
                b'@' => is_in_hunk = true,
                b'+' if is_in_hunk => section.added_count += 1,
                b'-' if is_in_hunk => section.removed_count += 1,
                _ => {}
            }
            section.needs_content |= chunk[1..].starts_with(b"oid sha256:");
        }
        // Git finds a NUL only in the first 8,000 bytes of a file, so this may still be binary
        // data.
        section.needs_content |= is_in_hunk && chunk.contains(&0);
        if is_removed_line {
            section.removed_bytes += chunk.len() as u64 - u64::from(is_line_start);
        }
        section.byte_count += chunk.len();
        is_line_start = chunk.ends_with(b"\n");
        if max_bytes.is_some_and(|max_bytes| section.bytes.len() <= max_bytes) {
            section.bytes.extend_from_slice(chunk);
        }
        read_chunk(reader, chunk)?;
    }
    Ok(section)
}
