//! The report that `doctor` and `init --skills` print.

use twogate::config::EffectiveSetting;
use twogate::setup::{DiagnosticStatus, DoctorReport};

use super::layout::{FAILURE, SUCCESS, WARNING};

const STATUS_WIDTH: usize = 7;
const VALUE_WIDTH: usize = 18;

pub fn render_doctor_report(report: &DoctorReport) -> String {
    let name_width = report
        .diagnostics
        .iter()
        .map(|entry| entry.name.len())
        .max()
        .unwrap_or(0);
    let continuation = format!("\n{:STATUS_WIDTH$}  {:name_width$}  ", "", "");
    let mut lines = render_settings(&report.settings);
    for entry in &report.diagnostics {
        let diagnostic = &entry.diagnostic;
        let (label, style) = match diagnostic.status {
            DiagnosticStatus::Ok => ("ok", SUCCESS.bold()),
            DiagnosticStatus::Warning => ("warning", WARNING.bold()),
            DiagnosticStatus::Unknown => ("unknown", WARNING.bold()),
            DiagnosticStatus::Failed => ("failed", FAILURE.bold()),
        };
        let name = &entry.name;
        let hint = diagnostic
            .hint
            .as_ref()
            .map_or_default(|hint| format!("\nhint: {hint}"));
        let message = format!("{}{hint}", diagnostic.detail).replace('\n', &continuation);
        lines.push(format!(
            "{style}{label:STATUS_WIDTH$}{style:#}  {name:name_width$}  {message}"
        ));
    }
    let summary = if report.is_healthy {
        "Ready"
    } else {
        "Not ready"
    };
    let turn_note = match report.model_turn_count {
        0 => "No model turn was taken; `twogate doctor --live` tries each provider that is ready.",
        1 => "One model turn was taken.",
        _ => "One model turn was taken on each provider.",
    };
    lines.push(format!("\n{summary}. {turn_note}"));
    lines.join("\n")
}

/// Returns one line for each setting, and then an empty line.
fn render_settings(settings: &[EffectiveSetting]) -> Vec<String> {
    let Some(key_width) = settings.iter().map(|setting| setting.key.len()).max() else {
        return Vec::new();
    };
    let lines = settings
        .iter()
        .map(|EffectiveSetting { key, value, source }| {
            format!("{key:key_width$}  {value:VALUE_WIDTH$}  {source}")
        });
    lines.chain([String::new()]).collect()
}
