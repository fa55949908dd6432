//! A strict test double of Claude Code in print mode. It accepts read-only runs with a schema, and
//! the turns of a lane.

mod claude_args;
mod claude_events;
mod claude_reviewer;
mod claude_writer;
mod runtime;

use std::path::Path;
use std::process::ExitCode;

use clap::{ArgMatches, Command};
use runtime::protocol::{Call, CallKind, Fault, Step, TokenUsage};
use runtime::stdio::write_stdout;
use runtime::{Program, Rejection};
use serde_json::json;

fn main() -> ExitCode {
    runtime::main::<Claude>()
}

struct Claude;

impl Program for Claude {
    const NAME: &str = "claude";
    const VERSION: &str = "2.1.361 (Claude Code)";
    const SIGTERM_EXIT_CODE: i32 = 143;
    const USAGE_EXIT_CODE: u8 = 1;

    fn build_parser() -> Command {
        claude_args::build_parser()
    }

    fn parse_call(
        state_dir: &Path,
        matches: &ArgMatches,
        call: &mut Call,
    ) -> Result<(), Rejection> {
        if claude_writer::is_turn(matches) {
            return claude_writer::parse_turn(state_dir, matches, call);
        }
        claude_args::parse_call(matches, call)?;
        if call.kind == CallKind::Verify {
            claude_reviewer::open_session(state_dir, call)?;
        }
        Ok(())
    }

    fn run_default_probe(_: &ArgMatches) -> u8 {
        write_stdout(
            &json!({"loggedIn": true, "authMethod": "claude.ai", "apiProvider": "firstParty"}),
        );
        0
    }

    fn emit_start_events(call: &Call, session_id: &str) {
        claude_events::emit_start_events(call, session_id);
    }

    fn emit_step_events(call: &Call, step: &Step) {
        claude_events::emit_step_events(call, step);
    }

    fn emit_final_events(
        call: &Call,
        response: Result<&str, &Fault>,
        usage: Option<TokenUsage>,
    ) -> u8 {
        if response == Err(&Fault::ThreadLost) {
            return claude_writer::emit_missing_session(call);
        }
        claude_events::emit_final_events(call, response, usage)
    }
}
