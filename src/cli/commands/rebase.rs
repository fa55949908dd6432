//! `twogate rebase`.

use std::time::Duration;

use twogate::Result;
use twogate::config::parse_timeout;
use twogate::lane::{Options, RebaseResult};
use twogate::model::{LaneName, format_path_list};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::findings::render_open_findings;
use crate::cli::render::layout::indent_untrusted;
use crate::cli::render::status::render_status_line;
use crate::cli::runner::run_supervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate rebase auth
  twogate rebase auth --onto origin/main
  twogate rebase auth --resolve")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Name the new base [default: what HEAD has pulled, or the branch that the lane is for]
    #[arg(long, value_name = "REF")]
    onto: Option<String>,
    /// Have the writer resolve conflicts, in the sandbox; the resolution needs a review
    #[arg(long)]
    resolve: bool,
    /// Terminate a writer that takes longer than this [default: 7200]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout, requires = "resolve")]
    timeout: Option<Duration>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    run_supervised(console, &args.lane, |lanes| {
        let onto = args.onto.as_deref();
        let result = if args.resolve {
            let options = Options {
                timeout: args.timeout,
                ..Options::default()
            };
            lanes.resolve(&args.lane, onto, &options)?
        } else {
            lanes.rebase(&args.lane, onto)?
        };
        Ok(Output::new(&result, render_rebase_result(&result)))
    })
}

fn render_rebase_result(result: &RebaseResult) -> String {
    let status = &result.status;
    let base_note = match &status.base {
        Some(base) if result.has_moved => format!("The base is now {base:.12}."),
        _ => "There is no newer base; `--onto HEAD` makes your own commits the base.".to_owned(),
    };
    let approval_note = if result.has_moved && status.approval_transferred {
        " The change is identical, so its approval transferred.".to_owned()
    } else if result.overlapping_paths.is_empty() {
        String::new()
    } else {
        let paths = format_path_list(&result.overlapping_paths);
        format!(" Both sides changed {paths}, so it needs a review.")
    };
    let status_line = render_status_line(status);
    let findings = render_open_findings(&status.findings);
    let response = result
        .resolution
        .as_ref()
        .map_or_default(|turn| indent_untrusted("  ", &turn.response));
    format!("{base_note}{approval_note}\n{response}{status_line}{findings}")
}
