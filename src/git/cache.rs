//! Cache files: a JSON header, then NUL-terminated records. A file that is missing, truncated or
//! from another version of twogate is a cache miss.

use std::ffi::CStr;
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::sys::files;

const VERSION: &str = env!("CARGO_PKG_VERSION");

// The files in a worktree's cache directory, besides the private index.
pub(super) const LOCK_FILE: &str = "lock";
pub(super) const FILE_LIST_FILE: &str = "listing";
pub(super) const TREES_FILE: &str = "trees";
pub(super) const INDEX_CACHE_FILE: &str = "held";
pub(super) const IGNORED_PATHS_FILE: &str = "ignored";

/// NUL-terminated records in one buffer: a large worktree has too many to allocate one by one.
#[derive(Default)]
pub(super) struct Records {
    bytes: Vec<u8>,
    pub spans: Vec<Range<usize>>,
}

impl Records {
    pub fn new(bytes: Vec<u8>, mut start: usize) -> Self {
        let mut spans = Vec::new();
        while let Ok(record) = CStr::from_bytes_until_nul(&bytes[start..]) {
            spans.push(start..start + record.count_bytes());
            start += record.count_bytes() + 1;
        }
        Self { bytes, spans }
    }

    pub fn get(&self, span: &Range<usize>) -> &[u8] {
        &self.bytes[span.clone()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spans.iter().map(|span| self.get(span))
    }
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Option<(T, Records)> {
    let bytes = std::fs::read(path).ok()?;
    let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter::<(String, usize, T)>();
    let (version, record_count, header) = values.next()?.ok()?;
    let start = values.byte_offset();
    let records = Records::new(bytes, start);
    (version == VERSION && records.spans.len() == record_count).then_some((header, records))
}

pub(super) fn save(path: &Path, header: &impl Serialize, records: &Records) -> Result<()> {
    let header = serde_json::to_vec(&(VERSION, records.spans.len(), header))
        .expect("a cache header has only string keys");
    let body = match records.spans.first() {
        Some(span) => &records.bytes[span.start..],
        None => &[],
    };
    files::write_atomic_no_sync(path, &[&header, body])
}
