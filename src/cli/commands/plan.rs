//! `twogate plan`.

use twogate::Result;
use twogate::lane::Options;

use crate::cli::args::{BriefArgs, CallArgs, WorktreeArgs, WriterArgs};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate plan auth brief.md
  twogate plan auth -m "Rate-limit the login route" --worktree"#)]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    brief: BriefArgs,
    #[command(flatten)]
    worktree: WorktreeArgs,
    #[command(flatten)]
    writer: WriterArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let text_input = TextInput::from_brief_args(args.brief);
    let options = Options {
        writer: args.writer.writer,
        ..args.worktree.into()
    };
    run_provider_call(console, &args.call, &text_input, options, |lanes, input| {
        let material = lanes.plan(input.lane, input.brief, input.options)?;
        Ok(Output::from_review_material(&material))
    })
}
