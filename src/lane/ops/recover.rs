//! `recover`: repairs a lane after a crash, a lost plan file, a deleted worktree or a damaged
//! journal.

use super::recover_worktree::recover_worktree;
use super::status::{StatusList, get_status};
use crate::lane::context::LaneContext;
use crate::lane::locks::{LockOwner, ReviewLock, find_active_writer, get_lane_lock_path};
use crate::lane::session::LaneSession;
use crate::model::{LaneCommand, LaneName, RefusalReason, RestoreAction, WorktreeState};
use crate::sys::{files, lock};
use crate::{Error, Result};

/// Repairs the lane `name`, or every open lane. Refuses while a process is working on one.
///
/// It records an interrupted turn, restores a lost plan file or a deleted worktree, and repairs a
/// damaged journal. It approves nothing. A lock needs no recovery, because the kernel releases it.
pub(in crate::lane) fn recover(lanes: &LaneContext, name: Option<&LaneName>) -> Result<StatusList> {
    let lane_names = match name {
        Some(name) => vec![name.clone()],
        None => lanes.store.list_open_lanes()?,
    };
    let mut statuses = Vec::new();
    for lane_name in &lane_names {
        if let Err(Error::State { .. }) = lanes.store.load(lane_name) {
            let backup_path = lanes.store.repair_journal(lane_name)?;
            lanes.warn(format!(
                "`{lane_name}` lost journal lines, so its approvals are revoked; the original is {}",
                backup_path.display()
            ));
        }
        if name.is_some() || lanes.store.load(lane_name)?.is_some() {
            recover_lane(lanes, lane_name)?;
            statuses.push(get_status(lanes, lane_name)?);
        }
    }
    Ok(StatusList {
        lanes: statuses,
        closed_count: 0,
        broken_lanes: Vec::new(),
    })
}

fn recover_lane(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    ensure_idle(lanes, name)?;
    let session = LaneSession::<ReviewLock>::open(lanes, name, "recover")?;
    let record = &session.record;
    if session.plan.is_none()
        && let Some(plan) = &record.lane.plan
    {
        let hash = plan
            .approval
            .as_ref()
            .map_or(&plan.generated_hash, |(approved_hash, _)| approved_hash);
        files::write_atomic(&record.plan_path(), &record.load_blob(hash.as_str())?)?;
        lanes.note(format!("restored {}", record.plan_path().display()));
    }
    if let Some(work) = session.work()
        && session.observation.worktree == WorktreeState::NotCheckedOut(RestoreAction::Recover)
    {
        recover_worktree(lanes, record, work)?;
    }
    Ok(())
}

/// Refuses while a command has the lane's lock, or a writer is active in its worktree.
fn ensure_idle(lanes: &LaneContext, name: &LaneName) -> Result<()> {
    let lane = lanes.load_record(name)?.lane;
    let lock_path = get_lane_lock_path(lanes, name);
    if let Some(owner) = LockOwner::read(&lock_path)?
        && lock::is_locked(&lock_path).unwrap_or(true)
    {
        let wait = LaneCommand::Wait.format(name);
        return Err(Error::input(
            format!("{} is still running", owner.describe()),
            format!("let it finish with `{wait}`, or stop it with `twogate cancel {name}`"),
        ));
    }
    match find_active_writer(lanes, lane.location.worktree.as_deref())? {
        Some(writer) => Ok(lane.refuse(RefusalReason::WriterRunning(writer))?),
        None => Ok(()),
    }
}
