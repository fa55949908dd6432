//! The calls, time, tokens and rounds that a lane has used.

use std::collections::BTreeMap;

use super::{
    CallRecord, DEFAULT_MAX_ROUNDS, Decision, Event, Limits, Phase, StopReason, Subject, ThreadId,
    Usage,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct UsageTotals {
    /// Each call, with the usage of that call alone.
    pub calls: Vec<(Phase, CallRecord)>,
    /// The number of rejections, by a reviewer or by the checks.
    pub round_count: u32,
    /// Time in provider calls, checks and waits for a provider.
    pub duration_ms: u64,
    /// The last running total of each thread whose provider reports one.
    thread_totals: BTreeMap<ThreadId, Usage>,
    /// The thread, if any, of each call whose tokens are neither counted nor accepted as unknown.
    unmeasured_calls: Vec<Option<ThreadId>>,
    /// The token limit that the journal last recorded.
    token_limit: Option<u64>,
    /// Rejecting this subject again before any turn is the same round.
    last_rejected: Option<Subject>,
}

impl UsageTotals {
    /// Returns the number of tokens that calls have reported.
    pub fn count_tokens(&self) -> u64 {
        let total: Usage = self.calls.iter().filter_map(|(_, call)| call.usage).sum();
        total.input.saturating_add(total.output)
    }

    /// Returns the first of `limits` that forbids another provider call.
    pub fn find_exceeded_limit(&self, limits: Limits) -> Option<StopReason> {
        let max_rounds = limits.rounds.unwrap_or(DEFAULT_MAX_ROUNDS);
        if self.round_count >= max_rounds {
            return Some(StopReason::Rounds(max_rounds));
        }
        if let Some(max_seconds) = limits.seconds
            && self.duration_ms / 1000 >= max_seconds
        {
            return Some(StopReason::Time(max_seconds));
        }
        let max_tokens = limits.tokens?;
        if self.count_tokens() >= max_tokens {
            return Some(StopReason::Tokens(max_tokens));
        }
        if self.unmeasured_calls.is_empty() {
            return None;
        }
        Some(StopReason::UnknownUsage(max_tokens))
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::CallRecorded {
                phase,
                thread,
                call,
            } => {
                let thread = if call.provider.is_usage_cumulative() {
                    thread.as_ref()
                } else {
                    None
                };
                let usage = call
                    .usage
                    .map(|total| self.compute_call_usage(thread, total));
                if usage.is_none() {
                    self.unmeasured_calls.push(thread.cloned());
                }
                self.calls.push((
                    *phase,
                    CallRecord {
                        usage,
                        ..call.clone()
                    },
                ));
                self.duration_ms = self.duration_ms.saturating_add(call.duration_ms);
            }
            Event::CheckCompleted { duration_ms, .. }
            | Event::RateLimitWaited { duration_ms }
            | Event::RetryWaited { duration_ms } => {
                self.duration_ms = self.duration_ms.saturating_add(*duration_ms);
            }
            Event::LimitsSet(Limits {
                tokens: Some(limit),
                ..
            }) => {
                // The user accepts the tokens that cannot be counted by replacing the limit.
                let previous = self.token_limit.replace(*limit);
                if previous.is_some_and(|previous| previous != *limit) {
                    self.unmeasured_calls.clear();
                }
            }
            Event::VerdictRecorded(verdict) if verdict.decision == Decision::Revise => {
                self.count_rejection(verdict.subject.clone());
            }
            Event::PlanStarted { .. } | Event::WriteStarted(_) => self.last_rejected = None,
            _ => {}
        }
    }

    /// Returns the part of `thread`'s running `total` that no earlier call accounts for.
    fn compute_call_usage(&mut self, thread: Option<&ThreadId>, total: Usage) -> Usage {
        let Some(thread) = thread else {
            return total;
        };
        if total == Usage::default() {
            return total;
        }
        self.unmeasured_calls
            .retain(|other| other.as_ref() != Some(thread));
        let previous = self.thread_totals.insert(thread.clone(), total);
        total.saturating_sub(previous.unwrap_or_default())
    }

    pub(super) fn count_rejection(&mut self, subject: Subject) {
        if self.last_rejected.as_ref() != Some(&subject) {
            self.round_count += 1;
        }
        self.last_rejected = Some(subject);
    }
}
