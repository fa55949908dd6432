//! Paths inside a repository.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};

use serde::{Deserialize, Serialize};

/// A path from the root of a worktree, as the bytes that git stores.
///
/// It is displayed and stored as it is when it is plain text, and otherwise in double quotes with
/// octal escapes, so that no name can break a line, move a cursor or be confused with another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RepoPath(Vec<u8>);

impl RepoPath {
    /// The path with these bytes.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// The bytes that git stores.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the last component.
    pub fn file_name(&self) -> &[u8] {
        self.0
            .rsplit(|&byte| byte == b'/')
            .next()
            .unwrap_or_default()
    }

    /// Returns the directories that contain this path, outermost first and without the root.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        let separators = self.0.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        separators.map(|(index, _)| &self.0[..index])
    }

    /// Whether `paths` contains this path or one of its ancestors. The empty path is the root.
    pub fn is_within(&self, paths: &BTreeSet<Self>) -> bool {
        let mut candidates = [&[][..], &self.0].into_iter().chain(self.ancestors());
        // A lookup allocates its key, which costs more than comparing a few paths.
        if paths.len() <= 8 {
            return !paths.is_empty()
                && candidates.any(|candidate| paths.iter().any(|path| path.0 == candidate));
        }
        candidates.any(|candidate| paths.contains(&Self::new(candidate)))
    }
}

/// The root of a worktree, as a git command must name it. `None` is the current directory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GitDirectory(pub Option<String>);

/// Formats the first eight of `paths` on one line, with the count of the rest.
pub fn format_path_list<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> String {
    let mut paths = paths.into_iter();
    let first = paths
        .by_ref()
        .take(8)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    match paths.count() {
        0 => first,
        remaining_count => format!("{first} and {remaining_count} more"),
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '"' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(plain) = str::from_utf8(&self.0)
            .ok()
            .filter(|text| !text.contains(needs_escape))
        {
            return f.write_str(plain);
        }
        f.write_char('"')?;
        for &byte in &self.0 {
            if byte.is_ascii() && !needs_escape(byte.into()) {
                f.write_char(byte.into())?;
            } else {
                write!(f, "\\{byte:03o}")?;
            }
        }
        f.write_char('"')
    }
}

impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        path.to_string()
    }
}

impl From<String> for RepoPath {
    /// Reads what `Display` writes.
    fn from(text: String) -> Self {
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        Self(
            quoted
                .and_then(unescape)
                .unwrap_or_else(|| text.into_bytes()),
        )
    }
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('\\');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(octal, 8).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}
