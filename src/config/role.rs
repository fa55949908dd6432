//! Parses the role, which is a Claude Code agent file: YAML frontmatter and a Markdown body.

use itertools::Itertools;
use serde::Deserialize;
use serde_saphyr::DuplicateKeyPolicy;

use super::error::{FileError, get_line_number};
use super::parse::ModelName;

#[derive(Default)]
pub(super) struct Role {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub body: Option<String>,
}

#[derive(Default, Deserialize)]
struct Frontmatter {
    model: Option<String>,
    effort: Option<String>,
}

impl Role {
    pub(super) fn parse(text: &str) -> Result<Self, FileError> {
        let content = text.trim_start();
        let lines: Vec<_> = content.lines().collect();
        let Some((first_line, lines)) = lines.split_first() else {
            return Err(FileError::EmptyRole);
        };
        let is_fence = |line: &&str| line.trim_end() == "---";
        if !is_fence(first_line) {
            return Ok(Self {
                body: Some(content.trim_end().to_owned()),
                ..Self::default()
            });
        }
        let fence_line_number = get_line_number(text, text.len() - content.len());
        let closing_index = lines.iter().position(is_fence).ok_or_else(|| {
            FileError::at_line(fence_line_number, "the frontmatter has no closing `---`")
        })?;
        let header = &lines[..closing_index];
        let frontmatter = parse_frontmatter(header, fence_line_number)?;
        let build_key_error = |key: &str, message: String| {
            let index = header
                .iter()
                .position(|line| line.trim_start().starts_with(key));
            let line_offset = index.map_or(0, |index| index + 1);
            FileError::at_line(fence_line_number + line_offset, message)
        };
        let model =
            parse_model(frontmatter.model).map_err(|message| build_key_error("model", message))?;
        let effort = parse_effort(frontmatter.effort)
            .map_err(|message| build_key_error("effort", message))?;
        let body = lines[closing_index + 1..].join("\n").trim().to_owned();
        Ok(Self {
            model,
            effort,
            body: (!body.is_empty()).then_some(body),
        })
    }
}

fn parse_frontmatter(lines: &[&str], fence_line_number: usize) -> Result<Frontmatter, FileError> {
    let parse_yaml = |yaml: String| {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        serde_saphyr::from_str_with_options::<Option<Frontmatter>>(&yaml, options)
    };
    parse_yaml(lines.join("\n"))
        .or_else(|_| parse_yaml(lines.iter().map(|line| repair_yaml_line(line)).join("\n")))
        .map(Option::unwrap_or_default)
        .map_err(|error| {
            let line_offset = error
                .location()
                .and_then(|location| usize::try_from(location.line()).ok())
                .unwrap_or(0);
            let message = error.without_snippet().to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            FileError::at_line(fence_line_number + line_offset, cause)
        })
}

fn parse_model(model: Option<String>) -> Result<Option<String>, String> {
    match model {
        Some(model) if !model.is_empty() => Ok(Some(ModelName::try_from(model)?.0)),
        _ => Ok(None),
    }
}

fn parse_effort(effort: Option<String>) -> Result<Option<String>, String> {
    let effort = effort.unwrap_or_default();
    // An agent file may have a number, which `--effort` does not accept.
    if effort.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    super::parse::parse_effort(&effort).map(Some)
}

/// Quotes a value that is invalid in YAML, such as a description that contains `: `, and replaces
/// leading tabs. Claude Code accepts such lines.
fn repair_yaml_line(line: &str) -> String {
    if let Some((key, value)) = line.split_once(": ")
        && key.starts_with(char::is_alphabetic)
        && serde_saphyr::from_str::<serde::de::IgnoredAny>(line).is_err()
    {
        return format!("{key}: {}", serde_json::Value::from(value.trim()));
    }
    let unindented = line.trim_start_matches('\t');
    "  ".repeat(line.len() - unindented.len()) + unindented
}
