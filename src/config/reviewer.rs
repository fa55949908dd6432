//! Selects a reviewer's model and effort.

use super::verifier::Verifier;

pub(super) const DEFAULT_EFFORT: &str = "xhigh";

/// The reviewers' models and effort, from one level of precedence.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ReviewerSettings {
    /// Codex's model (`CL_REVIEW_MODEL`).
    pub codex_model: Option<String>,
    /// Claude's model (`CL_CLAUDE_MODEL`).
    pub claude_model: Option<String>,
    /// Both providers' effort (`CL_REVIEW_EFFORT`).
    pub effort: Option<String>,
}

/// What a verifier call requests.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReviewerSelection<'a> {
    /// `None` selects the backend's default.
    pub model: Option<&'a str>,
    pub effort: &'a str,
}

/// The role and the adapter belong to the repository, so they rank between these two layers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ReviewerLayers {
    /// From the environment and `twogate.toml`.
    pub overrides: ReviewerSettings,
    /// From the user's file.
    pub defaults: ReviewerSettings,
}

impl ReviewerLayers {
    pub(crate) fn select_for_codex<'a>(&'a self, verifier: &'a Verifier) -> ReviewerSelection<'a> {
        let models = [
            &self.overrides.codex_model,
            &verifier.codex_model,
            &self.defaults.codex_model,
        ];
        ReviewerSelection {
            model: models.into_iter().find_map(Option::as_deref),
            effort: self.select_effort(verifier.codex_effort.as_deref()),
        }
    }

    pub(crate) fn select_for_claude<'a>(&'a self, verifier: &'a Verifier) -> ReviewerSelection<'a> {
        let models = [
            &self.overrides.claude_model,
            &verifier.claude_model,
            &self.defaults.claude_model,
        ];
        ReviewerSelection {
            model: models.into_iter().find_map(Option::as_deref),
            effort: self.select_effort(verifier.claude_effort.as_deref()),
        }
    }

    fn select_effort<'a>(&'a self, agent_effort: Option<&'a str>) -> &'a str {
        let effort = self.overrides.effort.as_deref().or(agent_effort);
        effort
            .or(self.defaults.effort.as_deref())
            .unwrap_or(DEFAULT_EFFORT)
    }
}
