//! Modifies a worktree that a turn has written to, without following any symbolic link in it.
//!
//! Each directory is opened relative to its parent with `O_NOFOLLOW`. A file is replaced by a
//! rename, so a hard link is not written through either, and a kill leaves the old file or the new
//! one.

use std::ffi::CString;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::model::RepoPath;

const DIRECTORY_FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

/// The name of a file while it is written. It is constant, so the rerun of a killed restore reuses
/// a leftover.
const TEMPORARY_NAME: &[u8] = b".twogate-undo.tmp";

pub(super) struct WorktreeWriter {
    root: File,
}

impl WorktreeWriter {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self {
            root: File::open(root)?,
        })
    }

    /// Writes a file or symbolic link with the type and permissions of `mode`, replacing whatever
    /// is at `path`.
    pub fn write_file(&self, path: &RepoPath, mode: u32, source: &mut dyn Read) -> io::Result<()> {
        self.modify_parent(path, true, |parent, name| {
            remove_recursively(parent, TEMPORARY_NAME)?;
            if mode & 0o170_000 == 0o120_000 {
                let mut target = Vec::new();
                source.read_to_end(&mut target)?;
                rustix::fs::symlinkat(target, parent, TEMPORARY_NAME)?;
            } else {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(rustix::fs::openat(
                    parent,
                    TEMPORARY_NAME,
                    flags,
                    Mode::RUSR | Mode::WUSR,
                )?);
                io::copy(source, &mut file)?;
                file.set_permissions(Permissions::from_mode(mode & 0o7777))?;
            }
            let existing = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
            if existing
                .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Directory)
            {
                remove_recursively(parent, name)?;
            }
            Ok(rustix::fs::renameat(parent, TEMPORARY_NAME, parent, name)?)
        })
    }

    /// Creates the directory at `path` if it is missing, and gives it the permissions of `mode`.
    pub fn write_directory(&self, path: &RepoPath, mode: u32) -> io::Result<()> {
        self.modify_parent(path, true, |parent, name| {
            File::from(create_directory(parent, name)?)
                .set_permissions(Permissions::from_mode(mode & 0o7777))
        })
    }

    /// Removes the file or symbolic link at `path`.
    pub fn remove_file(&self, path: &RepoPath) -> io::Result<()> {
        let result = self.modify_parent(path, false, |parent, name| {
            Ok(rustix::fs::unlinkat(parent, name, AtFlags::empty())?)
        });
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Removes the directory at `path` if it is empty.
    pub fn remove_empty_directory(&self, path: &RepoPath) {
        let _ = self.modify_parent(path, false, |parent, name| {
            Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
        });
    }

    /// Calls `operation` with the parent directory and the name of `path`. With `create_parents`, a
    /// parent that is missing or is not a directory becomes one.
    fn modify_parent(
        &self,
        path: &RepoPath,
        create_parents: bool,
        operation: impl FnOnce(&OwnedFd, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let components: Vec<_> = path.as_bytes().split(|&byte| byte == b'/').collect();
        if components
            .iter()
            .any(|name| matches!(*name, b"" | b"." | b".."))
            || components[0] == b".git"
        {
            return Err(io::Error::other("the path is not inside the worktree"));
        }
        let mut parent = self.root.as_fd().try_clone_to_owned()?;
        for name in &components[..components.len() - 1] {
            parent = match rustix::fs::openat(&parent, *name, DIRECTORY_FLAGS, Mode::empty()) {
                Ok(directory) => directory,
                Err(_) if create_parents => {
                    run_with_write_access(&parent, || create_directory(&parent, name))?
                }
                Err(errno) => return Err(errno.into()),
            };
        }
        run_with_write_access(&parent, || operation(&parent, path.file_name()))
    }
}

/// Runs `operation` while the owner may write to `directory`.
fn run_with_write_access<T>(
    directory: &OwnedFd,
    operation: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let mode = Mode::from_raw_mode(rustix::fs::fstat(directory)?.st_mode);
    if mode.contains(Mode::RWXU) {
        return operation();
    }
    rustix::fs::fchmod(directory, mode | Mode::RWXU)?;
    let result = operation();
    rustix::fs::fchmod(directory, mode)?;
    result
}

/// Opens the directory `name`. If something else or nothing is there, it creates the directory
/// first.
fn create_directory(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    match rustix::fs::openat(parent, name, DIRECTORY_FLAGS, Mode::empty()) {
        Err(Errno::NOENT) => {}
        Err(Errno::NOTDIR | Errno::LOOP) => rustix::fs::unlinkat(parent, name, AtFlags::empty())?,
        result => return Ok(result?),
    }
    rustix::fs::mkdirat(parent, name, Mode::RWXU | Mode::RWXG | Mode::RWXO)?;
    Ok(rustix::fs::openat(
        parent,
        name,
        DIRECTORY_FLAGS,
        Mode::empty(),
    )?)
}

fn remove_recursively(parent: &OwnedFd, name: &[u8]) -> io::Result<()> {
    let stat = match rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(()),
        result => result?,
    };
    if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
        return Ok(rustix::fs::unlinkat(parent, name, AtFlags::empty())?);
    }
    let directory = rustix::fs::openat(parent, name, DIRECTORY_FLAGS, Mode::empty())?;
    let children: Vec<CString> = Dir::read_from(&directory)?
        .map(|child| Ok(child?.file_name().to_owned()))
        .collect::<io::Result<_>>()?;
    for child in children
        .iter()
        .map(CString::as_bytes)
        .filter(|child| !matches!(*child, b"." | b".."))
    {
        run_with_write_access(&directory, || remove_recursively(&directory, child))?;
    }
    Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}
