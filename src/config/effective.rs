//! Each setting's effective value and its source, for `doctor`.

use serde::Serialize;

use super::keys::{SETTING_KEYS, SettingKey, ValueType};
use super::parse::parse_toml;
use super::source::{ADAPTER_FILE, ROLE_FILE, SETTINGS_FILE, Source};
use super::user_file::list_user_files;
use super::verifier::Verifier;
use crate::sandbox::Sandbox;
use crate::{Context, Result};

/// The value that applies to one setting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct EffectiveSetting {
    /// The setting's key. The effort has one entry for each provider, such as
    /// `review_effort (codex)`.
    pub key: String,
    /// The value, or a description of the default.
    pub value: String,
    /// The name of an environment variable, the path of a file, or `default`.
    pub source: String,
}

/// Lists the settings of the repository in `source`, which must be valid.
pub(crate) fn list_effective_settings(
    context: &Context,
    source: Source,
    verifier: &Verifier,
) -> Result<Vec<EffectiveSetting>> {
    let text = source.read(&[SETTINGS_FILE])?.remove(0).unwrap_or_default();
    let table: toml::Table = parse_toml(&text, SETTINGS_FILE)?;
    let user_file = list_user_files(context)
        .first()
        .map_or_default(|path| path.display().to_string());
    let mut settings = Vec::new();
    for key in SETTING_KEYS {
        let variable = key.format_variable();
        let mut env_value = None;
        if key.has_variable {
            env_value = context.env.get(&variable).and_then(|value| value.to_str());
        }
        let user_value = context.user_settings.get(&variable);
        let user_value = user_value.and_then(|value| value.to_str());
        let mut repository_value = table.get(key.name).map(format_value);
        if is_wider_sandbox(key, repository_value.as_deref(), user_value) {
            repository_value = None;
        }
        for (suffix, agent_value, agent_file) in list_agent_values(key, verifier) {
            let candidates = [
                (env_value, variable.as_str()),
                (repository_value.as_deref(), SETTINGS_FILE),
                (agent_value, agent_file),
                (user_value, user_file.as_str()),
            ];
            let (value, source) = candidates
                .into_iter()
                .find_map(|(value, source)| Some((value?, source)))
                .unwrap_or((key.default, "default"));
            settings.push(EffectiveSetting {
                key: format!("{}{suffix}", key.name),
                value: value.trim().to_owned(),
                source: source.to_owned(),
            });
        }
    }
    Ok(settings)
}

/// Returns one element for each entry of `key`: the suffix of the entry's name, and the value in
/// the role or the adapter with that file's path.
fn list_agent_values<'a>(
    key: &SettingKey,
    verifier: &'a Verifier,
) -> Vec<(&'static str, Option<&'a str>, &'static str)> {
    match key.name {
        "review_model" => vec![("", verifier.codex_model.as_deref(), ADAPTER_FILE)],
        "claude_model" => vec![("", verifier.claude_model.as_deref(), ROLE_FILE)],
        "review_effort" => vec![
            (" (codex)", verifier.codex_effort.as_deref(), ADAPTER_FILE),
            (" (claude)", verifier.claude_effort.as_deref(), ROLE_FILE),
        ],
        _ => vec![("", None, "")],
    }
}

fn is_wider_sandbox(key: &SettingKey, value: Option<&str>, user_value: Option<&str>) -> bool {
    let parse_sandbox = |text: Option<&str>| text?.parse::<Sandbox>().ok();
    matches!(key.value_type, ValueType::Sandbox)
        && parse_sandbox(user_value).is_some_and(|limit| parse_sandbox(value) > Some(limit))
}

fn format_value(value: &toml::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
