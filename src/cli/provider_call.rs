//! Runs a lane operation that calls a provider, in this process or as a detached job.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use serde_json::json;
use twogate::lane::{Brief, JobResult, Lanes, Options};
use twogate::model::LaneName;
use twogate::{Error, Result};

use super::args::{BriefArgs, CallArgs, TextArgs};
use super::console::Console;
use super::exit::Exit;
use super::input::{STDIN_PATH, is_stdin, read_input, read_stdin};
use super::output::Output;

/// A detached job is this program, started with the same arguments and this `argv[0]`.
const JOB_PROGRAM_NAME: &str = "twogate-job";

/// The source of a command's text. The default has no text.
#[derive(Default)]
pub struct TextInput {
    text: Option<String>,
    file: Option<PathBuf>,
    /// A brief can open a lane. Any other text needs an existing one.
    is_brief: bool,
}

impl TextInput {
    pub fn from_brief_args(args: BriefArgs) -> Self {
        Self {
            text: args.message,
            file: args.brief,
            is_brief: true,
        }
    }

    pub fn from_text_args(positional_text: Option<String>, args: TextArgs) -> Self {
        if positional_text.as_deref() == Some(STDIN_PATH) {
            return Self {
                file: Some(STDIN_PATH.into()),
                ..Self::default()
            };
        }
        Self {
            text: positional_text.or(args.message),
            file: args.file,
            is_brief: false,
        }
    }

    /// A job gets on standard input the text that its parent read, because `file` may be a pipe or
    /// may have changed.
    fn read_text(&self, is_job: bool) -> Result<Option<Brief>> {
        let Some(file) = &self.file else {
            return Ok(self.text.as_deref().map(Brief::from));
        };
        let result = if is_job {
            read_stdin()
        } else {
            read_input(file)
        };
        let text = result.map_err(|error| match error {
            Error::Input { cause, hint } if !is_stdin(file) && !file.exists() => {
                Error::input(cause, format!("{hint}; `-m TEXT` gives the text itself"))
            }
            error => error,
        })?;
        let file = if is_stdin(file) {
            None
        } else {
            Some(file.clone())
        };
        Ok(Some(Brief { text, file }))
    }
}

/// The arguments of a lane operation.
pub struct CommandInput<'a> {
    pub lane: &'a LaneName,
    pub brief: Option<&'a Brief>,
    pub options: &'a Options,
}

impl CommandInput<'_> {
    pub fn text(&self) -> Option<&str> {
        self.brief.map(|brief| brief.text.as_str())
    }
}

/// Runs `operation` and prints its output. Under `--detach`, starts a job that does so instead.
pub fn run_provider_call(
    console: &Console,
    call_args: &CallArgs,
    text_input: &TextInput,
    options: Options,
    operation: impl FnOnce(&Lanes, CommandInput) -> Result<Output>,
) -> Result<Exit> {
    let lane = &call_args.lane;
    let is_job = is_job_process();
    let brief = text_input.read_text(is_job)?;
    if call_args.detach && !is_job {
        let lanes = Lanes::open(&console.create_context()?)?;
        let can_open_lane = text_input.is_brief && brief.is_some();
        if !can_open_lane {
            // Reports an unknown lane now, and not through `twogate wait`.
            lanes.load_record(lane)?;
        }
        let text = brief.as_ref().map_or("", |brief| &brief.text);
        return start_job(console, &lanes, lane, text);
    }

    let options = Options {
        timeout: call_args.timeout,
        ..options
    };
    let input = CommandInput {
        lane,
        brief: brief.as_ref(),
        options: &options,
    };
    let run_operation = |lanes: &Lanes| {
        let _cancel_watcher = lanes.watch_cancellation(lane)?;
        // The library excludes a brief's file from the change itself.
        if !text_input.is_brief
            && let Some(file) = input.brief.and_then(|brief| brief.file.as_ref())
        {
            lanes.exclude_path(file)?;
        }
        operation(lanes, input)
    };
    let lanes = Lanes::open(&console.create_supervised_context()?)?;
    if is_job {
        let lanes = lanes.into_job();
        finish_job(console, &lanes, lane, run_operation(&lanes))
    } else {
        run_operation(&lanes)?.print_and_record(&lanes, console)
    }
}

pub fn is_job_process() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|name| name == JOB_PROGRAM_NAME)
}

/// Builds the command that repeats this one as a detached job.
pub fn build_job_command() -> Result<std::process::Command> {
    let program = std::env::current_exe().map_err(|error| {
        Error::state(
            format!("could not locate the twogate executable: {error}"),
            "run it without `--detach`",
        )
    })?;
    #[expect(
        clippy::disallowed_methods,
        reason = "the program is the running executable"
    )]
    let mut command = std::process::Command::new(program);
    command
        .arg0(JOB_PROGRAM_NAME)
        .args(std::env::args_os().skip(1));
    Ok(command)
}

fn start_job(console: &Console, lanes: &Lanes, lane: &LaneName, stdin_text: &str) -> Result<Exit> {
    lanes.detach(lane, build_job_command()?, stdin_text)?;
    let next_command = format!("twogate wait {lane}");
    let value = json!({"name": lane, "detached": true, "next": next_command});
    console.print_result(&value, |_| {
        format!("{lane}  detached\n  next: {next_command}")
    })?;
    Ok(Exit::Success)
}

/// Prints a job's `result` and stores its exit code. The job's stdout is a file, so the subject
/// counts as shown only when `twogate wait` has printed that file.
fn finish_job(
    console: &Console,
    lanes: &Lanes,
    lane: &LaneName,
    result: Result<Output>,
) -> Result<Exit> {
    let result = result.and_then(|output| {
        output.print(console)?;
        Ok(output)
    });
    let exit = match &result {
        Ok(output) => output.exit,
        Err(error) => console.report_error(error),
    };
    let display = result.ok().and_then(|output| output.display);
    lanes.finish_job(
        lane,
        &JobResult {
            exit_code: exit.code(),
            display,
        },
    )?;
    Ok(exit)
}
