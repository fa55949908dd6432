//! Makes a round's calls with bounded concurrency, and stores each response as it arrives.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::cache::ShardResponse;
use super::profile::{ReviewProfile, parse_response};
use super::round::{Action, Round, ShardPrompt};
use super::thread::{
    PendingShard, ScopeState, ScopeStore, ShardState, StartedCall, subtract_usage, to_reviewer,
};
use crate::containment::Containment;
use crate::model::{
    CallRecord, ContentHash, Failure, FailureKind, Provider, Usage, format_path_list,
};
use crate::provider::{self, CallCheckpointKey, CallOptions, CallResult, ReviewerThread};
use crate::router::{self, DispatchRequest};
use crate::sys::process::map_in_parallel;
use crate::{Context, Progress, Result};

/// Makes the calls of one review.
pub(super) struct ShardCaller<'a> {
    pub context: &'a Context,
    /// Its `providers`, `prompt` and `thread` are replaced for each call.
    pub request: DispatchRequest<'a>,
    pub containment: &'a Containment,
    pub options: &'a CallOptions<'a>,
    pub seq: usize,
    pub retry_hint: &'a str,
    pub store: &'a ScopeStore,
    pub state: Mutex<ScopeState>,
    /// Each call, with its own usage.
    pub calls: Mutex<Vec<CallRecord>>,
}

/// The result of one shard. It has neither field if an earlier failure prevented its call.
#[derive(Default)]
pub(super) struct ShardOutcome {
    pub response: Option<ShardResponse>,
    /// If there is also a `response`, that response is discarded.
    pub failure: Option<Failure>,
    /// Whether `response` covers every path of the shard.
    pub is_complete: bool,
}

impl ShardCaller<'_> {
    /// Returns an outcome for each task of `round`.
    pub fn run_round<P: ReviewProfile>(&self, round: &Round) -> Result<Vec<ShardOutcome>> {
        let mut outcomes = Vec::new();
        let mut asked_indexes = Vec::new();
        for (index, task) in round.tasks.iter().enumerate() {
            let response = task.get_reused_response();
            outcomes.push(ShardOutcome {
                is_complete: response.is_some(),
                response,
                failure: None,
            });
            if task.action == Action::Ask {
                asked_indexes.push(index);
            }
        }
        self.report_round(round, asked_indexes.len());
        let next_index = AtomicUsize::new(0);
        let is_stopped = AtomicBool::new(false);
        let worker_count = self.request.settings.review_jobs.min(asked_indexes.len());
        let results = map_in_parallel(&vec![(); worker_count], |()| {
            let mut results = Vec::new();
            while !is_stopped.load(Ordering::Relaxed)
                && let Some(&index) = asked_indexes.get(next_index.fetch_add(1, Ordering::Relaxed))
            {
                let result = self.ask_shard::<P>(round, index);
                let must_stop = result.as_ref().map_or(true, |outcome| {
                    outcome.failure.as_ref().is_some_and(affects_every_shard)
                });
                is_stopped.fetch_or(must_stop, Ordering::Relaxed);
                results.push((index, result));
            }
            results
        });
        for (index, result) in results.into_iter().flatten() {
            outcomes[index] = result?;
        }
        self.split_overflowed_shards(round, &mut outcomes);
        Ok(outcomes)
    }

    fn report_round(&self, round: &Round, asked_count: usize) {
        let provider = round.provider;
        let shard_count = round.tasks.len();
        if asked_count == 0 {
            report_replay(self.context, provider);
        } else if shard_count > 1 {
            let note = format!("{provider} is asked about {asked_count} of {shard_count} shards");
            self.context.report(Progress::Note(note));
        }
    }

    /// Makes the next command split each shard that did not fit in the model's context window.
    fn split_overflowed_shards(&self, round: &Round, outcomes: &mut [ShardOutcome]) {
        let mut shard_ids = Vec::new();
        for (task, outcome) in std::iter::zip(&round.tasks, outcomes) {
            if let Some(failure) = &mut outcome.failure
                && failure.kind == FailureKind::ContextOverflow
                && round.can_split(task)
            {
                failure.hint = format!("the next review uses smaller shards: {}", self.retry_hint);
                shard_ids.push(task.shard.id);
            }
        }
        if !shard_ids.is_empty()
            && let Some(state) = lock_mutex(&self.state).providers.get_mut(&round.provider)
        {
            state.boundaries = round.list_boundaries(&shard_ids);
        }
    }

    fn ask_shard<P: ReviewProfile>(&self, round: &Round, index: usize) -> Result<ShardOutcome> {
        let task = &round.tasks[index];
        if let Some(prompt) = round.build_resume_prompt::<P>(task)? {
            let outcome = self.call_provider::<P>(round, index, prompt, task.previous.as_ref())?;
            match &outcome.failure {
                Some(Failure {
                    kind: FailureKind::ThreadLost | FailureKind::ContextOverflow,
                    provider,
                    ..
                }) => self.context.report(Progress::Note(format!(
                    "{provider} no longer has its earlier review, so it starts a new one"
                ))),
                _ => return Ok(outcome),
            }
        }
        self.call_provider::<P>(round, index, round.build_full_prompt(index), None)
    }

    /// Sends `prompt` to the thread of `resumed`, or else to a new thread.
    fn call_provider<P: ReviewProfile>(
        &self,
        round: &Round,
        index: usize,
        prompt: ShardPrompt,
        resumed: Option<&ShardState>,
    ) -> Result<ShardOutcome> {
        self.context.cancellation.check()?;
        let task = &round.tasks[index];
        let provider = round.provider;
        let resumed_thread = resumed.and_then(|state| state.thread.as_ref());
        let is_cumulative = resumed.is_some() && provider.is_usage_cumulative();
        let earlier_usage = match resumed {
            Some(state) if is_cumulative => state.reported_usage.unwrap_or_default(),
            _ => Usage::default(),
        };
        let call_id = ContentHash::compute(fastrand::u128(..).to_le_bytes());
        let started_call = StartedCall {
            id: call_id.clone(),
            provider,
            seq: self.seq,
            earlier_usage,
            pending: Some(PendingShard {
                id: task.shard.id,
                input: prompt.input.clone(),
                finding_ids: task.finding_ids.clone(),
                resumed_thread: resumed_thread.cloned(),
            }),
        };
        self.start_call(started_call)?;
        let result = self.dispatch(provider, &call_id, &prompt.text, resumed)?;
        let own_call = result.call.clone();
        lock_mutex(&self.calls).extend(own_call.map(|call| subtract_usage(call, earlier_usage)));

        let mut outcome = ShardOutcome::default();
        let mut next_state = None;
        match result.response {
            Ok(mut value) => {
                prompt.input.expand_path_numbers(&mut value);
                let state = ShardState {
                    input: prompt.input,
                    response: ShardResponse {
                        reviewer: to_reviewer(provider, result.call.as_ref()),
                        value,
                        finding_ids: task.finding_ids.clone(),
                    },
                    thread: result.thread.clone(),
                    reported_usage: result.call.and_then(|call| call.usage),
                };
                outcome = self.evaluate_response::<P>(round, &state);
                next_state = outcome.failure.is_none().then_some(state);
            }
            Err(failure) => {
                if result.call.is_none() || is_thread_intact(&failure) {
                    next_state = resumed.cloned();
                }
                if failure.kind == FailureKind::ThreadLost {
                    next_state = None;
                }
                outcome.failure = Some(failure);
            }
        }
        let mut state = lock_mutex(&self.state);
        let next_thread = next_state.as_ref().and_then(|state| state.thread.clone());
        let thread = result.thread.or_else(|| resumed_thread.cloned());
        if thread != next_thread {
            state.retire_thread(provider, thread);
        }
        if let Some(call) = state.calls.iter_mut().find(|call| call.id == call_id) {
            call.pending = None;
        }
        if let Some(next_state) = next_state
            && let Some(provider_state) = state.providers.get_mut(&provider)
        {
            provider_state.shards.insert(task.shard.id, next_state);
        }
        self.store.save(&state)?;
        Ok(outcome)
    }

    /// Stores `call` in place of its shard's state.
    fn start_call(&self, call: StartedCall) -> Result<()> {
        let mut state = lock_mutex(&self.state);
        if let Some(pending) = &call.pending
            && let Some(provider_state) = state.providers.get_mut(&call.provider)
            && let Some(previous) = provider_state.shards.remove(&pending.id)
            && pending.resumed_thread.is_none()
        {
            state.retire_thread(call.provider, previous.thread);
        }
        state.calls.push(call);
        self.store.save(&state)
    }

    fn dispatch(
        &self,
        provider: Provider,
        call_id: &ContentHash,
        prompt: &str,
        resumed: Option<&ShardState>,
    ) -> Result<CallResult<Value>> {
        let checkpoint_key = CallCheckpointKey {
            prefix: self.store.get_checkpoint_prefix(call_id),
            seq: self.seq,
            key: call_id.clone(),
        };
        let options = CallOptions {
            checkpoint_key: Some(&checkpoint_key),
            ..self.options.clone()
        };
        let resumed_thread = resumed.and_then(|state| state.thread.as_ref());
        let request = DispatchRequest {
            providers: &[provider],
            prompt,
            thread: resumed_thread.map_or(self.request.thread, ReviewerThread::Resume),
            ..self.request
        };
        let mut results = router::dispatch_in(self.context, &request, self.containment, &options)?;
        Ok(results.remove(0))
    }

    fn evaluate_response<P: ReviewProfile>(
        &self,
        round: &Round,
        state: &ShardState,
    ) -> ShardOutcome {
        let provider = round.provider;
        let build_failure = |kind, detail: &str| Failure {
            hint: self.retry_hint.to_owned(),
            ..provider::build_failure(provider, kind, detail)
        };
        let response = match parse_response::<P>(&state.response.value) {
            Ok(response) => response,
            Err(error) => {
                let failure = build_failure(FailureKind::SchemaMismatch, &error.to_string());
                return ShardOutcome {
                    failure: Some(failure),
                    ..ShardOutcome::default()
                };
            }
        };
        let omitted_paths = round.find_omitted_paths::<P>(state);
        let is_complete = omitted_paths.is_empty();
        let mut outcome = ShardOutcome {
            response: Some(state.response.clone()),
            failure: None,
            is_complete,
        };
        if !is_complete && response.is_approval(provider) {
            let paths = format_path_list(&omitted_paths);
            let detail = format!("its approval is discarded, because it did not review {paths}");
            outcome.failure = Some(build_failure(FailureKind::Unreviewed, &detail));
        }
        outcome
    }
}

pub(super) fn report_replay(context: &Context, provider: Provider) {
    let note = format!("{provider} has already answered, and is not asked again");
    context.report(Progress::Note(note));
}

/// Whether the provider's other calls would fail in the same way.
fn affects_every_shard(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::Missing
            | FailureKind::NotStarted
            | FailureKind::Sandbox
            | FailureKind::Policy
            | FailureKind::Login
            | FailureKind::RateLimited { .. }
    )
}

/// Whether a resumed thread is as it was before the call that ended in `failure`.
fn is_thread_intact(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::Login | FailureKind::Transient | FailureKind::RateLimited { .. }
    )
}

pub(super) fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
