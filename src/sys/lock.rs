//! Kernel file locks. A lock is released when its last holder exits, so there is no stale lock to
//! reclaim and no pid to validate.
//!
//! A lock file is never deleted: a waiter would acquire a lock on a file that no other process can
//! open.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::context::CancellationToken;
use super::files;
use crate::{Error, Result};

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// A held lock.
#[derive(Debug)]
pub struct Lock {
    file: File,
    /// Whether the lock stays held until every child has closed the file.
    is_inherited_by_child: bool,
}

impl Lock {
    fn from_locked_file(file: File) -> Self {
        Self {
            file,
            is_inherited_by_child: false,
        }
    }

    /// Acquires the lock on `path`, or returns `None` if it is held. Fails on a file system without
    /// locks.
    pub fn try_acquire(path: &Path, mode: LockMode) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        Ok(try_lock(&file, path, mode)?.then(|| Self::from_locked_file(file)))
    }

    /// Acquires the lock on `path` in `mode`. Returns `None` if `timeout` expires first.
    pub fn acquire(
        path: &Path,
        mode: LockMode,
        timeout: Duration,
        cancellation: &CancellationToken,
    ) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        if try_lock(&file, path, mode)? {
            return Ok(Some(Self::from_locked_file(file)));
        }
        // A blocked `flock` cannot be cancelled, so it runs on its own thread. If the receiver is
        // gone, the failed send releases the lock.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let result = if mode == LockMode::Shared {
                file.lock_shared()
            } else {
                file.lock()
            };
            let _ = sender.send(result.map(|()| Self::from_locked_file(file)));
        });
        let start_time = Instant::now();
        loop {
            match receiver.recv_timeout(CANCELLATION_POLL_INTERVAL) {
                Ok(result) => return result.map(Some).map_err(Error::io("lock", path)),
                Err(RecvTimeoutError::Timeout) if start_time.elapsed() < timeout => {
                    cancellation.check()?;
                }
                Err(_) => return Ok(None),
            }
        }
    }

    /// The open file, for a child that must hold the lock for as long as it lives.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Closes the file without unlocking, so that the children that inherited it hold the lock.
    pub fn transfer_to_children(mut self) {
        self.is_inherited_by_child = true;
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that another thread is forking shares the descriptor for a
    /// moment.
    fn drop(&mut self) {
        if !self.is_inherited_by_child {
            let _ = self.file.unlock();
        }
    }
}

/// Whether the lock on `path` is held exclusively. Does not create the file.
pub fn is_locked(path: &Path) -> Result<bool> {
    match File::open(path) {
        Ok(file) => Ok(try_lock(&file, path, LockMode::Shared)?
            .then(|| Lock::from_locked_file(file))
            .is_none()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Error::io("open", path)(error)),
    }
}

/// Opens a lock file without locking it. On a read-only file system, it must already exist.
pub fn open_lock_file(path: &Path) -> Result<File> {
    files::create_private_dir(path.parent().expect("a lock is in a directory"))?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .or_else(|error| match error.kind() {
            ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => {
                File::open(path).map_err(|_| error)
            }
            _ => Err(error),
        })
        .map_err(Error::io("open", path))
}

fn try_lock(file: &File, path: &Path, mode: LockMode) -> Result<bool> {
    let result = match mode {
        LockMode::Shared => file.try_lock_shared(),
        LockMode::Exclusive => file.try_lock(),
    };
    match result {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(Error::io("lock", path)(error)),
    }
}
