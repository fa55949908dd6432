//! Prompts: a file of instructions, and then the lane's material in delimited sections.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::instructions;
use super::observe::LaneView;
use crate::model::{
    ChangeRequest, Conflict, DiffKey, Finding, FindingStatus, Gate, Lane, Phase, PlanHash,
    PlanSource, RepoPath, RequestContent, Work,
};
use crate::review::{OpenFinding, ReviewPrompt, Section, SectionKind};
use crate::{Result, text};

/// A list of paths is context and not under review, so it may be truncated.
const MAX_LISTED_PATHS: usize = 200;

struct Prompt {
    instructions: &'static str,
    sections: Vec<Section>,
}

impl Prompt {
    fn new(instructions: &'static str) -> Self {
        Self {
            instructions,
            sections: Vec::new(),
        }
    }

    fn add_paragraph(&mut self, paragraph: &str) {
        self.push_section(paragraph.trim_end(), "", "");
    }

    /// Adds `content` under `introduction`, unless it is empty.
    fn add_section(&mut self, introduction: &str, label: &str, content: &str) {
        if !content.is_empty() {
            self.push_section(introduction, label, content);
        }
    }

    fn push_section(&mut self, introduction: &str, label: &str, content: &str) {
        self.sections.push(Section {
            kind: match label {
                "PLAN" | "BRIEF" | "INTENT" => SectionKind::Intent,
                "REQUESTS" => SectionKind::Requirement,
                _ => SectionKind::Context,
            },
            introduction: introduction.to_owned(),
            label: label.to_owned(),
            content: content.to_owned(),
        });
    }

    fn add_paths(&mut self, introduction: &str, paths: impl IntoIterator<Item: ToString>) {
        let mut paths = paths.into_iter();
        let mut lines: Vec<_> = paths
            .by_ref()
            .take(MAX_LISTED_PATHS)
            .map(|path| path.to_string())
            .collect();
        let remaining_count = paths.count();
        if remaining_count > 0 {
            lines.push(format!("(and {remaining_count} more)"));
        }
        self.add_section(introduction, "PATHS", &lines.join("\n"));
    }

    fn add_plan(&mut self, lane: &Lane, text: &str) {
        let (introduction, label) = match lane.get_plan_source() {
            PlanSource::Generated => ("The approved plan:", "PLAN"),
            PlanSource::Brief => ("The approved plan, which is the person's brief:", "PLAN"),
            PlanSource::Intent => ("The intent of the change:", "INTENT"),
        };
        self.add_section(introduction, label, text);
    }

    fn add_findings(&mut self, lane: &Lane, gate: Gate) {
        let open = lane
            .list_open_findings(gate)
            .into_iter()
            .map(format_finding)
            .join("\n\n");
        self.add_section("These findings are open:", "FINDINGS", &open);
        self.add_waived_findings(lane);
    }

    fn add_waived_findings(&mut self, lane: &Lane) {
        let findings = lane.findings.iter();
        let waived = findings
            .filter_map(|finding| match &finding.status {
                FindingStatus::Waived { reason, .. } if lane.is_waiver_active(finding) => Some(
                    format!("{}\nWaived because: {reason}", format_finding(finding)),
                ),
                _ => None,
            })
            .join("\n\n");
        let introduction =
            "These findings were waived. They need no fix, and are not to be raised again:";
        self.add_section(introduction, "WAIVED", &waived);
    }

    /// Adds the requests that satisfy `predicate`, numbered as in the list of all of them.
    fn add_requests(
        &mut self,
        introduction: &str,
        lane: &Lane,
        gate: Gate,
        predicate: fn(&ChangeRequest) -> bool,
    ) {
        let requests = (1..)
            .zip(lane.list_requests(gate))
            .filter(|(_, request)| predicate(request))
            .map(|(number, request)| format!("Request {number}:\n{}", request.content))
            .join("\n\n");
        self.add_section(introduction, "REQUESTS", &requests);
    }

    fn into_text(self) -> String {
        let instructions = self.instructions.trim_end().to_owned();
        let sections = self.sections.iter().map(Section::format);
        std::iter::once(instructions).chain(sections).join("\n\n") + "\n"
    }

    /// Adds the open findings of `gate`, which the engine distributes among the shards.
    fn into_review_prompt(self, lane: &Lane, gate: Gate) -> ReviewPrompt {
        let to_open_finding = |finding: &Finding| OpenFinding {
            id: finding.id,
            location: finding.issue.location.clone(),
            description: finding.issue.description.clone(),
            text: format_finding(finding),
        };
        let findings = lane.list_open_findings(gate).into_iter();
        ReviewPrompt {
            instructions: self.instructions,
            resume_instructions: include_str!("review-resume.md"),
            sections: self.sections,
            open_findings: findings.map(to_open_finding).collect(),
        }
    }
}

fn format_finding(finding: &Finding) -> String {
    let Finding {
        id,
        reviewer,
        issue,
        ..
    } = finding;
    let mut text = format!("{id}, from {reviewer}");
    for (label, value) in [
        ("Where", &issue.location),
        ("Issue", &issue.description),
        ("Fix", &issue.fix),
    ] {
        if !value.is_empty() {
            text.extend(["\n", label, ": ", value]);
        }
    }
    text
}

fn format_conflict((path, conflict): (&RepoPath, &Conflict)) -> String {
    let description = match conflict {
        Conflict::Content { .. } => "both sides edited it, and the merge wrote conflict markers",
        Conflict::MissingInBase => {
            "the new base deleted or moved it, and the merge kept the change's version"
        }
        Conflict::MissingInLane => {
            "the change deleted or moved it, and the merge kept the new base's version"
        }
        Conflict::MissingInBoth => "the two sides moved or deleted it differently",
    };
    format!("{path}: {description}")
}

fn is_unanswered(request: &ChangeRequest) -> bool {
    !request.is_answered
}

pub(super) fn build_plan_prompt(brief: &str, lane: &Lane, is_resumed: bool) -> String {
    let mut prompt = Prompt::new(include_str!("plan.md"));
    if is_resumed {
        prompt.add_paragraph(
            "Your last attempt at this was cut short. Use what you have already learned.",
        );
    }
    if let Some(work) = &lane.work {
        prompt.add_paths(
            "The working tree holds edits from an earlier plan. Say what becomes of them:",
            work.turn_edits.paths(),
        );
    }
    prompt.add_findings(lane, Gate::Plan);
    prompt.add_section("The brief:", "BRIEF", brief);
    prompt.into_text()
}

/// `lane` has the turn's start applied, so it includes the new notes.
pub(super) fn build_replan_prompt(view: &LaneView, lane: &Lane) -> Result<String> {
    let mut prompt = Prompt::new(include_str!("replan.md"));
    prompt.add_section("The plan:", "PLAN", &view.decode_plan()?);
    let mut requests = lane.list_requests(Gate::Plan);
    if let Some(plan) = &lane.plan
        && requests.any(|request| {
            is_unanswered(request) && request.content == RequestContent::BriefReplaced
        })
    {
        prompt.add_section(
            "The new brief:",
            "BRIEF",
            &view.record.load_text(plan.brief.as_str())?,
        );
    }
    prompt.add_findings(lane, Gate::Plan);
    prompt.add_requests(
        "Notes and answers from the person:",
        lane,
        Gate::Plan,
        is_unanswered,
    );
    Ok(prompt.into_text())
}

/// `lane` has the turn's start applied, and `view` does not.
pub(super) fn build_write_prompt(
    view: &LaneView,
    lane: &Lane,
    phase: Phase,
    plan_hash: &PlanHash,
    manual_edits: &BTreeSet<RepoPath>,
) -> Result<String> {
    let source = lane.get_plan_source();
    let conflicts = lane.work.as_ref().map(|work| &work.conflicts);
    let new_conflicts = conflicts.filter(|conflicts| conflicts.needs_turn);
    let mut prompt = Prompt::new(match phase {
        Phase::Revise if new_conflicts.is_some() => include_str!("resolve.md"),
        Phase::Impl if source == PlanSource::Brief => include_str!("implement-brief.md"),
        Phase::Impl => include_str!("implement.md"),
        Phase::Revise => include_str!("revise.md"),
        _ => include_str!("follow-up.md"),
    });
    prompt.add_paragraph(match source {
        PlanSource::Intent => include_str!("write-adopted.md"),
        _ => include_str!("write-rules.md"),
    });
    let previous_work = view.lane().work.as_ref();
    if !view.lane().is_open() {
        prompt.add_paragraph("This lane was closed, and the repository may have moved on. Read the files again before you edit.");
    } else if previous_work.is_some_and(|work| work.incomplete_phase.is_some()) {
        prompt.add_paragraph("Your last turn was cut short. See what the working tree already holds, and go on from there.");
    }
    let plan = view.decode_plan()?;
    let is_plan_sent = phase == Phase::Impl
        || lane.get_thread().is_none()
        || previous_work.is_none_or(|work| work.implemented_plan.as_ref() != Some(plan_hash));
    if is_plan_sent {
        prompt.add_plan(lane, &plan);
    }
    let instructions = instructions::format_for_write_turn(view, &plan, is_plan_sent)?;
    if !instructions.is_empty() {
        prompt.add_paragraph(&instructions);
    }
    if let Some(work) = &lane.work {
        if lane.get_thread().is_none() && !work.turn_edits.is_empty() {
            let introduction = match &work.base.commit {
                Some(base) => {
                    &format!("The change so far, relative to commit {base}, is in these files:")
                }
                None => "The change so far is in these files:",
            };
            prompt.add_paths(introduction, work.turn_edits.paths());
        }
        prompt.add_paths(
            "A person changed these files by hand. Read them again, and keep their changes:",
            manual_edits.union(&work.side_effects.unreported_manual_edits),
        );
        prompt.add_paths(
            "A person ran `undo`, which restored or removed these paths. Your earlier edits to them may be gone, so read them again:",
            &work.side_effects.undone_paths,
        );
        prompt.add_paths(
            "A new base also changed these files. Read them again:",
            &work.overlapping_paths,
        );
    }
    if let Some(conflicts) = new_conflicts {
        let conflicts = conflicts.paths.iter().map(format_conflict).join("\n");
        prompt.add_section("Resolve these conflicts:", "CONFLICTS", &conflicts);
    }
    prompt.add_findings(lane, Gate::Review);
    prompt.add_requests("The person asks:", lane, Gate::Review, is_unanswered);
    Ok(prompt.into_text())
}

pub(super) fn build_plan_review_prompt(view: &LaneView) -> Result<ReviewPrompt> {
    let lane = view.lane();
    let mut prompt = Prompt::new(include_str!("review-plan.md"));
    if let Some(plan) = &lane.plan {
        prompt.add_section(
            "The brief:",
            "BRIEF",
            &view.record.load_text(plan.brief.as_str())?,
        );
    }
    prompt.add_requests(
        "Later notes from the person, which amend the brief:",
        lane,
        Gate::Plan,
        |_| true,
    );
    prompt.add_waived_findings(lane);
    prompt.add_section("The plan:", "PLAN", &view.decode_plan()?);
    Ok(prompt.into_review_prompt(lane, Gate::Plan))
}

pub(super) fn build_diff_review_prompt(
    view: &LaneView,
    work: &Work,
    key: &DiffKey,
) -> Result<ReviewPrompt> {
    let lane = view.lane();
    let mut prompt = Prompt::new(match lane.get_plan_source() {
        PlanSource::Intent => include_str!("review-adopted.md"),
        _ => include_str!("review-diff.md"),
    });
    if work.is_follow_up {
        prompt.add_paragraph("The plan itself is no longer under review. Hold this diff against the later requests alone.");
    }
    prompt.add_plan(lane, &view.decode_plan()?);
    let introduction =
        "Later requests, which amend the plan. Judge whether the purpose of each was met:";
    prompt.add_requests(introduction, lane, Gate::Review, |_| true);
    prompt.add_waived_findings(lane);
    add_check_results(&mut prompt, lane, work, key);
    if let Some(hash) = &work.last_response {
        let response = text::strip_control_codes(&view.record.load_text(hash.as_str())?);
        let introduction = "The author's reply. It is a claim to check, not evidence:";
        prompt.add_section(introduction, "REPLY", &format!("{response:.20000}"));
    }
    if work.incomplete_phase.is_some() {
        prompt.add_paragraph(
            "The author's last turn did not complete, so the change may be unfinished.",
        );
    }
    if work.adoption.is_none() {
        prompt.add_paths(
            "These files hold edits that no turn of the author made:",
            work.list_manual_edits(&view.repo.diff_trees(&key.base, &key.tree)?),
        );
    }
    prompt.add_paths(
        "The change was merged onto a new base, which also changed these files:",
        &work.overlapping_paths,
    );
    prompt.add_paths(
        "That merge had these conflicts. Check that each resolution keeps the purpose of both sides:",
        work.conflicts.paths.iter().map(format_conflict),
    );
    add_side_effects(&mut prompt, view, work);
    Ok(prompt.into_review_prompt(lane, Gate::Review))
}

/// A failure that is not waived is an open finding, which has the check's output.
fn add_check_results(prompt: &mut Prompt, lane: &Lane, work: &Work, key: &DiffKey) {
    let passes = work.checks.passed.iter();
    let passed = passes
        .filter(|(_, base, tree)| *base == key.base && *tree == key.tree)
        .map(|(name, ..)| format!("{name}: passed"));
    let waived = lane.list_waived_failures(key).into_iter();
    let results = passed
        .chain(waived.map(|name| format!("{name}: failed, and is waived")))
        .join("\n");
    let introduction = "The results of the repository's checks on the current tree:";
    prompt.add_section(introduction, "CHECKS", &results);
}

fn add_side_effects(prompt: &mut Prompt, view: &LaneView, work: &Work) {
    let effects = &work.side_effects;
    prompt.add_paths(
        "The author deleted, overwrote or reverted a person's uncommitted content in these paths. The diff may not show that:",
        effects.lost_paths.keys(),
    );
    prompt.add_paths(
        "The author changed these ignored files. They are not in the diff, but can affect a build or a check:",
        effects.ignored_changes.iter().sorted_by_key(|change| !change.alters_environment),
    );
    prompt.add_paths(
        "Git ignored these untracked files until the author changed the ignore rules. They are no part of the change:",
        view.excluded_paths.intersection(&effects.unignored_paths),
    );
    prompt.add_paths(
        "These untracked files were there before, are logs or look like credentials, and are no part of the change:",
        view.excluded_paths.difference(&effects.unignored_paths),
    );
}
