//! Renders a report as Markdown. All untrusted text is in a code span or block.

use super::{GateSummary, LaneReport, format_finding_status};
use crate::model::Finding;
use crate::report::format::{USAGE_COLUMNS, format_usage_row};
use crate::report::timeline::TimelineEntry;
use crate::sys::markdown::{format_code_block, format_code_span};

/// GitHub rejects a pull request description of more than 65,536 characters.
const MAX_BYTES: usize = 65_000;
/// An upper bound for the headings and omission notes of all sections.
const MAX_HEADING_BYTES: usize = 1000;
const OMISSION_NOTE: &str = "omitted for length; see `twogate report --html`";
const MAX_FILE_COUNT: usize = 100;

impl LaneReport {
    /// Renders a pull request description. To meet the size limit, it omits the diff and
    /// shortens the longest sections.
    pub fn render_markdown(&self) -> String {
        let lane_name = format_code_span(self.lane.as_str());
        let mut summary = Vec::from_iter(self.summarize_gates().map(format_gate));
        summary.extend(
            self.format_authors()
                .map(|authors| format!("- **Written** by {authors}")),
        );
        if let Some(cause) = &self.stop_cause {
            summary.push(format!("- **Stopped**: {}", format_code_span(cause)));
        }
        let mut blocks = vec![
            format!("## Lane {lane_name}: {}", self.state.to_string()),
            summary.join("\n"),
        ];
        let findings = self.findings.iter().map(format_finding);
        let checks = self.checks.iter().map(|check| {
            let name = format_code_span(&check.name);
            format!("- {name} {}", check.format_outcome())
        });
        let timeline = self.timeline.iter().map(format_timeline_entry);
        let nits = self
            .nits
            .iter()
            .map(|nit| format!("- {}", format_code_span(nit)));
        let last_message = self
            .last_message
            .iter()
            .map(|message| format_code_block("text", message));
        let diff_title = format!("Diff: {}", self.format_diffstat());
        let mut sections: Vec<(&str, Vec<String>)> = vec![
            ("Findings", findings.map(|lines| lines.join("\n")).collect()),
            ("Nits", nits.collect()),
            ("The writer's last message", last_message.collect()),
            ("Checks", checks.collect()),
            ("Timeline (UTC)", timeline.collect()),
            ("Usage", self.format_usage_table()),
            (&diff_title, self.format_file_list()),
        ];
        sections.retain(|(_, items)| !items.is_empty());

        let plan_size = self
            .plan
            .iter()
            .map(|plan| format_plan(plan, usize::MAX).len());
        let section_sizes = sections.iter().map(|(_, items)| count_bytes(items));
        let sizes: Vec<_> = plan_size.chain(section_sizes).collect();
        // A short diff takes precedence over the end of a long section.
        let reserved_bytes = blocks.concat().len()
            + MAX_HEADING_BYTES
            + self.format_collapsed_diff(MAX_BYTES / 4).len();
        let max_size = compute_size_limit(sizes, MAX_BYTES.saturating_sub(reserved_bytes));
        if let Some(plan) = &self.plan {
            let title = self.get_plan_title();
            blocks.push(format!("### {title}\n\n{}", format_plan(plan, max_size)));
        }
        for (title, items) in sections {
            blocks.push(format!("### {title}\n\n{}", join_items(items, max_size)));
        }
        let body = blocks.join("\n\n");
        let diff = self.format_collapsed_diff(MAX_BYTES.saturating_sub(body.len()));
        format!("{body}\n\n{diff}\n")
    }

    fn format_usage_table(&self) -> Vec<String> {
        if self.usage.is_empty() {
            return Vec::new();
        }
        let mut rows = vec![
            format!("| {} |", USAGE_COLUMNS.join(" | ")),
            "| --- | --- | --: | --: | --: | --: | --: | --: |".to_owned(),
        ];
        for summary in &self.usage {
            rows.push(format!("| {} |", format_usage_row(summary).join(" | ")));
        }
        rows
    }

    fn format_file_list(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for file in self.list_edited_files() {
            let paths = format_code_span(&file.format_paths());
            lines.push(format!("- {paths} {}", file.format_diffstat()));
        }
        lines.extend(
            self.rename_lines
                .iter()
                .map(|line| format!("- {}", format_code_span(line))),
        );
        if lines.len() > MAX_FILE_COUNT {
            let remaining_count = lines.drain(MAX_FILE_COUNT..).count();
            lines.push(format!("- and {remaining_count} more"));
        }
        lines
    }

    fn format_collapsed_diff(&self, remaining_bytes: usize) -> String {
        let Some(diff) = &self.diff else {
            return self.no_diff_reason.unwrap_or_default().to_owned();
        };
        let legend = self
            .get_escape_legend()
            .map_or_default(|legend| format!("{legend}\n\n"));
        let diff = format_code_block("diff", diff);
        let details =
            format!("<details><summary>Show the diff</summary>\n\n{legend}{diff}\n\n</details>");
        if details.len() > remaining_bytes {
            return "The diff is too long for a pull request's description.".to_owned();
        }
        details
    }
}

/// Returns the largest size for each section at which all of `sizes` fit in `available_bytes`.
fn compute_size_limit(mut sizes: Vec<usize>, mut available_bytes: usize) -> usize {
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let equal_share = available_bytes / (sizes.len() - index);
        if size > equal_share {
            return equal_share;
        }
        available_bytes -= size;
    }
    usize::MAX
}

fn count_bytes(items: &[String]) -> usize {
    items.iter().map(|item| item.len() + 1).sum()
}

/// Joins those of `items` that fit in `max_bytes`, and counts the others.
fn join_items(mut items: Vec<String>, mut max_bytes: usize) -> String {
    let total_count = items.len();
    items.retain(|item| {
        let fits = item.len() < max_bytes;
        if fits {
            max_bytes -= item.len() + 1;
        }
        fits
    });
    if items.len() < total_count {
        items.push(format!("- {} {OMISSION_NOTE}", total_count - items.len()));
    }
    items.join("\n")
}

/// Returns a code block of about `max_bytes` at most, with the start of `plan`.
fn format_plan(plan: &str, max_bytes: usize) -> String {
    let mut length = plan.floor_char_boundary(max_bytes);
    let mut block = format_code_block("markdown", &plan[..length]);
    // The fences and escapes add an amount that depends on the text.
    while block.len() > max_bytes && length > 0 {
        length = plan.floor_char_boundary(length * 19 / 20);
        block = format_code_block("markdown", &plan[..length]);
    }
    if length < plan.len() {
        block = format!("{block}\n\nThe rest is {OMISSION_NOTE}.");
    }
    block
}

fn format_gate(gate: GateSummary) -> String {
    let mut line = match gate.reviewers {
        Some(reviewers) => {
            let reviewers = format_code_span(&reviewers);
            format!("- **{}** approved by {reviewers}", gate.title)
        }
        None => format!("- **{}** not approved", gate.title),
    };
    if gate.approval_transferred {
        line.push_str(", on an earlier base");
    }
    line
}

fn format_timeline_entry(entry: &TimelineEntry) -> String {
    let time = entry.timestamp.strftime("%F %R");
    let mut line = format!("- {time} {}", entry.description);
    if let Some(actor) = &entry.actor {
        line.extend([" ", &format_code_span(actor)]);
    }
    if let Some(detail) = &entry.detail {
        line.extend([": ", &format_code_span(detail)]);
    }
    line
}

fn format_finding(finding: &Finding) -> Vec<String> {
    let status = format_finding_status(&finding.status);
    let closed_by = status
        .reviewers
        .map_or_default(|reviewers| format!(" by {}", format_code_span(&reviewers)));
    let raised_by = format_code_span(&finding.reviewer.to_string());
    let subject = finding.gate.subject_name();
    let mut lines = vec![format!(
        "- **{} {}**{closed_by}. Raised on the {subject} by {raised_by}.",
        finding.id, status.label
    )];
    for (label, value) in [
        ("Location", finding.issue.location.as_str()),
        ("Issue", &finding.issue.description),
        ("Fix", &finding.issue.fix),
        ("Waiver reason", status.waiver_reason.unwrap_or_default()),
    ] {
        let value = value.trim();
        if value.contains('\n') {
            lines.push(format!("  - {label}:"));
            let block = format_code_block("text", value);
            lines.extend(block.lines().map(|line| format!("    {line}")));
        } else if !value.is_empty() {
            lines.push(format!("  - {label}: {}", format_code_span(value)));
        }
    }
    lines
}
