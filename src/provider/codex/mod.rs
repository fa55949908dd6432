//! Codex, through `codex exec`: turns on a lane's thread, and read-only verifier calls.

mod args;
mod backend;
mod config;
mod decoder;
mod exec;
mod home;
mod login;
mod policy;
mod rollout;
mod sandbox;
mod session;
mod spec;

pub(super) use backend::CodexBackend;
pub(crate) use sandbox::verify_check_sandbox;
