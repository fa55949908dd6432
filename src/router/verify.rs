//! `verify`: resolves one request's repository, settings and providers, and dispatches it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::dispatch::{DispatchRequest, PreparedDispatch};
use crate::config::{self, ReviewerLayers, Sandbox, Settings, Source, Verifier};
use crate::git::Repo;
use crate::model::Providers;
use crate::provider::{self, CallOptions, Capability, ReviewerThread};
use crate::{Context, Error, Progress, Result};

/// One verification request. It has no field for a model, an effort or a sandbox.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with a prompt and a schema"
)]
pub struct Request {
    /// What to verify.
    pub prompt: String,
    /// The JSON Schema that the response must match.
    pub schema: Value,
    /// The providers to call. `None` selects the `provider` setting, whose default is Codex.
    pub provider: Option<Providers>,
    /// A name for the call in progress output. It is not sent to a provider.
    pub label: Option<String>,
}

impl Request {
    /// Parses `text` as `{prompt, schema, provider?, label?}`. `name` identifies it in errors.
    ///
    /// ```
    /// use twogate::router::Request;
    ///
    /// let request = Request::parse(r#"{"prompt": "Is it sorted?", "schema": {"type": "boolean"}}"#, "ask.json")?;
    /// assert_eq!(request.provider, None);
    ///
    /// let refused = Request::parse(r#"{"prompt": "Fix it", "sandbox": "workspace-write"}"#, "ask.json");
    /// assert!(refused.unwrap_err().to_string().starts_with("ask.json, line 1: unknown field `sandbox`"));
    /// # Ok::<(), twogate::Error>(())
    /// ```
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        config::parse_json(text, name)
    }
}

/// Runs `request` in the repository's root, or in the context's directory outside a repository.
///
/// For one provider, returns its response. For both, returns `{"codex": ..., "claude": ...}`, and
/// fails if either provider fails.
///
/// ```no_run
/// use twogate::router::{Request, verify};
///
/// let context = twogate::Context::new(std::env::current_dir()?, std::env::vars_os().collect());
/// let request = Request {
///     prompt: "Does `parse` in src/lib.rs reject an empty name?".into(),
///     schema: serde_json::json!({"type": "object", "properties": {"holds": {"type": "boolean"}}}),
///     provider: Some(twogate::model::Providers::Both),
///     label: None,
/// };
/// let answers = verify(&context, &request, twogate::config::READ_TIMEOUT)?;
/// assert_eq!(answers["codex"]["holds"], answers["claude"]["holds"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn verify(context: &Context, request: &Request, timeout: Duration) -> Result<Value> {
    verify_in(context, &find_root(context)?, request, timeout)
}

/// Runs [`verify()`] in the directory `root`.
pub(crate) fn verify_in(
    context: &Context,
    root: &Path,
    request: &Request,
    timeout: Duration,
) -> Result<Value> {
    let source = Source::Worktree(root);
    let settings = restrict_to_verify(Settings::load(context, source)?);
    let selection = request.provider.or(settings.provider);
    let providers = selection.unwrap_or(Providers::Codex).as_slice();
    let verifier = Verifier::load(source)?;
    let dispatch_request = DispatchRequest {
        root,
        verifier: &verifier,
        providers,
        prompt: &request.prompt,
        schema: &request.schema,
        settings: &settings,
        thread: ReviewerThread::Discard,
    };
    let prepared = PreparedDispatch::new(context, &dispatch_request)?;
    for &provider in providers {
        provider::check_capability(context, provider, Capability::Verify)?;
    }
    if let Some(label) = &request.label {
        context.report(Progress::Phase(label.clone()));
    }
    let mut responses = Map::new();
    let mut failures = Vec::new();
    for result in prepared.run(context, &CallOptions::new(timeout))? {
        match result.response {
            Ok(response) if providers.len() == 1 => return Ok(response),
            Ok(response) => {
                responses.insert(result.provider.to_string(), response);
            }
            Err(failure) => failures.push(failure),
        }
    }
    if failures.is_empty() {
        Ok(responses.into())
    } else {
        Err(Error::Provider(failures))
    }
}

/// Overrides the review settings: `verify` is always read-only, and uses the adapter's model.
pub(crate) fn restrict_to_verify(settings: Settings) -> Settings {
    Settings {
        reviewer: ReviewerLayers::default(),
        review_sandbox: Sandbox::ReadOnly,
        ..settings
    }
}

/// Returns the repository, if there is one. Fails if `CL_REPO` is set and is not a repository.
pub(crate) fn find_repository(context: &Context) -> Result<Option<Repo>> {
    match context.env.get("CL_REPO") {
        Some(_) => Repo::discover(context).map(Some),
        None => Repo::discover_at(context, &context.cwd),
    }
}

/// Returns the repository's root, or the context's directory outside a repository.
pub(crate) fn find_root(context: &Context) -> Result<PathBuf> {
    match find_repository(context)? {
        Some(repo) => Ok(repo.root().into()),
        None => context
            .cwd
            .canonicalize()
            .map_err(Error::io("find", &context.cwd)),
    }
}
