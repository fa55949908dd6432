//! Repairs or quarantines a lane whose journal is corrupt.

use std::path::PathBuf;

use jiff::Timestamp;

use super::journal::{self, JournalEntry, JournalError};
use super::lanes::{build_parse_error, replay_entries};
use super::layout::{JOURNAL_FILE, Store, WRITE_MARKER_FILE, move_lane_dir};
use crate::model::{ContentHash, Event, LaneName};
use crate::sys::files;
use crate::{Error, Result};

impl Store {
    /// Rewrites a corrupt journal from its valid lines, and revokes every approval. Returns the
    /// path of a backup of the original.
    pub fn repair_journal(&self, name: &LaneName) -> Result<PathBuf> {
        let _lock = self.lock_journal(name)?;
        let build_unrecoverable_error = |cause| {
            Error::state(
                cause,
                format!("quarantine the lane with `twogate abandon {name}`"),
            )
        };
        let (directory, bytes) = self
            .read_journal(name)
            .map_err(|error| build_unrecoverable_error(error.to_string()))?;
        let mut entries = Vec::new();
        for result in journal::parse_lines(&bytes) {
            match result {
                Ok(entry) => entries.push(JournalEntry::new(
                    entries.len() + 1,
                    entry.timestamp,
                    entry.event,
                )),
                Err(JournalError::CorruptLine(_)) => {}
                Err(error) => return Err(build_parse_error(name, &directory, &error)),
            }
        }
        entries.push(JournalEntry::new(
            entries.len() + 1,
            Timestamp::now(),
            Event::JournalRepaired,
        ));
        let lane = replay_entries(name, &entries);
        // Without its first `WriteStarted` a lane has no base, so no gate would see its changes.
        if lane.work.is_none()
            && directory.join(WRITE_MARKER_FILE).exists()
            && lane.close_reason.is_none()
        {
            return Err(build_unrecoverable_error(format!(
                "the journal of `{name}` has lost the record of its base"
            )));
        }
        let backup_path = directory.join(format!(
            "journal.damaged.{:.12}",
            ContentHash::compute(&bytes)
        ));
        files::write_atomic(&backup_path, &bytes)?;
        let lines: Vec<_> = entries.iter().flat_map(JournalEntry::to_line).collect();
        files::write_atomic(&directory.join(JOURNAL_FILE), &lines)?;
        Ok(backup_path)
    }

    /// Moves an unreadable lane to a directory that no gate reads, and returns that directory.
    pub fn quarantine_lane(&self, name: &LaneName) -> Result<PathBuf> {
        let _lock = self.lock_journal(name)?;
        let mut source = self.get_open_dir(name);
        if !source.exists() {
            source = self.get_closed_dir(name);
        }
        let destination = self.get_quarantine_dir(name, Timestamp::now());
        move_lane_dir(&source, &destination)?;
        Ok(destination)
    }
}
