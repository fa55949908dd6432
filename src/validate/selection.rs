//! Selects the reviewers and the checks that run.

use super::stage::get_stage_name;
use super::target::{Target, TargetKind};
use super::{Options, SkippedCheck};
use crate::config::{Check, Settings};
use crate::model::{Provider, Providers};
use crate::{Error, Result};

const REVIEW_STAGES: [&str; 2] = ["review", "codex"];

pub(super) struct StageSelection<'a> {
    pub providers: Vec<Provider>,
    pub checks: Vec<&'a Check>,
    pub skipped_checks: Vec<SkippedCheck>,
}

impl<'a> StageSelection<'a> {
    /// Refuses an unknown name in `options.skip`, and a selection with no stage.
    pub fn new(settings: &'a Settings, options: &Options, target: &Target) -> Result<Self> {
        let skip = resolve_skip_names(&settings.checks, &options.skip)?;
        let providers = options.provider.or(settings.provider);
        let mut selection = Self {
            providers: providers.unwrap_or(Providers::Both).as_slice().to_vec(),
            checks: Vec::new(),
            skipped_checks: Vec::new(),
        };
        let is_selected = |&provider: &Provider| !skip.contains(&get_stage_name(provider));
        selection.providers.retain(is_selected);
        for check in &settings.checks {
            let reason = if skip.contains(&get_skip_name(&check.name).as_str()) {
                "`--skip` names it"
            } else if target.is_in_worktree {
                selection.checks.push(check);
                continue;
            } else if target.kind == TargetKind::Staged {
                "the working tree differs from the index"
            } else {
                "checks do not run on a revision or range"
            };
            selection.skipped_checks.push(SkippedCheck {
                stage: check.name.clone(),
                reason: reason.to_owned(),
            });
        }
        if selection.providers.is_empty() && selection.checks.is_empty() {
            return Err(Error::input(
                "no stage is left to run",
                "drop a `--skip` or `--provider`, or unset CL_PROVIDER",
            ));
        }
        Ok(selection)
    }
}

/// Returns the name by which `--skip` selects a check. A check that has a reviewer's name gets a
/// prefix, so that skipping the reviewer does not also skip the check.
fn get_skip_name(check_name: &str) -> String {
    if REVIEW_STAGES.contains(&check_name) {
        format!("check:{check_name}")
    } else {
        check_name.to_owned()
    }
}

/// Replaces `claude` in `skip` by the name of Claude's stage, unless a check has that name.
fn resolve_skip_names<'a>(checks: &[Check], skip: &'a [String]) -> Result<Vec<&'a str>> {
    let mut stage_names = REVIEW_STAGES.map(str::to_owned).to_vec();
    stage_names.extend(checks.iter().map(|check| get_skip_name(&check.name)));
    let resolve_name = |name: &'a String| {
        if stage_names.contains(name) {
            return Ok(name.as_str());
        }
        name.parse().map(get_stage_name).map_err(|_| {
            let stage_names = stage_names.join(", ");
            Error::input(
                format!("there is no stage {name:?}"),
                format!("`--skip` takes {stage_names}; review is Claude's stage"),
            )
        })
    };
    skip.iter().map(resolve_name).collect()
}
