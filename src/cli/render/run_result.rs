//! The summary that `run` and `wave` print when they finish or stop.

use twogate::lane::RunResult;
use twogate::text;

use super::findings::render_open_findings;
use super::layout::{FAILURE, apply_style};
use super::status::{render_receipt_hint, render_remarks, render_status_line, render_usage_table};

pub fn render_run_result(result: &RunResult) -> String {
    let status = &result.status;
    let status_line = render_status_line(status);
    let remarks = render_remarks(status);
    let usage_table = render_usage_table(&status.usage);
    let Some(stop_reason) = &result.stop_reason else {
        let receipt_hint = result
            .push_receipts
            .as_deref()
            .map_or_default(render_receipt_hint);
        return format!("{status_line}{receipt_hint}{remarks}{usage_table}");
    };
    let label = apply_style(FAILURE.bold(), "Stopped, unapproved:");
    let reason = text::collapse_whitespace(&stop_reason.to_string());
    let hint = stop_reason.format_hint(&status.name, status.round_count);
    let findings = render_open_findings(&status.findings);
    format!("{label} {reason}\n  to go on: {hint}\n{status_line}{findings}{remarks}{usage_table}")
}
