//! Finds the configuration that would widen or narrow the requested sandbox. This module does no
//! I/O.

use serde_json::{Value, json};

use super::config::CodexConfig;
use super::spec::SPEC;
use crate::containment::Containment;
use crate::model::{Failure, FailureKind};
use crate::sandbox::codex::{PROFILE, READ_ONLY_PROFILE};
use crate::sandbox::{Network, Sandbox, SandboxPolicy};

const FULL_ACCESS_PROFILE: &str = ":danger-full-access";
const REQUIREMENTS: &str = "Codex's managed requirements (requirements.toml)";

/// The keys that a managed layer may override. They change no permission, or run only the
/// administrator's programs.
const OVERRIDABLE_KEYS: [&str; 10] = [
    // The session file is checked for the one combination of these two that can widen the sandbox.
    "approval_policy",
    "approvals_reviewer",
    "developer_instructions",
    "features.hooks",
    "features.unbounded_connection_retries",
    "model_auto_compact_token_limit",
    "model_post_turn_compact_threshold_percent",
    "model_reasoning_effort",
    "notify",
    "sandbox_workspace_write",
];

/// The permission profile that `codex exec` may use for `containment`. `None` is `--sandbox
/// danger-full-access`.
pub(super) fn select_profile(
    config: &CodexConfig,
    containment: &Containment,
) -> Result<Option<&'static str>, Failure> {
    let mode = containment.policy.mode;
    if let Some(modes) = &config.requirements.allowed_sandbox_modes
        && !modes.iter().any(|allowed| allowed == mode.name())
    {
        return Err(build_policy_failure(
            &format!(
                "`allowed_sandbox_modes` in {REQUIREMENTS} does not allow {}",
                mode.name()
            ),
            format!(
                "ask your administrator to add \"{}\" to `allowed_sandbox_modes`",
                mode.name()
            ),
        ));
    }
    let allowed_profiles = config.requirements.allowed_permission_profiles.as_ref();
    let is_allowed = |profile: &str| {
        allowed_profiles.is_none_or(|profiles| profiles.get(profile) == Some(&true))
    };
    let profile = match mode {
        Sandbox::DangerFullAccess if allowed_profiles.is_none() => return Ok(None),
        Sandbox::DangerFullAccess => FULL_ACCESS_PROFILE,
        _ => PROFILE,
    };
    if is_allowed(profile) {
        return Ok(Some(profile));
    }
    // The built-in profile hides nothing. The user's deny rules and the worktree's secrets must be
    // enforced.
    let hidden_path = containment.policy.unreadable_paths.iter().find(|path| {
        path.starts_with(&containment.policy.root)
            || containment.deny_rules.is_denied(path)
            || containment
                .secret_files
                .iter()
                .any(|file| file.canonicalize().is_ok_and(|file| file == **path))
    });
    let purpose = match (mode, hidden_path) {
        (Sandbox::ReadOnly, None) if is_allowed(READ_ONLY_PROFILE) => {
            return Ok(Some(READ_ONLY_PROFILE));
        }
        (Sandbox::ReadOnly, Some(path)) => format!(", which hides {}", path.display()),
        (Sandbox::WorkspaceWrite, _) => {
            ", which protects hooks and secret files from a turn".to_owned()
        }
        _ => String::new(),
    };
    let mut hint = format!(
        "ask your administrator to add `\"{profile}\" = true` to `[allowed_permission_profiles]`"
    );
    if profile == PROFILE {
        // Without a definition, Codex would start for twogate alone.
        hint = format!(
            "{hint}, and an empty table `[permissions.{PROFILE}]` to /etc/codex/config.toml"
        );
    }
    Err(build_policy_failure(
        &format!(
            "`[allowed_permission_profiles]` in {REQUIREMENTS} does not allow the profile \
             `{profile}`{purpose}"
        ),
        hint,
    ))
}

/// Fails if a layer of `config` overrides one of `args`, or adds to the profile that they define
/// for `policy`.
pub(super) fn check_layers(
    config: &CodexConfig,
    policy: &SandboxPolicy,
    args: &[String],
) -> Result<(), Failure> {
    let assignments = parse_assignments(args);
    for layer in &config.layers {
        let mut key = None;
        if layer.is_managed {
            key = assignments
                .iter()
                .find_map(|assignment| find_conflict(assignment, &layer.values, ""));
        }
        // Tables are merged, so even a layer of lower precedence adds its entries.
        let definition = layer.values["permissions"][PROFILE].as_object();
        let has_entries =
            definition.is_some_and(|table| table.keys().any(|key| key != "description"));
        if policy.mode != Sandbox::DangerFullAccess && has_entries {
            key = Some(format!("permissions.{PROFILE}"));
        }
        let domains = layer.values["features"]["network_proxy"]["domains"].as_object();
        if policy.network == Network::Loopback
            && domains.is_some_and(|domains| domains.values().any(|access| access == "allow"))
        {
            key = Some("features.network_proxy.domains".to_owned());
        }
        if let Some(key) = key {
            let action = if layer.is_managed {
                "ask your administrator to remove"
            } else {
                "remove"
            };
            return Err(build_policy_failure(
                &format!(
                    "`{key}` in {} overrides twogate's sandbox policy",
                    layer.name
                ),
                format!("{action} `{key}` from {}", layer.name),
            ));
        }
    }
    Ok(())
}

fn build_policy_failure(detail: &str, hint: String) -> Failure {
    Failure {
        hint,
        ..SPEC.build_failure(FailureKind::Policy, detail)
    }
}

/// The configuration that each of `args` assigns, as a tree.
fn parse_assignments(args: &[String]) -> Vec<Value> {
    let assignments = args
        .array_windows()
        .filter_map(|[flag, value]| match flag.as_str() {
            "-c" => toml::from_str(value).ok(),
            "--disable" => Some(json!({"features": {value: false}})),
            "--web-search" => Some(json!({"web_search": value})),
            _ => None,
        });
    assignments.collect()
}

/// The first key, below the dotted path `key`, that has different values in `requested` and in
/// `managed`.
fn find_conflict(requested: &Value, managed: &Value, key: &str) -> Option<String> {
    if managed.is_null() || requested == managed || OVERRIDABLE_KEYS.contains(&key) {
        return None;
    }
    match (requested, managed) {
        (Value::Object(members), Value::Object(_)) => members.iter().find_map(|(name, member)| {
            let member_key = if key.is_empty() {
                name.clone()
            } else {
                format!("{key}.{name}")
            };
            find_conflict(member, &managed[name], &member_key)
        }),
        // Nothing was excluded, so the administrator's list exposes nothing.
        (Value::Array(items), _)
            if items.is_empty() && key.starts_with("shell_environment_policy.") =>
        {
            None
        }
        _ => Some(key.to_owned()),
    }
}
