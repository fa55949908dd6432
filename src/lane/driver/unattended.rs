//! The loop that `run` and `queue` execute for one lane, with models as reviewers.

use std::time::Duration;

use super::backoff::Backoff;
use super::start::{check_can_start, ensure_exclusive_worktree};
use super::step::{execute_step, run_first_write};
use super::stop::{append_stop, record_error};
use super::{StallDetector, load_driver_view};
use crate::config::Settings;
use crate::lane::context::LaneContext;
use crate::lane::observe::LaneView;
use crate::lane::ops::review::select_reviewers;
use crate::lane::ops::write::lock_for_writing;
use crate::lane::options::{Options, RunOptions};
use crate::lane::{rate_limit, writer};
use crate::model::command::{self, DriverAction};
use crate::model::{
    Event, Failure, LaneName, Limits, NextStep, Phase, Provider, RefusalReason, RunStop, StopReason,
};
use crate::provider::{Capability, is_retryable};
use crate::{Error, Result, review};

/// The number of consecutive rate limits that a lane waits for.
const MAX_RATE_LIMIT_WAITS: u32 = 5;

/// The limits that a lane shares with other lanes. The default methods impose none.
pub(in crate::lane) trait SharedLimits {
    /// Returns the reason, if any, that the lane in `view` must stop before it calls `providers`.
    /// Fails with [`Error::Provider`] if another lane has reached a rate limit of one of them.
    fn check_call(&self, _view: &LaneView, _providers: &[Provider]) -> Result<Option<StopReason>> {
        Ok(None)
    }

    /// Receives the failures of a call that is not retried, before the lane waits or stops.
    fn record_failures(&self, _failures: &[Failure]) {}

    /// Returns the remainder of the shared time limit.
    fn get_remaining_time(&self) -> Option<Duration> {
        None
    }
}

/// The [`SharedLimits`] of `run`.
pub(super) struct NoSharedLimits;

impl SharedLimits for NoSharedLimits {}

/// How [`LaneDriver::drive_lane`] ended.
pub(in crate::lane) enum DriveResult {
    /// Both gates pass, or the lane is closed.
    Finished(Box<LaneView>),
    Stopped(StopReason),
}

/// Drives one open lane. The caller holds the lane's driver lock.
pub(in crate::lane) struct LaneDriver<'a> {
    pub lanes: &'a LaneContext,
    pub name: &'a LaneName,
    pub options: &'a Options,
    pub run_options: &'a RunOptions,
    pub shared_limits: &'a dyn SharedLimits,
}

impl LaneDriver<'_> {
    /// Executes steps until both gates pass, or the lane stops.
    pub fn drive_lane(&self) -> Result<DriveResult> {
        let mut stall_detector = StallDetector::default();
        let result = self.repeat_step(|view| {
            if stall_detector.has_stalled(&view) {
                return Ok(Some(DriveResult::Stopped(StopReason::UserActionRequired)));
            }
            self.execute_next_step(view)
        })?;
        if let DriveResult::Stopped(reason) = &result {
            self.record_stop(reason)?;
        }
        Ok(result)
    }

    /// Calls `step` with a new observation until it returns a value. A failure that waiting can
    /// cure does not end the loop. An error that does is recorded in the journal.
    pub fn repeat_step<T>(&self, step: impl FnMut(LaneView) -> Result<Option<T>>) -> Result<T> {
        self.run_loop(step)
            .inspect_err(|error| record_error(self.lanes, self.name, error))
    }

    fn run_loop<T>(&self, mut step: impl FnMut(LaneView) -> Result<Option<T>>) -> Result<T> {
        let lanes = self.lanes;
        let mut backoff = Backoff::default();
        let mut wait_count = 0;
        loop {
            let view = load_driver_view(lanes, self.name)?;
            let result = step(view);
            if let Err(Error::Provider(failures)) = &result {
                if self.wait_for_retry(&mut backoff, failures)? {
                    continue;
                }
                self.shared_limits.record_failures(failures);
            }
            match result {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => {
                    wait_count = 0;
                    backoff = Backoff::default();
                }
                Err(Error::Provider(failures))
                    if self.run_options.wait_for_quota && wait_count < MAX_RATE_LIMIT_WAITS =>
                {
                    wait_count += 1;
                    let remaining_time = self.compute_remaining_time()?;
                    rate_limit::wait_for_reset(lanes, self.name, failures, remaining_time)?;
                }
                // Another command was first. The next observation shows what remains to be done.
                Err(Error::Refused(refusal))
                    if matches!(
                        refusal.reason,
                        RefusalReason::Busy
                            | RefusalReason::WriterRunning(_)
                            | RefusalReason::Superseded
                    ) =>
                {
                    lanes.note(refusal.to_string());
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns whether the step that ended in `failures` must be repeated, after its delay.
    fn wait_for_retry(&self, backoff: &mut Backoff, failures: &[Failure]) -> Result<bool> {
        if !failures.iter().all(is_retryable) {
            return Ok(false);
        }
        let view = LaneView::without_observation(self.lanes, self.name)?;
        let settings = view.load_settings(self.lanes)?;
        let remaining_time = self.compute_remaining_time()?;
        backoff.wait_for_retry(self.lanes, self.name, failures, &settings, remaining_time)
    }

    /// Executes one step, and returns the result if the loop has ended.
    fn execute_next_step(&self, view: LaneView) -> Result<Option<DriveResult>> {
        let lanes = self.lanes;
        let lane = view.lane();
        if command::decide_wave_action(lane, &view.observation) == DriverAction::Finish {
            return Ok(Some(DriveResult::Finished(view.into())));
        }
        let settings = view.load_settings(lanes)?;
        let is_ready = lane.is_plan_ready(&view.decode_plan()?);
        let limits = resolve_limits(&view, &settings);
        let step = match command::decide_run_action(lane, &view.observation, is_ready, limits) {
            DriverAction::Execute(step) => step,
            DriverAction::Stop(reason) => return Ok(Some(DriveResult::Stopped(reason))),
            DriverAction::Show(_) | DriverAction::Finish => {
                return Ok(Some(DriveResult::Finished(view.into())));
            }
        };
        let writer = lane.select_writer(settings.writer);
        let reviewers = select_reviewers(lane, self.options, &settings);
        writer::check_writer(lanes, lane, writer, Capability::Resume)?;
        review::check_reviewers(&lanes.context, reviewers)?;
        view.load_verifier()?;
        let stop_reason = match step {
            NextStep::Review { .. } => self.shared_limits.check_call(&view, reviewers)?,
            NextStep::Plan | NextStep::Revise(_) | NextStep::Implement => {
                self.shared_limits.check_call(&view, &[writer])?
            }
            _ => None,
        };
        if let Some(reason) = stop_reason {
            return Ok(Some(DriveResult::Stopped(reason)));
        }
        if view.work().is_none() && step != NextStep::Wait {
            ensure_exclusive_worktree(lanes, self.name, view.repo.worktree_name())?;
        }
        if view.work().is_some() || step != NextStep::Implement {
            execute_step(lanes, self.name, &step, self.options)?;
            return Ok(None);
        }
        let session = lock_for_writing(lanes, self.name, Phase::Impl, self.options)?;
        if session.get_next_step() != step || session.work().is_some() {
            return Ok(None);
        }
        check_can_start(lanes, &session, self.run_options)?;
        Ok(run_first_write(session, self.options)?.map(DriveResult::Stopped))
    }

    /// Returns the reason, if any, that the lane in `view` must stop before a turn of its writer.
    pub fn check_writer_call(&self, view: &LaneView) -> Result<Option<StopReason>> {
        let settings = view.load_settings(self.lanes)?;
        let limits = resolve_limits(view, &settings);
        if let Some(reason) = view.lane().usage.find_exceeded_limit(limits) {
            return Ok(Some(reason));
        }
        let writer = view.lane().select_writer(settings.writer);
        self.shared_limits.check_call(view, &[writer])
    }

    /// Appends the events of a stop for `reason`.
    pub fn record_stop(&self, reason: &StopReason) -> Result<()> {
        // A changed limit accepts unknown usage, so the journal must have the limit from the
        // settings.
        if let StopReason::UnknownUsage(limit) = reason
            && self
                .lanes
                .load_record(self.name)?
                .lane
                .limits
                .tokens
                .is_none()
        {
            let limits = Limits {
                tokens: Some(*limit),
                ..Limits::default()
            };
            self.lanes.append(self.name, [Event::LimitsSet(limits)])?;
        }
        append_stop(self.lanes, self.name, RunStop::Reason(reason.clone()))
    }

    /// Returns the time until the lane's own time limit or the shared one, whichever is first.
    fn compute_remaining_time(&self) -> Result<Option<Duration>> {
        let view = LaneView::without_observation(self.lanes, self.name)?;
        let limits = resolve_limits(&view, &view.load_settings(self.lanes)?);
        let used_time = Duration::from_millis(view.lane().usage.duration_ms);
        let lane_time = limits
            .seconds
            .map(|limit| Duration::from_secs(limit).saturating_sub(used_time));
        let shared_time = self.shared_limits.get_remaining_time();
        Ok(lane_time.into_iter().chain(shared_time).min())
    }
}

/// Returns the lane's own limits, with those from `settings` as defaults.
fn resolve_limits(view: &LaneView, settings: &Settings) -> Limits {
    view.lane().limits.or(Limits {
        rounds: settings.max_rounds,
        seconds: settings.max_time.map(|time| time.as_secs()),
        tokens: settings.max_tokens,
    })
}
