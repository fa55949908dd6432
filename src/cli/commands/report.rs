//! `twogate report`. It selects one of the document formats of `twogate::report`.

use std::path::{Path, PathBuf};

use twogate::lane::{Lanes, OutputFiles};
use twogate::model::LaneName;
use twogate::report::LaneReport;
use twogate::{Error, Result};

use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate report auth | gh pr create --title 'Limit logins' --body-file -
  twogate report auth --html ../auth.html")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Write a self-contained page to FILE, where `-` is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let context = console.create_context()?;
    let lanes = Lanes::open(&context)?;
    let report = LaneReport::load(&lanes, &args.lane)?;
    match &args.html {
        None => console.print_result(&report, LaneReport::render_markdown)?,
        Some(path) if path == "-" => console.print_result(&report, LaneReport::render_html)?,
        Some(path) => {
            write_html_file(&report, path)?;
            drop(OutputFiles::from_path(&context, path));
            console.print_result(&report, |_| format!("wrote {}", path.display()))?
        }
    };
    Ok(Exit::Success)
}

fn write_html_file(report: &LaneReport, path: &Path) -> Result<()> {
    std::fs::write(path, report.render_html()).map_err(|error| {
        Error::input(
            format!("could not write {}: {error}", path.display()),
            "give `--html` another path",
        )
    })
}
