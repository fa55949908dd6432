//! Renders a report as SARIF 2.1.0. Each category of finding is a rule.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::format_message;
use crate::model::{Provider, RepoPath};
use crate::sys::markdown::format_code_block;
use crate::validate::{Finding, Report};

const SCHEMA_URI: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ENCODED_PATH_BYTES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub(super) fn render_report(report: &Report) -> String {
    let categories = report.list_findings().map(|(_, it)| get_category(it));
    let rules = categories.unique().map(|category| {
        let description = format!("A reviewer's finding of the category {category}");
        json!({"id": category, "shortDescription": {"text": description}})
    });
    let results = report
        .list_findings()
        .map(|(provider, finding)| build_result(provider, finding));
    let log = json!({
        "$schema": SCHEMA_URI,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "twogate",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect_vec(),
            }},
            "invocations": [build_invocation(report)],
            "results": results.collect_vec(),
            "properties": {"pass": report.pass, "base": report.base, "target": report.target},
        }],
    });
    format!("{log:#}\n")
}

/// A failed stage has no location, so it is a notification and not a result.
fn build_invocation(report: &Report) -> Value {
    let mut notifications = Vec::new();
    for stage in report.stages.iter().filter(|stage| !stage.pass) {
        let text = format!("{} failed: {}", stage.stage, stage.format_detail());
        notifications.push(json!({"level": "error", "message": build_message(&text)}));
    }
    for notice in report.list_notices() {
        notifications.push(json!({"level": "warning", "message": build_message(&notice)}));
    }
    let is_complete = report.stages.iter().all(|it| it.get_hint().is_none());
    json!({"executionSuccessful": is_complete, "toolExecutionNotifications": notifications})
}

fn build_result(provider: Provider, finding: &Finding) -> Value {
    let path = RepoPath::from(finding.file.clone());
    // GitHub rejects a whole log if one result has no location, so that is the root at worst.
    let mut location = json!({"artifactLocation": {"uri": "."}});
    if finding.location_exists {
        let uri = percent_encode(path.as_bytes(), ENCODED_PATH_BYTES).to_string();
        location["artifactLocation"]["uri"] = uri.into();
        if finding.line > 0 {
            location["region"] = json!({"startLine": finding.line});
        }
    }
    let message = format_message(finding);
    json!({
        "ruleId": get_category(finding),
        "level": if finding.blocking { "error" } else { "warning" },
        "message": build_message(&format!("{provider}, {}: {message}", finding.severity)),
        "locations": [{"physicalLocation": location}],
        "properties": {
            "provider": provider,
            "severity": finding.severity,
            "locationExists": finding.location_exists,
        },
    })
}

fn get_category(finding: &Finding) -> &str {
    finding.severity.rsplit(' ').next().unwrap_or_default()
}

/// In a SARIF message, `{0}` is a placeholder. In its plain text form, `[text](target)` is a link.
fn build_message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}");
    let plain_text = text
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({"text": plain_text, "markdown": format_code_block("text", &text)})
}
