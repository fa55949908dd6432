//! `twogate prune`.

use indicatif::HumanBytes;
use twogate::lane::{Lanes, PruneResult, PrunedLane};
use twogate::{Result, text};

use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate prune --dry-run
  twogate prune")]
pub struct Args {
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_context()?)?;
    console.print_result(&lanes.prune(args.dry_run)?, render_prune_result)?;
    Ok(Exit::Success)
}

fn render_prune_result(result: &PruneResult) -> String {
    let verb = if result.dry_run {
        "would remove"
    } else {
        "removed"
    };
    let mut lines = Vec::new();
    for pruned in &result.lanes {
        let removed_items = list_removed_items(pruned);
        if !removed_items.is_empty() {
            lines.push(format!(
                "{}: {verb} {}",
                pruned.lane,
                removed_items.join(", ")
            ));
        }
        if let Some(reason) = &pruned.retention_reason {
            let reason = text::strip_control_codes(reason);
            lines.push(format!("{}: kept, since {reason}", pruned.lane));
        }
    }
    match result.snapshot_bytes {
        Some(0) => {}
        Some(bytes) => lines.push(format!("{verb} {} of snapshots", HumanBytes(bytes))),
        None => lines.push("the snapshots stay while another twogate command runs".to_owned()),
    }
    if result.checkpoint_bytes > 0 {
        let size = HumanBytes(result.checkpoint_bytes);
        lines.push(format!("{verb} {size} of expired checkpoints"));
    }
    for (count, noun) in [
        (result.reviews.response_count, "cached review"),
        (result.reviews.thread_count, "reviewer thread"),
    ] {
        if count > 0 {
            let plural_suffix = if count == 1 { "" } else { "s" };
            lines.push(format!("{verb} {count} {noun}{plural_suffix}"));
        }
    }
    if lines.is_empty() {
        return "nothing to prune".to_owned();
    }
    lines.join("\n")
}

fn list_removed_items(pruned: &PrunedLane) -> Vec<String> {
    let mut items = Vec::new();
    if let Some(worktree) = &pruned.worktree {
        items.push(worktree.display().to_string());
    }
    if let Some((name, tip)) = &pruned.branch {
        items.push(format!("the branch {name} (at {tip:.12})"));
    }
    if pruned.removed_logs {
        items.push("its logs".to_owned());
    }
    items
}
