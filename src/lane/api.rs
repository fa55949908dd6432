//! The public interface. Each method delegates to one operation.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::context::LaneContext;
use super::driver::{self, RunResult, WaveResult};
use super::job::{self, CancelWatcher, JobResult, WaitResult};
use super::ops::adopt::{self, AdoptResult};
use super::ops::land::{self, LandOptions, LandResult};
use super::ops::prune::{self, PruneResult};
use super::ops::rebase::{self, RebaseResult};
use super::ops::release::{self, CommitResult, ReleaseResult};
use super::ops::review::{self, AdvisoryReview, GateResult, ReviewSession};
use super::ops::show::{self, ReviewMaterial};
use super::ops::status::{self, LaneSnapshot, Status, StatusList};
use super::ops::undo::{self, UndoOptions, UndoSummary};
use super::ops::write::{self, ReviseResult, WriteResult};
use super::ops::{plan, recover, verdict};
use super::options::{AdoptOptions, Brief, DisplayToken, Options, QueueOptions, RunOptions};
use super::queue::{self, BriefFile, QueueResult};
use super::queue_job;
use super::reconcile::load_open_views;
use super::scan::WorktreeCache;
use crate::model::{FindingId, Gate, Lane, LaneName};
use crate::store::LaneRecord;
use crate::{Context, Result};

/// The lanes of one repository, from any of its worktrees.
#[derive(Clone)]
pub struct Lanes(LaneContext);

impl Lanes {
    /// Opens the repository that contains `CL_REPO`, or else the context's directory. It creates
    /// nothing.
    pub fn open(context: &Context) -> Result<Self> {
        LaneContext::open(context).map(Self)
    }

    /// Whether the lane `name` exists, open or closed.
    pub fn exists(&self, name: &LaneName) -> Result<bool> {
        Ok(self.0.store.load(name)?.is_some())
    }

    /// Has the writer plan `brief`, or else the lane's own brief, on a new thread.
    ///
    /// A new plan revokes both approvals. What the lane has already written stays in its diff.
    pub fn plan(
        &self,
        name: &LaneName,
        brief: Option<&Brief>,
        options: &Options,
    ) -> Result<ReviewMaterial> {
        plan::plan(&self.0, name, brief, options)
    }

    /// Opens a lane at gate 2 on the existing change: the commits since the base, and the
    /// uncommitted and untracked files. It calls no model. A landed lane reopens.
    pub fn adopt(&self, name: &LaneName, options: &AdoptOptions) -> Result<AdoptResult> {
        adopt::adopt(&self.0, name, options)
    }

    /// Returns what `gate` is about to review. After an approval that is only what changed since,
    /// unless `is_full`.
    pub fn show(&self, name: &LaneName, gate: Gate, is_full: bool) -> Result<ReviewMaterial> {
        show::show(&self.0, name, gate, is_full)
    }

    /// Records that all of a result reached its reviewer. Nothing else can be approved.
    pub fn displayed(&self, token: &DisplayToken) -> Result<()> {
        show::record_display(&self.0, token)
    }

    /// Approves exactly what was last displayed. At gate 2 the checks must pass first.
    pub fn approve(&self, name: &LaneName, gate: Gate, note: &str) -> Result<Status> {
        verdict::approve(&self.0, name, gate, note)
    }

    /// Rejects the plan or the diff. `note` becomes a finding, which the next turn receives.
    pub fn reject(&self, name: &LaneName, gate: Gate, note: &str) -> Result<Status> {
        verdict::reject(&self.0, name, gate, note)
    }

    /// Closes `finding` without a fix. Later turns and reviews receive `reason`.
    pub fn waive(&self, name: &LaneName, finding: FindingId, reason: &str) -> Result<Status> {
        verdict::waive(&self.0, name, finding, reason)
    }

    /// Resumes the lane's thread with the approved plan.
    pub fn implement(&self, name: &LaneName, options: &Options) -> Result<WriteResult> {
        write::implement(&self.0, name, options)
    }

    /// Sends the open findings and `items` to the thread, read-only while the plan is unapproved.
    pub fn revise(
        &self,
        name: &LaneName,
        items: Option<&str>,
        options: &Options,
    ) -> Result<ReviseResult> {
        write::revise(&self.0, name, items, options)
    }

    /// Sends a follow-up `request`. A closed lane reopens, with HEAD as its base.
    pub fn prompt(&self, name: &LaneName, request: &str, options: &Options) -> Result<WriteResult> {
        write::follow_up(&self.0, name, request, options)
    }

    /// Returns a model's findings on the pending gate, and records no verdict.
    pub fn review(&self, name: &LaneName, options: &Options) -> Result<AdvisoryReview> {
        review::advise(&self.0, name, options)
    }

    /// Has a model review the pending gate, and records its verdict.
    ///
    /// At gate 2 the checks run first. If one fails, that is the verdict, and no model is called.
    pub fn gate(&self, name: &LaneName, options: &Options) -> Result<GateResult> {
        review::run_gate(ReviewSession::open(&self.0, name, "gate")?, options)
    }

    /// Confirms that both approvals are valid for the current tree, and writes the receipt.
    pub fn release(&self, name: &LaneName) -> Result<ReleaseResult> {
        release::release(&self.0, name)
    }

    /// Releases the lane, and commits exactly the reviewed tree. The default `message` is made from
    /// the brief and the plan.
    pub fn commit(&self, name: &LaneName, message: Option<&str>) -> Result<CommitResult> {
        release::commit(&self.0, name, message)
    }

    /// Closes the lane at `revision`, a commit of its approved change, whatever the worktree has.
    pub fn release_at(&self, name: &LaneName, revision: &str) -> Result<ReleaseResult> {
        release::release_at(&self.0, name, revision)
    }

    /// Closes the lane, and leaves its edits. Returns `None` if its journal was unreadable, and has
    /// been moved away.
    pub fn abandon(&self, name: &LaneName) -> Result<Option<Status>> {
        release::abandon(&self.0, name)
    }

    /// Moves the lane's base to `onto`: by default to what HEAD has pulled, or else to the lane's
    /// target branch. If HEAD lacks the new base, the branch moves and the change is uncommitted.
    ///
    /// A lane that has landed on its own branch reopens, if the new base lacks its change.
    pub fn rebase(&self, name: &LaneName, onto: Option<&str>) -> Result<RebaseResult> {
        rebase::rebase(&self.0, name, onto)
    }

    /// Like [`Lanes::rebase`], and has the writer resolve any conflicts. The result needs a review.
    pub fn resolve(
        &self,
        name: &LaneName,
        onto: Option<&str>,
        options: &Options,
    ) -> Result<RebaseResult> {
        rebase::resolve(&self.0, name, onto, options)
    }

    /// Rebases an approved lane onto a branch, runs the checks, commits, writes the receipt and
    /// fast-forwards the branch. A change that overlaps the branch's newer commits is reviewed again.
    ///
    /// It never pushes or overwrites uncommitted work. If it is killed, run it again.
    pub fn land(
        &self,
        name: &LaneName,
        options: &Options,
        land_options: &LandOptions,
    ) -> Result<LandResult> {
        let into = land_options.into.as_deref();
        if land_options.resolve {
            land::land_resolving(&self.0, name, into, options)
        } else {
            land::land(&self.0, name, into, options)
        }
    }

    /// Restores the worktree and the index to their state before the lane's last writing turn.
    ///
    /// It stores everything that it replaces in a new checkpoint first. If it is killed, run it
    /// again.
    pub fn undo(&self, name: &LaneName, options: &UndoOptions) -> Result<UndoSummary> {
        undo::undo(&self.0, name, options)
    }

    /// Executes steps until a gate needs a verdict, or the lane is released.
    pub fn wave(
        &self,
        name: &LaneName,
        brief: Option<&Brief>,
        options: &Options,
    ) -> Result<WaveResult> {
        driver::wave(&self.0, name, brief, options)
    }

    /// Takes a lane to release with models as reviewers, or stops with a reason.
    ///
    /// It has no state besides the journal, so it continues from any point.
    pub fn run(
        &self,
        name: &LaneName,
        brief: Option<&Brief>,
        options: &Options,
        run_options: &RunOptions,
    ) -> Result<RunResult> {
        driver::run(&self.0, name, brief, options, run_options)
    }

    /// Runs each of `files` as a worktree lane, after its dependencies, and lands it on one branch.
    ///
    /// Invalid input is an error before any call. A lane that stops or fails is part of the result,
    /// and blocks only its dependents. Running it again continues it.
    pub fn queue(
        &self,
        files: &[BriefFile],
        options: &Options,
        queue_options: &QueueOptions,
    ) -> Result<QueueResult> {
        queue::queue(&self.0, files, options, queue_options)
    }

    /// Returns the status of the lane `name`.
    pub fn get_status(&self, name: &LaneName) -> Result<Status> {
        status::get_status(&self.0, name)
    }

    /// Returns the status of each open lane, and of each closed one if `include_closed`.
    pub fn list_statuses(&self, include_closed: bool) -> Result<StatusList> {
        status::list_statuses(&self.0, include_closed)
    }

    /// Repairs one lane or every open lane: records an interrupted turn, restores a lost plan file
    /// or a deleted worktree, and repairs a damaged journal. It approves nothing, and refuses while
    /// a command is working on the lane.
    pub fn recover(&self, name: Option<&LaneName>) -> Result<StatusList> {
        recover::recover(&self.0, name)
    }

    /// Removes the worktrees, branches, logs and snapshots of closed lanes, except those that
    /// contain the only copy of any work.
    pub fn prune(&self, dry_run: bool) -> Result<PruneResult> {
        prune::prune(&self.0, dry_run)
    }

    /// Terminates the command that is working on the lane, with every process that it started. The
    /// lane can be continued.
    pub fn cancel(&self, name: &LaneName) -> Result<Status> {
        job::cancel(&self.0, name)?;
        self.get_status(name)
    }

    /// Terminates every queue, and the command of each open lane.
    pub fn cancel_all(&self) -> Result<StatusList> {
        queue_job::cancel_all(&self.0)?;
        self.list_statuses(false)
    }

    pub(crate) fn load_snapshot(&self, name: &LaneName) -> Result<LaneSnapshot> {
        status::load_snapshot(&self.0, name)
    }
}

/// What only the binary needs.
#[doc(hidden)]
impl Lanes {
    pub fn load_record(&self, name: &LaneName) -> Result<LaneRecord> {
        self.0.load_record(name)
    }

    /// Closes each lane whose approved change has been pushed, which writes its receipt. Returns
    /// whether there was one.
    pub fn close_pushed_lanes(&self) -> Result<bool> {
        let has_approval = |lane: &Lane| lane.work.iter().any(|work| work.approval.is_some());
        let (views, _) = load_open_views(&self.0, &WorktreeCache::shallow(), has_approval)?;
        Ok(views.iter().any(|view| !view.lane().is_open()))
    }

    /// Excludes an untracked file of notes from the change of each lane that has written.
    pub fn exclude_path(&self, file: &Path) -> Result<()> {
        plan::exclude_path(&self.0, file)
    }

    /// Starts `command` as the lane's job. It calls [`Lanes::into_job`] first and
    /// [`Lanes::finish_job`] last.
    pub fn detach(&self, name: &LaneName, command: Command, input: &str) -> Result<()> {
        job::start_job(&self.0, name, command, input)
    }

    #[must_use]
    pub fn into_job(self) -> Self {
        crate::sys::process::begin_session();
        Self(LaneContext {
            is_detached: true,
            ..self.0
        })
    }

    pub fn finish_job(&self, name: &LaneName, result: &JobResult) -> Result<()> {
        job::store_job_result(&self.0, name, result)
    }

    /// Makes [`Lanes::cancel`], from any process, interrupt this context's operations.
    pub fn watch_cancellation(&self, name: &LaneName) -> Result<CancelWatcher> {
        job::watch_cancellation(&self.0, name)
    }

    /// Waits until nothing is working on the lane, or `timeout` expires.
    pub fn wait(&self, name: &LaneName, timeout: Duration) -> Result<WaitResult> {
        job::wait(&self.0, name, timeout)
    }

    /// Waits until no queue is running and nothing is working on a lane, or `timeout` expires.
    pub fn wait_all(&self, timeout: Duration) -> Result<WaitResult> {
        queue_job::wait_all(&self.0, timeout)
    }

    /// Returns the error, if any, with which [`Lanes::queue`] would refuse its input.
    pub fn check_queue(
        &self,
        files: &[BriefFile],
        options: &Options,
        queue_options: &QueueOptions,
    ) -> Result<()> {
        queue::check_queue(&self.0, files, options, queue_options).map(drop)
    }

    /// Starts `command` as the detached queue. It calls [`Lanes::begin_queue_job`] first and
    /// [`Lanes::finish_queue_job`] last.
    pub fn detach_queue(&self, command: Command, input: &str) -> Result<()> {
        queue_job::start_job(&self.0, command, input)
    }

    pub fn begin_queue_job() {
        crate::sys::process::begin_session();
    }

    pub fn finish_queue_job(&self, result: &JobResult) -> Result<()> {
        queue_job::store_job_result(&self.0, result)
    }

    pub fn is_active(&self, name: &LaneName) -> Result<bool> {
        job::is_active(&self.0, name)
    }
}
