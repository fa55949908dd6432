//! Writes the pack of a new checkpoint.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::entry::{ContentHash, ContentRef, Entry};
use super::store::{BUFFER_BYTES, Checkpoint, CheckpointStore, Header, MAGIC, format_id};
use crate::sys::files;
use crate::{Error, Result};

/// Builds one pack. It creates no file until it has more than a buffer of new content, or is
/// finished.
pub(super) struct PackWriter {
    store: CheckpointStore,
    pack: u64,
    file: Option<NamedTempFile>,
    flushed_bytes: u64,
    buffer: Vec<u8>,
    /// The content that needs no second copy.
    known_content: HashMap<ContentHash, ContentRef>,
}

impl PackWriter {
    pub fn new(store: &CheckpointStore) -> Self {
        Self {
            store: store.clone(),
            pack: fastrand::u64(..1 << 48),
            file: None,
            flushed_bytes: 0,
            buffer: Vec::new(),
            known_content: HashMap::new(),
        }
    }

    /// Makes later calls of [`Self::append`] reuse `contents`.
    pub fn add_known_content(&mut self, contents: impl Iterator<Item = ContentRef>) {
        self.known_content
            .extend(contents.map(|content| (content.hash, content)));
    }

    /// Stores the bytes of `source`, unless identical content is known.
    pub fn append(&mut self, source: &mut dyn Read) -> io::Result<ContentRef> {
        let offset = self.flushed_bytes + self.buffer.len() as u64;
        let mut hasher = Sha256::new();
        loop {
            if self.buffer.len() >= BUFFER_BYTES {
                self.flush_buffer()?;
            }
            let start = self.buffer.len();
            let byte_count = source
                .take(BUFFER_BYTES as u64)
                .read_to_end(&mut self.buffer)?;
            hasher.update(&self.buffer[start..]);
            if byte_count < BUFFER_BYTES {
                break;
            }
        }
        let hash = hasher.finalize().into();
        if let Some(existing) = self.known_content.get(&hash) {
            self.flushed_bytes = self.flushed_bytes.min(offset);
            self.buffer
                .truncate(usize::try_from(offset - self.flushed_bytes).map_err(io::Error::other)?);
            return Ok(*existing);
        }
        let length = self.flushed_bytes + self.buffer.len() as u64 - offset;
        let content = ContentRef {
            pack: self.pack,
            offset,
            length,
            hash,
        };
        self.known_content.insert(hash, content);
        Ok(content)
    }

    fn flush_buffer(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(NamedTempFile::new_in(&self.store.directory)?),
        };
        file.as_file()
            .write_all_at(&self.buffer, self.flushed_bytes)?;
        self.flushed_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Writes the pack durably, and makes it the latest checkpoint of its worktree.
    pub fn finish(mut self, header: Header, entries: Vec<Entry>) -> Result<Checkpoint> {
        let path = self.store.get_pack_path(self.pack);
        let header_bytes = serde_json::to_vec(&header).expect("every key of a header is a string");
        self.buffer.extend(&header_bytes);
        self.buffer
            .extend((header_bytes.len() as u64).to_le_bytes());
        self.buffer.extend(MAGIC);
        let mut persist = || {
            self.flush_buffer()?;
            let file = self.file.take().expect("`flush_buffer` creates the file");
            file.as_file().set_len(self.flushed_bytes)?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path)?;
            Ok(())
        };
        persist().map_err(Error::io("write", &path))?;
        files::sync_parent(&path)?;
        let id = format_id(self.pack);
        // A torn pointer only costs the next checkpoint its deduplication.
        let latest_path = self.store.get_latest_path(header.worktree.as_deref());
        let pointer = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&latest_path);
        pointer
            .and_then(|file| file.write_all_at(id.as_str().as_bytes(), 0))
            .map_err(Error::io("write", &latest_path))?;
        Ok(Checkpoint {
            id,
            header,
            entries,
            store: self.store,
            lane: None,
        })
    }
}
