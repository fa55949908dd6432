//! Arguments that several commands share.
//!
//! The structs have no doc comments, because clap would use one as the help text of each command
//! that flattens the struct.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use twogate::config::{READ_TIMEOUT, parse_timeout};
use twogate::lane::Options;
use twogate::model::{Gate, LaneName, Provider};

#[derive(Clone, Copy, ValueEnum)]
pub enum GateArg {
    /// Gate 1
    Plan,
    /// Gate 2
    Diff,
    /// Gate 2, by its other name
    Review,
}

impl From<GateArg> for Gate {
    fn from(gate: GateArg) -> Self {
        match gate {
            GateArg::Plan => Self::Plan,
            GateArg::Diff | GateArg::Review => Self::Review,
        }
    }
}

#[derive(Args)]
pub struct CallArgs {
    /// Name the lane
    pub lane: LaneName,
    /// Terminate a provider that takes longer than this [default: 1800 to read, 7200 to write]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Run in the background; `twogate wait LANE` gives the output and exit code
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct ReadTimeoutArgs {
    /// Terminate a provider that takes longer than this [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<Duration>,
}

impl ReadTimeoutArgs {
    pub fn duration(&self) -> Duration {
        self.timeout.unwrap_or(READ_TIMEOUT)
    }
}

#[derive(Args)]
pub struct BriefArgs {
    /// Read the brief from this file; `-` is standard input
    pub brief: Option<PathBuf>,
    /// Use TEXT as the brief
    #[arg(short, long, value_name = "TEXT", conflicts_with = "brief")]
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    pub message: Option<String>,
}

#[derive(Args)]
pub struct WriterArgs {
    /// Have codex or claude write [default: the lane's writer, `CL_WRITER`, or codex]
    #[arg(long, value_name = "PROVIDER")]
    pub writer: Option<Provider>,
}

#[derive(Args)]
pub struct WorktreeArgs {
    /// Give the lane its own worktree, ../REPO.lanes/LANE, on the branch twogate/LANE
    #[arg(long)]
    worktree: bool,
    /// Run COMMAND in that worktree before the first turn, outside the sandbox [default:
    /// `CL_SETUP`]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
}

impl From<WorktreeArgs> for Options {
    fn from(WorktreeArgs { worktree, setup }: WorktreeArgs) -> Self {
        Self {
            worktree,
            setup,
            ..Self::default()
        }
    }
}

// The alternatives to a command's positional text, which must be in the group `text` too.
#[derive(Args)]
pub struct TextArgs {
    /// Give the text as an option
    #[arg(short, long, value_name = "TEXT", group = "text")]
    #[arg(allow_hyphen_values = true, value_parser = parse_text)]
    pub message: Option<String>,
    /// Read the text from FILE
    #[arg(long, value_name = "FILE", group = "text")]
    pub file: Option<PathBuf>,
}

/// Parses free text, which may start with a hyphen, as a Markdown list does. An argument with the
/// syntax of an option is rejected as an unknown option, unless it follows `--`.
pub fn parse_text(text: &str) -> Result<String, String> {
    let is_before_separator = || {
        std::env::args_os()
            .take_while(|argument| argument != "--")
            .any(|argument| argument == text)
    };
    if has_option_syntax(text) && is_before_separator() {
        return Err(
            "this command has no such option; to pass it as text, put `--` before it, or \
                    use `--message=TEXT`"
                .to_owned(),
        );
    }
    Ok(text.to_owned())
}

fn has_option_syntax(text: &str) -> bool {
    // Editors and chat programs replace `--` with an en dash or an em dash.
    let option = text
        .strip_prefix("--")
        .or(text.strip_prefix(['-', '\u{2013}', '\u{2014}']))
        .unwrap_or_default();
    let name = option.split('=').next().unwrap_or_default();
    name.starts_with(|character: char| character.is_ascii_alphabetic())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
}
