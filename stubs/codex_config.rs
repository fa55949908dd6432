//! Codex's configuration layers, and the app server that reports them.
//!
//! `etc/codex` in the state directory replaces `/etc/codex`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::{Value, json};

use crate::runtime::get_state_dir;
use crate::runtime::stdio::write_stdout;

pub fn get_codex_home() -> PathBuf {
    let get_default_home =
        || Path::new(&env::var_os("HOME").expect("the fixture sets HOME")).join(".codex");
    env::var_os("CODEX_HOME").map_or_else(get_default_home, PathBuf::from)
}

/// Parses the file `name` in `/etc/codex`. A missing or invalid file is an empty table.
pub fn read_system_file(name: &str) -> Value {
    read_table(&get_state_dir().join("etc/codex").join(name))
}

fn read_table(path: &Path) -> Value {
    toml::from_str(&fs::read_to_string(path).unwrap_or_default()).unwrap_or_else(|_| json!({}))
}

/// Returns the permission profile for the `-c` settings in `config`, with Codex's warning if a
/// requirement replaced the requested profile.
pub fn resolve_profile(config: &BTreeMap<String, Value>) -> (Value, Option<String>) {
    let managed_config = read_system_file("managed_config.toml");
    let requested_profile = managed_config
        .get("default_permissions")
        .or(config.get("default_permissions"));
    let requested_profile = requested_profile.cloned().unwrap_or_default();
    let requirements = read_system_file("requirements.toml");
    match (
        requirements.get("allowed_permission_profiles"),
        requested_profile.as_str(),
    ) {
        (Some(allowed_profiles), Some(name)) if allowed_profiles[name] != true => {
            let warning = format!(
                "Configured value for `permission_profile` is disallowed by requirements; falling back from `{name}` to required value `:workspace`."
            );
            (":workspace".into(), Some(warning))
        }
        _ => (requested_profile, None),
    }
}

/// Responds to each request on stdin until EOF.
pub fn run_app_server() {
    let user_file = get_codex_home().join("config.toml");
    let user_config = read_table(&user_file);
    if let Some(profile) = user_config.get("profile") {
        let details = format!("legacy `profile = {profile}` config is no longer supported");
        let params =
            json!({"summary": "Invalid configuration; using defaults.", "details": details});
        write_stdout(&json!({"method": "configWarning", "params": params}));
    }
    let build_system_layer = |kind: &str, name: &str| {
        let source = json!({"type": kind, "file": format!("/etc/codex/{name}")});
        json!({"name": source, "config": read_system_file(name)})
    };
    let layers = [
        build_system_layer("legacyManagedConfigTomlFromFile", "managed_config.toml"),
        json!({"name": {"type": "sessionFlags"}, "config": {}}),
        json!({"name": {"type": "user", "file": user_file}, "config": user_config}),
        build_system_layer("system", "config.toml"),
    ];
    let mut config = json!({"model": null});
    for layer in layers.iter().rev() {
        merge_tables(&mut config, &layer["config"]);
    }
    let requirements = read_system_file("requirements.toml");
    for line in io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).expect("a request is JSON");
        let result = match request["method"].as_str() {
            Some("initialized") => continue,
            Some("initialize") => json!({}),
            Some("config/read") => json!({"config": config, "layers": layers}),
            Some("configRequirements/read") => json!({"requirements": {
                "allowedPermissionProfiles": requirements["allowed_permission_profiles"],
                "allowedSandboxModes": requirements["allowed_sandbox_modes"],
            }}),
            method => panic!("twogate must not call {method:?}"),
        };
        write_stdout(&json!({"id": request["id"], "result": result}));
    }
}

fn merge_tables(target: &mut Value, overlay: &Value) {
    match overlay {
        Value::Object(members) if target.is_object() => {
            for (name, member) in members {
                merge_tables(&mut target[name], member);
            }
        }
        _ => target.clone_from(overlay),
    }
}
