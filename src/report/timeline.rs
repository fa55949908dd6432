//! Selects and describes the journal events that a published report shows.

use jiff::Timestamp;
use serde::Serialize;

use super::format::{format_duration, format_reviewers};
use crate::model::{
    CloseReason, Decision, Event, Phase, PlanSource, TurnOutcome, format_path_list,
};
use crate::store::JournalEntry;

/// One line of a timeline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TimelineEntry {
    /// When the event was recorded.
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    /// What happened. This text is twogate's own, so it needs no escaping.
    #[serde(rename = "what")]
    pub description: String,
    /// The reviewer or check that completes `description`. This text is untrusted.
    #[serde(rename = "who")]
    pub actor: Option<String>,
    /// The event's note, request or reason. This text is untrusted.
    pub detail: Option<String>,
    /// Whether the event is a success or a failure.
    #[serde(rename = "tone")]
    pub status: EventStatus,
}

/// The effect of an event on the lane's progress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum EventStatus {
    /// Neither a success nor a failure.
    #[serde(rename = "plain")]
    Neutral,
    /// A check passed, a gate approved, or the lane was released or landed.
    #[serde(rename = "good")]
    Success,
    /// An operation failed or a gate rejected.
    #[serde(rename = "bad")]
    Failure,
}

impl TimelineEntry {
    /// Returns `None` for an event that the timeline omits.
    pub(super) fn from_journal_entry(journal_entry: &JournalEntry) -> Option<Self> {
        use EventStatus::{Failure, Neutral, Success};
        let build_entry = |status, description: &str| Self {
            timestamp: journal_entry.timestamp,
            description: description.to_owned(),
            actor: None,
            detail: None,
            status,
        };
        Some(match &journal_entry.event {
            Event::PlanStarted { brief: Some(_), .. } => build_entry(Neutral, "Planning"),
            Event::PlanStarted { notes, .. } => {
                build_entry(Neutral, "Revising the plan").with_detail(notes.as_ref())
            }
            Event::PlanSupplied(plan) => {
                let description = match plan.source {
                    PlanSource::Intent => "The intent was stated by",
                    _ => "The brief was approved as the plan by",
                };
                build_entry(Success, description).with_actor(plan.supplier.to_string())
            }
            Event::ChangeAdopted { intent, .. } => {
                build_entry(Neutral, "The change was adopted by")
                    .with_actor(intent.supplier.to_string())
            }
            Event::WriteStarted(start) => {
                let description = match start.phase {
                    Phase::Impl => "Implementing",
                    Phase::Prompt => "Following up",
                    _ => "Revising",
                };
                build_entry(Neutral, description).with_detail(start.request.as_ref())
            }
            // A provider's error can contain local paths and account names, so only `log` shows it.
            Event::TurnEnded {
                outcome: TurnOutcome::Failed(_),
            } => build_entry(Failure, "The turn failed"),
            Event::TurnEnded {
                outcome: TurnOutcome::Interrupted,
            } => build_entry(Failure, "The turn was interrupted"),
            Event::VerdictRecorded(verdict) => {
                let subject = verdict.subject.gate().subject_name();
                let (status, verb) = match verdict.decision {
                    Decision::Approve => (Success, "approved"),
                    Decision::Revise => (Failure, "rejected"),
                };
                build_entry(status, &format!("The {subject} was {verb} by"))
                    .with_actor(format_reviewers(&verdict.reviewers))
                    .with_detail(Some(&verdict.note))
            }
            Event::CheckCompleted { name, failure, .. } => match failure {
                None => build_entry(Success, "Passed check").with_actor(name.clone()),
                Some(_) => build_entry(Failure, "Failed check").with_actor(name.clone()),
            },
            Event::Waived {
                finding,
                reason,
                reviewer,
            } => build_entry(Neutral, &format!("{finding} was waived by"))
                .with_actor(reviewer.to_string())
                .with_detail(Some(reason)),
            Event::ConflictsMerged(merged) => {
                let paths = format_path_list(merged.paths.keys());
                build_entry(Neutral, "The new base conflicts with the lane")
                    .with_detail(Some(&format!("Conflicts in {paths}")))
            }
            Event::Rebased {
                overlapping_paths, ..
            } => {
                let mut entry = build_entry(Neutral, "Rebased onto a new base");
                if !overlapping_paths.is_empty() {
                    let paths = format_path_list(overlapping_paths);
                    entry.detail = Some(format!("Both sides changed {paths}"));
                }
                entry
            }
            // The paths may be private files, so only `log` shows them.
            Event::UndoFinished(_) => build_entry(Neutral, "Files were restored from a checkpoint"),
            Event::ApprovalTransferred => build_entry(
                Success,
                "The approval was transferred: the change is identical",
            ),
            Event::RateLimitWaited { duration_ms } => {
                let duration = format_duration(*duration_ms);
                build_entry(Neutral, &format!("Waited {duration} for a usage limit"))
            }
            Event::RetryWaited { duration_ms } => {
                let duration = format_duration(*duration_ms);
                build_entry(Neutral, &format!("Waited {duration} to retry"))
            }
            Event::RunStopped(stop) => build_entry(Failure, "The run stopped")
                .with_detail(Some(&stop.format_public_cause())),
            Event::Released => build_entry(Success, "Released"),
            Event::Closed(CloseReason::Landed(commit)) => {
                build_entry(Success, &format!("Landed as {commit:.12}"))
            }
            Event::Closed(CloseReason::Abandoned) => build_entry(Failure, "Abandoned"),
            Event::JournalRepaired => build_entry(
                Failure,
                "The journal was repaired, which revoked every approval",
            ),
            _ => return None,
        })
    }

    fn with_actor(mut self, actor: String) -> Self {
        self.actor = Some(actor);
        self
    }

    fn with_detail(mut self, detail: Option<&String>) -> Self {
        self.detail = detail.filter(|text| !text.trim().is_empty()).cloned();
        self
    }
}

/// Returns the turns and gate decisions of a journal, in order.
pub(super) fn build_timeline(journal_entries: &[JournalEntry]) -> Vec<TimelineEntry> {
    let mut timeline: Vec<TimelineEntry> = Vec::new();
    let mut turn_index = None;
    for journal_entry in journal_entries {
        match &journal_entry.event {
            Event::PlanStarted { .. } | Event::WriteStarted(_) => turn_index = Some(timeline.len()),
            Event::TurnNotStarted => {
                if let Some(index) = turn_index.take() {
                    timeline.remove(index);
                }
            }
            Event::CallRecorded {
                thread: Some(_),
                call,
                ..
            } => {
                if let Some(index) = turn_index {
                    let duration = format_duration(call.duration_ms);
                    timeline[index].description.extend([", ", &duration]);
                }
            }
            _ => {}
        }
        timeline.extend(TimelineEntry::from_journal_entry(journal_entry));
    }
    timeline
}
