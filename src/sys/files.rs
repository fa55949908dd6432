//! Atomic and durable file writes.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::{Error, Result};

/// Creates a directory and its parents, with mode 0700, because the state contains briefs, plans
/// and transcripts.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(Error::io("create", path))
}

/// Replaces the file at `path`. After a crash, it has either the old or the new content.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(get_parent(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))?;
    sync_parent(path)
}

/// Replaces the file at `path` atomically, without `fsync`. A power failure may leave it
/// incomplete.
pub fn write_atomic_no_sync(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(get_parent(path))?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))
}

/// Syncs the parent of `path`, so that the file's creation or renaming survives a power failure.
pub fn sync_parent(path: &Path) -> Result<()> {
    File::open(get_parent(path))
        .and_then(|directory| directory.sync_all())
        .map_err(Error::io("sync", path))
}

/// Reads one of twogate's own files. Returns `None` if it does not exist; any other failure is an
/// error.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path)(error)),
    }
}

fn get_parent(path: &Path) -> &Path {
    path.parent().expect("a file's absolute path has a parent")
}

/// Whether the nearest existing directory of `path` is on a read-only file system, or denies this
/// user write access.
pub fn is_read_only(path: &Path) -> bool {
    use rustix::io::Errno;
    let mut results = path
        .ancestors()
        .map(|path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK));
    matches!(
        results.find(|result| *result != Err(Errno::NOENT)),
        Some(Err(Errno::ROFS | Errno::ACCESS))
    )
}
