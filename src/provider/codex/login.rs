//! Determines the credential that Codex would use.

use std::path::Path;

use serde_json::Value;

use super::config::{CodexConfig, ConfigValues, validate_user_config};
use crate::provider::backend::LoginStatus;
use crate::provider::command::run_login_query;
use crate::sys::process::{PROBE_TIMEOUT, ProcessOptions};
use crate::{Context, Error, Result};

const KEY_VARIABLE: &str = "CODEX_API_KEY";

pub(super) fn check_login(context: &Context, program: &Path, root: &Path) -> Result<LoginStatus> {
    validate_user_config(context)?;
    let config = CodexConfig::load(context, program, root, &ProcessOptions::new(PROBE_TIMEOUT))?;
    if let Some(billing) = describe_custom_billing(context, &config.values)? {
        return Ok(LoginStatus::LoggedIn { billing });
    }
    if context.env.get(KEY_VARIABLE).is_some() {
        return Ok(LoginStatus::InheritedKey {
            variable: KEY_VARIABLE,
        });
    }
    let (output, stdout) = run_login_query(context, program, &["login", "status"])?;
    let report = output.stderr + &stdout;
    let account = match output.termination.code() {
        Some(0) if report.contains("ChatGPT") => "the ChatGPT subscription",
        Some(0) if report.contains("API key") => "the stored API key",
        Some(0) => "the stored login",
        Some(1) if report.contains("Not logged in") => {
            return Err(Error::input("not logged in", "run `codex login`"));
        }
        Some(1) => {
            return Err(Error::input(
                "`codex login status` failed",
                "run it to see why",
            ));
        }
        _ => {
            return Ok(LoginStatus::Unknown {
                command: "codex login status",
            });
        }
    };
    Ok(LoginStatus::LoggedIn {
        billing: format!("billed to {account}"),
    })
}

/// Returns `None` if the configured model provider uses Codex's own login.
fn describe_custom_billing(context: &Context, config: &ConfigValues) -> Result<Option<String>> {
    let name = match config.model_provider.as_deref() {
        None | Some("openai") => return Ok(None),
        Some(name) => name,
    };
    let definition = config.model_providers.get(name).unwrap_or(&Value::Null);
    let billing = format!("billed by the model provider {name:?}");
    match definition["env_key"].as_str() {
        Some(variable) if context.env.get(variable).is_some() => {
            Ok(Some(format!("{billing}, to the key in {variable}")))
        }
        // The value is not quoted: a common mistake is to set `env_key` to the key itself.
        Some(_) => Err(Error::input(
            format!("the variable that `env_key` names for the model provider {name:?} is not set"),
            "export it, or correct Codex's config.toml",
        )),
        None if definition["requires_openai_auth"] == true => Ok(None),
        None => Ok(Some(billing)),
    }
}
