//! Runs a lane operation that calls no provider, and prints its output.

use twogate::Result;
use twogate::lane::Lanes;
use twogate::model::LaneName;

use super::console::Console;
use super::exit::Exit;
use super::output::Output;

/// Runs an `operation` that needs no cleanup when a signal terminates it.
pub fn run_unsupervised(
    console: &Console,
    operation: impl FnOnce(&Lanes) -> Result<Output>,
) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_context()?)?;
    operation(&lanes)?.print_and_record(&lanes, console)
}

/// Runs an `operation` that may start checks or hooks, which a signal or `twogate cancel` must
/// terminate too.
pub fn run_supervised(
    console: &Console,
    lane: &LaneName,
    operation: impl FnOnce(&Lanes) -> Result<Output>,
) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_supervised_context()?)?;
    let _cancel_watcher = lanes.watch_cancellation(lane)?;
    operation(&lanes)?.print_and_record(&lanes, console)
}
