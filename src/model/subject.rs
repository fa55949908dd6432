//! The two gates, what each one reviews, and how a lane leaves them.

use serde::{Deserialize, Serialize};

use super::{CommitId, GitRulesHash, PlanHash, TreeId};

/// The two gates. `Display` gives the name that `twogate approve` takes.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Gate {
    /// Gate 1 reviews the plan.
    Plan,
    /// Gate 2 reviews the diff.
    Review,
}

impl Gate {
    /// The name of what the gate reviews, as `twogate show` takes it.
    pub fn subject_name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Review => "diff",
        }
    }
}

/// Identifies exactly what a gate reviews.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The subject of gate 1.
    Plan(PlanHash),
    /// The subject of gate 2.
    Diff(DiffKey),
}

impl Subject {
    /// The gate that reviews this subject.
    pub fn gate(&self) -> Gate {
        match self {
            Self::Plan(_) => Gate::Plan,
            Self::Diff(_) => Gate::Review,
        }
    }
}

/// Everything that an approval at gate 2 is bound to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiffKey {
    /// The plan that the work is reviewed against.
    pub plan: PlanHash,
    /// The tree of the lane's base.
    pub base: TreeId,
    /// The tree of the lane's worktree.
    pub tree: TreeId,
    /// The settings under which git computed `tree`.
    pub rules: GitRulesHash,
}

/// Why a lane is closed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    /// This commit contains its approved change.
    Landed(CommitId),
    /// The user ran `abandon`.
    Abandoned,
}
