//! Codex's effective configuration, as its app server reports it.
//!
//! Codex merges the system's, the user's and the managed files, device management and a workspace's
//! cloud policy. Querying Codex covers all of them, and starts neither a thread nor an MCP server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::spec::{LEGACY_PROFILE_PHRASE, SPEC};
use crate::model::{Failure, FailureKind};
use crate::provider::command::{build_command, build_probe_failure};
use crate::sandbox::codex::{UserEnvPolicy, build_isolation_args, build_placeholder_args};
use crate::sys::process::{LineAction, NEUTRAL_DIR, ProcessOptions};
use crate::{Context, Result, config};

const CONFIG_REQUEST_ID: u64 = 1;
const REQUIREMENTS_REQUEST_ID: u64 = 2;
const READ_ERROR: &str = "its configuration could not be read";
const SYSTEM_CONFIG_FILES: [&str; 2] = ["/etc/codex/config.toml", "/etc/codex/managed_config.toml"];

/// The merged value of each key that twogate needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConfigValues {
    pub model: Option<String>,
    pub model_reasoning_effort: Option<String>,
    pub developer_instructions: Option<String>,
    pub model_provider: Option<String>,
    pub model_providers: BTreeMap<String, Value>,
    pub mcp_servers: BTreeMap<String, Value>,
    pub shell_environment_policy: UserEnvPolicy,
    pub cli_auth_credentials_store: Option<String>,
    pub approvals_reviewer: Option<String>,
}

/// One source of configuration, other than twogate's own arguments.
pub(super) struct ConfigLayer {
    /// Its file, or else its type.
    pub name: String,
    /// Whether it takes precedence over command-line arguments.
    pub is_managed: bool,
    pub values: Value,
}

/// What an administrator's `requirements.toml` restricts. `None` restricts nothing.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Requirements {
    pub allowed_permission_profiles: Option<BTreeMap<String, bool>>,
    pub allowed_sandbox_modes: Option<Vec<String>>,
}

/// Everything that configures a call, apart from its arguments.
pub(super) struct CodexConfig {
    pub values: ConfigValues,
    /// Highest precedence first.
    pub layers: Vec<ConfigLayer>,
    pub requirements: Requirements,
}

/// `$CODEX_HOME`, or its default.
pub(super) fn find_codex_home(context: &Context) -> Option<PathBuf> {
    let home = context.env.get("CODEX_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(Path::new(context.env.get("HOME")?).join(".codex")))?;
    Some(context.cwd.join(home))
}

/// Refuses a malformed `config.toml` of the user's, with its line, without starting a process.
pub(super) fn validate_user_config(context: &Context) -> Result<()> {
    read_user_config(context).map(drop)
}

/// Returns the values in Codex's files that determine which model a request for `model` selects.
pub(super) fn describe_configured_model(context: &Context, model: Option<&str>) -> Result<String> {
    let user_config = read_user_config(context)?;
    let model = model.or(user_config.model.as_deref());
    let provider = user_config.model_provider.as_ref();
    let base_url = provider
        .and_then(|name| user_config.model_providers.get(name))
        .map(|provider| &provider["base_url"]);
    let system_files = SYSTEM_CONFIG_FILES.map(|path| std::fs::read_to_string(path).ok());
    Ok(json!([model, provider, base_url, system_files]).to_string())
}

fn read_user_config(context: &Context) -> Result<ConfigValues> {
    let Some(file) = find_codex_home(context).map(|home| home.join("config.toml")) else {
        return Ok(ConfigValues::default());
    };
    let text = config::read_optional(&file)?.unwrap_or_default();
    config::parse_toml(&text, &file.to_string_lossy())
}

impl CodexConfig {
    /// Queries `program` for the configuration of a call in `root`.
    pub(super) fn load(
        context: &Context,
        program: &Path,
        root: &Path,
        process_options: &ProcessOptions,
    ) -> Result<Self> {
        let mut responses = query_app_server(context, program, root, process_options)?;
        let mut take_result = |id| {
            let mut response = responses.remove(&id).unwrap_or_default();
            if let Some(message) = response["error"]["message"].as_str() {
                return Err(build_config_failure(message));
            }
            remove_nulls(&mut response);
            Ok(response["result"].take())
        };
        let config = take_result(CONFIG_REQUEST_ID)?;
        let requirements = take_result(REQUIREMENTS_REQUEST_ID)?;
        let to_failure = |error: serde_json::Error| build_config_failure(&error.to_string());
        let requirements =
            Option::deserialize(&requirements["requirements"]).map_err(to_failure)?;
        Ok(Self {
            values: ConfigValues::deserialize(&config["config"]).map_err(to_failure)?,
            layers: parse_layers(&config["layers"])
                .ok_or_else(|| build_config_failure("it has no layers"))?,
            requirements: requirements.unwrap_or_default(),
        })
    }
}

/// Sends the requests, and returns each response by its id.
fn query_app_server(
    context: &Context,
    program: &Path,
    root: &Path,
    process_options: &ProcessOptions,
) -> Result<BTreeMap<u64, Value>> {
    let client = json!({"name": "twogate", "version": env!("CARGO_PKG_VERSION")});
    let requests = [
        json!({"id": 0, "method": "initialize", "params": {"clientInfo": client}}),
        json!({"method": "initialized"}),
        json!({
            "id": CONFIG_REQUEST_ID,
            "method": "config/read",
            "params": {"includeLayers": true},
        }),
        json!({"id": REQUIREMENTS_REQUEST_ID, "method": "configRequirements/read"}),
    ];
    let input = requests.iter().join("\n") + "\n";
    // The server does not modify the worktree, so it does not inherit the lock.
    let process_options = ProcessOptions {
        lock: None,
        ..process_options.clone()
    };
    let command = build_command(context, program, NEUTRAL_DIR.as_ref())
        .args(["app-server"])
        .args(build_isolation_args(root))
        .args(build_placeholder_args())
        .stdin(&input)
        // At end of input, the server drops its pending requests.
        .keep_stdin_open();
    let mut responses = BTreeMap::new();
    let mut config_error = None;
    let output = command.run(context, &process_options, Instant::now(), &mut |line| {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let summary = message["params"]["summary"].as_str().unwrap_or_default();
        if summary.starts_with("Invalid configuration") {
            config_error = Some(
                message["params"]["details"]
                    .as_str()
                    .unwrap_or(summary)
                    .to_owned(),
            );
        }
        if let Some(id @ (CONFIG_REQUEST_ID | REQUIREMENTS_REQUEST_ID)) = message["id"].as_u64() {
            responses.insert(id, message);
        }
        if responses.len() < 2 {
            return Ok(LineAction::Continue);
        }
        Ok(LineAction::Final)
    })?;
    if let Some(error) = config_error {
        return Err(build_config_failure(&error).into());
    }
    if responses.len() < 2 {
        if output.termination.code() != Some(0) {
            return Err(
                build_probe_failure(&SPEC, &output, FailureKind::NotStarted, READ_ERROR).into(),
            );
        }
        return Err(build_config_failure("`codex app-server` did not respond").into());
    }
    Ok(responses)
}

fn build_config_failure(cause: &str) -> Failure {
    let mut failure =
        SPEC.build_failure(FailureKind::NotStarted, &format!("{READ_ERROR}: {cause}"));
    if !cause.contains(LEGACY_PROFILE_PHRASE) {
        "correct Codex's config.toml; `codex doctor` shows where it is"
            .clone_into(&mut failure.hint);
    }
    failure
}

/// `None` unless `layers` has the layer of the command-line arguments, which shows which layers
/// override them.
fn parse_layers(layers: &Value) -> Option<Vec<ConfigLayer>> {
    let layers = layers.as_array()?;
    let arguments_index = layers
        .iter()
        .position(|layer| layer["name"]["type"] == "sessionFlags")?;
    let other_layers = layers
        .iter()
        .enumerate()
        .filter(|(index, _)| *index != arguments_index);
    let other_layers = other_layers
        .filter(|(_, layer)| layer["disabledReason"].is_null())
        .map(|(index, layer)| {
            let name = layer["name"]["file"]
                .as_str()
                .or(layer["name"]["type"].as_str());
            ConfigLayer {
                name: name.unwrap_or("Codex's configuration").to_owned(),
                is_managed: index < arguments_index,
                values: layer["config"].clone(),
            }
        });
    Some(other_layers.collect())
}

/// The server reports an unset key as `null`.
fn remove_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(remove_nulls);
    }
}
