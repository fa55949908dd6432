//! Removes the mount points of a check whose twogate process was killed.
//!
//! While a check runs, a locked file in the repository's state directory lists its mount points. An
//! unlocked file therefore belongs to a killed process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::mount_points::{list_temporary_paths, remove_mount_points};
use super::policy::SandboxPolicy;
use crate::model::ProcessTag;
use crate::sys::program::find_common_dir;
use crate::sys::{files, process};
use crate::{Context, Error, Result};

/// The record of one running sandbox: its process tag, its root and its mount points, separated by
/// NUL. Dropping it deletes the file.
pub(crate) struct SandboxRecord {
    _file: NamedTempFile,
}

impl SandboxRecord {
    /// Records the sandbox that the processes with `tag` are about to start for `policy`. Returns
    /// `None` if it needs no mount point, or its root has no writable repository.
    pub fn create(policy: &SandboxPolicy, tag: &ProcessTag) -> Result<Option<Self>> {
        let paths = list_temporary_paths(policy);
        let Some(directory) = find_record_directory(&policy.root) else {
            return Ok(None);
        };
        if paths.is_empty() || files::create_private_dir(&directory).is_err() {
            return Ok(None);
        }
        let Ok(mut file) = NamedTempFile::new_in(&directory) else {
            return Ok(None);
        };
        let mut fields = vec![tag.as_str().as_bytes(), policy.root.as_os_str().as_bytes()];
        fields.extend(paths.iter().map(|path| path.as_os_str().as_bytes()));
        file.as_file()
            .lock()
            .and_then(|()| file.write_all(&fields.join(&0)))
            .map_err(Error::io("write", &directory))?;
        Ok(Some(Self { _file: file }))
    }
}

fn find_record_directory(root: &Path) -> Option<PathBuf> {
    Some(find_common_dir(root)?.join("twogate/sandboxes"))
}

/// Recovers each abandoned sandbox of the repository that has the worktree `root`. After a failure
/// its record remains, so the next command retries.
pub(crate) fn recover_abandoned_sandboxes(context: &Context, root: &Path) {
    let Some(directory) = find_record_directory(root) else {
        return;
    };
    for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
        recover_sandbox(context, &directory, &entry.path());
    }
}

fn recover_sandbox(context: &Context, directory: &Path, record_path: &Path) -> Option<()> {
    let file = File::options().write(true).open(record_path).ok()?;
    file.try_lock().ok()?;
    // The read fails if the owner has just finished, and is empty if it has not locked the file yet.
    let content = fs::read(record_path).ok()?;
    let mut fields = content.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let tag: ProcessTag = fields.next()?.to_str()?.parse().ok()?;
    let root = Path::new(fields.next()?);
    // In a copy of a repository, the record describes a sandbox of the original.
    if find_record_directory(root).as_deref() == Some(directory) {
        // Removing a mount point would make its path writable to a command that still runs.
        process::kill_tagged_processes(context, &tag).ok()?;
        remove_mount_points(&fields.map(PathBuf::from).collect::<Vec<_>>());
    }
    fs::remove_file(record_path).ok()
}
