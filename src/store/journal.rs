//! The journal's format: one JSON line for each event, with a version and a sequence number.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Event;

/// The format that this release writes. It only adds events and optional fields to format 1, so one
/// type reads both, and a journal may mix them.
const VERSION: u32 = 2;

/// One line of a journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JournalEntry {
    #[serde(rename = "v")]
    version: u32,
    /// The sequence number, from 1. It orders the events; `timestamp` does not.
    pub seq: usize,
    /// When the event was recorded.
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    /// The recorded event.
    pub event: Event,
}

/// Why a journal cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JournalError {
    /// A later release wrote it.
    #[error("line {0} has format version {1}, and this twogate reads up to version {VERSION}")]
    UnsupportedVersion(usize, u32),
    /// A complete line is invalid or out of sequence.
    #[error("line {0} is damaged")]
    CorruptLine(usize),
}

impl JournalEntry {
    pub(super) fn new(seq: usize, timestamp: Timestamp, event: Event) -> Self {
        Self {
            version: VERSION,
            seq,
            timestamp,
            event,
        }
    }

    pub(super) fn to_line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("every key of an event is a string");
        line.push(b'\n');
        line
    }
}

/// Removes a last line that has no line feed, which is a write that a crash interrupted.
pub(super) fn trim_incomplete_line(bytes: &[u8]) -> &[u8] {
    match bytes.iter().rposition(|&byte| byte == b'\n') {
        Some(index) => &bytes[..=index],
        None => &[],
    }
}

/// Parses a journal. It never skips a complete line, since that line may be a rejection.
pub fn parse_journal(bytes: &[u8]) -> Result<Vec<JournalEntry>, JournalError> {
    let mut entries = Vec::new();
    for (line_number, result) in (1..).zip(parse_lines(bytes)) {
        let entry = result?;
        if entry.seq != line_number {
            return Err(JournalError::CorruptLine(line_number));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Parses each complete line, without checking the sequence numbers.
pub(super) fn parse_lines(
    bytes: &[u8],
) -> impl Iterator<Item = Result<JournalEntry, JournalError>> {
    let lines = trim_incomplete_line(bytes).split_inclusive(|&byte| byte == b'\n');
    (1..)
        .zip(lines)
        .map(|(line_number, line)| parse_line(line_number, line))
}

fn parse_line(line_number: usize, line: &[u8]) -> Result<JournalEntry, JournalError> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(rename = "v")]
        version: u32,
    }
    if let Ok(entry) = serde_json::from_slice::<JournalEntry>(line)
        && (1..=VERSION).contains(&entry.version)
    {
        return Ok(entry);
    }
    match serde_json::from_slice(line) {
        Ok(Header { version }) if version > VERSION => {
            Err(JournalError::UnsupportedVersion(line_number, version))
        }
        _ => Err(JournalError::CorruptLine(line_number)),
    }
}
