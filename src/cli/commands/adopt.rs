//! `twogate adopt`.

use twogate::Result;
use twogate::lane::{AdoptOptions, AdoptResult};
use twogate::model::LaneName;

use crate::cli::args::{WriterArgs, parse_text};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::layout::format_count;
use crate::cli::render::status::render_status_line;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate adopt auth && twogate gate auth
  twogate adopt auth -m "Rate-limit the login route" && twogate run auth"#)]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Adopt what differs from REF [default: the base that `validate` uses, or the commit at which
    /// the lane landed]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Say what the change is for [default: its commit messages]
    #[arg(short, long, value_name = "INTENT")]
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    message: Option<String>,
    #[command(flatten)]
    writer: WriterArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let options = AdoptOptions {
        base: args.base,
        intent: args.message,
        writer: args.writer.writer,
    };
    run_unsupervised(console, |lanes| {
        let result = lanes.adopt(&args.lane, &options)?;
        Ok(Output::new(&result, render_adopt_result(&result)))
    })
}

fn render_adopt_result(result: &AdoptResult) -> String {
    let status = &result.status;
    let summary = if result.paths.is_empty() {
        "The lane has this change already, with every later edit and commit.".to_owned()
    } else {
        let files = format_count(result.paths.len(), "changed file");
        let commits = format_count(result.commit_count, "commit");
        let base = status
            .base
            .as_ref()
            .map_or_default(|base| format!(" since {base:.12}"));
        let name = &status.name;
        format!(
            "Adopted {files} and {commits}{base}. `twogate gate {name}` has a model judge the \
             change, and `twogate run {name}` also fixes the findings."
        )
    };
    format!("{summary}\n{}", render_status_line(status))
}
