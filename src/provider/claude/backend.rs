//! Claude Code's implementation of [`Backend`].

use std::borrow::Cow;
use std::path::Path;
use std::time::Instant;

use super::decoder::{self, ClaudeDecoder};
use super::reviewer_session::ReviewerSession;
use super::settings::UserSettings;
use super::spec::SPEC;
use super::turn_shell::TurnShell;
use super::{login, print, turn};
use crate::containment::{Containment, Workload};
use crate::provider::backend::{Backend, LoginStatus};
use crate::provider::call::ProviderCall;
use crate::provider::request::{
    CallOptions, CallResult, TurnRequest, VerifierRequest, check_prompt,
};
use crate::provider::spec::BackendSpec;
use crate::provider::stream::{StreamDecoder, StreamObserver};
use crate::provider::thread_store::SessionTransfer;
use crate::sys::process::ProcessOptions;
use crate::sys::temp_dir;
use crate::{Context, Env, Result};

pub(in crate::provider) struct ClaudeBackend;

impl Backend for ClaudeBackend {
    fn get_spec(&self) -> &'static BackendSpec {
        &SPEC
    }

    fn encode_input<'a>(&self, prompt: &'a str) -> Cow<'a, str> {
        decoder::encode_input(prompt).into()
    }

    fn create_decoder(&self) -> Box<dyn StreamDecoder> {
        Box::new(ClaudeDecoder::default())
    }

    fn find_login_hint(&self, env: &Env) -> Option<&'static str> {
        login::find_withheld_token_hint(env)
    }

    fn check_login(&self, context: &Context, program: &Path, _root: &Path) -> Result<LoginStatus> {
        login::check_login(context, program)
    }

    fn verify_sandbox(
        &self,
        context: &Context,
        _program: &Path,
        workload: Workload,
        containment: &Containment,
        process_options: &ProcessOptions,
    ) -> Result<()> {
        // A reviewer gets no shell if it needs a sandbox and none works.
        if workload == Workload::Review {
            return Ok(());
        }
        TurnShell::new(context, &containment.policy, process_options).map(drop)
    }

    fn check_turn(&self, context: &Context, request: &TurnRequest) -> Result<()> {
        turn::check_turn(context, request)
    }

    fn run_turn(
        &self,
        context: &Context,
        request: &TurnRequest,
        options: &CallOptions,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        turn::run_turn(context, self, request, options, observer)
    }

    fn check_verifier_request(&self, context: &Context, request: &VerifierRequest) -> Result<()> {
        UserSettings::load(context)?;
        check_prompt(request.prompt)
    }

    fn describe_model(&self, context: &Context, model: Option<&str>) -> Result<String> {
        Ok(UserSettings::load(context)?.describe_model(model))
    }

    fn call_verifier(
        &self,
        context: &Context,
        request: &VerifierRequest,
        containment: &Containment,
        options: &CallOptions,
        transfer: &mut SessionTransfer,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        let program = print::resolve_program(context)?;
        let start_time = Instant::now();
        let user_settings = UserSettings::load(context)?;
        let directory = temp_dir::create(context)?;
        let session = ReviewerSession::new(context, request.thread, transfer.imported)?;
        let mut context = context.clone();
        context.env = user_settings.env.clone();
        let verifier_command = print::build_verifier_command(
            &context,
            &program,
            request,
            containment,
            &user_settings,
            &directory,
        )?;
        // A leading slash would be parsed as a command, even with commands disabled.
        let padding = if request.prompt.starts_with('/') {
            " "
        } else {
            ""
        };
        let call = ProviderCall {
            context: &context,
            backend: self,
            options,
            start_time,
            model: Some(verifier_command.model),
            effort: request.selection.effort.to_owned(),
            redactor: &containment.redactor,
            prompt: &format!("{padding}{}", request.prompt),
        };
        let command = verifier_command.command.args(session.build_args());
        let mut thread = None;
        let result = call.run(command, &mut |state| {
            thread = state.thread.as_ref().and_then(|id| id.parse().ok());
            observer(state)
        });
        let sent_prompt = containment.redactor.redact(request.prompt);
        transfer.exported = session.export_session(&context, thread.as_ref(), &sent_prompt);
        result
    }
}
