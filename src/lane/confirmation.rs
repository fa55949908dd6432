//! Claude Code may have written any content that no turn wrote, so its approval or waiver for such
//! a diff requires the user's confirmation.
//!
//! The guard requests that confirmation. The commands enforce it, because the guard may be absent,
//! and does not analyze a script file.

use super::context::LaneContext;
use super::observe::LaneView;
use super::reconcile::load_view;
use super::scan::WorktreeCache;
use crate::git::Repo;
use crate::model::{LaneName, Reviewer};
use crate::{Context, Error, Result};

/// The guard exports this variable in a command that runs only if the user confirms it.
pub(crate) const CONFIRMATION_VARIABLE: &str = "TWOGATE_USER_CONFIRMED";

/// Whether Claude Code's approval of the diff of the lane `name` requires confirmation.
pub(crate) fn is_confirmation_required(
    context: &Context,
    repo: &Repo,
    name: &LaneName,
) -> Result<bool> {
    let lanes = LaneContext::new(context, repo.clone());
    has_manual_content(&load_view(&lanes, name, &WorktreeCache::default())?)
}

/// Refuses `twogate {subcommand}` if it requires a confirmation that the user has not given.
pub(super) fn ensure_confirmed(
    lanes: &LaneContext,
    view: &LaneView,
    subcommand: &str,
) -> Result<()> {
    if lanes.reviewer != Reviewer::HostAgent
        || lanes.context.env.get(CONFIRMATION_VARIABLE).is_some()
        || !has_manual_content(view)?
    {
        return Ok(());
    }
    let name = view.name();
    Err(Error::input(
        format!(
            "`{name}` has edits that no turn wrote, and that Claude Code may have, so \
             `{subcommand}` requires the user's confirmation"
        ),
        format!(
            "have a separate reviewer judge it: `twogate gate {name}`; or ask the user to \
             {subcommand} it in their own terminal. With the plugin's hook, a separate Bash command \
             asks them"
        ),
    ))
}

/// Whether the lane is adopted, or its diff has an edit from outside a turn.
fn has_manual_content(view: &LaneView) -> Result<bool> {
    let Some(work) = view.work() else {
        return Ok(false);
    };
    if work.adoption.is_some() {
        return Ok(true);
    }
    let Ok(diff) = view.lane().get_diff_key(&view.observation) else {
        return Ok(false);
    };
    let change = view.repo.diff_trees(&diff.base, &diff.tree)?;
    Ok(work.list_manual_edits(&change).next().is_some())
}
