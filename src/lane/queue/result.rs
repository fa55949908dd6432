//! How a queue ended.

use std::path::PathBuf;

use serde::Serialize;

use crate::lane::ops::status::Status;
use crate::model::{CommitId, Failure, LaneName, StopReason};

/// Where [`Lanes::queue`](crate::lane::Lanes::queue) ended.
#[derive(Debug, Clone, Serialize)]
pub struct QueueResult {
    /// The branch on which the lanes land.
    pub branch: String,
    /// The time that counts against the limit, with that of earlier runs.
    #[serde(rename = "millis")]
    pub duration_ms: u64,
    /// The tokens that the lanes have reported, with those of earlier runs.
    #[serde(rename = "tokens")]
    pub token_count: u64,
    /// The command that merges the branch, if HEAD lacks its tip and a lane has landed.
    pub merge: Option<String>,
    /// The command that pushes the receipts, if a lane has landed.
    pub push_receipts: Option<String>,
    /// The result of each brief, in the order of the input.
    pub briefs: Vec<BriefResult>,
}

/// The result of one brief.
#[derive(Debug, Clone, Serialize)]
pub struct BriefResult {
    /// The name of its lane.
    pub name: LaneName,
    /// Its file.
    pub file: PathBuf,
    /// How it ended.
    #[serde(flatten)]
    pub outcome: BriefOutcome,
    /// The status of its lane. `None` if it did not start, or its lane cannot be read.
    pub status: Option<Status>,
}

/// How a brief ended.
#[derive(Debug, Clone, Serialize, strum::IntoStaticStr)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BriefOutcome {
    /// The branch contains its change.
    Landed {
        /// The commit of the change.
        commit: CommitId,
    },
    /// It reached a limit, or needs the user.
    Stopped {
        /// Why it stopped.
        #[serde(rename = "stop")]
        reason: StopReason,
    },
    /// An error ended it.
    Failed {
        /// The error's message.
        cause: String,
        /// What to do about the error.
        hint: Option<String>,
        /// The provider failures, if they are the cause.
        failures: Vec<Failure>,
    },
    /// `twogate cancel` ended it.
    Cancelled,
    /// It did not start.
    Blocked {
        /// Its dependencies that did not land.
        #[serde(rename = "after")]
        dependencies: Vec<LaneName>,
    },
}

impl BriefResult {
    /// Whether the branch contains the brief's change.
    pub fn has_landed(&self) -> bool {
        matches!(self.outcome, BriefOutcome::Landed { .. })
    }
}
