//! The session file that Codex writes during a turn.
//!
//! `exec --json` has no event for the model, the effort, the sandbox, a compaction or a failed
//! turn's usage.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;
use walkdir::WalkDir;

use super::decoder::{is_same_model, parse_usage};
use crate::model::{FailureKind, ThreadId, Usage};
use crate::provider::stream::{COMPACTION_DETAIL, DecodeFailure, StreamState, TerminalEvent};

/// How long after `turn.started` the turn's context is awaited. Codex writes it before the first
/// request.
const CONTEXT_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The configuration that was requested for a turn.
pub(super) struct ExpectedTurn {
    pub model: Option<String>,
    pub profile: Option<&'static str>,
    /// Whether the response is valid only if the whole prompt remained in the model's context.
    pub must_retain_prompt: bool,
}

/// Reads the records that one turn appends.
pub(super) struct RolloutReader {
    sessions_directory: PathBuf,
    expected: ExpectedTurn,
    path: Option<PathBuf>,
    reader: Option<BufReader<File>>,
    /// The length of a resumed thread's file before this turn.
    start_offset: u64,
    /// A line that Codex has not finished writing.
    partial_line: Vec<u8>,
    has_waited: bool,
    has_context: bool,
    thread_usage: Option<Usage>,
}

impl RolloutReader {
    /// Must be called before Codex starts, so that the earlier turns of a `resumed` thread are
    /// skipped.
    pub(super) fn new(
        codex_home: &Path,
        resumed: Option<&ThreadId>,
        expected: ExpectedTurn,
    ) -> Self {
        let sessions_directory = codex_home.join("sessions");
        let path =
            resumed.and_then(|thread| find_rollout(&sessions_directory, &thread.to_string()));
        let metadata = path.as_ref().and_then(|path| path.metadata().ok());
        Self {
            sessions_directory,
            expected,
            path,
            reader: None,
            start_offset: metadata.map_or(0, |metadata| metadata.len()),
            partial_line: Vec::new(),
            has_waited: false,
            has_context: false,
            thread_usage: None,
        }
    }

    /// Returns the session file's path, if it has been found.
    pub(super) fn get_path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Applies the new records to `state`.
    pub(super) fn update_stream(&mut self, state: &mut StreamState) {
        if !state.has_started {
            return;
        }
        let deadline = Instant::now() + CONTEXT_TIMEOUT;
        self.read_records(state);
        while !self.has_context
            && !self.has_waited
            && state.fatal_error.is_none()
            && Instant::now() < deadline
        {
            std::thread::sleep(POLL_INTERVAL);
            self.read_records(state);
        }
        self.has_waited = true;

        // The total in `turn.completed` restarts from zero after a context overflow.
        let totals = [state.usage, self.thread_usage].into_iter().flatten();
        state.usage = totals.max_by_key(|usage| usage.input.saturating_add(usage.output));
        let was_refused = matches!(state.terminal_event, Some(TerminalEvent::Failed { .. }))
            && !state.has_model_output;
        if state.usage.is_none() && self.has_context && was_refused {
            state.usage = Some(Usage::default());
        }
        state.missing_evidence = None;
        if self.expected.must_retain_prompt && !self.has_context {
            state.missing_evidence = Some(format!(
                "it left no session file in {}, so its model and its context cannot be verified",
                self.sessions_directory.display()
            ));
        }
    }

    fn read_records(&mut self, state: &mut StreamState) {
        if self.reader.is_none() {
            self.reader = self.open_file(state.thread.as_deref());
        }
        while let Some(reader) = &mut self.reader
            && reader.read_until(b'\n', &mut self.partial_line).is_ok()
            && self.partial_line.ends_with(b"\n")
        {
            let record =
                serde_json::from_slice(&std::mem::take(&mut self.partial_line)).unwrap_or_default();
            if let Some(failure) = self.apply_record(&record, state) {
                state.fatal_error.get_or_insert(failure);
            }
        }
    }

    fn open_file(&mut self, thread: Option<&str>) -> Option<BufReader<File>> {
        if self.path.is_none() {
            self.path = find_rollout(&self.sessions_directory, thread?);
        }
        let mut file = File::open(self.path.as_ref()?).ok()?;
        file.seek(SeekFrom::Start(self.start_offset)).ok()?;
        Some(BufReader::new(file))
    }

    fn apply_record(&mut self, record: &Value, state: &mut StreamState) -> Option<DecodeFailure> {
        let payload = &record["payload"];
        match record["type"].as_str()? {
            "turn_context" => {
                self.has_context = true;
                state.model = payload["model"].as_str().map(str::to_owned);
                state.effort = payload["effort"].as_str().map(str::to_owned);
                return self.check_context(payload);
            }
            "token_usage_record" => {
                self.thread_usage =
                    parse_usage(&payload["thread_token_usage"]).or(self.thread_usage);
            }
            "response_item" if payload["role"] == "assistant" || payload["call_id"].is_string() => {
                state.has_model_output = true;
            }
            "compacted" if self.expected.must_retain_prompt => {
                return Some(DecodeFailure::new(
                    FailureKind::ContextOverflow,
                    COMPACTION_DETAIL,
                ));
            }
            _ => {}
        }
        None
    }

    fn check_context(&mut self, context: &Value) -> Option<DecodeFailure> {
        let model = context["model"].as_str().unwrap_or("an unnamed model");
        let expected_model = self.expected.model.get_or_insert_with(|| model.to_owned());
        if !is_same_model(expected_model, model) {
            return Some(DecodeFailure::new(
                FailureKind::ModelChanged,
                format!("it changed to {model}, from {expected_model}"),
            ));
        }
        let expected_profile = self.expected.profile?;
        let profile = context["active_permission_profile"]["id"]
            .as_str()
            .unwrap_or("none");
        if profile != expected_profile {
            let detail = format!(
                "a managed policy replaced the permission profile `{expected_profile}` with \
                 `{profile}`"
            );
            return Some(DecodeFailure::new(FailureKind::Policy, detail));
        }
        let is_auto_reviewed = context["approvals_reviewer"]
            .as_str()
            .is_some_and(|reviewer| reviewer != "user");
        if is_auto_reviewed && context["approval_policy"] != "never" {
            let detail = "managed values of `approval_policy` and `approvals_reviewer` mean that a \
                          model could let commands leave the sandbox";
            return Some(DecodeFailure::new(FailureKind::Policy, detail));
        }
        None
    }
}

/// Searches `YYYY/MM/DD` from the latest day.
fn find_rollout(sessions_directory: &Path, thread: &str) -> Option<PathBuf> {
    let entries = WalkDir::new(sessions_directory)
        .sort_by(|left, right| right.file_name().cmp(left.file_name()));
    let mut paths = entries
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    let suffix = format!("-{thread}.jsonl");
    paths.find(|path| path.to_string_lossy().ends_with(&suffix))
}
