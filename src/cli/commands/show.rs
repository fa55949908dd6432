//! `twogate show`.

use twogate::Result;
use twogate::model::LaneName;

use crate::cli::args::GateArg;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate show auth plan
  twogate show auth diff --full")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Choose what to print
    subject: GateArg,
    /// Print all of it, even what was approved before, lockfiles and large deleted files
    #[arg(long)]
    full: bool,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        let material = lanes.show(&args.lane, args.subject.into(), args.full)?;
        Ok(Output::from_review_material(&material))
    })
}
