//! Parses and validates `twogate.toml`.

use std::collections::HashSet;
use std::num::NonZero;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::duration::parse_duration;
use super::error::{FileError, get_line_number};
use super::parse::{Effort, ModelName, deserialize_toml, parse_count};
use crate::model::{MARKER_CHECK_NAME, Provider, Providers};
use crate::sandbox::Sandbox;

/// The environment variable that selects a sandbox, and the default, which is also the widest
/// sandbox that the file may select.
#[derive(Clone, Copy)]
pub(super) struct SandboxSetting {
    pub variable: &'static str,
    pub default: Sandbox,
}

pub(super) const WRITE_SANDBOX: SandboxSetting = SandboxSetting {
    variable: "CL_SANDBOX",
    default: Sandbox::WorkspaceWrite,
};
pub(super) const PLAN_SANDBOX: SandboxSetting = SandboxSetting {
    variable: "CL_PLAN_SANDBOX",
    default: Sandbox::ReadOnly,
};
pub(super) const REVIEW_SANDBOX: SandboxSetting = SandboxSetting {
    variable: "CL_REVIEW_SANDBOX",
    default: Sandbox::ReadOnly,
};
pub(super) const CHECK_SANDBOX: SandboxSetting = SandboxSetting {
    variable: "CL_CHECK_SANDBOX",
    default: Sandbox::WorkspaceWrite,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SettingsFile {
    pub provider: Option<Providers>,
    pub writer: Option<Provider>,
    pub plan_model: Option<ModelName>,
    pub impl_model: Option<ModelName>,
    pub review_model: Option<ModelName>,
    pub claude_model: Option<ModelName>,
    pub review_effort: Option<Effort>,
    pub max_review_bytes: Option<NonZero<usize>>,
    pub review_shard_bytes: Option<ShardBytes>,
    pub review_jobs: Option<NonZero<usize>>,
    pub sandbox: Option<Spanned<Sandbox>>,
    pub plan_sandbox: Option<Spanned<Sandbox>>,
    pub review_sandbox: Option<Spanned<Sandbox>>,
    pub check_sandbox: Option<Spanned<Sandbox>>,
    pub writable_roots: Option<Spanned<Vec<String>>>,
    pub net: Option<Spanned<bool>>,
    pub lock_timeout: Option<DurationValue>,
    pub allow_concurrent_review: Option<bool>,
    pub setup: Option<String>,
    pub max_retries: Option<u32>,
    pub retry_delay: Option<TimeoutValue>,
    pub max_rounds: Option<NonZero<u32>>,
    pub max_time: Option<TimeoutValue>,
    pub max_tokens: Option<NonZero<u64>>,
    #[serde(default, rename = "check")]
    pub checks: Vec<CheckTable>,
    #[serde(default, rename = "fix")]
    pub fixes: Vec<CheckTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckTable {
    pub name: Spanned<String>,
    pub run: String,
    pub timeout: Option<TimeoutValue>,
}

/// A shard size that leaves room for the rest of a prompt.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(super) struct ShardBytes(pub usize);

impl ShardBytes {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        parse_count::<NonZero<usize>>(text)?.get().try_into()
    }
}

impl TryFrom<usize> for ShardBytes {
    type Error = String;

    fn try_from(bytes: usize) -> Result<Self, String> {
        if !(1_000..=600_000).contains(&bytes) {
            return Err(format!(
                "the shard size must be from 1000 to 600000 bytes, got {bytes}"
            ));
        }
        Ok(Self(bytes))
    }
}

/// A number of seconds, or a string with units.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct DurationValue(pub Duration);

impl TryFrom<toml::Value> for DurationValue {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_str() {
            Some(text) => parse_duration(text).map(Self),
            None => parse_duration(&value.to_string()).map(Self),
        }
    }
}

/// A [`DurationValue`] of at least one millisecond.
#[derive(Deserialize)]
#[serde(try_from = "DurationValue")]
pub(super) struct TimeoutValue(pub Duration);

impl TryFrom<DurationValue> for TimeoutValue {
    type Error = &'static str;

    fn try_from(DurationValue(timeout): DurationValue) -> Result<Self, Self::Error> {
        if timeout < Duration::from_millis(1) {
            return Err("a time limit must be at least 1ms; remove the setting to use the default");
        }
        Ok(Self(timeout))
    }
}

impl SettingsFile {
    pub(super) fn parse(text: &str) -> Result<Self, FileError> {
        let file: Self = deserialize_toml(text)?;
        file.validate_sandboxes(text)?;
        Self::validate_commands(&file.checks, "check", text)?;
        Self::validate_commands(&file.fixes, "fix", text)?;
        Ok(file)
    }

    fn validate_sandboxes(&self, text: &str) -> Result<(), FileError> {
        let build_error = |offset, variable| FileError::WidensSandbox {
            line_number: get_line_number(text, offset),
            variable,
        };
        if let Some(net) = &self.net
            && *net.get_ref()
        {
            return Err(build_error(net.span().start, "CL_NET"));
        }
        if let Some(roots) = &self.writable_roots
            && !roots.get_ref().is_empty()
        {
            return Err(build_error(roots.span().start, "CL_WRITABLE_ROOTS"));
        }
        for (sandbox, setting) in [
            (&self.sandbox, WRITE_SANDBOX),
            (&self.plan_sandbox, PLAN_SANDBOX),
            (&self.review_sandbox, REVIEW_SANDBOX),
            (&self.check_sandbox, CHECK_SANDBOX),
        ] {
            if let Some(sandbox) = sandbox
                && *sandbox.get_ref() > setting.default
            {
                return Err(build_error(sandbox.span().start, setting.variable));
            }
        }
        Ok(())
    }

    /// `key` is the name of the `tables`.
    fn validate_commands(tables: &[CheckTable], key: &str, text: &str) -> Result<(), FileError> {
        let mut names = HashSet::new();
        for check in tables {
            let name = check.name.get_ref();
            let problem = if name.trim().is_empty() || name.contains(char::is_control) {
                "needs a name on one line"
            } else if check.run.trim().is_empty() {
                "has nothing to run"
            } else if name == MARKER_CHECK_NAME {
                "has a reserved name"
            } else if !names.insert(name) {
                "is defined twice"
            } else {
                continue;
            };
            let line_number = get_line_number(text, check.name.span().start);
            let message = format!("the {key} {name:?} {problem}");
            return Err(FileError::at_line(line_number, message));
        }
        Ok(())
    }
}
