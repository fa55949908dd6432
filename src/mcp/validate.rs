//! The `validate` tool. It has the command's options, except `--receipt`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::Providers;
use crate::validate::{self, DocumentFormat, Options};
use crate::{Context, Error, Result};

// The doc comments of the fields are the descriptions that clients receive. `schemars(with)` keeps
// `null` out of the advertised types.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ValidateArguments {
    /// A branch, one commit or A..B to review, without checks. By default, the working tree.
    #[schemars(with = "String")]
    revision: Option<String>,
    /// The revision to compare with. By default, the base branch.
    #[schemars(with = "String")]
    base: Option<String>,
    /// Review the index, by default against HEAD.
    staged: bool,
    /// The purpose of the change.
    #[schemars(with = "String")]
    message: Option<String>,
    #[schemars(with = "String", extend("enum" = ["codex", "claude", "both"]))]
    provider: Option<Providers>,
    /// Stages: claude, codex, or a check's name.
    skip: Vec<String>,
    /// Ask the reviewers even if they have already reviewed this change.
    no_cache: bool,
    /// Adds the result in this format, as `document`.
    #[schemars(with = "String", extend("enum" = ["markdown", "github", "sarif"]))]
    format: Option<DocumentFormat>,
    /// Review only the changed paths that match.
    pathspecs: Vec<String>,
}

pub(super) fn run_validate(
    context: &Context,
    arguments: &Value,
    timeout: Duration,
) -> Result<Value> {
    if arguments.get("receipt").is_some() {
        return Err(Error::input(
            "this tool writes no receipt",
            "ask the user to run `twogate validate --receipt`",
        ));
    }
    let arguments = ValidateArguments::deserialize(arguments).map_err(|error| {
        Error::input(
            format!("the request: {error}"),
            "pass only the arguments of the tool's input schema",
        )
    })?;
    let options = Options {
        revision: arguments.revision,
        base: arguments.base,
        staged: arguments.staged,
        message: arguments.message,
        provider: arguments.provider,
        skip: arguments.skip,
        no_cache: arguments.no_cache,
        receipt: false,
        pathspecs: arguments.pathspecs,
    };
    let report = validate::run(context, &options, timeout)?;
    let mut result = json!(report);
    if let Some(format) = arguments.format {
        result["document"] = report.render_document(format, &context.env).into();
    }
    Ok(result)
}
