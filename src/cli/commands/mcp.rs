//! `twogate mcp`.

use twogate::{Result, mcp};

use crate::cli::args::ReadTimeoutArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Example:
  claude mcp add twogate -- twogate mcp")]
pub struct Args {
    #[command(flatten)]
    timeout: ReadTimeoutArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    mcp::serve(
        &console.create_supervised_context()?,
        args.timeout.duration(),
    )?;
    Ok(Exit::Success)
}
