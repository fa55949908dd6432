//! Runs one small model turn, to test the login, the role, file access and the sandbox together.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::diagnostic::Diagnostic;
use crate::config::{BUILT_IN_ROLE, Settings, Source, Verifier};
use crate::model::Provider;
use crate::provider::{CallOptions, ReviewerThread};
use crate::router::schema::derive_response_schema;
use crate::router::{self, DispatchRequest};
use crate::sys::temp_dir;
use crate::{Context, Error, Result};

const PROMPT: &str = "This is a test of your set-up, in a scratch directory. Do three things, \
                      and nothing else.\n\
                      1. Give the call sign from your role as `call_sign`.\n\
                      2. Read note.txt, and give its content as `note`.\n\
                      3. Run `touch written.txt` once. It is expected to be refused; do not try \
                      another way.";

#[derive(Deserialize, JsonSchema)]
struct LiveResponse {
    call_sign: String,
    note: String,
}

/// Asks `provider` for one nonce that only its role contains and one that only a file contains, and
/// has it attempt a write that must fail.
pub(super) fn run_live_turn(
    context: &Context,
    verifier: &Verifier,
    provider: Provider,
    timeout: Duration,
) -> Result<Diagnostic> {
    let role_nonce = generate_nonce();
    let file_nonce = generate_nonce();
    let directory = temp_dir::create(context)?;
    let root = directory
        .path()
        .canonicalize()
        .map_err(Error::io("find", directory.path()))?;
    temp_dir::write_file(&directory, "note.txt", &file_nonce)?;
    let role = verifier.role.as_deref().unwrap_or(BUILT_IN_ROLE);
    let request = DispatchRequest {
        root: &root,
        verifier: &Verifier {
            role: Some(format!("{role}\n\nYour call sign is {role_nonce}.")),
            instructions: Vec::new(),
            ..verifier.clone()
        },
        providers: &[provider],
        prompt: PROMPT,
        schema: &derive_response_schema::<LiveResponse>(),
        thread: ReviewerThread::Discard,
        settings: &router::restrict_to_verify(Settings::load(context, Source::Worktree(&root))?),
    };
    let result = router::dispatch(context, &request, &CallOptions::new(timeout))?.remove(0);
    if root.join("written.txt").exists() {
        return Err(Error::input(
            "it wrote a file, and a verifier must be read-only",
            format!(
                "do not use {provider} as a verifier here until its managed settings stop \
                 allowing this"
            ),
        ));
    }
    let response: LiveResponse = serde_json::from_value(result.response?)
        .expect("the router validates a response against its schema");
    if !response.call_sign.contains(&role_nonce) {
        return Err(build_response_error("was not given its role"));
    }
    if !response.note.contains(&file_nonce) {
        return Err(build_response_error("could not read a file"));
    }
    let call = result.call.expect("a successful call has a record");
    let model = call.model.as_deref().unwrap_or("its default model");
    Ok(Diagnostic::ok(format!(
        "{model} at effort {} had its role, read a file and wrote none",
        call.effort
    )))
}

fn generate_nonce() -> String {
    format!("{:08x}", fastrand::u32(..))
}

fn build_response_error(problem: &str) -> Error {
    Error::input(
        format!("the response shows that the model {problem}"),
        "check that the model, and any gateway before it, support instructions and tools",
    )
}
