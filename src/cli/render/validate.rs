//! The result of `validate`, for a terminal.

use twogate::model::Provider;
use twogate::validate::{LocatedFindings, ReceiptSummary, Report, Stage};
use twogate::{Unquoted, text};

use super::layout::{BOLD, DIM, FAILURE, SUCCESS, WARNING, apply_style};

/// The width of the narrowest common terminal.
const WRAP_WIDTH: usize = 80;

pub fn render_report(report: &Report) -> String {
    let mut heading = vec![report.describe_change()];
    if !report.unquoted.is_empty() {
        let paths = Unquoted::format_list(&report.unquoted);
        heading.push(format!(
            "Listed for the reviewers to open, and not quoted: {paths}"
        ));
    }
    let mut paragraphs = vec![heading];
    paragraphs.extend(report.group_findings().iter().map(list_finding_lines));
    paragraphs.extend(report.stages.iter().map(list_stage_lines));
    for check in &report.skipped {
        let label = apply_style(WARNING.bold(), "skip");
        let name = apply_style(BOLD, &check.stage);
        paragraphs.push(vec![format!("{label}  {name} (check): {}", check.reason)]);
    }
    let usage = report.describe_usage();
    let mut footer: Vec<_> = usage.iter().map(|line| apply_style(DIM, line)).collect();
    let (label, stage_names) = report.describe_result();
    footer.push(format!("{} {stage_names}", apply_style(BOLD, label)));
    footer.extend(report.receipt.as_ref().map(render_receipt));
    paragraphs.push(footer);
    let page = paragraphs.join(&String::new()).join("\n");
    let lines: Vec<_> = page.split('\n').map(escape_workflow_command).collect();
    lines.join("\n")
}

/// In a GitHub Actions log, a line is a command if it starts with `::` or contains `##[`.
fn escape_workflow_command(line: &str) -> String {
    let line = line.replace("##[", "##\\[");
    if text::strip_control_codes(&line)
        .trim_start()
        .starts_with("::")
    {
        return line.replacen("::", "\\::", 1);
    }
    line
}

pub fn render_receipt(receipt: &ReceiptSummary) -> String {
    format!(
        "Wrote the receipt {:.12}. Push it with `{}`",
        receipt.change, receipt.push
    )
}

fn list_finding_lines(group: &LocatedFindings) -> Vec<String> {
    let (_, first_finding) = group[0];
    let mut location = apply_style(BOLD, first_finding.format_location());
    if !first_finding.location_exists {
        location.push_str(" (no such location)");
    }
    // The prefix keeps a reviewer's path from imitating a line of the result.
    let mut lines = vec![format!("at {location}")];
    for (provider, finding) in group {
        let style = if finding.blocking { FAILURE } else { WARNING };
        let severity = apply_style(style, finding.format_severity());
        lines.push(format!("  {provider}: {severity}"));
        lines.extend(text::wrap_lines(&finding.summary, "    ", WRAP_WIDTH));
    }
    lines
}

fn list_stage_lines(stage: &Stage) -> Vec<String> {
    let mut lines = vec![render_stage_heading(stage)];
    if stage.provider.is_some() {
        lines.extend(text::wrap_lines(&stage.detail, "  ", WRAP_WIDTH));
    } else {
        // A check's output is preformatted.
        lines.extend(stage.detail.lines().map(|line| format!("  {line}")));
    }
    lines.extend(stage.get_hint().map(|hint| format!("  hint: {hint}")));
    lines
}

fn render_stage_heading(stage: &Stage) -> String {
    let result = if stage.pass {
        apply_style(SUCCESS.bold(), "pass")
    } else {
        apply_style(FAILURE.bold(), "FAIL")
    };
    let heading = format!("{result}  {}", apply_style(BOLD, &stage.stage));
    let runner = stage.provider.map_or("check", Provider::name);
    if runner == stage.stage {
        heading
    } else {
        format!("{heading} ({runner})")
    }
}
