//! Executes the steps of an expectation.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::process::{Process, apply_env_policy, build_command};
use super::program::Program;
use super::protocol::{Call, CallKind, Expectation, Fault, Response, Step};
use super::rejection::{Rejection, ensure};
use super::stdio::{write_stderr, write_stdout};

/// Returns the stub's exit code.
pub fn execute_expectation<P: Program>(
    state_dir: &Path,
    process: &Process,
    call: &Call,
    expectation: &Expectation,
) -> Result<u8, Rejection> {
    let steps = add_implicit_steps(expectation);
    if steps.contains(&Step::IgnoreSigterm) {
        process.ignore_sigterm();
    }
    let write_detector = (expectation.kind == CallKind::Implement)
        .then(|| ConcurrentWriteDetector::register(state_dir, call));
    let mut exit_code = 0;
    for step in &steps {
        let reject_step = |error: io::Error| Rejection::new(format!("{step:?}: {error}"));
        match step {
            Step::Start(reported_thread) => {
                let thread = reported_thread.as_ref().or(call.thread.as_ref());
                P::emit_start_events(call, thread.expect("a turn has a thread"));
            }
            Step::Finish => exit_code = emit_response::<P>(call, expectation)?,
            Step::Write(path, text) => {
                write_file(&call.cwd.join(path), text).map_err(reject_step)?;
            }
            Step::Delete(path) => fs::remove_file(call.cwd.join(path)).map_err(reject_step)?,
            Step::Shell(script) => {
                run_shell(call, script)?;
            }
            Step::Stdout(line) => write_stdout(line),
            Step::Stderr(line) => write_stderr(line),
            Step::Pause(name) => process.pause_at(name),
            Step::Hang => process.pause_at("hang"),
            Step::IgnoreSigterm | Step::Compact | Step::Reroute(_) | Step::RecordUsage(_) => {}
            Step::Fork { setsid } => process.fork_child(*setsid),
            Step::Exit(exit_code) => return Ok(*exit_code),
        }
        if !expectation.kind.is_probe() {
            P::emit_step_events(call, step);
        }
        if let Some(detector) = &write_detector {
            detector.check_single_writer()?;
        }
    }
    Ok(exit_code)
}

/// Returns the steps of `expectation`, with `Start` first and `Finish` last if a turn omits them.
fn add_implicit_steps(expectation: &Expectation) -> Vec<Step> {
    let mut steps = expectation.steps.clone();
    if expectation.kind.is_probe() {
        return steps;
    }
    let has_start = steps.iter().any(|step| matches!(step, Step::Start(_)));
    if !has_start && expectation.response != Response::Failure(Fault::ThreadLost) {
        steps.insert(0, Step::Start(None));
    }
    if !steps.contains(&Step::Finish) {
        steps.push(Step::Finish);
    }
    steps
}

fn emit_response<P: Program>(call: &Call, expectation: &Expectation) -> Result<u8, Rejection> {
    let emit_events =
        |response: Result<&str, &Fault>| P::emit_final_events(call, response, expectation.usage);
    Ok(match &expectation.response {
        Response::Text(text) => emit_events(Ok(text)),
        Response::CommandOutput(script) => emit_events(Ok(run_shell(call, script)?.trim_end())),
        Response::Failure(fault) => emit_events(Err(fault)),
    })
}

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("a file has a parent directory"))?;
    fs::write(path, text)
}

/// Runs `script` in the call's directory with the prompt on stdin, and returns its stdout.
fn run_shell(call: &Call, script: &str) -> Result<String, Rejection> {
    let mut prompt_file = tempfile::tempfile().expect("the temporary directory is writable");
    prompt_file
        .write_all(call.prompt.as_bytes())
        .expect("the temporary file is writable");
    prompt_file
        .rewind()
        .expect("the temporary file is seekable");
    let mut command = build_command("sh");
    apply_env_policy(&mut command, &call.config);
    let output = command
        .args(["-ec", script])
        .current_dir(&call.cwd)
        .stdin(prompt_file)
        .output()
        .expect("sh is on PATH");
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure(
        output.status.success(),
        &format!("`{script}` failed: {stderr}"),
    )?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Detects two write turns in one worktree.
///
/// Each turn writes its pid to the worktree's file, so the earlier turn reads the later one's pid.
struct ConcurrentWriteDetector {
    pid_file: PathBuf,
}

impl ConcurrentWriteDetector {
    fn register(state_dir: &Path, call: &Call) -> Self {
        let mut hasher = DefaultHasher::new();
        call.cwd.hash(&mut hasher);
        let pid_file = state_dir.join(format!("writer-{:x}", hasher.finish()));
        fs::write(&pid_file, call.pid.to_string()).expect("the state directory is writable");
        Self { pid_file }
    }

    fn check_single_writer(&self) -> Result<(), Rejection> {
        let Ok(pid) = fs::read_to_string(&self.pid_file) else {
            return Ok(());
        };
        ensure(
            pid == std::process::id().to_string(),
            &format!("a second writer, pid {pid}, started in this worktree"),
        )
    }
}
