//! `twogate review`.

use itertools::Itertools;
use twogate::lane::{AdvisoryReview, Options, ReviewerResponse};
use twogate::model::{Gate, Providers};
use twogate::{Result, text};

use crate::cli::args::CallArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::output::Output;
use crate::cli::provider_call::{TextInput, run_provider_call};
use crate::cli::render::findings::{render_decision, render_issue, render_open_findings};
use crate::cli::render::layout::{indent_untrusted, render_bullets, render_section};
use crate::cli::render::status::render_status_line;

#[derive(clap::Args)]
#[command(after_help = "Example:
  twogate review auth --provider both")]
pub struct Args {
    #[command(flatten)]
    call: CallArgs,
    /// Ask codex, claude or both [default: codex, or `CL_PROVIDER`]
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
            let review = lanes.review(input.lane, input.options)?;
            Ok(Output::new(&review, render_review(&review))
                .with_footer(render_status_line(&review.status))
                .with_display(review.display))
        },
    )
}

fn render_review(review: &AdvisoryReview) -> String {
    let responses = review
        .reviews
        .iter()
        .map(|response| render_response(review.gate, response))
        .join("\n");
    responses + &render_open_findings(&review.findings)
}

fn render_response(gate: Gate, reviewer_response: &ReviewerResponse) -> String {
    let response = &reviewer_response.response;
    let reviewer = text::collapse_whitespace(&reviewer_response.reviewer.to_string());
    let decision = render_decision(response.verdict);
    let issues: String = response
        .blocking
        .iter()
        .map(|issue| render_issue("Fault", issue))
        .collect();
    let deviations = render_bullets(&response.plan_deviations);
    [
        format!(
            "{reviewer} advises on the {}: {decision}\n",
            gate.subject_name()
        ),
        indent_untrusted("  ", &response.summary),
        render_section("Blocking", &issues),
        render_section("Departures from what was agreed", &deviations),
        render_section("Met, in its view", &render_bullets(&response.resolved)),
        render_section("Nits", &render_bullets(&response.nits)),
    ]
    .concat()
}
