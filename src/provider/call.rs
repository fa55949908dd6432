//! Runs a provider's process: decodes its stream, and writes the transcript and the checkpoints.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::backend::Backend;
use super::checkpoint::CallCheckpoint;
use super::request::{CallOptions, CallResult};
use super::stream::{DecodeFailure, Stream, StreamDecoder, StreamObserver, StreamState};
use crate::model::{CallRecord, Failure, FailureKind, Provider, Usage};
use crate::secret::Redactor;
use crate::sys::process::{LineAction, ProcessBuilder, ProcessOutput, Termination};
use crate::{Context, Error, Progress, Result, sys};

/// The age after which a running call's checkpoint is rewritten, at the next line of output.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

/// A call that has passed its safety probes.
pub(super) struct ProviderCall<'a> {
    pub context: &'a Context,
    pub backend: &'a dyn Backend,
    pub options: &'a CallOptions<'a>,
    /// When the safety probes started. They count toward the duration and the timeout.
    pub start_time: Instant,
    /// The requested model. The one that the provider reports takes precedence.
    pub model: Option<String>,
    /// The requested effort. The one that the provider reports takes precedence.
    pub effort: String,
    /// Applied to the prompt, and to all of the provider's output.
    pub redactor: &'a Redactor,
    pub prompt: &'a str,
}

/// The state that each line of output updates.
struct CallState {
    stream: Stream,
    transcript: Option<Transcript>,
    last_checkpoint_time: Option<Instant>,
    is_announced: bool,
}

impl ProviderCall<'_> {
    /// Runs `command` with the prompt on its standard input.
    pub(super) fn run(
        &self,
        command: ProcessBuilder,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        self.run_with_decoder(command, self.backend.create_decoder(), observer)
    }

    /// Like [`Self::run`], with `decoder` instead of the backend's default.
    pub(super) fn run_with_decoder(
        &self,
        command: ProcessBuilder,
        decoder: Box<dyn StreamDecoder>,
        observer: StreamObserver,
    ) -> Result<CallResult<String>> {
        let provider = self.get_provider();
        let prompt = self.redactor.redact(self.prompt);
        let input = self.backend.encode_input(&prompt);
        let transcript = self
            .options
            .transcript
            .map(|prefix| Transcript::open(prefix, provider));
        let mut call_state = CallState {
            stream: Stream::new(decoder),
            transcript: transcript.transpose()?,
            last_checkpoint_time: None,
            is_announced: false,
        };
        let mut output = command.stdin(&input).run(
            self.context,
            &self.options.process,
            self.start_time,
            &mut |line| self.handle_line(&mut call_state, line, observer),
        );

        let mut stream = call_state.stream;
        let observer_result = observer(&mut stream.state);
        if let Ok(output) = &mut output {
            output.stderr = self.redactor.redact(&output.stderr).into_owned();
            let has_exited = output.termination.code().is_some();
            if has_exited && !stream.state.has_started && !stream.state.has_model_output {
                stream.state.usage.get_or_insert_default();
            }
        }
        if call_state.last_checkpoint_time.is_some() {
            self.write_checkpoint(&stream, output.as_ref().ok(), stream.state.usage)?;
        }
        let output = output?;
        observer_result?;
        let is_spawned = !matches!(output.termination, Termination::NotStarted(_));
        let response = stream.finish(&output, || get_local_time(self.context));
        Ok(CallResult {
            provider,
            call: is_spawned.then(|| self.build_record(&stream.state)),
            response: response.map_err(|failure| self.build_failure(failure)),
            thread: None,
        })
    }

    fn handle_line(
        &self,
        call_state: &mut CallState,
        line: &str,
        observer: StreamObserver,
    ) -> Result<LineAction> {
        let stream = &mut call_state.stream;
        let line = self.redactor.redact_json_line(line);
        let action = stream.decode_line(&line);
        if stream.decoder.is_confidential(&line) {
            return Ok(LineAction::Continue);
        }
        let observer_result = observer(&mut stream.state);
        if stream.state.has_started && !call_state.is_announced {
            call_state.is_announced = true;
            self.announce_call(&stream.state);
        }
        let has_ended = stream.state.has_ended();
        let is_checkpoint_due = call_state
            .last_checkpoint_time
            .is_none_or(|time| time.elapsed() > CHECKPOINT_INTERVAL);
        if observer_result.is_ok() && (has_ended || is_checkpoint_due) {
            // The provider continues if twogate is killed, so partial usage is not the call's
            // usage.
            let usage = if has_ended { stream.state.usage } else { None };
            self.write_checkpoint(stream, None, usage)?;
            call_state.last_checkpoint_time = Some(Instant::now());
        }
        if let Some(transcript) = &mut call_state.transcript {
            transcript.append_line(&line)?;
        }
        observer_result?;
        if let Some(action) = action {
            self.context
                .report(Progress::Action(self.get_provider(), action));
        }
        Ok(if stream.state.fatal_error.is_some() {
            LineAction::Stop
        } else if has_ended {
            LineAction::Final
        } else {
            LineAction::Continue
        })
    }

    fn get_provider(&self) -> Provider {
        self.backend.get_spec().provider
    }

    fn build_record(&self, state: &StreamState) -> CallRecord {
        CallRecord {
            provider: self.get_provider(),
            model: state.model.clone().or_else(|| self.model.clone()),
            effort: state.effort.clone().unwrap_or_else(|| self.effort.clone()),
            duration_ms: sys::to_millis(self.start_time.elapsed()),
            usage: state.usage,
            cost: state.cost,
        }
    }

    fn announce_call(&self, state: &StreamState) {
        let record = self.build_record(state);
        self.context.report(Progress::Calling {
            provider: record.provider,
            model: record.model,
            effort: record.effort,
        });
    }

    /// `output` is `None` if the process is running or was interrupted.
    fn write_checkpoint(
        &self,
        stream: &Stream,
        output: Option<&ProcessOutput>,
        usage: Option<Usage>,
    ) -> Result<()> {
        let Some(checkpoint_key) = self.options.checkpoint_key else {
            return Ok(());
        };
        // A response remains valid if the provider is killed after its terminal event.
        let killed_output = ProcessOutput::from_termination(Termination::Killed);
        let output = output.unwrap_or(&killed_output);
        let checkpoint = CallCheckpoint {
            seq: checkpoint_key.seq,
            key: checkpoint_key.key.clone(),
            call: CallRecord {
                usage,
                ..self.build_record(&stream.state)
            },
            thread: stream.state.thread.clone(),
            response: stream.finish(output, || get_local_time(self.context)).ok(),
        };
        checkpoint.write(&checkpoint_key.prefix)
    }

    fn build_failure(&self, failure: DecodeFailure) -> Failure {
        let mut detail = failure.detail;
        if failure.kind == FailureKind::ContextOverflow {
            let prompt_kilobytes = self.prompt.len().div_ceil(1000);
            detail = format!("{detail:.800} (the prompt's size is {prompt_kilobytes} kB)");
        }
        let mut failure = self.backend.get_spec().build_failure(failure.kind, &detail);
        if failure.kind == FailureKind::Login
            && let Some(hint) = self.backend.find_login_hint(&self.context.env)
        {
            hint.clone_into(&mut failure.hint);
        }
        failure
    }
}

/// The file that receives a provider's redacted stream.
struct Transcript {
    file: File,
    path: PathBuf,
}

impl Transcript {
    fn open(prefix: &Path, provider: Provider) -> Result<Self> {
        let path = prefix.with_added_extension(format!("{provider}.jsonl"));
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&path)
            .map_err(Error::io("create", &path))?;
        Ok(Self { file, path })
    }

    fn append_line(&mut self, line: &str) -> Result<()> {
        self.file
            .write_all(format!("{line}\n").as_bytes())
            .map_err(Error::io("write", &self.path))
    }
}

/// Returns the current time in the time zone that the provider's messages use.
fn get_local_time(context: &Context) -> ZonedDateTime {
    let name = context.env.get("TZ").and_then(|name| name.to_str());
    let zone = name.and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
    Timestamp::now().to_zoned_datetime(zone.unwrap_or_else(TimeZone::system))
}
