//! Loads lanes, and appends to their journals.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::journal::{self, JournalEntry, JournalError, parse_journal};
use super::layout::{BLOBS_DIR, JOURNAL_FILE, Store, WRITE_MARKER_FILE};
use super::record::LaneRecord;
use crate::model::{CloseReason, Event, Lane, LaneName};
use crate::sys::files;
use crate::sys::lock::{Lock, LockMode};
use crate::{CancellationToken, Error, Result};

const MAX_JOURNAL_BYTES: u64 = 256 << 20;
const JOURNAL_LOCK_TIMEOUT: Duration = Duration::from_mins(1);

impl Store {
    /// Loads a lane without a lock. Returns `None` if no event is recorded under `name`.
    pub fn load(&self, name: &LaneName) -> Result<Option<LaneRecord>> {
        let record = self.load_or_empty(name)?;
        Ok((!record.entries.is_empty()).then_some(record))
    }

    /// Appends the events that `decide` returns. The journal stays locked from before the lane is
    /// loaded for `decide` until the write is complete.
    pub fn append(
        &self,
        name: &LaneName,
        decide: impl FnOnce(&LaneRecord) -> Result<Vec<Event>>,
    ) -> Result<LaneRecord> {
        let _lock = self.lock_journal(name)?;
        let mut record = self.load_or_empty(name)?;
        let mut lines = Vec::new();
        for event in decide(&record)? {
            let entry = JournalEntry::new(record.entries.len() + 1, Timestamp::now(), event);
            lines.extend(entry.to_line());
            record.entries.push(entry);
        }
        if lines.is_empty() {
            return Ok(record);
        }
        record.lane = replay_entries(name, &record.entries);
        if let Some(CloseReason::Landed(_)) = record.lane.close_reason
            && record.lane.managed_worktree.is_some()
        {
            self.create_unmerged_marker(name)?;
        }
        record.move_to(self.get_open_dir(name))?;
        record.append_lines(&lines)?;
        if record.lane.work.is_none() {
            let _ = fs::remove_file(record.dir.join(WRITE_MARKER_FILE));
        }
        if record.lane.close_reason.is_some() {
            record.move_to(self.get_closed_dir(name))?;
        }
        Ok(record)
    }

    fn load_or_empty(&self, name: &LaneName) -> Result<LaneRecord> {
        let (directory, bytes) = self.read_journal(name)?;
        let entries =
            parse_journal(&bytes).map_err(|error| build_parse_error(name, &directory, &error))?;
        Ok(LaneRecord {
            lane: replay_entries(name, &entries),
            entries,
            dir: directory,
            journal_length: journal::trim_incomplete_line(&bytes).len() as u64,
        })
    }

    /// Returns the lane's directory and the content of its journal, which is empty for a new lane.
    pub(super) fn read_journal(&self, name: &LaneName) -> Result<(PathBuf, Vec<u8>)> {
        let open_dir = self.get_open_dir(name);
        // The third attempt finds a lane that was reopened between the first two.
        for directory in [&open_dir, &self.get_closed_dir(name), &open_dir] {
            let path = directory.join(JOURNAL_FILE);
            if path
                .metadata()
                .is_ok_and(|metadata| metadata.len() > MAX_JOURNAL_BYTES)
            {
                let reason = format!("it is over {} MiB", MAX_JOURNAL_BYTES >> 20);
                return Err(build_read_error(name, &path, reason));
            }
            if let Some(bytes) = files::read_optional(&path)? {
                let is_empty = journal::trim_incomplete_line(&bytes).is_empty();
                if is_empty && directory.join(WRITE_MARKER_FILE).exists() {
                    return Err(build_read_error(name, &path, "it is empty"));
                }
                return Ok((directory.clone(), bytes));
            }
        }
        let path = open_dir.join(JOURNAL_FILE);
        if open_dir.join(BLOBS_DIR).exists() && !path.exists() {
            return Err(build_read_error(name, &path, "it is missing"));
        }
        Ok((open_dir, Vec::new()))
    }

    /// Ignores cancellation, since an interruption must be recorded too.
    pub(super) fn lock_journal(&self, name: &LaneName) -> Result<Lock> {
        let path = self.get_lock_path("journal", name.as_str());
        let cancellation = CancellationToken::default();
        let lock = Lock::acquire(
            &path,
            LockMode::Exclusive,
            JOURNAL_LOCK_TIMEOUT,
            &cancellation,
        )?;
        lock.ok_or_else(|| {
            Error::state(
                format!(
                    "timed out after {} s waiting for the journal lock {}",
                    JOURNAL_LOCK_TIMEOUT.as_secs(),
                    path.display()
                ),
                "resume or terminate any suspended twogate process",
            )
        })
    }
}

pub(super) fn replay_entries(name: &LaneName, entries: &[JournalEntry]) -> Lane {
    Lane::replay(name.clone(), entries.iter().map(|entry| &entry.event))
}

pub(super) fn build_parse_error(name: &LaneName, directory: &Path, error: &JournalError) -> Error {
    let path = directory.join(JOURNAL_FILE);
    match error {
        JournalError::UnsupportedVersion(..) => {
            Error::state(format!("{}: {error}", path.display()), "upgrade twogate")
        }
        JournalError::CorruptLine(_) => build_read_error(name, &path, error),
    }
}

fn build_read_error(name: &LaneName, path: &Path, reason: impl Display) -> Error {
    let path = path.display();
    Error::state(
        format!("the journal of `{name}` cannot be read: {reason} ({path})"),
        format!("restore the readable events, then review again: `twogate recover {name}`"),
    )
}
