//! `twogate queue`.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use twogate::config::{parse_duration, parse_timeout};
use twogate::lane::{BriefFile, BriefResult, JobResult, Lanes, Options, QueueOptions};
use twogate::model::{Limits, Providers};
use twogate::{Error, Result};

use crate::cli::args::WriterArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::notification::Notification;
use crate::cli::output::Output;
use crate::cli::provider_call::{build_job_command, is_job_process};
use crate::cli::render::queue::render_queue_result;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate queue briefs/*.md
  twogate queue briefs/*.md --jobs 2 --max-time 8h --wait-for-quota --detach

A brief that depends on others starts with front matter:
  ---
  after: [schema, api]
  ---")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// Read each brief from a file, whose name without the extension is the lane's
    #[arg(required = true, value_name = "BRIEF")]
    briefs: Vec<PathBuf>,
    /// Run this many lanes at once [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    /// Land on BRANCH, which is created from HEAD if it is missing [default: twogate-queue]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Terminate a provider that takes longer than this [default: 1800 to read, 7200 to write]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Run in the background; `twogate wait --all` gives the output and exit code
    #[arg(long)]
    detach: bool,
    /// Run COMMAND in each new worktree, outside the sandbox [default: `CL_SETUP`]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    #[command(flatten)]
    writer: WriterArgs,
    /// Skip planning: each brief is the plan, and you approve it
    #[arg(long)]
    no_plan: bool,
    /// Have codex, claude or both judge [default: `CL_PROVIDER`, or the one that did not write]
    #[arg(long)]
    provider: Option<Providers>,
    /// Stop a lane once its work has been rejected N times [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_rounds: Option<u32>,
    /// Start no call once the queue has run this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// Start no call once the lanes have used N tokens in total
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// At a provider's usage limit, pause its lanes until it resets and continue
    #[arg(long)]
    wait_for_quota: bool,
    /// Accepted as for `run`. Each lane of a queue has a worktree anyway
    #[arg(long = "worktree", hide = true)]
    _worktree: bool,
}

pub fn run(args: Args, console: &Console) -> Exit {
    let notification = Notification::default();
    let result = run_queue(args, console, &notification);
    notification.send(console, result)
}

fn run_queue(args: Args, console: &Console, notification: &Notification) -> Result<Exit> {
    let is_job = is_job_process();
    let files = read_brief_files(&args.briefs, is_job)?;
    let defaults = QueueOptions::default();
    let queue_options = QueueOptions {
        into: args.into,
        job_count: args.jobs.map_or(defaults.job_count, usize::from),
        limits: Limits {
            rounds: args.max_rounds,
            seconds: args.max_time.map(|duration| duration.as_secs().max(1)),
            tokens: args.max_tokens,
        },
        wait_for_quota: args.wait_for_quota,
    };
    let options = Options {
        timeout: args.timeout,
        provider: args.provider,
        writer: args.writer.writer,
        no_plan: args.no_plan,
        setup: args.setup,
        ..Options::default()
    };
    if args.detach && !is_job {
        let lanes = Lanes::open(&console.create_context()?)?;
        lanes.check_queue(&files, &options, &queue_options)?;
        return start_job(console, &lanes, &files);
    }
    let lanes = Lanes::open(&console.create_supervised_context()?)?;
    if is_job {
        Lanes::begin_queue_job();
    }
    let result = lanes.queue(&files, &options, &queue_options);
    notification.set_result(&result);
    let result = result.and_then(|result| {
        let exit = if result.briefs.iter().all(BriefResult::has_landed) {
            Exit::Success
        } else {
            Exit::ActionRequired
        };
        Output::new(&result, render_queue_result(&result)).print(console)?;
        Ok(exit)
    });
    if !is_job {
        return result;
    }
    let exit = result.unwrap_or_else(|error| console.report_error(&error));
    lanes.finish_queue_job(&JobResult {
        exit_code: exit.code(),
        display: None,
    })?;
    Ok(exit)
}

/// A job gets on standard input the files that its parent validated, because they may have changed.
fn read_brief_files(paths: &[PathBuf], is_job: bool) -> Result<Vec<BriefFile>> {
    if !is_job {
        return paths.iter().map(|path| BriefFile::read(path)).collect();
    }
    serde_json::from_reader(std::io::stdin().lock()).map_err(|error| {
        Error::state(
            format!("the detached queue could not read its briefs: {error}"),
            "run it without `--detach`",
        )
    })
}

fn start_job(console: &Console, lanes: &Lanes, files: &[BriefFile]) -> Result<Exit> {
    let input = serde_json::to_string(files)
        .map_err(|error| Error::input(error.to_string(), "run it without `--detach`"))?;
    lanes.detach_queue(build_job_command()?, &input)?;
    let next_command = "twogate wait --all";
    let value = json!({"detached": true, "next": next_command});
    console.print_result(&value, |_| {
        format!("the queue is detached\n  next: {next_command}")
    })?;
    Ok(Exit::Success)
}
