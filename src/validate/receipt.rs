//! `validate --receipt`. A receipt requires a review of every path, and a pass of every check.

use super::selection::StageSelection;
use super::target::{Target, TargetKind};
use super::{Options, ReceiptSummary, Report};
use crate::git::Repo;
use crate::model::{Author, Reviewer, format_path_list};
use crate::receipt::{ValidatedChange, format_push_command};
use crate::{Error, Result, review};

/// Refuses a run that could pass with part of the change unjudged.
pub(super) fn check_preconditions(
    repo: &Repo,
    options: &Options,
    target: &Target,
    selection: &StageSelection,
) -> Result<()> {
    if !options.pathspecs.is_empty() {
        return Err(Error::input(
            "a receipt covers a whole change, and a pathspec selects part of one",
            "drop the pathspec, or `--receipt`",
        ));
    }
    if selection.providers.is_empty() {
        return Err(Error::input(
            "a receipt requires a review, and every reviewer is skipped",
            "drop a `--skip`; one reviewer is enough",
        ));
    }
    if let Some(check) = selection.skipped_checks.first() {
        let hint = match target.kind {
            _ if target.is_in_worktree => "drop that `--skip`, or `--receipt`",
            TargetKind::Revision => "check the change out, then run `twogate validate --receipt`",
            _ => "stage the other edits, or set them aside with `git stash --keep-index -u`",
        };
        let cause = format!(
            "a receipt requires every check, and {:?} would be skipped: {}",
            check.stage, check.reason
        );
        return Err(Error::input(cause, hint));
    }
    let unquoted = review::find_unquoted(repo, &target.fork.base.tree, &target.tree)?;
    let denied_paths = review::list_denied_paths(&unquoted);
    if !denied_paths.is_empty() {
        let paths = format_path_list(&denied_paths);
        return Err(Error::input(
            format!("a receipt requires a review of {paths}, which a deny rule hides from models"),
            "judge the change yourself: `twogate adopt LANE`, then `twogate show LANE diff`",
        ));
    }
    Ok(())
}

/// Returns a warning if the receipt would not match the branch's commits.
pub(super) fn describe_uncommitted_paths(repo: &Repo, target: &Target) -> Result<Option<String>> {
    if target.kind != TargetKind::Worktree || target.tree == target.head.tree {
        return Ok(None);
    }
    let paths = format_path_list(repo.diff_trees(&target.head.tree, &target.tree)?.paths());
    Ok(Some(format!(
        "the receipt includes the uncommitted {paths}; `audit` passes only once all of that is \
         committed as it is"
    )))
}

/// Writes the receipt for `report`, which passed.
pub(super) fn write_receipt(
    repo: &Repo,
    target: &Target,
    report: &Report,
    reviewers: &[Reviewer],
) -> Result<ReceiptSummary> {
    let author = match target.kind {
        // A revision may be anyone's.
        TargetKind::Revision => None,
        _ if repo.context().is_caller_claude_code() => Some(Author::HostAgent),
        _ => Some(Author::User),
    };
    let checks = report.stages.iter().filter(|it| it.provider.is_none());
    let change = ValidatedChange {
        base: &target.fork.base,
        tree: &target.tree,
        intent: &target.intent,
        author,
        reviewers,
        passed_checks: checks.map(|check| check.stage.clone()).collect(),
        unquoted: &report.unquoted,
    };
    Ok(ReceiptSummary {
        change: change.write_receipt(repo)?,
        push: format_push_command(repo)?,
    })
}
