//! A `CODEX_HOME` without the user's personal instructions, for a reviewer.
//!
//! No setting stops Codex from sending `$CODEX_HOME/AGENTS.md`.

use std::path::Path;

use tempfile::TempDir;

use super::config::ConfigValues;
use super::spec::SPEC;
use crate::model::{Failure, FailureKind};
use crate::sys::temp_dir;
use crate::{Context, Error, Result};

const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// The prefixes of the entries that contain personal text or the state of sessions.
const EXCLUDED_PREFIXES: [&str; 8] = [
    "AGENTS.",
    "app-server",
    "archived_sessions",
    "log",
    "memories",
    "session",
    "thread",
    "tmp",
];

/// If `codex_home` has personal instructions, creates a directory of symbolic links to its other
/// entries.
///
/// Codex resolves the link to `auth.json` before it stores a refreshed token.
pub(super) fn create_reviewer_home(
    context: &Context,
    codex_home: &Path,
    config: &ConfigValues,
) -> Result<Option<TempDir>> {
    let mut files = INSTRUCTION_FILES.iter().map(|name| codex_home.join(name));
    let Some(file) =
        files.find(|file| std::fs::read(file).is_ok_and(|text| !text.trim_ascii().is_empty()))
    else {
        return Ok(None);
    };
    if needs_keyring(context, codex_home, config) {
        let detail = format!(
            "{} cannot be withheld from a reviewer while the login is in the keyring",
            file.display()
        );
        let hint = "set `cli_auth_credentials_store = \"file\"` in Codex's config.toml and run \
                    `codex login`, or set CL_PROVIDER=claude";
        return Err(Failure {
            hint: hint.to_owned(),
            ..SPEC.build_failure(FailureKind::NotStarted, &detail)
        }
        .into());
    }
    let directory = temp_dir::create(context)?;
    for entry in std::fs::read_dir(codex_home).map_err(Error::io("read", codex_home))? {
        let entry = entry.map_err(Error::io("read", codex_home))?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_excluded = EXCLUDED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(&prefix.to_lowercase()));
        if !is_excluded && !name.contains(".sqlite") {
            let link = directory.path().join(entry.file_name());
            std::os::unix::fs::symlink(entry.path(), &link).map_err(Error::io("create", &link))?;
        }
    }
    Ok(Some(directory))
}

/// A keyring entry is keyed by the path of `CODEX_HOME`, so another directory has no login.
fn needs_keyring(context: &Context, codex_home: &Path, config: &ConfigValues) -> bool {
    let is_in_keyring = match config.cli_auth_credentials_store.as_deref() {
        Some("keyring") => true,
        Some("auto") => !codex_home.join("auth.json").exists(),
        _ => false,
    };
    let uses_stored_login = match config.model_provider.as_deref() {
        None | Some("openai") => true,
        Some(name) => config
            .model_providers
            .get(name)
            .is_some_and(|provider| provider["requires_openai_auth"] == true),
    };
    is_in_keyring && uses_stored_login && context.env.get("CODEX_API_KEY").is_none()
}
