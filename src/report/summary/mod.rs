//! A lane's report for the readers of its pull request: the plan, findings, checks and diff.

mod follow_ups;
mod html;
mod markdown;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use self::follow_ups::{compose_changes, get_approval, list_earlier_landings};
use super::format::{format_duration, format_reviewers};
use super::timeline::{TimelineEntry, build_timeline};
use crate::containment::{DenyRules, load_redactor};
use crate::git::FileStat;
use crate::lane::{LaneSnapshot, Lanes, UsageSummary};
use crate::model::{
    Author, CloseReason, Event, Finding, FindingStatus, Lane, LaneName, LaneState, PlanSource,
    RepoPath, Reviewer, RunStop, TreeId,
};
use crate::secret::Redactor;
use crate::store::JournalEntry;
use crate::{Error, Result, Unquoted, review, text};

/// A report omits a longer diff.
const MAX_DIFF_BYTES: usize = 4 << 20;
const TOO_LONG: &str = "The diff is too long to show.";

/// The content of a lane's report, independent of the output format.
#[derive(Debug, Clone, Serialize)]
pub struct LaneReport {
    /// The lane's name.
    pub lane: LaneName,
    /// The lane's state.
    pub state: LaneState,
    /// Who wrote `diff`.
    #[serde(rename = "written_by")]
    pub authors: Vec<Author>,
    /// Where `plan` came from.
    pub plan_source: PlanSource,
    /// The reviewers who approved `plan`. Empty if it has no valid approval.
    #[serde(rename = "plan_by")]
    pub plan_reviewers: Vec<Reviewer>,
    /// The reviewers who approved `diff`. Empty if it has no valid approval.
    #[serde(rename = "review_by")]
    pub diff_reviewers: Vec<Reviewer>,
    /// Whether the diff was approved on an earlier base.
    #[serde(rename = "carried")]
    pub approval_transferred: bool,
    /// The turns and gate decisions, in order.
    pub timeline: Vec<TimelineEntry>,
    /// The text of the plan.
    pub plan: Option<String>,
    /// Every finding, with its status.
    pub findings: Vec<Finding>,
    /// Why the last run ended early, without the text of an error.
    #[serde(rename = "stop", skip_serializing_if = "Option::is_none")]
    pub stop_cause: Option<String>,
    /// The remarks of the models' latest verdict that do not block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nits: Vec<String>,
    /// The final message of the latest writing turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_message: Option<String>,
    /// The latest run of each check.
    pub checks: Vec<CheckResult>,
    /// The tokens, time and cost of the provider calls.
    pub usage: Vec<UsageSummary>,
    /// The changed files.
    pub files: Vec<FileChange>,
    /// The pure renames among `files`, collapsed by directory.
    #[serde(skip)]
    rename_lines: Vec<String>,
    /// The unified diff.
    pub diff: Option<String>,
    /// Why `diff` is `None`.
    #[serde(rename = "no_diff")]
    pub no_diff_reason: Option<&'static str>,
}

/// One run of a check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CheckResult {
    /// The check's name.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
    /// Whether it ran on the report's diff.
    #[serde(rename = "current")]
    pub is_current: bool,
    /// Its duration in milliseconds.
    #[serde(rename = "millis")]
    pub duration_ms: u64,
}

/// One changed file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FileChange {
    /// The file's path.
    pub path: RepoPath,
    /// The path that it was renamed or copied from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<RepoPath>,
    /// Whether it was only renamed. The diff then starts with lines that summarize such files.
    #[serde(rename = "pure_rename", skip_serializing_if = "std::ops::Not::not")]
    pub is_pure_rename: bool,
    /// The size of a deleted file whose content the diff does not quote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_bytes: Option<u64>,
    /// Any change of mode, and `deleted_bytes`, for display.
    #[serde(skip)]
    notes: Vec<String>,
    /// The numbers of added and removed lines. `None` if the diff quotes no content.
    #[serde(rename = "lines")]
    pub line_counts: Option<(u64, u64)>,
    /// What the diff does not quote: this file, or files inside it if it is a submodule.
    pub unquoted: Vec<Unquoted>,
}

struct GateSummary {
    title: &'static str,
    /// `None` if the gate is not approved.
    reviewers: Option<String>,
    approval_transferred: bool,
}

struct FindingStatusText<'a> {
    label: &'static str,
    /// The reviewers who resolved or waived the finding.
    reviewers: Option<String>,
    waiver_reason: Option<&'a str>,
}

impl LaneReport {
    /// Loads the report of an open or closed lane.
    ///
    /// It does not record the plan or the diff as shown, so it enables no approval.
    pub fn load(lanes: &Lanes, name: &LaneName) -> Result<Self> {
        let snapshot = lanes.load_snapshot(name)?;
        let LaneSnapshot { record, repo, .. } = &snapshot;
        let status = snapshot.status.clone();
        let opened = record
            .entries
            .iter()
            .rposition(|entry| matches!(entry.event, Event::Opened { .. }));
        let entries = &record.entries[opened.unwrap_or_default()..];
        let trees = select_trees(&snapshot);
        let landings = list_earlier_landings(record);
        let rendered = trees.map(|trees| render_diff(&snapshot, &landings, trees));
        let (files, rename_lines, diff) = match rendered {
            None => (
                Vec::new(),
                Vec::new(),
                Err("The lane has not written anything."),
            ),
            Some(Err(Error::State { .. })) if !record.lane.is_open() => {
                (Vec::new(), Vec::new(), Err("The diff is no longer stored."))
            }
            Some(result) => result?,
        };
        let approved = record
            .lane
            .work
            .as_ref()
            .and_then(|work| work.approval.as_ref());
        let is_approved = approved
            .is_some_and(|approved| Some(&approved.diff.tree) == trees.map(|(_, tree)| tree));
        let plan = record
            .read_plan()?
            .map(|plan| text::decode(&plan, "the plan file"))
            .transpose()?;
        let mut report = Self {
            lane: name.clone(),
            state: status.state,
            authors: list_authors(&snapshot),
            plan_source: record.lane.get_plan_source(),
            plan_reviewers: status.plan_approved_by.unwrap_or_default(),
            diff_reviewers: match status.diff_approved_by {
                Some(reviewers) if is_approved => reviewers,
                _ => Vec::new(),
            },
            approval_transferred: status.approval_transferred && is_approved,
            timeline: build_timeline(entries),
            plan,
            findings: record.lane.findings.clone(),
            stop_cause: status
                .stop
                .and(record.lane.stop.as_ref())
                .map(RunStop::format_public_cause),
            nits: status.nits,
            last_message: record.load_last_message(),
            checks: list_latest_checks(entries, trees),
            usage: status.usage,
            files,
            rename_lines,
            no_diff_reason: diff.as_ref().err().copied(),
            diff: diff.ok(),
        };
        report.credit_landings(&landings);
        report.redact(&load_redactor(repo.context(), repo.root())?);
        Ok(report)
    }

    /// Adds the authors and reviewers of `landings`, whose changes are part of the diff.
    fn credit_landings(&mut self, landings: &[Lane]) {
        for lane in landings {
            let Some(approval) = get_approval(lane) else {
                continue;
            };
            self.authors.extend(lane.list_authors(&approval.change));
            for reviewer in &approval.reviewers {
                if !self.diff_reviewers.is_empty() && !self.diff_reviewers.contains(reviewer) {
                    self.diff_reviewers.push(reviewer.clone());
                }
            }
        }
        self.authors.sort();
        self.authors.dedup();
    }

    /// A report is published, and file content or a journal from an earlier release may contain a
    /// secret.
    fn redact(&mut self, redactor: &Redactor) {
        let mut texts: Vec<_> = self.plan.iter_mut().chain(&mut self.diff).collect();
        texts.extend(
            self.timeline
                .iter_mut()
                .filter_map(|entry| entry.detail.as_mut()),
        );
        texts.extend(self.nits.iter_mut().chain(&mut self.last_message));
        for finding in &mut self.findings {
            texts.extend([
                &mut finding.issue.location,
                &mut finding.issue.description,
                &mut finding.issue.fix,
            ]);
            if let FindingStatus::Waived { reason, .. } = &mut finding.status {
                texts.push(reason);
            }
        }
        for text in texts {
            *text = redactor.redact_for_publication(text);
        }
    }

    fn get_plan_title(&self) -> &'static str {
        match self.plan_source {
            PlanSource::Generated => "Plan",
            PlanSource::Brief => "Brief",
            PlanSource::Intent => "Intent",
        }
    }

    /// Returns `None` if nothing has been written.
    fn format_authors(&self) -> Option<String> {
        (!self.authors.is_empty()).then(|| itertools::join(&self.authors, " and "))
    }

    fn summarize_gates(&self) -> [GateSummary; 2] {
        let format_if_approved =
            |reviewers: &[Reviewer]| (!reviewers.is_empty()).then(|| format_reviewers(reviewers));
        [
            GateSummary {
                title: self.get_plan_title(),
                reviewers: format_if_approved(&self.plan_reviewers),
                approval_transferred: false,
            },
            GateSummary {
                title: "Diff",
                reviewers: format_if_approved(&self.diff_reviewers),
                approval_transferred: self.approval_transferred,
            },
        ]
    }

    /// Returns the explanation of the diff's escape sequences, if it has any.
    fn get_escape_legend(&self) -> Option<&'static str> {
        self.diff
            .as_deref()
            .is_some_and(text::has_escapes)
            .then_some(text::ESCAPE_LEGEND)
    }

    /// The files that have their own part of the diff.
    fn list_edited_files(&self) -> Vec<&FileChange> {
        self.files
            .iter()
            .filter(|file| !file.is_pure_rename)
            .collect()
    }

    fn format_diffstat(&self) -> String {
        let mut added_total = 0;
        let mut removed_total = 0;
        for (added, removed) in self.files.iter().filter_map(|file| file.line_counts) {
            added_total += added;
            removed_total += removed;
        }
        let file_count = self.files.len();
        let noun = if file_count == 1 { "file" } else { "files" };
        format!("{file_count} {noun}, +{added_total} −{removed_total}")
    }
}

fn list_authors(snapshot: &LaneSnapshot) -> Vec<Author> {
    let lane = &snapshot.record.lane;
    // The trees of a closed lane may have been pruned, and its approval has the change.
    let change = select_trees(snapshot)
        .and_then(|(base, tree)| snapshot.repo.diff_trees(base, tree).ok())
        .or_else(|| Some(lane.work.as_ref()?.approval.as_ref()?.change.clone()));
    Vec::from_iter(lane.list_authors(&change.unwrap_or_default()))
}

/// Returns the lane's base and tree: the current tree if it is checked out, else the last recorded.
fn select_trees(snapshot: &LaneSnapshot) -> Option<(&TreeId, &TreeId)> {
    let work = snapshot.record.lane.work.as_ref()?;
    let tree = match (&snapshot.tree, &work.approval) {
        (Some(tree), _) => tree,
        (_, Some(approval)) => &approval.diff.tree,
        (_, None) => &work.tree,
    };
    Some((&work.base.tree, tree))
}

/// The files, the rename lines, and the text or the reason why there is none.
type ReportDiff = (Vec<FileChange>, Vec<String>, Result<String, &'static str>);

fn render_diff(
    snapshot: &LaneSnapshot,
    landings: &[Lane],
    (base, tree): (&TreeId, &TreeId),
) -> Result<ReportDiff> {
    let lane = &snapshot.record.lane;
    let repo = &snapshot.repo;
    let deny_rules = match DenyRules::load_for_caller(repo, base) {
        // Git may have collected `base`.
        Err(Error::State { .. }) => DenyRules::load_for_caller(repo, &repo.read_head()?.tree)?,
        result => result?,
    };
    let render = |base: &TreeId, tree: &TreeId| {
        review::render_permitted_diff(repo, base, [base, tree], &deny_rules, false)
    };
    let approval = lane.work.as_ref().and_then(|work| work.approval.as_ref());
    let mut whole_trees = None;
    if !landings.is_empty() {
        let change = match (&lane.close_reason, approval) {
            (Some(CloseReason::Landed(_)), Some(approval)) => approval.change.clone(),
            _ => repo.diff_trees(base, tree)?,
        };
        whole_trees = Some(repo.build_change_trees(&compose_changes(repo, landings, &change)?)?);
    }
    let diff = match (&lane.close_reason, approval) {
        _ if let Some((old, new)) = &whole_trees => {
            match review::render_permitted_diff(repo, base, [old, new], &deny_rules, false) {
                // `base` supplies only attributes, and git may have collected it.
                Err(Error::State { .. }) => render(old, new)?,
                result => result?,
            }
        }
        (Some(CloseReason::Landed(_)), Some(approval)) => {
            match render(&approval.diff.base, &approval.diff.tree) {
                // `prune` has deleted the lane's trees.
                Err(Error::State { .. }) => {
                    let (base, tree) = repo.build_change_trees(&approval.change)?;
                    render(&base, &tree)?
                }
                result => result?,
            }
        }
        _ => render(base, tree)?,
    };
    let Some(diff) = diff else {
        let stats = match &whole_trees {
            Some((old, new)) => repo.list_file_stats(old, new)?,
            None => repo.list_file_stats(base, tree)?,
        };
        return Ok((
            stats.into_iter().map(FileChange::from_stat).collect(),
            Vec::new(),
            Err(TOO_LONG),
        ));
    };
    let patch = match diff.format_text() {
        text if text.is_empty() => Err("The lane changes nothing."),
        text if text.len() > MAX_DIFF_BYTES => Err(TOO_LONG),
        text => Ok(text),
    };
    let files = diff
        .files
        .into_iter()
        .map(|file| FileChange::from_stat(file.stat));
    Ok((files.collect(), diff.rename_lines, patch))
}

/// `report_trees` is the base and the tree of the report's diff.
fn list_latest_checks(
    entries: &[JournalEntry],
    report_trees: Option<(&TreeId, &TreeId)>,
) -> Vec<CheckResult> {
    let mut latest_results = BTreeMap::new();
    for entry in entries {
        if let Event::CheckCompleted {
            name,
            diff,
            failure,
            duration_ms,
            ..
        } = &entry.event
        {
            let result = CheckResult {
                name: name.clone(),
                passed: failure.is_none(),
                is_current: report_trees == Some((&diff.base, &diff.tree)),
                duration_ms: *duration_ms,
            };
            latest_results.insert(name, result);
        }
    }
    latest_results.into_values().collect()
}

impl CheckResult {
    fn format_outcome(&self) -> String {
        let outcome = if self.passed { "passed" } else { "failed" };
        let duration = format_duration(self.duration_ms);
        if self.is_current {
            format!("{outcome} in {duration}")
        } else {
            format!("{outcome} in {duration}, on an earlier diff")
        }
    }
}

impl FileChange {
    fn from_stat(stat: FileStat) -> Self {
        let mut notes = Vec::new();
        if let (Some(old), Some(new)) = (&stat.delta.old, &stat.delta.new)
            && old.mode != new.mode
        {
            notes.push(format!("mode {:o} to {:o}", old.mode, new.mode));
        }
        let deleted_bytes = if stat.unquoted.is_empty() {
            None
        } else {
            stat.deleted_bytes
        };
        notes.extend(deleted_bytes.map(|size| format!("{size} bytes deleted")));
        Self {
            old_path: stat.get_old_path().cloned(),
            is_pure_rename: stat.is_pure_rename(),
            deleted_bytes,
            notes,
            path: stat.path,
            line_counts: stat.line_counts,
            unquoted: stat.unquoted,
        }
    }

    /// The path, after the one that it was renamed or copied from.
    fn format_paths(&self) -> String {
        match &self.old_path {
            Some(old_path) => format!("{old_path} => {}", self.path),
            None => self.path.to_string(),
        }
    }

    fn format_diffstat(&self) -> String {
        let line_counts = self
            .line_counts
            .map(|(added, removed)| format!("+{added} −{removed}"));
        let reasons = self
            .unquoted
            .iter()
            .filter(|unquoted| unquoted.path == self.path)
            .map(|unquoted| unquoted.reason.to_string());
        let notes = self.notes.iter().cloned();
        line_counts
            .into_iter()
            .chain(notes)
            .chain(reasons)
            .join(", ")
    }
}

fn format_finding_status(status: &FindingStatus) -> FindingStatusText<'_> {
    match status {
        FindingStatus::Open => FindingStatusText {
            label: "open",
            reviewers: None,
            waiver_reason: None,
        },
        FindingStatus::Resolved(reviewers) => FindingStatusText {
            label: "resolved",
            reviewers: Some(format_reviewers(reviewers)),
            waiver_reason: None,
        },
        FindingStatus::Waived { reviewer, reason } => FindingStatusText {
            label: "waived",
            reviewers: Some(reviewer.to_string()),
            waiver_reason: Some(reason),
        },
    }
}
