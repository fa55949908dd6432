//! Runs a check as a stage. A check that cannot run fails its own stage only.

use std::collections::BTreeSet;

use super::{CheckError, Stage};
use crate::check::{self, ReviewedTree, detect_modification};
use crate::config::{Check, Settings};
use crate::git::Repo;
use crate::sys::process::ProcessOptions;
use crate::{Context, Error, Progress, Result, text};

/// Runs `check` on the `reviewed` worktree, and sets `is_tree_modified` if it changed the tree.
pub(super) fn run_check(
    context: &Context,
    repo: &Repo,
    settings: &Settings,
    check: &Check,
    reviewed: ReviewedTree,
    is_tree_modified: &mut bool,
) -> Result<Stage> {
    context.report(Progress::Phase(format!("running the check {}", check.name)));
    let options = ProcessOptions::new(check.timeout);
    let no_paths = &BTreeSet::new();
    match check::run_check(context, repo, check, settings, reviewed, no_paths, &options) {
        Ok(outcome) => {
            *is_tree_modified = outcome.modification.is_some();
            let failure = outcome
                .failure
                .map(|failure| format!("{}\n{}", failure.summary, failure.output_tail));
            Ok(build_stage(check, failure.as_deref()))
        }
        Err(error @ (Error::Input { .. } | Error::Provider(_))) => {
            *is_tree_modified = detect_modification(repo, no_paths, reviewed.tree)?.is_some();
            Ok(build_error_stage(
                check,
                &error.to_string(),
                &error.hint().unwrap_or_default(),
            ))
        }
        Err(error) => Err(error),
    }
}

/// Returns the stage of a check that is not run, because the worktree has changed.
pub(super) fn build_skipped_stage(check: &Check) -> Stage {
    build_error_stage(
        check,
        "not run, because the working tree changed after the review began",
        "keep, revert or ignore the changes that `git status` shows, then run `twogate validate` again",
    )
}

fn build_stage(check: &Check, failure: Option<&str>) -> Stage {
    Stage {
        stage: check.name.clone(),
        provider: None,
        pass: failure.is_none(),
        findings: Vec::new(),
        detail: text::strip_control_codes(failure.unwrap_or_default().trim_end()),
        failure: None,
        error: None,
    }
}

fn build_error_stage(check: &Check, cause: &str, hint: &str) -> Stage {
    let error = CheckError {
        cause: text::strip_control_codes(cause),
        hint: text::strip_control_codes(hint),
    };
    Stage {
        error: Some(error),
        ..build_stage(check, Some(cause))
    }
}
