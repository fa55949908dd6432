//! A strict test double of the Codex CLI. It accepts a subset of what the real program accepts.

mod codex_args;
mod codex_config;
mod codex_events;
mod codex_rollout;
mod runtime;
mod strict_schema;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ExitCode, Stdio};

use clap::{ArgMatches, Command};
use runtime::args::get_value;
use runtime::process::{apply_env_policy, build_command};
use runtime::protocol::{Call, Fault, Step, TokenUsage};
use runtime::stdio::write_stderr;
use runtime::{Program, Rejection};

fn main() -> ExitCode {
    runtime::main::<Codex>()
}

struct Codex;

impl Program for Codex {
    const NAME: &str = "codex";
    const VERSION: &str = "codex-cli 0.182.0";
    const SIGTERM_EXIT_CODE: i32 = 1;
    const USAGE_EXIT_CODE: u8 = 2;

    fn build_parser() -> Command {
        codex_args::build_parser()
    }

    fn parse_call(
        state_dir: &Path,
        matches: &ArgMatches,
        call: &mut Call,
    ) -> Result<(), Rejection> {
        codex_args::parse_call(state_dir, matches, call)
    }

    fn run_default_probe(matches: &ArgMatches) -> u8 {
        match matches.subcommand() {
            Some(("sandbox", matches)) => return exec_sandbox_command(matches),
            Some(("delete", matches)) => return delete_thread(matches),
            Some(("app-server", _)) => codex_config::run_app_server(),
            _ => write_stderr("Logged in using ChatGPT"),
        }
        0
    }

    fn emit_start_events(call: &Call, thread: &str) {
        codex_events::emit_start_events(call, thread);
    }

    fn emit_step_events(call: &Call, step: &Step) {
        codex_events::emit_step_events(call, step);
    }

    fn emit_final_events(
        call: &Call,
        response: Result<&str, &Fault>,
        usage: Option<TokenUsage>,
    ) -> u8 {
        codex_events::emit_final_events(call, response, usage)
    }
}

/// Replaces the process with the command of `codex sandbox`. Returns only if `exec` fails.
fn exec_sandbox_command(matches: &ArgMatches) -> u8 {
    let mut command_line = matches
        .get_many::<String>("command")
        .expect("the command is required");
    let mut command = build_command(command_line.next().expect("the command is required"));
    let config = codex_args::parse_config(matches).unwrap_or_default();
    apply_env_policy(&mut command, &config);
    command
        .current_dir(get_value(matches, "cd").expect("--cd is required"))
        .stdin(Stdio::inherit());
    if config
        .keys()
        .any(|key| key.starts_with("features.network_proxy"))
    {
        command.env("CODEX_NETWORK_PROXY_ACTIVE", "1");
    }
    // The stub enforces no sandbox, so it removes the paths that twogate's probe would test.
    let mut args: Vec<_> = command_line.collect();
    if let Some(index) = args
        .iter()
        .position(|arg| arg.starts_with(".twogate-probe-"))
    {
        args.truncate(index + 2);
    }
    let error = command.args(args).exec();
    write_stderr(&format!("Failed to exec: {error}"));
    101
}

fn delete_thread(matches: &ArgMatches) -> u8 {
    let thread = get_value(matches, "thread").expect("the thread is required");
    u8::from(fs::remove_file(codex_rollout::get_rollout_path(&thread)).is_err())
}
