//! `twogate man`. All commands are on one page, so that there is one file to install.

use std::io;

use clap::CommandFactory;
use clap_mangen::Man;
use twogate::Result;

use crate::cli::Cli;
use crate::cli::console::Console;
use crate::cli::exit::Exit;

#[derive(clap::Args)]
#[command(after_help = "Example:
  twogate man > ~/.local/share/man/man1/twogate.1")]
pub struct Args {}

pub fn run(_args: &Args, console: &Console) -> Result<Exit> {
    let page = render_manual_page().expect("writing to a Vec cannot fail");
    console.print_text(&page)?;
    Ok(Exit::Success)
}

fn render_manual_page() -> io::Result<String> {
    let mut root_command = Cli::command().disable_help_subcommand(true);
    root_command.build();
    let man = Man::new(root_command.clone());
    let mut header = Vec::new();
    man.render_title(&mut header)?;
    man.render_name_section(&mut header)?;
    man.render_synopsis_section(&mut header)?;
    man.render_options_section(&mut header)?;
    let mut page = String::from_utf8_lossy(&header).into_owned();
    for command in root_command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        page += &render_command_section(command)?;
    }
    Ok(page + include_str!("man_footer.roff"))
}

fn render_command_section(command: &clap::Command) -> io::Result<String> {
    let man = Man::new(command.clone());
    let mut body = Vec::new();
    man.render_synopsis_section(&mut body)?;
    man.render_description_section(&mut body)?;
    man.render_options_section(&mut body)?;
    // No-fill mode keeps each example on its own line.
    body.extend(b".nf\n");
    man.render_extra_section(&mut body)?;
    let mut section = format!(".SH \"TWOGATE {}\"\n", command.get_name().to_uppercase());
    for line in String::from_utf8_lossy(&body).lines() {
        // The command is one section, so its own section headings become paragraph breaks.
        section += if line.starts_with(".SH") { ".PP" } else { line };
        section += "\n";
    }
    Ok(section + ".fi\n")
}
