//! The repository's own checks. A result counts only if the check ran on the reviewed tree.

mod clean_copy;
mod command;
mod excluded_files;
mod hints;
mod integrity;
mod other_checkouts;

use std::collections::BTreeSet;

use clean_copy::CleanCopy;
use command::CheckCommand;
pub(crate) use command::{CheckRun, find_backend};
use excluded_files::ExcludedFiles;
pub(crate) use integrity::{Modification, ReviewedTree, detect_modification};
use other_checkouts::OtherCheckouts;

use crate::config::{Check, Sandbox, Settings};
use crate::containment::{self, Containment, Workload};
use crate::git::{Repo, remove_repo_variables};
use crate::model::{RepoPath, format_path_list};
use crate::sandbox::SandboxPolicy;
use crate::sys::process::ProcessOptions;
use crate::sys::program::ProgramResolver;
use crate::{Context, Error, Progress, Result, text};

/// Where a check runs.
#[derive(Clone, Copy)]
pub(crate) enum SandboxChoice<'a> {
    /// With the user's credentials and no sandbox. Only for the user's own command, on a tree that
    /// no turn wrote.
    Direct,
    /// In a sandbox, because it runs unapproved code.
    Sandboxed(&'a Settings),
}

/// The result of [`run_check`].
pub(crate) struct CheckOutcome {
    /// `None` if the command succeeded and left the tree unmodified.
    pub failure: Option<CheckFailure>,
    pub duration_ms: u64,
    pub modification: Option<Modification>,
}

pub(crate) struct CheckFailure {
    /// The exit status and the modification, joined by "; ".
    pub summary: String,
    /// The end of the output, without control codes.
    pub output_tail: String,
}

/// Runs `check` on the `reviewed` tree. It fails if its command fails or modifies that tree.
///
/// `snapshot_excluded` lists the untracked files that the snapshot after the run omits.
pub(crate) fn run_check(
    context: &Context,
    repo: &Repo,
    check: &Check,
    settings: &Settings,
    reviewed: ReviewedTree,
    snapshot_excluded: &BTreeSet<RepoPath>,
    process_options: &ProcessOptions,
) -> Result<CheckOutcome> {
    let run = run_on_tree(context, repo, check, settings, reviewed, process_options)?;
    let modification = detect_modification(repo, snapshot_excluded, reviewed.tree)?;
    let mut problems = Vec::new();
    if !run.passed {
        problems.push(run.status.as_str());
    }
    if let Some(modification) = &modification {
        problems.push(&modification.description);
    }
    let failure = (!problems.is_empty()).then(|| CheckFailure {
        summary: problems.join("; "),
        output_tail: text::strip_control_codes(&run.output_tail),
    });
    Ok(CheckOutcome {
        failure,
        duration_ms: run.duration_ms,
        modification,
    })
}

/// Runs one command on the worktree as it is, within the check's own timeout.
///
/// A sandbox that cannot start is [`Error::Provider`], and a program that is not installed is
/// [`Error::Input`]. Neither is a failure of the check.
pub(crate) fn run_command(
    context: &Context,
    repo: &Repo,
    check: &Check,
    sandbox: SandboxChoice,
    process_options: &ProcessOptions,
) -> Result<CheckRun> {
    let (policy, redactor) = match sandbox {
        SandboxChoice::Sandboxed(settings) => {
            let containment = Containment::new(context, repo.root(), Workload::Check, settings)?;
            (containment.policy, containment.redactor)
        }
        SandboxChoice::Direct => {
            let mut policy =
                SandboxPolicy::new(repo.root(), Sandbox::DangerFullAccess, &context.env, &[]);
            policy.env = remove_repo_variables(&ProgramResolver::new(context).build_env());
            (policy, containment::load_redactor(context, repo.root())?)
        }
    };
    CheckCommand {
        context,
        noun: "check",
        check,
        redactor: &redactor,
        process_options,
    }
    .run(&policy)
}

/// Runs `fix` on the worktree, in the sandbox of a check. The excluded files are read-only, so that
/// a formatter does not add the user's own files to the change.
pub(crate) fn run_fix(
    context: &Context,
    repo: &Repo,
    fix: &Check,
    settings: &Settings,
    reviewed: ReviewedTree,
    process_options: &ProcessOptions,
) -> Result<CheckRun> {
    // Where checks are read-only, a fix may still write what a turn may.
    let write_sandbox = settings.sandbox.min(Sandbox::WorkspaceWrite);
    let settings = Settings {
        check_sandbox: settings.check_sandbox.max(write_sandbox),
        ..settings.clone()
    };
    let mut containment = Containment::new(context, repo.root(), Workload::Check, &settings)?;
    ExcludedFiles::find(repo, fix, reviewed)?.protect(&mut containment.policy);
    CheckCommand {
        context,
        noun: "fix",
        check: fix,
        redactor: &containment.redactor,
        process_options,
    }
    .run(&containment.policy)
}

/// Runs `check` in a sandbox, so that the result depends on no excluded file and on no other
/// checkout.
///
/// Both are masked. A masked file still has its name, which can fail a test runner or a linter that
/// finds it. So where masking may decide the result, the check runs in a copy of the worktree that
/// lacks the excluded files.
pub(crate) fn run_on_tree(
    context: &Context,
    repo: &Repo,
    check: &Check,
    settings: &Settings,
    reviewed: ReviewedTree,
    process_options: &ProcessOptions,
) -> Result<CheckRun> {
    let Containment {
        mut policy,
        redactor,
        ..
    } = Containment::new(context, repo.root(), Workload::Check, settings)?;
    let command = CheckCommand {
        context,
        noun: "check",
        check,
        redactor: &redactor,
        process_options,
    };
    let other_checkouts = OtherCheckouts::find(repo, &policy)?;
    policy
        .unreadable_paths
        .extend(other_checkouts.masked_paths.iter().cloned());
    let run_with_policy = |policy: &SandboxPolicy| match &other_checkouts.import {
        None => command.run(policy),
        Some(import) => command
            .run_if_masked(policy, &import.example_file)?
            .ok_or_else(|| {
                Error::input(
                    format!(
                        "the check {:?} would not test this worktree: {}",
                        check.name, import.cause
                    ),
                    other_checkouts::SETUP_HINT,
                )
            }),
    };

    let excluded = ExcludedFiles::find(repo, check, reviewed)?;
    if let Some(path) = excluded.find_importable(&policy) {
        return Err(Error::input(
            format!(
                "the check {:?} could import the untracked {}, which a clone would lack",
                check.name,
                path.strip_prefix(repo.root()).unwrap_or(path).display()
            ),
            "make it part of the change with `git add`, or list it in .git/info/exclude",
        ));
    }
    excluded.mask(&mut policy);
    let mut run = if reviewed.excluded.is_empty() {
        run_with_policy(&policy)?
    } else {
        let masked_run = match excluded.find_probe_file() {
            Some(file) => command.run_if_masked(&policy, file)?,
            None => None,
        };
        match masked_run {
            Some(run) if run.passed || !excluded.may_explain_failure(&run.output_tail) => run,
            _ => {
                let copy = CleanCopy::create(context, repo, reviewed)?;
                let mut run = run_with_policy(&copy.adapt_policy(&policy))?;
                copy.fail_if_modified(&mut run);
                run.duration_ms += masked_run.map_or(0, |run| run.duration_ms);
                if !run.passed {
                    run.add_hint(&format!(
                        "it ran without the untracked {}, which a clone would lack too; `git \
                         add FILE` makes one part of the change",
                        format_path_list(reviewed.excluded)
                    ));
                }
                run
            }
        }
    };
    if let Some(hint) = other_checkouts.explain_failure(&run, &redactor) {
        context.report(Progress::Warning(hint.clone()));
        run.add_hint(&hint);
    }
    Ok(run)
}
