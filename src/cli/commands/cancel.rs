//! `twogate cancel`.

use twogate::Result;
use twogate::model::LaneName;

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::status::render_status_list;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate cancel auth
  twogate cancel --all")]
pub struct Args {
    /// Name the lane
    #[arg(required_unless_present = "all")]
    lane: Option<LaneName>,
    /// Stop every queue, and the command of each open lane
    #[arg(long, conflicts_with = "lane")]
    all: bool,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        if let Some(lane) = &args.lane {
            return Ok(Output::from_status(&lanes.cancel(lane)?));
        }
        let list = lanes.cancel_all()?;
        Ok(Output::new(&list, render_status_list(&list)))
    })
}
