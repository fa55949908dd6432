//! Verifies the thread id that a provider reports.

use super::spec::BackendSpec;
use super::stream::{DecodeFailure, StreamState};
use crate::Result;
use crate::model::{Failure, FailureKind, ThreadId};

/// Observes the stream of a call on a retained thread.
pub(super) struct ThreadTracker<'a> {
    /// The thread that the call resumes. `None` accepts any well-formed id.
    expected: Option<&'a ThreadId>,
    on_thread: &'a mut dyn FnMut(&ThreadId) -> Result<()>,
    is_reported: bool,
}

impl<'a> ThreadTracker<'a> {
    pub(super) fn new(
        expected: Option<&'a ThreadId>,
        on_thread: &'a mut dyn FnMut(&ThreadId) -> Result<()>,
    ) -> Self {
        Self {
            expected,
            on_thread,
            is_reported: false,
        }
    }

    /// Passes the first reported id to `on_thread`, or fails the stream if that id is wrong.
    pub(super) fn observe_stream(&mut self, state: &mut StreamState) -> Result<()> {
        if self.is_reported {
            return Ok(());
        }
        let Some(reported) = &state.thread else {
            return Ok(());
        };
        self.is_reported = true;
        let detail = match (reported.parse::<ThreadId>(), self.expected) {
            (Ok(actual), Some(expected)) if actual != *expected => {
                format!("it was asked to resume thread {expected}, and reported {actual}")
            }
            (Ok(actual), _) => return (self.on_thread)(&actual),
            (Err(error), _) => error.to_string(),
        };
        state.fatal_error = Some(DecodeFailure::new(FailureKind::WrongThread, detail));
        Ok(())
    }

    /// Fails if the stream had no thread id, because the thread could then not be resumed.
    pub(super) fn ensure_reported(&self, spec: &BackendSpec) -> Result<(), Failure> {
        if self.is_reported {
            Ok(())
        } else {
            Err(spec.build_failure(FailureKind::WrongThread, "it reported no thread id"))
        }
    }
}
