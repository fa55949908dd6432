//! `validate`: both providers review a change while the repository's checks run.

mod checks;
mod format;
mod locations;
mod receipt;
mod report;
mod reviews;
mod runner;
mod selection;
mod stage;
mod target;

use std::time::Duration;

pub use format::DocumentFormat;
pub use report::{LocatedFindings, ReceiptSummary, Report, SkippedCheck};
use serde::Deserialize;
pub use stage::{CheckError, Finding, Stage};

use self::runner::StageRunner;
use self::selection::StageSelection;
use self::target::Target;
use crate::config::{self, Settings, Source};
use crate::git::Repo;
use crate::model::{Providers, RepoPath, format_path_list};
use crate::{Context, Progress, Result, review};

/// What to validate.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// A branch, a commit or a range `A..B` to review instead of the working tree.
    pub revision: Option<String>,
    /// The revision that the work will be merged into. `None` finds the nearest integration branch.
    pub base: Option<String>,
    /// Whether to review the index instead of the working tree.
    pub staged: bool,
    /// The purpose of the change. The reviewers get it before the commit messages.
    pub message: Option<String>,
    /// Who reviews. `None` uses the `provider` setting, or else both.
    pub provider: Option<Providers>,
    /// The names of the stages to omit.
    pub skip: Vec<String>,
    /// Whether to call the providers even if their responses are stored.
    pub no_cache: bool,
    /// Whether to write a receipt if every stage passes.
    pub receipt: bool,
    /// Unless it is empty, only the changed paths that match one of these are reviewed.
    pub pathspecs: Vec<String>,
}

/// Runs the stages. A failed stage is part of the report, and not an error. `timeout` applies to
/// each provider call.
pub fn run(context: &Context, options: &Options, timeout: Duration) -> Result<Report> {
    let repo = &Repo::discover(context)?;
    crate::sandbox::recover_abandoned_sandboxes(context, repo.root());
    let target = &Target::resolve(context, repo, options)?;
    let settings = &Settings::load(context, Source::Tree(repo, &target.fork.base.tree))?;
    let selection = &StageSelection::new(settings, options, target)?;
    let mut warnings = Vec::from_iter(review::describe_secret_files(&target.secret_files));
    report_warnings(context, &warnings);
    let foreign_paths = &target.excluded_paths - &target.secret_files;
    if !foreign_paths.is_empty() {
        context.report(Progress::Note(format!(
            "twogate's output and other worktrees are not part of the change: {}",
            format_path_list(&foreign_paths)
        )));
    }
    target.require_change(options)?;
    let mut input_warnings = Vec::new();
    if options.receipt {
        receipt::check_preconditions(repo, options, target, selection)?;
        input_warnings.extend(receipt::describe_uncommitted_paths(repo, target)?);
    }
    input_warnings.extend(list_policy_warnings(repo, target)?);
    report_warnings(context, &input_warnings);
    warnings.extend(input_warnings);

    let runner = StageRunner {
        repo,
        options,
        settings,
        target,
        selection,
        timeout,
    };
    let (outcome, check_stages) = runner.run_stages(context)?;
    warnings.extend(outcome.warnings);
    let stages = [outcome.stages, check_stages].concat();
    let mut report = Report {
        pass: stages.iter().all(|stage| stage.pass),
        target: target.name.clone(),
        base: target.fork.name.clone(),
        base_reason: target.fork.reason.clone(),
        files: target.change.0.len(),
        unquoted: outcome.unquoted,
        warnings,
        stages,
        skipped: selection.skipped_checks.clone(),
        cached: outcome.is_cached,
        calls: outcome.calls,
        receipt: None,
    };
    if options.receipt && report.pass {
        let summary = receipt::write_receipt(repo, target, &report, &outcome.reviewers)?;
        report.receipt = Some(summary);
    }
    Ok(report)
}

fn report_warnings(context: &Context, warnings: &[String]) {
    for warning in warnings {
        context.report(Progress::Warning(warning.clone()));
    }
}

/// Returns a warning for each policy file of `target`, or in the worktree of `repo`, that is not
/// used.
fn list_policy_warnings(repo: &Repo, target: &Target) -> Result<Vec<String>> {
    let unloaded_files = config::find_unloaded_files(repo, &target.fork.base.tree)?;
    let describe_file = |name: &str| {
        if target.change.0.contains_key(&RepoPath::new(name)) {
            let base_name = &target.fork.name;
            return Some(format!(
                "{name} is part of the change, so it is used as {base_name} has it"
            ));
        }
        let file = unloaded_files.iter().find(|file| file.name == name)?;
        // The working copy of a tracked file is unrelated to a revision or an index that differs.
        (target.is_in_worktree || !file.is_in_base).then(|| file.warning.clone())
    };
    let names = config::REVIEW_CONFIG_FILES.into_iter();
    Ok(names.filter_map(describe_file).collect())
}
