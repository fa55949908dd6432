//! Builds the `claude --print` command.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::sandbox::{self, Shell};
use super::settings::UserSettings;
use super::spec::SPEC;
use crate::containment::Containment;
use crate::provider::command::{build_command, find_program, read_probe_output};
use crate::provider::request::VerifierRequest;
use crate::sys::process::ProcessBuilder;
use crate::sys::program::ProgramResolver;
use crate::sys::temp_dir;
use crate::{Context, Result};

/// Variables that override a flag, or that make a read-only command run a program or write a file.
pub(super) const OVERRIDING_VARIABLES: [&str; 11] = [
    "CLAUDE_CODE_EFFORT_LEVEL",
    "CLAUDE_CODE_EXTRA_BODY",
    "CLAUDE_CODE_DISABLE_THINKING",
    "MAX_THINKING_TOKENS",
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_SHELL_PREFIX",
    "CLAUDE_ENV_FILE",
    "BASH_ENV",
    "GIT_CONFIG_PARAMETERS",
    "GIT_TRACE",
    "RIPGREP_CONFIG_PATH",
];

/// The path suffix of each version manager's shim directory, and the manager's program.
const SHIM_DIRECTORIES: [(&str, &str); 5] = [
    (".asdf/shims", "asdf"),
    ("asdf/shims", "asdf"),
    ("mise/shims", "mise"),
    (".nodenv/shims", "nodenv"),
    (".volta/bin", "volta"),
];

pub(super) struct VerifierCommand<'a> {
    pub command: ProcessBuilder<'a>,
    pub model: String,
    /// Must outlive the process.
    _shell: Option<Shell>,
}

/// Finds Claude Code, and resolves a version manager's shim. Claude Code must start in the
/// worktree, where a shim would read which program to run.
pub(super) fn resolve_program(context: &Context) -> Result<PathBuf> {
    let program = find_program(context, &SPEC)?;
    let manager = SHIM_DIRECTORIES
        .iter()
        .find(|(suffix, _)| {
            program
                .parent()
                .is_some_and(|parent| parent.ends_with(suffix))
        })
        .and_then(|(_, name)| ProgramResolver::new(context).find_program(name));
    let Some(manager) = manager else {
        return Ok(program);
    };
    let display_name = manager.to_string_lossy();
    let stdout = read_probe_output(
        context,
        &SPEC,
        &manager,
        &display_name,
        &["which", SPEC.program],
    )?;
    Ok(stdout.trim_end().into())
}

/// Builds the command without the arguments for its session. Its files are written to `directory`.
pub(super) fn build_verifier_command<'a>(
    context: &Context,
    program: &'a Path,
    request: &VerifierRequest<'a>,
    containment: &Containment,
    user_settings: &UserSettings,
    directory: &TempDir,
) -> Result<VerifierCommand<'a>> {
    let VerifierRequest { root, verifier, .. } = *request;
    // Claude Code runs git at startup, with or without a shell.
    let git_env = containment
        .git
        .build_provider_env(root, &containment.git_config, &context.env);
    // A gate's prompt contains the whole diff, so it needs no shell.
    let shell = if !verifier.is_from_tree && git_env.is_ok() {
        sandbox::prepare_shell(context, containment, directory)?
    } else {
        None
    };
    let tools = if shell.is_some() {
        "Read,Grep,Glob,Bash"
    } else {
        "Read,Grep,Glob"
    };
    let model = user_settings.resolve_model(request.selection.model);
    let settings_path = write_settings(
        user_settings,
        containment,
        verifier.readable_directory.as_deref(),
        directory,
    )?;
    let role = verifier.build_system_prompt();
    let role_path =
        temp_dir::write_file(directory, "role.md", &containment.redactor.redact(&role))?;
    let command = build_command(context, program, root)
        .args(["--print", "--restricted", "--safe-mode"])
        .args(["--strict-mcp-config", "--disable-slash-commands"])
        .args(["--tools", tools])
        .args(["--permission-mode", "dontAsk"])
        .args(["--permission-prompts", "none"])
        .args(["--model", &model.name])
        .args(["--effort", request.selection.effort])
        .args(["--settings".into(), settings_path])
        .args(["--append-system-prompt-file".into(), role_path])
        .args(["--json-schema", &request.schema])
        .args(["--output-format", "stream-json", "--verbose"])
        .args(["--input-format", "stream-json"])
        .remove_env(&OVERRIDING_VARIABLES)
        .remove_env(&[&model.alias_variable])
        // Without the configuration overrides, git must find no repository.
        .set_env(git_env.unwrap_or_else(|_| vec![("GIT_DIR".into(), "/dev/null".into())]))
        .set_env(shell.iter().flat_map(|shell| shell.env.clone()))
        .set_env([("TMPDIR", directory.path())])
        // Compaction drops the prompt. Without it, a full context window is an error.
        .set_env([("DISABLE_COMPACT", "1")])
        .set_env([("CLAUDE_CODE_NO_MODEL_FALLBACK", "1")])
        // With attachments, `@path` in a prompt includes that file.
        .set_env([("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1")]);
    Ok(VerifierCommand {
        command,
        model: model.name,
        _shell: shell,
    })
}

/// Writes the file for `--settings`. An argument could expose a secret in a login helper's command.
fn write_settings(
    user_settings: &UserSettings,
    containment: &Containment,
    readable_directory: Option<&Path>,
    directory: &TempDir,
) -> Result<PathBuf> {
    let mut settings = user_settings.login.clone();
    let mut permissions = sandbox::build_permissions(containment);
    if let Some(path) = readable_directory {
        permissions["additionalDirectories"] = [path.to_string_lossy()].as_slice().into();
    }
    settings.insert("permissions".to_owned(), permissions);
    temp_dir::write_file(
        directory,
        "settings.json",
        &Value::from(settings).to_string(),
    )
}
