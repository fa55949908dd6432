//! Reduces a provider's event stream to a response or a failure. This module does no I/O.

use std::path::PathBuf;

use jiff::ZonedDateTime;
use serde_json::Value;

use super::diagnosis::classify_failure;
use crate::model::{FailureKind, Usage};
use crate::sys::process::{ProcessOutput, Termination};
use crate::text;

/// The detail of a read-only call that was compacted.
pub(super) const COMPACTION_DETAIL: &str =
    "its context window filled up and was compacted, so the model no longer had the whole prompt";

/// Receives the state after each line and after the provider exits. It may modify the state.
pub(super) type StreamObserver<'a> = &'a mut dyn FnMut(&mut StreamState) -> crate::Result<()>;

/// A failure that has no provider or hint yet.
#[derive(Debug, Clone)]
pub(super) struct DecodeFailure {
    pub kind: FailureKind,
    pub detail: String,
}

impl DecodeFailure {
    pub(super) fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self {
            kind,
            detail: detail.into(),
        }
    }
}

/// The event that ends a turn.
pub(super) enum TerminalEvent {
    Completed,
    /// The provider's `message`, and the event's structured `fields`.
    Failed {
        message: String,
        fields: Value,
    },
    /// The provider exhausted its attempts to make the response match the schema.
    SchemaMismatch {
        message: String,
    },
}

/// The state that every provider's stream has.
#[derive(Default)]
pub(super) struct StreamState {
    pub thread: Option<String>,
    pub response: Option<String>,
    pub terminal_event: Option<TerminalEvent>,
    /// A failure that terminates the call immediately, regardless of later events.
    pub fatal_error: Option<DecodeFailure>,
    /// The last non-terminal error. It explains a call that does not complete.
    pub last_warning: Option<String>,
    /// The model that the provider reports.
    pub model: Option<String>,
    /// The effort that the provider reports.
    pub effort: Option<String>,
    /// Whether the provider reached the point at which it sends a request.
    pub has_started: bool,
    /// Whether a model began a response, which uses tokens.
    pub has_model_output: bool,
    /// The reason that a response cannot be verified.
    pub missing_evidence: Option<String>,
    /// The absolute paths that the provider did not let the model edit.
    pub denied_edit_paths: Vec<PathBuf>,
    pub usage: Option<Usage>,
    pub cost: Option<f64>,
}

impl StreamState {
    /// Records `event`, unless an earlier terminal event was a failure.
    pub(super) fn set_terminal_event(&mut self, event: TerminalEvent) {
        if matches!(self.terminal_event, None | Some(TerminalEvent::Completed)) {
            self.terminal_event = Some(event);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.terminal_event.is_some()
    }
}

/// Decodes one call's events. It holds the state that is specific to its provider.
pub(super) trait StreamDecoder {
    /// Applies `event` to `state`, and returns the action that it reports. Ignores unknown events.
    fn decode_event(&mut self, state: &mut StreamState, event: &Value) -> Option<String>;

    /// Applies a line that is not JSON to `state`.
    fn decode_malformed_line(&mut self, _state: &mut StreamState, _line: &str) {}

    /// Whether a line must be kept out of the transcript.
    fn is_confidential(&self, _line: &str) -> bool {
        false
    }

    /// Whether the standard error of a failed process says that the thread to resume is missing.
    fn is_thread_lost(&self, _stderr: &str) -> bool {
        false
    }

    /// Returns a failure that invalidates a completed turn.
    fn find_completion_failure(&self) -> Option<DecodeFailure> {
        None
    }
}

/// One call's decoder and state.
pub(super) struct Stream {
    pub decoder: Box<dyn StreamDecoder>,
    pub state: StreamState,
}

impl Stream {
    pub(super) fn new(decoder: Box<dyn StreamDecoder>) -> Self {
        Self {
            decoder,
            state: StreamState::default(),
        }
    }

    /// Decodes `line`, and returns the action that it reports, as one short line.
    pub(super) fn decode_line(&mut self, line: &str) -> Option<String> {
        // The amount of output that arrives before termination varies, and must not change the
        // result.
        if self.state.fatal_error.is_some() {
            return None;
        }
        let Ok(event) = serde_json::from_str::<Value>(line) else {
            self.decoder.decode_malformed_line(&mut self.state, line);
            return None;
        };
        let action = self.decoder.decode_event(&mut self.state, &event)?;
        let prefix: String = action.chars().take(400).collect();
        let summary = format!("{:.200}", text::collapse_whitespace(&prefix));
        (!summary.is_empty()).then_some(summary)
    }

    /// Returns the response, if the events and the process's `output` both show success. `now` is
    /// called only to resolve a rate limit's reset time.
    pub(super) fn finish(
        &self,
        output: &ProcessOutput,
        now: impl FnOnce() -> ZonedDateTime,
    ) -> Result<String, DecodeFailure> {
        if let Some(failure) = &self.state.fatal_error {
            return Err(failure.clone());
        }
        match &self.state.terminal_event {
            Some(TerminalEvent::Failed { message, fields }) => Err(DecodeFailure::new(
                classify_failure(message, fields, now),
                message,
            )),
            Some(TerminalEvent::SchemaMismatch { message }) => {
                Err(DecodeFailure::new(FailureKind::SchemaMismatch, message))
            }
            Some(TerminalEvent::Completed) => {
                self.check_termination(output)?;
                self.get_completed_response(output)
            }
            None => {
                self.check_termination(output)?;
                let detail = format!(
                    "it ended without finishing its turn ({}){}",
                    output.describe_termination(),
                    self.format_warning_suffix()
                );
                Err(DecodeFailure::new(FailureKind::NoAnswer, detail))
            }
        }
    }

    fn check_termination(&self, output: &ProcessOutput) -> Result<(), DecodeFailure> {
        let failure = match &output.termination {
            Termination::Killed => return Ok(()),
            Termination::Exited(status) if status.success() => return Ok(()),
            Termination::NotStarted(_) => {
                DecodeFailure::new(FailureKind::NotStarted, output.describe_termination())
            }
            Termination::TimedOut(_) => DecodeFailure::new(
                FailureKind::Timeout,
                format!("{}{}", output.termination, self.format_warning_suffix()),
            ),
            Termination::Exited(_)
                if !self.state.has_ended() && self.decoder.is_thread_lost(&output.stderr) =>
            {
                DecodeFailure::new(FailureKind::ThreadLost, output.describe_termination())
            }
            Termination::Exited(_) => DecodeFailure::new(
                FailureKind::Failed,
                output.describe_termination() + &self.format_warning_suffix(),
            ),
        };
        Err(failure)
    }

    fn get_completed_response(&self, output: &ProcessOutput) -> Result<String, DecodeFailure> {
        if !output.stdin_consumed {
            let detail = "it answered without reading all of the prompt";
            return Err(DecodeFailure::new(FailureKind::Failed, detail));
        }
        if let Some(failure) = self.decoder.find_completion_failure() {
            return Err(failure);
        }
        let response = self.state.response.as_deref().unwrap_or_default();
        if text::strip_control_codes(response).trim().is_empty() {
            let detail = format!(
                "it finished without a final answer{}",
                self.format_warning_suffix()
            );
            return Err(DecodeFailure::new(FailureKind::NoAnswer, detail));
        }
        match &self.state.missing_evidence {
            Some(detail) => Err(DecodeFailure::new(FailureKind::Failed, detail)),
            None => Ok(response.to_owned()),
        }
    }

    fn format_warning_suffix(&self) -> String {
        let warning = self.state.last_warning.as_ref();
        warning.map_or_default(|warning| format!("; last message: {warning}"))
    }
}
