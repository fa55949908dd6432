//! Findings and review decisions.

use twogate::model::{Decision, Finding, Issue};
use twogate::text;

use super::layout::{FAILURE, SUCCESS, apply_style, indent_untrusted, render_section};

pub fn render_decision(decision: Decision) -> String {
    match decision {
        Decision::Approve => apply_style(SUCCESS.bold(), "approve"),
        Decision::Revise => apply_style(FAILURE.bold(), "revise"),
    }
}

pub fn render_issue(heading: &str, issue: &Issue) -> String {
    let location = if issue.location.is_empty() {
        String::new()
    } else {
        format!(" at {}", text::collapse_whitespace(&issue.location))
    };
    let mut output = format!("  {heading}{location}\n");
    output += &indent_untrusted("    ", &issue.description);
    if !issue.fix.is_empty() {
        output += &indent_untrusted("    ", &format!("Fix: {}", issue.fix));
    }
    output
}

pub fn render_open_findings(findings: &[Finding]) -> String {
    let body: String = findings.iter().map(render_finding).collect();
    render_section("Open findings", &body)
}

fn render_finding(finding: &Finding) -> String {
    let id = apply_style(FAILURE, finding.id);
    let reviewer = text::collapse_whitespace(&finding.reviewer.to_string());
    render_issue(&format!("{id} from {reviewer}"), &finding.issue)
}
