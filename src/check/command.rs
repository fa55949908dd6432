//! Runs a check's command once, and collects the end of its output.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::hints;
use crate::config::{Check, Sandbox};
use crate::model::{FailureKind, Provider};
use crate::provider::build_failure;
use crate::provider::codex::verify_check_sandbox;
use crate::sandbox::{Launcher, SandboxBackend, SandboxPolicy, SandboxRecord, format_startup_hint};
use crate::secret::Redactor;
use crate::sys::process::{LineAction, ProcessBuilder, ProcessOptions, SHELL, Termination};
use crate::{Context, Error, Result, text};

/// The first line of output. Without it the command did not start, whatever the exit status is.
const START_MARKER: &str = "twogate: the check begins";

/// The number of bytes kept from the end of a check's output.
pub(super) const TAIL_BYTES: usize = 8 << 10;
/// The number of bytes that are redacted, so that a secret which straddles the start of the tail is
/// still recognised.
const WINDOW_BYTES: usize = 4 * TAIL_BYTES;

/// Replaces [`START_MARKER`] if the sandbox does not mask the file that it should.
const UNMASKED_MARKER: &str = "twogate: the sandbox hides nothing";

const EXIT_COMMAND_NOT_FOUND: i32 = 127;

const SANDBOX_HINT: &str = "CL_CHECK_SANDBOX=danger-full-access runs checks without one";

/// The result of running a check's command once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CheckRun {
    pub passed: bool,
    /// How the process terminated, such as "exit 1" or "timed out after 600 s".
    pub status: String,
    /// The end of stdout and stderr, interleaved and redacted.
    pub output_tail: String,
    pub duration_ms: u64,
}

impl CheckRun {
    pub(super) fn add_hint(&mut self, hint: &str) {
        self.output_tail.extend(["\ntwogate: ", hint]);
    }
}

/// Collects the lines that follow the start marker, within a bounded size.
#[derive(Default)]
struct OutputCollector {
    has_started: bool,
    is_unmasked: bool,
    text: String,
}

impl OutputCollector {
    fn add_line(&mut self, line: &str) {
        if !self.has_started {
            self.has_started = line == START_MARKER;
            self.is_unmasked |= line == UNMASKED_MARKER;
            return;
        }
        self.text.extend([line, "\n"]);
        if self.text.len() > 2 * WINDOW_BYTES {
            let dropped_bytes = self.text.len() - take_tail(&self.text, WINDOW_BYTES).len();
            self.text.drain(..dropped_bytes);
        }
    }
}

/// One check, and the state that its runs share.
pub(super) struct CheckCommand<'a> {
    pub context: &'a Context,
    /// What messages call the command: `check` or `fix`.
    pub noun: &'static str,
    pub check: &'a Check,
    pub redactor: &'a Redactor,
    pub process_options: &'a ProcessOptions<'a>,
}

impl CheckCommand<'_> {
    /// Runs the command under `policy`, within the check's timeout.
    pub fn run(&self, policy: &SandboxPolicy) -> Result<CheckRun> {
        Ok(self
            .run_if_masked(policy, "".as_ref())?
            .expect("the empty path cannot be opened"))
    }

    /// Like [`Self::run`], but returns `None` without running the command if the sandbox lets it
    /// open `masked_file`.
    pub fn run_if_masked(
        &self,
        policy: &SandboxPolicy,
        masked_file: &Path,
    ) -> Result<Option<CheckRun>> {
        let Self {
            context,
            noun,
            check,
            redactor,
            process_options,
        } = *self;
        let start_time = Instant::now();
        let script = format!(
            "if [ -n \"$2\" ] && (: <\"$2\") 2>/dev/null; then echo \"{UNMASKED_MARKER}\"; \
             exit; fi; echo \"{START_MARKER}\"; exec {SHELL} -c \"$1\" 2>&1"
        );
        let _record = SandboxRecord::create(policy, &process_options.tag)?;
        let sandbox = self.prepare_sandbox(policy)?;
        let process = match &sandbox {
            Some((_, launcher)) => launcher.build_command(&script),
            None => ProcessBuilder::with_env(SHELL.as_ref(), &policy.root, policy.env.clone())
                .args(["-c", &script, "sh"]),
        };
        let process_options = ProcessOptions {
            timeout: check.timeout,
            ..process_options.clone()
        };
        let mut collector = OutputCollector::default();
        let output = process.args([&check.run]).args([masked_file]).run(
            context,
            &process_options,
            start_time,
            &mut |line| {
                collector.add_line(line);
                Ok(LineAction::Continue)
            },
        )?;
        if collector.is_unmasked {
            return Ok(None);
        }
        if !collector.has_started && !matches!(output.termination, Termination::TimedOut(_)) {
            let cause = format!(
                "the {noun} {:?} did not start ({})",
                check.name,
                redactor.redact(&output.describe_termination())
            );
            return Err(build_start_error(
                sandbox.map(|(backend, _)| backend),
                &cause,
            ));
        }
        let duration_ms = crate::sys::to_millis(start_time.elapsed());
        let mut run = CheckRun {
            passed: output.termination.code() == Some(0),
            status: output.termination.to_string(),
            output_tail: format_tail(&collector.text, redactor),
            duration_ms,
        };
        if output.termination.code() == Some(EXIT_COMMAND_NOT_FOUND) {
            if let Some(program) = hints::find_missing_program(&check.run, &run.output_tail) {
                return Err(Error::input(
                    format!(
                        "the {noun} {:?} could not run: `{program}` is not on PATH",
                        check.name
                    ),
                    format!("install {program} or put it on PATH, then run the command again"),
                ));
            }
            run.status += ", a command was not found";
        }
        if !run.passed {
            let transcript = format!("{}\n{}", check.run, run.output_tail);
            for hint in hints::list_policy_hints(context, policy, &transcript) {
                run.add_hint(&hint);
            }
        }
        Ok(Some(run))
    }

    /// Returns `None` if `policy` has no sandbox.
    fn prepare_sandbox(
        &self,
        policy: &SandboxPolicy,
    ) -> Result<Option<(SandboxBackend, Launcher)>> {
        if policy.mode == Sandbox::DangerFullAccess {
            return Ok(None);
        }
        let (backend, program) = find_backend(self.context)?;
        if backend == SandboxBackend::Codex {
            verify_check_sandbox(self.context, &program, policy, self.process_options)
                .map_err(add_sandbox_hint)?;
        }
        let launcher = Launcher::new(self.context, backend, &program, policy)?;
        Ok(Some((backend, launcher)))
    }
}

fn build_start_error(backend: Option<SandboxBackend>, cause: &str) -> Error {
    match backend {
        None => Error::input(cause, "correct its `run` in twogate.toml"),
        Some(SandboxBackend::Bubblewrap) => Error::input(
            format!("bubblewrap cannot start, so {cause}"),
            format!("{}; {SANDBOX_HINT}", format_startup_hint(cause)),
        ),
        Some(SandboxBackend::Codex) => {
            let detail = format!("its sandbox cannot start, so {cause}");
            add_sandbox_hint(build_failure(Provider::Codex, FailureKind::Sandbox, &detail).into())
        }
    }
}

/// Adds the setting that runs checks with no sandbox to the hint of a sandbox that cannot start.
fn add_sandbox_hint(mut error: Error) -> Error {
    if let Error::Provider(failures) = &mut error {
        for failure in failures
            .iter_mut()
            .filter(|failure| failure.kind == FailureKind::Sandbox)
        {
            failure.hint = format!("{}; {SANDBOX_HINT}", failure.hint);
        }
    }
    error
}

/// Returns the backend and the program that sandbox checks on this machine.
pub(crate) fn find_backend(context: &Context) -> Result<(SandboxBackend, PathBuf)> {
    SandboxBackend::find(context, &SandboxBackend::FOR_CHECKS).ok_or_else(|| {
        Error::input(
            "no sandbox is installed for checks to run in",
            format!("{}; {SANDBOX_HINT}", SandboxBackend::INSTALL_HINT),
        )
    })
}

fn take_tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Strips control codes before redacting, since they may split a secret.
fn format_tail(output: &str, redactor: &Redactor) -> String {
    take_tail(
        &redactor.redact_for_publication(&text::strip_control_codes(output)),
        TAIL_BYTES,
    )
    .trim_end()
    .to_owned()
}
