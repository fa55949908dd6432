//! Settings. In order of precedence: the environment, `twogate.toml`, the user's file, the default.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use toml::Spanned;

use super::duration::{READ_TIMEOUT, WRITE_TIMEOUT, parse_duration, parse_timeout};
use super::parse::{
    ModelName, parse_bool, parse_count, parse_effort, parse_model_name, parse_retry_count,
    parse_variable_names,
};
use super::reviewer::{ReviewerLayers, ReviewerSettings};
use super::settings_file::{
    CHECK_SANDBOX, CheckTable, PLAN_SANDBOX, REVIEW_SANDBOX, SandboxSetting, SettingsFile,
    ShardBytes, WRITE_SANDBOX,
};
use super::source::{CLAUDE_SETTINGS_FILE, SETTINGS_FILE, Source};
use crate::model::{ContentHash, Provider, Providers};
use crate::sandbox::Sandbox;
use crate::{Context, Error, Result};

const DEFAULT_MAX_REVIEW_BYTES: usize = 4_000_000;
const DEFAULT_REVIEW_SHARD_BYTES: usize = 200_000;
const DEFAULT_REVIEW_JOBS: usize = 4;
const DEFAULT_MAX_RETRIES: u32 = 8;
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(2);

/// One of the repository's own checks or fix commands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Check {
    /// The name in reports.
    pub name: String,
    /// A command for `sh`, run from the root of the worktree.
    pub run: String,
    /// The timeout of the command.
    pub timeout: Duration,
}

impl Check {
    fn from_table(table: CheckTable) -> Self {
        Self {
            name: table.name.into_inner(),
            run: table.run,
            timeout: table.timeout.map_or(READ_TIMEOUT, |timeout| timeout.0),
        }
    }

    /// Identifies the command and the timeout. A waiver expires when either changes.
    pub(crate) fn compute_definition_hash(&self) -> ContentHash {
        ContentHash::compute(format!("{} {}", self.timeout.as_millis(), self.run))
    }
}

/// The validated and merged settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// Replaces each command's default provider (`CL_PROVIDER`).
    pub provider: Option<Providers>,
    /// Who plans and writes in a lane that has no writer yet (`CL_WRITER`).
    pub writer: Option<Provider>,
    /// The writer's model for planning (`CL_PLAN_MODEL`).
    pub plan_model: Option<String>,
    /// The writer's model for writing (`CL_IMPL_MODEL`).
    pub impl_model: Option<String>,
    /// The reviewers' models and effort.
    pub reviewer: ReviewerLayers,
    /// The size of the largest diff that models review (`CL_MAX_REVIEW_BYTES`).
    pub max_review_bytes: usize,
    /// The size at which a diff is split into shards (`CL_REVIEW_SHARD_BYTES`).
    pub review_shard_bytes: usize,
    /// The number of shards that each provider reviews concurrently (`CL_REVIEW_JOBS`).
    pub review_jobs: usize,
    /// The sandbox for write turns (`CL_SANDBOX`).
    pub sandbox: Sandbox,
    /// The sandbox for planning turns (`CL_PLAN_SANDBOX`).
    pub plan_sandbox: Sandbox,
    /// The sandbox for Codex's reviews (`CL_REVIEW_SANDBOX`).
    pub review_sandbox: Sandbox,
    /// The sandbox for a lane's checks (`CL_CHECK_SANDBOX`).
    pub check_sandbox: Sandbox,
    /// Additional writable directories, as absolute paths (`CL_WRITABLE_ROOTS`).
    pub writable_roots: Vec<PathBuf>,
    /// Whether a writable sandbox may access the network (`CL_NET`).
    pub net: bool,
    /// The credential variables that turns and checks inherit (`CL_PASS_ENV`).
    pub pass_env: Vec<String>,
    /// The text of the repository's `.claude/settings.json`, whose deny rules apply to every
    /// provider call.
    pub claude_settings_json: Option<String>,
    /// The timeout for acquiring the writer lock (`CL_LOCK_TIMEOUT`).
    pub lock_timeout: Duration,
    /// Whether an advisory review may run during a write turn (`CL_ALLOW_CONCURRENT_REVIEW`).
    pub allow_concurrent_review: bool,
    /// A command that prepares a new worktree (`CL_SETUP`).
    pub setup: Option<String>,
    /// The repository's checks, in order.
    pub checks: Vec<Check>,
    /// How often an unattended run repeats a call that fails transiently (`CL_MAX_RETRIES`).
    pub max_retries: u32,
    /// The delay before the first retry, which doubles for each later one (`CL_RETRY_DELAY`).
    pub retry_delay: Duration,
    /// The repository's commands that edit the tree after each writing turn, in order.
    pub fixes: Vec<Check>,
    /// The maximum round count of an unattended run.
    pub max_rounds: Option<u32>,
    /// The maximum duration of an unattended run.
    pub max_time: Option<Duration>,
    /// The maximum token count of an unattended run.
    pub max_tokens: Option<u64>,
}

impl Settings {
    pub(crate) fn load(context: &Context, source: Source) -> Result<Self> {
        context.user_settings.ensure_valid()?;
        let mut texts = source
            .read(&[SETTINGS_FILE, CLAUDE_SETTINGS_FILE])?
            .into_iter();
        let file = SettingsFile::parse(&texts.next().flatten().unwrap_or_default())
            .map_err(|error| source.render_error(SETTINGS_FILE, error))?;
        let claude_settings_json = texts.next().flatten();
        let get_name = |model: Option<ModelName>| model.map(|ModelName(name)| name);
        let read_model = |variable, file_value| -> Result<_> {
            Ok(read_variable(context, variable, parse_model_name)?.or(get_name(file_value)))
        };
        let select_model = |variable, file_value| {
            select_value(context, variable, parse_model_name, get_name(file_value))
        };
        let net = file.net.map(Spanned::into_inner);
        let lock_timeout = file.lock_timeout.map(|timeout| timeout.0);
        Ok(Self {
            provider: select_value(context, "CL_PROVIDER", str::parse, file.provider)?,
            writer: select_value(context, "CL_WRITER", str::parse, file.writer)?,
            plan_model: select_model("CL_PLAN_MODEL", file.plan_model)?,
            impl_model: select_model("CL_IMPL_MODEL", file.impl_model)?,
            reviewer: ReviewerLayers {
                overrides: ReviewerSettings {
                    codex_model: read_model("CL_REVIEW_MODEL", file.review_model)?,
                    claude_model: read_model("CL_CLAUDE_MODEL", file.claude_model)?,
                    effort: read_variable(context, "CL_REVIEW_EFFORT", parse_effort)?
                        .or(file.review_effort.map(|effort| effort.0)),
                },
                defaults: ReviewerSettings {
                    codex_model: read_user_value(context, "CL_REVIEW_MODEL", parse_model_name),
                    claude_model: read_user_value(context, "CL_CLAUDE_MODEL", parse_model_name),
                    effort: read_user_value(context, "CL_REVIEW_EFFORT", parse_effort),
                },
            },
            max_review_bytes: select_value(
                context,
                "CL_MAX_REVIEW_BYTES",
                parse_count,
                file.max_review_bytes,
            )?
            .map_or(DEFAULT_MAX_REVIEW_BYTES, NonZero::get),
            review_shard_bytes: select_value(
                context,
                "CL_REVIEW_SHARD_BYTES",
                ShardBytes::parse,
                file.review_shard_bytes,
            )?
            .map_or(DEFAULT_REVIEW_SHARD_BYTES, |ShardBytes(bytes)| bytes),
            review_jobs: select_value(context, "CL_REVIEW_JOBS", parse_count, file.review_jobs)?
                .map_or(DEFAULT_REVIEW_JOBS, NonZero::get),
            sandbox: select_sandbox(context, WRITE_SANDBOX, file.sandbox)?,
            plan_sandbox: select_sandbox(context, PLAN_SANDBOX, file.plan_sandbox)?,
            review_sandbox: select_sandbox(context, REVIEW_SANDBOX, file.review_sandbox)?,
            check_sandbox: select_sandbox(context, CHECK_SANDBOX, file.check_sandbox)?,
            writable_roots: select_writable_roots(context, file.writable_roots.is_some()),
            net: select_value(context, "CL_NET", parse_bool, net)?.unwrap_or(false),
            pass_env: select_value(context, "CL_PASS_ENV", parse_variable_names, None)?
                .unwrap_or_default(),
            claude_settings_json,
            lock_timeout: select_value(context, "CL_LOCK_TIMEOUT", parse_duration, lock_timeout)?
                .unwrap_or(WRITE_TIMEOUT),
            allow_concurrent_review: select_value(
                context,
                "CL_ALLOW_CONCURRENT_REVIEW",
                parse_bool,
                file.allow_concurrent_review,
            )?
            .unwrap_or(false),
            setup: select_value(context, "CL_SETUP", |text| Ok(text.to_owned()), file.setup)?,
            checks: file.checks.into_iter().map(Check::from_table).collect(),
            max_retries: select_value(
                context,
                "CL_MAX_RETRIES",
                parse_retry_count,
                file.max_retries,
            )?
            .unwrap_or(DEFAULT_MAX_RETRIES),
            retry_delay: select_value(
                context,
                "CL_RETRY_DELAY",
                parse_timeout,
                file.retry_delay.map(|delay| delay.0),
            )?
            .unwrap_or(DEFAULT_RETRY_DELAY),
            fixes: file.fixes.into_iter().map(Check::from_table).collect(),
            max_rounds: file
                .max_rounds
                .or_else(|| read_user_value(context, "CL_MAX_ROUNDS", parse_count))
                .map(NonZero::get),
            max_time: file
                .max_time
                .map(|timeout| timeout.0)
                .or_else(|| read_user_value(context, "CL_MAX_TIME", parse_duration)),
            max_tokens: file
                .max_tokens
                .or_else(|| read_user_value(context, "CL_MAX_TOKENS", parse_count))
                .map(NonZero::get),
        })
    }
}

/// Returns the value of `variable`, or else `file_value`, or else the value in the user's file.
fn select_value<T>(
    context: &Context,
    variable: &str,
    parse: impl Fn(&str) -> Result<T, String>,
    file_value: Option<T>,
) -> Result<Option<T>> {
    Ok(read_variable(context, variable, &parse)?
        .or(file_value)
        .or_else(|| read_user_value(context, variable, parse)))
}

/// The repository's file cannot widen a sandbox that the user's file narrows.
fn select_sandbox(
    context: &Context,
    setting: SandboxSetting,
    file_value: Option<Spanned<Sandbox>>,
) -> Result<Sandbox> {
    let user_value = read_user_value(context, setting.variable, str::parse);
    let file_values = [file_value.map(Spanned::into_inner), user_value];
    Ok(read_variable(context, setting.variable, str::parse)?
        .or(file_values.into_iter().flatten().min())
        .unwrap_or(setting.default))
}

/// The only value that the repository's file can have is the empty list.
fn select_writable_roots(context: &Context, is_in_repository_file: bool) -> Vec<PathBuf> {
    let roots = if is_in_repository_file {
        context.env.get("CL_WRITABLE_ROOTS")
    } else {
        context.get_setting("CL_WRITABLE_ROOTS")
    };
    std::env::split_paths(roots.unwrap_or_default())
        .filter(|root| !root.as_os_str().is_empty())
        .map(|root| context.cwd.join(root))
        .collect()
}

/// Returns the value for `variable` in the user's file, which was validated when it was loaded.
fn read_user_value<T>(
    context: &Context,
    variable: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Option<T> {
    parse(context.user_settings.get(variable)?.to_str()?).ok()
}

/// Parses the trimmed value of the environment variable `name`, if it is set.
fn read_variable<T>(
    context: &Context,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let Some(value) = context.env.get(name) else {
        return Ok(None);
    };
    let parsed = match value.to_str() {
        Some(text) => parse(text.trim()),
        None => Err("the value is not UTF-8".to_owned()),
    };
    parsed.map(Some).map_err(|cause| {
        Error::input(
            format!("{name}: {cause}"),
            format!("correct it, or `unset {name}`"),
        )
    })
}
