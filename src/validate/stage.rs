//! The outcome of one stage, and a review's pass rule. The model's own `pass` can only fail it.

use itertools::iproduct;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Failure, Provider};
use crate::provider::{BlockingCriterion, get_spec};
use crate::review::{ProviderReview, ReviewProfile, append_line, append_new_items};
use crate::text;

const DEFECT_CATEGORIES: [&str; 3] = ["correctness", "safety", "security"];
const OTHER_CATEGORIES: [&str; 3] = ["quality", "simplification", "style"];

/// One provider's review, or one check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Stage {
    /// `review` for Claude, `codex` for Codex, or a check's name.
    pub stage: String,
    /// Who reviewed. `None` for a check.
    pub provider: Option<Provider>,
    /// Whether it passed.
    pub pass: bool,
    /// What the reviewer found, in its order.
    pub findings: Vec<Finding>,
    /// The reviewer's summary, or how a check ended.
    pub detail: String,
    /// Why there is no verdict, when there is none.
    pub failure: Option<Failure>,
    /// Why a check could not run, which says nothing about the change.
    pub error: Option<CheckError>,
}

/// Why a check could not run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckError {
    /// What prevented it.
    pub cause: String,
    /// How to resolve that.
    pub hint: String,
}

/// A defect that a reviewer reports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Its path from the repository's root.
    pub file: String,
    /// Its line, or 0 for the whole file.
    pub line: u64,
    /// Such as `CONFIRMED P1 correctness`.
    #[schemars(extend("enum" = list_severities()))]
    pub severity: String,
    /// What is wrong.
    pub summary: String,
    /// Whether it fails its stage.
    #[serde(default)]
    #[schemars(skip)]
    pub blocking: bool,
    /// Whether the file and the line exist. A finding counts either way.
    #[serde(default)]
    #[schemars(skip)]
    pub location_exists: bool,
}

/// A reviewer's response.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ValidateResponse {
    pass: bool,
    findings: Vec<Finding>,
    detail: String,
    reviewed_paths: Vec<String>,
}

impl ReviewProfile for ValidateResponse {
    const IS_STALE_REJECTION_VALID: bool = true;

    fn reviewed_paths(&self) -> &[String] {
        &self.reviewed_paths
    }

    fn is_approval(&self, provider: Provider) -> bool {
        let mut findings = self.findings.iter();
        self.pass && findings.all(|finding| is_blocking(provider, &finding.severity) == Some(false))
    }

    fn merge(&mut self, other: Self) {
        self.pass &= other.pass;
        append_new_items(&mut self.findings, other.findings);
        append_line(&mut self.detail, &other.detail);
        append_new_items(&mut self.reviewed_paths, other.reviewed_paths);
    }
}

pub(super) fn get_stage_name(provider: Provider) -> &'static str {
    get_spec(provider).review_stage_name
}

impl Stage {
    /// The findings of a discarded response are kept.
    pub(super) fn from_review(review: ProviderReview<ValidateResponse>) -> Self {
        let provider = review.provider;
        let mut stage = Self {
            stage: get_stage_name(provider).to_owned(),
            provider: Some(provider),
            pass: false,
            findings: Vec::new(),
            detail: String::new(),
            failure: None,
            error: None,
        };
        if let Some(response) = review.response {
            stage.pass = response.is_approval(provider);
            stage.findings = response.findings;
            stage.detail = response.detail;
        }
        for finding in &mut stage.findings {
            finding.file = text::collapse_whitespace(&finding.file);
            finding.severity = text::collapse_whitespace(&finding.severity);
            finding.blocking = is_blocking(provider, &finding.severity).unwrap_or_else(|| {
                let severity = &finding.severity;
                stage.detail = format!(
                    "{}\nThe severity {severity:?} cannot be read, so it blocks.",
                    stage.detail
                );
                true
            });
        }
        if let Some(failure) = review.failure {
            stage.pass = false;
            stage.detail = failure.to_string();
            stage.failure = Some(failure);
        }
        stage
    }
}

/// Returns the 48 values of [`Finding::severity`].
fn list_severities() -> Vec<String> {
    let categories = DEFECT_CATEGORIES.into_iter().chain(OTHER_CATEGORIES);
    iproduct!(["CONFIRMED", "PLAUSIBLE"], 0..=3, categories)
        .map(|(certainty, priority, category)| format!("{certainty} P{priority} {category}"))
        .collect()
}

/// Returns `None` if `severity` cannot be parsed.
fn is_blocking(provider: Provider, severity: &str) -> Option<bool> {
    let severity = severity.to_lowercase();
    let words: Vec<_> = severity
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let [
        certainty @ ("confirmed" | "plausible"),
        priority @ ("p0" | "p1" | "p2" | "p3"),
        category,
    ] = words[..]
    else {
        return None;
    };
    let is_defect = DEFECT_CATEGORIES.contains(&category);
    if !is_defect && !OTHER_CATEGORIES.contains(&category) {
        return None;
    }
    let is_serious = match get_spec(provider).blocking_criterion {
        BlockingCriterion::Category => is_defect,
        BlockingCriterion::Priority => matches!(priority, "p0" | "p1"),
    };
    Some(certainty == "confirmed" && is_serious)
}
