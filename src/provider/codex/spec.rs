//! Codex's constants.

use crate::config::ReviewerLayers;
use crate::model::Provider;
use crate::provider::spec::{
    BackendSpec, BlockingCriterion, FailureHints, RequiredFlags, SchemaDialect,
};

/// Part of Codex's error for a `config.toml` that has the key `profile`.
pub(super) const LEGACY_PROFILE_PHRASE: &str = "legacy `profile";

pub(super) static SPEC: BackendSpec = BackendSpec {
    provider: Provider::Codex,
    program: "codex",
    subcommand: &["exec"],
    npm_package: "@openai/codex",
    tested_version: "0.182.0",
    required_flags: RequiredFlags {
        common: &[
            "--json",
            "--sandbox",
            "--cd",
            "--config",
            "--disable",
            "--ignore-rules",
            "--model",
            "--web-search",
        ],
        resume: &["resume"],
        verify: &["--output-schema", "--skip-git-repo-check"],
    },
    hints: FailureHints {
        missing: "install it with `npm install -g @openai/codex`, or use Claude alone: set \
                  CL_PROVIDER=claude to review and CL_WRITER=claude to write",
        login: "check the login: run `codex login`, or correct the API key; `twogate doctor` says \
                which credential is used",
        policy: "ask your administrator to change Codex's managed configuration \
                 (requirements.toml or managed_config.toml) so that it leaves the permission \
                 profile `twogate` as it is requested",
        context_overflow: "make the prompt or the change smaller, or raise `model_context_window` \
                           in Codex's config.toml if the model allows it",
        model: "choose a model that your account can use, with `model` in Codex's config.toml or \
                the adapter, or with CL_PLAN_MODEL, CL_IMPL_MODEL or CL_REVIEW_MODEL",
        by_phrase: &[(
            LEGACY_PROFILE_PHRASE,
            "remove the key `profile` from Codex's config.toml, and move that profile's settings \
             to the top level",
        )],
    },
    select_reviewer: ReviewerLayers::select_for_codex,
    review_stage_name: "codex",
    blocking_criterion: BlockingCriterion::Priority,
    schema_dialect: SchemaDialect::Strict,
};
