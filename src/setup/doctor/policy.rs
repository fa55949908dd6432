//! `doctor`'s diagnostics of what the gates and the guard will enforce.

use super::diagnostic::Diagnostic;
use crate::config::{self, SETTINGS_FILE, Settings, Source};
use crate::git::Repo;
use crate::setup::hooks::{self, HookState};
use crate::{Context, Result};

/// Lists the checks that a new lane's gate would run, and warns of policy files that it would not
/// load. `working_copy` is used only outside a repository.
pub(super) fn describe_settings(
    context: &Context,
    repo: Option<&Repo>,
    working_copy: &Settings,
) -> Diagnostic {
    let Some(repo) = repo else {
        return Diagnostic::ok(format_checks(working_copy));
    };
    describe_committed_settings(context, repo)
        .unwrap_or_else(|error| Diagnostic::from_error(&error))
}

fn describe_committed_settings(context: &Context, repo: &Repo) -> Result<Diagnostic> {
    let base = repo.read_head()?.tree;
    let checks = format_checks(&Settings::load(context, Source::Tree(repo, &base))?);
    let unloaded = config::find_unloaded_files(repo, &base)?;
    if unloaded.is_empty() {
        return Ok(Diagnostic::ok(checks));
    }
    let warnings: Vec<_> = unloaded.into_iter().map(|file| file.warning).collect();
    let hint = "gates and `validate` read these files from the base commit; only `verify` uses \
                the working copy";
    Ok(Diagnostic::warning(format!("{checks} at HEAD\n{}", warnings.join("\n"))).with_hint(hint))
}

fn format_checks(settings: &Settings) -> String {
    if settings.checks.is_empty() {
        return format!("no checks in {SETTINGS_FILE}");
    }
    let names: Vec<_> = settings
        .checks
        .iter()
        .map(|check| check.name.as_str())
        .collect();
    format!("checks: {}", names.join(", "))
}

/// Reports whether a push runs the guard, from this worktree and from the others.
pub(super) fn describe_hook(context: &Context) -> Result<Diagnostic> {
    Ok(match hooks::get_state(context)? {
        HookState::Other => {
            Diagnostic::ok("another hook is there; `twogate init --hooks` says what to add to it")
        }
        HookState::Absent => Diagnostic::ok("not installed; `twogate init --hooks` adds it"),
        HookState::Installed => {
            let roots = hooks::list_unguarded_worktrees(context)?;
            if roots.is_empty() {
                return Ok(Diagnostic::ok("installed"));
            }
            let roots: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
            let detail = format!("installed, but not in {}", roots.join(", "));
            Diagnostic::warning(detail).with_hint("run `twogate init --hooks`")
        }
    })
}
