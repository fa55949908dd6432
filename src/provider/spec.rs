//! The static description of a backend.

use crate::config::{ReviewerLayers, ReviewerSelection, Verifier};
use crate::model::Provider;

/// What an operation requires of a provider's program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Capability {
    /// Start a thread.
    Plan,
    /// Resume a thread.
    Resume,
    /// Return a read-only response that matches a schema.
    Verify,
}

/// The subset of JSON Schema that a provider accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SchemaDialect {
    /// The strict mode of `OpenAI`'s structured outputs.
    Strict,
    Draft7,
}

/// Which confirmed findings fail a provider's stage of `validate`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockingCriterion {
    /// Those of correctness, safety or security.
    Category,
    /// Those of priority P0 or P1.
    Priority,
}

/// The constants that differ between providers.
pub(crate) struct BackendSpec {
    pub(super) provider: Provider,
    /// The name to search for on `PATH`.
    pub(super) program: &'static str,
    /// The subcommand that runs a call, and whose help lists the flags. It may be empty.
    pub(super) subcommand: &'static [&'static str],
    pub(super) npm_package: &'static str,
    pub(super) tested_version: &'static str,
    pub(super) required_flags: RequiredFlags,
    pub(super) hints: FailureHints,
    pub select_reviewer: for<'a> fn(&'a ReviewerLayers, &'a Verifier) -> ReviewerSelection<'a>,
    /// The name of the provider's stage of `validate`.
    pub review_stage_name: &'static str,
    pub blocking_criterion: BlockingCriterion,
    pub schema_dialect: SchemaDialect,
}

/// The flags and subcommands that the program's help must list.
pub(super) struct RequiredFlags {
    /// For every capability.
    pub common: &'static [&'static str],
    pub resume: &'static [&'static str],
    pub verify: &'static [&'static str],
}

/// The hints that name a provider's commands or files.
pub(super) struct FailureHints {
    pub missing: &'static str,
    pub login: &'static str,
    pub policy: &'static str,
    pub context_overflow: &'static str,
    pub model: &'static str,
    /// For a failure of no specific kind: pairs of a lowercase phrase in its detail and a hint.
    pub by_phrase: &'static [(&'static str, &'static str)],
}

impl BackendSpec {
    /// Returns the flags and subcommands that `capabilities` require.
    pub(crate) fn list_required_flags(&self, capabilities: &[Capability]) -> Vec<&'static str> {
        let mut flags = self.required_flags.common.to_vec();
        for capability in capabilities {
            match capability {
                Capability::Plan => {}
                Capability::Resume => flags.extend(self.required_flags.resume),
                Capability::Verify => flags.extend(self.required_flags.verify),
            }
        }
        flags
    }

    /// Returns the command that installs the tested version.
    pub(crate) fn format_install_command(&self) -> String {
        format!(
            "npm install -g {}@{}",
            self.npm_package, self.tested_version
        )
    }
}
