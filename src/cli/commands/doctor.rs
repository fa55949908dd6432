//! `twogate doctor`.

use std::time::Duration;

use twogate::setup::{self, DoctorOptions};
use twogate::{Result, config};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::render::diagnostics::render_doctor_report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate doctor
  twogate doctor --live")]
pub struct Args {
    /// Also spend one small turn on each provider, to confirm its login, model, role and sandbox
    #[arg(long)]
    live: bool,
    /// Also run the checks of twogate.toml, in the sandbox that a lane would use
    #[arg(long)]
    checks: bool,
    /// Terminate a live turn that takes longer than this [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = config::parse_timeout, requires = "live")]
    timeout: Option<Duration>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let timeout = args.timeout.unwrap_or(config::READ_TIMEOUT);
    let options = DoctorOptions {
        live_turn_timeout: args.live.then_some(timeout),
        run_checks: args.checks,
    };
    let report = setup::run_doctor(&console.create_supervised_context()?, options)?;
    console.print_result(&report, render_doctor_report)?;
    Ok(Exit::from_passed(report.is_healthy))
}
