//! Random sequences of commands, edits, git operations and crashes, checked by an independent
//! oracle.

mod end_to_end;
mod model;

pub use model::checker::read_seed_range;
