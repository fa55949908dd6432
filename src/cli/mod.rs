//! The command-line interface.
//!
//! - A command is a file in [`commands`], with its arguments, its `run` function and the rendering
//!   that only it uses. [`commands::Command`] lists and dispatches all of them.
//! - [`render`] has the terminal text that several commands share. `--json` output is the
//!   `Serialize` form of the library's result. Document formats are in `twogate::report`, and
//!   `commands/report.rs` selects one.
//! - [`runner`] and [`provider_call`] open the lanes, run an operation and print its
//!   [`output::Output`].

mod args;
mod commands;
mod console;
mod exit;
mod input;
mod notification;
mod output;
mod progress;
mod provider_call;
mod render;
mod runner;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use signal_hook::consts::SIGXFSZ;

use commands::Command;
use console::Console;

/// Hand work to coding agents, and trust what comes back
#[derive(Parser)]
#[command(name = "twogate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // By default a write past the file size limit kills the process. With a handler installed, the
    // write returns an error, as on a full disk.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    let console = Console::new(cli.json);
    if needs_early_output_registration(&cli.command) {
        console.register_output_files();
    }
    let exit = commands::run_command(cli.command, &console)
        .unwrap_or_else(|error| console.report_error(&error));
    ExitCode::from(exit.code())
}

/// Whether the files that receive the output of `command` must be registered before it starts.
fn needs_early_output_registration(command: &Command) -> bool {
    !matches!(
        command,
        // These print a file that a project may commit, or a protocol's messages.
        Command::Completions(_)
            | Command::Man(_)
            | Command::ShellInit(_)
            | Command::Guard(_)
            | Command::Mcp(_)
            // This registers them concurrently.
            | Command::Status(_)
    )
}
