//! `twogate status`.

use twogate::lane::{Lanes, Status, StatusList};
use twogate::model::{LaneName, Reviewer};
use twogate::report::format_reviewers;
use twogate::{Result, text};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::findings::render_open_findings;
use crate::cli::render::layout::indent_untrusted;
use crate::cli::render::status::{
    render_remarks, render_status_line, render_status_list, render_usage_table,
};
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate status
  twogate status auth --json")]
pub struct Args {
    /// Name one lane, to see its findings and usage too
    lane: Option<LaneName>,
    /// Include closed lanes
    #[arg(long, conflicts_with = "lane")]
    all: bool,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    std::thread::scope(|scope| {
        scope.spawn(|| console.register_output_files());
        print_statuses(args, console)
    })
}

fn read_statuses(args: &Args, lanes: &Lanes) -> Result<StatusList> {
    match &args.lane {
        Some(lane) => Ok(StatusList {
            lanes: vec![lanes.get_status(lane)?],
            closed_count: 0,
            broken_lanes: Vec::new(),
        }),
        None => lanes.list_statuses(args.all),
    }
}

fn print_statuses(args: &Args, console: &Console) -> Result<Exit> {
    run_unsupervised(console, |lanes| {
        let mut list = read_statuses(args, lanes)?;
        // The first result may count an output file as part of a change.
        if console.register_output_files() {
            list = read_statuses(args, lanes)?;
        }
        let text = match args.lane {
            Some(_) => render_status_details(&list.lanes[0]),
            None => render_status_list(&list),
        };
        let is_pending = list.lanes.iter().any(|status| status.is_pending);
        for broken in &list.broken_lanes {
            console.print_error(&broken.to_error());
        }
        let exit = if !list.broken_lanes.is_empty() {
            Exit::StateFailed
        } else if is_pending {
            Exit::ActionRequired
        } else {
            Exit::Success
        };
        Ok(Output::new(&list, text).with_exit(exit))
    })
}

fn render_status_details(status: &Status) -> String {
    let mut lines = Vec::new();
    if let Some(stop) = &status.stop {
        lines.push(format!(
            "stopped: {}",
            text::collapse_whitespace(&stop.cause)
        ));
        lines.extend(stop.hint.iter().map(|hint| format!("to go on: {hint}")));
    }
    if let Some(actor) = status.waiting_on {
        lines.push(format!("waits on: {actor}"));
    }
    let branch = status
        .branch
        .as_ref()
        .map_or_default(|branch| format!(", on {branch}"));
    lines.push(format!("worktree: {}{branch}", status.worktree.display()));
    if let Some(base) = &status.base {
        lines.push(format!("base: {base:.12}"));
    }
    lines.push(format!("plan file: {}", status.plan_path.display()));
    let plan_approval = format_approval(status.plan_approved_by.as_deref());
    lines.push(format!("plan: {plan_approval}"));
    let diff_approval = format_approval(status.diff_approved_by.as_deref());
    let transfer_note = if status.approval_transferred {
        ", carried from an earlier base"
    } else {
        ""
    };
    lines.push(format!("diff: {diff_approval}{transfer_note}"));
    if status.round_count > 0 {
        lines.push(format!("rounds: {}", status.round_count));
    }
    render_status_line(status)
        + &indent_untrusted("  ", &lines.join("\n"))
        + &render_open_findings(&status.findings)
        + &render_remarks(status)
        + &render_usage_table(&status.usage)
}

fn format_approval(reviewers: Option<&[Reviewer]>) -> String {
    match reviewers {
        Some(reviewers) => format!("approved by {}", format_reviewers(reviewers)),
        None => "not approved".to_owned(),
    }
}
