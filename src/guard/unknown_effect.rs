//! Decides whether a git command can be simulated after the actions before it.

use super::git_args::{GitInvocation, GitOperation};
use super::policy::PublicationPolicy;
use super::shell::Outcome;
use super::simulate::SimulatedWorktree;
use super::state::EvaluationState;
use crate::git::Repo;

/// The reason for which a git command cannot be simulated.
pub enum UnknownEffect {
    /// It follows this action, whose effect is unknown.
    EarlierAction(String),
    /// This part of it cannot be analyzed.
    Unanalyzable(String),
}

pub fn find_unknown_effect(
    state: &EvaluationState,
    invocation: &GitInvocation,
    repo: &Repo,
    policy: &PublicationPolicy,
    worktree: &SimulatedWorktree,
    excerpt: &str,
) -> Option<UnknownEffect> {
    use UnknownEffect::{EarlierAction, Unanalyzable};
    let operation = &invocation.operation;
    let reads_worktree = operation.reads_worktree();
    if let Some(cause) = state.find_unknown_state_cause(repo) {
        return Some(EarlierAction(cause.to_owned()));
    }
    if let GitOperation::Unanalyzable(description) = operation {
        return Some(Unanalyzable(format!("{description} in {excerpt}")));
    }
    if let Some(description) = &invocation.unsupported_input {
        return Some(Unanalyzable(format!("{description} in {excerpt}")));
    }
    if reads_worktree && !invocation.repo_env.is_empty() {
        return Some(Unanalyzable(format!("which worktree {excerpt} acts on")));
    }
    let uses_index = matches!(
        operation,
        GitOperation::Commit(_) | GitOperation::Stage(_) | GitOperation::StageComputed
    );
    if uses_index && worktree.has_replaced_files {
        return Some(EarlierAction("a switch or a merge".to_owned()));
    }
    if (operation.may_publish() || reads_worktree)
        && let Some(edit) = state.find_earlier_edit(repo, reads_worktree)
        && policy.has_checked_out_lane(repo)
    {
        return Some(EarlierAction(edit.to_owned()));
    }
    None
}

pub fn build_unknown_outcome(
    mut state: EvaluationState,
    repo: &Repo,
    cause: &str,
) -> Outcome<EvaluationState> {
    state.mark_state_unknown(repo, cause);
    Outcome::either(state)
}
