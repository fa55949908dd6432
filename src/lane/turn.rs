//! One turn on a lane's thread, from the event that starts it to the events that end it.

use std::time::Duration;

use super::interrupted_turn::{
    close_interrupted_turn, get_mount_point_list_path, get_turn_checkpoint_key, store_response,
};
use super::job::discard_job_output;
use super::locks::{HoldsLaneLock, LaneLock, Locks, WriteLock};
use super::session::LaneSession;
use super::writer::check_writer;
use crate::model::command::{TurnReport, decide_default_writer, decide_turn_end};
use crate::model::{
    Event, Failure, FailureKind, Lane, LaneCommand, Phase, PlanSource, ThreadId, TurnOutcome,
};
use crate::provider::{self, CallOptions, Capability, TurnRequest};
use crate::sys::process::ProcessOptions;
use crate::{Error, Result, config, sandbox};

/// The locks under which a turn can run.
pub(super) trait TurnLock: Locks {
    fn build_process_options(&self, timeout: Option<Duration>) -> ProcessOptions<'_>;
}

impl TurnLock for LaneLock {
    fn build_process_options(&self, timeout: Option<Duration>) -> ProcessOptions<'_> {
        ProcessOptions {
            timeout: timeout.unwrap_or(config::READ_TIMEOUT),
            tag: self.get_process_tag().clone(),
            lock: None,
        }
    }
}

impl TurnLock for WriteLock {
    fn build_process_options(&self, timeout: Option<Duration>) -> ProcessOptions<'_> {
        let (file, tag) = self.get_inheritable_lock();
        ProcessOptions {
            timeout: timeout.unwrap_or(config::WRITE_TIMEOUT),
            tag: tag.clone(),
            lock: Some(file),
        }
    }
}

/// Records `start`, runs the turn that it announces, and returns the writer's final response.
pub(super) fn run_turn(
    session: &LaneSession<impl TurnLock>,
    start: Event,
    request: &TurnRequest,
    timeout: Option<Duration>,
) -> Result<String> {
    let lanes = session.lanes;
    let capability = match request.thread {
        Some(_) => Capability::Resume,
        None => Capability::Plan,
    };
    let writer = session.lane().select_writer(request.settings.writer);
    check_writer(lanes, session.lane(), writer, capability)?;
    provider::check_turn(&lanes.context, writer, request)?;
    lanes.context.cancellation.check()?;

    discard_job_output(lanes, session.name())?;
    let list_path = get_mount_point_list_path(&session.record);
    sandbox::save_mount_point_list(&request.containment.policy, &list_path)?;
    let is_write = matches!(start, Event::WriteStarted(_));
    let selection = decide_default_writer(session.lane(), request.settings.writer);
    let record = session.append(selection.into_iter().chain([start]))?;
    if is_write {
        record.mark_written()?;
    }
    let mut thread = request.thread.cloned();
    let checkpoint_key = get_turn_checkpoint_key(&record);
    let result = record.create_transcript_prefix().and_then(|transcript| {
        let options = CallOptions {
            process: session.locks.build_process_options(timeout),
            transcript: Some(&transcript),
            checkpoint_key: checkpoint_key.as_ref(),
        };
        provider::run_turn(
            &lanes.context,
            writer,
            request,
            &options,
            &mut |id: &ThreadId| {
                if thread.replace(id.clone()).is_none() {
                    session.append([Event::ThreadAssigned {
                        thread: Some(id.clone()),
                    }])?;
                }
                Ok(())
            },
        )
    });
    let result = match result {
        Ok(result) => result,
        Err(error @ Error::Interrupted(_)) => {
            close_interrupted_turn(lanes, &lanes.load_record(session.name())?)?;
            return Err(error);
        }
        Err(error) => {
            session.append([Event::TurnEnded {
                outcome: TurnOutcome::Failed(error.to_string()),
            }])?;
            return Err(error);
        }
    };
    let response = match &result.response {
        Ok(response) => Ok(store_response(&record, response)?),
        Err(failure) => Err(failure),
    };
    let report = TurnReport {
        thread,
        call: result.call,
        response,
    };
    session.append(decide_turn_end(&record.lane, report))?;
    Ok(result
        .response
        .map_err(|failure| add_resume_hint(failure, &record.lane))?)
}

/// Adds the command that continues `lane`, whose open turn failed, to the hint of `failure`.
fn add_resume_hint(mut failure: Failure, lane: &Lane) -> Failure {
    let command = match lane.get_open_turn().map(|turn| turn.phase) {
        Some(Phase::Plan) if lane.pending_plan.is_some() => LaneCommand::Plan,
        Some(Phase::Impl) => LaneCommand::Implement,
        _ => LaneCommand::Revise,
    };
    match failure.kind {
        FailureKind::Missing | FailureKind::NotStarted | FailureKind::Sandbox => {}
        FailureKind::ThreadLost
            if command != LaneCommand::Plan && lane.get_plan_source() == PlanSource::Generated =>
        {
            let plan = LaneCommand::Plan.format(&lane.name);
            failure.hint =
                format!("plan again on a new thread with `{plan}`; the lane keeps its work");
        }
        _ => {
            let command = command.format(&lane.name);
            failure.hint = format!("{}; `{command}` continues the lane", failure.hint);
        }
    }
    failure
}
