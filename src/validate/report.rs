//! The result of `validate`, and the sentences that all of its formats share.

use indicatif::HumanCount;
use itertools::Itertools;
use serde::Serialize;

use super::{Finding, Stage};
use crate::model::{CallRecord, ChangeId, Provider, Usage};
use crate::{Unquoted, text};

/// The outcome of every stage.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    /// Whether every stage passed.
    pub pass: bool,
    /// What was reviewed: `the working tree`, `the index` or a revision.
    pub target: String,
    /// The revision that the change is relative to.
    pub base: String,
    /// Why that is the base.
    pub base_reason: String,
    /// The number of files that differ from it.
    pub files: usize,
    /// The changed paths that the reviewers' prompt did not quote.
    pub unquoted: Vec<Unquoted>,
    /// Conditions that the user may not intend, such as a policy file that was not used.
    pub warnings: Vec<String>,
    /// The reviews, and then the checks.
    pub stages: Vec<Stage>,
    /// The checks that did not run, and so do not count.
    pub skipped: Vec<SkippedCheck>,
    /// Whether every review came from the cache.
    pub cached: bool,
    /// The provider calls that this run made.
    pub calls: Vec<CallRecord>,
    /// The receipt, if one was written.
    pub receipt: Option<ReceiptSummary>,
}

/// A check that did not run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SkippedCheck {
    /// The check's name.
    pub stage: String,
    /// Why it did not run.
    pub reason: String,
}

/// A receipt that `validate` wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ReceiptSummary {
    /// The hash under which it is stored.
    pub change: ChangeId,
    /// The command that pushes it.
    pub push: String,
}

/// The findings at one location, each with its provider. There is at least one.
pub type LocatedFindings<'a> = Vec<(Provider, &'a Finding)>;

impl Report {
    /// Whether every reviewer failed to give a verdict, and no check failed.
    pub fn has_no_verdict(&self) -> bool {
        let is_inconclusive = |stage: &Stage| match stage.provider {
            Some(_) => stage.failure.is_some(),
            None => stage.pass || stage.error.is_some(),
        };
        !self.pass && self.stages.iter().all(is_inconclusive)
    }

    /// Returns every finding with its provider, in the order of the stages.
    pub fn list_findings(&self) -> impl Iterator<Item = (Provider, &Finding)> {
        let reviews = self.stages.iter().filter_map(|it| Some((it.provider?, it)));
        reviews.flat_map(|(provider, stage)| stage.findings.iter().map(move |it| (provider, it)))
    }

    /// Groups the findings by file and line. Locations with a blocking finding are first.
    pub fn group_findings(&self) -> Vec<LocatedFindings<'_>> {
        let mut findings = self.list_findings().collect_vec();
        findings.sort_by_key(|(_, finding)| (&finding.file, finding.line));
        let groups = findings
            .chunk_by(|(_, left), (_, right)| left.file == right.file && left.line == right.line);
        groups
            .map(<[_]>::to_vec)
            .sorted_by_key(|group| group.iter().all(|(_, finding)| !finding.blocking))
            .collect()
    }

    /// Describes what was reviewed, against which base, and why.
    pub fn describe_change(&self) -> String {
        let noun = if self.files == 1 { "file" } else { "files" };
        format!(
            "{} changed {noun} in {} against {} ({})",
            self.files, self.target, self.base, self.base_reason
        )
    }

    /// Returns `validate passed:` or `validate failed:`, and the stages that decided it.
    pub fn describe_result(&self) -> (&'static str, String) {
        let label = if self.pass {
            "validate passed:"
        } else {
            "validate failed:"
        };
        let stages = self.stages.iter().filter(|stage| stage.pass == self.pass);
        (label, stages.map(|stage| &stage.stage).join(", "))
    }

    /// Returns one line for each provider that was called, or a line that says that none was.
    pub fn describe_usage(&self) -> Vec<String> {
        if self.cached {
            let line = "no call: this change was already reviewed; `--no-cache` asks again";
            return vec![line.to_owned()];
        }
        let providers = self.stages.iter().filter_map(|stage| stage.provider);
        let describe_provider = |provider| {
            let calls = self.calls.iter().filter(|call| call.provider == provider);
            describe_calls(&calls.collect_vec())
        };
        providers.filter_map(describe_provider).collect()
    }
}

/// Sums `calls`, which have one provider. A total with an unreported part is unknown.
fn describe_calls(calls: &[&CallRecord]) -> Option<String> {
    let first_call = calls.first()?;
    let noun = if calls.len() == 1 { "call" } else { "calls" };
    let mut parts = vec![format!("{} {noun}", calls.len())];
    let usage: Option<Usage> = calls.iter().map(|call| call.usage).sum();
    parts.push(match usage {
        Some(usage) => format!(
            "{} tokens in ({} cached), {} out",
            HumanCount(usage.input),
            HumanCount(usage.cached),
            HumanCount(usage.output)
        ),
        None => "tokens unknown".to_owned(),
    });
    let cost: Option<f64> = calls.iter().map(|call| call.cost).sum();
    parts.extend(cost.map(|cost| format!("${cost:.2}")));
    let model = first_call.model.as_deref().unwrap_or("default model");
    let line = format!("{} ({model}): {}", first_call.provider, parts.join(", "));
    Some(text::collapse_whitespace(&line))
}

impl Finding {
    /// Returns `FILE:LINE`, or `FILE` for a whole file.
    pub fn format_location(&self) -> String {
        match self.line {
            0 => self.file.clone(),
            line => format!("{}:{line}", self.file),
        }
    }

    /// Returns the severity, and whether the finding blocks.
    pub fn format_severity(&self) -> String {
        let suffix = if self.blocking { ", blocks" } else { "" };
        format!("{}{suffix}", self.severity)
    }
}

impl Stage {
    /// Returns how to get a verdict, if the stage has none.
    pub fn get_hint(&self) -> Option<&str> {
        let failure_hint = self.failure.as_ref().map(|it| it.hint.as_str());
        failure_hint.or(self.error.as_ref().map(|it| it.hint.as_str()))
    }

    /// Returns `detail`, followed by the hint if there is one.
    pub(super) fn format_detail(&self) -> String {
        match self.get_hint() {
            Some(hint) => format!("{}\nhint: {hint}", self.detail),
            None => self.detail.clone(),
        }
    }
}
