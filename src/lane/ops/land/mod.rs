//! `land`: rebases an approved lane onto a branch, commits it, and fast-forwards that branch.
//!
//! Each step is derived from the journal and the branch, so a rerun after a kill continues.

mod branch;

use serde::Serialize;

use self::branch::{Revision, TargetBranch};
use super::rebase::{ConflictPolicy, needs_resolution, try_rebase};
use super::release::{self, CommitResult};
use super::review::{ReviewSession, run_gate};
use super::write::write;
use crate::hint::quote_for_shell;
use crate::lane::context::LaneContext;
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::options::Options;
use crate::lane::session::LaneSession;
use crate::lane::tracking::merged::contains_change;
use crate::model::{
    CloseReason, CommitId, Gate, Lane, LaneCommand, LaneName, NextStep, Phase, RefusalReason,
    RepoPath, Subject, Work, find_missing_paths,
};
use crate::{Error, Result};

/// A landing takes at most five steps, unless other programs keep moving the branch.
const MAX_STEPS: usize = 20;

/// Where a landing ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum LandResult {
    /// The branch contains the lane's change.
    Landed {
        /// The commit of that change.
        commit: CommitId,
    },
    /// The diff has no approval: it never had one, a check or the review rejected it on the new
    /// base, or a hook rewrote it. The lane's next step continues from there.
    NeedsReview,
    /// The lane conflicts with the branch, and nothing has changed.
    Conflict {
        /// The paths that conflict.
        paths: Vec<RepoPath>,
    },
}

/// The options of [`Lanes::land`](crate::lane::Lanes::land).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LandOptions {
    /// The local branch to land on. `None` is the one that the lane was made from.
    pub into: Option<String>,
    /// Whether the writer resolves conflicts, before the review.
    pub resolve: bool,
}

/// Lands the lane `name` on `into`, by default the branch that it was made from.
///
/// It calls a model only to review an approved change that overlaps the branch's newer commits. It
/// holds the branch's lock meanwhile, so that no other landing can outdate that review.
pub(in crate::lane) fn land(
    lanes: &LaneContext,
    name: &LaneName,
    into: Option<&str>,
    options: &Options,
) -> Result<LandResult> {
    land_with_policy(lanes, name, into, options, ConflictPolicy::Stop, true)
}

/// Like [`land`], and calls no model: an overlap is [`LandResult::NeedsReview`]. The caller applies
/// its limits to that review.
pub(in crate::lane) fn land_without_review(
    lanes: &LaneContext,
    name: &LaneName,
    into: Option<&str>,
    options: &Options,
) -> Result<LandResult> {
    land_with_policy(lanes, name, into, options, ConflictPolicy::Stop, false)
}

/// Like [`land`], and has the writer resolve conflicts under the same lock. A conflict that the
/// writer cannot resolve is an error, with the commands that do.
pub(in crate::lane) fn land_resolving(
    lanes: &LaneContext,
    name: &LaneName,
    into: Option<&str>,
    options: &Options,
) -> Result<LandResult> {
    land_with_policy(lanes, name, into, options, ConflictPolicy::Merge, true)
}

fn land_with_policy(
    lanes: &LaneContext,
    name: &LaneName,
    into: Option<&str>,
    options: &Options,
    policy: ConflictPolicy,
    reviews_overlap: bool,
) -> Result<LandResult> {
    let lane = lanes.load_record(name)?.lane;
    if lane.close_reason == Some(CloseReason::Abandoned) {
        lane.ensure_open()?;
    }
    if lane.work.is_none() {
        return Ok(LandResult::NeedsReview);
    }
    let landing = Landing {
        lanes,
        name,
        options,
        policy,
        reviews_overlap,
        branch: TargetBranch::acquire(lanes, name, select_branch(lanes, &lane, into)?)?,
    };
    if into.is_none() && lane.managed_worktree.is_none() {
        lanes.note(format!(
            "`{name}` was made on {}, so it lands there; `--into BRANCH` names another branch",
            landing.branch.name
        ));
    }
    for _ in 0..MAX_STEPS {
        lanes.context.cancellation.check()?;
        if let Some(result) = landing.execute_next_step()? {
            return Ok(result);
        }
    }
    Err(Error::input(
        format!(
            "{} kept moving while `{name}` was landing",
            landing.branch.name
        ),
        "run the command again",
    ))
}

fn select_branch(lanes: &LaneContext, lane: &Lane, into: Option<&str>) -> Result<String> {
    if let Some(into) = into {
        let branch = into.strip_prefix("refs/heads/").unwrap_or(into);
        let ref_name = format!("refs/heads/{branch}");
        // `main~1` would resolve to a commit, and a symbolic ref would hide the checkout.
        let resolved = lanes.repo.resolve_branch_name(&ref_name)?;
        let resolved = resolved
            .as_deref()
            .and_then(|name| name.strip_prefix("refs/heads/"));
        return resolved.map(str::to_owned).ok_or_else(|| {
            Error::input(
                format!("there is no local branch {branch:?}"),
                "`git branch` lists them, and `git branch NAME` creates one",
            )
        });
    }
    let source_branch = match &lane.managed_worktree {
        Some(managed) => managed.source_branch.clone(),
        None => lane.location.branch.clone(),
    };
    source_branch.ok_or_else(|| {
        Error::input(
            format!("`{}` was made from a detached HEAD", lane.name),
            format!("name a branch: `twogate land {} --into BRANCH`", lane.name),
        )
    })
}

struct Landing<'a> {
    lanes: &'a LaneContext,
    name: &'a LaneName,
    options: &'a Options,
    policy: ConflictPolicy,
    reviews_overlap: bool,
    branch: TargetBranch<'a>,
}

impl Landing<'_> {
    /// Returns `None` if the landing has more steps.
    fn execute_next_step(&self) -> Result<Option<LandResult>> {
        let session = LaneSession::<WriteLock>::open(self.lanes, self.name, "land")?;
        let lane = session.lane();
        match (&lane.close_reason, &lane.work) {
            (Some(CloseReason::Landed(commit)), Some(_)) => {
                let commit = commit.clone();
                self.advance_committed_lane(session, commit)
            }
            (None, Some(_)) => self.advance_open_lane(session),
            _ => {
                lane.ensure_open()?;
                Ok(Some(LandResult::NeedsReview))
            }
        }
    }

    fn advance_open_lane(&self, session: LaneSession<WriteLock>) -> Result<Option<LandResult>> {
        let Self { lanes, name, .. } = *self;
        let work = session.work().expect("the lane is open and has work");
        let step = session.get_next_step();
        let is_approved = matches!(step, NextStep::Release | NextStep::Commit);
        if self.policy == ConflictPolicy::Merge
            && step == NextStep::Revise(Gate::Review)
            && needs_resolution(&session)
        {
            write(session, Phase::Revise, None, self.options)?;
            return Ok(None);
        }
        if matches!(
            step,
            NextStep::Restore(_) | NextStep::Repair(_) | NextStep::Squash(_)
        ) {
            session.lane().check_can_release(&session.observation)?;
        }
        let can_review = self.reviews_overlap && needs_overlap_review(&session, work);
        if !is_approved && step != NextStep::Rebase && !can_review {
            return Ok(Some(LandResult::NeedsReview));
        }
        if !self.is_lane_branch(&session) {
            let tip = self.branch.read_tip()?;
            if !self.is_based_on(work, &tip)? {
                if is_approved && contains_approved_change(&session, work, &tip)? {
                    drop(session);
                    release::release_at(lanes, name, tip.commit.as_str())?;
                    return Ok(None);
                }
                return self.rebase(session, Some(&tip.commit));
            }
            self.ensure_base_is_on_branch(work, &tip)?;
        }
        if step == NextStep::Rebase {
            return self.rebase(session, None);
        }
        drop(session);
        if !is_approved {
            let review = run_gate(ReviewSession::open(lanes, name, "land")?, self.options)?;
            return Ok((!review.approved()).then_some(LandResult::NeedsReview));
        }
        lanes.report_phase(format!("{name}: committing"));
        if let CommitResult::RewrittenByHook(_) = release::commit(lanes, name, None)? {
            lanes.warn(format!(
                "a hook rewrote files of `{name}`, and that difference needs approval; a `[[fix]]` \
                 in twogate.toml runs a formatter before the review"
            ));
            return Ok(Some(LandResult::NeedsReview));
        }
        Ok(None)
    }

    fn advance_committed_lane(
        &self,
        session: LaneSession<WriteLock>,
        commit: CommitId,
    ) -> Result<Option<LandResult>> {
        let repo = &self.lanes.repo;
        let lane = session.lane();
        let work = lane.work.as_ref().expect("a landed lane has work");
        let tip = self.branch.read_tip()?;
        if contains_change(repo, &tip.commit, &commit)? {
            return Ok(Some(LandResult::Landed { commit }));
        }
        let approval = lane.get_valid_approval(&session.observation)?;
        let tree = approval.diff.tree.clone();
        let is_checked_tree = repo.resolve_commit_tree(commit.as_str())?.as_ref() == Some(&tree);
        if !self.is_based_on(work, &tip)? || work.rebase.is_some() {
            return match self.rebase(session, Some(&tip.commit)) {
                Err(Error::Refused(refusal))
                    if matches!(refusal.reason, RefusalReason::Closed(_)) =>
                {
                    Err(self.build_superseded_error(&commit))
                }
                result => result,
            };
        }
        self.ensure_base_is_on_branch(work, &tip)?;
        if !is_checked_tree || !repo.is_ancestor(&tip.commit, &commit)? {
            return Err(Error::input(
                format!(
                    "`{}` was closed at {commit:.12}, which is not just its approved change on top \
                     of {}",
                    self.name, self.branch.name
                ),
                format!(
                    "review the rest with `twogate adopt`, or `git merge {commit:.12}` yourself"
                ),
            ));
        }
        drop(session);
        let new_tip = Revision {
            commit: commit.clone(),
            tree,
        };
        let has_moved = self.branch.fast_forward(tip, new_tip)?;
        Ok(has_moved.then_some(LandResult::Landed { commit }))
    }

    /// The error for a lane that was closed at `commit`, and cannot be reopened by a rebase.
    fn build_superseded_error(&self, commit: &CommitId) -> Error {
        Error::input(
            format!(
                "`{}` was closed at {commit:.12}, and its branch has other work or is not checked out",
                self.name
            ),
            format!(
                "check out its branch at that commit and run the command again, or `git merge \
                 {commit:.12}` into {} yourself",
                self.branch.name
            ),
        )
    }

    fn rebase(
        &self,
        session: LaneSession<WriteLock>,
        onto: Option<&CommitId>,
    ) -> Result<Option<LandResult>> {
        let phase = format!("{}: rebasing onto {}", self.name, self.branch.name);
        self.lanes.report_phase(phase);
        match try_rebase(session, onto.map(CommitId::as_str), self.policy)? {
            Ok(_) => Ok(None),
            Err(stopped) if self.policy == ConflictPolicy::Merge => Err(stopped.error),
            Err(stopped) => Ok(Some(LandResult::Conflict {
                paths: stopped.paths,
            })),
        }
    }

    /// Whether the lane works on the target itself, so that its commit is the landing.
    fn is_lane_branch(&self, view: &LaneView) -> bool {
        view.lane().location.branch.as_ref() == Some(&self.branch.name)
    }

    fn is_based_on(&self, work: &Work, tip: &Revision) -> Result<bool> {
        let base = work.base.commit.as_ref();
        Ok(base == Some(&tip.commit) || self.lanes.repo.is_reachable_from(&tip.commit, base)?)
    }

    /// Refuses if a fast-forward from `tip` would also land commits that precede the lane's base,
    /// unless the branch's upstream has them.
    fn ensure_base_is_on_branch(&self, work: &Work, tip: &Revision) -> Result<()> {
        let repo = &self.lanes.repo;
        let branch = &self.branch.name;
        let Some(base) = work
            .base
            .commit
            .as_ref()
            .filter(|base| **base != tip.commit)
        else {
            return Ok(());
        };
        if let Some((upstream, _)) = repo.resolve_commit(&format!("{branch}@{{upstream}}"))?
            && repo.is_ancestor(base, &upstream)?
        {
            return Ok(());
        }
        Err(Error::input(
            format!(
                "`{}` builds on {base:.12}, which {branch} lacks and the lane's review does not cover",
                self.name
            ),
            format!(
                "merge {base:.12} into {branch} first, or make those commits part of the lane's \
                 diff with `{} --onto {}`",
                LaneCommand::Rebase.format(self.name),
                quote_for_shell(branch)
            ),
        ))
    }
}

/// Whether the diff was approved, and has needed a review since a rebase that overlapped it.
fn needs_overlap_review(view: &LaneView, work: &Work) -> bool {
    let NextStep::Review {
        subject: Subject::Diff(diff),
        ..
    } = view.get_next_step()
    else {
        return false;
    };
    let last_approved = work.last_approved.as_ref();
    !work.is_last_approval_revoked && last_approved.is_some_and(|last| last.base != diff.base)
}

/// Whether `tip` has every version of the approved change, as after another lane made the same one.
fn contains_approved_change(view: &LaneView, work: &Work, tip: &Revision) -> Result<bool> {
    let approval = view.lane().get_valid_approval(&view.observation)?;
    let from_base = view.repo.diff_trees(&work.base.tree, &tip.tree)?;
    Ok(find_missing_paths(&from_base, &approval.change).is_empty())
}
