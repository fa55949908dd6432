//! The results that `doctor` reports.

use serde::Serialize;

use crate::config::EffectiveSetting;
use crate::model::{Failure, FailureKind};
use crate::provider::build_failure;
use crate::{Error, Result, text};

/// The severity of a [`Diagnostic`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiagnosticStatus {
    /// The component is ready.
    Ok,
    /// The component works, but possibly not as the user expects.
    Warning,
    /// The probe was inconclusive.
    Unknown,
    /// The component would make a command fail.
    Failed,
}

/// The result of probing one component.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// The severity.
    #[serde(rename = "health")]
    pub status: DiagnosticStatus,
    /// What the probe observed. It never contains the value of a credential.
    pub detail: String,
    /// How to fix the problem.
    pub hint: Option<String>,
}

impl Diagnostic {
    pub(super) fn new(status: DiagnosticStatus, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            hint: None,
        }
    }

    pub(super) fn ok(detail: impl Into<String>) -> Self {
        Self::new(DiagnosticStatus::Ok, detail)
    }

    pub(super) fn warning(detail: impl Into<String>) -> Self {
        Self::new(DiagnosticStatus::Warning, detail)
    }

    pub(super) fn failed(detail: impl Into<String>) -> Self {
        Self::new(DiagnosticStatus::Failed, detail)
    }

    pub(super) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(super) fn from_error(error: &Error) -> Self {
        if let Error::Provider(failures) = error
            && let [failure] = failures.as_slice()
        {
            let diagnostic = Self::failed(&failure.detail);
            if refers_to_doctor(failure) {
                return diagnostic;
            }
            return diagnostic.with_hint(&failure.hint);
        }
        Self {
            hint: error.hint(),
            ..Self::failed(error.to_string())
        }
    }
}

/// Whether `failure` has the default hint of a kind whose default is to run `doctor`.
fn refers_to_doctor(failure: &Failure) -> bool {
    let has_generic_default = matches!(
        failure.kind,
        FailureKind::NotStarted
            | FailureKind::Login
            | FailureKind::Failed
            | FailureKind::ThreadLost
            | FailureKind::WrongThread
            | FailureKind::NoAnswer
            | FailureKind::InvalidJson
            | FailureKind::SchemaMismatch
            | FailureKind::Unreviewed
    );
    has_generic_default
        && failure.hint == build_failure(failure.provider, failure.kind.clone(), "").hint
}

/// One row of a [`DoctorReport`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct NamedDiagnostic {
    /// The component, such as "codex login".
    #[serde(rename = "check")]
    pub name: String,
    /// The result of probing it.
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

/// The result of `doctor`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct DoctorReport {
    /// Whether no diagnostic has the status [`DiagnosticStatus::Failed`].
    #[serde(rename = "healthy")]
    pub is_healthy: bool,
    /// The number of model turns that were run.
    #[serde(rename = "model_turns")]
    pub model_turn_count: usize,
    /// The diagnostics, prerequisites first.
    #[serde(rename = "findings")]
    pub diagnostics: Vec<NamedDiagnostic>,
    /// Each setting's value and source. Empty if a settings file is invalid.
    pub settings: Vec<EffectiveSetting>,
}

impl DoctorReport {
    pub(super) fn new() -> Self {
        Self {
            is_healthy: true,
            model_turn_count: 0,
            diagnostics: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// Adds the diagnostic in `result`. An error becomes a failed diagnostic.
    pub(super) fn add(&mut self, name: &str, result: Result<Diagnostic>) {
        let mut diagnostic = result.unwrap_or_else(|error| Diagnostic::from_error(&error));
        diagnostic.detail = text::strip_control_codes(diagnostic.detail.trim_end());
        self.is_healthy &= diagnostic.status != DiagnosticStatus::Failed;
        self.diagnostics.push(NamedDiagnostic {
            name: name.to_owned(),
            diagnostic,
        });
    }

    /// Adds the diagnostic that `describe` builds from `result`, and returns the value for the
    /// probes that depend on it.
    pub(super) fn add_with<T>(
        &mut self,
        name: &str,
        result: Result<T>,
        describe: impl FnOnce(&T) -> Diagnostic,
    ) -> Option<T> {
        match result {
            Ok(value) => {
                self.add(name, Ok(describe(&value)));
                Some(value)
            }
            Err(error) => {
                self.add(name, Err(error));
                None
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.is_healthy &= other.is_healthy;
        self.model_turn_count += other.model_turn_count;
        self.diagnostics.extend(other.diagnostics);
    }
}
