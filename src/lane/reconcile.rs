//! Appends events for external changes: an interrupted turn, a branch switch, or a commit of the
//! approved change. Whichever command observes one first records it.

use std::rc::Rc;

use super::base_retention::{replace_missing_base, update_base_ref};
use super::broken::BrokenLane;
use super::context::LaneContext;
use super::interrupted_turn::close_interrupted_turn;
use super::locks::{Locks, Unlocked, find_active_writer, get_lane_lock_path};
use super::observe::LaneView;
use super::scan::{WorktreeCache, WorktreeScan};
use super::side_effects::compute_side_effects;
use super::tracking::location::{self, LocationStatus};
use super::tracking::publication::find_landed_commit;
use super::turn_changes::{compute_turn_changes, detect_modified_outputs};
use crate::model::{
    CloseReason, Event, Lane, LaneLocation, LaneName, Phase, RestoreAction, WorktreeState,
};
use crate::store::LaneRecord;
use crate::sys::lock;
use crate::{Error, Result, receipt};

/// Observes the lane `name` without a lock.
pub(super) fn load_view(
    lanes: &LaneContext,
    name: &LaneName,
    cache: &WorktreeCache,
) -> Result<LaneView> {
    reconcile::<Unlocked>(lanes, lanes.load_record(name)?, cache)
}

/// Observes each open lane that satisfies `predicate`. One that is found to have landed is
/// included. The lanes that cannot be observed are returned separately.
pub(super) fn load_open_views(
    lanes: &LaneContext,
    cache: &WorktreeCache,
    predicate: impl Fn(&Lane) -> bool,
) -> Result<(Vec<LaneView>, Vec<BrokenLane>)> {
    let mut views = Vec::new();
    let mut broken_lanes = Vec::new();
    for name in lanes.store.list_open_lanes()? {
        let result = lanes.store.load(&name).and_then(|record| {
            record
                .filter(|record| predicate(&record.lane))
                .map(|record| reconcile::<Unlocked>(lanes, record, cache))
                .transpose()
        });
        match result {
            Ok(view) => views.extend(view),
            Err(error) => broken_lanes.push(BrokenLane::new(lanes, &name, error)?),
        }
    }
    Ok((views, broken_lanes))
}

/// Returns the open lanes, other than `name`, whose work is checked out in `worktree`.
pub(super) fn list_checked_out_lanes(
    lanes: &LaneContext,
    name: &LaneName,
    worktree: Option<&str>,
) -> Result<Vec<LaneView>> {
    let cache = WorktreeCache::shallow();
    let mut views = Vec::new();
    for other in lanes.list_worktree_lanes(worktree)? {
        if other.name != *name {
            views.push(load_view(lanes, &other.name, &cache)?);
        }
    }
    views.retain(|view| view.work().is_some() && !view.observation.worktree.is_not_checked_out());
    Ok(views)
}

/// Observes the lane in `record` for a caller that holds `L`, and records the external changes.
pub(super) fn reconcile<L: Locks>(
    lanes: &LaneContext,
    record: LaneRecord,
    cache: &WorktreeCache,
) -> Result<LaneView> {
    let name = record.lane.name.clone();
    let view = match record_external_changes::<L>(lanes, record, cache) {
        Err(error @ Error::State { .. }) => {
            let mut is_replaced = false;
            let result = lanes.store.append(&name, |latest| {
                let event = replace_missing_base(lanes, latest)?;
                is_replaced = event.is_some();
                Ok(Vec::from_iter(event))
            });
            match result {
                Ok(record) if is_replaced => {
                    lanes.warn(format!(
                        "git no longer has the base commit of `{name}`, so the lane now builds on \
                         the commit that replaced it"
                    ));
                    record_external_changes::<L>(lanes, record, cache)?
                }
                _ => return Err(error),
            }
        }
        result => result?,
    };
    if !cache.is_shallow() || !view.lane().is_open() {
        update_base_ref(&lanes.repo, &view.record);
    }
    Ok(view)
}

fn record_external_changes<L: Locks>(
    lanes: &LaneContext,
    mut record: LaneRecord,
    cache: &WorktreeCache,
) -> Result<LaneView> {
    let mut retry_cache = None;
    loop {
        let cache = retry_cache.as_ref().unwrap_or(cache);
        let own_scan = cache.find_scan(&lanes.repo, record.lane.location.worktree.as_deref())?;
        let scan = own_scan
            .clone()
            .unwrap_or_else(|| WorktreeScan::new(lanes.repo.clone()));
        let mut view = LaneView::new(record, scan)?;
        if !view.lane().is_open() {
            return Ok(view);
        }
        view.observation.is_busy =
            !L::HOLDS_LANE && lock::is_locked(&get_lane_lock_path(lanes, view.name()))?;
        observe_writer::<L>(lanes, &mut view)?;
        // On a read-only file system, the events are applied to the view and not recorded.
        let is_read_only = lanes.repo.is_read_only();
        if has_interrupted_turn(&view) && !is_read_only {
            record = close_interrupted_turn(lanes, &view.record)?;
            continue;
        }
        let mut reconciler = Reconciler {
            lanes,
            cache,
            view,
            events: Vec::new(),
        };
        reconciler.detect_changes::<L>(own_scan.as_ref())?;
        let Reconciler {
            mut view, events, ..
        } = reconciler;
        if events.is_empty() || view.observation.is_busy || is_read_only {
            return Ok(view);
        }
        let mut is_current = true;
        view.record = lanes.store.append(view.name(), |latest| {
            is_current = latest.entries.len() == view.record.entries.len();
            if is_current {
                write_missing_receipt(&view)?;
            }
            Ok(if is_current { events } else { Vec::new() })
        })?;
        if is_current {
            return Ok(view);
        }
        // Another command appended after the journal was read, so the scan may predate its changes.
        record = view.record;
        retry_cache = Some(cache.to_empty());
    }
}

/// A lane that has landed by a push may not have been released.
fn write_missing_receipt(view: &LaneView) -> Result<()> {
    let lane = view.lane();
    if let Some(CloseReason::Landed(_)) = lane.close_reason
        && let Ok(approval) = lane.get_valid_approval(&view.observation)
        && !approval.is_released
    {
        receipt::write_receipt(&view.repo, lane, approval)?;
    }
    Ok(())
}

fn observe_writer<L: Locks>(lanes: &LaneContext, view: &mut LaneView) -> Result<()> {
    if !L::HOLDS_TREE {
        let worktree = view.lane().location.worktree.as_deref();
        view.observation.writer = find_active_writer(lanes, worktree)?;
    }
    Ok(())
}

/// Whether a turn is open although its command is gone. A planning turn has no writer to wait for.
fn has_interrupted_turn(view: &LaneView) -> bool {
    let observation = &view.observation;
    let turn = view.lane().get_open_turn();
    !observation.is_busy
        && turn.is_some_and(|turn| observation.writer.is_none() || turn.phase == Phase::Plan)
}

/// Each event is applied to `view` at once, because the next detection depends on it.
struct Reconciler<'a> {
    lanes: &'a LaneContext,
    cache: &'a WorktreeCache,
    view: LaneView,
    events: Vec<Event>,
}

impl Reconciler<'_> {
    fn queue_event(&mut self, event: Event) {
        self.view.record.lane.apply(&event);
        self.events.push(event);
    }

    /// `own_scan` is `None` if the lane's worktree no longer exists.
    fn detect_changes<L: Locks>(&mut self, own_scan: Option<&Rc<WorktreeScan>>) -> Result<()> {
        let Some(work) = self.view.work() else {
            return Ok(());
        };
        if work.is_recovering {
            self.view.observation.worktree = WorktreeState::NotCheckedOut(RestoreAction::Recover);
            return Ok(());
        }
        if work.pending_scan.is_some() && own_scan.is_some() {
            if self.view.observation.writer.is_some() {
                return Ok(());
            }
            self.detect_turn_changes()?;
            if !self.view.lane().is_open() {
                return Ok(());
            }
        }
        let view = &self.view;
        if let Some(commit) = find_landed_commit(&view.scan, view.lane(), &view.observation)? {
            self.queue_event(Event::Closed(CloseReason::Landed(commit)));
            return Ok(());
        }
        match location::locate_changes(self.lanes, &view.record, own_scan, self.cache)? {
            LocationStatus::NotCheckedOut(action) => {
                self.view.observation.worktree = WorktreeState::NotCheckedOut(action);
            }
            LocationStatus::Unchanged => {
                if !self.cache.is_shallow() {
                    self.view.scan_worktree()?;
                    self.detect_commit_on_other_branch()?;
                }
            }
            LocationStatus::Moved(location, scan) => {
                self.view.repo = scan.repo.clone();
                self.view.scan = scan;
                self.queue_event(Event::LocationChanged { location });
                observe_writer::<L>(self.lanes, &mut self.view)?;
                self.view.scan_worktree()?;
            }
        }
        Ok(())
    }

    /// Queues the events that describe what the last turn did to the worktree.
    fn detect_turn_changes(&mut self) -> Result<()> {
        let Some(work) = self.view.work() else {
            return Ok(());
        };
        detect_modified_outputs(&self.view, work)?;
        for event in compute_side_effects(self.lanes, &self.view, work)? {
            self.queue_event(event);
        }
        if let Some(event) = compute_turn_changes(&self.view)? {
            // `ChangesRecorded` also clears the pending checkpoint, so an empty report is redundant.
            self.events.retain(
                |event| !matches!(event, Event::SideEffectsRecorded(effects) if effects.is_empty()),
            );
            self.queue_event(event);
        }
        Ok(())
    }

    /// Detects that the lane's edits were committed on another branch between two commands.
    fn detect_commit_on_other_branch(&mut self) -> Result<()> {
        let view = &self.view;
        let (Some(work), WorktreeState::CheckedOut(state)) =
            (view.work(), &view.observation.worktree)
        else {
            return Ok(());
        };
        let branch =
            location::find_branch_with_changes(&view.repo, &view.record, work, &state.tree)?;
        if branch.is_none() {
            return Ok(());
        }
        let work = work.clone();
        let location = LaneLocation {
            branch,
            ..view.lane().location.clone()
        };
        self.queue_event(Event::LocationChanged { location });
        let view = &mut self.view;
        let action =
            location::get_restore_action(self.lanes, &view.record, &work, Some(&view.repo))?;
        view.observation.worktree = WorktreeState::NotCheckedOut(action);
        Ok(())
    }
}
