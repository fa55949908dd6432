//! The default message of `release --commit`.

use itertools::Itertools;

use crate::lane::observe::LaneView;
use crate::model::{CloseReason, CommitId, Event, Gate, Lane};
use crate::store::LaneRecord;
use crate::{Result, text};

const MAX_SUBJECT_LENGTH: usize = 72;

/// Returns the brief's first line and the plan's first paragraph. A follow-up gets the first line
/// of its first request. A change that `rebase` took out of its commit keeps that commit's message.
pub(super) fn build_commit_message(view: &LaneView) -> Result<String> {
    let lane = view.lane();
    let is_follow_up = view.work().is_some_and(|work| work.is_follow_up);
    let mut brief = String::new();
    let mut plan_text = String::new();
    if is_follow_up && let Some(request) = lane.list_requests(Gate::Review).next() {
        brief = request.content.to_string();
    } else if let Some(plan) = &lane.plan {
        brief = view.record.load_text(plan.brief.as_str())?;
        plan_text = view.decode_plan()?;
    }
    let subject = select_subject(&brief, &plan_text).unwrap_or_else(|| lane.name.to_string());
    let revision_message = format!("Revise \"{subject}\"\n");
    if let Some(commit) = find_rebased_commit(&view.record)
        && let Some(message) = view.repo.read_commit_message(&commit)?
        && message != revision_message
    {
        return Ok(message);
    }
    // The adopted commits have the intent as their messages already.
    if let Some(work) = view.work()
        && work.adoption.is_some()
        && view.scan.read_head()?.commit != work.base.commit
    {
        return Ok(revision_message);
    }
    Ok(match find_first_paragraph(&plan_text) {
        Some(body) if body.trim_end_matches('.') != subject => format!("{subject}\n\n{body}\n"),
        _ => format!("{subject}\n"),
    })
}

/// Returns the commit at which the lane last landed, if a rebase is what reopened it.
fn find_rebased_commit(record: &LaneRecord) -> Option<CommitId> {
    let events: Vec<_> = record.entries.iter().map(|entry| &entry.event).collect();
    let closed_index = events
        .iter()
        .rposition(|event| matches!(event, Event::Closed(_)))?;
    let rebase_offset = events[closed_index..]
        .iter()
        .position(|event| matches!(event, Event::Rebased { .. }))?;
    let earlier_events = events.into_iter().take(closed_index + rebase_offset);
    match Lane::replay(record.lane.name.clone(), earlier_events).close_reason? {
        CloseReason::Landed(commit) => Some(commit),
        CloseReason::Abandoned => None,
    }
}

/// Returns the title of `brief` or else of `plan` if it fits, or else the truncated title of
/// `brief`.
fn select_subject(brief: &str, plan: &str) -> Option<String> {
    let is_short = |title: &String| title.chars().count() <= MAX_SUBJECT_LENGTH;
    let prefix_length = MAX_SUBJECT_LENGTH - "...".len();
    find_title(brief)
        .filter(is_short)
        .or_else(|| find_title(plan).filter(is_short))
        .or_else(|| find_title(brief).map(|title| format!("{title:.prefix_length$}...")))
}

fn find_title(markdown: &str) -> Option<String> {
    markdown
        .lines()
        .map(|line| text::collapse_whitespace(line.trim_start_matches('#')))
        .find(|line| line.contains(char::is_alphanumeric))
        .map(|line| line.trim_end_matches('.').to_owned())
}

/// Returns the first paragraph of `plan` that has more than headings and a `READY:` line.
fn find_first_paragraph(plan: &str) -> Option<String> {
    let extract_prose = |paragraph: &str| {
        let mut lines = paragraph
            .lines()
            .filter(|line| !line.starts_with('#') && !line.starts_with("READY:"));
        text::strip_control_codes(lines.join("\n").trim())
    };
    plan.split("\n\n")
        .map(extract_prose)
        .find(|prose| !prose.is_empty())
}
