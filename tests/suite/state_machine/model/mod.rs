//! Tests that need only `twogate::model`. `./gates.sh mutants` builds this directory by itself.

pub mod actions;
mod authorship;
mod builders;
pub mod checker;
mod command;
mod gates;
pub mod git;
mod hints;
pub mod oracle;
mod publication;
mod reducer;
mod scenarios;
mod sequences;
mod simulation;
mod values;
mod verdicts;
