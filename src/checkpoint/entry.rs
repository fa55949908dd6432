//! The record of one path in a checkpoint.

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::model::RepoPath;
use crate::sys::artifacts::Category;

/// A SHA-256 hash.
pub(super) type ContentHash = [u8; 32];

/// The location of stored content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ContentRef {
    pub pack: u64,
    pub offset: u64,
    pub length: u64,
    pub hash: ContentHash,
}

/// A file, symbolic link or directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub path: RepoPath,
    pub origin: Origin,
    pub category: Category,
    pub(super) status: FileStatus,
    /// `None` for a directory, and for a file whose content is not stored.
    pub(super) content: Option<ContentRef>,
}

/// How git and the lane regard a path. Content is stored in this order until the size limit is
/// reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// A file in the lane's tree, or a directory that is not ignored.
    Tree,
    /// An untracked file outside the lane's change.
    Excluded,
    /// A path that git ignores.
    Ignored,
    /// A path in a nested repository that is not ignored.
    Nested,
}

/// The fields of `lstat` that reveal a change. No call can set `ctime_ns`, so restoring the
/// modification time does not hide a write. A directory has only `mode`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct FileStatus {
    pub(super) mode: u32,
    pub(super) size: u64,
    pub(super) inode: u64,
    pub(super) ctime_ns: i64,
    /// Whether a later write within the same clock tick could leave the other fields unchanged.
    pub(super) is_racy: bool,
}

impl FileStatus {
    pub(super) fn file_type(self) -> FileType {
        // Only the type bits matter, and they fit the 16-bit mode of every platform.
        FileType::from_raw_mode(
            u16::try_from(self.mode & 0o170_000)
                .unwrap_or_default()
                .into(),
        )
    }

    pub(super) fn is_directory(self) -> bool {
        self.file_type() == FileType::Directory
    }

    /// Whether `self` and `other` have the same `lstat` fields.
    pub(super) fn matches(self, other: Self) -> bool {
        self == Self {
            is_racy: self.is_racy,
            ..other
        }
    }
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        self.status.is_directory()
    }

    /// Whether the checkpoint has the file's content.
    pub fn is_stored(&self) -> bool {
        self.content.is_some()
    }
}

/// Searches `entries`, which are sorted by path.
pub(super) fn find_entry<'a>(entries: &'a [Entry], path: &[u8]) -> Option<&'a Entry> {
    let index = entries
        .binary_search_by(|entry| entry.path.as_bytes().cmp(path))
        .ok()?;
    Some(&entries[index])
}
