//! Probes git's version and the entries of `PATH`.

use itertools::Itertools;

use super::diagnostic::Diagnostic;
use crate::provider::build_command;
use crate::sys::process::{PROBE_TIMEOUT, ProcessOptions};
use crate::sys::program::ProgramResolver;
use crate::{Context, Error, Result};

const MIN_GIT_VERSION: [u32; 2] = [2, 39];

pub(super) fn probe_git(context: &Context) -> Result<Diagnostic> {
    let Some(program) = ProgramResolver::new(context).find_program("git") else {
        return Err(build_git_error("`git` is not on PATH"));
    };
    let (output, stdout) = build_command(context, &program, &context.cwd)
        .args(["--version"])
        .capture(context, &ProcessOptions::new(PROBE_TIMEOUT))?;
    let Some(version) = stdout.split_whitespace().nth(2) else {
        let termination = output.describe_termination();
        return Err(build_git_error(format!(
            "`git --version` printed no version ({termination})"
        )));
    };
    let components = version
        .split('.')
        .map_while(|component| component.parse::<u32>().ok());
    if components.lt(MIN_GIT_VERSION) {
        return Err(build_git_error(format!("git {version} is too old")));
    }
    Ok(Diagnostic::ok(version))
}

fn build_git_error(cause: impl Into<String>) -> Error {
    let [major, minor] = MIN_GIT_VERSION;
    Error::input(cause, format!("install git {major}.{minor} or later"))
}

/// Returns a warning if `PATH` has entries that a turn can write.
pub(super) fn probe_search_path(context: &Context) -> Option<Diagnostic> {
    let entries = ProgramResolver::new(context).list_untrusted_path_entries();
    if entries.is_empty() {
        return None;
    }
    let quoted_entries = entries
        .iter()
        .map(|entry| format!("\"{}\"", entry.display()))
        .join(", ");
    let detail = format!("a turn can write {quoted_entries}, so only sandboxed commands use that");
    let hint = "CL_TRUSTED_PATHS makes a directory read-only to turns, and usable by hooks";
    Some(Diagnostic::warning(detail).with_hint(hint))
}
