//! The state and the usage of lanes.

use itertools::Itertools;
use twogate::lane::{Status, StatusList, UsageSummary};
use twogate::model::LaneState;
use twogate::{report, text};

use super::layout::{
    BOLD, DIM, FAILURE, SUCCESS, WARNING, apply_style, indent_untrusted, render_bullets,
    render_section,
};
use super::outcomes::{OutcomeRow, has_outcome, render_outcome_table};

/// The usage table starts with this many left-aligned text columns. The others are numeric.
const TEXT_COLUMN_COUNT: usize = 2;

/// Renders a lane's state and its next command.
pub fn render_status_line(status: &Status) -> String {
    let style = match status.state {
        LaneState::Approved | LaneState::Released | LaneState::Landed => SUCCESS,
        LaneState::Rejected | LaneState::Failed | LaneState::Interrupted | LaneState::Blocked => {
            FAILURE
        }
        _ => WARNING,
    };
    let state = serde_json::to_value(status.state).expect("a state serializes as a string");
    let state = apply_style(style, state.as_str().unwrap_or_default());
    let name = apply_style(BOLD, &status.name);
    let detail = text::collapse_whitespace(&status.detail);
    let next_command = status
        .next
        .as_ref()
        .map_or_default(|command| format!("  next: {}\n", text::strip_control_codes(command)));
    format!("{name}  {state}: {detail}\n{next_command}")
}

/// Renders the reviewers' nits and the writer's last message in full.
pub fn render_remarks(status: &Status) -> String {
    let message = indent_untrusted("    ", status.last_message.as_deref().unwrap_or_default());
    render_section("Nits", &render_bullets(&status.nits))
        + &render_section("The writer's last message", &message)
}

/// Renders the lanes that are in progress, and then a table of those that have an outcome.
pub fn render_status_list(list: &StatusList) -> String {
    let has_multiple_worktrees = !list.lanes.iter().map(|status| &status.worktree).all_equal();
    let mut output = String::new();
    let mut rows = Vec::new();
    for status in &list.lanes {
        if has_outcome(status) {
            rows.push(OutcomeRow::from_status(status));
            continue;
        }
        let mut details = Vec::new();
        if let Some(actor) = status.waiting_on {
            details.push(format!("waits on: {actor}"));
        }
        if !status.findings.is_empty() && status.next.is_some() {
            let finding_ids = status.findings.iter().map(|finding| finding.id).join(", ");
            details.push(format!("open: {finding_ids}"));
        }
        if has_multiple_worktrees {
            details.push(format!("worktree: {}", status.worktree.display()));
        }
        output += &render_status_line(status);
        output += &indent_untrusted("  ", &details.join("; "));
    }
    if !output.is_empty() && !rows.is_empty() {
        output.push('\n');
    }
    output += &render_outcome_table(&rows);
    if list.lanes.is_empty() && list.broken_lanes.is_empty() {
        output += "No lane is open. Start one with `twogate plan LANE BRIEF`.\n";
    }
    if list.closed_count > 0 {
        let note = format!(
            "{} closed; `twogate status --all` lists them",
            list.closed_count
        );
        output += &apply_style(DIM, note);
    }
    output
}

pub fn render_usage_table(summaries: &[UsageSummary]) -> String {
    if summaries.is_empty() {
        return String::new();
    }
    let mut rows = vec![report::USAGE_COLUMNS.map(str::to_owned)];
    rows.extend(summaries.iter().map(report::format_usage_row));
    let pad_cell = |column: usize, cell: &str| {
        let width = rows
            .iter()
            .map(|row| row[column].len())
            .max()
            .unwrap_or_default();
        if column < TEXT_COLUMN_COUNT {
            format!("{cell:width$}")
        } else {
            format!("{cell:>width$}")
        }
    };
    let table = rows
        .iter()
        .map(|row| {
            row.iter()
                .enumerate()
                .map(|(column, cell)| pad_cell(column, cell))
                .join("  ")
        })
        .join("\n");
    format!("\n{table}\n")
}

pub fn render_receipt_hint(push_command: &str) -> String {
    format!("  `git push` does not send the receipt; this does: {push_command}\n")
}
