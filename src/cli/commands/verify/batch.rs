//! `twogate verify --batch`: prints one line of JSON for each request.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::json;
use twogate::model::Providers;
use twogate::router::batch::{self, BatchOptions};
use twogate::{Context, Error, Progress, Result};

use crate::cli::console::{Console, WriteStatus, serialize_error};
use crate::cli::exit::Exit;
use crate::cli::input::{format_input_name, is_stdin};

/// Runs the requests in `path`, and returns the highest exit code of any of them.
pub fn run_batch(
    path: &Path,
    job_count: u8,
    provider: Option<Providers>,
    timeout: Duration,
    console: &Console,
) -> Result<Exit> {
    let input: Box<dyn Read + Send> = if is_stdin(path) {
        Box::new(std::io::stdin())
    } else {
        Box::new(open_file(path)?)
    };
    // A pipe can be read only once, so only the requests of a regular file are counted in advance.
    let total = if !is_stdin(path) && path.is_file() {
        Some(batch::count_requests(open_file(path)?))
    } else {
        None
    };
    let options = BatchOptions {
        name: format_input_name(path),
        total,
        jobs: job_count.into(),
        provider,
        timeout,
    };
    let context = filter_progress(console.create_supervised_context()?);

    let mut response_count = 0;
    let mut failure_count = 0;
    let mut first_error = None;
    let mut exit = Exit::Success;
    batch::run_requests(&context, &options, input, |response| {
        let mut line = json!({"line": response.line, "label": response.label});
        response_count += 1;
        match response.result {
            Ok(result) => line["result"] = result,
            Err(error) => {
                line["error"] = serialize_error(&error);
                failure_count += 1;
                exit = exit.max(Exit::from(&error));
                first_error.get_or_insert(error);
            }
        }
        Ok(match console.print_json(&line)? {
            WriteStatus::Complete => ControlFlow::Continue(()),
            WriteStatus::BrokenPipe => ControlFlow::Break(()),
        })
    })?;
    if response_count == 0 {
        return Err(Error::input(
            format!("{} holds no request", options.name),
            batch::FORMAT_HINT,
        ));
    }
    // Printing nothing clears the spinner.
    console.print_text("")?;
    let error_note = first_error.map_or_default(|error| format!("; the first: {error}"));
    console.print_note(&format!(
        "{response_count} done, {failure_count} failed{error_note}"
    ));
    Ok(exit)
}

fn open_file(path: &Path) -> Result<File> {
    let result = if path.is_dir() {
        Err(ErrorKind::IsADirectory.into())
    } else {
        File::open(path)
    };
    result.map_err(|error| {
        Error::input(
            format!("could not read {}: {error}", path.display()),
            "check the path, or pass `-`",
        )
    })
}

/// Reports each distinct message once, because every request would repeat the model's name. The
/// running count, which is a phase, is reported only to a terminal.
fn filter_progress(console_context: Context) -> Context {
    let is_terminal = std::io::stderr().is_terminal();
    let reported = Mutex::new(Vec::new());
    console_context
        .clone()
        .on_progress(move |progress| match progress {
            Progress::Phase(_) if is_terminal => console_context.report(progress),
            Progress::Phase(_) | Progress::Action(..) => {}
            _ => {
                let mut reported = reported.lock().unwrap_or_else(PoisonError::into_inner);
                if !reported.contains(&progress) {
                    reported.push(progress.clone());
                    console_context.report(progress);
                }
            }
        })
}
