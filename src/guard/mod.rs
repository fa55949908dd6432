//! The publication guard: it checks what git is about to commit, push, tag or merge.
//!
//! [`evaluate_command`] analyzes a shell command before it runs, and git itself calls
//! [`evaluate_pre_push`]. Both apply the same rules as `release`. Neither contacts a remote or
//! modifies a repository, and both allow immediately if no open lane has written. The guard
//! prevents mistakes; it is not a security boundary.

mod classify;
mod decision;
mod evaluate;
mod git_args;
mod git_options;
mod hook;
mod inputs;
mod keywords;
mod operations;
mod policy;
mod refspec;
mod self_approval;
mod shell;
mod simulate;
mod state;
mod unknown_effect;

pub use classify::{
    Classification, PublishRisk, PublishRisk as Reach, classify_command, classify_command as survey,
};
#[doc(hidden)]
pub use decision::{Decision, Denial};
#[doc(hidden)]
pub use hook::{
    TIMEOUT, build_hook_output, evaluate_command, evaluate_pre_push, evaluate_tool_use, is_disabled,
};
