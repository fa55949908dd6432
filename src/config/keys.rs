//! Every setting's key, type and default. A key's environment variable is `CL_` and the key in
//! upper case.

use std::num::NonZero;

use super::duration::{parse_duration, parse_timeout};
use super::parse::{
    parse_bool, parse_count, parse_effort, parse_model_name, parse_retry_count,
    parse_variable_names,
};
use super::settings_file::ShardBytes;
use crate::model::{Provider, Providers};
use crate::sandbox::Sandbox;

type Validator = fn(&str) -> Result<(), String>;

/// The type of a key's value in the user's file.
#[derive(Clone, Copy)]
pub(super) enum ValueType {
    Scalar(Validator),
    /// A sandbox, which the repository's file cannot make wider than the user's file does.
    Sandbox,
    /// An array, which the variable separates with commas.
    Names(Validator),
    /// An array, which the variable separates with colons.
    Paths,
}

pub(super) struct SettingKey {
    pub name: &'static str,
    pub value_type: ValueType,
    /// The default, as `doctor` shows it.
    pub default: &'static str,
    /// Whether the key's environment variable is read.
    pub has_variable: bool,
}

impl SettingKey {
    const fn new(name: &'static str, value_type: ValueType, default: &'static str) -> Self {
        Self {
            name,
            value_type,
            default,
            has_variable: true,
        }
    }

    const fn without_variable(self) -> Self {
        Self {
            has_variable: false,
            ..self
        }
    }

    pub(super) fn format_variable(&self) -> String {
        format!("CL_{}", self.name.to_uppercase())
    }
}

const PROVIDERS: ValueType = ValueType::Scalar(|text| text.parse::<Providers>().map(drop));
const PROVIDER: ValueType = ValueType::Scalar(|text| text.parse::<Provider>().map(drop));
const MODEL: ValueType = ValueType::Scalar(|text| parse_model_name(text).map(drop));
const EFFORT: ValueType = ValueType::Scalar(|text| parse_effort(text).map(drop));
const BOOLEAN: ValueType = ValueType::Scalar(|text| parse_bool(text).map(drop));
const DURATION: ValueType = ValueType::Scalar(|text| parse_duration(text).map(drop));
const TIMEOUT: ValueType = ValueType::Scalar(|text| parse_timeout(text).map(drop));
const COMMAND: ValueType = ValueType::Scalar(|_| Ok(()));
const COUNT_32: ValueType = ValueType::Scalar(|text| parse_count::<NonZero<u32>>(text).map(drop));
const COUNT_64: ValueType = ValueType::Scalar(|text| parse_count::<NonZero<u64>>(text).map(drop));
const RETRY_COUNT: ValueType = ValueType::Scalar(|text| parse_retry_count(text).map(drop));
const SHARD_BYTES: ValueType = ValueType::Scalar(|text| ShardBytes::parse(text).map(drop));
const VARIABLES: ValueType = ValueType::Names(|text| parse_variable_names(text).map(drop));
const DRIVERS: ValueType = ValueType::Names(|_| Ok(()));

/// The keys of the user's file. `CL_REPO` has none because it selects one repository, and
/// `CL_GIT_GUARD` has none because the agent that the guard restricts can edit files.
pub(super) const SETTING_KEYS: &[SettingKey] = &[
    SettingKey::new("provider", PROVIDERS, "each command's own"),
    SettingKey::new("writer", PROVIDER, "codex"),
    SettingKey::new("plan_model", MODEL, "the writer's own"),
    SettingKey::new("impl_model", MODEL, "the writer's own"),
    SettingKey::new("review_model", MODEL, "Codex's own"),
    SettingKey::new("claude_model", MODEL, "opus"),
    SettingKey::new("review_effort", EFFORT, super::reviewer::DEFAULT_EFFORT),
    SettingKey::new("max_review_bytes", COUNT_64, "4000000"),
    SettingKey::new("review_shard_bytes", SHARD_BYTES, "200000"),
    SettingKey::new("review_jobs", COUNT_64, "4"),
    SettingKey::new("sandbox", ValueType::Sandbox, "workspace-write"),
    SettingKey::new("plan_sandbox", ValueType::Sandbox, "read-only"),
    SettingKey::new("review_sandbox", ValueType::Sandbox, "read-only"),
    SettingKey::new("check_sandbox", ValueType::Sandbox, "workspace-write"),
    SettingKey::new("writable_roots", ValueType::Paths, "none"),
    SettingKey::new("net", BOOLEAN, "false"),
    SettingKey::new("pass_env", VARIABLES, "none"),
    SettingKey::new("pass_files", ValueType::Paths, "none"),
    SettingKey::new("trusted_paths", ValueType::Paths, "none"),
    SettingKey::new("trusted_drivers", DRIVERS, "none"),
    SettingKey::new("lock_timeout", DURATION, "2h"),
    SettingKey::new("allow_concurrent_review", BOOLEAN, "false"),
    SettingKey::new("setup", COMMAND, "none"),
    SettingKey::new("notify", COMMAND, "none"),
    SettingKey::new("max_retries", RETRY_COUNT, "8"),
    SettingKey::new("retry_delay", TIMEOUT, "2s"),
    SettingKey::new("max_rounds", COUNT_32, "5").without_variable(),
    SettingKey::new("max_time", TIMEOUT, "none").without_variable(),
    SettingKey::new("max_tokens", COUNT_64, "none").without_variable(),
];

impl ValueType {
    /// Validates a value in the syntax of its environment variable.
    pub(super) fn validate(self, text: &str) -> Result<(), String> {
        match self {
            Self::Scalar(validate) | Self::Names(validate) => validate(text),
            Self::Sandbox => text.parse::<Sandbox>().map(drop),
            Self::Paths => Ok(()),
        }
    }
}
