//! What a gate is about to review, and the record that it was displayed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::status::{Status, build_status, build_status_after_display};
use crate::containment::DenyRules;
use crate::lane::context::LaneContext;
use crate::lane::locks::ReadLock;
use crate::lane::observe::LaneView;
use crate::lane::options::DisplayToken;
use crate::lane::secrets::{ensure_caller_can_review, warn_of_secret_files};
use crate::lane::session::LaneSession;
use crate::model::{
    CheckpointId, DiffKey, Finding, Gate, IgnoredChange, LaneName, PlanHash, RepoPath, Reviewer,
    Subject, Work, command,
};
use crate::{Error, Result, Unquoted, review};

/// A plan or a diff, with everything that its reviewer should know.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewMaterial {
    /// The gate that reviews it.
    pub gate: Gate,
    /// The plan, or the unified diff.
    pub text: String,
    /// Whether `text` is only what changed since the last approval.
    #[serde(rename = "since_approval")]
    pub is_incremental: bool,
    /// At gate 1, whether the plan says `READY: yes`.
    #[serde(rename = "ready")]
    pub is_ready: Option<bool>,
    /// At gate 2, the files in `text`.
    pub files: Vec<ChangedFile>,
    /// The changed paths whose content `text` does not quote.
    pub unquoted: Vec<Unquoted>,
    /// The untracked files that are not part of the change.
    #[serde(rename = "outside")]
    pub excluded_paths: BTreeSet<RepoPath>,
    /// The ignored files that turns created. No approval covers them.
    #[serde(rename = "ignored")]
    pub ignored_paths: BTreeSet<RepoPath>,
    /// Every reported change that turns made to ignored files.
    pub ignored_changes: Vec<IgnoredChange>,
    /// The paths whose uncommitted content a turn destroyed, with the checkpoint that stores it.
    #[serde(rename = "lost")]
    pub lost_paths: BTreeMap<RepoPath, Option<CheckpointId>>,
    /// The files that a new base also changed.
    #[serde(rename = "overlap")]
    pub overlapping_paths: BTreeSet<RepoPath>,
    /// What the user asked for after the brief.
    pub requests: Vec<String>,
    /// The gate's open findings, which an approval closes.
    pub findings: Vec<Finding>,
    /// The lane's status once this has been displayed.
    pub status: Status,
    /// Pass this to [`Lanes::displayed`](crate::lane::Lanes::displayed) once all of the above has
    /// reached the reviewer.
    #[serde(skip)]
    pub display: DisplayToken,
}

/// One file of a diff.
#[derive(Debug, Clone, Serialize)]
pub struct ChangedFile {
    /// The file's path.
    pub path: RepoPath,
    /// The path that it was renamed or copied from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<RepoPath>,
    /// Whether it was only renamed. The diff then starts with lines that summarize such files.
    #[serde(rename = "pure_rename", skip_serializing_if = "std::ops::Not::not")]
    pub is_pure_rename: bool,
    /// What happened to it, such as `added, +12 -0`.
    #[serde(rename = "change")]
    pub description: String,
    /// Whether it has edits that no turn of the lane made.
    #[serde(rename = "by_hand")]
    pub has_manual_edits: bool,
}

pub(in crate::lane) fn show(
    lanes: &LaneContext,
    name: &LaneName,
    gate: Gate,
    is_full: bool,
) -> Result<ReviewMaterial> {
    // The lock is needed only while the tree is hashed.
    let view = match gate {
        Gate::Plan => LaneSession::without_locks(lanes, name)?.view,
        Gate::Review => LaneSession::<ReadLock>::open(lanes, name, "show")?.view,
    };
    build_review_material(lanes, &view, gate, is_full)
}

pub(in crate::lane) fn record_display(lanes: &LaneContext, token: &DisplayToken) -> Result<()> {
    // No verdict can be recorded there either.
    if lanes.repo.is_read_only() {
        return Ok(());
    }
    if token.is_partial {
        return Ok(());
    }
    let DisplayToken {
        lane,
        subject,
        findings,
        ..
    } = token.clone();
    lanes.store.append(&lane, |record| {
        Ok(Vec::from_iter(command::decide_display(
            &record.lane,
            subject,
            findings,
            &lanes.reviewer,
        )))
    })?;
    Ok(())
}

pub(in crate::lane) fn build_review_material(
    lanes: &LaneContext,
    view: &LaneView,
    gate: Gate,
    is_full: bool,
) -> Result<ReviewMaterial> {
    let lane = view.lane();
    let subject = match (gate, &view.observation.plan) {
        // A closed lane's plan can still be read.
        (Gate::Plan, Some(hash)) if lane.plan.is_some() => Subject::Plan(hash.clone()),
        _ => lane.get_subject(&view.observation, gate)?,
    };
    let mut material = ReviewMaterial {
        gate,
        text: String::new(),
        is_incremental: false,
        is_ready: None,
        files: Vec::new(),
        unquoted: Vec::new(),
        excluded_paths: BTreeSet::new(),
        ignored_paths: BTreeSet::new(),
        ignored_changes: Vec::new(),
        lost_paths: BTreeMap::new(),
        overlapping_paths: BTreeSet::new(),
        requests: lane
            .list_requests(gate)
            .map(|request| request.content.to_string())
            .collect(),
        findings: lane.list_open_findings(gate).into_iter().cloned().collect(),
        status: build_status_after_display(lanes, view, &subject)?,
        display: DisplayToken::new(lane, subject.clone()),
    };
    match &subject {
        Subject::Plan(hash) => material.add_plan(view, hash, is_full)?,
        Subject::Diff(diff) => {
            let work = view.work().expect("only a lane with work has a diff");
            material.add_diff(view, work, diff, is_full)?;
            warn_of_secret_files(lanes, view);
            match ensure_caller_can_review(lanes, view, diff) {
                Err(Error::Input { cause, hint }) => {
                    lanes.warn(format!("{cause}; {hint}"));
                    material.display.is_partial = true;
                    material.status = build_status(lanes, view)?;
                }
                result => result?,
            }
        }
    }
    // What Claude Code is shown is sent to a model.
    if lanes.reviewer == Reviewer::HostAgent {
        material.text = lanes.redact(&material.text)?;
    }
    Ok(material)
}

impl ReviewMaterial {
    fn add_plan(&mut self, view: &LaneView, hash: &PlanHash, is_full: bool) -> Result<()> {
        self.text = view.decode_plan()?;
        self.is_ready = Some(view.lane().is_plan_ready(&self.text));
        if let Some(approved) = view
            .lane()
            .plan
            .as_ref()
            .and_then(|plan| plan.last_approved.as_ref())
            && approved != hash
            && !is_full
        {
            let approved_text = view.record.load_text(approved.as_str())?;
            let patch = similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&approved_text, &self.text)
                .unified_diff()
                .header("approved", "now")
                .to_string();
            if !patch.is_empty() {
                self.text = patch;
                self.is_incremental = true;
            }
        }
        Ok(())
    }

    fn add_diff(
        &mut self,
        view: &LaneView,
        work: &Work,
        diff: &DiffKey,
        is_full: bool,
    ) -> Result<()> {
        let repo = &view.repo;
        let mut old_tree = &diff.base;
        if let Some(approved) = &work.last_approved
            && !is_full
            && !work.is_last_approval_revoked
            && approved.plan == diff.plan
            && approved.base == diff.base
            && approved.tree != diff.tree
        {
            old_tree = &approved.tree;
            self.is_incremental = true;
        }
        let deny_rules = DenyRules::load_for_caller(repo, &diff.base)?;
        let trees = [old_tree, &diff.tree];
        let rendered =
            review::render_permitted_diff(repo, &diff.base, trees, &deny_rules, is_full)?;
        let rendered = rendered.ok_or_else(|| {
            Error::input(
                format!("the diff is over {} MiB", review::MAX_RENDERED_BYTES >> 20),
                "find the large files with `git status`, and remove or ignore them",
            )
        })?;
        self.text = rendered.format_text();
        let full_change = repo.diff_trees(&diff.base, &diff.tree)?;
        let manual_edits: BTreeSet<_> = work.list_manual_edits(&full_change).collect();
        for stat in rendered.files.into_iter().map(|file| file.stat) {
            self.files.push(ChangedFile {
                description: review::describe_file(&stat),
                has_manual_edits: manual_edits.contains(&stat.path),
                old_path: stat.get_old_path().cloned(),
                is_pure_rename: stat.is_pure_rename(),
                path: stat.path,
            });
            self.unquoted.extend(stat.unquoted);
        }
        self.excluded_paths.clone_from(&view.excluded_paths);
        self.ignored_paths
            .clone_from(&work.side_effects.ignored_paths);
        self.ignored_changes
            .clone_from(&work.side_effects.ignored_changes);
        self.lost_paths.clone_from(&work.side_effects.lost_paths);
        self.overlapping_paths.clone_from(&work.overlapping_paths);
        Ok(())
    }
}
