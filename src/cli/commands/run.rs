//! `twogate run`.

use std::time::Duration;

use twogate::config::parse_duration;
use twogate::lane::{Options, RunOptions};
use twogate::model::{Limits, Providers};

use crate::cli::args::{BriefArgs, CallArgs, WorktreeArgs, WriterArgs};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::notification::Notification;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate run auth brief.md --worktree
  twogate run auth --max-rounds 8 --wait-for-quota --detach")]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    brief: BriefArgs,
    #[command(flatten)]
    worktree: WorktreeArgs,
    #[command(flatten)]
    writer: WriterArgs,
    /// Skip planning: the brief is the plan, and you approve it
    #[arg(long)]
    no_plan: bool,
    /// Have codex, claude or both judge [default: `CL_PROVIDER`, or the one that did not write]
    #[arg(long)]
    provider: Option<Providers>,
    /// Stop once the work has been rejected N times [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_rounds: Option<u32>,
    /// Stop once the lane has spent this long in calls, checks and waits
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// Stop once the lane has used N tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// At a provider's usage limit, sleep until it resets and continue
    #[arg(long)]
    wait_for_quota: bool,
    /// Start in a worktree with uncommitted edits, which become part of the change
    #[arg(long)]
    allow_dirty: bool,
}

pub fn run(args: Args, console: &Console) -> Exit {
    let run_options = RunOptions {
        limits: Limits {
            rounds: args.max_rounds,
            seconds: args.max_time.map(|duration| duration.as_secs().max(1)),
            tokens: args.max_tokens,
        },
        wait_for_quota: args.wait_for_quota,
        allow_dirty: args.allow_dirty,
    };
    let text_input = TextInput::from_brief_args(args.brief);
    let options = Options {
        provider: args.provider,
        writer: args.writer.writer,
        no_plan: args.no_plan,
        ..args.worktree.into()
    };
    let notification = Notification::default();
    let result = run_provider_call(console, &args.call, &text_input, options, |lanes, input| {
        let result = lanes.run(input.lane, input.brief, input.options, &run_options);
        notification.set_result(&result);
        Ok(Output::from_run_result(&result?))
    });
    notification.send(console, result)
}
