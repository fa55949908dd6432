//! The provider-neutral inputs and result of a call.

use std::path::Path;
use std::time::Duration;

use super::checkpoint::CallCheckpointKey;
use crate::config::{ReviewerSelection, Settings, Verifier};
use crate::containment::Containment;
use crate::model::{CallRecord, Failure, Provider, ThreadId};
use crate::sys::process::ProcessOptions;
use crate::{Error, Result};

/// The most that Codex reads from standard input. It applies to every provider, so that a request
/// for several is sent to all of them or to none.
const MAX_PROMPT_CHARS: usize = 1 << 20;

/// Whether a turn plans or edits the worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Plan,
    Write,
}

/// One turn on a lane's thread.
pub(crate) struct TurnRequest<'a> {
    pub settings: &'a Settings,
    pub containment: &'a Containment,
    pub access: Access,
    /// The thread to resume. `None` starts a new thread.
    pub thread: Option<&'a ThreadId>,
    /// The repository's instructions for all paths. It may be empty.
    pub instructions: &'a str,
    pub prompt: &'a str,
}

/// What a verifier call does with its thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReviewerThread<'a> {
    /// Starts a thread, and deletes it after the call.
    Discard,
    /// Starts a thread, and stores it until [`super::delete_thread`].
    Keep,
    /// Appends only the prompt to a stored thread, which already has the role. The request must
    /// name one provider, with the role, schema, model and effort of the thread's first call.
    ///
    /// The failure is `ThreadLost` if the thread is gone or in use, or if its last call was killed.
    /// After a rate limit, a transient failure or a failure to start or log in, the thread is as it
    /// was before the call. Any other failure deletes it.
    Resume(&'a ThreadId),
}

impl<'a> ReviewerThread<'a> {
    pub(super) fn get_resumed(self) -> Option<&'a ThreadId> {
        match self {
            Self::Resume(thread) => Some(thread),
            Self::Discard | Self::Keep => None,
        }
    }
}

/// One read-only request to one provider, whose response is JSON.
pub(crate) struct VerifierRequest<'a> {
    pub root: &'a Path,
    pub verifier: &'a Verifier,
    pub prompt: &'a str,
    /// The serialized schema, in this provider's dialect.
    pub schema: String,
    pub selection: ReviewerSelection<'a>,
    pub thread: ReviewerThread<'a>,
}

/// How a call's processes run, and where the call is recorded.
#[derive(Debug, Clone)]
pub(crate) struct CallOptions<'a> {
    pub process: ProcessOptions<'a>,
    /// The provider's raw stream is appended, as it arrives, to `TRANSCRIPT.PROVIDER.jsonl`.
    pub transcript: Option<&'a Path>,
    pub checkpoint_key: Option<&'a CallCheckpointKey>,
}

impl CallOptions<'_> {
    /// Returns options with `timeout` and a new process tag, and no lock, transcript or checkpoint.
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            process: ProcessOptions::new(timeout),
            transcript: None,
            checkpoint_key: None,
        }
    }
}

/// The result of calling one provider.
#[derive(Debug)]
pub(crate) struct CallResult<T> {
    pub provider: Provider,
    /// `None` if no turn started.
    pub call: Option<CallRecord>,
    pub response: Result<T, Failure>,
    /// The stored thread of a verifier call that got a response. `None` if it cannot be resumed.
    pub thread: Option<ThreadId>,
}

impl<T> CallResult<T> {
    /// Converts a provider failure that preceded the turn to a result, so that it does not discard
    /// another provider's response. Returns any other `error` unchanged.
    pub(super) fn from_startup_error(error: Error) -> Result<Self> {
        match error {
            Error::Provider(mut failures) if failures.len() == 1 => {
                let failure = failures.remove(0);
                Ok(Self {
                    provider: failure.provider,
                    call: None,
                    response: Err(failure),
                    thread: None,
                })
            }
            other => Err(other),
        }
    }
}

/// Refuses a `prompt` that is too long. A provider would reject it only after it has started.
pub(crate) fn check_prompt(prompt: &str) -> Result<()> {
    let char_count = prompt.chars().count();
    if char_count > MAX_PROMPT_CHARS {
        return Err(Error::input(
            format!("the prompt has {char_count} characters, and the limit is {MAX_PROMPT_CHARS}"),
            "shorten it: a provider can open files in the repository by name",
        ));
    }
    Ok(())
}
