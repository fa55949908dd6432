//! The parts of the user's Claude Code settings that a call uses.

use serde_json::{Map, Value};

use crate::{Context, Env, Result, config};

const DEFAULT_MODEL: &str = "opus";
/// Claude Code only warns of another value.
const EFFORT_LEVELS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

/// The settings that configure the login. `--restricted` would drop them with all other settings.
const LOGIN_KEYS: [&str; 7] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "modelOverrides",
];

/// The login settings whose value is a command line.
const HELPER_KEYS: [&str; 4] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
];

/// Variables that select a provider other than Anthropic's API.
const CUSTOM_PROVIDER_VARIABLES: [&str; 4] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "ANTHROPIC_BASE_URL",
];

pub(super) struct UserSettings {
    /// The context's environment, overridden by the settings' `env`.
    pub env: Env,
    /// The members that are in [`LOGIN_KEYS`].
    pub login: Map<String, Value>,
    /// The effort for turns.
    pub effort: Option<String>,
    model: Option<String>,
}

pub(super) struct ResolvedModel {
    /// The value for `--model`.
    pub name: String,
    /// The variable that could silently redefine the model's alias.
    pub alias_variable: String,
}

impl UserSettings {
    pub(super) fn load(context: &Context) -> Result<Self> {
        let path = config::get_claude_config_dir(context)
            .map_or_default(|directory| directory.join("settings.json"));
        let text = config::read_optional(&path)?.filter(|text| !text.trim().is_empty());
        let mut settings: Map<_, _> =
            config::parse_json(text.as_deref().unwrap_or("{}"), &path.to_string_lossy())?;
        let mut env = context.env.clone();
        if let Some(Value::Object(variables)) = settings.get("env") {
            for (name, value) in variables {
                env = env.with(
                    name,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                );
            }
        }
        let model = env
            .get("ANTHROPIC_MODEL")
            .and_then(|model| model.to_str())
            .or_else(|| settings.get("model")?.as_str())
            .map(str::to_owned);
        let effort = settings
            .get("effortLevel")
            .and_then(Value::as_str)
            .filter(|level| EFFORT_LEVELS.contains(level))
            .map(str::to_owned);
        settings.retain(|key, _| LOGIN_KEYS.contains(&key.as_str()));
        // A helper runs outside the sandbox, and must load no code from the worktree.
        for key in HELPER_KEYS {
            if let Some(Value::String(command)) = settings.get_mut(key) {
                command.insert_str(0, "cd / || exit; ");
            }
        }
        Ok(Self {
            env,
            login: settings,
            effort,
            model,
        })
    }

    pub(super) fn find_custom_provider_variable(&self) -> Option<&'static str> {
        CUSTOM_PROVIDER_VARIABLES
            .into_iter()
            .find(|name| self.env.get(name).is_some())
    }

    /// Returns the values that determine which model a request for `model` selects.
    pub(super) fn describe_model(&self, model: Option<&str>) -> String {
        let name = self.resolve_model(model).name;
        let provider = CUSTOM_PROVIDER_VARIABLES.map(|name| self.env.get(name));
        format!("{name} {provider:?} {:?}", self.login.get("modelOverrides"))
    }

    /// Resolves the role's `model`, which may be `inherit` or an alias.
    pub(super) fn resolve_model(&self, role_model: Option<&str>) -> ResolvedModel {
        let requested = match role_model {
            Some("inherit") => self.model.as_deref(),
            other => other,
        };
        let mut name = requested.unwrap_or(DEFAULT_MODEL);
        let alias = strip_context_suffix(name);
        let alias_variable = format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.to_uppercase());
        // A custom provider defines its own model names with this variable, and such a name is
        // requested explicitly. A value that selects another Claude family is an override.
        if self.find_custom_provider_variable().is_some()
            && let Some(custom_name) = self
                .env
                .get(&alias_variable)
                .and_then(|value| value.to_str())
            && (custom_name.contains(alias) || !custom_name.starts_with("claude-"))
        {
            name = custom_name;
        }
        ResolvedModel {
            name: name.to_owned(),
            alias_variable,
        }
    }
}

/// Removes a suffix such as `[1m]`, which selects a context size and not a model.
pub(super) fn strip_context_suffix(model: &str) -> &str {
    model.split_once('[').map_or(model, |(name, _)| name)
}
