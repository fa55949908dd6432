//! A turn's sandbox policy as permission rules. They confine the file tools, which run in Claude
//! Code's own process.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::containment::{Containment, DenyRules};
use crate::sandbox::{Sandbox, SandboxPolicy};
use crate::sys::program::resolve_existing;
use crate::text;

/// Returns the `--permission-mode` for `policy`.
pub(super) fn select_permission_mode(policy: &SandboxPolicy) -> &'static str {
    if policy.mode == Sandbox::ReadOnly {
        "dontAsk"
    } else {
        "acceptEdits"
    }
}

/// Returns the value of `--tools`. It is the same for planning and writing, because a change
/// invalidates the prompt cache of the thread.
pub(super) fn select_tools(containment: &Containment) -> &'static str {
    if containment.allows_web_search {
        "Read,Grep,Glob,Edit,Write,Bash,WebSearch"
    } else {
        "Read,Grep,Glob,Edit,Write,Bash"
    }
}

/// Builds the `permissions` member of `--settings`. `--restricted` already confines the file tools
/// to the worktree and `additionalDirectories`, except for parts of `config_directory`.
pub(super) fn build_permissions(
    containment: &Containment,
    policy: &SandboxPolicy,
    config_directory: Option<&Path>,
) -> Value {
    let config_directory = config_directory
        .map(resolve_existing)
        .filter(|directory| !policy.root.starts_with(directory));
    let mut read_only_paths: BTreeSet<_> = policy.protected_paths.iter().collect();
    read_only_paths.extend(&policy.unreadable_paths);
    read_only_paths.extend(&config_directory);
    if policy.mode == Sandbox::ReadOnly {
        read_only_paths.insert(&policy.root);
    }
    let mut deny_rules: BTreeSet<_> = read_only_paths
        .into_iter()
        .map(|path| DenyRules::format_edit_rule(path))
        .collect();
    let unreadable_paths = policy.unreadable_paths.iter();
    deny_rules.extend(unreadable_paths.map(|path| DenyRules::format_path_rule(path)));
    deny_rules.extend(containment.deny_rules.format_for_claude());
    // The shell is sandboxed, so every command may run.
    let mut allow_rules = vec!["Bash"];
    if containment.allows_web_search {
        allow_rules.push("WebSearch");
    }
    let writable_roots = policy.writable_roots.iter();
    let directories: Vec<_> = writable_roots.map(|root| root.to_string_lossy()).collect();
    json!({"allow": allow_rules, "deny": deny_rules, "additionalDirectories": directories})
}

/// Returns a warning for the `denied_paths` that `policy` allows. Claude Code has its own list of
/// files that it edits only with a user's confirmation, such as `.npmrc`.
pub(super) fn describe_denied_edits(
    policy: &SandboxPolicy,
    denied_paths: &[PathBuf],
) -> Option<String> {
    let is_allowed = |path: &PathBuf| {
        let mut masked_paths = policy
            .protected_paths
            .iter()
            .chain(&policy.unreadable_paths);
        policy.mode != Sandbox::ReadOnly && !masked_paths.any(|masked| path.starts_with(masked))
    };
    let path_list = denied_paths
        .iter()
        .map(|path| resolve_existing(&policy.root.join(path)))
        .filter(is_allowed)
        .filter_map(|path| Some(path.strip_prefix(&policy.root).ok()?.display().to_string()))
        .unique()
        .join(", ");
    if path_list.is_empty() {
        return None;
    }
    Some(format!(
        "Claude Code denied the writer's edit of {}; if the change needs that, edit by hand in {} \
         and continue the lane, or use `--writer codex`",
        text::strip_control_codes(&path_list),
        policy.root.display()
    ))
}
