//! `twogate wave`.

use twogate::Result;
use twogate::lane::{Options, WaveResult};

use crate::cli::args::{BriefArgs, CallArgs, WorktreeArgs, WriterArgs};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate wave auth brief.md
  twogate wave auth")]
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
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let text_input = TextInput::from_brief_args(args.brief);
    let options = Options {
        writer: args.writer.writer,
        no_plan: args.no_plan,
        ..args.worktree.into()
    };
    run_provider_call(console, &args.call, &text_input, options, |lanes, input| {
        Ok(match lanes.wave(input.lane, input.brief, input.options)? {
            WaveResult::AwaitingVerdict(material) => {
                Output::from_review_material(&material).with_exit(Exit::ActionRequired)
            }
            WaveResult::AwaitingUser(status) => {
                Output::from_status(&status).with_exit(Exit::ActionRequired)
            }
            WaveResult::Done(result) => Output::from_run_result(&result),
        })
    })
}
