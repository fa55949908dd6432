//! The provider-neutral entry points.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use jiff::ZonedDateTime;

use super::backend::LoginStatus;
use super::command;
use super::registry::get_backend;
use super::request::{CallOptions, CallResult, ReviewerThread, TurnRequest, VerifierRequest};
use super::reviewer::call_on_stored_thread;
use super::spec::BackendSpec;
use super::stream::Stream;
use super::thread::ThreadTracker;
use super::thread_store::SessionTransfer;
use crate::containment::{Containment, Workload};
use crate::model::{Failure, FailureKind, Provider, ThreadId};
use crate::sys::process::{PROBE_TIMEOUT, ProcessOptions, ProcessOutput, Termination};
use crate::{Context, Result, text};

pub(crate) fn get_spec(provider: Provider) -> &'static BackendSpec {
    get_backend(provider).get_spec()
}

/// Returns a failure of `provider`, with the hint for `kind` and `detail`.
pub(crate) fn build_failure(provider: Provider, kind: FailureKind, detail: &str) -> Failure {
    get_spec(provider).build_failure(kind, detail)
}

/// Searches `PATH` for the program of `provider`.
pub(crate) fn find_program(context: &Context, provider: Provider) -> Result<PathBuf> {
    command::find_program(context, get_spec(provider))
}

/// Determines the credential that `program` would use in `root`. Fails if there is none.
pub(crate) fn check_login(
    context: &Context,
    provider: Provider,
    program: &Path,
    root: &Path,
) -> Result<LoginStatus> {
    get_backend(provider).check_login(context, program, root)
}

/// Fails unless `program` would enforce `containment` for `workload`. It calls no model.
pub(crate) fn verify_sandbox(
    context: &Context,
    provider: Provider,
    program: &Path,
    workload: Workload,
    containment: &Containment,
) -> Result<()> {
    let process_options = ProcessOptions::new(PROBE_TIMEOUT);
    get_backend(provider).verify_sandbox(context, program, workload, containment, &process_options)
}

/// Returns the input error that [`run_turn`] would return, without starting a process.
pub(crate) fn check_turn(
    context: &Context,
    provider: Provider,
    request: &TurnRequest,
) -> Result<()> {
    get_backend(provider).check_turn(context, request)
}

/// Runs one turn. Calls `on_thread` once, as soon as the provider reports the expected thread.
pub(crate) fn run_turn(
    context: &Context,
    provider: Provider,
    request: &TurnRequest,
    options: &CallOptions,
    on_thread: &mut dyn FnMut(&ThreadId) -> Result<()>,
) -> Result<CallResult<String>> {
    let mut tracker = ThreadTracker::new(request.thread, on_thread);
    let mut result = get_backend(provider)
        .run_turn(context, request, options, &mut |state| {
            tracker.observe_stream(state)
        })
        .or_else(CallResult::from_startup_error)?;
    result.response = result.response.and_then(|response| {
        tracker.ensure_reported(get_spec(provider))?;
        Ok(text::strip_control_codes(&response))
    });
    Ok(result)
}

/// Returns the input error that [`call_verifier`] would return, without starting a process.
pub(crate) fn check_verifier_request(
    context: &Context,
    provider: Provider,
    request: &VerifierRequest,
) -> Result<()> {
    get_backend(provider).check_verifier_request(context, request)
}

/// Runs one verifier call. The response is not yet parsed.
pub(crate) fn call_verifier(
    context: &Context,
    provider: Provider,
    request: &VerifierRequest,
    containment: &Containment,
    options: &CallOptions,
) -> Result<CallResult<String>> {
    if request.thread != ReviewerThread::Discard {
        return call_on_stored_thread(context, provider, request, containment, options);
    }
    let transfer = &mut SessionTransfer::default();
    get_backend(provider)
        .call_verifier(
            context,
            request,
            containment,
            options,
            transfer,
            &mut |_| Ok(()),
        )
        .or_else(CallResult::from_startup_error)
}

/// Summarizes one `line` of a transcript, if it reports an action.
pub(crate) fn describe_action(provider: Provider, line: &str) -> Option<String> {
    Stream::new(get_backend(provider).create_decoder()).decode_line(line)
}

/// The result of [`decode_stream`].
#[doc(hidden)]
pub struct DecodedStream {
    /// Each line's action, as a running call reports it and as the log does.
    pub actions: Vec<String>,
    pub has_terminal_event: bool,
    pub response: Option<String>,
}

/// The entry point for fuzzing: decodes the `stdout` of a `provider` that exited with status 0.
#[doc(hidden)]
pub fn decode_stream(provider: Provider, stdout: &str, now: ZonedDateTime) -> DecodedStream {
    let mut stream = Stream::new(get_backend(provider).create_decoder());
    let mut actions = Vec::new();
    for line in stdout.lines() {
        actions.extend(stream.decode_line(line));
        actions.extend(describe_action(provider, line));
    }
    let output = ProcessOutput::from_termination(Termination::Exited(ExitStatus::default()));
    DecodedStream {
        actions,
        has_terminal_event: stream.state.has_ended(),
        response: stream.finish(&output, || now).ok(),
    }
}
