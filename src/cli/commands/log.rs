//! `twogate log`.

use anstyle::Style;
use jiff::tz::TimeZone;
use serde_json::json;
use twogate::Result;
use twogate::lane::{Lanes, UsageSummary};
use twogate::model::LaneName;
use twogate::report::{self, EventStatus, LogEntry};

use crate::cli::console::{Console, WriteStatus};
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::layout::{DIM, FAILURE, SUCCESS, apply_style, indent_untrusted};
use crate::cli::render::status::render_usage_table;
use crate::cli::runner::run_unsupervised;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate log auth
  twogate log auth --follow")]
pub struct Args {
    /// Name the lane
    lane: LaneName,
    /// Keep printing, with the provider's actions, until no command is running on the lane
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    if args.follow {
        return follow_log(&args.lane, console);
    }
    run_unsupervised(console, |lanes| {
        let record = lanes.load_record(&args.lane)?;
        let entries = report::build_log(&record);
        let usage = UsageSummary::from_lane(&record.lane);
        let text =
            entries.iter().map(render_entry).collect::<String>() + &render_usage_table(&usage);
        let value = json!({"lane": args.lane, "events": entries, "usage": usage});
        Ok(Output::new(&value, text))
    })
}

fn follow_log(lane: &LaneName, console: &Console) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_context()?)?;
    report::follow_log(&lanes, lane, |entry| {
        Ok(console.print_result(entry, render_entry)? == WriteStatus::Complete)
    })?;
    Ok(Exit::Success)
}

fn render_entry(entry: &LogEntry) -> String {
    let style = match entry.status {
        EventStatus::Neutral if entry.event.is_none() => DIM,
        EventStatus::Neutral => Style::new(),
        EventStatus::Success => SUCCESS,
        EventStatus::Failure => FAILURE,
    };
    let local_time = entry.timestamp.to_zoned_datetime(TimeZone::system());
    let timestamp = apply_style(DIM, local_time.strftime("%F %T"));
    let description = apply_style(style, &entry.description);
    let details: String = entry
        .details
        .iter()
        .map(|detail| indent_untrusted("    ", detail))
        .collect();
    format!("{timestamp}  {description}\n{details}")
}
