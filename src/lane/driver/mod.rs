//! `wave` and `run`: loops that execute the same operations as the manual commands.

mod backoff;
mod start;
mod step;
mod stop;
mod unattended;

use serde::Serialize;

use self::start::submit_brief;
pub(super) use self::start::{check_new_run, start_run};
use self::step::execute_step;
pub(super) use self::stop::record_error;
use self::unattended::NoSharedLimits;
pub(super) use self::unattended::{DriveResult, LaneDriver, SharedLimits};
use super::context::LaneContext;
use super::job::{self, POLL_INTERVAL};
use super::observe::LaneView;
use super::ops::show::{ReviewMaterial, build_review_material};
use super::ops::status::{Status, build_status, get_status};
use super::ops::{plan, release};
use super::options::{Brief, Options, RunOptions};
use super::reconcile::load_view;
use super::scan::WorktreeCache;
use crate::Result;
use crate::model::command::{self, DriverAction};
use crate::model::{Approval, CloseReason, LaneName, NextStep, StopReason};

/// How often a step may repeat with no new event, as it does while other commands hold the locks.
const MAX_IDLE_STEPS: u32 = 50;

/// Where [`Lanes::wave`](super::Lanes::wave) stopped.
#[derive(Debug, Clone)]
pub enum WaveResult {
    /// A gate needs a verdict on this.
    AwaitingVerdict(Box<ReviewMaterial>),
    /// Only the user can take the next step.
    AwaitingUser(Box<Status>),
    /// The lane is released or closed.
    Done(Box<RunResult>),
}

/// Where [`Lanes::run`](super::Lanes::run) stopped.
#[derive(Debug, Clone, Serialize)]
pub struct RunResult {
    /// Why it stopped before the lane was approved. `None` if the lane is released.
    #[serde(rename = "stop")]
    pub stop_reason: Option<StopReason>,
    /// The command that pushes the receipt, if this run wrote one.
    pub push_receipts: Option<String>,
    /// The lane's status afterwards.
    pub status: Status,
}

/// Detects that steps no longer change a lane, so that no loop runs forever.
#[derive(Default)]
struct StallDetector {
    last_state: Option<(usize, NextStep)>,
    idle_count: u32,
}

impl StallDetector {
    fn has_stalled(&mut self, view: &LaneView) -> bool {
        let state = Some((view.record.entries.len(), view.get_next_step()));
        self.idle_count = if state == self.last_state {
            self.idle_count + 1
        } else {
            0
        };
        self.last_state = state;
        if self.idle_count > 1 {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.idle_count > MAX_IDLE_STEPS
    }
}

pub(super) fn wave(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
) -> Result<WaveResult> {
    submit_brief(
        lanes,
        name,
        plan::redact_brief(lanes, brief)?.as_ref(),
        options,
    )?;
    let _driver_lock = job::acquire_driver_lock(lanes, name)?;
    let mut stall_detector = StallDetector::default();
    loop {
        let view = load_driver_view(lanes, name)?;
        let action = if stall_detector.has_stalled(&view) {
            DriverAction::Stop(StopReason::UserActionRequired)
        } else {
            command::decide_wave_action(view.lane(), &view.observation)
        };
        match action {
            DriverAction::Execute(step) => execute_step(lanes, name, &step, options)?,
            DriverAction::Show(gate) => {
                let material = build_review_material(lanes, &view, gate, false)?;
                return Ok(WaveResult::AwaitingVerdict(material.into()));
            }
            DriverAction::Stop(_) => {
                return Ok(WaveResult::AwaitingUser(build_status(lanes, &view)?.into()));
            }
            DriverAction::Finish => return Ok(WaveResult::Done(finish_run(lanes, &view)?.into())),
        }
    }
}

pub(super) fn run(
    lanes: &LaneContext,
    name: &LaneName,
    brief: Option<&Brief>,
    options: &Options,
    run_options: &RunOptions,
) -> Result<RunResult> {
    let brief = plan::redact_brief(lanes, brief)?;
    start_run(lanes, name, brief.as_ref(), options, run_options)?;
    let _driver_lock = job::acquire_driver_lock(lanes, name)?;
    let driver = LaneDriver {
        lanes,
        name,
        options,
        run_options,
        shared_limits: &NoSharedLimits,
    };
    match driver.drive_lane()? {
        DriveResult::Finished(view) => {
            finish_run(lanes, &view).inspect_err(|error| record_error(lanes, name, error))
        }
        DriveResult::Stopped(reason) => Ok(RunResult {
            stop_reason: Some(reason),
            push_receipts: None,
            status: get_status(lanes, name)?,
        }),
    }
}

fn load_driver_view(lanes: &LaneContext, name: &LaneName) -> Result<LaneView> {
    lanes.context.cancellation.check()?;
    let mut view = load_view(lanes, name, &WorktreeCache::default())?;
    view.observation.is_busy |= job::has_running_job(lanes, name)?;
    if view.lane().close_reason == Some(CloseReason::Abandoned) {
        view.lane().ensure_open()?;
    }
    Ok(view)
}

fn finish_run(lanes: &LaneContext, view: &LaneView) -> Result<RunResult> {
    if view.get_next_step() != NextStep::Release && !has_landed_on_approval(view) {
        let status = build_status(lanes, view)?;
        return Ok(RunResult {
            stop_reason: None,
            push_receipts: None,
            status,
        });
    }
    let release = release::release(lanes, view.name())?;
    Ok(RunResult {
        stop_reason: None,
        push_receipts: Some(release.push_receipts),
        status: release.status,
    })
}

/// An adopted branch that was pushed earlier lands with its approval, and still needs its release.
fn has_landed_on_approval(view: &LaneView) -> bool {
    let Some(work) = &view.lane().work else {
        return false;
    };
    let is_current = |approval: &Approval| {
        let snapshot = view.scan.take_snapshot(&work.excluded_paths);
        matches!(snapshot, Ok(Ok(snapshot)) if snapshot.tree == approval.diff.tree)
    };
    work.adoption.is_some()
        && work
            .approval
            .as_ref()
            .is_some_and(|approval| !approval.is_released && is_current(approval))
}
