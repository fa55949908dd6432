//! Executes one step of a lane, with the same operation as the manual command.

use itertools::Itertools;

use crate::lane::context::LaneContext;
use crate::lane::job;
use crate::lane::locks::WriteLock;
use crate::lane::observe::LaneView;
use crate::lane::ops::review::{ReviewSession, run_gate};
use crate::lane::ops::write::{find_starting_tree, lock_for_writing, write};
use crate::lane::ops::{checks, plan, rebase, recover};
use crate::lane::options::Options;
use crate::lane::session::LaneSession;
use crate::model::{Gate, LaneName, NextStep, Phase, StopReason};
use crate::{Error, Result};

/// Executes `step`, unless another command has done so by the time that the locks are acquired.
pub(super) fn execute_step(
    lanes: &LaneContext,
    name: &LaneName,
    step: &NextStep,
    options: &Options,
) -> Result<()> {
    let is_current = |view: &LaneView| view.get_next_step() == *step;
    match step {
        NextStep::Wait => {
            if !job::wait_until_idle(lanes, name, lanes.load_head_settings()?.lock_timeout)? {
                return Err(Error::input(
                    format!("timed out waiting for `{name}`"),
                    format!("`twogate wait {name}` waits for as long as it takes"),
                ));
            }
        }
        NextStep::Recover => {
            recover::recover(lanes, Some(name))?;
        }
        NextStep::Plan | NextStep::Revise(Gate::Plan) => {
            let session = LaneSession::open(lanes, name, "plan")?;
            if is_current(&session) && *step == NextStep::Plan {
                plan::generate_plan(&session, None, options)?;
            } else if is_current(&session) {
                plan::revise_plan(&session, None, options)?;
            }
        }
        NextStep::Review { .. } => {
            let session = ReviewSession::open(lanes, name, "gate")?;
            if is_current(session.view()) {
                let result = run_gate(session, options)?;
                let verdict = if result.approved() {
                    "approved".to_owned()
                } else {
                    format!(
                        "rejected: {}",
                        result.findings.iter().map(|finding| finding.id).join(", ")
                    )
                };
                lanes.note(format!(
                    "{name}: the {} was {verdict}",
                    result.gate.subject_name()
                ));
            }
        }
        NextStep::Rebase => {
            let session = LaneSession::open(lanes, name, "rebase")?;
            if is_current(&session) {
                rebase::rebase_locked(session, None)?;
            }
        }
        _ => {
            let phase = if *step == NextStep::Implement {
                Phase::Impl
            } else {
                Phase::Revise
            };
            let session = lock_for_writing(lanes, name, phase, options)?;
            if is_current(&session) {
                write(session, phase, None, options)?;
            }
        }
    }
    Ok(())
}

/// Runs the checks first, so that the writer is never asked to fix what it did not break.
pub(super) fn run_first_write(
    mut session: LaneSession<WriteLock>,
    options: &Options,
) -> Result<Option<StopReason>> {
    let settings = session.load_settings()?;
    if !settings.checks.is_empty() {
        let start = find_starting_tree(session.lanes, &session)?;
        for check in &settings.checks {
            let outcome = checks::run_check(
                &session,
                &settings,
                check,
                &start.tree,
                &start.excluded_paths,
            )?;
            if let Some(failure) = checks::describe_failure(check, &outcome) {
                session.lanes.note(failure);
                return Ok(Some(StopReason::BaselineCheckFailed(check.name.clone())));
            }
        }
        session = session.refresh()?;
    }
    write(session, Phase::Impl, None, options)?;
    Ok(None)
}
