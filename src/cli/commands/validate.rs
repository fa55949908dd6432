//! `twogate validate`.

use clap::ValueEnum;
use serde_json::json;
use twogate::model::Providers;
use twogate::validate::{self, DocumentFormat, Options};
use twogate::{Error, Result};

use crate::cli::args::{ReadTimeoutArgs, parse_text};
use crate::cli::console::{Console, serialize_error};
use crate::cli::exit::Exit;
use crate::cli::render::validate::{render_receipt, render_report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate validate
  twogate validate --receipt
  twogate validate --staged -m 'Rate-limit the login route'
  twogate validate origin/main..topic --format markdown
  twogate validate --base origin/release --skip codex -- src")]
pub struct Args {
    /// Review a branch, one commit or a range A..B, without checks [default: the working tree]
    #[arg(value_name = "REV")]
    revision: Option<String>,
    /// Review what is not in this revision [default: the nearest integration branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Review the index, by default against HEAD
    #[arg(long, conflicts_with = "revision")]
    staged: bool,
    /// Tell the reviewers the purpose of the change, besides its commit messages
    #[arg(short, long, value_name = "TEXT")]
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    message: Option<String>,
    /// Ask codex, claude or both [default: both, or `CL_PROVIDER`]
    #[arg(long)]
    provider: Option<Providers>,
    /// Skip a stage: claude (or review), codex, or a check's name
    #[arg(long, value_name = "STAGE")]
    skip: Vec<String>,
    /// Ask the reviewers even if they have already reviewed this change
    #[arg(long)]
    no_cache: bool,
    /// Write a receipt for `twogate audit` if every stage passes
    #[arg(long)]
    receipt: bool,
    /// Print the result in this format [default: text]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    timeout: ReadTimeoutArgs,
    /// Review only the changed paths that match
    #[arg(last = true, value_name = "PATHSPEC")]
    pathspecs: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Github,
    Sarif,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let format = match args.format {
        None | Some(Format::Json) if console.json => Format::Json,
        Some(_) if console.json => {
            let cause = "`--json` and `--format` name different formats";
            return Err(Error::input(cause, "pass one of them"));
        }
        format => format.unwrap_or(Format::Text),
    };
    let context = console.create_supervised_context()?;
    let options = Options {
        revision: args.revision,
        base: args.base,
        staged: args.staged,
        message: args.message,
        provider: args.provider,
        skip: args.skip,
        no_cache: args.no_cache,
        receipt: args.receipt,
        pathspecs: args.pathspecs,
    };
    let result = validate::run(&context, &options, args.timeout.duration());
    if let Err(error) = &result
        && format == Format::Json
        && !console.json
    {
        console.print_json(&json!({"error": serialize_error(error)}))?;
    }
    let report = result?;
    let print_document = |format| console.print_text(&report.render_document(format, &context.env));
    match format {
        Format::Text => console.print_text(&render_report(&report)),
        Format::Json => console.print_json(&report),
        Format::Markdown => print_document(DocumentFormat::Markdown),
        Format::Github => print_document(DocumentFormat::Github),
        Format::Sarif => print_document(DocumentFormat::Sarif),
    }?;
    if let Some(receipt) = &report.receipt
        && ![Format::Text, Format::Json].contains(&format)
    {
        console.print_note(&render_receipt(receipt));
    }
    if report.has_no_verdict() {
        return Ok(Exit::ProviderFailed);
    }
    Ok(Exit::from_passed(report.pass))
}
