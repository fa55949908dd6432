//! Parses and validates the arguments of `stub-codex`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use crate::codex_events::{emit_failure, emit_start_events, format_missing_rollout, get_thread};
use crate::codex_rollout::get_rollout_path;
use crate::runtime::args::{build_option, build_switch, get_value, is_switch_set};
use crate::runtime::protocol::{self, Call, CallKind};
use crate::runtime::reviewer::check_reviewer_thread;
use crate::runtime::stdio::read_prompt;
use crate::runtime::{Rejection, ensure, generate_uuid};
use crate::strict_schema;

/// The first segment of each `-c` key that twogate may set. Codex exits 1 on an unknown key.
const CONFIG_KEYS: &[&str] = &[
    "agents",
    "allow_login_shell",
    "approval_policy",
    "approvals_reviewer",
    "cli_auth_credentials_store",
    "default_permissions",
    "developer_instructions",
    "features",
    "mcp_servers",
    "model_auto_compact_token_limit",
    "model_post_turn_compact_threshold_percent",
    "model_reasoning_effort",
    "notify",
    "permissions",
    "project_doc_max_bytes",
    "projects",
    "sandbox_workspace_write",
    "shell_environment_policy",
    "skills",
];
const FEATURES: &[&str] = &[
    "apps",
    "hooks",
    "memories",
    "plugins",
    "shell_snapshot",
    "unbounded_connection_retries",
];
const MAX_PROMPT_CHARS: usize = 1 << 20;

type Config = BTreeMap<String, Value>;

pub fn build_parser() -> Command {
    let thread_arg = Arg::new("thread").required(true);
    let sandbox_modes = ["read-only", "workspace-write", "danger-full-access"];
    let exec = build_configurable_command("exec")
        .args(["json", "ignore-rules", "skip-git-repo-check"].map(build_switch))
        .arg(build_option("cd").short('C'))
        .arg(build_option("model").short('m'))
        .arg(build_option("output-schema"))
        .arg(
            build_option("sandbox")
                .short('s')
                .value_parser(sandbox_modes),
        )
        .arg(build_option("web-search").value_parser(["disabled"]))
        .arg(Arg::new("prompt"))
        .subcommand(Command::new("resume").args([thread_arg.clone(), Arg::new("prompt")]));
    let sandbox = build_configurable_command("sandbox")
        .arg(build_option("cd").short('C').required(true))
        .arg(build_option("permission-profile").short('P').required(true))
        .arg(build_switch("include-managed-config"))
        .arg(Arg::new("command").num_args(1..).last(true).required(true));
    let app_server = build_configurable_command("app-server");
    let delete = build_configurable_command("delete")
        .arg(build_switch("force").required(true))
        .arg(thread_arg);
    let login = Command::new("login").subcommand(Command::new("status"));
    Command::new("codex").subcommands([exec, sandbox, app_server, delete, login])
}

fn build_configurable_command(name: &'static str) -> Command {
    let options = [
        build_option("config").short('c'),
        build_option("disable").value_parser(FEATURES.to_vec()),
    ];
    Command::new(name).args(options.map(|option| option.action(ArgAction::Append)))
}

pub fn parse_call(
    state_dir: &Path,
    matches: &ArgMatches,
    call: &mut Call,
) -> Result<(), Rejection> {
    let reject_usage = || Rejection::with_exit_code(2, "no subcommand");
    let (name, matches) = matches.subcommand().ok_or_else(reject_usage)?;
    match name {
        "exec" => return parse_turn(state_dir, matches, call),
        "login" => {
            let action = matches.subcommand_name().ok_or_else(reject_usage)?;
            call.kind = CallKind::Probe(format!("login {action}"));
        }
        _ => call.kind = CallKind::Probe(name.to_owned()),
    }
    call.config = parse_config(matches)?;
    if name == "sandbox" {
        call.sandbox = Some(get_sandbox_mode(&call.config)?.to_owned());
    }
    Ok(())
}

fn parse_turn(state_dir: &Path, exec: &ArgMatches, call: &mut Call) -> Result<(), Rejection> {
    let resume = exec.subcommand_matches("resume");
    let schema_path = get_value(exec, "output-schema");

    call.config = parse_config(exec)?;
    // `--sandbox` replaces the permission profile, including its protected and unreadable paths.
    let sandbox = match get_value(exec, "sandbox") {
        Some(mode) if mode == "danger-full-access" => mode,
        Some(_) => return Err(Rejection::new("--sandbox replaces the permission profile")),
        None => get_sandbox_mode(&call.config)?.to_owned(),
    };
    call.kind = match resume {
        _ if schema_path.is_some() => CallKind::Verify,
        None if sandbox == "workspace-write" => CallKind::Implement,
        None => CallKind::Plan,
        Some(_) if sandbox == "read-only" => CallKind::Replan,
        Some(_) => CallKind::Implement,
    };
    call.sandbox = Some(sandbox);
    call.model = get_value(exec, "model");
    call.effort = get_string(&call.config, "model_reasoning_effort").map(str::to_owned);
    call.instructions = get_string(&call.config, "developer_instructions").map(str::to_owned);
    call.thread = match resume {
        Some(resume) => get_value(resume, "thread"),
        None => Some(generate_uuid()),
    };

    check_isolation_args(exec, call)?;
    ensure(
        get_value(resume.unwrap_or(exec), "prompt").as_deref() == Some("-"),
        "the prompt argument must be `-`",
    )?;
    call.cwd = get_value(exec, "cd")
        .and_then(|directory| fs::canonicalize(directory).ok())
        .ok_or_else(|| Rejection::new("a turn requires --cd with a directory that exists"))?;
    let is_in_repository = call
        .cwd
        .ancestors()
        .any(|directory| directory.join(".git").exists());
    ensure(
        is_in_repository || is_switch_set(exec, "skip-git-repo-check"),
        "not inside a trusted directory",
    )?;

    call.prompt = read_prompt()?;
    ensure(
        call.prompt.chars().count() <= MAX_PROMPT_CHARS,
        &format!("the prompt exceeds {MAX_PROMPT_CHARS} characters"),
    )?;
    if let Some(schema_path) = schema_path {
        load_schema(&schema_path, call)?;
        if resume.is_some() {
            let thread = get_thread(call);
            ensure(
                get_rollout_path(thread).exists(),
                &format_missing_rollout(thread),
            )?;
        }
        return check_reviewer_thread(state_dir, call);
    }
    let thread = get_thread(call);
    let thread_file = state_dir.join(format!("threads/{thread}.json"));
    if resume.is_none() {
        protocol::write_json(&thread_file, &thread);
    }
    ensure(thread_file.exists(), &format_missing_rollout(thread))
}

/// Checks the arguments that Codex does not restore on resume, or without which the user's settings
/// could widen the sandbox.
fn check_isolation_args(exec: &ArgMatches, call: &Call) -> Result<(), Rejection> {
    let has_setting = |key: &str, expected: Value| call.config.get(key) == Some(&expected);
    let allows_network = call.env.get("CL_NET").is_some_and(|value| value != "0");
    let requirements = [
        (is_switch_set(exec, "json"), "--json"),
        (is_switch_set(exec, "ignore-rules"), "--ignore-rules"),
        (call.effort.is_some(), "model_reasoning_effort"),
        (
            call.config.contains_key("shell_environment_policy"),
            "shell_environment_policy",
        ),
        (
            has_setting("allow_login_shell", json!(false)),
            "allow_login_shell=false",
        ),
        (call.has_arg("shell_snapshot"), "--disable shell_snapshot"),
        (
            allows_network || get_value(exec, "web-search").is_some(),
            "--web-search disabled, unless CL_NET is set",
        ),
        (
            has_setting("approval_policy", json!("never")),
            "approval_policy=never",
        ),
        (has_setting("notify", json!([])), "notify=[]"),
        (
            call.kind != CallKind::Verify || call.has_arg("memories"),
            "--disable memories, if it is a review",
        ),
    ];
    for (is_met, requirement) in requirements {
        ensure(is_met, &format!("a turn requires {requirement}"))?;
    }
    Ok(())
}

/// Stores the schema at `path` in `call`. A violation of strict mode fails the turn, as in the API.
fn load_schema(path: &str, call: &mut Call) -> Result<(), Rejection> {
    let schema = fs::read(path)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .ok_or_else(|| Rejection::new("the schema file is not JSON"))?;
    let Some(error_body) = strict_schema::find_violation(call.schema.insert(schema)) else {
        return Ok(());
    };
    let message = error_body.to_string();
    emit_start_events(call, get_thread(call));
    Err(Rejection::with_exit_code(emit_failure(&message), message))
}

/// Returns the sandbox mode that is equivalent to the selected permission profile.
fn get_sandbox_mode(config: &Config) -> Result<&'static str, Rejection> {
    let profile_name = get_string(config, "default_permissions");
    if profile_name == Some(":read-only") {
        return Ok("read-only");
    }
    let profile = profile_name
        .and_then(|name| config.get(&format!("permissions.{name}")))
        .filter(|profile| {
            profile["filesystem"][":root"] == "read" && profile["network"]["enabled"].is_boolean()
        })
        .ok_or_else(|| {
            Rejection::new("a call must state its sandbox policy as a permission profile")
        })?;
    let is_writable = profile["filesystem"][":workspace_roots"]["."] == "write";
    Ok(if is_writable {
        "workspace-write"
    } else {
        "read-only"
    })
}

/// Parses the `-c` settings. As in Codex, a value that is not valid TOML is a literal string.
pub fn parse_config(matches: &ArgMatches) -> Result<Config, Rejection> {
    let mut config = Config::new();
    let settings = matches.try_get_many::<String>("config").ok().flatten();
    for setting in settings.into_iter().flatten() {
        let (key, text) = setting
            .split_once('=')
            .filter(|(key, _)| CONFIG_KEYS.contains(&key.split('.').next().unwrap_or_default()))
            .ok_or_else(|| Rejection::new(format!("unknown configuration key in {setting:?}")))?;
        let value = match toml::from_str::<Value>(&format!("value = {text}")) {
            Ok(mut table) => table["value"].take(),
            Err(_) => text.into(),
        };
        config.insert(key.to_owned(), value);
    }
    Ok(config)
}

fn get_string<'a>(config: &'a Config, key: &str) -> Option<&'a str> {
    config.get(key)?.as_str()
}
