//! `twogate gate`.

use itertools::Itertools;
use twogate::lane::{GateResult, Options};
use twogate::model::Providers;
use twogate::report::format_reviewers;
use twogate::{Result, text};

use crate::cli::args::CallArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};
use crate::cli::render::findings::{render_decision, render_open_findings};
use crate::cli::render::layout::{indent_untrusted, render_bullets, render_section};
use crate::cli::render::status::render_status_line;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate gate auth
  twogate gate auth --provider both")]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    /// Ask codex, claude or both [default: `CL_PROVIDER`, or the one that did not write]
    #[arg(long)]
    provider: Option<Providers>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let options = Options {
        provider: args.provider,
        ..Options::default()
    };
    run_provider_call(
        console,
        &args.call,
        &TextInput::default(),
        options,
        |lanes, input| {
            let result = lanes.gate(input.lane, input.options)?;
            Ok(Output::new(&result, render_gate_result(&result))
                .with_footer(render_status_line(&result.status))
                .with_exit(Exit::from_passed(result.approved())))
        },
    )
}

fn render_gate_result(result: &GateResult) -> String {
    let decision = render_decision(result.verdict);
    let subject = result.gate.subject_name();
    let reviewers = text::collapse_whitespace(&format_reviewers(&result.reviewers));
    let resolved_ids = result.resolved.iter().join(", ");
    [
        format!("{decision}: the {subject}, judged by {reviewers}\n"),
        indent_untrusted("  ", &result.summary),
        render_section("Settled", &indent_untrusted("  ", &resolved_ids)),
        render_open_findings(&result.findings),
        render_section("Nits", &render_bullets(&result.nits)),
    ]
    .concat()
}
