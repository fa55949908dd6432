//! `twogate approve`.

use twogate::Result;
use twogate::model::LaneName;

use crate::cli::args::{GateArg, parse_text};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::runner::run_supervised;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate approve auth plan
  twogate approve auth review "ran it by hand""#)]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Choose the gate
    gate: GateArg,
    /// Say what you checked
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    note: Option<String>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_supervised(console, &args.lane, |lanes| {
        let note = args.note.as_deref().unwrap_or_default();
        let status = lanes.approve(&args.lane, args.gate.into(), note)?;
        Ok(Output::from_status(&status))
    })
}
