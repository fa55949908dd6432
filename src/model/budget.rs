//! The limits of an unattended run, and its reasons to stop.

use serde::{Deserialize, Serialize};

use super::Gate;

/// The default limit on rejections in `run`.
pub const DEFAULT_MAX_ROUNDS: u32 = 5;

/// The limits of `run`. They apply to the lane's total usage, so a restart resets nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Rejections, at either gate. `None` is [`DEFAULT_MAX_ROUNDS`].
    pub rounds: Option<u32>,
    /// Time in provider calls, checks and waits for a provider.
    pub seconds: Option<u64>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
}

impl Limits {
    /// Returns these limits, with the value from `defaults` for each that is `None`.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            rounds: self.rounds.or(defaults.rounds),
            seconds: self.seconds.or(defaults.seconds),
            tokens: self.tokens.or(defaults.tokens),
        }
    }
}

/// Why `run` stopped before the lane was approved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// It reached this limit on rounds.
    #[error("it reached the limit on rounds ({0})")]
    Rounds(u32),
    /// It reached this limit on time, in seconds.
    #[error("it reached the limit on time ({0} s)")]
    Time(u64),
    /// It reached this limit on tokens.
    #[error("it reached the limit on tokens ({0})")]
    Tokens(u64),
    /// Its queue reached this limit on time, in seconds.
    #[error("the queue reached its limit on time ({0} s)")]
    QueueTime(u64),
    /// Its queue reached this limit on tokens.
    #[error("the queue reached its limit on tokens ({0})")]
    QueueTokens(u64),
    /// A call's usage is unknown, so it may have reached this limit on tokens.
    #[error("a call did not report its usage, so the limit on tokens ({0}) may have been reached")]
    UnknownUsage(u64),
    /// The plan does not end in `READY: yes`.
    #[error("the plan has open questions: it does not say `READY: yes`")]
    #[serde(rename = "questions")]
    OpenQuestions,
    /// A revise turn did not change the rejected plan or diff.
    #[error("the last turn left the rejected {} as it was", .0.subject_name())]
    NoProgress(Gate),
    /// This check fails on the lane's base.
    #[error("the check `{0}` fails before the lane has written anything")]
    #[serde(rename = "broken_check")]
    BaselineCheckFailed(String),
    /// Only the user can take the next step.
    #[error("the next step needs the user")]
    #[serde(rename = "needs_person")]
    UserActionRequired,
}
