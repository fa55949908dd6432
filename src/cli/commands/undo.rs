//! `twogate undo`.

use std::path::PathBuf;

use twogate::Result;
use twogate::lane::{UndoOptions, UndoSummary};
use twogate::model::{CheckpointId, LaneName, format_path_list};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::status::render_status_line;
use crate::cli::runner::run_supervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate undo auth
  twogate undo auth notes.md src/
  twogate undo auth --from 3fa9c1d27b04 notes.md")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Restore only these files and directories; `:/PATH` is relative to the root of the worktree
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Restore this checkpoint, which `twogate log` lists [default: the one before the last writing
    /// turn]
    #[arg(long, value_name = "CHECKPOINT")]
    from: Option<CheckpointId>,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let options = UndoOptions {
        paths: args.paths,
        checkpoint: args.from,
    };
    run_supervised(console, &args.lane, |lanes| {
        let summary = lanes.undo(&args.lane, &options)?;
        Ok(Output::new(&summary, render_undo_summary(&summary)))
    })
}

fn render_undo_summary(summary: &UndoSummary) -> String {
    let mut lines = Vec::new();
    if !summary.restored.is_empty() {
        lines.push(format!("Restored {}", format_path_list(&summary.restored)));
    }
    if !summary.removed.is_empty() {
        lines.push(format!("Removed {}", format_path_list(&summary.removed)));
    }
    lines.push(match &summary.redo {
        Some(command) => format!("To restore the replaced content: {command}"),
        None => format!("Nothing to restore from checkpoint {}", summary.checkpoint),
    });
    lines.push(render_status_line(&summary.status));
    lines.join("\n")
}
