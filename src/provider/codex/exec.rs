//! Runs `codex exec` in a verified sandbox.

use std::path::PathBuf;
use std::time::Instant;

use super::config::{ConfigValues, find_codex_home};
use super::rollout::{ExpectedTurn, RolloutReader};
use super::sandbox::{VerifiedSandbox, verify_exec_sandbox};
use super::spec::SPEC;
use crate::containment::Containment;
use crate::model::ThreadId;
use crate::provider::backend::Backend;
use crate::provider::call::ProviderCall;
use crate::provider::command::{build_command, find_program};
use crate::provider::request::{CallOptions, CallResult};
use crate::provider::stream::StreamObserver;
use crate::sandbox::codex::{build_config_args, build_placeholder_args, quote};
use crate::sys::process::{NEUTRAL_DIR, PROBE_TIMEOUT, ProcessOptions};
use crate::{Context, Error, Result};

/// A `codex exec` whose sandbox has been verified.
pub(super) struct Exec<'a> {
    context: &'a Context,
    backend: &'a dyn Backend,
    options: &'a CallOptions<'a>,
    containment: &'a Containment,
    start_time: Instant,
    program: PathBuf,
    sandbox: VerifiedSandbox,
    /// The call's `CODEX_HOME`.
    pub codex_home: PathBuf,
}

/// The inputs of one `codex exec`.
pub(super) struct ExecRequest<'a> {
    pub model: Option<String>,
    pub effort: String,
    /// The arguments that follow the sandbox policy's.
    pub args: Vec<String>,
    /// The thread to resume. `None` starts a new thread.
    pub thread: Option<&'a ThreadId>,
    pub prompt: &'a str,
    /// Whether a compaction invalidates the response.
    pub must_retain_prompt: bool,
}

impl<'a> Exec<'a> {
    /// Runs the safety probes.
    pub(super) fn new(
        context: &'a Context,
        backend: &'a dyn Backend,
        containment: &'a Containment,
        options: &'a CallOptions,
    ) -> Result<Self> {
        let start_time = Instant::now();
        let program = find_program(context, &SPEC)?;
        let codex_home = find_codex_home(context)
            .ok_or_else(|| Error::input("neither HOME nor CODEX_HOME is set", "set one of them"))?;
        let sandbox = verify_exec_sandbox(context, &program, containment, &options.process)?;
        Ok(Self {
            context,
            backend,
            options,
            containment,
            start_time,
            program,
            sandbox,
            codex_home,
        })
    }

    pub(super) fn get_config(&self) -> &ConfigValues {
        &self.sandbox.config.values
    }

    /// Returns a reader of the session records that running `request` will append.
    pub(super) fn create_rollout_reader(&self, request: &ExecRequest) -> RolloutReader {
        let expected = ExpectedTurn {
            model: request.model.clone(),
            profile: self.sandbox.profile,
            must_retain_prompt: request.must_retain_prompt,
        };
        RolloutReader::new(&self.codex_home, request.thread, expected)
    }

    /// Runs `request`, and verifies the turn against `rollout`.
    pub(super) fn run(
        &self,
        request: ExecRequest,
        rollout: &mut RolloutReader,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        let mut args = Vec::new();
        if let Some(model) = &request.model {
            args.extend(["--model".to_owned(), model.clone()]);
        }
        let effort_assignment = format!("model_reasoning_effort={}", quote(&request.effort));
        args.extend(build_config_args(effort_assignment));
        args.extend(request.args);
        if let Some(thread) = request.thread {
            args.extend(["resume".to_owned(), thread.to_string()]);
        }
        let policy = &self.containment.policy;
        let (mut command, _sandbox_guard) =
            self.sandbox
                .build_exec_command(self.context, &self.program, policy, args)?;
        // Codex rejects a `CODEX_HOME` that does not exist, but creates the default one.
        if self.codex_home.is_dir() {
            command = command.set_env([("CODEX_HOME", &self.codex_home)]);
        }
        let call = ProviderCall {
            context: self.context,
            backend: self.backend,
            options: self.options,
            start_time: self.start_time,
            model: request.model,
            effort: request.effort,
            redactor: &self.containment.redactor,
            prompt: request.prompt,
        };
        call.run(command.args(["-"]), &mut |state| {
            observer(state)?;
            rollout.update_stream(state);
            Ok(())
        })
    }

    /// Removes a reviewer's `thread` from the user's history. Errors are ignored, because a
    /// remaining thread does not affect the response.
    pub(super) fn delete_thread(&self, thread: &ThreadId, rollout: &RolloutReader) {
        let process_options = ProcessOptions {
            timeout: PROBE_TIMEOUT,
            ..self.options.process.clone()
        };
        let _ = build_command(self.context, &self.program, NEUTRAL_DIR.as_ref())
            .args(["delete", "--force", "--disable", "plugins"])
            .args([thread.to_string()])
            .args(build_placeholder_args())
            .capture(self.context, &process_options);
        // After a cancellation no process starts, so the session file is also removed directly.
        if let Some(path) = rollout.get_path() {
            let _ = std::fs::remove_file(path);
        }
    }
}
