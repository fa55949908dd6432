//! Determines the credential that Claude Code would use.

use std::path::Path;

use serde_json::Value;

use super::settings::UserSettings;
use crate::provider::backend::LoginStatus;
use crate::provider::command::run_login_query;
use crate::{Context, Env, Error, Result};

/// Claude Code sets one of these for each command, hook and MCP server that it starts.
const HOST_VARIABLES: [&str; 3] = ["CLAUDECODE", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR"];
/// In order of precedence.
const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];

pub(super) fn check_login(context: &Context, program: &Path) -> Result<LoginStatus> {
    let user_settings = UserSettings::load(context)?;
    let (_, stdout) = run_login_query(context, program, &["auth", "status"])?;
    let status: Value = serde_json::from_str(&stdout).unwrap_or_default();
    let provider_variable = user_settings.find_custom_provider_variable();
    let build_status = |account: &str| {
        let suffix = provider_variable
            .map_or_default(|variable| format!(", through the provider that {variable} selects"));
        LoginStatus::LoggedIn {
            billing: format!("billed to {account}{suffix}"),
        }
    };
    let env = &user_settings.env;
    if let Some(variable) = KEY_VARIABLES
        .into_iter()
        .find(|name| env.get(name).is_some())
    {
        return Ok(match provider_variable {
            Some(_) => build_status(&format!("the key in {variable}")),
            None => LoginStatus::InheritedKey { variable },
        });
    }
    if user_settings.login.contains_key("apiKeyHelper") {
        return Ok(build_status("the key that apiKeyHelper gives"));
    }
    match status["loggedIn"].as_bool() {
        Some(true) => Ok(build_status(match status["authMethod"].as_str() {
            Some("claude.ai") => "the Claude subscription",
            Some("oauth_token") => "the subscription behind the OAuth token",
            Some("api_key") => "the stored API key",
            _ => "the configured account",
        })),
        Some(false) => {
            let hint = find_withheld_token_hint(env).unwrap_or("run `claude auth login`");
            Err(Error::input("not logged in", hint))
        }
        None => Ok(LoginStatus::Unknown {
            command: "claude auth status",
        }),
    }
}

/// Returns the hint for a missing login, if twogate runs under a Claude Code that may have withheld
/// its token from `env`.
pub(super) fn find_withheld_token_hint(env: &Env) -> Option<&'static str> {
    let is_set = |name: &str| env.get(name).is_some();
    let is_hosted = HOST_VARIABLES.into_iter().any(is_set);
    let has_credential = is_set("CLAUDE_CODE_OAUTH_TOKEN") || KEY_VARIABLES.into_iter().any(is_set);
    (is_hosted && !has_credential).then_some(
        "Claude Code withholds CLAUDE_CODE_OAUTH_TOKEN from the programs that it starts; store a \
         login with `claude auth login`, or run twogate in a terminal where that variable is set",
    )
}
