//! `twogate wait`.

use std::time::Duration;

use serde_json::json;
use twogate::Result;
use twogate::config::parse_duration;
use twogate::lane::{JobOutput, Lanes, WaitResult};
use twogate::model::LaneName;

use crate::cli::console::{Console, WriteStatus};
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::render::status::render_status_list;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate wait auth
  twogate wait auth --for 540
  twogate wait --all")]
pub struct Args {
    /// Name the lane
    #[arg(required_unless_present = "all")]
    lane: Option<LaneName>,
    /// Wait for every queue and lane; for a detached queue, give its output and exit code
    #[arg(long, conflicts_with = "lane")]
    all: bool,
    /// Stop waiting after this long, and exit 3
    #[arg(long = "for", value_name = "SECONDS", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let lanes = Lanes::open(&console.create_context()?)?;
    let timeout = args.timeout.unwrap_or(Duration::MAX);
    let Some(lane) = &args.lane else {
        return wait_all(&lanes, timeout, console);
    };
    match lanes.wait(lane, timeout)? {
        WaitResult::TimedOut => print_still_running(lane, console),
        WaitResult::Idle => {
            Output::from_status(&lanes.get_status(lane)?).print_and_record(&lanes, console)
        }
        WaitResult::Job(job) => print_job_output(
            &lanes,
            &format!("`twogate status {lane}` gives the next command"),
            &job,
            console,
        ),
    }
}

fn wait_all(lanes: &Lanes, timeout: Duration, console: &Console) -> Result<Exit> {
    match lanes.wait_all(timeout)? {
        WaitResult::TimedOut => {
            let next_command = "twogate wait --all";
            let value = json!({"state": "running", "next": next_command});
            console.print_result(&value, |_| format!("still running\n  next: {next_command}"))?;
            Ok(Exit::ActionRequired)
        }
        WaitResult::Idle => {
            let list = lanes.list_statuses(false)?;
            Output::new(&list, render_status_list(&list)).print_and_record(lanes, console)
        }
        WaitResult::Job(job) => {
            print_job_output(lanes, "run the queue again to continue it", &job, console)
        }
    }
}

fn print_still_running(lane: &LaneName, console: &Console) -> Result<Exit> {
    let next_command = format!("twogate wait {lane}");
    let value = json!({"name": lane, "state": "running", "next": next_command});
    console.print_result(&value, |_| {
        format!("{lane}  still running\n  next: {next_command}")
    })?;
    Ok(Exit::ActionRequired)
}

/// `kill_hint` says what to do if the job was killed.
fn print_job_output(
    lanes: &Lanes,
    kill_hint: &str,
    job: &JobOutput,
    console: &Console,
) -> Result<Exit> {
    for line in job.stderr.lines() {
        console.print_note(line);
    }
    let Some(result) = &job.result else {
        console.print_note(&format!("the detached command was killed; {kill_hint}"));
        return Ok(Exit::Terminated);
    };
    if console.print_text(&job.stdout)? == WriteStatus::Complete
        && let Some(display) = &result.display
    {
        lanes.displayed(display)?;
    }
    Ok(Exit::from_repr(result.exit_code).unwrap_or(Exit::StateFailed))
}
