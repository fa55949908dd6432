//! Parses git's configuration.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::plumbing::split_nul;

/// Every setting that applies in one directory, in git's order: a later value overrides an earlier
/// one.
pub struct GitConfig {
    entries: Vec<ConfigEntry>,
}

/// One setting.
pub struct ConfigEntry {
    /// The file that sets it. `None` for the environment or a command line.
    pub file: Option<PathBuf>,
    /// The section and the variable are in lower case.
    pub key: Vec<u8>,
    /// `None` for a key without `=`.
    pub value: Option<Vec<u8>>,
}

impl GitConfig {
    /// Parses the `output` of `git config -z --list --show-origin`, which ran in `directory`.
    pub(super) fn parse(output: &[u8], directory: &Path) -> Self {
        let mut entries = Vec::new();
        for (origin, setting) in split_nul(output).tuples() {
            let mut parts = setting.splitn(2, |&byte| byte == b'\n').map(<[u8]>::to_vec);
            entries.push(ConfigEntry {
                file: origin
                    .strip_prefix(b"file:")
                    .map(|path| directory.join(OsStr::from_bytes(path))),
                key: parts.next().unwrap_or_default(),
                value: parts.next(),
            });
        }
        Self { entries }
    }

    /// Every entry, overridden ones included.
    pub fn entries(&self) -> &[ConfigEntry] {
        &self.entries
    }

    /// The effective value of `key`.
    pub fn get_value(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries
            .iter()
            .rfind(|entry| entry.key == key)?
            .value
            .as_deref()
    }
}

impl ConfigEntry {
    /// The section, the subsection (which may be empty) and the variable.
    pub fn split_key(&self) -> (&[u8], &[u8], &[u8]) {
        split_key(&self.key)
    }
}

pub(super) fn split_key(key: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let first_dot = key
        .iter()
        .position(|&byte| byte == b'.')
        .unwrap_or_default();
    let last_dot = key
        .iter()
        .rposition(|&byte| byte == b'.')
        .unwrap_or_default();
    (
        &key[..first_dot],
        key.get(first_dot + 1..last_dot).unwrap_or_default(),
        key.get(last_dot + 1..).unwrap_or_default(),
    )
}
