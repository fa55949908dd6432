//! A loaded lane: its journal entries, its state and its directory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::journal::JournalEntry;
use super::layout::{JOURNAL_FILE, LOGS_DIR, PLAN_FILE, WRITE_MARKER_FILE, move_lane_dir};
use crate::model::{Event, Lane};
use crate::sys::files;
use crate::{Error, Result};

/// A lane as it is stored.
#[derive(Debug, Clone)]
pub struct LaneRecord {
    /// The state that results from replaying `entries`.
    pub lane: Lane,
    /// The journal.
    pub entries: Vec<JournalEntry>,
    pub(crate) dir: PathBuf,
    /// The size in bytes of the journal's complete lines.
    pub(super) journal_length: u64,
}

impl LaneRecord {
    /// Durably appends `lines` to the journal, in place of an incomplete last line.
    pub(super) fn append_lines(&mut self, lines: &[u8]) -> Result<()> {
        let path = self.dir.join(JOURNAL_FILE);
        files::create_private_dir(&self.dir)?;
        let append = || {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)?;
            file.set_len(self.journal_length)?;
            let result = file
                .write_all_at(lines, self.journal_length)
                .and_then(|()| file.sync_data());
            if result.is_err() {
                // A command that reports a failure must not leave its events in the journal.
                let _ = file.set_len(self.journal_length);
            }
            result
        };
        append().map_err(Error::io("write", &path))?;
        if self.journal_length == 0 {
            files::sync_parent(&path)?;
            files::sync_parent(&self.dir)?;
        }
        self.journal_length += lines.len() as u64;
        Ok(())
    }

    pub(super) fn move_to(&mut self, destination: PathBuf) -> Result<()> {
        if destination != self.dir {
            move_lane_dir(&self.dir, &destination)?;
            self.dir = destination;
        }
        Ok(())
    }

    /// Returns when the latest write turn or adoption started, in Unix seconds as in git.
    pub(crate) fn get_last_write_time(&self) -> i64 {
        self.entries
            .iter()
            .rfind(|entry| {
                matches!(
                    entry.event,
                    Event::WriteStarted(_) | Event::ChangeAdopted { .. }
                )
            })
            .map_or(i64::MAX, |entry| entry.timestamp.as_second())
    }

    /// The plan file, which the user may edit.
    pub fn plan_path(&self) -> PathBuf {
        self.dir.join(PLAN_FILE)
    }

    /// The directory of the providers' raw streams.
    pub fn logs_dir(&self) -> PathBuf {
        self.dir.join(LOGS_DIR)
    }

    /// Creates the log directory. Returns the path prefix of the transcripts of the call that the
    /// latest entry starts.
    pub(crate) fn create_transcript_prefix(&self) -> Result<PathBuf> {
        files::create_private_dir(&self.logs_dir())?;
        Ok(self.logs_dir().join(format!("{:04}", self.entries.len())))
    }

    /// Records outside the journal that the lane has written, for `Store::repair_journal`.
    pub(crate) fn mark_written(&self) -> Result<()> {
        let path = self.dir.join(WRITE_MARKER_FILE);
        File::create(&path).map_err(Error::io("write", &path))?;
        Ok(())
    }
}
