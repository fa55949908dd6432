//! Renders a report as Markdown. All text that twogate did not write is in a code span or block.

use crate::sys::markdown::{format_code_block, format_code_span};
use crate::text;
use crate::validate::{LocatedFindings, Report, Stage};

/// GitHub rejects a comment of more than 65,536 characters.
const MAX_BYTES: usize = 65_000;
const TRUNCATION_NOTE: &str = "The rest is too long for a comment. `--format json` has all of it.";
/// A code block does not wrap its lines.
const WRAP_WIDTH: usize = 100;

pub(super) fn render_report(report: &Report) -> String {
    let (label, stage_names) = report.describe_result();
    let mut blocks = vec![
        format!("## twogate {label} {}", format_code_span(&stage_names)),
        format_code_span(&report.describe_change()),
    ];
    let mut add_section = |title: &str, section_blocks: Vec<String>| {
        if !section_blocks.is_empty() {
            blocks.push(format!("### {title}"));
            blocks.extend(section_blocks);
        }
    };
    add_section("Notices", format_list(&report.list_notices()));
    let groups = report.group_findings();
    add_section("Findings", groups.iter().flat_map(format_group).collect());
    add_section("Stages", report.stages.iter().map(format_stage).collect());
    add_section("Usage", format_list(&report.describe_usage()));

    let mut document = String::new();
    for block in blocks {
        if document.len() + block.len() > MAX_BYTES {
            document.push_str(TRUNCATION_NOTE);
            break;
        }
        document.extend([&block, "\n\n"]);
    }
    format!("{}\n", document.trim_end())
}

fn format_group(group: &LocatedFindings) -> Vec<String> {
    let (_, first_finding) = group[0];
    let mut heading = format!(
        "#### {}",
        format_code_span(&first_finding.format_location())
    );
    if !first_finding.location_exists {
        heading.push_str(" (no such location)");
    }
    let mut blocks = vec![heading];
    for (provider, finding) in group {
        let severity = format_code_span(&finding.format_severity());
        let summary = format_prose(&finding.summary);
        blocks.push(format!("**{provider}** {severity}\n\n{summary}"));
    }
    blocks
}

fn format_stage(stage: &Stage) -> String {
    let result = if stage.pass { "pass" } else { "FAIL" };
    let runner = stage.provider.map_or("check", |provider| provider.name());
    let heading = format!("**{result}** {} ({runner})", format_code_span(&stage.stage));
    let detail = stage.format_detail();
    match stage.provider {
        _ if detail.trim().is_empty() => heading,
        Some(_) => format!("{heading}\n\n{}", format_prose(&detail)),
        None => format!("{heading}\n\n{}", format_code_block("text", &detail)),
    }
}

fn format_prose(prose: &str) -> String {
    format_code_block("text", &text::wrap_lines(prose, "", WRAP_WIDTH).join("\n"))
}

/// Returns one block that lists `items`, or no block if there are none.
fn format_list(items: &[String]) -> Vec<String> {
    let lines = items.iter().map(|it| format!("- {}", format_code_span(it)));
    Vec::from_iter(lines.reduce(|list, line| format!("{list}\n{line}")))
}
