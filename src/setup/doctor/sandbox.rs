//! Probes the sandboxes of turns and checks.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::diagnostic::Diagnostic;
use crate::check::{self, SandboxChoice};
use crate::config::{Check, Sandbox, Settings};
use crate::containment::{Containment, Workload};
use crate::git::Repo;
use crate::model::{FailureKind, Provider};
use crate::provider::codex::verify_check_sandbox;
use crate::provider::verify_sandbox;
use crate::sandbox::{Launcher, ProbeOutcome, SandboxBackend, format_startup_hint, probe_policy};
use crate::sys::process::{PROBE_TIMEOUT, ProcessOptions};
use crate::{Context, Error, Progress, Result};

/// Serializes the providers' probes, because each creates and removes the same mount points.
static PROBE_LOCK: Mutex<()> = Mutex::new(());

/// Verifies that `provider` enforces the policies of a review and of a write turn, and warns of
/// settings that widen them. The write turn's failure is a warning unless `provider` is the writer.
pub(super) fn probe_provider_sandbox(
    context: &Context,
    root: &Path,
    provider: Provider,
    program: &Path,
    settings: &Settings,
) -> Result<Diagnostic> {
    // Each variable, with its current and its default mode.
    let modes = [
        ("CL_PLAN_SANDBOX", settings.plan_sandbox, Sandbox::ReadOnly),
        (
            "CL_REVIEW_SANDBOX",
            settings.review_sandbox,
            Sandbox::ReadOnly,
        ),
        ("CL_SANDBOX", settings.sandbox, Sandbox::WorkspaceWrite),
        (
            "CL_CHECK_SANDBOX",
            settings.check_sandbox,
            Sandbox::WorkspaceWrite,
        ),
    ];
    let variables = modes.map(|(variable, ..)| variable).join(", ");
    let verify_workload = |workload| {
        let _guard = PROBE_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        let containment = Containment::new(context, root, workload, settings)?;
        verify_sandbox(context, provider, program, workload, &containment)
            .map_err(|error| add_full_access_hint(error, &variables))
    };
    verify_workload(Workload::Review)?;
    if let Err(error) = verify_workload(Workload::Write) {
        if provider == settings.writer.unwrap_or(Provider::DEFAULT_WRITER) {
            return Err(error);
        }
        let failure = Diagnostic::from_error(&error);
        return Ok(Diagnostic {
            hint: failure.hint,
            ..Diagnostic::warning(format!("it cannot write a lane: {}", failure.detail))
        });
    }
    let mut overrides = Vec::new();
    for (variable, mode, default_mode) in modes {
        if mode > default_mode {
            overrides.push(format!("{variable}={}", mode.name()));
        }
    }
    if settings.net {
        overrides.push("CL_NET=1".to_owned());
    }
    if overrides.is_empty() {
        return Ok(Diagnostic::ok("it starts, and enforces its policy"));
    }
    Ok(Diagnostic::warning(format!(
        "widened by {}",
        overrides.join(", ")
    )))
}

/// Verifies that the sandbox of checks starts and enforces its policy.
pub(super) fn probe_check_sandbox(
    context: &Context,
    root: &Path,
    settings: &Settings,
) -> Result<Diagnostic> {
    if settings.check_sandbox == Sandbox::DangerFullAccess {
        return Ok(Diagnostic::warning("disabled by CL_CHECK_SANDBOX"));
    }
    let (backend, program) = check::find_backend(context)?;
    crate::sandbox::recover_abandoned_sandboxes(context, root);
    let policy = Containment::new(context, root, Workload::Check, settings)?.policy;
    let process_options = ProcessOptions::new(PROBE_TIMEOUT);
    match backend {
        SandboxBackend::Codex => verify_check_sandbox(context, &program, &policy, &process_options)
            .map_err(|error| add_full_access_hint(error, "CL_CHECK_SANDBOX"))?,
        SandboxBackend::Bubblewrap => {
            let launcher = Launcher::new(context, backend, &program, &policy)?;
            ensure_enforced(probe_policy(context, &launcher, &policy, &process_options)?)?;
        }
    }
    Ok(Diagnostic::ok(format!("enforced by {}", program.display())))
}

fn ensure_enforced(bubblewrap_outcome: ProbeOutcome) -> Result<()> {
    match bubblewrap_outcome {
        ProbeOutcome::Enforced => Ok(()),
        ProbeOutcome::Violated(violation) => Err(Error::input(
            format!("bwrap does not enforce the policy: {violation}"),
            "reinstall bubblewrap",
        )),
        ProbeOutcome::NotStarted(output) => Err(Error::input(
            format!(
                "its sandbox cannot start (bwrap: {})",
                output.describe_termination()
            ),
            format_full_access_hint(&format_startup_hint(&output.stderr), "CL_CHECK_SANDBOX"),
        )),
    }
}

/// Suggests disabling a sandbox that cannot start. Any other `error` is returned unchanged.
fn add_full_access_hint(error: Error, variables: &str) -> Error {
    if let Error::Provider(failures) = &error
        && let Some(failure) = failures.first()
        && failure.kind == FailureKind::Sandbox
    {
        return Error::input(
            &failure.detail,
            format_full_access_hint(&failure.hint, variables),
        );
    }
    error
}

fn format_full_access_hint(startup_hint: &str, variables: &str) -> String {
    format!(
        "{startup_hint}; or, on a machine that is itself a sandbox, set {variables} to \
         danger-full-access"
    )
}

/// Runs `check` on the worktree, in the sandbox that a lane's gate would use.
pub(super) fn run_sandboxed_check(
    context: &Context,
    repo: &Repo,
    settings: &Settings,
    check: &Check,
) -> Result<Diagnostic> {
    context.report(Progress::Phase(format!("running the check {}", check.name)));
    let process_options = ProcessOptions::new(check.timeout);
    let sandbox = SandboxChoice::Sandboxed(settings);
    let run = check::run_command(context, repo, check, sandbox, &process_options)?;
    if run.passed {
        return Ok(Diagnostic::ok("passed"));
    }
    let hint = "if it passes outside the sandbox, open what it needs with CL_WRITABLE_ROOTS, \
                CL_NET or CL_CHECK_SANDBOX";
    Ok(Diagnostic::failed(format!("{}\n{}", run.status, run.output_tail)).with_hint(hint))
}
