//! Detects an agent's approval of an adopted change, or of edits from outside a turn. The agent may
//! have written either.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::classify::may_run_subcommand;
use super::shell::{Action, ActionHandler, Outcome, Word, interpret_script};
use crate::git::Repo;
use crate::lane::{CONFIRMATION_VARIABLE, is_confirmation_required};
use crate::store::Store;
use crate::{Context, Result};

/// A `twogate approve` that may be for a diff. A field is `None` if it is known only at run time.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct DiffApproval {
    directory: Option<PathBuf>,
    lane: Word,
}

#[derive(Default)]
struct ApprovalCollector {
    approvals: BTreeSet<DiffApproval>,
    may_adopt: bool,
}

/// Whether `script`, run in `context.cwd`, may approve a diff that the agent may have written. If a
/// lane's state cannot be read, it may.
pub(super) fn may_approve_own_change(context: &Context, script: &str) -> bool {
    let variables = [
        ("HOME", context.env.get("HOME")),
        ("PWD", Some(context.cwd.as_os_str())),
    ];
    let env = BTreeMap::from(variables.map(|(name, value)| {
        let value = value.and_then(|value| value.to_str()).map(str::to_owned);
        (name.to_owned(), value)
    }));
    let mut collector = ApprovalCollector::default();
    interpret_script(&mut collector, script, env, Vec::new(), ());
    // These variables select another repository, or disable the check in `approve` itself.
    let overrides = ["CL_REPO", "CLAUDECODE", CONFIRMATION_VARIABLE];
    let is_state_unknown =
        collector.may_adopt || overrides.iter().any(|name| script.contains(name));
    let mut approvals = collector.approvals.iter();
    approvals
        .any(|approval| is_state_unknown || may_be_own_change(context, approval).unwrap_or(true))
}

fn may_be_own_change(context: &Context, approval: &DiffApproval) -> Result<bool> {
    let mut context = context.clone();
    if let Some(directory) = &approval.directory {
        directory.clone_into(&mut context.cwd);
    }
    let repo = Repo::discover(&context)?;
    let mut names = Store::new(repo.state_dir()).list_open_lanes()?;
    if let Some(lane) = &approval.lane {
        names.retain(|name| name.as_str() == lane);
    }
    for name in &names {
        if is_confirmation_required(&context, &repo, name)? {
            return Ok(true);
        }
    }
    // The lane is then in a repository that cannot be determined.
    Ok(names.is_empty() && approval.directory.is_none() && approval.lane.is_some())
}

impl ActionHandler for ApprovalCollector {
    type State = ();

    fn handle_action(&mut self, (): &(), action: &Action, source: &str) -> Outcome<()> {
        self.may_adopt |= may_run_subcommand(action, source, &["adopt"]);
        if may_run_subcommand(action, source, &["approve"]) {
            self.approvals.extend(parse_diff_approval(action));
        }
        Outcome::either(())
    }

    fn enter_directory(&mut self, directory: &Path) -> bool {
        directory.is_dir()
    }
}

/// Returns `None` if `action` approves a plan, or only prints help.
fn parse_diff_approval(action: &Action) -> Option<DiffApproval> {
    let Action::Twogate { directory, args } = action else {
        return Some(DiffApproval::default());
    };
    let operands: Vec<_> = args
        .iter()
        .map(Option::as_deref)
        .filter(|arg| arg.is_none_or(|arg| !arg.starts_with('-')))
        .skip(1)
        .collect();
    let lane = match operands.as_slice() {
        [] | [Some(_), Some("plan"), ..] => return None,
        [lane, ..] => lane.map(str::to_owned),
    };
    Some(DiffApproval {
        directory: directory.clone(),
        lane,
    })
}
