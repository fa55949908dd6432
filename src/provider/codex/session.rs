//! Copies a reviewer's session file into and out of a `CODEX_HOME`.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::provider::thread_store::SessionFile;
use crate::sys::files;

pub(super) fn import_session(codex_home: &Path, session: &SessionFile) -> Result<()> {
    let path = codex_home.join("sessions").join(&session.path);
    files::create_private_dir(path.parent().expect("a session file has a parent"))?;
    files::write_atomic_no_sync(&path, &[session.content.as_bytes()])
}

/// Reads the session file at `path`.
pub(super) fn export_session(codex_home: &Path, path: &Path) -> Option<SessionFile> {
    let relative_path = path.strip_prefix(codex_home.join("sessions")).ok()?;
    Some(SessionFile {
        path: relative_path.to_owned(),
        content: fs::read_to_string(path).ok()?,
    })
}
