//! Reviewers' threads between calls.
//!
//! A thread is moved out of its provider's history into the repository's state directory. It
//! therefore outlives a temporary `CODEX_HOME`, and no command of the user's lists or continues it.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Provider, ThreadId};
use crate::sys::files;
use crate::sys::program::find_common_dir;
use crate::{Context, Error, Result};

/// The age at which an unused thread is deleted.
const RETENTION: Duration = Duration::from_hours(14 * 24);

/// The file in which a provider records a thread.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SessionFile {
    /// Relative to the directory in which the provider searches for sessions.
    pub path: PathBuf,
    pub content: String,
}

/// The session files that enter and leave one verifier call.
#[derive(Default)]
pub(super) struct SessionTransfer<'a> {
    /// The session to resume.
    pub imported: Option<&'a SessionFile>,
    /// Set by the backend, if the thread is to be kept and the provider recorded the call.
    pub exported: Option<SessionFile>,
}

/// One provider's stored threads.
pub(super) struct ThreadStore {
    directory: PathBuf,
}

impl ThreadStore {
    /// Returns `None` outside a repository.
    pub(super) fn find(context: &Context, provider: Provider) -> Option<Self> {
        let start = context
            .cwd
            .join(context.env.get("CL_REPO").unwrap_or_default());
        let common_dir = start.ancestors().find_map(find_common_dir)?;
        Some(Self {
            directory: common_dir.join(format!("twogate/reviewers/{provider}")),
        })
    }

    /// Removes `thread`, and returns it unless it is missing or malformed. Only one of several
    /// concurrent callers gets it, and a killed caller leaves no outdated copy.
    pub(super) fn take_thread(&self, thread: &ThreadId) -> Option<SessionFile> {
        let claimed = tempfile::NamedTempFile::new_in(&self.directory).ok()?;
        fs::rename(self.get_path(thread), claimed.path()).ok()?;
        serde_json::from_slice(&fs::read(claimed.path()).ok()?).ok()
    }

    pub(super) fn save_thread(&self, thread: &ThreadId, session: &SessionFile) -> Result<()> {
        files::create_private_dir(&self.directory)?;
        self.delete_expired_threads();
        // A provider would resume a truncated session. Inside one JSON value, it does not parse.
        let path = self.get_path(thread);
        let json =
            serde_json::to_vec(session).map_err(|error| Error::io("write", &path)(error.into()))?;
        files::write_atomic_no_sync(&path, &[&json])
    }

    pub(super) fn delete_thread(&self, thread: &ThreadId) -> Result<()> {
        let path = self.get_path(thread);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io("remove", &path)(error))
            }
            _ => Ok(()),
        }
    }

    fn delete_expired_threads(&self) {
        for entry in self.directory.read_dir().into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RETENTION)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn get_path(&self, thread: &ThreadId) -> PathBuf {
        self.directory.join(format!("{thread}.json"))
    }
}
