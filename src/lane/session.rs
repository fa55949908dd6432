//! A lane that was observed under locks. The type parameter says which locks are held.

use std::ops::Deref;

use super::context::LaneContext;
use super::locks::{AcquireLocks, LaneLock, Locks, ReadLock, ReviewLock, Unlocked};
use super::observe::LaneView;
use super::reconcile::reconcile;
use super::scan::WorktreeCache;
use crate::Result;
use crate::config::Settings;
use crate::model::{Event, LaneName};
use crate::store::LaneRecord;

pub(super) struct LaneSession<'a, L> {
    pub lanes: &'a LaneContext,
    pub locks: L,
    pub view: LaneView,
}

impl<L> Deref for LaneSession<'_, L> {
    type Target = LaneView;

    fn deref(&self) -> &LaneView {
        &self.view
    }
}

impl<'a, L: AcquireLocks> LaneSession<'a, L> {
    /// Acquires the locks for `command`, and then observes the lane.
    pub fn open(lanes: &'a LaneContext, name: &LaneName, command: &str) -> Result<Self> {
        let mut lane = lanes.load_record(name)?.lane;
        loop {
            let worktree = lanes.get_worktree(&lane)?;
            let locks = L::acquire_in(lanes, name, worktree.worktree_name(), command)?;
            let session = Self::new(lanes, name, locks, &WorktreeCache::default())?;
            if !L::HOLDS_TREE || session.repo.worktree_name() == worktree.worktree_name() {
                return Ok(session);
            }
            // The lane has moved to another worktree, which has its own lock.
            lane = session.view.record.lane;
        }
    }
}

impl<'a, L: Locks> LaneSession<'a, L> {
    /// Observes the lane `name` under `locks`.
    pub fn new(
        lanes: &'a LaneContext,
        name: &LaneName,
        locks: L,
        cache: &WorktreeCache,
    ) -> Result<Self> {
        let view = reconcile::<L>(lanes, lanes.load_record(name)?, cache)?;
        Ok(Self { lanes, locks, view })
    }

    /// Observes the lane again, and leaves this session as it is.
    pub fn observe(&self, cache: &WorktreeCache) -> Result<LaneView> {
        reconcile::<L>(self.lanes, self.lanes.load_record(self.name())?, cache)
    }

    /// Replays the journal and scans the worktree again.
    pub fn refresh(self) -> Result<Self> {
        Ok(Self {
            view: self.observe(&WorktreeCache::default())?,
            ..self
        })
    }

    /// Replays the journal again, when the worktree cannot have changed.
    pub fn refresh_journal(self) -> Result<Self> {
        Ok(Self {
            view: self.observe(&self.to_cache())?,
            ..self
        })
    }

    /// Appends `events` to the journal. The session shows them after a refresh.
    pub fn append(&self, events: impl IntoIterator<Item = Event>) -> Result<LaneRecord> {
        self.lanes.append(self.name(), events)
    }

    pub fn load_settings(&self) -> Result<Settings> {
        self.view.load_settings(self.lanes)
    }
}

impl<'a> LaneSession<'a, Unlocked> {
    pub fn without_locks(lanes: &'a LaneContext, name: &LaneName) -> Result<Self> {
        Self::new(lanes, name, Unlocked, &WorktreeCache::default())
    }
}

impl<'a> LaneSession<'a, ReadLock> {
    /// Also acquires the lane's lock.
    pub fn lock_lane(self, command: &str) -> Result<LaneSession<'a, ReviewLock>> {
        let lane = LaneLock::acquire(self.lanes, self.name(), command)?;
        let locks = ReviewLock {
            lane,
            _read: self.locks,
        };
        Ok(LaneSession {
            lanes: self.lanes,
            locks,
            view: self.view,
        })
    }
}
