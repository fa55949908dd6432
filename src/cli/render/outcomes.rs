//! The table of lanes' outcomes, which `status` and `queue` print.

use anstyle::Style;
use indicatif::HumanCount;
use itertools::Itertools;
use twogate::lane::Status;
use twogate::model::{LaneName, LaneState, StopKind, Usage};
use twogate::{report, text};

use super::layout::{BOLD, DIM, FAILURE, SUCCESS, WARNING, apply_style};

/// Only a command, a long word or a long lane name exceeds this width, so that it can be copied.
const MAX_WIDTH: usize = 60;
const HEADINGS: [&str; 4] = ["Outcome", "Rounds", "Tokens", "Time"];
const COLUMN_GAP: &str = "  ";
/// The indentation of a detail's text. Its label is to the left.
const DETAIL_INDENT: &str = "          ";
/// The most lines of one untrusted text. `twogate status LANE` prints all of it.
const MAX_TEXT_LINES: usize = 4;
const MAX_NIT_COUNT: usize = 3;
/// The most findings that are described. The others are listed by id.
const MAX_FINDING_COUNT: usize = 3;
const MAX_FINDING_LINES: usize = 2;

/// One lane, or one brief that has no lane yet.
pub struct OutcomeRow<'a> {
    pub name: &'a LaneName,
    /// One word, such as `landed`.
    pub outcome: String,
    pub style: Style,
    /// Why it is not finished.
    pub reason: Option<String>,
    /// What to do before `next_command`.
    pub hint: Option<String>,
    pub next_command: Option<String>,
    /// Provides the rounds, the usage, the nits and the writer's last message.
    pub status: Option<&'a Status>,
}

impl<'a> OutcomeRow<'a> {
    pub fn from_status(status: &'a Status) -> Self {
        let mut row = Self {
            name: &status.name,
            outcome: status.state.to_string(),
            style: WARNING,
            reason: None,
            hint: None,
            next_command: status.next.clone(),
            status: Some(status),
        };
        if let Some(stop) = &status.stop {
            "stopped".clone_into(&mut row.outcome);
            row.style = FAILURE;
            row.reason = Some(stop.cause.clone());
            match &stop.next {
                Some(command) => row.next_command = Some(command.clone()),
                None if stop.kind == StopKind::NeedsUser => {
                    row.reason = Some(format!("{}: {}", stop.cause, status.detail));
                }
                None => {}
            }
            // The hint for a limit only repeats the command.
            if stop.kind != StopKind::Limit || stop.next.is_none() {
                row.hint.clone_from(&stop.hint);
            }
        } else if status.is_unmerged {
            "unmerged".clone_into(&mut row.outcome);
        } else if matches!(status.state, LaneState::Released | LaneState::Landed) {
            row.style = SUCCESS;
        } else {
            row.reason = Some(status.detail.clone());
        }
        row
    }

    /// Returns the cells under [`HEADINGS`].
    fn format_cells(&self) -> [String; 4] {
        let Some(status) = self.status else {
            return [self.outcome.as_str(), "-", "-", "-"].map(str::to_owned);
        };
        let usage: Option<Usage> = status.usage.iter().map(|summary| summary.tokens).sum();
        let tokens = match usage {
            Some(usage) => HumanCount(usage.input.saturating_add(usage.output)).to_string(),
            None => "unknown".to_owned(),
        };
        let durations = status.usage.iter().map(|summary| summary.duration_ms);
        [
            self.outcome.clone(),
            status.round_count.to_string(),
            tokens,
            report::format_duration(durations.fold(0, u64::saturating_add)),
        ]
    }

    fn render_details(&self) -> String {
        let mut output = render_detail("why", self.reason.as_deref(), MAX_TEXT_LINES * 2);
        output += &render_detail("hint", self.hint.as_deref(), usize::MAX);
        if let Some(status) = self.status {
            let mut findings = status.findings.iter();
            for finding in findings.by_ref().take(MAX_FINDING_COUNT) {
                let summary = format!("{}: {}", finding.id, finding.issue.description);
                output += &render_detail("open", Some(&summary), MAX_FINDING_LINES);
            }
            let other_ids = findings.map(|finding| finding.id).join(", ");
            output += &render_detail("open", Some(&other_ids), MAX_TEXT_LINES);
            for nit in status.nits.iter().take(MAX_NIT_COUNT) {
                output += &render_detail("nit", Some(nit), MAX_TEXT_LINES);
            }
            if status.nits.len() > MAX_NIT_COUNT {
                let omitted_count = status.nits.len() - MAX_NIT_COUNT;
                let note = format!("{omitted_count} more in `twogate status {}`", self.name);
                output += &render_detail("nits", Some(&note), MAX_TEXT_LINES);
            }
            output += &render_detail("writer", status.last_message.as_deref(), MAX_TEXT_LINES);
        }
        if let Some(command) = &self.next_command {
            output.extend(["  next:   ", &text::strip_control_codes(command), "\n"]);
        }
        output
    }
}

/// Whether a run has nothing more to do on the lane, and the user has.
pub fn has_outcome(status: &Status) -> bool {
    status.stop.is_some() || status.is_unmerged || status.state == LaneState::Released
}

/// Renders a line for each of `rows`, with its details below it.
pub fn render_outcome_table(rows: &[OutcomeRow]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let cell_rows: Vec<_> = rows.iter().map(OutcomeRow::format_cells).collect();
    let widths: [usize; 4] = std::array::from_fn(|column| {
        let lengths = cell_rows.iter().map(|cells| cells[column].len());
        lengths.fold(HEADINGS[column].len(), usize::max)
    });
    let cells_width = widths.iter().sum::<usize>() + widths.len() * COLUMN_GAP.len();
    let name_width = rows
        .iter()
        .map(|row| row.name.as_str().len())
        .filter(|length| length + cells_width <= MAX_WIDTH)
        .fold("Lane".len(), usize::max);
    let render_line = |name: &str, cells: &[String; 4], name_style, outcome_style| {
        let padding = match name_width.checked_sub(name.len()) {
            Some(length) => " ".repeat(length),
            None => format!("\n{:name_width$}", ""),
        };
        let outcome = apply_style(outcome_style, format!("{:1$}", cells[0], widths[0]));
        let numbers = (1..cells.len())
            .map(|column| format!("{:>1$}", cells[column], widths[column]))
            .join(COLUMN_GAP);
        let name = apply_style(name_style, name);
        format!("{name}{padding}{COLUMN_GAP}{outcome}{COLUMN_GAP}{numbers}")
    };
    let plain = Style::new();
    let heading = render_line("Lane", &HEADINGS.map(str::to_owned), plain, plain);
    let mut output = apply_style(DIM, heading) + "\n";
    for (row, cells) in rows.iter().zip(&cell_rows) {
        output += &render_line(row.name.as_str(), cells, BOLD, row.style);
        output.extend(["\n", &row.render_details()]);
    }
    output
}

/// Wraps untrusted `content` to the right of `label`, so that none of it can resemble a row or a
/// label. Returns an empty string if there is no content.
fn render_detail(label: &str, content: Option<&str>, max_lines: usize) -> String {
    const ELLIPSIS: &str = " ...";
    let content = text::collapse_whitespace(content.unwrap_or_default());
    let mut lines = text::wrap_lines(&content, DETAIL_INDENT, MAX_WIDTH - ELLIPSIS.len());
    let Some(first_line) = lines.first_mut() else {
        return String::new();
    };
    let prefix = format!("  {label}:");
    first_line.replace_range(..prefix.len(), &prefix);
    let suffix = if lines.len() > max_lines {
        ELLIPSIS
    } else {
        ""
    };
    lines.truncate(max_lines);
    format!("{}{suffix}\n", lines.join("\n"))
}
