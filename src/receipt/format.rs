//! The stored format of a receipt.

use serde::{Deserialize, Serialize};

use crate::model::{
    Approval, Author, Base, Change, ChangeId, Finding, FindingId, FindingStatus, Lane, LaneName,
    PlanHash, Reviewer, TreeId,
};
use crate::{Unquoted, text};

/// The format version that this release writes, and the newest that it reads.
pub(super) const FORMAT_VERSION: u32 = 2;

/// The record of one release. It contains no text from a brief, a plan or a transcript.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// The format version.
    #[serde(rename = "v")]
    pub version: u32,
    /// The hash of `files`, under which the receipt is stored.
    pub change: ChangeId,
    /// The lane that made the change.
    pub lane: LaneName,
    /// The approved plan.
    pub plan: PlanHash,
    /// Who wrote the change. Format 1 does not record it.
    #[serde(rename = "written_by", default, skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<Author>,
    /// The reviewers who approved the plan.
    #[serde(rename = "plan_by")]
    pub plan_reviewers: Vec<Reviewer>,
    /// The reviewers who approved the diff.
    #[serde(rename = "review_by")]
    pub diff_reviewers: Vec<Reviewer>,
    /// Whether the diff was approved on an earlier base.
    #[serde(rename = "carried")]
    pub approval_transferred: bool,
    /// The base on which the change was released.
    pub base: Base,
    /// The result of applying the change to `base`.
    pub tree: TreeId,
    /// The checks that passed on `tree`.
    #[serde(rename = "checks")]
    pub passed_checks: Vec<String>,
    /// The checks that failed on `tree` and were waived. Format 1 does not record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_checks: Vec<String>,
    /// The findings that were closed without a fix.
    pub waivers: Vec<Waiver>,
    /// The changed paths that a review prompt lists without their content. Format 1 does not
    /// record them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unquoted: Vec<Unquoted>,
    /// The paths, modes and blobs of the change.
    pub files: Change,
}

/// A finding that was closed without a fix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    /// The finding's ID.
    pub finding: FindingId,
    /// The reviewer who raised the finding. For a failing check, this names the check.
    pub raised_by: Reviewer,
    /// The reviewer who waived the finding.
    #[serde(rename = "by")]
    pub waived_by: Reviewer,
    /// The justification that `waived_by` gave.
    pub reason: String,
}

impl Receipt {
    pub(super) fn new(lane: &Lane, approval: &Approval, unquoted: Vec<Unquoted>) -> Self {
        let diff = &approval.diff;
        let base_commit = lane
            .work
            .as_ref()
            .filter(|work| work.base.tree == diff.base)
            .and_then(|work| work.base.commit.clone());
        let plan_approval = lane.plan.as_ref().and_then(|plan| plan.approval.as_ref());
        let passed_checks = lane
            .work
            .iter()
            .flat_map(|work| &work.checks.passed)
            .filter(|(_, base, tree)| *base == diff.base && *tree == diff.tree)
            .map(|(name, ..)| name.clone())
            .collect();
        let failed_checks = lane.list_waived_failures(diff);
        // A check's waiver is part of this release only if the check failed.
        let waivers = lane
            .findings
            .iter()
            .filter(|finding| match &finding.reviewer {
                Reviewer::Check(name) => failed_checks.contains(name),
                _ => true,
            })
            .filter_map(Waiver::from_finding)
            .collect();
        Self {
            version: FORMAT_VERSION,
            change: approval.change.compute_id(),
            lane: lane.name.clone(),
            plan: diff.plan.clone(),
            authors: Vec::from_iter(lane.list_authors(&approval.change)),
            plan_reviewers: plan_approval.map_or_default(|(_, reviewers)| reviewers.clone()),
            diff_reviewers: approval.reviewers.clone(),
            approval_transferred: approval.is_transferred,
            base: Base {
                commit: base_commit,
                tree: diff.base.clone(),
            },
            tree: diff.tree.clone(),
            passed_checks,
            failed_checks,
            waivers,
            unquoted,
            files: approval.change.clone(),
        }
    }

    /// Parses a stored receipt. The error describes why `bytes` is not a valid one.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(rename = "v")]
            version: u32,
        }
        let receipt: Self = match serde_json::from_slice(bytes) {
            Ok(receipt) => receipt,
            Err(error) => {
                // A newer format may have unknown fields, and its version is the more useful error.
                if let Ok(header) = serde_json::from_slice::<Header>(bytes) {
                    check_version(header.version)?;
                }
                let message = text::collapse_whitespace(&error.to_string());
                return Err(format!("{message:.200}"));
            }
        };
        check_version(receipt.version)?;
        if receipt.change != receipt.files.compute_id() {
            return Err("`change` is not the hash of `files`".to_owned());
        }
        Ok(receipt)
    }
}

impl Waiver {
    fn from_finding(finding: &Finding) -> Option<Self> {
        let FindingStatus::Waived { reviewer, reason } = &finding.status else {
            return None;
        };
        Some(Self {
            finding: finding.id,
            raised_by: finding.reviewer.clone(),
            waived_by: reviewer.clone(),
            reason: reason.clone(),
        })
    }
}

fn check_version(version: u32) -> Result<(), String> {
    if (1..=FORMAT_VERSION).contains(&version) {
        Ok(())
    } else {
        Err(format!("it has format {version}; upgrade twogate"))
    }
}
