//! `doctor`: probes git, the repository's configuration, the providers and the sandboxes.

mod diagnostic;
mod live;
mod login;
mod policy;
mod sandbox;
mod toolchain;
mod workflow_lint;

use std::path::Path;
use std::time::Duration;

pub use diagnostic::{Diagnostic, DiagnosticStatus, DoctorReport, NamedDiagnostic};

use crate::config::{
    ADAPTER_FILE, EffectiveSetting, ROLE_FILE, Settings, Source, Verifier, list_effective_settings,
};
use crate::git::Repo;
use crate::model::{Provider, Providers};
use crate::provider::{Capabilities, Capability, find_program, get_spec};
use crate::secret::Redactor;
use crate::sys::process::map_in_parallel;
use crate::{Context, Result, router, text};

/// The optional probes of [`run_doctor`].
#[derive(Debug, Clone, Copy, Default)]
pub struct DoctorOptions {
    /// If set, runs one small turn with this timeout on each provider whose other probes pass.
    pub live_turn_timeout: Option<Duration>,
    /// Whether to run the repository's checks in the sandbox that a lane's gate would use.
    pub run_checks: bool,
}

/// Probes git, the repository's configuration and each provider.
pub fn run_doctor(context: &Context, options: DoctorOptions) -> Result<DoctorReport> {
    let mut report = DoctorReport::new();
    report.add("git", toolchain::probe_git(context));
    let repo = if report.is_healthy {
        report
            .add_with("repository", router::find_repository(context), |repo| {
                describe_repository(repo.as_ref())
            })
            .flatten()
    } else {
        None
    };
    let root = repo.as_ref().map_or(context.cwd.as_path(), Repo::root);
    let source = Source::Worktree(root);
    let settings = report.add_with("settings", Settings::load(context, source), |settings| {
        policy::describe_settings(context, repo.as_ref(), settings)
    });
    let verifier = report.add_with("verifier", Verifier::load(source), |verifier| {
        describe_verifier(root, verifier)
    });
    if settings.is_some()
        && let Some(verifier) = &verifier
    {
        report.settings = list_redacted_settings(context, source, verifier)?;
    }
    report.add("workflows", workflow_lint::lint_workflows(root));
    if repo.is_some() {
        report.add("pre-push hook", policy::describe_hook(context));
    }

    let providers = settings
        .as_ref()
        .and_then(|settings| settings.provider)
        .unwrap_or(Providers::Both);
    let probe_if_selected = |provider| {
        let is_writer = settings.as_ref().and_then(|settings| settings.writer) == Some(provider);
        if !is_writer && !providers.as_slice().contains(&provider) {
            return DoctorReport::new();
        }
        let mut report = probe_provider(context, root, provider, settings.as_ref());
        if report.is_healthy
            && let Some(timeout) = options.live_turn_timeout
            && let Some(verifier) = &verifier
        {
            let result = live::run_live_turn(context, verifier, provider, timeout);
            report.add(&format!("{provider} live turn"), result);
            report.model_turn_count += 1;
        }
        report
    };
    let all_providers = <Provider as strum::VariantArray>::VARIANTS;
    for provider_report in map_in_parallel(all_providers, |&provider| probe_if_selected(provider)) {
        report.merge(provider_report);
    }

    if let Some(settings) = &settings
        && !settings.checks.is_empty()
    {
        report.add(
            "check sandbox",
            sandbox::probe_check_sandbox(context, root, settings),
        );
    }
    if let Some(diagnostic) = toolchain::probe_search_path(context) {
        report.add("PATH", Ok(diagnostic));
    }
    if options.run_checks
        && let Some(repo) = &repo
        && let Some(settings) = &settings
    {
        for check in &settings.checks {
            let result = sandbox::run_sandboxed_check(context, repo, settings, check);
            report.add(&format!("check {}", check.name), result);
        }
    }
    // A cancellation makes the probes fail, and must not be reported as their failure.
    context.cancellation.check()?;
    Ok(report)
}

/// A command, such as `setup`, can contain a credential.
fn list_redacted_settings(
    context: &Context,
    source: Source,
    verifier: &Verifier,
) -> Result<Vec<EffectiveSetting>> {
    let redactor = Redactor::new(&context.env, &[]);
    let mut settings = list_effective_settings(context, source, verifier)?;
    for setting in &mut settings {
        let value = text::strip_control_codes(&redactor.redact(&setting.value));
        setting.value = text::collapse_whitespace(&value);
    }
    Ok(settings)
}

fn describe_repository(repo: Option<&Repo>) -> Diagnostic {
    match repo {
        Some(repo) => Diagnostic::ok(repo.root().to_string_lossy()),
        None => Diagnostic::warning("not in a git repository, so only `verify` can run"),
    }
}

fn describe_verifier(root: &Path, verifier: &Verifier) -> Diagnostic {
    let describe_source = |file, exists| if exists { file } else { "built in" };
    let role = describe_source(ROLE_FILE, verifier.role.is_some());
    let adapter = describe_source(ADAPTER_FILE, root.join(ADAPTER_FILE).exists());
    Diagnostic::ok(format!("role {role}, adapter {adapter}"))
}

/// Probes the program, capabilities, login and sandbox of `provider`, without a model turn.
fn probe_provider(
    context: &Context,
    root: &Path,
    provider: Provider,
    settings: Option<&Settings>,
) -> DoctorReport {
    let mut report = DoctorReport::new();
    let installation = find_program(context, provider)
        .and_then(|program| Ok((Capabilities::probe(context, provider, &program)?, program)));
    let installation = report.add_with(provider.name(), installation, |(capabilities, program)| {
        describe_version(provider, capabilities, program)
    });
    let Some((capabilities, program)) = installation else {
        return report;
    };
    let required = [Capability::Verify, Capability::Resume];
    report.add_with(
        &format!("{provider} capabilities"),
        capabilities.ensure_supported(&required),
        |()| Diagnostic::ok(get_spec(provider).list_required_flags(&required).join(" ")),
    );
    report.add(
        &format!("{provider} login"),
        login::probe_login(context, root, provider, &program),
    );
    if let Some(settings) = settings {
        report.add(
            &format!("{provider} sandbox"),
            sandbox::probe_provider_sandbox(context, root, provider, &program, settings),
        );
    }
    report
}

fn describe_version(provider: Provider, capabilities: &Capabilities, program: &Path) -> Diagnostic {
    match capabilities.format_untested_warning() {
        Some(warning) => Diagnostic::warning(warning).with_hint(format!(
            "if it fails, `{}`",
            get_spec(provider).format_install_command()
        )),
        None => Diagnostic::ok(format!("{} at {}", capabilities.version, program.display())),
    }
}
