//! The registry of a worktree's files that contain twogate's own output, such as a redirected log.
//! A snapshot omits such a file while it is untracked.
//!
//! An entry identifies the file by its inode, its creation time and its first bytes, so another
//! file at the same path does not match. The registry is in the state directory, where no sandboxed
//! process can write.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::repo::Repo;
use crate::model::{ContentHash, RepoPath};
use crate::sys::files;
use crate::{Error, Result};

/// The number of leading bytes that identify a file's content.
const PREFIX_LENGTH: u64 = 64;
/// [`OutputFile::is_open`] holds the file's lock briefly, so a registration retries.
const LOCK_ATTEMPT_COUNT: usize = 20;
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// A program such as `tee` may write twogate's last output this long after twogate has exited.
const PIPE_DELAY: Duration = Duration::from_secs(1);

/// An entry of the registry.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutputFile {
    path: RepoPath,
    /// A random number, which each registration replaces.
    pub registration_id: u64,
    inode: u64,
    creation_time: Option<SystemTime>,
    prefix: ContentPrefix,
    #[serde(skip)]
    absolute_path: PathBuf,
}

/// The first `length` bytes of a file.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentPrefix {
    pub length: u64,
    hash: ContentHash,
}

impl ContentPrefix {
    fn read(path: &Path, max_length: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(max_length).read_to_end(&mut bytes)?;
        Ok(Self {
            length: bytes.len() as u64,
            hash: ContentHash::compute(bytes),
        })
    }
}

impl OutputFile {
    /// Whether a running twogate process writes to the file.
    pub fn is_open(&self) -> bool {
        File::open(&self.absolute_path)
            .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Hashes up to `max_length` leading bytes. Returns `None` if the file is unreadable.
    pub fn read_prefix(&self, max_length: u64) -> Option<ContentPrefix> {
        ContentPrefix::read(&self.absolute_path, max_length).ok()
    }

    fn is_same_file(&self, metadata: &Metadata) -> bool {
        metadata.is_file()
            && metadata.ino() == self.inode
            && metadata.created().ok() == self.creation_time
    }

    fn is_valid(&self) -> bool {
        let metadata = self.absolute_path.symlink_metadata();
        metadata.is_ok_and(|metadata| self.is_same_file(&metadata))
            && self.read_prefix(self.prefix.length).as_ref() == Some(&self.prefix)
    }

    fn save(&self, entry_path: &Path) -> Result<()> {
        let bytes = serde_json::to_vec(self).map_err(io::Error::other);
        let bytes = bytes.map_err(Error::io("write", entry_path))?;
        files::write_atomic_no_sync(entry_path, &[&bytes])
    }
}

/// Marks an output file as open. Dropping it records the file's first bytes.
pub struct OutputRegistration {
    entry_path: PathBuf,
    entry: OutputFile,
    _locked_file: File,
}

impl Drop for OutputRegistration {
    fn drop(&mut self) {
        let stored = load_entry(&self.entry_path);
        if stored.is_some_and(|stored| stored.registration_id == self.entry.registration_id)
            && self.entry.is_valid()
            && let Some(prefix) = self.entry.read_prefix(PREFIX_LENGTH)
        {
            self.entry.prefix = prefix;
            // After a failure, the entry still identifies the file by its inode.
            let _ = self.entry.save(&self.entry_path);
        }
    }
}

impl Repo {
    /// Records that the regular file at `path` contains twogate's output.
    pub fn register_output_file(&self, path: &RepoPath) -> Result<OutputRegistration> {
        let absolute_path = self.to_absolute_path(path);
        let file = File::open(&absolute_path).map_err(Error::io("open", &absolute_path))?;
        let metadata = file.metadata().map_err(Error::io("read", &absolute_path))?;
        for _ in 0..LOCK_ATTEMPT_COUNT {
            if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
                break;
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
        let entry = OutputFile {
            path: path.clone(),
            registration_id: fastrand::u64(..),
            inode: metadata.ino(),
            creation_time: metadata.created().ok(),
            prefix: ContentPrefix::read(&absolute_path, PREFIX_LENGTH)
                .map_err(Error::io("read", &absolute_path))?,
            absolute_path: absolute_path.clone(),
        };
        for stored in self.load_output_entries() {
            if stored.absolute_path.symlink_metadata().is_err() {
                self.unregister_output_file(&stored.path)?;
            }
        }
        files::create_private_dir(&self.get_output_registry_dir())?;
        let entry_path = self.get_output_entry_path(path);
        entry.save(&entry_path)?;
        Ok(OutputRegistration {
            entry_path,
            entry,
            _locked_file: file,
        })
    }

    /// Makes the file at `path` an ordinary file again.
    pub fn unregister_output_file(&self, path: &RepoPath) -> Result<()> {
        let entry_path = self.get_output_entry_path(path);
        match fs::remove_file(&entry_path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove", &entry_path)(error))
            }
            _ => Ok(()),
        }
    }

    /// Returns the registered files that have not been replaced. Git may track or ignore them.
    pub fn list_output_files(&self) -> BTreeMap<RepoPath, OutputFile> {
        self.load_output_entries()
            .into_iter()
            .filter(OutputFile::is_valid)
            .map(|entry| (entry.path.clone(), entry))
            .collect()
    }

    /// Whether `file` may have been modified since twogate last opened or closed it.
    pub fn is_output_modified(&self, file: &OutputFile) -> bool {
        let read_mtime = |path: &Path| path.symlink_metadata()?.modified();
        let entry_path = self.get_output_entry_path(&file.path);
        match (read_mtime(&file.absolute_path), read_mtime(&entry_path)) {
            (Ok(file_mtime), Ok(entry_mtime)) => file_mtime > entry_mtime + PIPE_DELAY,
            _ => true,
        }
    }

    fn load_output_entries(&self) -> Vec<OutputFile> {
        let entries = fs::read_dir(self.get_output_registry_dir());
        let entries = entries.into_iter().flatten().flatten();
        entries
            .filter_map(|entry| load_entry(&entry.path()))
            .map(|entry| OutputFile {
                absolute_path: self.to_absolute_path(&entry.path),
                ..entry
            })
            .collect()
    }

    fn get_output_registry_dir(&self) -> PathBuf {
        self.state_dir().join("outputs").join(self.get_state_name())
    }

    fn get_output_entry_path(&self, path: &RepoPath) -> PathBuf {
        let name = ContentHash::compute(path.as_bytes());
        self.get_output_registry_dir().join(name.as_str())
    }
}

fn load_entry(entry_path: &Path) -> Option<OutputFile> {
    serde_json::from_slice(&fs::read(entry_path).ok()?).ok()
}
