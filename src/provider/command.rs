//! Finds a provider's program, and runs probes: commands that call no model.

use std::path::{Path, PathBuf};

use super::spec::BackendSpec;
use crate::model::{Failure, FailureKind};
use crate::sys::process::{
    NEUTRAL_DIR, PROBE_TIMEOUT, ProcessBuilder, ProcessOptions, ProcessOutput, Termination,
};
use crate::sys::program::ProgramResolver;
use crate::sys::temp_dir;
use crate::{Context, Result, git};

pub(super) fn find_program(context: &Context, spec: &BackendSpec) -> Result<PathBuf> {
    let resolver = ProgramResolver::new(context);
    resolver.find_program(spec.program).ok_or_else(|| {
        let detail = format!("`{}` is not on PATH", spec.program);
        let mut failure = spec.build_failure(FailureKind::Missing, &detail);
        if let Some(hint) = resolver.explain_skipped_program(spec.program) {
            failure.hint = hint;
        }
        failure.into()
    })
}

/// Returns a command that discovers its repository from `directory`, even under a git hook.
pub(crate) fn build_command<'a>(
    context: &Context,
    program: &'a Path,
    directory: &'a Path,
) -> ProcessBuilder<'a> {
    let env = git::remove_repo_variables(&ProgramResolver::new(context).build_env());
    ProcessBuilder::with_env(program, directory, env)
}

/// Runs `program` with `args`, and returns its standard output. Fails unless it exits with status
/// 0. `display_name` identifies the program in the failure.
pub(super) fn read_probe_output(
    context: &Context,
    spec: &BackendSpec,
    program: &Path,
    display_name: &str,
    args: &[&str],
) -> Result<String> {
    let (output, stdout) = build_command(context, program, NEUTRAL_DIR.as_ref())
        .args(args)
        .capture(context, &ProcessOptions::new(PROBE_TIMEOUT))?;
    if output.termination.code() == Some(0) {
        return Ok(stdout);
    }
    let description = format!("`{display_name} {}` failed", args.join(" "));
    Err(build_probe_failure(spec, &output, FailureKind::NotStarted, &description).into())
}

/// Runs a login query in an empty directory. A project's settings do not affect a call, so they
/// must not affect this result.
pub(super) fn run_login_query(
    context: &Context,
    program: &Path,
    args: &[&str],
) -> Result<(ProcessOutput, String)> {
    let directory = temp_dir::create(context)?;
    build_command(context, program, directory.path())
        .args(args)
        .capture(context, &ProcessOptions::new(PROBE_TIMEOUT))
}

/// Returns the failure of a probe with `output`: of `kind`, unless it timed out or did not start.
pub(super) fn build_probe_failure(
    spec: &BackendSpec,
    output: &ProcessOutput,
    kind: FailureKind,
    description: &str,
) -> Failure {
    let kind = match output.termination {
        Termination::TimedOut(_) => FailureKind::Timeout,
        Termination::NotStarted(_) => FailureKind::NotStarted,
        Termination::Exited(_) | Termination::Killed => kind,
    };
    let detail = format!("{description} ({})", output.describe_termination());
    spec.build_failure(kind, &detail)
}
