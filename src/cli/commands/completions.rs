//! `twogate completions`.

use clap::CommandFactory;
use twogate::Result;

use crate::cli::Cli;
use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate completions bash > ~/.local/share/bash-completion/completions/twogate
  twogate completions zsh > ~/.zfunc/_twogate
  twogate completions fish > ~/.config/fish/completions/twogate.fish")]
pub struct Args {
    /// Name the shell
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "twogate", &mut script);
    console.print_text(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}
