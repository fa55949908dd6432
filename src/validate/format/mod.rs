//! The formats in which a report is published. Text from a model, a check or a path stays text in
//! each.

mod github;
mod markdown;
mod sarif;

use serde::Deserialize;

use super::{Finding, Report};
use crate::Env;
use crate::secret::Redactor;

/// A format for another program to display.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DocumentFormat {
    /// A pull request comment or a job summary.
    Markdown,
    /// GitHub Actions workflow commands, which annotate the diff.
    Github,
    /// SARIF 2.1.0.
    Sarif,
}

impl Report {
    /// Renders the report, without the home directory and the credentials of `env`.
    pub fn render_document(&self, format: DocumentFormat, env: &Env) -> String {
        let report = self.redact_for_publication(&Redactor::new(env, &[]));
        match format {
            DocumentFormat::Markdown => markdown::render_report(&report),
            DocumentFormat::Github => github::render_report(&report),
            DocumentFormat::Sarif => sarif::render_report(&report),
        }
    }

    fn redact_for_publication(&self, redactor: &Redactor) -> Self {
        let mut report = self.clone();
        let mut texts: Vec<_> = report.warnings.iter_mut().collect();
        for stage in &mut report.stages {
            texts.push(&mut stage.detail);
            texts.extend(stage.failure.as_mut().map(|failure| &mut failure.hint));
            texts.extend(stage.error.as_mut().map(|error| &mut error.hint));
            for finding in &mut stage.findings {
                texts.extend([&mut finding.file, &mut finding.summary]);
            }
        }
        for text in texts {
            *text = redactor.redact_for_publication(text);
        }
        report
    }

    /// Returns the warnings, and what else a reader needs to know about the extent of a pass.
    fn list_notices(&self) -> Vec<String> {
        let mut notices = self.warnings.clone();
        if !self.unquoted.is_empty() {
            let paths = crate::Unquoted::format_list(&self.unquoted);
            notices.push(format!(
                "listed for the reviewers to open, and not quoted: {paths}"
            ));
        }
        for check in &self.skipped {
            notices.push(format!("skipped {}: {}", check.stage, check.reason));
        }
        notices
    }
}

/// Returns the summary of `finding`, with its location if no annotation can point to that.
fn format_message(finding: &Finding) -> String {
    if finding.location_exists {
        return finding.summary.clone();
    }
    let location = finding.format_location();
    format!("{location} (no such location): {}", finding.summary)
}
