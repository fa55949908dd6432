//! The stored format. A checkpoint is one file, its pack: the content that the worktree's previous
//! checkpoint lacks, then the [`Header`] as JSON, then a trailer. So saving one costs one file and
//! two syncs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::encoding::decode_entries;
use super::entry::{ContentHash, ContentRef, Entry, find_entry};
use crate::git::{FsTimestamp, Repo};
use crate::model::{CheckpointId, FileVersion, LaneName, RepoPath, TreeId};
use crate::sys::files;
use crate::{Error, Result};

/// The last bytes of a pack, after the header's length. The digit is the format version.
pub(super) const MAGIC: [u8; 8] = *b"twogate1";
const TRAILER_BYTES: u64 = 16;
pub(super) const BUFFER_BYTES: usize = 1 << 20;

/// The stored state of a worktree at one moment.
pub(crate) struct Checkpoint {
    pub id: CheckpointId,
    pub header: Header,
    /// Sorted by path.
    pub entries: Vec<Entry>,
    pub(super) store: CheckpointStore,
    /// The lane that hints name. Only [`CheckpointStore::load`] sets it.
    pub(super) lane: Option<LaneName>,
}

/// The part of a checkpoint that is stored as JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// Git's name for the worktree. `None` is the main one.
    pub worktree: Option<String>,
    /// The tree of HEAD.
    pub head_tree: TreeId,
    /// The tree that has the content of every tracked file without an entry.
    pub(super) base_tree: TreeId,
    /// The tracked paths at which no file existed.
    pub(super) deleted: BTreeSet<RepoPath>,
    /// The difference from `head_tree` to the index.
    pub(super) staged: Vec<StagedEntry>,
    /// The serialized entries, in groups that change independently.
    pub(super) entry_groups: Vec<ContentRef>,
    /// Every pack that the checkpoint refers to.
    pub(super) packs: BTreeSet<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StagedEntry {
    pub(super) path: RepoPath,
    /// `None` is a staged deletion.
    pub(super) version: Option<FileVersion>,
    pub(super) content: Option<ContentRef>,
}

impl Checkpoint {
    pub fn find_entry(&self, path: &[u8]) -> Option<&Entry> {
        find_entry(&self.entries, path)
    }

    pub fn list_staged_paths(&self) -> impl Iterator<Item = &RepoPath> {
        self.header.staged.iter().map(|entry| &entry.path)
    }
}

/// The checkpoints of one repository.
#[derive(Clone)]
pub(crate) struct CheckpointStore {
    pub(super) directory: PathBuf,
}

impl CheckpointStore {
    pub fn new(repo: &Repo) -> Self {
        Self {
            directory: repo.state_dir().join("checkpoints"),
        }
    }

    /// Loads the checkpoint `id` of `lane`. The hints of its errors name that lane.
    pub fn load(&self, id: &CheckpointId, lane: &LaneName) -> Result<Checkpoint> {
        let mut checkpoint = self.read_checkpoint(id).map_err(|error| {
            let path = self.directory.join(id.as_str());
            Error::state(
                format!(
                    "could not read checkpoint {id} ({}): {error}",
                    path.display()
                ),
                format!(
                    "it was pruned or damaged; `twogate log {lane}` lists the other \
                     checkpoints, which `--from` selects"
                ),
            )
        })?;
        checkpoint.lane = Some(lane.clone());
        Ok(checkpoint)
    }

    fn read_checkpoint(&self, id: &CheckpointId) -> io::Result<Checkpoint> {
        let header = self.read_header(id)?;
        let mut entries = Vec::new();
        for group in &header.entry_groups {
            decode_entries(&self.read_content(group)?, &mut entries)?;
        }
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(Checkpoint {
            id: id.clone(),
            header,
            entries,
            store: self.clone(),
            lane: None,
        })
    }

    /// Returns the latest checkpoint of `worktree`, unless it or a pack that it needs is
    /// unreadable.
    pub(super) fn load_latest(&self, worktree: Option<&str>) -> Option<Checkpoint> {
        let id = fs::read_to_string(self.get_latest_path(worktree))
            .ok()?
            .parse()
            .ok()?;
        let checkpoint = self.read_checkpoint(&id).ok()?;
        let is_complete = checkpoint
            .header
            .packs
            .iter()
            .all(|pack| self.get_pack_path(*pack).exists());
        is_complete.then_some(checkpoint)
    }

    pub(super) fn get_latest_path(&self, worktree: Option<&str>) -> PathBuf {
        self.directory
            .join(worktree.map_or_else(|| "latest".to_owned(), |name| format!("latest-{name}")))
    }

    pub(super) fn get_pack_path(&self, pack: u64) -> PathBuf {
        self.directory.join(format_id(pack).as_str())
    }

    /// Reads the file system's clock.
    pub(super) fn read_clock(&self) -> Result<FsTimestamp> {
        files::create_private_dir(&self.directory)?;
        FsTimestamp::read(&self.directory.join("clock"))
    }

    fn read_header(&self, id: &CheckpointId) -> io::Result<Header> {
        let file = File::open(self.directory.join(id.as_str()))?;
        let build_trailer_error =
            || io::Error::other("the trailer is damaged, or is from a later version of twogate");
        let header_end = file
            .metadata()?
            .len()
            .checked_sub(TRAILER_BYTES)
            .ok_or_else(build_trailer_error)?;
        let mut trailer = [[0; 8]; 2];
        file.read_exact_at(trailer.as_flattened_mut(), header_end)?;
        if trailer[1] != MAGIC {
            return Err(build_trailer_error());
        }
        let header_length = u64::from_le_bytes(trailer[0]);
        let header_start = header_end
            .checked_sub(header_length)
            .ok_or_else(build_trailer_error)?;
        let mut bytes = vec![
            0;
            header_length
                .try_into()
                .map_err(|_| build_trailer_error())?
        ];
        file.read_exact_at(&mut bytes, header_start)?;
        Ok(serde_json::from_slice(&bytes)?)
    }

    /// Opens `content` without verifying it.
    pub(super) fn open_content(&self, content: &ContentRef) -> io::Result<Take<File>> {
        let mut file = File::open(self.get_pack_path(content.pack))?;
        file.seek(SeekFrom::Start(content.offset))?;
        Ok(file.take(content.length))
    }

    /// Reads and verifies `content`.
    pub(super) fn read_content(&self, content: &ContentRef) -> io::Result<Vec<u8>> {
        let mut bytes =
            Vec::with_capacity(content.length.min(64 << 20).try_into().unwrap_or_default());
        self.open_content(content)?.read_to_end(&mut bytes)?;
        check_hash(content, Sha256::digest(&bytes).into()).map(|()| bytes)
    }

    /// Fails unless the stored bytes of `content` have its hash.
    pub(super) fn verify_content(&self, content: &ContentRef) -> io::Result<()> {
        check_hash(content, compute_hash(&mut self.open_content(content)?)?)
    }

    /// Deletes the packs that no checkpoint in `retained` needs, and returns their size. A pack
    /// that is not in `expired` is deleted only once it is older than `retention`: the journal that
    /// names it may be unreadable.
    ///
    /// The caller must hold [`Repo::try_lock_store`].
    pub fn prune(
        &self,
        retained: &BTreeSet<CheckpointId>,
        expired: &BTreeSet<CheckpointId>,
        retention: Duration,
        dry_run: bool,
    ) -> Result<u64> {
        let mut candidates = Vec::new();
        let mut needed = BTreeSet::new();
        for file in fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
        {
            let metadata = file.metadata().map_err(Error::io("read", &file.path()))?;
            let name = file.file_name().to_string_lossy().into_owned();
            if let Ok(id) = name.parse::<CheckpointId>() {
                let age = metadata
                    .modified()
                    .ok()
                    .and_then(|time| time.elapsed().ok())
                    .unwrap_or_default();
                if retained.contains(&id) || (!expired.contains(&id) && age < retention) {
                    let packs = self.read_header(&id).map_or_default(|header| header.packs);
                    needed.extend(packs.into_iter().map(format_id).chain([id.clone()]));
                }
                candidates.push((file.path(), Some(id), metadata.len()));
            } else if name.starts_with(".tmp") {
                candidates.push((file.path(), None, metadata.len()));
            }
        }
        let mut freed_bytes = 0;
        for (path, id, size) in candidates {
            if id.is_some_and(|id| needed.contains(&id)) {
                continue;
            }
            freed_bytes += size;
            if !dry_run {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
            }
        }
        Ok(freed_bytes)
    }
}

pub(super) fn format_id(pack: u64) -> CheckpointId {
    format!("{:012x}", pack & ((1 << 48) - 1))
        .parse()
        .expect("48 bits are 12 hexadecimal digits")
}

pub(super) fn compute_hash(source: &mut dyn Read) -> io::Result<ContentHash> {
    let mut hasher = Sha256::new();
    let mut chunk = Vec::new();
    while source.take(BUFFER_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        chunk.clear();
    }
    Ok(hasher.finalize().into())
}

fn check_hash(content: &ContentRef, actual: ContentHash) -> io::Result<()> {
    if actual == content.hash {
        Ok(())
    } else {
        Err(io::Error::other(format!(
            "pack {} is damaged at offset {}",
            format_id(content.pack),
            content.offset
        )))
    }
}
