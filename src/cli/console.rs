//! The process's output streams, environment and signals. Stdout contains only the result.

use std::io::{ErrorKind, Write};
use std::sync::{Arc, OnceLock};

use anstyle::AnsiColor;
use serde::Serialize;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use twogate::lane::OutputFiles;
use twogate::model::Signal;
use twogate::{Context, Error, Result, text};

use super::exit::Exit;
use super::progress::ProgressRenderer;

const HOST_SANDBOX_HINT: &str = "this command ran in Claude Code's sandbox, where no other sandbox \
    can start; add \"twogate *\" to sandbox.excludedCommands in its settings";

/// Whether all of a result was written. A gate's subject counts as shown only if it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteStatus {
    Complete,
    BrokenPipe,
}

pub struct Console {
    pub json: bool,
    progress: Arc<ProgressRenderer>,
    output_files: OnceLock<Option<OutputFiles>>,
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            progress: Arc::default(),
            output_files: OnceLock::new(),
        }
    }

    /// Excludes the files that receive this process's output from every change, and returns whether
    /// there is one. The first call waits until the shell has started the rest of the pipeline.
    pub fn register_output_files(&self) -> bool {
        let register = || Some(OutputFiles::from_streams(&self.create_context().ok()?));
        let files = self.output_files.get_or_init(register);
        files.as_ref().is_some_and(|files| !files.is_empty())
    }

    /// Creates the context for a command that needs no cleanup when a signal terminates it.
    pub fn create_context(&self) -> Result<Context> {
        let cwd = std::env::current_dir().map_err(|error| {
            Error::input(
                format!("the current directory cannot be used: {error}"),
                "`cd` to the repository",
            )
        })?;
        let renderer = Arc::clone(&self.progress);
        let context = Context::new(cwd, std::env::vars_os().collect());
        let context = twogate::config::load_user_settings(context);
        Ok(context.on_progress(move |progress| renderer.render_progress(progress)))
    }

    /// Creates the context for a command that must terminate its child processes on a signal.
    ///
    /// Read standard input first: once the handlers are installed, Ctrl-C does not interrupt a read.
    pub fn create_supervised_context(&self) -> Result<Context> {
        let context = self.create_context()?;
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).map_err(|error| {
            Error::state(
                format!("could not install signal handlers: {error}"),
                "try again",
            )
        })?;
        let cancellation = context.cancellation.clone();
        std::thread::spawn(move || {
            for signal_number in &mut signals {
                cancellation.request(match signal_number {
                    SIGINT => Signal::Interrupt,
                    _ => Signal::Terminate,
                });
            }
        });
        Ok(context)
    }

    /// Prints `value` as JSON under `--json`, and otherwise the text that `render` returns.
    pub fn print_result<T: Serialize>(
        &self,
        value: &T,
        render: impl FnOnce(&T) -> String,
    ) -> Result<WriteStatus> {
        if self.json {
            self.print_json(value)
        } else {
            self.print_text(&render(value))
        }
    }

    /// Prints `value` as one line of JSON.
    pub fn print_json(&self, value: &impl Serialize) -> Result<WriteStatus> {
        let line = serde_json::to_string(value).map_err(|error| build_stdout_error(&error))?;
        self.print_text(&line)
    }

    /// Prints `text` with a final newline. Styles are removed unless stdout accepts color, and a
    /// closed pipe is not an error.
    pub fn print_text(&self, text: &str) -> Result<WriteStatus> {
        self.progress.clear_spinner();
        let newline = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        let mut stdout = anstream::stdout().lock();
        match write!(stdout, "{text}{newline}").and_then(|()| stdout.flush()) {
            Ok(()) => Ok(WriteStatus::Complete),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(WriteStatus::BrokenPipe),
            Err(error) => Err(build_stdout_error(&error)),
        }
    }

    /// Prints to stderr a line that is not part of the result.
    pub fn print_note(&self, line: &str) {
        self.progress.write_line(line);
    }

    /// Prints `error` and its hint to stderr.
    pub fn print_error(&self, error: &Error) {
        self.progress.clear_spinner();
        self.progress
            .write_labelled_line(AnsiColor::Red, "error", &error.to_string());
        if let Some(hint) = error.hint() {
            self.progress
                .write_labelled_line(AnsiColor::Cyan, "hint", &hint);
        }
    }

    /// Prints `error` as the command's result, and returns its exit code.
    pub fn report_error(&self, error: &Error) -> Exit {
        self.print_error(error);
        let is_environment_error = matches!(error, Error::Provider(_) | Error::State { .. });
        // Claude Code sets this variable in its Bash sandbox.
        if is_environment_error && std::env::var_os("SANDBOX_RUNTIME").is_some() {
            self.progress
                .write_labelled_line(AnsiColor::Cyan, "hint", HOST_SANDBOX_HINT);
        }
        if self.json {
            // A write failure is ignored: the cause is already on stderr, and the exit code must
            // remain that of `error`.
            let _ = self.print_json(&json!({"error": serialize_error(error)}));
        }
        Exit::from(error)
    }
}

/// Returns the `--json` form of `error`.
pub fn serialize_error(error: &Error) -> Value {
    let failures = match error {
        Error::Provider(failures) => failures.as_slice(),
        _ => &[],
    };
    json!({
        "exit": Exit::from(error).code(),
        "cause": text::strip_control_codes(&error.to_string()),
        "hint": error.hint(),
        "failures": failures,
    })
}

fn build_stdout_error(error: &dyn std::error::Error) -> Error {
    Error::state(
        format!("could not write to standard output: {error}"),
        "check where the output is sent",
    )
}
