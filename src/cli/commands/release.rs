//! `twogate release`.

use twogate::Result;
use twogate::lane::{CommitResult, ReleaseResult, ReviewMaterial};
use twogate::model::LaneName;

use crate::cli::args::parse_text;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::status::{render_receipt_hint, render_status_line};
use crate::cli::runner::run_supervised;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate release auth
  twogate release auth --commit -m "Rate-limit logins"
  twogate release auth --at HEAD~2"#)]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Commit exactly the reviewed tree
    #[arg(long)]
    commit: bool,
    /// Use TEXT as the commit message [default: made from the brief and plan]
    #[arg(short, long, value_name = "TEXT", requires = "commit")]
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    message: Option<String>,
    /// Close the lane at a commit of its approved change, after work has moved on
    #[arg(long, value_name = "COMMIT", conflicts_with_all = ["commit", "message"])]
    at: Option<String>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let lane = &args.lane;
    run_supervised(console, lane, |lanes| {
        if let Some(revision) = &args.at {
            return Ok(build_release_output(&lanes.release_at(lane, revision)?));
        }
        if !args.commit {
            return Ok(build_release_output(&lanes.release(lane)?));
        }
        Ok(match lanes.commit(lane, args.message.as_deref())? {
            CommitResult::Released(result) => build_release_output(&result),
            CommitResult::RewrittenByHook(material) => build_hook_rewrite_output(&material),
        })
    })
}

fn build_release_output(result: &ReleaseResult) -> Output {
    let text = render_status_line(&result.status) + &render_receipt_hint(&result.push_receipts);
    Output::new(result, text)
}

fn build_hook_rewrite_output(material: &ReviewMaterial) -> Output {
    let cause = "nothing was committed: a hook rewrote files, and that difference needs approval";
    Output::from_review_material(material)
        .with_footer(format!("{cause}\n{}", render_status_line(&material.status)))
        .with_exit(Exit::Refused)
}
