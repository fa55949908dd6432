//! `twogate abandon`.

use serde_json::json;
use twogate::Result;
use twogate::model::LaneName;

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Example:
  twogate abandon auth")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let lane = &args.lane;
    run_unsupervised(console, |lanes| {
        if let Some(status) = lanes.abandon(lane)? {
            return Ok(Output::from_status(&status));
        }
        // A lane whose journal is unreadable has no status.
        let value = json!({"name": lane, "state": "abandoned"});
        Ok(Output::new(&value, format!("{lane}  abandoned")))
    })
}
