//! The interface between the shared runtime and each stub.

use std::path::Path;

use clap::{ArgMatches, Command};

use super::protocol::{Call, Fault, Step, TokenUsage};
use super::rejection::Rejection;

/// The behaviour that differs between Codex and Claude Code.
pub trait Program {
    const NAME: &str;
    const VERSION: &str;
    const SIGTERM_EXIT_CODE: i32;
    const USAGE_EXIT_CODE: u8;

    /// Builds a parser for the subset of the real program's arguments that twogate may use.
    fn build_parser() -> Command;
    /// Fills in `call` from `matches` and stdin, or rejects it.
    fn parse_call(state_dir: &Path, matches: &ArgMatches, call: &mut Call)
    -> Result<(), Rejection>;
    /// Responds to a probe that has no expectation, and returns the exit code.
    fn run_default_probe(matches: &ArgMatches) -> u8;
    /// Prints the initial events of a turn, which report `thread` as its id.
    fn emit_start_events(call: &Call, thread: &str);
    /// Prints the events for `step`, such as those of a tool call.
    fn emit_step_events(call: &Call, step: &Step);
    /// Prints the final events of a turn, and returns the exit code.
    fn emit_final_events(
        call: &Call,
        response: Result<&str, &Fault>,
        usage: Option<TokenUsage>,
    ) -> u8;
}
