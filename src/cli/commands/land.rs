//! `twogate land`.

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use twogate::config::parse_timeout;
use twogate::lane::{LandOptions, LandResult, Lanes, Options, Status};
use twogate::model::{LaneName, Providers, format_path_list};
use twogate::{Result, quote_for_shell};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::findings::render_open_findings;
use crate::cli::render::status::render_status_line;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate land auth
  twogate land auth search --resolve
  twogate land auth --into release")]
pub struct Args {
    /// Name the lanes, in the order of landing
    #[arg(value_name = "LANE", required = true)]
    lanes: Vec<LaneName>,
    /// Land on this local branch [default: the one that each lane was made from]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Have the writer resolve conflicts, before the review
    #[arg(long)]
    resolve: bool,
    /// Have codex, claude or both review an overlap [default: `CL_PROVIDER`, or the one that did
    /// not write]
    #[arg(long)]
    provider: Option<Providers>,
    /// Terminate a provider that takes longer than this [default: 1800 to read, 7200 to write]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<Duration>,
}

/// The result for one lane, which is one line of JSON.
#[derive(Serialize)]
struct Landing {
    #[serde(flatten)]
    result: LandResult,
    status: Status,
}

/// Prints each result as it is known, so that an error in a later lane hides none.
pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_supervised_context()?)?;
    for name in &args.lanes {
        lanes.load_record(name)?;
    }
    let options = Options {
        provider: args.provider,
        timeout: args.timeout,
        ..Options::default()
    };
    let land_options = LandOptions {
        into: args.into.clone(),
        resolve: args.resolve,
    };
    let mut exit = Exit::Success;
    for name in args.lanes.iter().unique() {
        let _cancel_watcher = lanes.watch_cancellation(name)?;
        let landing = Landing {
            result: lanes.land(name, &options, &land_options)?,
            status: lanes.get_status(name)?,
        };
        if !matches!(landing.result, LandResult::Landed { .. }) {
            exit = Exit::ActionRequired;
        }
        Output::new(&landing, render_landing(&landing, args.into.as_deref())).print(console)?;
    }
    Ok(exit)
}

fn render_landing(Landing { result, status }: &Landing, into: Option<&str>) -> String {
    let name = &status.name;
    match result {
        LandResult::Landed { commit } => format!("{name} landed as {commit:.12}.\n"),
        LandResult::NeedsReview => format!(
            "{name} did not land: it needs an approval.\n{}{}",
            render_status_line(status),
            render_open_findings(&status.findings)
        ),
        LandResult::Conflict { paths } => {
            let into = into.map_or_default(|branch| format!(" --into {}", quote_for_shell(branch)));
            format!(
                "{name} did not land: it conflicts in {}.\n  next: twogate land {name} --resolve{into}\n",
                format_path_list(paths)
            )
        }
    }
}
