//! The budget and the rate limits that the lanes of a queue share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::brief::QueuedBrief;
use crate::lane::context::LaneContext;
use crate::lane::driver::SharedLimits;
use crate::lane::observe::LaneView;
use crate::lane::rate_limit::compute_retry_time;
use crate::model::command::is_new_brief;
use crate::model::{Event, Failure, FailureKind, Lane, LaneName, Limits, Provider, StopReason};
use crate::store::LaneRecord;
use crate::{Error, Result};

pub(super) struct QueueLimits {
    limits: Limits,
    /// The time before `start_time` during which any lane was in a call, a check or a wait.
    previous_time: Duration,
    start_time: Timestamp,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lane_tokens: HashMap<LaneName, u64>,
    /// The sum of `lane_tokens`.
    token_count: u128,
    /// Each provider's latest rate limit, and the time until which it is not called.
    rate_limits: BTreeMap<Provider, (Failure, Timestamp)>,
}

impl QueueLimits {
    /// Reads the usage of `briefs` from their journals, so that a restart resets nothing.
    pub fn load(lanes: &LaneContext, briefs: &[QueuedBrief], limits: Limits) -> Self {
        let mut queue_limits = Self {
            limits,
            previous_time: Duration::ZERO,
            start_time: Timestamp::now(),
            state: Mutex::default(),
        };
        let mut intervals = Vec::new();
        for queued in briefs {
            // A new brief replaces a closed lane, with its usage.
            if let Ok(Some(record)) = lanes.store.load(&queued.name)
                && (record.lane.is_open()
                    || !is_new_brief(Some(&record.lane), &queued.brief.compute_hash()))
            {
                queue_limits.record_usage(&record.lane);
                intervals.extend(list_busy_intervals(&record));
            }
        }
        queue_limits.previous_time = measure_union(intervals);
        queue_limits
    }

    pub fn record_usage(&self, lane: &Lane) {
        let token_count = lane.usage.count_tokens();
        let mut state = self.lock_state();
        let previous = state.lane_tokens.insert(lane.name.clone(), token_count);
        state.token_count -= u128::from(previous.unwrap_or(0));
        state.token_count += u128::from(token_count);
    }

    /// Records the rate limits without a reset time in `failures`, which have stopped a lane. They
    /// apply until the queue ends.
    pub fn record_final_failures(&self, failures: &[Failure]) {
        for failure in failures {
            if failure.kind == (FailureKind::RateLimited { resets: None }) {
                self.pause_provider(failure, Timestamp::MAX);
            }
        }
    }

    pub fn count_tokens(&self) -> u64 {
        u64::try_from(self.lock_state().token_count).unwrap_or(u64::MAX)
    }

    /// Uses the wall clock, because the monotonic clock stops while a laptop is suspended.
    pub fn get_used_time(&self) -> Duration {
        let elapsed = Timestamp::now().duration_since(self.start_time);
        self.previous_time + Duration::try_from(elapsed).unwrap_or_default()
    }

    pub fn find_exceeded_limit(&self) -> Option<StopReason> {
        if let Some(limit) = self.limits.seconds
            && self.get_used_time().as_secs() >= limit
        {
            return Some(StopReason::QueueTime(limit));
        }
        let limit = self.limits.tokens?;
        (self.count_tokens() >= limit).then_some(StopReason::QueueTokens(limit))
    }

    /// Fails with the rate limits of `providers` that have not reset.
    pub fn check_rate_limits(&self, providers: &[Provider]) -> Result<()> {
        let state = self.lock_state();
        let failures: Vec<_> = providers
            .iter()
            .filter_map(|provider| state.rate_limits.get(provider))
            .filter(|(_, retry_time)| Timestamp::now() < *retry_time)
            .map(|(failure, _)| failure.clone())
            .collect();
        if failures.is_empty() {
            return Ok(());
        }
        Err(Error::Provider(failures))
    }

    /// A failure that [`Self::check_rate_limits`] returned does not extend its own pause.
    fn pause_provider(&self, failure: &Failure, retry_time: Timestamp) {
        let mut state = self.lock_state();
        let is_known = state
            .rate_limits
            .get(&failure.provider)
            .is_some_and(|(known, time)| known.kind == failure.kind || *time >= retry_time);
        if !is_known {
            // The original hint names the command of the lane that made the call.
            let failure = Failure {
                hint: "run the queue again when the limit has lifted".to_owned(),
                ..failure.clone()
            };
            state
                .rate_limits
                .insert(failure.provider, (failure, retry_time));
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SharedLimits for QueueLimits {
    fn check_call(&self, view: &LaneView, providers: &[Provider]) -> Result<Option<StopReason>> {
        self.record_usage(view.lane());
        if let Some(reason) = self.find_exceeded_limit() {
            return Ok(Some(reason));
        }
        self.check_rate_limits(providers)?;
        Ok(None)
    }

    fn record_failures(&self, failures: &[Failure]) {
        for failure in failures {
            if let FailureKind::RateLimited { resets: Some(time) } = failure.kind
                && let Some(retry_time) = compute_retry_time(time, Timestamp::now())
            {
                self.pause_provider(failure, retry_time);
            }
        }
    }

    fn get_remaining_time(&self) -> Option<Duration> {
        let limit = Duration::from_secs(self.limits.seconds?);
        Some(limit.saturating_sub(self.get_used_time()))
    }
}

/// Returns the start and the end, in Unix milliseconds, of each call, check and wait since the lane
/// was last opened.
fn list_busy_intervals(record: &LaneRecord) -> impl Iterator<Item = (i64, i64)> {
    let entries = record.entries.iter().rev();
    entries
        .take_while(|entry| !matches!(entry.event, Event::Opened { .. }))
        .filter_map(|entry| {
            let duration_ms = match &entry.event {
                Event::CallRecorded { call, .. } => call.duration_ms,
                Event::CheckCompleted { duration_ms, .. }
                | Event::RateLimitWaited { duration_ms } => *duration_ms,
                _ => return None,
            };
            let end = entry.timestamp.as_millisecond();
            Some((end.saturating_sub_unsigned(duration_ms), end))
        })
}

/// Returns the duration that at least one of `intervals` covers.
fn measure_union(mut intervals: Vec<(i64, i64)>) -> Duration {
    intervals.sort_unstable();
    let mut total_ms = 0;
    let mut covered_end = i64::MIN;
    for (start, end) in intervals {
        if end > covered_end {
            total_ms += end.abs_diff(start.max(covered_end));
            covered_end = end;
        }
    }
    Duration::from_millis(total_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn union_counts_overlaps_once_and_omits_gaps() {
        let intervals = vec![(100, 110), (0, 10), (5, 20), (6, 8)];
        assert_eq!(measure_union(intervals), Duration::from_millis(30));
    }
}
