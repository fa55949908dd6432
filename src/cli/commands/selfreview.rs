//! `twogate selfreview`.

use serde_json::Value;
use twogate::model::Providers;
use twogate::{Result, setup, text};

use crate::cli::args::ReadTimeoutArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Example:
  twogate selfreview --provider both")]
pub struct Args {
    /// Ask codex, claude or both [default: codex, or `CL_PROVIDER`]
    #[arg(long)]
    provider: Option<Providers>,
    #[command(flatten)]
    timeout: ReadTimeoutArgs,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let context = console.create_supervised_context()?;
    let response = setup::run_self_review(&context, args.provider, args.timeout.duration())?;
    console.print_result(&response, render_response)?;
    Ok(Exit::Success)
}

fn render_response(response: &Value) -> String {
    let Some(findings) = response["findings"].as_array() else {
        // With `--provider both`, the response has one review under each provider's name.
        return ["codex", "claude"]
            .map(|name| format!("# {name}\n\n{}", render_response(&response[name])))
            .join("\n\n");
    };
    let mut paragraphs = vec![get_text_field(response, "summary")];
    for (finding, number) in findings.iter().zip(1..) {
        let location = get_text_field(finding, "where");
        let issue = get_text_field(finding, "issue");
        let fix = get_text_field(finding, "fix");
        paragraphs.push(format!("{number}. {location}: {issue}\n   Fix: {fix}"));
    }
    paragraphs.join("\n\n")
}

fn get_text_field(object: &Value, key: &str) -> String {
    text::strip_control_codes(object[key].as_str().unwrap_or_default())
}
