//! The user's own settings file, `$XDG_CONFIG_HOME/twogate/config.toml`.
//!
//! Each value is converted to the syntax of its environment variable, so that one parser serves
//! both, and [`Context::get_setting`] can return either.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use toml::{Spanned, Value};

use super::error::{FileError, get_line_number};
use super::keys::{SETTING_KEYS, ValueType};
use super::parse::deserialize_toml;
use super::source::{SETTINGS_FILE, read_optional};
use crate::sys::context::UserSettings;
use crate::{Context, Env, Result};

/// Returns `context` with the values of the user's settings file. If the file is invalid, none of
/// them applies, and each operation that depends on the settings fails with its error.
#[must_use]
pub fn load_user_settings(mut context: Context) -> Context {
    let Some(path) = list_user_files(&context).into_iter().next() else {
        return context;
    };
    context.user_settings = match read_user_file(&context, &path) {
        Ok(values) => UserSettings::Valid(values),
        Err(error) => UserSettings::Invalid {
            cause: error.to_string(),
            hint: error.hint().unwrap_or_default(),
        },
    };
    context
}

/// Returns the path that is read, and then the one that is read without `XDG_CONFIG_HOME`.
pub(crate) fn list_user_files(context: &Context) -> Vec<PathBuf> {
    // The XDG specification ignores a relative path, which could lead into a worktree.
    let configured = get_absolute_path(context, "XDG_CONFIG_HOME").map(Path::to_owned);
    let default = get_absolute_path(context, "HOME").map(|home| home.join(".config"));
    let directories = configured.into_iter().chain(default).dedup();
    directories
        .map(|directory| directory.join("twogate/config.toml"))
        .collect()
}

fn get_absolute_path<'a>(context: &'a Context, variable: &str) -> Option<&'a Path> {
    let path = context.env.get(variable).map(Path::new);
    path.filter(|path| path.is_absolute())
}

fn read_user_file(context: &Context, path: &Path) -> Result<Env> {
    let Some(text) = read_optional(path)? else {
        return Ok(Env::default());
    };
    parse_user_file(&text, get_absolute_path(context, "HOME"))
        .map_err(|error| error.render(&path.to_string_lossy(), None))
}

fn parse_user_file(text: &str, home: Option<&Path>) -> Result<Env, FileError> {
    let table: BTreeMap<Spanned<String>, Value> = deserialize_toml(text)?;
    let entries = table.iter().sorted_by_key(|(name, _)| name.span().start);
    let mut values = Env::default();
    for (name, value) in entries {
        let line_number = get_line_number(text, name.span().start);
        let name = name.get_ref();
        let Some(key) = SETTING_KEYS.iter().find(|key| key.name == name) else {
            return Err(FileError::at_line(line_number, describe_unknown_key(name)));
        };
        let value = convert_value(key.value_type, value, home)
            .map_err(|cause| FileError::at_line(line_number, format!("{name}: {cause}")))?;
        values = values.with(key.format_variable(), value);
    }
    Ok(values)
}

fn describe_unknown_key(name: &str) -> String {
    let normalized = name.to_lowercase().replace('-', "_");
    let normalized = normalized.trim_start_matches("cl_");
    match normalized {
        "check" | "fix" => format!("`{name}` belongs in the repository's {SETTINGS_FILE}"),
        "repo" | "git_guard" => format!(
            "`{name}` is read only from the environment, as CL_{}",
            normalized.to_uppercase()
        ),
        _ if SETTING_KEYS.iter().any(|key| key.name == normalized) => {
            format!("unknown key `{name}`, expected `{normalized}`")
        }
        _ => {
            let names = SETTING_KEYS.iter().map(|key| key.name).join(", ");
            format!("unknown key `{name}`, expected one of {names}")
        }
    }
}

/// Returns `value` in the syntax of its environment variable.
fn convert_value(
    value_type: ValueType,
    value: &Value,
    home: Option<&Path>,
) -> Result<String, String> {
    let text = match (value_type, value) {
        (ValueType::Names(_), _) => list_strings(value)?.join(","),
        (ValueType::Paths, _) => {
            let paths = list_strings(value)?.into_iter();
            let paths: Vec<_> = paths.map(|path| expand_path(path, home)).try_collect()?;
            paths.join(":")
        }
        (_, Value::String(text)) => text.trim().to_owned(),
        (_, Value::Integer(_) | Value::Float(_) | Value::Boolean(_)) => value.to_string(),
        _ => return Err(format!("expected one value, found {}", value.type_str())),
    };
    if text.contains('\0') {
        return Err("the value contains a NUL".to_owned());
    }
    // An empty value counts as unset, as in the environment.
    if !text.is_empty() {
        value_type.validate(&text)?;
    }
    Ok(text)
}

/// Accepts an array of strings, or one string.
fn list_strings(value: &Value) -> Result<Vec<&str>, String> {
    let elements = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let strings: Option<Vec<_>> = elements.iter().map(Value::as_str).collect();
    let strings = strings.ok_or("expected an array of strings")?;
    let trimmed = strings.into_iter().map(str::trim);
    Ok(trimmed.filter(|text| !text.is_empty()).collect())
}

/// A relative path is refused, because it would name a different directory in each repository.
fn expand_path(text: &str, home: Option<&Path>) -> Result<String, String> {
    let path = match (Path::new(text).strip_prefix("~"), home) {
        (Ok(relative_path), Some(home)) => home.join(relative_path),
        _ => PathBuf::from(text),
    };
    let expanded = path.to_string_lossy().into_owned();
    if !path.is_absolute() {
        return Err(format!("{text:?} must start with `/` or `~/`"));
    }
    if expanded.contains(':') {
        return Err(format!(
            "{text:?} contains `:`; write an array with one path in each string"
        ));
    }
    Ok(expanded)
}
