//! Recovers a turn whose command was killed. Its call counts, and a response that had arrived is
//! not requested again.

use std::path::PathBuf;

use super::context::LaneContext;
use crate::model::command::{TurnReport, TurnResponse, decide_interrupted_turn};
use crate::model::{ContentHash, Event, Phase};
use crate::provider::{CallCheckpoint, CallCheckpointKey};
use crate::store::LaneRecord;
use crate::{Result, sandbox, text};

/// Returns the checkpoint key of the latest turn in `record`.
pub(super) fn get_turn_checkpoint_key(record: &LaneRecord) -> Option<CallCheckpointKey> {
    let start = record
        .entries
        .iter()
        .rfind(|entry| entry.event.is_turn_start())?;
    Some(CallCheckpointKey {
        prefix: record.dir.join("turn"),
        seq: start.seq,
        key: ContentHash::compute(start.timestamp.to_string()),
    })
}

/// Stores the final `response` of the open turn in `record`.
pub(super) fn store_response(record: &LaneRecord, response: &str) -> Result<TurnResponse> {
    if record
        .lane
        .get_open_turn()
        .is_some_and(|turn| turn.phase == Phase::Plan)
    {
        let plan = format!("{}\n", response.trim());
        return Ok(TurnResponse::Plan(record.stage_plan(plan.as_bytes())?));
    }
    Ok(TurnResponse::Message(
        record.store_blob(response.as_bytes())?,
    ))
}

/// Ends the open turn in `record`, whose processes have exited, unless the journal has grown since.
pub(super) fn close_interrupted_turn(
    lanes: &LaneContext,
    record: &LaneRecord,
) -> Result<LaneRecord> {
    lanes.store.append(&record.lane.name, |latest| {
        if latest.entries.len() == record.entries.len() {
            remove_mount_points(lanes, latest)?;
            recover_turn_events(latest)
        } else {
            Ok(Vec::new())
        }
    })
}

/// Returns the file that lists the mount points of the latest turn in `record`.
pub(super) fn get_mount_point_list_path(record: &LaneRecord) -> PathBuf {
    record.dir.join("mount-points")
}

/// A planning turn is skipped, because another lane's writer may be using the same mount points.
fn remove_mount_points(lanes: &LaneContext, record: &LaneRecord) -> Result<()> {
    let turn = record.lane.get_open_turn();
    if turn.is_some_and(|turn| turn.phase != Phase::Plan)
        && let Ok(worktree) = lanes.get_worktree(&record.lane)
    {
        sandbox::remove_stale_mount_points(worktree.root(), &get_mount_point_list_path(record))?;
    }
    Ok(())
}

fn recover_turn_events(record: &LaneRecord) -> Result<Vec<Event>> {
    let (Some(_), Some(key)) = (record.lane.get_open_turn(), get_turn_checkpoint_key(record))
    else {
        return Ok(Vec::new());
    };
    let mut report = TurnReport {
        thread: None,
        call: None,
        response: None,
    };
    if let Some(checkpoint) = CallCheckpoint::read(&key.prefix, record.lane.get_writer())?
        && checkpoint.seq == key.seq
        && checkpoint.key == key.key
    {
        report.thread = checkpoint.thread.and_then(|thread| thread.parse().ok());
        report.call = Some(checkpoint.call);
        if let Some(response) = checkpoint.response
            && report.thread.is_some()
        {
            report.response = Some(store_response(
                record,
                &text::strip_control_codes(&response),
            )?);
        }
    }
    Ok(decide_interrupted_turn(&record.lane, report))
}
