//! `twogate verify`.

mod batch;

use std::path::{Path, PathBuf};

use twogate::model::Providers;
use twogate::router::{self, Request};
use twogate::{Error, Result, config};

use crate::cli::args::ReadTimeoutArgs;
use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::input::{STDIN_PATH, format_input_name, is_stdin, read_input, read_stdin};

const DEFAULT_JOB_COUNT: u8 = 4;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  twogate verify "Does parse() reject an empty name?" --schema verdict.json
  twogate verify --schema findings.json --provider both < question.md
  twogate verify --request request.json
  twogate verify --batch requests.jsonl --jobs 8"#)]
pub struct Args {
    /// Say what to verify; with none, or with `-`, it is read from standard input
    #[arg(conflicts_with = "request_file")]
    prompt: Option<String>,
    /// Read the JSON Schema that the answer must fit from FILE
    #[arg(long, value_name = "FILE")]
    #[arg(
        required_unless_present = "request_file",
        conflicts_with = "request_file"
    )]
    schema: Option<PathBuf>,
    /// Ask codex, claude or both [default: codex, or `CL_PROVIDER`]
    #[arg(long)]
    provider: Option<Providers>,
    /// Name the call in progress output
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Read {prompt, schema, provider?, label?} from FILE
    #[arg(long, value_name = "FILE", group = "request_file")]
    request: Option<PathBuf>,
    /// Read one such request a line from FILE, and print one line for each, in order
    #[arg(
        long,
        value_name = "FILE",
        group = "request_file",
        conflicts_with = "label"
    )]
    batch: Option<PathBuf>,
    /// Run this many requests of a batch at once [default: 4]
    #[arg(long, value_name = "N", conflicts_with_all = ["schema", "request"])]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    #[command(flatten)]
    timeout: ReadTimeoutArgs,
}

pub fn run(args: Args, console: &Console) -> Result<Exit> {
    let timeout = args.timeout.duration();
    if let Some(path) = &args.batch {
        let job_count = args.jobs.unwrap_or(DEFAULT_JOB_COUNT);
        return batch::run_batch(path, job_count, args.provider, timeout, console);
    }
    let mut request = match &args.request {
        Some(path) => Request::parse(&read_input(path)?, &format_input_name(path))?,
        None => build_request(args.prompt, &args.schema.expect("clap requires --schema"))?,
    };
    request.provider = args.provider.or(request.provider);
    request.label = args.label.or(request.label);
    let context = console.create_supervised_context()?;
    console.print_json(&router::verify(&context, &request, timeout)?)?;
    Ok(Exit::Success)
}

fn build_request(prompt: Option<String>, schema_path: &Path) -> Result<Request> {
    let inline_prompt = prompt.filter(|prompt| prompt != STDIN_PATH);
    if inline_prompt.is_none() && is_stdin(schema_path) {
        return Err(Error::input(
            "the prompt and the schema cannot both come from standard input",
            "give the prompt as an argument, or send both with `twogate verify --request -`",
        ));
    }
    let schema = config::parse_json(&read_input(schema_path)?, &format_input_name(schema_path))?;
    let prompt = match inline_prompt {
        Some(prompt) => prompt,
        None => read_stdin()?,
    };
    Ok(Request {
        prompt,
        schema,
        provider: None,
        label: None,
    })
}
