//! Disables the configured programs for the git processes that a provider starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::config::{GitConfig, split_key};
use super::environment::GitProgram;
use super::plumbing::split_nul;
use crate::{Env, Result};

/// Git passes an external diff the path as `$1`, and the old and new files as `$2` and `$5`.
const PLAIN_DIFF: &str = r#"f() { printf '%s\n' "$1"; git diff --no-index --no-ext-diff -- "${2:-/dev/null}" "${5:-/dev/null}"; [ $? -le 1 ]; }; f"#;

/// The settings of a provider's git, besides the ones that depend on its configuration.
const PROVIDER_SETTINGS: [(&str, &str); 9] = [
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.alternateRefsCommand", "true"),
    ("gpg.program", "false"),
    ("gpg.openpgp.program", "false"),
    ("gpg.ssh.program", "false"),
    ("gpg.x509.program", "false"),
    ("log.showSignature", "false"),
    // A directory of tracked files can be a valid bare repository, with a configuration of its own.
    ("safe.bareRepository", "explicit"),
];

impl GitProgram {
    /// Returns the variables under which a provider's git, in `root`, runs no program that is
    /// configured there or in a submodule.
    pub fn build_provider_env(
        &self,
        root: &Path,
        config: &GitConfig,
        provider_env: &Env,
    ) -> Result<Vec<(OsString, OsString)>> {
        let mut submodule_keys = Vec::new();
        if root.join(".gitmodules").exists() {
            submodule_keys = self
                .build_command(root)
                .args(["submodule", "foreach", "--quiet", "--recursive"])
                .arg("git config -z --list --name-only")
                .run()?;
        }
        let keys = config
            .entries()
            .iter()
            .map(|entry| &entry.key[..])
            .chain(split_nul(&submodule_keys));
        let mut overrides: BTreeMap<_, _> = keys.filter_map(get_safe_override).collect();
        overrides.extend(PROVIDER_SETTINGS.map(|(key, value)| (key.into(), value)));
        // The overrides follow the user's own entries.
        let first_index: usize = provider_env
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.to_str()?.parse().ok())
            .unwrap_or(0);
        let entry_count = first_index.saturating_add(overrides.len());
        let mut env = vec![
            ("GIT_CONFIG_COUNT".into(), entry_count.to_string().into()),
            ("GIT_OPTIONAL_LOCKS".into(), "0".into()),
            ("GIT_ALLOW_PROTOCOL".into(), OsString::new()),
        ];
        for ((key, value), index) in overrides.into_iter().zip(first_index..usize::MAX) {
            env.push((
                format!("GIT_CONFIG_KEY_{index}").into(),
                OsString::from_vec(key),
            ));
            env.push((format!("GIT_CONFIG_VALUE_{index}").into(), value.into()));
        }
        Ok(env)
    }
}

/// The setting that keeps `key` from naming a program.
fn get_safe_override(key: &[u8]) -> Option<(Vec<u8>, &'static str)> {
    let value = match split_key(key) {
        (b"hook", name, b"command") => {
            return Some(([b"hook.", name, b".enabled"].concat(), "false"));
        }
        (b"diff", _, b"external" | b"command") => PLAIN_DIFF,
        (b"diff", _, b"textconv") => "cat",
        (b"filter", _, b"clean" | b"smudge" | b"process") => "",
        (b"diff", _, b"cachetextconv") | (b"filter", _, b"required") | (b"merge", _, b"driver") => {
            "false"
        }
        _ => return None,
    };
    Some((key.to_vec(), value))
}
