//! Helpers for the stubs' argument parsers.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// Builds a flag that takes no value.
pub fn build_switch(name: &'static str) -> Arg {
    build_option(name).action(ArgAction::SetTrue)
}

/// Builds a flag that takes one value.
pub fn build_option(name: &'static str) -> Arg {
    Arg::new(name).long(name)
}

pub fn is_switch_set(matches: &ArgMatches, name: &str) -> bool {
    matches!(matches.try_get_one(name), Ok(Some(true)))
}

pub fn get_value(matches: &ArgMatches, name: &str) -> Option<String> {
    matches.try_get_one(name).ok().flatten().cloned()
}

/// Copies `command` without some flags and subcommands, to simulate an older version.
pub(super) fn remove_unsupported(
    command: &Command,
    is_unsupported: &dyn Fn(&str) -> bool,
) -> Command {
    let args = command.get_arguments().filter(|arg| {
        arg.get_long()
            .is_none_or(|name| !is_unsupported(&format!("--{name}")))
    });
    let subcommands = command
        .get_subcommands()
        .filter(|subcommand| !is_unsupported(subcommand.get_name()))
        .map(|subcommand| remove_unsupported(subcommand, is_unsupported));
    Command::new(&*command.get_name().to_owned().leak())
        .args(args.cloned())
        .subcommands(subcommands)
}
