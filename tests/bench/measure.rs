//! Measures the time and resource usage of commands.

use std::cell::Cell;
use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fixture::{Args, Call, Fixture};

/// Runs an operation once, and returns the duration of its measured part.
pub type Job<'a> = Box<dyn Fn() -> Duration + 'a>;

/// Returns the median duration of each job. The jobs alternate, so that system load affects them
/// equally.
pub fn measure_medians<const N: usize>(round_count: usize, jobs: [&Job; N]) -> [Duration; N] {
    // An unmeasured round warms the caches.
    for job in jobs {
        job();
    }
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..round_count {
        for (job, durations) in jobs.iter().zip(&mut samples) {
            durations.push(job());
        }
    }
    samples.map(|mut durations| {
        durations.sort();
        durations[durations.len() / 2]
    })
}

pub fn measure_duration(operation: impl FnOnce()) -> Duration {
    let start_time = Instant::now();
    operation();
    start_time.elapsed()
}

#[derive(Clone, Copy, Default)]
pub struct ResourceUsage {
    /// The peak RSS without child processes. Only Linux reports it; elsewhere it is 0.
    pub peak_megabytes: u64,
    pub git_process_count: usize,
}

thread_local! {
    /// `Some` while commands are profiled, which slows them down.
    static PROFILE: Cell<Option<ResourceUsage>> = const { Cell::new(None) };
}

/// Runs `job` once and profiles its command. Returns `None` if the job spawns no command.
pub fn measure_resources(job: &Job) -> Option<ResourceUsage> {
    PROFILE.set(Some(ResourceUsage::default()));
    job();
    PROFILE
        .take()
        .filter(|usage| usage.peak_megabytes > 0 || usage.git_process_count > 0)
}

fn profile_child(fixture: &Fixture, child: Child) -> Output {
    let pid = child.id();
    let waiter = std::thread::spawn(|| child.wait_with_output().unwrap());
    let mut peak_kibibytes = 0;
    while !waiter.is_finished() {
        peak_kibibytes = peak_kibibytes.max(read_peak_kibibytes(pid).unwrap_or(0));
        std::thread::sleep(Duration::from_micros(100));
    }
    let git_trace = fixture.read_file("../trace");
    PROFILE.set(Some(ResourceUsage {
        peak_megabytes: (peak_kibibytes * 1024).div_ceil(1_000_000),
        git_process_count: git_trace.matches("trace: built-in: git").count(),
    }));
    waiter.join().unwrap()
}

fn read_peak_kibibytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    field.split_whitespace().next()?.parse().ok()
}

/// Builds a command with piped streams for a program on the fixture's `PATH`.
///
/// The fixture's own `ChildProcess` polls for the exit, which would distort the measurements.
pub fn build_command(fixture: &Fixture, command_line: &str) -> Command {
    let args = command_line.into_args();
    let mut command = Command::new(fixture.root().join("bin").join(&args[0]));
    command
        .args(&args[1..])
        .current_dir(fixture.repo())
        .env_clear()
        .envs(fixture.create_context().env.iter())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn spawn_command(fixture: &Fixture, command_line: &str, input: &str) -> Child {
    let mut command = build_command(fixture, command_line);
    if PROFILE.get().is_some() {
        fixture.write_file("../trace", "");
        command.env("GIT_TRACE", fixture.path("../trace"));
    }
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    child
}

/// Creates a job that asserts `exit_code` and `expected_stdout`, so that a failure is never timed.
pub fn create_checked_job<'a>(
    fixture: &'a Fixture,
    command_line: &str,
    input: &str,
    exit_code: i32,
    expected_stdout: &'a str,
) -> Job<'a> {
    let command_line = command_line.to_owned();
    let input = input.to_owned();
    // The guard exits 0 for every decision, and allows a command by printing nothing.
    let expects_empty_stdout = command_line.ends_with("guard") && expected_stdout.is_empty();
    Box::new(move || {
        let start_time = Instant::now();
        let child = spawn_command(fixture, &command_line, &input);
        let output = if PROFILE.get().is_some() {
            profile_child(fixture, child)
        } else {
            child.wait_with_output().unwrap()
        };
        let duration = start_time.elapsed();
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let is_stdout_valid = if expects_empty_stdout {
            stdout.is_empty()
        } else {
            stdout.contains(expected_stdout)
        };
        assert!(
            output.status.code() == Some(exit_code) && is_stdout_valid,
            "{command_line} {input:.200}\n{}\n{stdout:.999}{stderr}",
            output.status
        );
        duration
    })
}

pub fn create_job<'a>(fixture: &'a Fixture, command_line: &str) -> Job<'a> {
    create_checked_job(fixture, command_line, "", 0, "")
}

/// Creates a job that runs the guard on `command`, and asserts `decision`. An empty one allows.
pub fn create_guard_job<'a>(fixture: &'a Fixture, command: &str, decision: &'a str) -> Job<'a> {
    let event = json!({"tool_input": {"command": command}}).to_string();
    create_checked_job(fixture, "twogate guard", &event, 0, decision)
}

/// Creates a job that runs `twogate prompt` on the lane `one`.
///
/// `status` runs first, unmeasured, so that the turn neither hashes an edit by a replayed call nor
/// records it as manual.
pub fn create_turn_job(fixture: &Fixture) -> Job<'_> {
    let scan_worktree = || {
        fixture.run_twogate("status");
    };
    add_setup(
        scan_worktree,
        create_job(fixture, "twogate prompt one Again"),
    )
}

/// Creates jobs that send the last turn and the last sandbox probe directly to the stub.
pub fn create_replay_jobs(fixture: &Fixture) -> [Job<'_>; 2] {
    let mut probes = fixture.list_probes().into_iter();
    let probe = probes.rfind(|probe| probe.has_arg("sandbox")).unwrap();
    [fixture.get_last_call(), probe].map(|call: Call| {
        let args = call.args.iter().map(String::as_str);
        let command_line = format!("codex {}", shlex::try_join(args).unwrap());
        create_checked_job(fixture, &command_line, &call.prompt, 0, "")
    })
}

/// Runs `setup`, unmeasured, before each run of `job`.
pub fn add_setup<'a>(setup: impl Fn() + 'a, job: Job<'a>) -> Job<'a> {
    Box::new(move || {
        setup();
        job()
    })
}
