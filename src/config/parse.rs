//! Parses TOML, JSON and model names. An error has a line number, and never quotes the line.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{FileError, get_line_number};
use crate::{Error, Result};

const MAX_MODEL_NAME_BYTES: usize = 512;
const CLAUDE_EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

pub(super) fn deserialize_toml<T: DeserializeOwned>(text: &str) -> Result<T, FileError> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        FileError::at_line(get_line_number(text, offset), error.message())
    })
}

/// Parses `text` as TOML. An error names `file_name`, the line number and the cause.
pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str, file_name: &str) -> Result<T> {
    deserialize_toml(text).map_err(|error| error.render(file_name, None))
}

/// Parses `text` as JSON. An error names `file_name`, the line number and the cause.
pub fn parse_json<T: DeserializeOwned>(text: &str, file_name: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| build_json_error(&error, file_name, error.line()))
}

/// Parses `text`, which is the line `line_number` of the JSON Lines file `file_name`.
pub(crate) fn parse_json_line<T: DeserializeOwned>(
    text: &str,
    file_name: &str,
    line_number: usize,
) -> Result<T> {
    serde_json::from_str(text).map_err(|error| build_json_error(&error, file_name, line_number))
}

fn build_json_error(error: &serde_json::Error, file_name: &str, line_number: usize) -> Error {
    // `serde_json` has no accessor for the message without its position.
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    FileError::at_line(line_number, cause).render(file_name, None)
}

/// The name of a model or an effort. It becomes a command-line argument, so it must not parse as a
/// flag.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ModelName(pub String);

impl TryFrom<String> for ModelName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_valid = text.len() <= MAX_MODEL_NAME_BYTES
            && text.starts_with(|first: char| first.is_alphanumeric() || "@/".contains(first))
            && !text.contains(char::is_whitespace)
            && !text.contains(char::is_control);
        if is_valid {
            Ok(Self(text))
        } else {
            Err(format!("{text:?} is not the name of a model or an effort"))
        }
    }
}

pub(super) fn parse_model_name(text: &str) -> Result<String, String> {
    ModelName::try_from(text.to_owned()).map(|ModelName(name)| name)
}

/// Accepts only Claude Code's efforts. It only warns about any other, and then uses its default.
pub(super) fn parse_effort(text: &str) -> Result<String, String> {
    let effort = text.to_lowercase();
    if !CLAUDE_EFFORTS.contains(&effort.as_str()) {
        let choices = CLAUDE_EFFORTS.join(", ");
        return Err(format!("effort must be one of {choices}, not {effort:?}"));
    }
    Ok(effort)
}

/// An effort that [`parse_effort`] accepts.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Effort(pub String);

impl TryFrom<String> for Effort {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_effort(&text).map(Self)
    }
}

pub(super) fn parse_bool(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is not 1 or 0")),
    }
}

pub(super) fn parse_variable_names(text: &str) -> Result<Vec<String>, String> {
    let names: Vec<_> = text
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect();
    let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if let Some(index) = names.iter().position(|name| !name.bytes().all(is_valid)) {
        // The entry is not quoted, since it may be `NAME=value`.
        return Err(format!(
            "entry {} is not a variable name; list names only, separated by commas",
            index + 1
        ));
    }
    Ok(names)
}

/// Parses a count that may be zero.
pub(super) fn parse_retry_count(text: &str) -> Result<u32, String> {
    text.parse()
        .map_err(|_| format!("expected a whole number, got {text:?}"))
}

pub(super) fn parse_count<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not a positive integer"))
}
