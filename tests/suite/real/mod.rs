//! The real Codex and Claude Code against the loopback model server. `./gates.sh real` runs these.

mod check_inputs;
mod checks;
mod claude_sandbox;
mod claude_writer;
mod evidence;
mod isolation;
mod lanes;
mod managed_config;
mod parallel;
mod plugin;
mod queue;
mod retries;
mod review_engine;
mod review_input;
mod reviewer_threads;
mod router;
mod schema;
mod secrets;
mod setup;
mod stub_conformance;
mod user_settings;
mod validate;
mod workflows;
