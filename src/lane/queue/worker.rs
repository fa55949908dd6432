//! Takes one brief of a queue from its file to the queue's branch.

use std::time::Duration;

use super::branch::find_landed_commit;
use super::brief::QueuedBrief;
use super::limits::QueueLimits;
use super::result::{BriefOutcome, BriefResult};
use crate::lane::context::LaneContext;
use crate::lane::driver::{DriveResult, LaneDriver, start_run};
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::ops::land::{LandResult, land_without_review};
use crate::lane::ops::rebase;
use crate::lane::ops::status::get_status;
use crate::lane::options::{Options, RunOptions};
use crate::lane::session::LaneSession;
use crate::lane::{job, writer};
use crate::model::command::{DriverAction, decide_wave_action, is_new_brief};
use crate::model::{ContentHash, LaneName, StopReason};
use crate::sys::lock::{Lock, LockMode};
use crate::{Error, Progress, Result};

/// Bounds the attempts to land on a branch that other commands keep moving.
const MAX_LANDING_ATTEMPTS: usize = 10;

pub(super) struct Worker<'a> {
    pub lanes: &'a LaneContext,
    pub branch: &'a str,
    pub options: &'a Options,
    pub run_options: &'a RunOptions,
    pub limits: &'a QueueLimits,
}

/// The result of one attempt to land.
enum LandingAttempt {
    Ended(BriefOutcome),
    /// The lane needs more steps, such as a review, before another attempt.
    NeedsSteps,
}

impl Worker<'_> {
    /// Fails only if the queue is interrupted. Any other error is the brief's outcome.
    pub fn run_brief(&self, queued: &QueuedBrief) -> Result<BriefResult> {
        let name = &queued.name;
        self.lanes.context.cancellation.check()?;
        let result = self
            .open_lane_context(name)
            .and_then(|lanes| self.drive_brief(&lanes, queued));
        self.lanes.context.cancellation.check()?;
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(Error::Interrupted(_)) => BriefOutcome::Cancelled,
            Err(error) => {
                let cause = error.to_string();
                let hint = error.hint();
                let failures = match error {
                    Error::Provider(failures) => failures,
                    _ => Vec::new(),
                };
                self.limits.record_final_failures(&failures);
                BriefOutcome::Failed {
                    cause,
                    hint,
                    failures,
                }
            }
        };
        let mut status = None;
        // A closed lane for another brief means that this brief did not start.
        if let Ok(Some(record)) = self.lanes.store.load(name)
            && (record.lane.is_open()
                || !is_new_brief(Some(&record.lane), &queued.brief.compute_hash()))
        {
            self.limits.record_usage(&record.lane);
            status = get_status(self.lanes, name).ok();
        }
        self.lanes.context.report(Progress::LaneEnded {
            lane: name.clone(),
            outcome: (&outcome).into(),
        });
        Ok(BriefResult {
            name: name.clone(),
            file: queued.path.clone(),
            outcome,
            status,
        })
    }

    /// Returns a context that labels its progress with `name`, and that can be cancelled alone.
    fn open_lane_context(&self, name: &LaneName) -> Result<LaneContext> {
        let parent = self.lanes.context.clone();
        let mut context = parent.clone();
        context.cancellation = parent.cancellation.create_child();
        let lane = name.clone();
        LaneContext::open(&context.on_progress(move |progress| {
            parent.report(Progress::Lane(lane.clone(), Box::new(progress)));
        }))
    }

    fn drive_brief(&self, lanes: &LaneContext, queued: &QueuedBrief) -> Result<BriefOutcome> {
        let name = &queued.name;
        let _cancel_watcher = job::watch_cancellation(lanes, name)?;
        let _brief_lock = acquire_lock(lanes, "queue", name.as_str(), "another queue")?;
        let _driver_lock = job::acquire_driver_lock(lanes, name)?;
        if let Some(outcome) = self.start_lane(lanes, queued)? {
            return Ok(outcome);
        }
        let driver = LaneDriver {
            lanes,
            name,
            options: self.options,
            run_options: self.run_options,
            shared_limits: self.limits,
        };
        let mut landing_lock = None;
        for _ in 0..MAX_LANDING_ATTEMPTS {
            match driver.drive_lane()? {
                DriveResult::Finished(view) => self.limits.record_usage(view.lane()),
                DriveResult::Stopped(reason) => return Ok(self.build_stop_outcome(reason)),
            }
            // The lock is held during the review of an overlap or a conflict. Otherwise each other
            // landing would void that review.
            if landing_lock.is_none() {
                let key = ContentHash::compute(self.branch);
                landing_lock = acquire_lock(lanes, "queue-land", key.as_str(), "its turn to land")?;
            }
            let attempt = driver.repeat_step(|view| self.try_landing(&driver, &view).map(Some))?;
            if let LandingAttempt::Ended(outcome) = attempt {
                return Ok(outcome);
            }
        }
        Err(Error::input(
            format!(
                "`{name}` did not land on {} in {MAX_LANDING_ATTEMPTS} attempts",
                self.branch
            ),
            format!("`twogate land {name}` shows what it needs"),
        ))
    }

    /// Opens or continues the lane. Returns the outcome if there is nothing to drive.
    fn start_lane(
        &self,
        lanes: &LaneContext,
        queued: &QueuedBrief,
    ) -> Result<Option<BriefOutcome>> {
        let name = &queued.name;
        let hash = queued.brief.compute_hash();
        let lane = lanes.store.load(name)?.map(|record| record.lane);
        if let Some(lane) = &lane
            && !is_new_brief(Some(lane), &hash)
            && let Some(commit) = find_landed_commit(lanes, lane, self.branch)?
        {
            return Ok(Some(BriefOutcome::Landed { commit }));
        }
        match &lane {
            Some(lane) if lane.is_open() => {
                if lane.work.is_none() && lane.is_worktree_ready {
                    self.update_unwritten_worktree(lanes, name)?;
                }
            }
            Some(lane) if !is_new_brief(Some(lane), &hash) => {}
            // No worktree is created for a lane that could not make its first call.
            _ => {
                if let Some(reason) = self.limits.find_exceeded_limit() {
                    return Ok(Some(BriefOutcome::Stopped { reason }));
                }
                if !self.run_options.wait_for_quota {
                    let writer = writer::resolve_writer(lanes, name, self.options)?;
                    self.limits.check_rate_limits(&[writer])?;
                }
            }
        }
        lanes.report_phase(format!("{name}: starting"));
        let brief = Some(&queued.brief);
        start_run(lanes, name, brief, self.options, self.run_options)?;
        if lanes.load_record(name)?.lane.get_brief() != Some(&hash) {
            return Err(queued.build_error(
                format!("the lane `{name}` has an approved plan for another brief"),
                format!("restore the brief, or start again with `twogate abandon {name}`"),
            ));
        }
        Ok(None)
    }

    /// Fast-forwards the worktree of a lane that has not written. Since it was created, the branch
    /// may have received a dependency, or the fix for a failing check.
    fn update_unwritten_worktree(&self, lanes: &LaneContext, name: &LaneName) -> Result<()> {
        let session = LaneSession::<WriteLock>::open(lanes, name, "queue")?;
        let head = session.scan.read_head()?;
        if let Some(managed) = &session.lane().managed_worktree
            && session.lane().work.is_none()
            && head.branch.as_ref() == Some(&managed.branch)
            && let Some(tip) = lanes.repo.find_branch_tip(self.branch)?
            && let Some(commit) = &head.commit
            && *commit != tip
            && lanes.repo.is_ancestor(commit, &tip)?
        {
            session.repo.try_reset_branch(&tip)?;
        }
        Ok(())
    }

    fn try_landing(&self, driver: &LaneDriver, view: &LaneView) -> Result<LandingAttempt> {
        let lanes = driver.lanes;
        let name = driver.name;
        if decide_wave_action(view.lane(), &view.observation) != DriverAction::Finish {
            return Ok(LandingAttempt::NeedsSteps);
        }
        lanes.report_phase(format!("{name}: landing"));
        match land_without_review(lanes, name, Some(self.branch), self.options)? {
            LandResult::Landed { commit } => {
                return Ok(LandingAttempt::Ended(BriefOutcome::Landed { commit }));
            }
            LandResult::NeedsReview => {}
            LandResult::Conflict { .. } => {
                if let Some(reason) = driver.check_writer_call(view)? {
                    driver.record_stop(&reason)?;
                    return Ok(LandingAttempt::Ended(self.build_stop_outcome(reason)));
                }
                rebase::resolve(lanes, name, Some(self.branch), self.options)?;
            }
        }
        Ok(LandingAttempt::NeedsSteps)
    }

    /// Each lane has the queue's token limit as its own, so reaching it exhausts the queue's.
    fn build_stop_outcome(&self, reason: StopReason) -> BriefOutcome {
        let reason = match reason {
            StopReason::Tokens(limit) if self.run_options.limits.tokens == Some(limit) => {
                StopReason::QueueTokens(limit)
            }
            reason => reason,
        };
        BriefOutcome::Stopped { reason }
    }
}

/// Acquires an exclusive lock without a timeout. `description` names what a wait is for.
fn acquire_lock(
    lanes: &LaneContext,
    kind: &str,
    key: &str,
    description: &str,
) -> Result<Option<Lock>> {
    let path = lanes.store.get_lock_path(kind, key);
    if let Some(lock) = Lock::try_acquire(&path, LockMode::Exclusive)? {
        return Ok(Some(lock));
    }
    lanes.report_phase(format!("waiting for {description}"));
    let cancellation = &lanes.context.cancellation;
    Lock::acquire(&path, LockMode::Exclusive, Duration::MAX, cancellation)
}
