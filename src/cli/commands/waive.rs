//! `twogate waive`.

use twogate::Result;
use twogate::model::{FindingId, LaneName};

use crate::cli::args::parse_text;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  twogate waive auth F2 "the proxy enforces this""#)]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Name the finding, such as F2
    finding: FindingId,
    /// Give the reason; later turns and reviews receive it
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    reason: String,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        let status = lanes.waive(&args.lane, args.finding, &args.reason)?;
        Ok(Output::from_status(&status))
    })
}
