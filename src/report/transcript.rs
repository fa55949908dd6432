//! Tails the provider transcripts of a lane's running call.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use crate::lane::LaneRecord;
use crate::model::{Event, Provider};
use crate::{Error, Result, provider, text};

#[derive(Default)]
pub(super) struct TranscriptFollower(BTreeMap<PathBuf, OpenTranscript>);

struct OpenTranscript {
    provider: Provider,
    reader: BufReader<File>,
    /// The start of a line that the provider is still writing.
    partial_line: Vec<u8>,
}

struct TranscriptFile {
    path: PathBuf,
    /// The sequence number of the journal entry that started the call.
    call_sequence: usize,
    provider: Provider,
}

impl TranscriptFollower {
    /// Opens the transcripts of the latest call in `record`, unless that call has finished.
    pub fn open_latest(&mut self, record: &LaneRecord) {
        let files: Vec<_> = fs::read_dir(record.logs_dir())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| TranscriptFile::from_path(entry.path()))
            .collect();
        let Some(latest_sequence) = files.iter().map(|file| file.call_sequence).max() else {
            return;
        };
        let mut later_entries = record.entries.iter().skip(latest_sequence);
        if later_entries.any(|entry| matches!(entry.event, Event::CallRecorded { .. })) {
            return;
        }
        for file in files {
            if file.call_sequence == latest_sequence
                && !self.0.contains_key(&file.path)
                && let Ok(handle) = File::open(&file.path)
            {
                let transcript = OpenTranscript {
                    provider: file.provider,
                    reader: BufReader::new(handle),
                    partial_line: Vec::new(),
                };
                self.0.insert(file.path, transcript);
            }
        }
    }

    /// Returns a one-line description of each provider action since the previous call.
    pub fn read_actions(&mut self) -> Result<Vec<String>> {
        let mut actions = Vec::new();
        for (path, transcript) in &mut self.0 {
            let provider = transcript.provider;
            let line = &mut transcript.partial_line;
            loop {
                transcript
                    .reader
                    .read_until(b'\n', line)
                    .map_err(Error::io("read", path))?;
                if !line.ends_with(b"\n") {
                    break;
                }
                let event = String::from_utf8_lossy(line);
                if let Some(action) = provider::describe_action(provider, event.trim_end()) {
                    let action = text::collapse_whitespace(&action);
                    actions.push(format!("{provider}: {action}"));
                }
                line.clear();
            }
        }
        Ok(actions)
    }
}

impl TranscriptFile {
    /// Parses a file name of the form `SEQUENCE.PROVIDER.jsonl`.
    fn from_path(path: PathBuf) -> Option<Self> {
        let stem = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
        let (sequence, provider_name) = stem.split_once('.')?;
        let call_sequence = sequence.parse().ok()?;
        let provider = <Provider as strum::VariantArray>::VARIANTS
            .iter()
            .copied()
            .find(|provider| provider.name() == provider_name)?;
        Some(Self {
            path,
            call_sequence,
            provider,
        })
    }
}
