//! The recorded end of an unattended run that did not finish its lane.

use serde::{Deserialize, Serialize};

use super::StopReason;

/// The category of a [`RunStop`]. `Display` gives a text that contains no private detail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    /// It reached a limit on rounds, time or tokens.
    #[strum(to_string = "it reached a limit")]
    Limit,
    /// It needs an answer or an action from the user.
    #[strum(to_string = "it needs the user")]
    NeedsUser,
    /// A provider could not run, or gave no usable answer.
    #[strum(to_string = "a provider failed")]
    ProviderFailure,
    /// A provider reported a rate or usage limit.
    #[strum(to_string = "a provider reported a usage limit")]
    RateLimit,
    /// A gate refused a step, or a setting or a file is invalid.
    #[strum(to_string = "a step was refused")]
    Refusal,
    /// twogate could not read or write its own state.
    #[strum(to_string = "twogate could not read or write its state")]
    StateFailure,
    /// It received a signal or `twogate cancel`.
    #[strum(to_string = "it was interrupted")]
    Interrupted,
}

/// Why a run ended before its lane was finished.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RunStop {
    /// The driver decided to stop.
    Reason(StopReason),
    /// A step failed with this error.
    Error {
        /// The category of the error.
        kind: StopKind,
        /// Its redacted message.
        cause: String,
        /// Its redacted hint.
        hint: Option<String>,
    },
}

impl RunStop {
    /// Returns the category of this stop.
    pub fn get_kind(&self) -> StopKind {
        match self {
            Self::Reason(
                StopReason::Rounds(_)
                | StopReason::Time(_)
                | StopReason::Tokens(_)
                | StopReason::QueueTime(_)
                | StopReason::QueueTokens(_)
                | StopReason::UnknownUsage(_),
            ) => StopKind::Limit,
            Self::Reason(_) => StopKind::NeedsUser,
            Self::Error { kind, .. } => *kind,
        }
    }

    /// Returns what happened, for the user who owns the lane.
    pub fn format_cause(&self) -> String {
        match self {
            Self::Reason(reason) => reason.to_string(),
            Self::Error { cause, .. } => cause.clone(),
        }
    }

    /// Omits the text of an error, which can contain local paths and account names.
    pub fn format_public_cause(&self) -> String {
        match self {
            Self::Reason(reason) => reason.to_string(),
            Self::Error { kind, .. } => kind.to_string(),
        }
    }
}
