//! Enforces a sandbox policy on Codex, regardless of user, project and managed settings.

use std::path::Path;

use itertools::Itertools;

use super::config::CodexConfig;
use super::policy::{check_layers, select_profile};
use super::spec::SPEC;
use crate::containment::Containment;
use crate::model::FailureKind;
use crate::provider::command::{build_command, build_probe_failure};
use crate::sandbox::codex::{
    PROFILE, READ_ONLY_PROFILE, build_config_args, build_env_args, build_isolation_args,
    build_profile_args, build_selection_args, quote,
};
use crate::sandbox::{
    Launcher, ProbeOutcome, Sandbox, SandboxBackend, SandboxGuard, SandboxPolicy, probe_policy,
};
use crate::sys::process::{
    NEUTRAL_DIR, PROBE_TIMEOUT, ProcessBuilder, ProcessOptions, run_in_parallel,
};
use crate::{Context, Progress, Result};

/// A sandbox that has been shown to enforce its policy in `codex exec`.
pub(crate) struct VerifiedSandbox {
    pub(super) config: CodexConfig,
    /// The permission profile. `None` is `--sandbox danger-full-access`.
    pub profile: Option<&'static str>,
    /// The arguments that define the policy, apart from the environment.
    args: Vec<String>,
}

/// Fails unless `codex exec` would enforce `containment`. In a turn, a broken sandbox looks like
/// success.
pub(crate) fn verify_exec_sandbox(
    context: &Context,
    program: &Path,
    containment: &Containment,
    process_options: &ProcessOptions,
) -> Result<VerifiedSandbox> {
    let policy = &containment.policy;
    let probe_profile = |policy: &SandboxPolicy, profile| {
        if policy.mode == Sandbox::DangerFullAccess {
            return Ok(());
        }
        run_probe(
            context,
            &Launcher::for_codex_exec(context, program, policy, profile)?,
            policy,
            process_options,
        )
    };
    let (mut probe_result, config) = run_in_parallel(
        || probe_profile(policy, PROFILE),
        || CodexConfig::load(context, program, &policy.root, process_options),
    );
    // The configuration comes first: it names the cause of a failed probe.
    let config = config?;
    let profile = select_profile(&config, containment)?;
    let args = build_policy_args(containment, &config, profile);
    check_layers(&config, policy, &args)?;
    if profile == Some(READ_ONLY_PROFILE) {
        if let Some(path) = policy.unreadable_paths.first() {
            context.report(Progress::Warning(format!(
                "codex can read login files such as {}, because `[allowed_permission_profiles]` in \
                 its managed requirements.toml does not allow `{PROFILE}`",
                path.display()
            )));
        }
        let mut policy = policy.clone();
        policy.unreadable_paths.clear();
        probe_result = probe_profile(&policy, READ_ONLY_PROFILE);
    }
    probe_result?;
    Ok(VerifiedSandbox {
        config,
        profile,
        args,
    })
}

/// Fails unless `codex sandbox` would enforce a check's `policy`. Managed requirements do not apply
/// to it.
pub(crate) fn verify_check_sandbox(
    context: &Context,
    program: &Path,
    policy: &SandboxPolicy,
    process_options: &ProcessOptions,
) -> Result<()> {
    let process_options = &ProcessOptions {
        timeout: PROBE_TIMEOUT,
        ..process_options.clone()
    };
    let (probe_result, config) = run_in_parallel(
        || {
            run_probe(
                context,
                &Launcher::new(context, SandboxBackend::Codex, program, policy)?,
                policy,
                process_options,
            )
        },
        || CodexConfig::load(context, program, &policy.root, process_options),
    );
    let mut args = build_profile_args(policy);
    args.extend(build_env_args(&context.env, &policy.env, None));
    check_layers(&config?, policy, &args)?;
    probe_result
}

fn run_probe(
    context: &Context,
    launcher: &Launcher,
    policy: &SandboxPolicy,
    process_options: &ProcessOptions,
) -> Result<()> {
    let failure = match probe_policy(context, launcher, policy, process_options)? {
        ProbeOutcome::Enforced => return Ok(()),
        ProbeOutcome::Violated(violation) => {
            let detail = format!(
                "its configuration changes the {} sandbox: {violation}",
                policy.mode.name()
            );
            SPEC.build_failure(FailureKind::Policy, &detail)
        }
        ProbeOutcome::NotStarted(output) => build_probe_failure(
            &SPEC,
            &output,
            FailureKind::Sandbox,
            "its sandbox cannot start",
        ),
    };
    Err(failure.into())
}

fn build_policy_args(
    containment: &Containment,
    config: &CodexConfig,
    profile: Option<&str>,
) -> Vec<String> {
    let policy = &containment.policy;
    let mut args = build_isolation_args(&policy.root);
    match profile {
        Some(profile) => args.extend(build_selection_args(policy, profile)),
        None => args.extend(["--sandbox", policy.mode.name()].map(str::to_owned)),
    }
    if !containment.allows_web_search {
        args.extend(["--web-search", "disabled"].map(str::to_owned));
    }
    // A sub-agent has settings of its own, and its tokens are not counted. A login shell exports
    // credentials again.
    let assignments = [
        "approval_policy=\"never\"",
        "notify=[]",
        "agents.enabled=false",
        "allow_login_shell=false",
    ];
    args.extend(assignments.into_iter().flat_map(build_config_args));
    // A managed policy may turn approvals back on. `exec` rejects each request that requires the
    // user.
    if config
        .values
        .approvals_reviewer
        .as_deref()
        .is_some_and(|reviewer| reviewer != "user")
    {
        args.extend(build_config_args("approvals_reviewer=\"user\""));
    }
    // For the snapshot, Codex runs the user's shell start-up files in the worktree, outside the
    // sandbox.
    args.extend(["--disable", "shell_snapshot"].map(str::to_owned));
    if !config.values.mcp_servers.is_empty() {
        // Servers can only be disabled by name, and a dotted key cannot spell a name with a dot.
        let names = config.values.mcp_servers.keys();
        let entries = names
            .map(|name| format!("{}={{enabled=false}}", quote(name)))
            .join(",");
        args.extend(build_config_args(format!("mcp_servers={{{entries}}}")));
    }
    args
}

impl VerifiedSandbox {
    /// A `codex exec` command with `extra_args`, for which `policy` is enforced until the guard is
    /// dropped.
    pub(super) fn build_exec_command<'a>(
        &self,
        context: &Context,
        program: &'a Path,
        policy: &SandboxPolicy,
        extra_args: Vec<String>,
    ) -> Result<(ProcessBuilder<'a>, SandboxGuard)> {
        let guard = SandboxGuard::new(context, policy)?;
        let temp_dir = guard.temp_dir().path();
        // Even a non-login shell reads start-up files: zsh from `ZDOTDIR`, and bash at level 1 on a
        // socket.
        let command_env = policy.env.without(|name, _| name == "BASH_ENV");
        let command_env = command_env
            .with("TMPDIR", temp_dir)
            .with("ZDOTDIR", "/dev/null")
            .with("SHLVL", "2");
        let command_env = command_env.with("PWD", &policy.root);
        let command =
            build_command(context, program, NEUTRAL_DIR.as_ref()).set_env([("TMPDIR", temp_dir)]);
        let user_policy = &self.config.values.shell_environment_policy;
        let mut args = build_env_args(command.env(), &command_env, Some(user_policy)).to_vec();
        args.extend(extra_args);
        check_layers(&self.config, policy, &args)?;
        let command = command.args([
            "exec",
            "--json",
            "--cd",
            &policy.root.to_string_lossy(),
            "--ignore-rules",
        ]);
        Ok((command.args(&self.args).args(args), guard))
    }
}
