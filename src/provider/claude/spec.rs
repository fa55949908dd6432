//! Claude Code's constants.

use crate::config::ReviewerLayers;
use crate::model::Provider;
use crate::provider::spec::{
    BackendSpec, BlockingCriterion, FailureHints, RequiredFlags, SchemaDialect,
};

pub(super) static SPEC: BackendSpec = BackendSpec {
    provider: Provider::Claude,
    program: "claude",
    subcommand: &[],
    npm_package: "@anthropic-ai/claude-code",
    tested_version: "2.1.361",
    required_flags: RequiredFlags {
        common: &[
            "--print",
            "--restricted",
            "--safe-mode",
            "--strict-mcp-config",
            "--disable-slash-commands",
            "--tools",
            "--permission-mode",
            "--permission-prompts",
            "--no-session-persistence",
            "--model",
            "--effort",
            "--settings",
            "--append-system-prompt",
            "--json-schema",
            "--input-format",
            "--output-format",
            "--verbose",
        ],
        resume: &["--resume"],
        verify: &[],
    },
    hints: FailureHints {
        missing: "install it with `npm install -g @anthropic-ai/claude-code`, or use Codex \
                  alone: set CL_PROVIDER=codex to review and CL_WRITER=codex to write",
        login: "check the login: run `claude auth login`, or correct the API key; \
                `twogate doctor` says which credential is used",
        policy: "ask your administrator to change Claude Code's managed settings",
        context_overflow: "make the prompt or the change smaller, or choose a model with a larger \
                           context window: set CL_CLAUDE_MODEL, or for `verify` set `model` in \
                           .claude/agents/code-verifier.md",
        model: "choose a model that your account can use: set CL_CLAUDE_MODEL, or for `verify` \
                set `model` in .claude/agents/code-verifier.md",
        by_phrase: &[],
    },
    select_reviewer: ReviewerLayers::select_for_claude,
    review_stage_name: "review",
    blocking_criterion: BlockingCriterion::Category,
    schema_dialect: SchemaDialect::Draft7,
};
