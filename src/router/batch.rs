//! Runs many requests with bounded concurrency, and returns their results in input order.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::verify::{Request, verify};
use crate::model::{Providers, Signal};
use crate::{CancellationToken, Context, Error, Progress, Result, config, text};

/// The number of results that may be queued behind a slow request. It bounds memory use.
const MAX_QUEUED_RESULTS: usize = 256;
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The hint for input that is not in the batch format.
pub const FORMAT_HINT: &str =
    "write one {\"prompt\", \"schema\"} object a line; `jq -c '.[]'` does that to an array";

/// The options of a batch.
#[derive(Debug, Clone)]
pub struct BatchOptions {
    /// Identifies the input in errors.
    pub name: String,
    /// The number of requests in the input, if known. It is used only in progress output.
    pub total: Option<usize>,
    /// The number of concurrent requests. Zero is treated as one.
    pub jobs: usize,
    /// Overrides each request's provider.
    pub provider: Option<Providers>,
    /// The timeout of each provider call.
    pub timeout: Duration,
}

/// The result of one request.
#[derive(Debug)]
pub struct BatchResult {
    /// The request's line number in the input, starting at 1.
    pub line: usize,
    /// The request's label.
    pub label: Option<String>,
    /// The result of [`verify()`], or the error from parsing the line.
    pub result: Result<Value>,
}

struct InputLine {
    number: usize,
    text: Result<String>,
}

struct WorkItem {
    line: InputLine,
    answer_sender: SyncSender<BatchResult>,
}

#[derive(Default)]
struct BatchProgress {
    completed_count: usize,
    failed_count: usize,
}

impl BatchProgress {
    fn report_counts(&self, context: &Context, batch: &BatchOptions) {
        let total_suffix = batch.total.map_or_default(|total| format!(" of {total}"));
        context.report(Progress::Phase(format!(
            "{}{total_suffix} done, {} failed",
            self.completed_count, self.failed_count
        )));
    }
}

/// Returns the number of requests in `input`.
pub fn count_requests(input: impl Read) -> usize {
    read_lines(input, String::new()).count()
}

/// Runs each line of `input` as a [`Request`], and passes the results to `on_answer` until it
/// returns `Break`. A failed request does not stop the others.
pub fn run_requests(
    context: &Context,
    batch: &BatchOptions,
    input: impl Read + Send + 'static,
    mut on_answer: impl FnMut(BatchResult) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (work_sender, work_receiver) = mpsc::sync_channel(0);
    // Contains each request's answer receiver, in input order.
    let (pending_sender, pending_receiver) = mpsc::sync_channel(MAX_QUEUED_RESULTS + batch.jobs);
    let lines = read_lines(input, batch.name.clone());
    // Not joined, because a read of standard input may never return. It exits when a channel
    // closes.
    thread::spawn(move || {
        for line in lines {
            let (answer_sender, answer_receiver) = mpsc::sync_channel(1);
            let item = WorkItem {
                line,
                answer_sender,
            };
            if pending_sender.send(answer_receiver).is_err() || work_sender.send(item).is_err() {
                break;
            }
        }
    });
    let mut worker_context = context.clone();
    worker_context.cancellation = CancellationToken::default();
    let work_receiver = Mutex::new(work_receiver);
    let receive_work =
        || receive_message(&lock_mutex(&work_receiver), &worker_context.cancellation);
    let shared_progress = Mutex::new(BatchProgress::default());
    let run_worker = || {
        while let Ok(Some(item)) = receive_work() {
            let answer = run_line(&worker_context, batch, item.line);
            let mut progress = lock_mutex(&shared_progress);
            progress.completed_count += 1;
            progress.failed_count += usize::from(answer.result.is_err());
            progress.report_counts(context, batch);
            // The channel has capacity for the answer. Its receiver is gone if the batch has
            // stopped.
            let _ = item.answer_sender.send(answer);
        }
    };
    let mut deliver_answers = || {
        loop {
            lock_mutex(&shared_progress).report_counts(context, batch);
            let Some(answer_receiver) = receive_message(&pending_receiver, &context.cancellation)?
            else {
                return Ok(());
            };
            let answer = receive_message(&answer_receiver, &context.cancellation)?
                .expect("a worker sends an answer for each item that it receives");
            if on_answer(answer)?.is_break() {
                return Ok(());
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..batch.jobs.max(1) {
            scope.spawn(run_worker);
        }
        let result = deliver_answers();
        worker_context.cancellation.request(Signal::Terminate);
        result
    })
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the next message, or `None` if the channel is closed.
fn receive_message<T>(
    receiver: &Receiver<T>,
    cancellation: &CancellationToken,
) -> Result<Option<T>> {
    loop {
        cancellation.check()?;
        match receiver.recv_timeout(CANCELLATION_POLL_INTERVAL) {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

fn run_line(context: &Context, batch: &BatchOptions, line: InputLine) -> BatchResult {
    let mut label = None;
    let result = line.text.and_then(|text| {
        let mut request: Request = config::parse_json_line(text.trim(), &batch.name, line.number)
            .map_err(|error| Error::input(error.to_string(), FORMAT_HINT))?;
        label = request.label.take();
        request.provider = batch.provider.or(request.provider);
        verify(context, &request, batch.timeout)
    });
    BatchResult {
        line: line.number,
        label,
        result,
    }
}

/// Returns the non-blank lines of `input`. The size limit applies to each line, not to the input.
fn read_lines(input: impl Read, name: String) -> impl Iterator<Item = InputLine> {
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    // `None` after an error that ends the input.
    let mut remaining_input = Some(BufReader::new(decoder));
    let read_line = move |number: usize| {
        let mut bytes = Vec::new();
        let mut reader = remaining_input.take()?;
        let mut limited_reader = (&mut reader).take(text::MAX_INPUT_BYTES + 1);
        let text = match limited_reader.read_until(b'\n', &mut bytes) {
            Ok(0) => return None,
            // A line that exceeds the limit may be endless, so the next line is not searched for.
            Ok(length) if length as u64 > text::MAX_INPUT_BYTES => Err(Error::input(
                format!(
                    "{name}, line {number} is larger than {} MiB, and no later line was read",
                    text::MAX_INPUT_BYTES >> 20
                ),
                "shorten it: a provider can open files in the repository by name",
            )),
            Ok(_) => {
                remaining_input = Some(reader);
                text::decode_from_line(&bytes, &name, number)
            }
            Err(error) => Err(Error::input(
                format!("could not read {name}: {error}"),
                "check the path",
            )),
        };
        Some(InputLine { number, text })
    };
    (1..)
        .map_while(read_line)
        .filter(|line| !line.text.as_ref().is_ok_and(|text| text.trim().is_empty()))
}
