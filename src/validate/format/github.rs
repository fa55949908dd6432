//! Renders a report as GitHub Actions workflow commands.
//!
//! The runner searches each line that is not a command for the legacy `##[command]` syntax. So
//! every line here is one command, and all text is in its escaped arguments.

use itertools::Itertools;

use super::format_message;
use crate::model::{Provider, RepoPath};
use crate::validate::{Finding, Report};

pub(super) fn render_report(report: &Report) -> String {
    let mut lines = Vec::new();
    // GitHub displays only the first annotations of a step, so blocking findings precede the rest.
    for (provider, finding) in report.group_findings().concat() {
        lines.push(format_finding(provider, finding));
    }
    for stage in report.stages.iter().filter(|stage| !stage.pass) {
        let title = format!("{} failed", stage.stage);
        let detail = stage.format_detail();
        lines.push(format_command("error", &[("title", title)], &detail));
    }
    let title = [("title", "twogate".to_owned())];
    let (label, stage_names) = report.describe_result();
    let mut summary = vec![format!("{label} {stage_names}"), report.describe_change()];
    summary.extend(report.list_notices());
    summary.extend(report.describe_usage());
    lines.push(format_command("notice", &title, &summary.join("\n")));
    lines.join("\n") + "\n"
}

fn format_finding(provider: Provider, finding: &Finding) -> String {
    let mut properties = Vec::new();
    if finding.location_exists {
        let path = RepoPath::from(finding.file.clone());
        properties.push(("file", String::from_utf8_lossy(path.as_bytes()).into()));
        if finding.line > 0 {
            properties.push(("line", finding.line.to_string()));
        }
    }
    properties.push(("title", format!("{provider}: {}", finding.severity)));
    let level = if finding.blocking { "error" } else { "warning" };
    format_command(level, &properties, &format_message(finding))
}

fn format_command(name: &str, properties: &[(&str, String)], message: &str) -> String {
    let format_property = |(key, value): &(&str, String)| {
        let value = escape_data(value).replace(':', "%3A").replace(',', "%2C");
        format!("{key}={value}")
    };
    let properties = properties.iter().map(format_property).join(",");
    format!("::{name} {properties}::{}", escape_data(message))
}

fn escape_data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}
