//! The stored state of a running call. It preserves the call's duration and response if twogate is
//! killed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{CallRecord, ContentHash, Provider, ThreadId};
use crate::sys::files;

/// The location of a call's checkpoints, and the values that distinguish them from another call's.
#[derive(Debug, Clone)]
pub(crate) struct CallCheckpointKey {
    /// Each provider's checkpoint is `PREFIX.PROVIDER.json`.
    pub prefix: PathBuf,
    /// The sequence number of the journal entry that starts the call.
    pub seq: usize,
    /// A hash of the request.
    pub key: ContentHash,
}

/// The last recorded state of one provider's call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallCheckpoint {
    pub seq: usize,
    pub key: ContentHash,
    pub call: CallRecord,
    pub thread: Option<String>,
    /// Set after the terminal event, if the response passed every check.
    #[serde(rename = "answer")]
    pub response: Option<String>,
}

impl CallCheckpoint {
    /// Returns `None` if the file is missing or malformed. The call is then repeated.
    pub(crate) fn read(prefix: &Path, provider: Provider) -> Result<Option<Self>> {
        let bytes = files::read_optional(&build_path(prefix, provider))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Returns the thread of the call. Resuming it fails with `ThreadLost` if it was not stored.
    pub(crate) fn get_thread(&self) -> Option<ThreadId> {
        self.thread.as_ref()?.parse().ok()
    }

    pub(crate) fn write(&self, prefix: &Path) -> Result<()> {
        let json = serde_json::to_vec(self).expect("a checkpoint is serializable");
        files::write_atomic_no_sync(&build_path(prefix, self.call.provider), &[&json])
    }
}

fn build_path(prefix: &Path, provider: Provider) -> PathBuf {
    prefix.with_added_extension(format!("{provider}.json"))
}
