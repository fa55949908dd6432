//! Sends one request to several providers concurrently, and validates each response.

use std::borrow::Cow;
use std::path::Path;

use serde_json::Value;

use super::schema::{Adapted, Schema};
use crate::config::{Settings, Verifier};
use crate::containment::{Containment, Workload};
use crate::model::{Failure, FailureKind, Provider};
use crate::provider::{
    self, CallOptions, CallResult, ReviewerThread, VerifierRequest, build_failure,
};
use crate::sys::process::map_in_parallel;
use crate::{Context, Error, Result};

/// A prompt and a schema, with the verifier role and the providers to run them on.
#[derive(Clone, Copy)]
pub(crate) struct DispatchRequest<'a> {
    pub root: &'a Path,
    pub verifier: &'a Verifier,
    pub providers: &'a [Provider],
    pub prompt: &'a str,
    pub schema: &'a Value,
    pub settings: &'a Settings,
    pub thread: ReviewerThread<'a>,
}

impl DispatchRequest<'_> {
    pub(crate) fn build_containment(&self, context: &Context) -> Result<Containment> {
        let mut containment =
            Containment::new(context, self.root, Workload::Review, self.settings)?;
        containment.hide_files(&self.verifier.hidden_paths)?;
        Ok(containment)
    }
}

/// Returns the input error that [`dispatch()`] would return, without starting a process.
pub(crate) fn validate_request(context: &Context, request: &DispatchRequest) -> Result<()> {
    PreparedDispatch::new(context, request)?;
    Ok(())
}

/// Calls the providers concurrently. The results are in the order of `request.providers`.
pub(crate) fn dispatch(
    context: &Context,
    request: &DispatchRequest,
    options: &CallOptions,
) -> Result<Vec<CallResult<Value>>> {
    PreparedDispatch::new(context, request)?.run(context, options)
}

/// Like [`dispatch()`], with a `containment` that several requests share.
pub(crate) fn dispatch_in(
    context: &Context,
    request: &DispatchRequest,
    containment: &Containment,
    options: &CallOptions,
) -> Result<Vec<CallResult<Value>>> {
    PreparedDispatch::new(context, request)?.run_in(context, containment, options)
}

/// A request that is valid for every provider, so that none starts if another would refuse it.
pub(super) struct PreparedDispatch<'a> {
    request: DispatchRequest<'a>,
    routes: Vec<Route<'a>>,
}

impl<'a> PreparedDispatch<'a> {
    pub(super) fn new(context: &Context, request: &DispatchRequest<'a>) -> Result<Self> {
        if request.prompt.trim().is_empty() {
            return Err(Error::input(
                "the prompt is empty",
                "say what to verify: `twogate verify \"...\" --schema FILE`",
            ));
        }
        let schema = Schema::new(request.schema)?;
        let mut routes = Vec::new();
        for &provider in request.providers {
            let adapted = schema.adapt(provider)?;
            let route = Route {
                provider,
                prompt: adapted.extend_prompt(request.prompt),
                adapted,
            };
            provider::check_verifier_request(context, provider, &route.build_request(request))?;
            routes.push(route);
        }
        Ok(Self {
            request: *request,
            routes,
        })
    }

    pub(super) fn run(
        &self,
        context: &Context,
        options: &CallOptions,
    ) -> Result<Vec<CallResult<Value>>> {
        self.run_in(context, &self.request.build_containment(context)?, options)
    }

    fn run_in(
        &self,
        context: &Context,
        containment: &Containment,
        options: &CallOptions,
    ) -> Result<Vec<CallResult<Value>>> {
        let results = map_in_parallel(&self.routes, |route| {
            let request = route.build_request(&self.request);
            let result =
                provider::call_verifier(context, route.provider, &request, containment, options)?;
            let response = result
                .response
                .and_then(|text| route.decode_response(&text));
            let mut thread = result.thread;
            if response.is_err()
                && let Some(thread) = thread.take()
            {
                provider::delete_thread(context, route.provider, &thread)?;
            }
            Ok(CallResult {
                provider: result.provider,
                call: result.call,
                thread,
                response,
            })
        });
        results.into_iter().collect()
    }
}

/// The prompt and the schema in the form that one provider accepts.
struct Route<'a> {
    provider: Provider,
    /// The request's prompt, plus any part of the schema that the provider accepts only as text.
    prompt: Cow<'a, str>,
    adapted: Adapted,
}

impl Route<'_> {
    fn build_request<'a>(&'a self, request: &DispatchRequest<'a>) -> VerifierRequest<'a> {
        let select_reviewer = provider::get_spec(self.provider).select_reviewer;
        VerifierRequest {
            root: request.root,
            verifier: request.verifier,
            prompt: &self.prompt,
            schema: self.adapted.wire().to_string(),
            selection: select_reviewer(&request.settings.reviewer, request.verifier),
            thread: request.thread,
        }
    }

    /// Parses `text`, and converts it to an instance of the caller's schema.
    fn decode_response(&self, text: &str) -> Result<Value, Failure> {
        let value = parse_response(text).map_err(|error| {
            let detail = format!("its answer is not JSON ({error}): {text:.200}");
            build_failure(self.provider, FailureKind::InvalidJson, &detail)
        })?;
        self.adapted.restore(value).map_err(|reason| {
            let detail = format!("its answer does not fit the schema: {reason}");
            build_failure(self.provider, FailureKind::SchemaMismatch, &detail)
        })
    }
}

/// Parses a provider's response: one JSON value, optionally inside one Markdown code fence.
///
/// Text outside the fence is an error, because it could qualify or contradict the value.
pub(crate) fn parse_response(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(strip_code_fence(text.trim()).unwrap_or(text))
}

/// Returns the content of `text`, without its language tag, if all of `text` is one code fence.
fn strip_code_fence(text: &str) -> Option<&str> {
    let marker = ["```", "~~~"]
        .into_iter()
        .find(|marker| text.starts_with(marker) && text.ends_with(marker))?;
    let content = text
        .trim_matches(|character| marker.contains(character))
        .trim_start_matches(' ');
    Some(content.trim_start_matches(|character: char| character.is_ascii_alphanumeric()))
}
