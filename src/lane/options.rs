//! The inputs of lane operations.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{ContentHash, FindingId, Lane, LaneName, Limits, Provider, Providers, Subject};

/// The task of a lane.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Brief {
    /// The task, in prose.
    pub text: String,
    /// The file that `text` came from. If it is untracked, it is excluded from every lane's change.
    pub file: Option<PathBuf>,
}

impl Brief {
    /// Returns the text as it is stored. Blank lines around it do not make it another brief.
    pub(super) fn trim(&self) -> &str {
        self.text.trim_start_matches('\n').trim_end()
    }

    pub(super) fn compute_hash(&self) -> ContentHash {
        ContentHash::compute(self.trim())
    }
}

impl From<&str> for Brief {
    fn from(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            file: None,
        }
    }
}

/// The options of an operation that calls a provider.
///
/// Start from `Options::default()` and set the fields that you need: a release may add fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    /// The timeout of each call. `None` is the default for a read-only or a writing call.
    pub timeout: Option<Duration>,
    /// Who reviews. `None` is the `provider` setting, and otherwise the operation's default.
    pub provider: Option<Providers>,
    /// Who plans and writes, for `plan`, `wave` and `run`. `None` is the lane's writer,
    /// or else the `writer` setting, or else Codex.
    pub writer: Option<Provider>,
    /// Whether `wave` and `run` use the brief as the plan, approved by the caller.
    pub no_plan: bool,
    /// Whether to give a lane that has not written yet its own branch and worktree.
    pub worktree: bool,
    /// The command that sets that worktree up. `None` is the `setup` setting.
    pub setup: Option<String>,
    /// The local branch at whose tip that worktree starts. `None` is HEAD.
    pub source_branch: Option<String>,
}

/// The options of [`Lanes::run`](super::Lanes::run).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RunOptions {
    /// New limits. The lane stores them, and keeps the earlier ones that these do not replace.
    pub limits: Limits,
    /// Whether to sleep until a provider's rate limit resets, and then continue.
    pub wait_for_quota: bool,
    /// Whether the lane may start in a worktree with uncommitted edits, which join its change.
    pub allow_dirty: bool,
}

/// The branch on which a queue lands without `--into`.
pub(super) const DEFAULT_QUEUE_BRANCH: &str = "twogate-queue";

/// The options of [`Lanes::queue`](super::Lanes::queue).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueOptions {
    /// The local branch on which the lanes land. `None` is `twogate-queue`.
    pub into: Option<String>,
    /// The number of lanes that run at once.
    pub job_count: usize,
    /// `rounds` bounds each lane. `seconds` and `tokens` bound the whole queue.
    pub limits: Limits,
    /// Whether to pause the lanes of a provider until its rate limit resets, and then continue.
    pub wait_for_quota: bool,
}

impl QueueOptions {
    pub(super) fn get_branch(&self) -> &str {
        self.into.as_deref().unwrap_or(DEFAULT_QUEUE_BRANCH)
    }
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self {
            into: None,
            job_count: 4,
            limits: Limits::default(),
            wait_for_quota: false,
        }
    }
}

/// The options of [`Lanes::adopt`](super::Lanes::adopt).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AdoptOptions {
    /// The revision that the change forks from. `None` is the base that `validate` would use, or
    /// the commit at which the lane landed.
    pub base: Option<String>,
    /// The purpose of the change. `None` is the messages of its commits.
    pub intent: Option<String>,
    /// Who fixes the findings. `None` is the `writer` setting, or else Codex.
    pub writer: Option<Provider>,
}

/// Identifies exactly what a result displays, for [`Lanes::displayed`](super::Lanes::displayed).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisplayToken {
    pub(super) lane: LaneName,
    pub(super) subject: Subject,
    pub(super) findings: Vec<FindingId>,
    /// Whether content that needs a verdict was withheld, so that the display enables no approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_partial: bool,
}

impl DisplayToken {
    pub(super) fn new(lane: &Lane, subject: Subject) -> Self {
        let open_findings = lane.list_open_findings(subject.gate());
        Self {
            lane: lane.name.clone(),
            findings: open_findings.iter().map(|finding| finding.id).collect(),
            subject,
            is_partial: false,
        }
    }
}
