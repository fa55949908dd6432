//! Providers, and what is known about one call to one of them.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A coding agent's command-line program.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    /// The Codex CLI.
    Codex,
    /// Claude Code.
    Claude,
}

impl Provider {
    /// Who plans and writes, unless a lane or a setting names a writer.
    pub(crate) const DEFAULT_WRITER: Self = Self::Codex;

    /// The provider's name, which is also its program's.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a call on a resumed thread reports the thread's total usage, instead of its own.
    pub(crate) fn is_usage_cumulative(self) -> bool {
        match self {
            Self::Codex => true,
            Self::Claude => false,
        }
    }

    /// The provider's name in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Codex => "Codex",
            Self::Claude => "Claude",
        }
    }

    /// Returns who reviews this provider's work by default.
    pub fn get_default_reviewer(self) -> Providers {
        match self {
            Self::Codex => Providers::Claude,
            Self::Claude => Providers::Codex,
        }
    }
}

impl FromStr for Provider {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "codex" => Ok(Self::Codex),
            "claude" => Ok(Self::Claude),
            _ => Err(format!("writer must be codex or claude, not {text:?}")),
        }
    }
}

/// The providers to call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Providers {
    /// Codex alone.
    Codex,
    /// Claude alone.
    Claude,
    /// Both concurrently. Neither sees the other's response.
    Both,
}

impl Providers {
    /// The providers to start, and no others.
    pub fn as_slice(self) -> &'static [Provider] {
        match self {
            Self::Codex => &[Provider::Codex],
            Self::Claude => &[Provider::Claude],
            Self::Both => &[Provider::Codex, Provider::Claude],
        }
    }
}

impl FromStr for Providers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "codex" => Ok(Self::Codex),
            "claude" => Ok(Self::Claude),
            "both" => Ok(Self::Both),
            _ => Err(format!(
                "provider must be codex, claude or both, not {text:?}"
            )),
        }
    }
}

/// Tokens, as a provider reports them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    /// All input tokens, cached ones included.
    pub input: u64,
    /// The part of `input` that was read from a cache.
    pub cached: u64,
    /// All output tokens, reasoning included.
    pub output: u64,
}

impl Usage {
    /// Returns the tokens that are not part of `earlier`.
    #[must_use]
    pub fn saturating_sub(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            cached: self.cached.saturating_sub(earlier.cached),
            output: self.output.saturating_sub(earlier.output),
        }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| Self {
            input: sum.input.saturating_add(usage.input),
            cached: sum.cached.saturating_add(usage.cached),
            output: sum.output.saturating_add(usage.output),
        })
    }
}

/// The purpose of a provider call. `Display` gives the command that makes such a call.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// Writing or revising the plan.
    Plan,
    /// Implementing the plan.
    Impl,
    /// Revising the implementation.
    Revise,
    /// A follow-up request.
    Prompt,
    /// An advisory review.
    Review,
    /// A review that gives a verdict.
    Gate,
}

impl Phase {
    /// The command that makes such a call.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What one provider call used, whether or not it succeeded. `None` is unknown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallRecord {
    /// Who was called.
    pub provider: Provider,
    /// The model that the provider reported, or else the requested one.
    pub model: Option<String>,
    /// The reasoning effort that the provider reported, or else the requested one.
    pub effort: String,
    /// How long the call took, its safety probes included.
    #[serde(rename = "millis")]
    pub duration_ms: u64,
    /// As reported. On a resumed Codex thread this is the thread's running total, or zero if the
    /// call used nothing.
    pub usage: Option<Usage>,
    /// In US dollars, where the provider reports it.
    pub cost: Option<f64>,
}

/// A provider could not run, or gave no usable answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{provider} failed: {detail}")]
pub struct Failure {
    /// Who failed.
    pub provider: Provider,
    /// The kind of failure, for programs.
    #[serde(flatten)]
    pub kind: FailureKind,
    /// One line, with the provider's own message if it gave one.
    pub detail: String,
    /// What to do about it.
    pub hint: String,
}

/// The ways in which a provider fails.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum FailureKind {
    /// Its program is not on `PATH`.
    Missing,
    /// Its program could not be started, or a safety probe failed. No turn began.
    NotStarted,
    /// Its sandbox does not work on this machine.
    Sandbox,
    /// Its configuration, usually a managed policy, widens or narrows the requested sandbox.
    Policy,
    /// It timed out.
    Timeout,
    /// It reported a failure of no other kind, or exited with a status other than zero.
    Failed,
    /// It has no login, or its credential was rejected.
    Login,
    /// An overload, a server error or a dropped connection. The same call may succeed later.
    Transient,
    /// The context window overflowed, or a read-only call's context was compacted.
    ContextOverflow,
    /// Its failure event reports a rate or usage limit.
    #[serde(rename = "quota")]
    RateLimited {
        /// When the limit resets, if the provider reported that.
        resets: Option<Timestamp>,
    },
    /// It no longer has the thread that it was asked to resume.
    ThreadLost,
    /// It reported no thread id, a malformed one, or one that it was not asked to resume.
    WrongThread,
    /// It changed to a model that was not asked for.
    ModelChanged,
    /// It ended without a final answer.
    NoAnswer,
    /// Its answer is not JSON.
    InvalidJson,
    /// Its answer does not fit the schema.
    SchemaMismatch,
    /// Its review does not cover what it was asked to review.
    Unreviewed,
}

/// Why an operation was asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// `SIGTERM`, a closed terminal, or `twogate cancel`.
    Terminate,
}
