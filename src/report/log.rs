//! A lane's full history and live activity, including details that a published report omits.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::format::{format_duration, format_reviewers};
use super::timeline::{EventStatus, TimelineEntry};
use super::transcript::TranscriptFollower;
use crate::lane::{LaneRecord, Lanes, format_undo_command};
use crate::model::{
    CallRecord, Event, Lane, LaneName, RunStop, SideEffects, TurnOutcome, format_path_list,
};
use crate::store::JournalEntry;
use crate::{Result, text};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// One line of a log.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LogEntry {
    /// When the event was recorded.
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    /// What happened, on one line.
    #[serde(rename = "what")]
    pub description: String,
    /// The event's notes, findings and hints.
    pub details: Vec<String>,
    /// Whether the event is a success or a failure.
    #[serde(rename = "tone")]
    pub status: EventStatus,
    /// The journal event. `None` for an action from a provider's transcript.
    pub event: Option<Event>,
}

/// The text of a [`LogEntry`], before control codes are removed.
struct EventSummary {
    status: EventStatus,
    description: String,
    details: Vec<String>,
}

/// Returns an entry for each event of `record` that is relevant to the user.
pub fn build_log(record: &LaneRecord) -> Vec<LogEntry> {
    build_log_from(record, 0)
}

/// Passes the log to `sink`, and then each new event and provider action. Returns when no command
/// is active on the lane, or when `sink` returns `false`.
pub fn follow_log(
    lanes: &Lanes,
    name: &LaneName,
    mut sink: impl FnMut(&LogEntry) -> Result<bool>,
) -> Result<()> {
    let mut printed_count = 0;
    let mut transcripts = TranscriptFollower::default();
    loop {
        // Checked before the journal is read, so that the last iteration sees every event that a
        // command appended before it exited.
        let is_active = lanes.is_active(name)?;
        if !is_active || lanes.exists(name)? {
            let record = lanes.load_record(name)?;
            let actions = transcripts.read_actions()?;
            let events = build_log_from(&record, printed_count);
            printed_count = record.entries.len();
            if is_active {
                transcripts.open_latest(&record);
            }
            for entry in actions.into_iter().map(build_action_entry).chain(events) {
                if !sink(&entry)? {
                    return Ok(());
                }
            }
        }
        if !is_active {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn build_action_entry(description: String) -> LogEntry {
    LogEntry {
        timestamp: Timestamp::now(),
        description,
        details: Vec::new(),
        status: EventStatus::Neutral,
        event: None,
    }
}

fn build_log_from(record: &LaneRecord, start_index: usize) -> Vec<LogEntry> {
    let mut lane = Lane::replay(record.lane.name.clone(), []);
    let mut log = Vec::new();
    let last_response_index = record
        .entries
        .iter()
        .rposition(|entry| matches!(entry.event, Event::ResponseStored { .. }));
    for (index, journal_entry) in record.entries.iter().enumerate() {
        let previous_finding_count = lane.findings.len();
        lane.apply(&journal_entry.event);
        if index < start_index {
            continue;
        }
        let summary = if Some(index) == last_response_index {
            describe_last_message(record)
        } else {
            describe_event(journal_entry, &lane)
        };
        let Some(mut summary) = summary else {
            continue;
        };
        for finding in lane.findings.iter().skip(previous_finding_count) {
            let detail = format!("{}: {}", finding.id, finding.issue.description);
            summary.details.push(detail);
        }
        let details = summary
            .details
            .iter()
            .map(|detail| text::strip_control_codes(detail.trim()))
            .filter(|detail| !detail.is_empty())
            .collect();
        log.push(LogEntry {
            timestamp: journal_entry.timestamp,
            description: text::collapse_whitespace(&summary.description),
            details,
            status: summary.status,
            event: Some(journal_entry.event.clone()),
        });
    }
    log
}

fn describe_last_message(record: &LaneRecord) -> Option<EventSummary> {
    Some(EventSummary {
        status: EventStatus::Neutral,
        description: "The writer's last message".to_owned(),
        details: vec![record.load_last_message()?],
    })
}

/// `lane` must already have the event applied.
fn describe_event(journal_entry: &JournalEntry, lane: &Lane) -> Option<EventSummary> {
    let description = match &journal_entry.event {
        Event::Opened { .. } => "Opened".to_owned(),
        Event::BriefSet { .. } if lane.plan.is_some() => "The brief was replaced".to_owned(),
        Event::WriterSelected { writer } => format!("Selected {writer} as the writer"),
        Event::WorktreeCreated(worktree) => {
            format!("Created a worktree on the branch {}", worktree.branch)
        }
        Event::PlanGenerated { plan } => format!("Stored the plan {plan:.12}"),
        Event::TurnNotStarted => "The turn never started".to_owned(),
        Event::TurnEnded {
            outcome: TurnOutcome::Failed(reason),
        } => {
            return Some(EventSummary {
                status: EventStatus::Failure,
                description: "The turn failed".to_owned(),
                details: vec![reason.clone()],
            });
        }
        Event::ChangesRecorded { change, .. } if change.is_empty() => {
            "The turn changed nothing".to_owned()
        }
        Event::ChangesRecorded { change, .. } => {
            format!("The turn changed {}", format_path_list(change.paths()))
        }
        Event::FixesStarted(_) => "Running the fix commands, as part of the turn".to_owned(),
        Event::FixesFinished { failed } if !failed.is_empty() => {
            return Some(EventSummary {
                status: EventStatus::Failure,
                description: "A fix command failed".to_owned(),
                details: failed.clone(),
            });
        }
        Event::SideEffectsRecorded(effects) => return describe_side_effects(&lane.name, effects),
        Event::Unignored { paths } => {
            let paths = format_path_list(paths);
            format!("Excluded previously ignored files from the change: {paths}")
        }
        Event::UndoStarted(start) => {
            let command = format_undo_command(&lane.name, &start.backup, &start.selection);
            return Some(EventSummary {
                status: EventStatus::Neutral,
                description: format!("Restoring checkpoint {}", start.checkpoint),
                details: vec![format!("To restore the replaced content: {command}")],
            });
        }
        Event::UndoFinished(result) if !result.paths.is_empty() => {
            format!("Undo changed {}", format_path_list(&result.paths))
        }
        Event::RecoveryFinished { .. } => "Restored its deleted worktree".to_owned(),
        Event::CallRecorded { .. } => {
            let (_, call) = lane.usage.calls.last()?;
            describe_call(call)
        }
        Event::Shown {
            subject, reviewer, ..
        } => {
            let subject = subject.gate().subject_name();
            format!("The {subject} was shown to {reviewer}")
        }
        Event::ReviewStarted { gate } => {
            let subject = gate.subject_name();
            format!("Requesting an advisory review of the {subject}")
        }
        Event::GateStarted { gate } => {
            format!("Requesting a verdict on the {}", gate.subject_name())
        }
        Event::PathExcluded { path } => format!("Excluded the brief {path} from the change"),
        Event::LocationChanged { location } => {
            let branch = location.branch.as_deref().unwrap_or("HEAD");
            format!("The lane's changes moved to {branch}")
        }
        _ => return describe_timeline_event(journal_entry),
    };
    Some(EventSummary {
        status: EventStatus::Neutral,
        description,
        details: Vec::new(),
    })
}

/// Extends the timeline's description with checkpoint IDs, resolved findings, nits and errors.
fn describe_timeline_event(journal_entry: &JournalEntry) -> Option<EventSummary> {
    let entry = TimelineEntry::from_journal_entry(journal_entry)?;
    let mut details = Vec::from_iter(entry.detail);
    match &journal_entry.event {
        Event::WriteStarted(start) => {
            details.extend(start.checkpoint.iter().map(|id| format!("Checkpoint {id}")));
        }
        Event::VerdictRecorded(verdict) => {
            let reviewers = format_reviewers(&verdict.reviewers);
            for finding_id in &verdict.resolved {
                details.push(format!("{finding_id} resolved by {reviewers}"));
            }
            details.extend(verdict.nits.iter().map(|nit| format!("Nit: {nit}")));
        }
        Event::RunStopped(RunStop::Error { cause, hint, .. }) => {
            details = vec![cause.clone()];
            details.extend(hint.clone());
        }
        _ => {}
    }
    Some(EventSummary {
        status: entry.status,
        description: format!("{} {}", entry.description, entry.actor.unwrap_or_default()),
        details,
    })
}

fn describe_side_effects(lane_name: &LaneName, effects: &SideEffects) -> Option<EventSummary> {
    if effects.is_empty() {
        return None;
    }
    let mut details = Vec::new();
    if !effects.lost.is_empty() {
        let command = format_undo_command(lane_name, &effects.checkpoint, &effects.lost);
        details.push(format!("To restore it: {command}"));
    }
    if !effects.lost_without_copy.is_empty() {
        let paths = format_path_list(&effects.lost_without_copy);
        details.push(format!("Not in the checkpoint: {paths}"));
    }
    let mut status = EventStatus::Neutral;
    for change in &effects.ignored {
        details.push(format!("Ignored: {change}"));
        if change.alters_environment {
            status = EventStatus::Failure;
        }
    }
    let lost_paths = &effects.lost | &effects.lost_without_copy;
    let description = if lost_paths.is_empty() {
        "The turn changed ignored files".to_owned()
    } else {
        status = EventStatus::Failure;
        let paths = format_path_list(&lost_paths);
        format!("The turn deleted or overwrote uncommitted content in {paths}")
    };
    Some(EventSummary {
        status,
        description,
        details,
    })
}

fn describe_call(call: &CallRecord) -> String {
    let model = call.model.as_deref().unwrap_or("its default model");
    let duration = format_duration(call.duration_ms);
    let tokens = match call.usage {
        Some(usage) => format!("{} tokens in, {} out", usage.input, usage.output),
        None => "unknown tokens".to_owned(),
    };
    let cost = call.cost.map_or_default(|cost| format!(", ${cost:.2}"));
    format!(
        "Called {} ({model}, effort {}): {duration}, {tokens}{cost}",
        call.provider, call.effort
    )
}
