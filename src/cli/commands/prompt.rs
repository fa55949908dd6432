//! `twogate prompt`.

use twogate::Result;
use twogate::lane::Options;

use crate::cli::args::{CallArgs, TextArgs, parse_text};
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  twogate prompt auth "also log each lock-out""#)]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    /// Say what you want; `-` reads standard input
    #[arg(group = "text", allow_hyphen_values = true, value_parser = parse_text)]
    #[arg(required_unless_present_any = ["message", "file"])]
    request: Option<String>,
    #[command(flatten)]
    text: TextArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let text_input = TextInput::from_text_args(args.request, args.text);
    run_provider_call(
        console,
        &args.call,
        &text_input,
        Options::default(),
        |lanes, input| {
            let request = input.text().unwrap_or_default();
            let result = lanes.prompt(input.lane, request, input.options)?;
            Ok(Output::from_write_result(&result))
        },
    )
}
