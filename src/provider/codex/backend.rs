//! Codex's implementation of [`Backend`].

use std::borrow::Cow;
use std::path::Path;

use super::args::{build_reviewer_args, build_turn_args, build_verifier_prompt};
use super::config::{describe_configured_model, validate_user_config};
use super::decoder::CodexDecoder;
use super::exec::{Exec, ExecRequest};
use super::home::create_reviewer_home;
use super::login;
use super::sandbox::verify_exec_sandbox;
use super::session::{export_session, import_session};
use super::spec::SPEC;
use crate::containment::{Containment, Workload};
use crate::model::ThreadId;
use crate::provider::backend::{Backend, LoginStatus};
use crate::provider::request::{
    Access, CallOptions, CallResult, ReviewerThread, TurnRequest, VerifierRequest, check_prompt,
};
use crate::provider::spec::BackendSpec;
use crate::provider::stream::{StreamDecoder, StreamObserver};
use crate::provider::thread_store::SessionTransfer;
use crate::sandbox::codex::build_config_args;
use crate::sys::process::ProcessOptions;
use crate::sys::temp_dir;
use crate::{Context, Result};

/// Codex's own default is low.
const DEFAULT_TURN_EFFORT: &str = "high";

pub(in crate::provider) struct CodexBackend;

impl Backend for CodexBackend {
    fn get_spec(&self) -> &'static BackendSpec {
        &SPEC
    }

    fn encode_input<'a>(&self, prompt: &'a str) -> Cow<'a, str> {
        prompt.into()
    }

    fn create_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::new(CodexDecoder::default())
    }

    fn check_login(&self, context: &Context, program: &Path, root: &Path) -> Result<LoginStatus> {
        login::check_login(context, program, root)
    }

    fn verify_sandbox(
        &self,
        context: &Context,
        program: &Path,
        _workload: Workload,
        containment: &Containment,
        process_options: &ProcessOptions,
    ) -> Result<()> {
        verify_exec_sandbox(context, program, containment, process_options).map(drop)
    }

    fn check_turn(&self, context: &Context, request: &TurnRequest) -> Result<()> {
        check_prompt(request.prompt)?;
        validate_user_config(context)?;
        Ok(())
    }

    fn run_turn(
        &self,
        context: &Context,
        request: &TurnRequest,
        options: &CallOptions,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        let exec = Exec::new(context, self, request.containment, options)?;
        let config = exec.get_config();
        let model = match request.access {
            Access::Plan => &request.settings.plan_model,
            Access::Write => &request.settings.impl_model,
        };
        let effort = config.model_reasoning_effort.as_deref();
        let exec_request = ExecRequest {
            model: model.clone().or_else(|| config.model.clone()),
            effort: effort.unwrap_or(DEFAULT_TURN_EFFORT).to_owned(),
            args: build_turn_args(request, config),
            thread: request.thread,
            prompt: request.prompt,
            must_retain_prompt: false,
        };
        let mut rollout = exec.create_rollout_reader(&exec_request);
        exec.run(exec_request, &mut rollout, observer)
    }

    fn check_verifier_request(&self, context: &Context, request: &VerifierRequest) -> Result<()> {
        validate_user_config(context)?;
        check_prompt(&build_verifier_prompt(request))
    }

    fn describe_model(&self, context: &Context, model: Option<&str>) -> Result<String> {
        describe_configured_model(context, model)
    }

    /// The thread is deleted afterwards. It is not `--ephemeral`, because only its session file
    /// records a compaction.
    fn call_verifier(
        &self,
        context: &Context,
        request: &VerifierRequest,
        containment: &Containment,
        options: &CallOptions,
        transfer: &mut SessionTransfer,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        let mut exec = Exec::new(context, self, containment, options)?;
        let mut args = build_reviewer_args(request.root, exec.get_config());
        let reviewer_home = create_reviewer_home(context, &exec.codex_home, exec.get_config())?;
        if let Some(directory) = &reviewer_home {
            directory.path().clone_into(&mut exec.codex_home);
            // `auto` would move a refreshed token to a keyring entry of the temporary directory.
            args.extend(build_config_args("cli_auth_credentials_store=\"file\""));
        }
        let schema_directory = temp_dir::create(context)?;
        let schema_path = temp_dir::write_file(&schema_directory, "schema.json", &request.schema)?;
        args.extend([
            "--output-schema".into(),
            schema_path.to_string_lossy().into(),
        ]);
        if let Some(session) = transfer.imported {
            import_session(&exec.codex_home, session)?;
        }
        let model = request
            .selection
            .model
            .or(exec.get_config().model.as_deref());
        let resumed_thread = request.thread.get_resumed();
        let exec_request = ExecRequest {
            model: model.map(str::to_owned),
            effort: request.selection.effort.to_owned(),
            args,
            thread: resumed_thread,
            prompt: &build_verifier_prompt(request),
            must_retain_prompt: true,
        };
        let mut rollout = exec.create_rollout_reader(&exec_request);
        let mut thread = None;
        let result = exec.run(exec_request, &mut rollout, &mut |state| {
            thread = state
                .thread
                .as_ref()
                .and_then(|id| id.parse::<ThreadId>().ok());
            observer(state)
        });
        if request.thread != ReviewerThread::Discard
            && let Some(path) = rollout.get_path()
        {
            transfer.exported = export_session(&exec.codex_home, path);
        }
        // A resumed call that reports another id must not delete that thread.
        if let Some(thread) = resumed_thread.or(thread.as_ref())
            && reviewer_home.is_none()
        {
            exec.delete_thread(thread, &rollout);
        }
        result
    }
}
