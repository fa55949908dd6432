//! Applies one git operation to a simulated repository, and checks what it publishes.

use super::decision::Denial;
use super::git_args::{GitOperation, UNKNOWN_ARG};
use super::git_options::GitOptions;
use super::policy::{PublicationPolicy, PublishAction};
use super::refspec::list_pushed_tips;
use super::simulate::{PredictedExit, SimulatedRepo, Tip};
use crate::Result;

pub fn simulate_operation(
    simulation: &mut SimulatedRepo,
    policy: &PublicationPolicy,
    operation: &GitOperation,
) -> Result<PredictedExit, Denial> {
    match operation {
        GitOperation::PrintBranch => Ok(PredictedExit::Success),
        GitOperation::Stage(args) => Ok(simulate_staging(simulation, policy, args)?),
        GitOperation::StageComputed => {
            simulation.worktree.is_index_approximate = true;
            simulation.stage_all_files()?;
            Ok(PredictedExit::Success)
        }
        GitOperation::Switch(options) => Ok(simulation.switch_branch(options)?),
        GitOperation::SoftReset(revision) => {
            let Some((commit, tree)) = simulation.resolve_commit(revision)? else {
                return Ok(PredictedExit::Unknown);
            };
            simulation.move_head(commit, tree);
            Ok(PredictedExit::Success)
        }
        GitOperation::Commit(options) => simulate_commit(simulation, policy, options),
        GitOperation::Push(options) => {
            let tips = list_pushed_tips(simulation, options)?;
            check_tips(simulation, policy, PublishAction::Push, &tips)?;
            Ok(PredictedExit::PossibleFailure)
        }
        GitOperation::Tag(options) => simulate_tag(simulation, policy, options),
        GitOperation::Merge(options) => simulate_merge(simulation, policy, options),
        _ => Ok(PredictedExit::Unknown),
    }
}

fn simulate_staging(
    simulation: &mut SimulatedRepo,
    policy: &PublicationPolicy,
    args: &[String],
) -> Result<PredictedExit> {
    if simulation.is_initial_add_all(args)
        && let Some(tree) = policy.find_worktree_tree(&simulation.repo)?
        && simulation.try_defer_add_all(tree)?
    {
        return Ok(PredictedExit::Success);
    }
    if simulation.stage_files(args)? {
        Ok(PredictedExit::Success)
    } else {
        Ok(PredictedExit::Failure)
    }
}

fn simulate_commit(
    simulation: &mut SimulatedRepo,
    policy: &PublicationPolicy,
    options: &GitOptions,
) -> Result<PredictedExit, Denial> {
    let Some(commit) = simulation.create_commit(options)? else {
        policy.check_failing_commit(&simulation.repo)?;
        return Ok(PredictedExit::Failure);
    };
    let tip = Tip {
        commit,
        name: "this commit".to_owned(),
    };
    check_tips(simulation, policy, PublishAction::Commit, &[tip])?;
    Ok(simulation.predict_commit_exit(options)?)
}

fn simulate_tag(
    simulation: &mut SimulatedRepo,
    policy: &PublicationPolicy,
    options: &GitOptions,
) -> Result<PredictedExit, Denial> {
    let target = options.operands.get(1).map_or("HEAD", String::as_str);
    let Some(tip) = simulation.resolve_tip(target)? else {
        return Ok(PredictedExit::Unknown);
    };
    let tips = std::slice::from_ref(&tip);
    check_tips(simulation, policy, PublishAction::Tag, tips)?;
    if options.operands[0] == UNKNOWN_ARG {
        return Ok(PredictedExit::Unknown);
    }
    let tag_ref = format!("refs/tags/{}", options.operands[0]);
    simulation.refs.insert(tag_ref, tip.commit);
    Ok(PredictedExit::PossibleFailure)
}

fn simulate_merge(
    simulation: &mut SimulatedRepo,
    policy: &PublicationPolicy,
    options: &GitOptions,
) -> Result<PredictedExit, Denial> {
    let revisions: &[String] = if options.operands.is_empty() {
        &["@{upstream}".to_owned()]
    } else {
        &options.operands
    };
    let mut tips = Vec::new();
    for revision in revisions {
        tips.extend(simulation.resolve_tip(revision)?);
    }
    check_tips(simulation, policy, PublishAction::Merge, &tips)?;
    // An earlier fetch in the same command may move a remote-tracking ref, so only the merge of a
    // local branch is simulated.
    if let [branch] = revisions
        && !options.contains_any("squash no-commit strategy strategy-option rebase")
        && simulation.merge_revision(&format!("refs/heads/{branch}"), options)?
    {
        return Ok(PredictedExit::PossibleFailure);
    }
    Ok(PredictedExit::Unknown)
}

fn check_tips(
    simulation: &SimulatedRepo,
    policy: &PublicationPolicy,
    action: PublishAction,
    tips: &[Tip],
) -> Result<(), Denial> {
    policy.check_publication(&simulation.repo, action, tips, Some(&simulation.worktree))
}
