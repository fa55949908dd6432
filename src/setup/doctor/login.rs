//! Reports whether a provider is logged in, and which account a call would be billed to.

use std::path::Path;

use super::diagnostic::{Diagnostic, DiagnosticStatus};
use crate::model::Provider;
use crate::provider::{self, LoginStatus};
use crate::{Context, Result};

pub(super) fn probe_login(
    context: &Context,
    root: &Path,
    provider: Provider,
    program: &Path,
) -> Result<Diagnostic> {
    let diagnostic = match provider::check_login(context, provider, program, root)? {
        LoginStatus::LoggedIn { billing } => Diagnostic::ok(billing),
        LoginStatus::InheritedKey { variable } => {
            let detail =
                format!("billed to the API key in {variable}, which overrides any subscription");
            Diagnostic::warning(detail)
                .with_hint(format!("to use a subscription, `unset {variable}`"))
        }
        LoginStatus::Unknown { command } => {
            let detail = format!("unknown: `{command}` gave no answer");
            Diagnostic::new(DiagnosticStatus::Unknown, detail)
                .with_hint("`twogate doctor --live` tries the login")
        }
    };
    Ok(diagnostic)
}
