//! Validates a lane's turn: a run of `stub-claude` without a schema.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use clap::ArgMatches;
use serde_json::{Value, json};

use crate::claude_args::{parse_stream_input, read_option_file};
use crate::runtime::args::{get_value, is_switch_set};
use crate::runtime::protocol::{self, Call, CallKind};
use crate::runtime::stdio::{read_prompt, write_stdout};
use crate::runtime::{Rejection, ensure, generate_uuid};

const REQUIRED_SWITCHES: [&str; 6] = [
    "print",
    "restricted",
    "safe-mode",
    "strict-mcp-config",
    "disable-slash-commands",
    "verbose",
];
/// Each option with its allowed values. An empty list allows any value.
const REQUIRED_OPTIONS: [(&str, &[&str]); 7] = [
    ("permission-mode", &["dontAsk", "acceptEdits"]),
    ("permission-prompts", &["none"]),
    ("input-format", &["stream-json"]),
    ("output-format", &["stream-json"]),
    ("effort", &["low", "medium", "high", "xhigh", "max"]),
    ("model", &[]),
    ("settings", &[]),
];
const REQUIRED_VARIABLES: [&str; 4] = [
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
];
const TOOLS: &str = "Read,Grep,Glob,Edit,Write,Bash";

pub fn is_turn(matches: &ArgMatches) -> bool {
    matches.subcommand().is_none() && get_value(matches, "json-schema").is_none()
}

pub fn parse_turn(
    state_dir: &Path,
    matches: &ArgMatches,
    call: &mut Call,
) -> Result<(), Rejection> {
    let resumed_thread = get_value(matches, "resume");
    let is_read_only = get_value(matches, "permission-mode").as_deref() == Some("dontAsk");
    call.kind = match resumed_thread {
        None if is_read_only => CallKind::Plan,
        Some(_) if is_read_only => CallKind::Replan,
        _ => CallKind::Implement,
    };
    call.model = get_value(matches, "model");
    call.effort = get_value(matches, "effort");
    check_required_args(matches, call)?;
    check_shell(call)?;
    call.config = serde_json::from_str(&read_option_file(matches, "settings")?)
        .map_err(|error| Rejection::new(format!("--settings: {error}")))?;
    call.sandbox = Some(get_sandbox_mode(call, is_read_only)?.to_owned());
    if get_value(matches, "append-system-prompt-file").is_some() {
        call.instructions = Some(read_option_file(matches, "append-system-prompt-file")?);
    }
    call.prompt = parse_stream_input(&read_prompt()?)
        .ok_or_else(|| Rejection::new("no prompt in the stream-json input"))?;
    ensure(
        !call.prompt.starts_with('/'),
        "the prompt would be parsed as a slash command",
    )?;

    let is_resumed = resumed_thread.is_some();
    let thread = call
        .thread
        .insert(resumed_thread.unwrap_or_else(generate_uuid));
    let thread_file = state_dir.join(format!("claude-threads/{thread}.json"));
    if !is_resumed {
        protocol::write_json(&thread_file, thread);
    }
    ensure(thread_file.exists(), &format_missing_session(thread))
}

/// Prints the only event of a turn whose session does not exist, and returns the exit code.
pub fn emit_missing_session(call: &Call) -> u8 {
    let thread = call.thread.as_deref().unwrap_or_default();
    write_stdout(&json!({
        "type": "result", "subtype": "error_during_execution", "is_error": true,
        "session_id": thread, "errors": [format_missing_session(thread)],
        "startup_failure_reason": "resume_target_not_found",
    }));
    1
}

/// Lists the sources of the effective settings, as the response to `get_settings` does.
pub fn list_settings_sources(call: &Call) -> Vec<Value> {
    let mut sources = vec![json!({"source": "flagSettings", "settings": call.config})];
    let path = crate::runtime::get_state_dir().join("etc/claude-code/managed-settings.json");
    if let Ok(text) = std::fs::read_to_string(path) {
        let settings: Value = serde_json::from_str(&text).expect("managed settings are JSON");
        sources.push(json!({"source": "policySettings", "settings": settings}));
    }
    sources
}

fn format_missing_session(thread: &str) -> String {
    format!("No conversation found with session ID: {thread}")
}

fn check_required_args(matches: &ArgMatches, call: &Call) -> Result<(), Rejection> {
    for name in REQUIRED_SWITCHES {
        let reason = format!("a turn requires --{name}");
        ensure(is_switch_set(matches, name), &reason)?;
    }
    for (name, allowed_values) in REQUIRED_OPTIONS {
        let is_valid = get_value(matches, name).is_some_and(|value| {
            allowed_values.is_empty() || allowed_values.contains(&value.as_str())
        });
        let reason = format!("a turn requires --{name} {}", allowed_values.join("|"));
        ensure(is_valid, &reason)?;
    }
    for name in REQUIRED_VARIABLES {
        let is_enabled = call.env.get(name).is_some_and(|value| value == "1");
        ensure(is_enabled, &format!("a turn requires {name}=1"))?;
    }
    let allows_network = call.env.get("CL_NET").is_some_and(|value| value != "0");
    let tools = get_value(matches, "tools").unwrap_or_default();
    ensure(
        tools == TOOLS || (allows_network && tools == format!("{TOOLS},WebSearch")),
        &format!("a turn requires --tools {TOOLS}"),
    )?;
    ensure(
        !is_switch_set(matches, "no-session-persistence")
            && !call.env.contains_key("CLAUDE_CODE_SKIP_PROMPT_HISTORY"),
        "a turn must store its session",
    )
}

/// Without these executables, Claude Code runs each command outside any sandbox.
fn check_shell(call: &Call) -> Result<(), Rejection> {
    for name in ["CLAUDE_CODE_SHELL", "CLAUDE_CODE_SHELL_PREFIX"] {
        let metadata = call
            .env
            .get(name)
            .and_then(|path| std::fs::metadata(path).ok());
        ensure(
            metadata.is_some_and(|metadata| metadata.permissions().mode() & 0o100 != 0),
            &format!("a turn requires an executable in {name}"),
        )?;
    }
    ensure(
        call.env["CLAUDE_CODE_SHELL"].contains("bash"),
        "CLAUDE_CODE_SHELL is ignored unless its path contains `bash`",
    )
}

/// Returns the sandbox mode that the deny rules of `call` amount to.
fn get_sandbox_mode(call: &Call, is_read_only: bool) -> Result<&'static str, Rejection> {
    let rules = call
        .config
        .get("permissions")
        .and_then(|permissions| permissions["deny"].as_array())
        .ok_or_else(|| Rejection::new("a turn must state its policy as permissions.deny"))?;
    let denies_edit = |path: &Path| {
        let expected = format!("Edit(/{})", path.display());
        let mut rules = rules.iter().filter_map(Value::as_str);
        rules.any(|rule| rule.replace('\\', "") == expected)
    };
    if is_read_only {
        ensure(
            denies_edit(&call.cwd),
            "a read-only turn must deny edits to the worktree",
        )?;
        Ok("read-only")
    } else if denies_edit(&call.cwd.join(".git")) {
        Ok("workspace-write")
    } else {
        Ok("danger-full-access")
    }
}
