//! Verdicts and findings. A finding stays open unless every reviewer lists its id in `settled`.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, FindingId, Gate, Provider, Subject};

/// Who gave a verdict or raised a finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Reviewer {
    /// The user, at a terminal or through a script.
    #[serde(rename = "person")]
    User,
    /// Claude Code, as the host that runs twogate.
    #[serde(rename = "host")]
    HostAgent,
    /// A model that twogate called.
    Model {
        /// The provider that was called.
        provider: Provider,
        /// The model that responded.
        model: Option<String>,
        /// The reasoning effort that it used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        effort: Option<String>,
    },
    /// The repository's check of this name.
    Check(String),
}

impl Reviewer {
    /// Whether this reviewer can run `approve`.
    pub fn can_approve(&self) -> bool {
        matches!(self, Self::User | Self::HostAgent)
    }
}

impl fmt::Display for Reviewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => f.write_str("the user"),
            Self::HostAgent => f.write_str("Claude Code as host"),
            Self::Model {
                provider,
                model,
                effort,
            } => match (model, effort) {
                (Some(model), Some(effort)) => write!(f, "{provider} ({model}, effort {effort})"),
                (Some(model), None) => write!(f, "{provider} ({model})"),
                (None, _) => write!(f, "{provider}"),
            },
            Self::Check(name) => write!(f, "check {name}"),
        }
    }
}

/// The result of a review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["approve", "revise"], "type" = "string"), transform = remove_one_of)]
pub enum Decision {
    /// The subject is accepted.
    Approve,
    /// The subject must change.
    Revise,
}

/// A documented variant would become a `oneOf` branch, where a plain `enum` is shorter.
fn remove_one_of(schema: &mut schemars::Schema) {
    schema.remove("oneOf");
}

/// Something that must change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Issue {
    /// A file and line, or a part of the plan. It may be empty.
    #[serde(rename = "where")]
    pub location: String,
    /// What is wrong.
    #[serde(rename = "issue")]
    pub description: String,
    /// How to fix it. It may be empty.
    pub fix: String,
}

impl Issue {
    pub(super) fn from_description(description: &str) -> Self {
        Self {
            description: description.to_owned(),
            ..Self::default()
        }
    }
}

/// A model's response at either gate, before any rule is applied to it. The verdict is last, so
/// that the model generates it after its reasons.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewResponse {
    /// What the model checked and concluded.
    pub summary: String,
    /// What must change.
    pub blocking: Vec<Issue>,
    /// Deviations from the plan, or at gate 1 from the brief. Each one blocks.
    pub plan_deviations: Vec<String>,
    /// Remarks that do not block.
    pub nits: Vec<String>,
    /// The ids of the open findings that the model found resolved.
    #[serde(rename = "settled")]
    pub resolved: Vec<String>,
    /// The changed paths that the model read.
    pub reviewed_paths: Vec<String>,
    /// The model's own decision.
    pub verdict: Decision,
}

impl ReviewResponse {
    fn list_issues(&self) -> Vec<Issue> {
        let deviations = self.plan_deviations.iter().map(|deviation| Issue {
            location: "departure from what was agreed".to_owned(),
            ..Issue::from_description(deviation)
        });
        self.blocking.iter().cloned().chain(deviations).collect()
    }

    fn resolves(&self, finding: &Finding) -> bool {
        self.resolved
            .iter()
            .any(|id| id.trim().parse() == Ok(finding.id))
    }
}

/// A recorded verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verdict {
    /// What was reviewed.
    pub subject: Subject,
    /// Whether it was approved.
    pub decision: Decision,
    /// Who decided.
    #[serde(rename = "by")]
    pub reviewers: Vec<Reviewer>,
    /// The user's note, or the models' summaries.
    pub note: String,
    /// Each new finding, with the reviewer who raised it.
    #[serde(rename = "raised")]
    pub new_findings: Vec<(Reviewer, Issue)>,
    /// The findings that it closes.
    #[serde(rename = "settled")]
    pub resolved: Vec<FindingId>,
    /// Remarks that do not block.
    pub nits: Vec<String>,
    /// The change of an approved diff. Otherwise it is empty.
    pub change: Change,
}

impl Verdict {
    /// An approval by the user or the host, which closes the findings in `resolved`.
    pub fn approval(
        subject: Subject,
        reviewer: Reviewer,
        note: &str,
        resolved: Vec<FindingId>,
        change: Change,
    ) -> Self {
        Self {
            subject,
            decision: Decision::Approve,
            reviewers: vec![reviewer],
            note: note.to_owned(),
            new_findings: Vec::new(),
            resolved,
            nits: Vec::new(),
            change,
        }
    }

    /// A rejection by the user or the host, whose `note` becomes a finding.
    pub fn rejection(subject: Subject, reviewer: Reviewer, note: &str) -> Self {
        Self {
            decision: Decision::Revise,
            new_findings: vec![(reviewer.clone(), Issue::from_description(note))],
            ..Self::approval(subject, reviewer, "", Vec::new(), Change::default())
        }
    }

    /// The verdict that follows from the models' `responses`. It is an approval only if every model
    /// approves, raises no issue and resolves all of `open_findings`.
    pub fn from_responses(
        subject: Subject,
        responses: &[(Reviewer, ReviewResponse)],
        open_findings: &[&Finding],
        change: Change,
    ) -> Self {
        let resolved: Vec<_> = open_findings
            .iter()
            .filter(|finding| !finding.is_check())
            .filter(|finding| {
                responses
                    .iter()
                    .all(|(_, response)| response.resolves(finding))
            })
            .map(|finding| finding.id)
            .collect();
        let mut new_findings = Vec::new();
        let mut summaries = Vec::new();
        for (reviewer, response) in responses {
            let mut issues = response.list_issues();
            if response.verdict == Decision::Revise
                && issues.is_empty()
                && open_findings
                    .iter()
                    .all(|finding| response.resolves(finding))
            {
                // Otherwise the writer would be asked to revise with no finding to address.
                issues.push(Issue::from_description(&response.summary));
            }
            new_findings.extend(issues.into_iter().map(|issue| (reviewer.clone(), issue)));
            summaries.push(match responses {
                [_] => response.summary.clone(),
                _ => format!("{reviewer}: {}", response.summary),
            });
        }
        let is_approved = !responses.is_empty()
            && new_findings.is_empty()
            && resolved.len() == open_findings.len();
        Self {
            subject,
            decision: if is_approved {
                Decision::Approve
            } else {
                Decision::Revise
            },
            reviewers: responses
                .iter()
                .map(|(reviewer, _)| reviewer.clone())
                .collect(),
            note: summaries.join("\n"),
            new_findings,
            resolved,
            nits: responses
                .iter()
                .flat_map(|(_, response)| response.nits.clone())
                .collect(),
            change: if is_approved {
                change
            } else {
                Change::default()
            },
        }
    }
}

/// An issue with an id and a status.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// `F1`, `F2` and so on, numbered across both gates.
    pub id: FindingId,
    /// The gate that it blocks.
    pub gate: Gate,
    /// Who raised it.
    #[serde(rename = "by")]
    pub reviewer: Reviewer,
    /// What is wrong, and where.
    #[serde(flatten)]
    pub issue: Issue,
    /// Whether it still blocks.
    #[serde(rename = "fate")]
    pub status: FindingStatus,
    /// The reviewers to whom it was displayed.
    #[serde(skip)]
    pub shown_to: BTreeSet<Reviewer>,
}

impl Finding {
    /// Whether a failing check raised it. Only a pass or a waiver closes such a finding.
    pub fn is_check(&self) -> bool {
        matches!(self.reviewer, Reviewer::Check(_))
    }
}

/// Whether a finding blocks its gate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    /// It blocks.
    Open,
    /// These reviewers found it resolved.
    #[serde(rename = "settled")]
    Resolved(Vec<Reviewer>),
    /// It was closed without a fix.
    Waived {
        /// Who waived it.
        #[serde(rename = "by")]
        reviewer: Reviewer,
        /// The reason that they gave.
        reason: String,
    },
}
