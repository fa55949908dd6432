//! `twogate recover`.

use twogate::Result;
use twogate::model::LaneName;

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::status::render_status_list;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Example:
  twogate recover auth")]
pub struct Args {
    /// Name one lane [default: every open lane]
    lane: Option<LaneName>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        let list = lanes.recover(args.lane.as_ref())?;
        Ok(Output::new(&list, render_status_list(&list)))
    })
}
