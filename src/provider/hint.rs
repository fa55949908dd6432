//! The hint that resolves each kind of failure.

use super::spec::BackendSpec;
use crate::model::{Failure, FailureKind};
use crate::sandbox::format_startup_hint;
use crate::text;

impl BackendSpec {
    /// Returns a failure of this provider, with the hint for `kind` and `detail`.
    pub(super) fn build_failure(&self, kind: FailureKind, detail: &str) -> Failure {
        let hint = self.format_hint(&kind, detail);
        Failure {
            provider: self.provider,
            kind,
            detail: format!("{:.1000}", text::collapse_whitespace(detail)),
            hint,
        }
    }

    fn format_hint(&self, kind: &FailureKind, detail: &str) -> String {
        let hints = &self.hints;
        let lowercase_detail = detail.to_lowercase();
        let mentions = |phrases: &[&str]| {
            phrases
                .iter()
                .any(|phrase| lowercase_detail.contains(phrase))
        };
        if matches!(kind, FailureKind::NotStarted | FailureKind::Failed)
            && let Some((_, hint)) = hints
                .by_phrase
                .iter()
                .find(|(phrase, _)| mentions(&[phrase]))
        {
            return (*hint).to_owned();
        }
        let hint = match kind {
            FailureKind::Missing => hints.missing,
            FailureKind::Sandbox => &format_startup_hint(detail),
            FailureKind::Policy => hints.policy,
            FailureKind::Timeout => "run the command again with a longer `--timeout SECONDS`",
            FailureKind::RateLimited { resets: Some(time) } => {
                &format!("the limit resets at {time:.0}; run the command again then")
            }
            FailureKind::RateLimited { .. } if mentions(&["spend", "credit", "billing"]) => {
                "raise the spend limit or add credit in the provider's billing settings, then run \
                 the command again"
            }
            FailureKind::RateLimited { .. } => "run the command again after the limit resets",
            FailureKind::Login => hints.login,
            FailureKind::Transient => {
                "the provider is overloaded or unreachable; run the command again in a few minutes"
            }
            FailureKind::ContextOverflow => hints.context_overflow,
            FailureKind::ModelChanged => {
                &format!("run the command again; if this repeats, {}", hints.model)
            }
            FailureKind::Failed
                if mentions(&["model"])
                    && mentions(&["not exist", "not found", "not support", "access"]) =>
            {
                hints.model
            }
            FailureKind::NotStarted => {
                "run `twogate doctor` to check the set-up, then run the command again"
            }
            _ => {
                "run the command again; if this repeats, `twogate doctor --live` tries the provider"
            }
        };
        hint.to_owned()
    }
}
