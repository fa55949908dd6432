//! The summary that `queue` prints when it ends.

use indicatif::HumanCount;
use itertools::Itertools;
use twogate::lane::{BriefOutcome, BriefResult, QueueResult};
use twogate::model::{FailureKind, StopReason};
use twogate::{report, text};

use super::layout::{FAILURE, SUCCESS, WARNING, apply_style, format_count};
use super::outcomes::{OutcomeRow, render_outcome_table};
use super::status::render_receipt_hint;

pub fn render_queue_result(result: &QueueResult) -> String {
    let rows: Vec<_> = result.briefs.iter().map(build_row).collect();
    let brief_count = result.briefs.len();
    let landed_count = result
        .briefs
        .iter()
        .filter(|brief| brief.has_landed())
        .count();
    let is_complete = landed_count == brief_count;
    let branch = text::strip_control_codes(&result.branch);
    let summary = apply_style(
        if is_complete { SUCCESS } else { FAILURE }.bold(),
        format!(
            "{landed_count} of {} landed on {branch}",
            format_count(brief_count, "brief")
        ),
    );
    let has_unknown_usage = rows
        .iter()
        .filter_map(|row| row.status)
        .flat_map(|status| &status.usage)
        .any(|usage| usage.tokens.is_none());
    let qualifier = if has_unknown_usage { "at least " } else { "" };
    let mut output = format!(
        "{}\n{summary} ({}, {qualifier}{} tokens)\n",
        render_outcome_table(&rows),
        report::format_duration(result.duration_ms),
        HumanCount(result.token_count)
    );
    if !is_complete {
        output.extend(["  to go on: ", &format_resume_hint(result), "\n"]);
    }
    if let Some(command) = &result.merge {
        output.extend(["  to merge: ", &text::strip_control_codes(command), "\n"]);
    }
    output
        + &result
            .push_receipts
            .as_deref()
            .map_or_default(render_receipt_hint)
}

fn build_row(brief: &BriefResult) -> OutcomeRow<'_> {
    let mut row = OutcomeRow {
        name: &brief.name,
        outcome: <&str>::from(&brief.outcome).to_owned(),
        style: FAILURE,
        reason: None,
        hint: None,
        next_command: None,
        status: brief.status.as_ref(),
    };
    match &brief.outcome {
        BriefOutcome::Landed { .. } => row.style = SUCCESS,
        // The line below the table says how to continue all of these lanes.
        BriefOutcome::Stopped {
            reason: reason @ (StopReason::QueueTime(_) | StopReason::QueueTokens(_)),
        } => row.reason = Some(reason.to_string()),
        // `twogate run` would repeat the check on the same commit.
        BriefOutcome::Stopped {
            reason: reason @ StopReason::BaselineCheckFailed(_),
        } => {
            row.reason = Some(reason.to_string());
            row.hint = Some(format!(
                "commit a fix, and merge it into the queue's branch; if fixing it is the task, \
                 `twogate impl {}`",
                brief.name
            ));
        }
        BriefOutcome::Stopped { reason } => match &brief.status {
            Some(status) if status.stop.is_some() => return OutcomeRow::from_status(status),
            _ => {
                row.reason = Some(reason.to_string());
                row.next_command = Some(format!("twogate status {}", brief.name));
            }
        },
        BriefOutcome::Failed { cause, hint, .. } => {
            row.reason = Some(cause.clone());
            row.hint.clone_from(hint);
            let stop = brief
                .status
                .as_ref()
                .and_then(|status| status.stop.as_ref());
            row.next_command = stop.and_then(|stop| stop.next.clone());
        }
        BriefOutcome::Cancelled => row.style = WARNING,
        BriefOutcome::Blocked { dependencies } => {
            row.style = WARNING;
            row.reason = Some(format!(
                "it starts after {}, which did not land",
                dependencies.iter().join(", ")
            ));
        }
    }
    row
}

fn format_resume_hint(result: &QueueResult) -> String {
    // The calls that were running at the limit may have exceeded twice its value.
    let double = |limit: u64, used: u64| limit.max(used).saturating_mul(2);
    let format_flag = |brief: &BriefResult| match &brief.outcome {
        BriefOutcome::Stopped {
            reason: StopReason::QueueTime(limit),
        } => Some(format!(
            "--max-time {}",
            double(*limit, result.duration_ms / 1000)
        )),
        BriefOutcome::Stopped {
            reason: StopReason::QueueTokens(limit) | StopReason::UnknownUsage(limit),
        } => Some(format!(
            "--max-tokens {}",
            double(*limit, result.token_count)
        )),
        _ => None,
    };
    let flags = result
        .briefs
        .iter()
        .filter_map(format_flag)
        .unique()
        .join(" ");
    let has_reset_time = result.briefs.iter().any(|brief| match &brief.outcome {
        BriefOutcome::Failed { failures, .. } => failures
            .iter()
            .any(|failure| matches!(failure.kind, FailureKind::RateLimited { resets: Some(_) })),
        _ => false,
    });
    if !flags.is_empty() {
        format!("run the queue again with `{flags}`")
    } else if has_reset_time {
        "run the queue again after the usage limit lifts, or with `--wait-for-quota`".to_owned()
    } else {
        "resolve each cause above, then run the queue again".to_owned()
    }
}
