//! A sandbox policy as Codex's configuration: a permission profile and a shell environment policy.
//!
//! Codex merges each `-c` table into the user's, and a resumed thread remembers its workspace
//! roots, so every call states every key.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::policy::{Network, Sandbox, SandboxPolicy};
use crate::Env;
use crate::secret::is_credential_variable;

/// The name of the permission profile.
pub(crate) const PROFILE: &str = "twogate";

/// Codex's built-in profile that reads every path and writes none.
pub(crate) const READ_ONLY_PROFILE: &str = ":read-only";

/// Codex's closed network forbids loopback and socket pairs, which ordinary tests need. An open one
/// behind a proxy that allows no host is a private network instead. Unix sockets would reach every
/// service of the host.
const LOOPBACK_PROXY: &str = "features.network_proxy={enabled=true,allow_local_binding=true,\
                              dangerously_allow_all_unix_sockets=false}";

/// The `shell_environment_policy` table of Codex's configuration.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct UserEnvPolicy {
    exclude: Vec<String>,
    include_only: Vec<String>,
    filters: BTreeMap<String, String>,
    set: BTreeMap<String, String>,
}

/// Builds the arguments that select the policy's paths and network. `danger-full-access` has no
/// profile.
pub(crate) fn build_profile_args(policy: &SandboxPolicy) -> Vec<String> {
    let is_writable = policy.mode == Sandbox::WorkspaceWrite;
    let mut filesystem = json!({":root": "read"});
    if is_writable {
        // `/tmp` stays closed: it may contain a git directory, or the role of a reviewer that is
        // starting.
        filesystem[":tmpdir"] = "write".into();
    }
    let mut add_entry = |path: &Path, access: &str| {
        let is_glob = |path: &Path| path.to_string_lossy().contains(['*', '?', '[', ']']);
        let path = path.components().as_path();
        let absolute_key = path.to_string_lossy();
        match path.strip_prefix(&policy.root) {
            Ok(relative) if relative.as_os_str().is_empty() => {
                filesystem[":workspace_roots"]["."] = access.into();
            }
            Ok(relative) if !is_glob(relative) => {
                filesystem[":workspace_roots"][&*relative.to_string_lossy()] = access.into();
            }
            // Codex parses a key with an access value as a glob, which can only deny files. The key
            // of a table is always a literal path.
            _ if is_glob(path) => filesystem[&*absolute_key] = json!({".": access}),
            _ => filesystem[&*absolute_key] = access.into(),
        }
    };
    if is_writable {
        add_entry(&policy.root, "write");
        for root in &policy.writable_roots {
            add_entry(root, "write");
        }
        for path in &policy.protected_paths {
            add_entry(path, "read");
        }
    }
    for path in &policy.unreadable_paths {
        add_entry(path, "deny");
    }
    let network = json!({"enabled": policy.network != Network::Closed});
    let profile = json!({"filesystem": filesystem, "network": network});
    let mut assignments = vec![
        format!("permissions.{PROFILE}={}", format_toml(&profile)),
        format!("default_permissions={}", quote(PROFILE)),
        "sandbox_workspace_write.writable_roots=[]".to_owned(),
    ];
    if policy.network == Network::Loopback {
        assignments.push(LOOPBACK_PROXY.to_owned());
    }
    assignments
        .into_iter()
        .flat_map(build_config_args)
        .collect()
}

/// Builds the arguments that select `profile`: [`PROFILE`], defined by `policy`, or a built-in one.
pub(crate) fn build_selection_args(policy: &SandboxPolicy, profile: &str) -> Vec<String> {
    if profile == PROFILE {
        return build_profile_args(policy);
    }
    build_config_args(format!("default_permissions={}", quote(profile))).to_vec()
}

/// Builds the arguments for a subcommand that runs no command, and must load any configuration that
/// a call would.
///
/// Codex refuses to start if its requirements name an undefined profile, or if it has profiles and
/// selects none.
pub(crate) fn build_placeholder_args() -> Vec<String> {
    let assignments = [
        format!("permissions.{PROFILE}={{}}"),
        format!("default_permissions={}", quote(READ_ONLY_PROFILE)),
    ];
    assignments
        .into_iter()
        .flat_map(build_config_args)
        .collect()
}

/// Builds the arguments that give commands `command_env`, when Codex itself runs in `process_env`.
///
/// With `user_policy`, what the user hides from commands stays hidden. Without it, `command_env`
/// alone decides.
pub(crate) fn build_env_args(
    process_env: &Env,
    command_env: &Env,
    user_policy: Option<&UserEnvPolicy>,
) -> [String; 2] {
    let to_text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let withheld = process_env
        .iter()
        .filter(|(name, _)| command_env.iter().all(|(other, _)| other != *name));
    let mut exclude: Vec<_> = withheld.map(|(name, _)| to_text(name)).collect();
    let changed = command_env
        .iter()
        .filter(|variable| process_env.iter().all(|other| other != *variable));
    let mut set: BTreeMap<_, _> = changed
        .map(|(name, value)| (to_text(name), to_text(value)))
        .collect();
    let mut policy = json!({"ignore_default_excludes": true});
    let mut include_only = Vec::new();
    match user_policy {
        None => {
            policy["inherit"] = "all".into();
            // This also drops what the user's `set` table adds.
            include_only.extend(command_env.iter().map(|(name, _)| to_text(name)));
            include_only.extend(["CODEX_*", "PWD", "TWOGATE_*"].map(str::to_owned));
        }
        Some(user) => {
            let list_filters = |action: &'static str| {
                user.filters
                    .iter()
                    .filter(move |(_, value)| *value == action)
                    .map(|(pattern, _)| pattern.clone())
            };
            exclude.extend(user.exclude.iter().cloned().chain(list_filters("exclude")));
            include_only.extend(
                user.include_only
                    .iter()
                    .cloned()
                    .chain(list_filters("include")),
            );
            if !include_only.is_empty() {
                let passed = command_env
                    .iter()
                    .filter(|(name, value)| is_credential_variable(name, value));
                include_only.extend(
                    passed
                        .map(|(name, _)| to_text(name))
                        .chain(set.keys().cloned()),
                );
                include_only.push("TMPDIR".to_owned());
            }
            for (name, value) in &user.set {
                if is_credential_variable(name.as_ref(), value.as_ref())
                    && command_env.get(name).is_none()
                {
                    set.insert(name.clone(), String::new());
                }
            }
        }
    }
    policy["exclude"] = exclude.into();
    policy["include_only"] = include_only.into();
    policy["set"] = json!(set);
    build_config_args(format!("shell_environment_policy={}", format_toml(&policy)))
}

/// Builds the arguments that turn off the project's own Codex settings, and what they could run
/// outside the sandbox.
pub(crate) fn build_isolation_args(root: &Path) -> Vec<String> {
    let trust_override = format!(
        "projects={{{}={{trust_level=\"untrusted\"}}}}",
        quote_path(root)
    );
    let features = ["hooks", "plugins", "apps"]
        .into_iter()
        .flat_map(|feature| ["--disable", feature]);
    build_config_args(trust_override)
        .into_iter()
        .chain(features.map(str::to_owned))
        .collect()
}

/// Builds the arguments that override one key of Codex's configuration.
pub(crate) fn build_config_args(assignment: impl Into<String>) -> [String; 2] {
    ["-c".into(), assignment.into()]
}

/// Formats a TOML string on one line. JSON's escapes are TOML's too, but JSON leaves one control
/// code unescaped.
pub(crate) fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// [`quote`] for a path.
pub(crate) fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

/// Formats an inline TOML value.
fn format_toml(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => format!("[{}]", items.iter().map(format_toml).join(",")),
        Value::Object(members) => {
            let mut members = members
                .iter()
                .map(|(key, member)| format!("{}={}", quote(key), format_toml(member)));
            format!("{{{}}}", members.join(","))
        }
        other => other.to_string(),
    }
}
