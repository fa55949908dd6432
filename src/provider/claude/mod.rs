//! Claude Code, in print mode, as a writer and as a read-only verifier.

mod backend;
mod decoder;
mod login;
mod print;
mod reviewer_session;
mod sandbox;
mod settings;
mod spec;
mod turn;
mod turn_decoder;
mod turn_permissions;
mod turn_shell;

pub(super) use backend::ClaudeBackend;
