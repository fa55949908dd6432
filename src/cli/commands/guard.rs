//! `twogate guard`.

use std::ffi::OsString;
use std::time::Duration;

use twogate::guard::{self, Decision};
use twogate::{Context, Error, Result};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::input::read_stdin;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"tool_input": {"command": "git push"}}' | twogate guard"#)]
pub struct Args {
    #[command(subcommand)]
    git_hook: Option<GitHook>,
    /// Deny a command that is not judged in this time
    #[arg(long, value_name = "SECONDS", default_value_t = guard::TIMEOUT.as_secs())]
    deadline: u64,
}

#[derive(clap::Subcommand)]
enum GitHook {
    /// Judge a push as git's pre-push hook, which `twogate init --hooks` installs
    #[command(after_help = r#"Example, as a line of a hook of your own:
  twogate guard pre-push "$@" || exit"#)]
    PrePush {
        /// The remote's name and address, which git passes
        #[arg(value_name = "REMOTE", allow_hyphen_values = true)]
        remote: Vec<OsString>,
    },
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    // The event names its own directory, so the hook must work even if the current directory has
    // been removed.
    let context = console.create_context().unwrap_or_else(|_| {
        twogate::config::load_user_settings(Context::new("/", std::env::vars_os().collect()))
    });
    let input = read_stdin();
    if guard::is_disabled(&context) {
        return Ok(Exit::Success);
    }
    if args.git_hook.is_some() {
        guard::evaluate_pre_push(&context, &input?)
            .map_err(|denial| Error::input(denial.cause, denial.hint))?;
        return Ok(Exit::Success);
    }
    let hook_output = match input {
        Ok(input) => {
            let timeout = Duration::from_secs(args.deadline);
            guard::build_hook_output(&guard::evaluate_tool_use(&context, &input, timeout), &input)
        }
        Err(error) => Decision::Deny(error.into()).to_hook_output(),
    };
    if let Some(hook_output) = hook_output {
        console.print_json(&hook_output)?;
    }
    Ok(Exit::Success)
}
