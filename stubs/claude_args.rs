//! Parses and validates the arguments of `stub-claude`.

use std::fs;

use clap::{ArgMatches, Command};
use serde_json::Value;

use crate::runtime::args::{build_option, build_switch, get_value, is_switch_set};
use crate::runtime::protocol::{Call, CallKind};
use crate::runtime::stdio::read_prompt;
use crate::runtime::{Rejection, ensure, generate_uuid};

const REQUIRED_SWITCHES: [&str; 5] = [
    "restricted",
    "safe-mode",
    "strict-mcp-config",
    "disable-slash-commands",
    "verbose",
];
/// Each option with the values that keep a run read-only. An empty list allows any value.
const REQUIRED_OPTIONS: [(&str, &[&str]); 8] = [
    ("tools", &["Read,Grep,Glob", "Read,Grep,Glob,Bash"]),
    ("permission-mode", &["dontAsk"]),
    ("permission-prompts", &["none"]),
    ("output-format", &["stream-json"]),
    ("effort", &["low", "medium", "high", "xhigh", "max"]),
    ("model", &[]),
    ("json-schema", &[]),
    ("append-system-prompt-file", &[]),
];
/// Claude Code rejects a schema with any other keyword.
const SCHEMA_KEYWORDS: &str = "\
    $schema $id $ref $defs $comment definitions title description default examples deprecated \
    readOnly writeOnly type enum const format pattern minLength maxLength minimum maximum \
    exclusiveMinimum exclusiveMaximum multipleOf items additionalItems minItems maxItems \
    uniqueItems contains properties required additionalProperties patternProperties \
    propertyNames minProperties maxProperties dependencies allOf anyOf oneOf not if then else \
    contentEncoding contentMediaType nullable";

pub fn build_parser() -> Command {
    // The real program's help does not list the `-file` flag.
    let required_options =
        REQUIRED_OPTIONS.map(|(name, _)| build_option(name).hide(name.ends_with("-file")));
    Command::new("claude")
        .arg(build_switch("print").short('p'))
        .arg(build_switch("no-session-persistence"))
        .args(["settings", "append-system-prompt", "resume"].map(build_option))
        .arg(build_option("input-format").value_parser(["stream-json"]))
        .args(REQUIRED_SWITCHES.map(build_switch))
        .args(required_options)
        .subcommand(Command::new("auth").subcommand(Command::new("status")))
}

pub fn parse_call(matches: &ArgMatches, call: &mut Call) -> Result<(), Rejection> {
    if call.args == ["auth", "status"] {
        call.kind = CallKind::Probe("auth status".to_owned());
        return Ok(());
    }
    call.kind = CallKind::Verify;
    call.model = get_value(matches, "model");
    call.effort = get_value(matches, "effort");
    call.thread = Some(generate_uuid());
    check_required_args(matches, call)?;

    if get_value(matches, "settings").is_some() {
        call.config = serde_json::from_str(&read_option_file(matches, "settings")?)
            .map_err(|error| Rejection::new(format!("--settings: {error}")))?;
    }
    let permissions = call.config.get("permissions");
    ensure(
        permissions.is_some_and(|permissions| permissions["deny"].is_array()),
        "a run must state its policy as permissions.deny in --settings",
    )?;
    call.instructions = Some(read_option_file(matches, "append-system-prompt-file")?);

    let schema_text = get_value(matches, "json-schema").expect("--json-schema is required");
    let schema = serde_json::from_str(&schema_text)
        .map_err(|error| Rejection::new(format!("--json-schema: {error}")))?;
    let schema = call.schema.insert(schema);
    ensure(
        schema["type"] == "object",
        "--json-schema: no response validates unless the root is an object",
    )?;
    check_keywords(schema)
        .map_err(|keyword| Rejection::new(format!("--json-schema: {keyword} is not supported")))?;

    call.prompt = read_prompt()?;
    if get_value(matches, "input-format").is_some() {
        call.prompt = parse_stream_input(&call.prompt)
            .ok_or_else(|| Rejection::new("no prompt in the stream-json input"))?;
    }
    ensure(
        !call.prompt.starts_with('/'),
        "the prompt would be parsed as a slash command",
    )
}

fn check_required_args(matches: &ArgMatches, call: &Call) -> Result<(), Rejection> {
    for name in REQUIRED_SWITCHES.into_iter().chain(["print"]) {
        ensure(
            is_switch_set(matches, name),
            &format!("a run requires --{name}"),
        )?;
    }
    for (name, allowed_values) in REQUIRED_OPTIONS {
        let is_valid = get_value(matches, name).is_some_and(|value| {
            allowed_values.is_empty() || allowed_values.contains(&value.as_str())
        });
        ensure(
            is_valid,
            &format!("a run requires --{name} {}", allowed_values.join("|")),
        )?;
    }
    for variable in ["CLAUDE_CODE_NO_MODEL_FALLBACK", "DISABLE_COMPACT"] {
        let is_enabled = call.env.get(variable).is_some_and(|value| value == "1");
        ensure(is_enabled, &format!("a run requires {variable}=1"))?;
    }
    Ok(())
}

pub fn read_option_file(matches: &ArgMatches, name: &str) -> Result<String, Rejection> {
    fs::read_to_string(get_value(matches, name).unwrap_or_default())
        .map_err(|error| Rejection::new(format!("--{name}: {error}")))
}

/// Extracts the prompt from `input`, which must be a `get_settings` request and one user message.
pub fn parse_stream_input(input: &str) -> Option<String> {
    let messages: Vec<Value> = input
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()
        .ok()?;
    let [query, message] = messages.as_slice() else {
        return None;
    };
    if query["request"]["subtype"] != "get_settings" || message["type"] != "user" {
        return None;
    }
    message["message"]["content"].as_str().map(str::to_owned)
}

/// Returns the first unsupported keyword or `$schema` value in `schema` as the error.
fn check_keywords(schema: &Value) -> Result<(), String> {
    if let Some(subschemas) = schema.as_array() {
        return subschemas.iter().try_for_each(check_keywords);
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if !SCHEMA_KEYWORDS
            .split_whitespace()
            .any(|supported| supported == keyword)
        {
            return Err(keyword.clone());
        }
        match keyword.as_str() {
            "$schema" if !value.to_string().contains("draft-07") => return Err(value.to_string()),
            "properties" | "patternProperties" | "$defs" | "definitions" | "dependencies" => {
                for (_, subschema) in value.as_object().into_iter().flatten() {
                    check_keywords(subschema)?;
                }
            }
            "enum" | "const" | "default" | "examples" => {}
            _ => check_keywords(value)?,
        }
    }
    Ok(())
}
