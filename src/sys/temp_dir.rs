//! Temporary directories, which are deleted with their files when dropped.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Context, Error, Result};

/// Creates a directory with mode 0700 in `TMPDIR`.
pub fn create(context: &Context) -> Result<TempDir> {
    let parent = context
        .cwd
        .join(context.env.get("TMPDIR").unwrap_or("/tmp".as_ref()));
    let permissions = std::fs::Permissions::from_mode(0o700);
    let directory = tempfile::Builder::new()
        .prefix("twogate-")
        .permissions(permissions)
        .tempdir_in(&parent)
        .map_err(Error::io("create a directory in", &parent))?;
    if let Some(sender) = &context.temp_dir_sender {
        let _ = sender.send(directory.path().to_owned());
    }
    Ok(directory)
}

/// Writes the file `name` in `directory`, and returns its path.
pub fn write_file(directory: &TempDir, name: &str, content: &str) -> Result<PathBuf> {
    let path = directory.path().join(name);
    std::fs::write(&path, content).map_err(Error::io("write", &path))?;
    Ok(path)
}

/// Writes the file `path`, which only its owner can execute.
pub fn write_executable(path: &Path, content: &[u8]) -> Result<()> {
    std::fs::write(path, content)
        .and_then(|()| std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700)))
        .map_err(Error::io("write", path))
}
