//! Keeps secrets out of a lane's turns, reviews and commit, and warns of what was omitted.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::context::LaneContext;
use super::observe::LaneView;
use crate::config::{Sandbox, Settings};
use crate::containment::{self, Containment, DenyRules, Workload};
use crate::model::{DiffKey, Event, Gate, LaneCommand, RepoPath, Reviewer, Work, format_path_list};
use crate::review::{self, Disclosure};
use crate::secret::has_secret_name;
use crate::{Error, Result, Unquoted};

/// The longest diff that is searched for known secrets, which is the longest that can be shown.
const MAX_SEARCHED_BYTES: usize = 256 << 20;

/// Returns the containment of the lane's next writing turn.
///
/// A file that a turn wrote, and that only its content marks as secret, stays writable, so that a
/// later turn can correct it.
pub(super) fn build_writer_containment(
    lanes: &LaneContext,
    view: &LaneView,
    settings: &Settings,
) -> Result<Containment> {
    let scan = Some(view.scan.get_scan()?);
    let mut containment = Containment::from_scan(
        &lanes.context,
        view.repo.root(),
        scan,
        Workload::Write,
        settings,
    )?;
    let is_turn_output = |path: &Path| {
        !has_secret_name(path.file_name().unwrap_or_default().as_bytes())
            && was_written_by_turn(view, path)
    };
    let turn_files: Vec<_> = containment
        .secret_files
        .extract_if(.., |path| is_turn_output(path))
        .collect();
    let is_denied = |path: &Path| containment.deny_rules.is_denied(path);
    containment
        .policy
        .unreadable_paths
        .retain(|path| !turn_files.contains(path) || is_denied(path));
    containment
        .policy
        .protected_paths
        .retain(|path| !turn_files.contains(path));
    Ok(containment)
}

/// Warns of the new untracked files that are left out of the lane's change because they look like
/// credentials.
pub(super) fn warn_of_secret_files(lanes: &LaneContext, view: &LaneView) {
    let Some(work) = view.work() else { return };
    let mut paths = &view.excluded_paths - &work.excluded_paths;
    if !paths.is_empty()
        && let Ok(scan) = view.scan.get_scan()
    {
        paths = &paths - &scan.list_foreign_paths();
    }
    if let Some(warning) = review::describe_secret_files(&paths) {
        lanes.warn(warning);
    }
}

/// Warns of what a reviewer does not get. Refuses if a deny rule would hide a turn's own code from
/// it.
pub(super) fn disclose_secrets(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
    disclosure: &Disclosure,
) -> Result<()> {
    ensure_turn_files_visible(lanes, view, work, &disclosure.unquoted)?;
    warn_of_secret_files(lanes, view);
    if let Some(warning) = &disclosure.redaction_warning {
        lanes.warn(warning.clone());
    }
    Ok(())
}

/// Refuses if `unquoted` has a file that a turn wrote and a deny rule hides. No model can judge it.
fn ensure_turn_files_visible(
    lanes: &LaneContext,
    view: &LaneView,
    work: &Work,
    unquoted: &[Unquoted],
) -> Result<()> {
    let mut denied_paths = review::list_denied_paths(unquoted);
    // For a file in a submodule, the lane records the submodule's path.
    let is_written = |path: &RepoPath| {
        let mut ancestors = Path::new(OsStr::from_bytes(path.as_bytes())).ancestors();
        ancestors.any(|path| work.has_turn_written(&RepoPath::new(path.as_os_str().as_bytes())))
    };
    denied_paths.retain(|path| is_written(path) && !review::is_lockfile(path));
    if denied_paths.is_empty() {
        return Ok(());
    }
    let show = LaneCommand::Show(Gate::Review).format(view.name());
    let approve = LaneCommand::Approve(Gate::Review).format(view.name());
    let remedy = if lanes.reviewer == Reviewer::HostAgent {
        "ask the user to review it outside Claude Code,"
    } else {
        "review it yourself"
    };
    Err(Error::input(
        format!(
            "a turn wrote {}, which a deny rule hides from every model",
            format_path_list(&denied_paths)
        ),
        format!("{remedy} with `{show}`, then `{approve}`"),
    ))
}

/// Refuses if the caller is Claude Code, and a deny rule hides from it a file that a turn wrote.
pub(super) fn ensure_caller_can_review(
    lanes: &LaneContext,
    view: &LaneView,
    diff: &DiffKey,
) -> Result<()> {
    let Some(work) = view.work() else {
        return Ok(());
    };
    if DenyRules::load_for_caller(&view.repo, &diff.base)?.is_empty() {
        return Ok(());
    }
    let unquoted = review::find_unquoted(&view.repo, &diff.base, &diff.tree)?;
    ensure_turn_files_visible(lanes, view, work, &unquoted)
}

/// Refuses a diff that adds the value of a credential variable, or a value from a secret file.
pub(super) fn ensure_no_known_secret(
    lanes: &LaneContext,
    view: &LaneView,
    diff: &DiffKey,
) -> Result<()> {
    let redactor = containment::load_redactor(&lanes.context, view.repo.root())?;
    if !redactor.has_known_values() {
        return Ok(());
    }
    let patch = view
        .repo
        .render_patch(&diff.base, &diff.tree, &[], MAX_SEARCHED_BYTES)?
        .unwrap_or_default();
    for (path, line) in review::list_added_lines(&patch) {
        for (label, value) in redactor.list_known_secrets(line) {
            // A development key that the repository already has is not a secret.
            if !view.repo.contains_text(&diff.base, value)? {
                return Err(Error::input(
                    format!("{path} contains the value of {label}, so nothing was committed"),
                    "remove it and approve again; if it is not a secret, commit with `git add` and `git commit`",
                ));
            }
        }
    }
    Ok(())
}

/// Returns the secret files that the sandbox keeps a turn from changing, so that no checkpoint
/// needs a copy of them.
pub(super) fn list_protected_secrets(containment: &Containment) -> BTreeSet<RepoPath> {
    let policy = &containment.policy;
    if policy.mode == Sandbox::DangerFullAccess {
        return BTreeSet::new();
    }
    // The sandbox protects the target of a link, and not the link.
    let files = containment
        .secret_files
        .iter()
        .filter(|path| !path.is_symlink());
    files
        .filter_map(|path| {
            Some(RepoPath::new(
                path.strip_prefix(&policy.root).ok()?.as_os_str().as_bytes(),
            ))
        })
        .collect()
}

/// Whether the file at `path` last changed between the start and the end of one of the lane's
/// writing turns.
fn was_written_by_turn(view: &LaneView, path: &Path) -> bool {
    let change_time = path.symlink_metadata().ok().and_then(|metadata| {
        jiff::Timestamp::new(metadata.ctime(), i32::try_from(metadata.ctime_nsec()).ok()?).ok()
    });
    let Some(change_time) = change_time else {
        return false;
    };
    let earlier_entries = view
        .record
        .entries
        .iter()
        .rev()
        .filter(|entry| entry.timestamp <= change_time);
    let mut boundaries = earlier_entries.filter(|entry| {
        matches!(
            entry.event,
            Event::WriteStarted(_) | Event::TurnEnded { .. } | Event::TurnNotStarted
        )
    });
    boundaries
        .next()
        .is_some_and(|entry| matches!(entry.event, Event::WriteStarted(_)))
}
