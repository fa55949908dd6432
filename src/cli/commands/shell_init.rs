//! `twogate shell-init`.

use twogate::Result;

use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  eval "$(twogate shell-init)""#)]
pub struct Args {
    /// Name the shell; both get the same text
    #[arg(value_parser = ["bash", "zsh"])]
    shell: Option<String>,
}

pub fn run(_args: &Args, console: &Console) -> Result<Exit> {
    console.print_text(include_str!("shell_init.sh"))?;
    Ok(Exit::Success)
}
