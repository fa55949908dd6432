//! Calls Codex and Claude Code through one interface.
//!
//! To add a provider, create a directory that implements `backend::Backend`, and add it to
//! `registry::get_backend`. No other file in this module names a provider.

mod api;
mod backend;
mod call;
mod capabilities;
mod checkpoint;
mod claude;
pub(crate) mod codex;
mod command;
mod diagnosis;
mod hint;
mod rate_limit;
mod registry;
mod request;
mod reviewer;
mod spec;
mod stream;
#[cfg(test)]
mod tests;
mod thread;
mod thread_store;

pub use api::{DecodedStream, decode_stream};
pub(crate) use api::{
    build_failure, call_verifier, check_login, check_turn, check_verifier_request, describe_action,
    find_program, get_spec, run_turn, verify_sandbox,
};
pub(crate) use backend::LoginStatus;
pub(crate) use capabilities::{Capabilities, check_capability};
pub(crate) use checkpoint::{CallCheckpoint, CallCheckpointKey};
pub(crate) use command::build_command;
pub(crate) use request::{
    Access, CallOptions, CallResult, ReviewerThread, TurnRequest, VerifierRequest, check_prompt,
};
pub(crate) use reviewer::{delete_thread, identify_review_model};
pub(crate) use spec::{BlockingCriterion, Capability, SchemaDialect};

pub(crate) use crate::sys::process::ProcessOptions;
pub(crate) use rate_limit::is_retryable;
