//! Runs a lane's planning and writing turns, on one session that Claude Code stores.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::Value;

use super::print::{self, OVERRIDING_VARIABLES};
use super::settings::UserSettings;
use super::spec::SPEC;
use super::turn_decoder::TurnDecoder;
use super::turn_permissions::{
    build_permissions, describe_denied_edits, select_permission_mode, select_tools,
};
use super::turn_shell::TurnShell;
use crate::config;
use crate::containment::Containment;
use crate::model::Failure;
use crate::provider::backend::Backend;
use crate::provider::call::ProviderCall;
use crate::provider::command::build_command;
use crate::provider::request::{Access, CallOptions, CallResult, TurnRequest, check_prompt};
use crate::provider::stream::StreamObserver;
use crate::sys::process::ProcessBuilder;
use crate::sys::temp_dir;
use crate::{Context, Progress, Result};

const DEFAULT_EFFORT: &str = "high";

/// Variables that would discard the session, start Claude Code's own sandbox, or move its temporary
/// files to a directory that commands can write.
const REMOVED_VARIABLES: [&str; 4] = [
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB",
    "CLAUDE_CODE_TMPDIR",
];

const ENABLED_VARIABLES: [&str; 4] = [
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    // With attachments, `@path` in a prompt includes that file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    // A background command would write after the turn's response.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
];

pub(super) fn check_turn(context: &Context, request: &TurnRequest) -> Result<()> {
    check_prompt(request.prompt)?;
    UserSettings::load(context)?;
    Ok(())
}

pub(super) fn run_turn(
    context: &Context,
    backend: &dyn Backend,
    request: &TurnRequest,
    options: &CallOptions,
    observer: StreamObserver,
) -> Result<CallResult<String>> {
    let start_time = Instant::now();
    let program = print::resolve_program(context)?;
    let user_settings = UserSettings::load(context)?;
    let containment = request.containment;
    let shell = TurnShell::new(context, &containment.policy, &options.process)?;
    let mut context = context.clone();
    context.env = user_settings.env.clone();
    let requested_model = match request.access {
        Access::Plan => &request.settings.plan_model,
        Access::Write => &request.settings.impl_model,
    };
    let model = user_settings.resolve_model(requested_model.as_deref().or(Some("inherit")));
    let effort = user_settings.effort.as_deref().unwrap_or(DEFAULT_EFFORT);
    let mut command = build_turn_command(&context, &program, request, &user_settings, &shell)?
        .args(["--model", &model.name, "--effort", effort])
        .remove_env(&[&model.alias_variable]);
    if let Some(thread) = request.thread {
        command = command.args(["--resume".to_owned(), thread.to_string()]);
    }
    let call = ProviderCall {
        context: &context,
        backend,
        options,
        start_time,
        model: Some(model.name),
        effort: effort.to_owned(),
        redactor: &containment.redactor,
        prompt: request.prompt,
    };
    let permission_mode = select_permission_mode(&containment.policy);
    let decoder = TurnDecoder::new(permission_mode, request.thread.is_some());
    let mut denied_paths = Vec::new();
    let mut result = call.run_with_decoder(command, Box::new(decoder), &mut |state| {
        denied_paths.append(&mut state.denied_edit_paths);
        observer(state)
    })?;
    if let Some(warning) = describe_denied_edits(&shell.policy, &denied_paths) {
        let warning = containment.redactor.redact(&warning).into_owned();
        context.report(Progress::Warning(warning));
    }
    result.response = result.response.map_err(replace_verifier_hints);
    Ok(result)
}

fn build_turn_command<'a>(
    context: &Context,
    program: &'a Path,
    request: &TurnRequest<'a>,
    user_settings: &UserSettings,
    shell: &TurnShell,
) -> Result<ProcessBuilder<'a>> {
    let containment = request.containment;
    let policy = &containment.policy;
    // Claude Code runs git at startup, outside the sandbox. Without the configuration overrides,
    // git must find no repository.
    let git_env = containment
        .git
        .build_provider_env(&policy.root, &containment.git_config, &context.env)
        .unwrap_or_else(|_| vec![("GIT_DIR".into(), "/dev/null".into())]);
    let settings_path = write_settings(context, containment, user_settings, shell)?;
    let mut command = build_command(context, program, &policy.root)
        .args(["--print", "--restricted", "--safe-mode"])
        .args(["--strict-mcp-config", "--disable-slash-commands"])
        .args(["--tools", select_tools(containment)])
        .args(["--permission-mode", select_permission_mode(policy)])
        .args(["--permission-prompts", "none"])
        .args(["--settings".into(), settings_path])
        .args(["--output-format", "stream-json", "--verbose"])
        .args(["--input-format", "stream-json"])
        .remove_env(&OVERRIDING_VARIABLES)
        .remove_env(&REMOVED_VARIABLES)
        .set_env(ENABLED_VARIABLES.map(|name| (name, "1")))
        .set_env(git_env)
        .set_env(shell.build_env());
    // `--safe-mode` loads no instruction file.
    if !request.instructions.is_empty() {
        let instructions = containment.redactor.redact(request.instructions);
        let path = temp_dir::write_file(&shell.private_directory, "rules.md", &instructions)?;
        command = command.args(["--append-system-prompt-file".into(), path]);
    }
    Ok(command)
}

fn write_settings(
    context: &Context,
    containment: &Containment,
    user_settings: &UserSettings,
    shell: &TurnShell,
) -> Result<PathBuf> {
    let mut settings = user_settings.login.clone();
    let config_directory = config::get_claude_config_dir(context);
    let permissions = build_permissions(containment, &shell.policy, config_directory.as_deref());
    settings.insert("permissions".to_owned(), permissions);
    let json = Value::from(settings).to_string();
    temp_dir::write_file(&shell.private_directory, "settings.json", &json)
}

/// The hints in [`SPEC`] name the verifier's role file, which a turn does not use.
fn replace_verifier_hints(mut failure: Failure) -> Failure {
    let replacements = [
        (
            SPEC.hints.model,
            "choose a model that your account can use, with CL_PLAN_MODEL or CL_IMPL_MODEL",
        ),
        (
            SPEC.hints.context_overflow,
            "make the request smaller, or set CL_PLAN_MODEL or CL_IMPL_MODEL to a model with a \
             larger context window",
        ),
    ];
    for (verifier_hint, turn_hint) in replacements {
        failure.hint = failure.hint.replace(verifier_hint, turn_hint);
    }
    failure
}
