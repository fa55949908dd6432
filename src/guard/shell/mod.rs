//! An abstract interpreter for shell scripts. It runs nothing, and reports each action that a
//! script would perform to an [`ActionHandler`], in order.
//!
//! A statement maps an abstract state to one state for its success and one for its failure. Where
//! execution paths join, a variable with different values becomes unknown, and all of the handler's
//! states are kept.

mod action;
mod commands;
mod expansion;
mod interpreter;
mod programs;
mod simple_command;
mod state;
mod syntax;
#[cfg(test)]
mod tests;

pub use action::{Action, ActionHandler, GitCall, Outcome, Word};
pub use interpreter::interpret_script;
pub use programs::contains_word;
