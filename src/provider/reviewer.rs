//! What a review needs in order to reuse an earlier response or thread.

use std::os::unix::fs::MetadataExt;

use super::command::find_program;
use super::registry::get_backend;
use super::request::{CallOptions, CallResult, ReviewerThread, VerifierRequest};
use super::thread::ThreadTracker;
use super::thread_store::{SessionFile, SessionTransfer, ThreadStore};
use crate::config::{Settings, Verifier};
use crate::containment::Containment;
use crate::model::{ContentHash, FailureKind, Provider, ThreadId};
use crate::secret::Redactor;
use crate::{Context, Result};

/// Deletes a stored reviewer's `thread`, without starting a provider. A missing thread is no error.
pub(crate) fn delete_thread(
    context: &Context,
    provider: Provider,
    thread: &ThreadId,
) -> Result<()> {
    ThreadStore::find(context, provider).map_or(Ok(()), |store| store.delete_thread(thread))
}

/// Returns an opaque string that changes with the model or the effort that a review on `provider`
/// would use. It starts no process.
pub(crate) fn identify_review_model(
    context: &Context,
    provider: Provider,
    verifier: &Verifier,
    settings: &Settings,
) -> Result<String> {
    let backend = get_backend(provider);
    let selection = (backend.get_spec().select_reviewer)(&settings.reviewer, verifier);
    let model = backend.describe_model(context, selection.model)?;
    // The program's version determines its default model and the meaning of an alias.
    let program = find_program(context, backend.get_spec())
        .ok()
        .and_then(|path| path.metadata().ok())
        .map(|metadata| (metadata.ino(), metadata.len(), metadata.mtime()));
    let description = format!("{provider} {model} {} {program:?}", selection.effort);
    Ok(ContentHash::compute(description).to_string())
}

/// Runs a verifier call whose thread is kept or resumed.
pub(super) fn call_on_stored_thread(
    context: &Context,
    provider: Provider,
    request: &VerifierRequest,
    containment: &Containment,
    options: &CallOptions,
) -> Result<CallResult<String>> {
    let backend = get_backend(provider);
    let spec = backend.get_spec();
    let store = ThreadStore::find(context, provider);
    let resumed_thread = request.thread.get_resumed();
    let mut previous_session = None;
    if let Some(thread) = resumed_thread {
        previous_session = store.as_ref().and_then(|store| store.take_thread(thread));
        if previous_session.is_none() {
            let detail = format!("the reviewer's thread {thread} is no longer stored");
            let failure = spec.build_failure(FailureKind::ThreadLost, &detail);
            return CallResult::from_startup_error(failure.into());
        }
    }

    let mut transfer = SessionTransfer {
        imported: previous_session.as_ref(),
        exported: None,
    };
    let mut reported_thread = None;
    let mut on_thread = |thread: &ThreadId| {
        reported_thread = Some(thread.clone());
        Ok(())
    };
    let mut tracker = ThreadTracker::new(resumed_thread, &mut on_thread);
    let mut has_started = false;
    let mut result = backend
        .call_verifier(
            context,
            request,
            containment,
            options,
            &mut transfer,
            &mut |state| {
                has_started = state.has_started;
                tracker.observe_stream(state)
            },
        )
        .or_else(CallResult::from_startup_error)?;
    if let ReviewerThread::Resume(_) = request.thread {
        result.response = match result.response {
            Ok(response) => tracker.ensure_reported(spec).map(|()| response),
            // For example, the session belongs to another account or version.
            Err(failure)
                if failure.kind == FailureKind::Failed && result.call.is_some() && !has_started =>
            {
                Err(spec.build_failure(FailureKind::ThreadLost, &failure.detail))
            }
            Err(failure) => Err(failure),
        };
    }

    // A thread that cannot be stored costs the next review tokens, and does not affect this one.
    let Some(store) = store else {
        return Ok(result);
    };
    if result.response.is_ok() {
        if let Some(thread) = reported_thread
            && let Some(session) = &transfer.exported
            && !contains_secret(session, &containment.redactor)
            && store.save_thread(&thread, session).is_ok()
        {
            result.thread = Some(thread);
        }
    } else if is_failure_unrelated_to_thread(&result)
        && let Some(thread) = resumed_thread
        && let Some(session) = &previous_session
    {
        let _ = store.save_thread(thread, session);
    }
    Ok(result)
}

/// Any other failure could repeat on every resume, so it ends the thread.
fn is_failure_unrelated_to_thread(result: &CallResult<String>) -> bool {
    result.call.is_none()
        || result.response.as_ref().is_err_and(|failure| {
            matches!(
                failure.kind,
                FailureKind::RateLimited { .. } | FailureKind::Transient | FailureKind::Login
            )
        })
}

/// A session cannot be redacted, because the API verifies the signed parts of a history.
fn contains_secret(session: &SessionFile, redactor: &Redactor) -> bool {
    let mut lines = session.content.lines();
    lines.any(|line| redactor.redact_json_line(line) != line)
}
