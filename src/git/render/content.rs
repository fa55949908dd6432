//! Loads one version of a file, and decides whether it is text.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use super::submodule::is_gitlink;
use super::{Renderer, UnquotedReason};
use crate::git::plumbing::build_output_error;
use crate::model::{ContentHash, FileVersion};
use crate::{Result, text};

/// The size of the largest blob or Git LFS object that is loaded.
pub const MAX_CONTENT_BYTES: u64 = 16 << 20;
/// The Git LFS specification's limit on the size of a pointer.
const MAX_POINTER_BYTES: usize = 1024;
const POINTER_VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";

/// One version of a file. The default is a file that does not exist.
#[derive(Default)]
pub(super) struct Content {
    /// The escaped text. Empty if it cannot be quoted.
    pub text: String,
    /// The size of the file.
    pub size: u64,
    /// How the blob stores `text`, if not verbatim. With `text`, they determine the blob.
    pub notes: Vec<String>,
    /// Why `text` is not the file's content.
    pub unquoted_reason: Option<UnquotedReason>,
}

impl Content {
    fn from_bytes(bytes: &[u8], size: u64) -> Self {
        let is_truncated = size > bytes.len() as u64;
        if !is_truncated && let Some((encoding, decoded)) = decode_utf16(bytes) {
            let notes = vec![format!("{encoding} with a byte order mark")];
            return Self {
                text: text::escape_bytes(decoded.as_bytes()),
                size,
                notes,
                unquoted_reason: None,
            };
        }
        let reason = if !is_text(bytes) {
            UnquotedReason::Binary
        } else if is_truncated {
            UnquotedReason::TooLarge
        } else {
            return Self {
                text: text::escape_bytes(bytes),
                size,
                ..Self::default()
            };
        };
        Self {
            text: String::new(),
            size,
            notes: vec![format!("{size} bytes")],
            unquoted_reason: Some(reason),
        }
    }
}

impl Renderer<'_> {
    /// Calls `consume` with a stream of the blobs of `versions`, for [`Self::read_content`].
    /// `consume` returns whether it read them all, which is also the result.
    pub(super) fn read_blobs<'a>(
        &self,
        versions: impl Iterator<Item = &'a FileVersion>,
        consume: impl FnOnce(&mut dyn BufRead) -> Result<bool>,
    ) -> Result<bool> {
        let blobs = versions.filter(|version| !is_gitlink(version));
        let input: String = blobs
            .flat_map(|version| [version.blob.as_str(), "\n"])
            .collect();
        if input.is_empty() {
            return consume(&mut io::empty());
        }
        let mut result = Ok(false);
        self.build_command(&["cat-file", "--batch=%(objectsize)"])
            .stdin(input)
            .stream(|reader| {
                result = consume(reader);
                Ok(matches!(result, Ok(true)).then_some(()))
            })?;
        result
    }

    /// Reads the content of `version` from `blobs`, following a Git LFS pointer.
    pub(super) fn read_content(
        &self,
        version: Option<&FileVersion>,
        blobs: &mut dyn BufRead,
    ) -> Result<Content> {
        let Some(version) = version else {
            return Ok(Content::default());
        };
        if is_gitlink(version) {
            return Ok(Content {
                text: format!("Subproject commit {}\n", version.blob),
                ..Content::default()
            });
        }
        let (bytes, size) =
            read_blob(blobs).map_err(|error| build_output_error(error.to_string().as_bytes()))?;
        if !is_lfs_pointer(&bytes) {
            return Ok(Content::from_bytes(&bytes, size));
        }
        Ok(match self.read_lfs_object(&bytes)? {
            Some(content) => content,
            None => Content {
                text: text::escape_bytes(&bytes),
                size,
                notes: Vec::new(),
                unquoted_reason: Some(UnquotedReason::LfsUnavailable),
            },
        })
    }

    /// The object that `pointer` names, if it is stored locally and intact. No filter runs.
    fn read_lfs_object(&self, pointer: &[u8]) -> Result<Option<Content>> {
        let Some((object_id, size)) = parse_lfs_pointer(pointer) else {
            return Ok(None);
        };
        let relative_path: PathBuf = ["objects", &object_id[..2], &object_id[2..4], object_id]
            .iter()
            .collect();
        let read_from = |storage: PathBuf| {
            let path = storage.join(&relative_path);
            if !path
                .metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() == size)
            {
                return None;
            }
            let bytes = read_prefix(&mut File::open(path).ok()?, size).ok()?;
            if size <= MAX_CONTENT_BYTES && ContentHash::compute(&bytes).as_str() != object_id {
                return None;
            }
            let mut content = Content::from_bytes(&bytes, size);
            content
                .notes
                .insert(0, format!("Git LFS object {object_id}"));
            Some(content)
        };
        let directories = self
            .git_directories
            .iter()
            .cloned()
            .chain([self.repo.state_dir()]);
        if let Some(content) = directories
            .map(|directory| directory.join("lfs"))
            .find_map(read_from)
        {
            return Ok(Some(content));
        }
        Ok(read_from(self.get_lfs_storage()?))
    }

    fn get_lfs_storage(&self) -> Result<PathBuf> {
        if let Some(storage) = self.lfs_storage.get() {
            return Ok(storage.clone());
        }
        let storage = self.repo.find_lfs_storage()?;
        Ok(self.lfs_storage.get_or_init(|| storage).clone())
    }
}

/// Reads one record of `cat-file --batch=%(objectsize)`, and returns [`read_prefix`] of it and its
/// size.
fn read_blob(blobs: &mut dyn BufRead) -> io::Result<(Vec<u8>, u64)> {
    let mut header = String::new();
    blobs.read_line(&mut header)?;
    let size: u64 = header
        .trim_end()
        .parse()
        .map_err(|_| io::Error::other(header))?;
    let bytes = read_prefix(blobs, size)?;
    // A line feed follows the content.
    io::copy(
        &mut blobs.take(size + 1 - bytes.len() as u64),
        &mut io::sink(),
    )?;
    Ok((bytes, size))
}

/// Reads all `size` bytes, or only enough for [`is_text`] if `size` exceeds [`MAX_CONTENT_BYTES`].
fn read_prefix(reader: &mut dyn Read, size: u64) -> io::Result<Vec<u8>> {
    let length = if size > MAX_CONTENT_BYTES {
        1 << 16
    } else {
        size.try_into().unwrap_or(0)
    };
    let mut bytes = vec![0; length];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn is_lfs_pointer(bytes: &[u8]) -> bool {
    let versions: [&[u8]; 2] = [
        b"version https://git-lfs.github.com/",
        b"version https://hawser.github.com/",
    ];
    bytes.len() < MAX_POINTER_BYTES
        && versions
            .iter()
            .any(|version| bytes.trim_ascii().starts_with(version))
}

/// The object id and size in a canonical pointer. Any other has bytes that these two do not
/// determine.
fn parse_lfs_pointer(pointer: &[u8]) -> Option<(&str, u64)> {
    let fields = str::from_utf8(pointer)
        .ok()?
        .strip_prefix(POINTER_VERSION)?
        .strip_prefix("oid sha256:")?;
    let (object_id, size_text) = fields.strip_suffix('\n')?.split_once("\nsize ")?;
    let size: u64 = size_text.parse().ok()?;
    let is_canonical = object_id.len() == 64
        && object_id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && size.to_string() == size_text;
    is_canonical.then_some((object_id, size))
}

/// Decodes valid UTF-16 text that has a byte order mark, and names its encoding.
fn decode_utf16(bytes: &[u8]) -> Option<(&'static str, String)> {
    let (encoding, mark_length) = encoding_rs::Encoding::for_bom(bytes)?;
    if encoding == encoding_rs::UTF_8 {
        return None;
    }
    let decoded =
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..])?;
    is_text(decoded.as_bytes()).then(|| (encoding.name(), decoded.into_owned()))
}

/// Whether `bytes` is text in any 8-bit encoding, possibly with stray control bytes.
///
/// About 10% of compressed data is control bytes. Machine code and raw media have more, or have
/// many bytes that are invalid in UTF-8.
fn is_text(bytes: &[u8]) -> bool {
    let is_control = |byte: &&u8| byte.is_ascii_control() && !matches!(byte, b'\t'..=b'\r' | 0x1b);
    let control_count = bytes.iter().filter(is_control).count();
    let invalid_count: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    if invalid_count == 0 && control_count <= 4096 {
        return true;
    }
    let is_mostly_valid = invalid_count <= bytes.len() / 5;
    control_count <= (bytes.len() / 100).max(2) && (is_mostly_valid || !bytes.contains(&0))
}
