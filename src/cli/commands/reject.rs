//! `twogate reject`.

use twogate::Result;
use twogate::model::LaneName;

use crate::cli::args::{GateArg, parse_text};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  twogate reject auth review "the limit must be per account""#)]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Choose the gate
    gate: GateArg,
    /// Say what must change
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    note: String,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        let status = lanes.reject(&args.lane, args.gate.into(), &args.note)?;
        Ok(Output::from_status(&status))
    })
}
