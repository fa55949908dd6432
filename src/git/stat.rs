//! Detects from `stat` that a file is unchanged, so that git need not read it again.
//!
//! A stat hash covers the inode's ctime, to the nanosecond, and the rest of its status. Every
//! write, rename and `chmod` updates the ctime, and no system call can set it. Two changes within
//! one tick of the file system's clock have the same ctime, so a stat hash is cached only if the
//! ctime is older than an [`FsTimestamp`] from before git read the file.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::plumbing::split_path;
use crate::{Error, Result};

/// Hashes `value` for a cache. Another build may compute another hash, which only causes a miss.
pub(super) fn hash_value(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A time from the file system's clock, which may lag the system's or be another machine's.
pub struct FsTimestamp(Stat);

impl FsTimestamp {
    /// Touches the file at `path` and reads its ctime.
    pub fn read(path: &Path) -> Result<Self> {
        let touch = || {
            let file = File::options().append(true).create(true).open(path)?;
            file.set_modified(SystemTime::now())?;
            Ok(Self(rustix::fs::fstat(&file)?))
        };
        touch().map_err(Error::io("write", path))
    }

    /// Whether any later change must give the file another ctime than `stat` has.
    pub fn is_newer_than(&self, stat: &Stat) -> bool {
        // Another file system may have a granularity of up to two seconds.
        let margin_seconds = if stat.st_dev == self.0.st_dev { 0 } else { 2 };
        let seconds = stat.st_ctime.saturating_add(margin_seconds);
        (seconds, stat.st_ctime_nsec) < (self.0.st_ctime, self.0.st_ctime_nsec)
    }
}

/// Hashes `stat` with `extra_input`, which is whatever else the file's blob depends on.
pub(super) fn hash_stat(stat: &Stat, extra_input: impl Hash) -> u64 {
    let times = (
        stat.st_ctime,
        stat.st_ctime_nsec,
        stat.st_mtime,
        stat.st_mtime_nsec,
    );
    hash_value((times, stat.st_ino, stat.st_size, stat.st_mode, extra_input))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PathStatus {
    /// A regular file or a symbolic link, with its stat hash.
    File(u64),
    Directory,
    Missing,
    Unreadable,
}

impl PathStatus {
    pub fn from_stat(result: Result<Stat, Errno>, extra_input: impl Hash) -> Self {
        match result {
            Ok(stat) => match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile | FileType::Symlink => {
                    Self::File(hash_stat(&stat, extra_input))
                }
                FileType::Directory => Self::Directory,
                _ => Self::Unreadable,
            },
            Err(Errno::NOENT | Errno::NOTDIR) => Self::Missing,
            Err(_) => Self::Unreadable,
        }
    }
}

/// Calls `lstat` on sorted paths. It keeps the last directory open, which saves the kernel most of
/// each lookup.
pub struct StatCursor<'a> {
    root: &'a File,
    is_directory: &'a (dyn Fn(&[u8]) -> bool + Sync),
    open_directory: Option<(&'a [u8], Result<OwnedFd, Errno>)>,
}

impl<'a> StatCursor<'a> {
    /// `is_directory` must be false for a symbolic link, since git does not follow one.
    pub fn new(root: &'a File, is_directory: &'a (dyn Fn(&[u8]) -> bool + Sync)) -> Self {
        Self {
            root,
            is_directory,
            open_directory: None,
        }
    }

    pub fn stat(&mut self, path: &'a [u8]) -> Result<Stat, Errno> {
        let (directory, name) = split_path(path);
        if directory.is_empty() {
            return rustix::fs::statat(self.root, name, AtFlags::SYMLINK_NOFOLLOW);
        }
        self.open_directory
            .take_if(|(open_path, _)| *open_path != directory);
        let (_, descriptor) = self.open_directory.get_or_insert_with(|| {
            if !(self.is_directory)(directory) {
                return (directory, Err(Errno::NOENT));
            }
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let descriptor = rustix::fs::openat(self.root, directory, flags, Mode::empty());
            (directory, descriptor)
        });
        let descriptor = descriptor.as_ref().map_err(|errno| *errno)?;
        rustix::fs::statat(descriptor, name, AtFlags::SYMLINK_NOFOLLOW)
    }
}
