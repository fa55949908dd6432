//! The tools, and the envelope of their results.

use std::time::Duration;

use rmcp::model::{MetaObject, Tool, ToolAnnotations, object};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::checksum::compute_checksum;
use super::validate::{ValidateArguments, run_validate};
use crate::config::{self, Settings, Source};
use crate::model::Providers;
use crate::router::{self, Request};
use crate::{Context, Error, Result};

/// Runs a tool on its arguments, with a timeout for each provider call.
pub(super) type ToolHandler = fn(&Context, &Value, Duration) -> Result<Value>;

// The doc comments of the fields in the next type are the descriptions that clients receive.
// `schemars(with)` keeps `null` out of the advertised types.

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct VerifyArguments {
    /// What to verify. The verifier can read the worktree.
    prompt: String,
    /// The JSON Schema of the answer.
    #[schemars(extend("type" = "object"))]
    schema: Value,
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["codex", "claude", "both"]))]
    provider: Option<Providers>,
    #[serde(default)]
    #[schemars(with = "String")]
    label: Option<String>,
}

pub(super) fn find_handler(tool_name: &str) -> Option<ToolHandler> {
    match tool_name {
        "verify" => Some(run_verify),
        "validate" => Some(run_validate),
        _ => None,
    }
}

fn run_verify(context: &Context, arguments: &Value, timeout: Duration) -> Result<Value> {
    let arguments: VerifyArguments = config::parse_json(&arguments.to_string(), "the request")?;
    let settings = Settings::load(context, Source::Worktree(&router::find_root(context)?))?;
    // A workflow that specifies no provider expects one response, not `{codex, claude}`.
    let default_provider = (settings.provider == Some(Providers::Both)).then_some(Providers::Codex);
    let request = Request {
        prompt: arguments.prompt,
        schema: arguments.schema,
        provider: arguments.provider.or(default_provider),
        label: arguments.label,
    };
    router::verify(context, &request, timeout)
}

/// Runs `handler` on `arguments`, and returns `{outcome: {result} | {error, hint}, checksum}`.
pub(super) fn run_in_envelope(
    mut arguments: Map<String, Value>,
    handler: impl FnOnce(&Value) -> Result<Value>,
) -> Value {
    let expected_checksum = arguments.shift_remove("checksum");
    let request = Value::Object(arguments);
    // Checked first, so that a copying error costs no provider call.
    let result = if expected_checksum.is_some_and(|expected| expected != compute_checksum(&request))
    {
        Err(Error::input(
            "the arguments were not copied exactly",
            "call the tool with the request as it was given",
        ))
    } else {
        handler(&request)
    };
    let outcome = match result {
        Ok(result) => json!({"result": result}),
        Err(error) => json!({"error": error.to_string(), "hint": error.hint().unwrap_or_default()}),
    };
    json!({"outcome": outcome, "checksum": compute_checksum(&json!([request, outcome]))})
}

pub(super) fn list_tools() -> Vec<Tool> {
    let verify_tool = build_tool::<VerifyArguments>(
        "verify",
        "Ask an independent, read-only verifier about the current worktree: Codex by default, \
         Claude, or both. The outcome is a result that fits the schema ({codex, claude} for both), \
         or an error.",
    );
    let validate_tool = build_tool::<ValidateArguments>(
        "validate",
        "Review the current branch and working tree with Codex and Claude, and run the \
         repository's configured checks. The outcome is a result with `pass` and each stage's \
         findings, or an error.",
    );
    vec![
        verify_tool.with_annotations(ToolAnnotations::new().read_only(true)),
        validate_tool.with_annotations(ToolAnnotations::new().read_only(false)),
    ]
}

fn build_tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    // Without these, Claude Code may defer the tool to a search, or write a long result to a file.
    // A bridge agent can access neither.
    let meta = json!({"anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": 500_000});
    Tool::new(name, description, object(derive_input_schema::<T>()))
        .with_meta(MetaObject(object(meta)))
}

/// Returns the schema of `T`, plus the `checksum` property that [`run_in_envelope`] removes.
fn derive_input_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.meta_schema = None)
        .with_transform(RecursiveTransform(|schema: &mut Schema| {
            schema.remove("title");
            schema.remove("default");
        }));
    let mut schema = Value::from(settings.into_generator().into_root_schema_for::<T>());
    schema["properties"]["checksum"] =
        json!({"type": "string", "description": "Pass it on if a workflow gave you one."});
    schema
}

#[test]
fn derive_input_schema_returns_closed_objects_with_descriptions() {
    let describe_string = |description| json!({"type": "string", "description": description});
    let checksum = describe_string("Pass it on if a workflow gave you one.");
    let expected_verify_schema = json!({
        "type": "object",
        "properties": {
            "prompt": describe_string("What to verify. The verifier can read the worktree."),
            "schema": {"type": "object", "description": "The JSON Schema of the answer."},
            "provider": {"type": "string", "enum": ["codex", "claude", "both"]},
            "label": {"type": "string"},
            "checksum": checksum,
        },
        "required": ["prompt", "schema"],
        "additionalProperties": false,
    });
    assert_eq!(
        derive_input_schema::<VerifyArguments>(),
        expected_verify_schema
    );
    let validate_schema = derive_input_schema::<ValidateArguments>();
    let properties = &validate_schema["properties"];
    assert_eq!(validate_schema["additionalProperties"], false);
    assert_eq!(
        properties["message"],
        describe_string("The purpose of the change.")
    );
    assert_eq!(properties["checksum"], checksum);
    assert_eq!(properties.get("receipt"), None);
}
