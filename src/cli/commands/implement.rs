//! `twogate impl`.

use twogate::Result;

use crate::cli::args::{CallArgs, WorktreeArgs};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate impl auth
  twogate impl auth --detach")]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    worktree: WorktreeArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let options = args.worktree.into();
    run_provider_call(
        console,
        &args.call,
        &TextInput::default(),
        options,
        |lanes, input| {
            let result = lanes.implement(input.lane, input.options)?;
            Ok(Output::from_write_result(&result))
        },
    )
}
