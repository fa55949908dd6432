//! The code that both stubs share: record the call, find its expectation, and execute it.

pub mod args;
mod execute;
mod matching;
pub mod process;
mod program;
pub mod protocol;
mod rejection;
pub mod reviewer;
pub mod stdio;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::error::ErrorKind;
use process::Process;
pub use program::Program;
use protocol::{Call, CallKind};
pub use rejection::{Rejection, ensure};
use stdio::{write_stderr, write_stdout};

pub fn main<P: Program>() -> ExitCode {
    if env::var_os(protocol::STATE_DIR_ENV).is_none() {
        write_stderr(&format!(
            "stub-{} is a test double and requires {}",
            P::NAME,
            protocol::STATE_DIR_ENV
        ));
        return ExitCode::FAILURE;
    }
    let state_dir = get_state_dir();
    let process = Process::register(&state_dir, P::SIGTERM_EXIT_CODE);
    let mut call = capture_call(P::NAME);
    match handle_call::<P>(&state_dir, &process, &mut call) {
        Ok(exit_code) => exit_code.into(),
        Err(Rejection { exit_code, reason }) => {
            let message = format!("{} {}: {reason}", P::NAME, call.args.join(" "));
            protocol::write_json(
                &state_dir.join(format!("rejected/{}.json", call.pid)),
                &message,
            );
            write_stderr(&format!("stub-{}: {reason}", P::NAME));
            exit_code.into()
        }
    }
}

pub fn get_state_dir() -> PathBuf {
    env::var_os(protocol::STATE_DIR_ENV)
        .expect("main checked that the variable is set")
        .into()
}

pub fn generate_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!(
        "{}-{}-7{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}

/// Describes the current process. [`Program::parse_call`] fills in the remaining fields.
fn capture_call(program: &str) -> Call {
    let decode_lossy = |text: OsString| text.to_string_lossy().into_owned();
    Call {
        program: program.to_owned(),
        kind: CallKind::Probe(String::new()),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        args: env::args_os().skip(1).map(decode_lossy).collect(),
        cwd: env::current_dir().expect("the working directory exists"),
        env: env::vars_os()
            .map(|(name, value)| (decode_lossy(name), decode_lossy(value)))
            .collect(),
        prompt: String::new(),
        instructions: None,
        schema: None,
        model: None,
        effort: None,
        sandbox: None,
        config: BTreeMap::new(),
        thread: None,
    }
}

/// Returns the exit code of an accepted call. A rejected call is recorded too.
fn handle_call<P: Program>(
    state_dir: &Path,
    process: &Process,
    call: &mut Call,
) -> Result<u8, Rejection> {
    let is_unsupported = |name: &str| {
        state_dir
            .join(format!("unsupported/{}.{name}", P::NAME))
            .exists()
    };
    let parser = args::remove_unsupported(&P::build_parser(), &is_unsupported);
    let parsed_args = parser.try_get_matches_from(env::args_os());
    let is_version_query = call.args == ["--version"];
    let validation = match &parsed_args {
        Ok(matches) => P::parse_call(state_dir, matches, call),
        Err(error) => {
            call.kind = CallKind::Probe(call.args.join(" "));
            if is_version_query || error.kind() == ErrorKind::DisplayHelp {
                Ok(())
            } else {
                Err(Rejection::with_exit_code(
                    P::USAGE_EXIT_CODE,
                    error.to_string(),
                ))
            }
        }
    };
    record_call(state_dir, call);
    validation?;

    let mismatches = match matching::take_expectation(state_dir, call) {
        Ok(expectation) => {
            return execute::execute_expectation::<P>(state_dir, process, call, &expectation);
        }
        Err(mismatches) => mismatches,
    };
    if !call.kind.is_probe() {
        return Err(Rejection::new(format!(
            "no expectation matches this {:?} turn{}",
            call.kind,
            mismatches.concat()
        )));
    }
    match &parsed_args {
        Ok(matches) => return Ok(P::run_default_probe(matches)),
        Err(_) if is_version_query => write_stdout(P::VERSION),
        Err(help) => write_stdout(help),
    }
    Ok(0)
}

fn record_call(state_dir: &Path, call: &Call) {
    let timestamp_ns = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .expect("the system time is after 1970")
        .as_nanos();
    protocol::write_json(
        &state_dir.join(format!("calls/{timestamp_ns}-{}.json", call.pid)),
        call,
    );
}
