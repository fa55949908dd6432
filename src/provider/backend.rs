//! The interface that each provider implements.

use std::borrow::Cow;
use std::path::Path;

use super::request::{CallOptions, CallResult, TurnRequest, VerifierRequest};
use super::spec::BackendSpec;
use super::stream::{StreamDecoder, StreamObserver};
use super::thread_store::SessionTransfer;
use crate::containment::{Containment, Workload};
use crate::sys::process::ProcessOptions;
use crate::{Context, Env, Result};

/// The behavior that differs between providers. Constants are in [`BackendSpec`].
///
/// Both kinds of call take a [`StreamObserver`], through which the caller tracks the thread. A
/// backend therefore only has to pass the thread to its program and decode the reported id.
pub(super) trait Backend: Sync {
    fn get_spec(&self) -> &'static BackendSpec;

    /// Converts `prompt` to the program's standard input.
    fn encode_input<'a>(&self, prompt: &'a str) -> Cow<'a, str>;

    /// Returns a decoder for one call's standard output.
    fn create_decoder(&self) -> Box<dyn StreamDecoder>;

    /// Returns a hint for a login failure in `env`, if one is more specific than the spec's.
    fn find_login_hint(&self, _env: &Env) -> Option<&'static str> {
        None
    }

    /// Determines the credential that `program` would use in `root`. Fails if there is none.
    fn check_login(&self, context: &Context, program: &Path, root: &Path) -> Result<LoginStatus>;

    /// Fails unless `program` would enforce `containment` for `workload`. It calls no model.
    fn verify_sandbox(
        &self,
        context: &Context,
        program: &Path,
        workload: Workload,
        containment: &Containment,
        process_options: &ProcessOptions,
    ) -> Result<()>;

    /// Returns the input error that [`Self::run_turn`] would return, without starting a process.
    fn check_turn(&self, context: &Context, request: &TurnRequest) -> Result<()>;

    /// Runs one turn on a new or resumed thread, which the provider retains.
    fn run_turn(
        &self,
        context: &Context,
        request: &TurnRequest,
        options: &CallOptions,
        observer: StreamObserver,
    ) -> Result<CallResult<String>>;

    /// Returns the input error that [`Self::call_verifier`] would return, without starting a
    /// process.
    fn check_verifier_request(&self, context: &Context, request: &VerifierRequest) -> Result<()>;

    /// Returns text that changes with the model that a request for `model` selects, without
    /// starting a process.
    fn describe_model(&self, context: &Context, model: Option<&str>) -> Result<String>;

    /// Runs one verifier call, and leaves no thread in the provider's history. The response is not
    /// yet parsed.
    fn call_verifier(
        &self,
        context: &Context,
        request: &VerifierRequest,
        containment: &Containment,
        options: &CallOptions,
        transfer: &mut SessionTransfer,
        observer: StreamObserver,
    ) -> Result<CallResult<String>>;
}

/// The credential that a call would use.
///
/// A provider's login report can contain part of a key, so it is classified and never quoted.
pub(crate) enum LoginStatus {
    /// `billing` describes the account that is billed.
    LoggedIn { billing: String },
    /// The API key in the environment variable `variable` overrides any subscription.
    InheritedKey { variable: &'static str },
    /// The output of `command` was not recognized.
    Unknown { command: &'static str },
}
