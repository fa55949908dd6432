//! `twogate revise`.

use twogate::Result;
use twogate::lane::{Options, ReviseResult};

use crate::cli::args::{CallArgs, TextArgs, parse_text};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate revise auth
  twogate revise auth "count failures only""#)]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    /// Add notes or answers on the plan, or changes to make; `-` reads standard input
    #[arg(group = "text", allow_hyphen_values = true, value_parser = parse_text)]
    items: Option<String>,
    #[command(flatten)]
    text: TextArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let text_input = TextInput::from_text_args(args.items, args.text);
    run_provider_call(
        console,
        &args.call,
        &text_input,
        Options::default(),
        |lanes, input| {
            Ok(
                match lanes.revise(input.lane, input.text(), input.options)? {
                    ReviseResult::Plan(material) => Output::from_review_material(&material),
                    ReviseResult::Work(result) => Output::from_write_result(&result),
                },
            )
        },
    )
}
