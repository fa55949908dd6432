//! Setup and diagnostic commands, against the stubs.

mod doctor;
mod init;
mod shells;
mod user_settings;

use serde_json::Value;

/// Returns the entry for `check` in the `doctor --json` output `report`, as "health: detail".
pub fn format_diagnostic(report: &Value, check: &str) -> String {
    let diagnostics = report["findings"].as_array().unwrap();
    let diagnostic = diagnostics
        .iter()
        .find(|diagnostic| diagnostic["check"] == check);
    let diagnostic = diagnostic.unwrap_or_else(|| panic!("no {check} in {report:#}"));
    format!(
        "{}: {}",
        diagnostic["health"].as_str().unwrap(),
        diagnostic["detail"].as_str().unwrap()
    )
}
