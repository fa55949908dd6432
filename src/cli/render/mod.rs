//! Terminal text that more than one command prints.

pub mod diagnostics;
pub mod findings;
pub mod layout;
pub mod outcomes;
pub mod queue;
pub mod review_material;
pub mod run_result;
pub mod status;
pub mod validate;
