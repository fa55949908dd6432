//! How each event changes a lane.

mod adoption;
mod checkpoints;
mod checks;
mod review;
mod turns;
mod work;

use std::collections::BTreeMap;

use super::{Event, Gate, Lane, LaneLocation, LaneName, Limits, UsageTotals};

impl Lane {
    /// Returns the lane that results from `events`.
    pub fn replay<'a>(name: LaneName, events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut effective_events: Vec<&Event> = Vec::new();
        for event in events {
            if *event != Event::TurnNotStarted {
                effective_events.push(event);
            } else if let Some(index) = effective_events
                .iter()
                .rposition(|event| event.is_turn_start())
            {
                effective_events.remove(index);
            }
        }
        let mut lane = Self::new(name);
        for event in effective_events {
            lane.apply(event);
        }
        lane
    }

    fn new(name: LaneName) -> Self {
        Self {
            name,
            location: LaneLocation::default(),
            managed_worktree: None,
            is_worktree_ready: false,
            writer: None,
            pending_plan: None,
            plan: None,
            work: None,
            turn: None,
            shown: BTreeMap::new(),
            rejections: BTreeMap::new(),
            verdict_count: 0,
            findings: Vec::new(),
            requests: Vec::new(),
            limits: Limits::default(),
            usage: UsageTotals::default(),
            stop: None,
            close_reason: None,
        }
    }

    /// Applies one event. [`Event::TurnNotStarted`] cancels an earlier event, so only
    /// [`Lane::replay`] can apply it.
    pub fn apply(&mut self, event: &Event) {
        self.usage.apply(event);
        if let Some(work) = &mut self.work {
            work.apply(event);
        }
        if event.clears_stop() {
            self.stop = None;
        }
        match event {
            Event::Opened { worktree } => {
                *self = Self::new(self.name.clone());
                self.location.worktree.clone_from(worktree);
            }
            Event::BriefSet { brief } => self.apply_brief(brief),
            Event::WorktreeCreated(managed) => {
                self.location.worktree = Some(managed.worktree.clone());
                self.managed_worktree = Some(managed.clone());
                self.is_worktree_ready = false;
            }
            Event::WorktreeReady => self.is_worktree_ready = true,
            Event::PlanStarted { brief, notes } => {
                self.apply_plan_start(brief.as_ref(), notes.as_deref());
            }
            Event::WriterSelected { writer } => self.apply_writer(*writer),
            Event::ThreadAssigned { thread } => self.apply_thread(thread.as_ref()),
            Event::PlanGenerated { plan } => self.apply_generated_plan(plan),
            Event::PlanSupplied(plan) => self.apply_supplied_plan(plan),
            Event::ChangeAdopted { intent, change } => self.apply_adoption(intent, change),
            Event::WriteStarted(start) => self.apply_write_start(start),
            Event::TurnEnded { outcome } => self.apply_turn_end(outcome),
            Event::ChangesRecorded { change, .. } => {
                self.record_author(change);
                self.close_if_unchanged(change);
            }
            Event::Shown {
                subject,
                findings,
                reviewer,
            } => {
                self.apply_display(subject, findings, reviewer);
            }
            Event::GateStarted { gate } => self.revoke_approval(*gate),
            Event::VerdictRecorded(verdict) => self.apply_verdict(verdict),
            Event::CheckCompleted {
                name,
                definition,
                diff,
                failure,
                ..
            } => {
                self.apply_check_result(name, definition.as_ref(), diff, failure.as_ref());
            }
            Event::Waived {
                finding,
                reason,
                reviewer,
            } => {
                self.waive_check(*finding, reviewer);
                self.apply_waiver(*finding, reason, reviewer);
            }
            Event::LocationChanged { location } => self.location = location.clone(),
            // A change that landed on its own branch can need a new base before it is merged.
            Event::Rebased { .. } => self.close_reason = None,
            Event::LimitsSet(limits) => self.limits = limits.or(self.limits),
            Event::RunStopped(stop) => self.stop = Some(stop.clone()),
            Event::Closed(reason) => self.close_reason = Some(reason.clone()),
            Event::JournalRepaired => {
                self.revoke_approval(Gate::Plan);
                self.revoke_approval(Gate::Review);
                self.shown.clear();
                if let Some(plan) = &mut self.plan {
                    plan.last_approved = None;
                }
            }
            Event::SideEffectsRecorded(_)
            | Event::Unignored { .. }
            | Event::UndoStarted(_)
            | Event::UndoFinished(_)
            | Event::RecoveryStarted
            | Event::RecoveryFinished { .. } => self.apply_checkpoint_event(event),
            Event::ResponseStored { .. }
            | Event::PathExcluded { .. }
            | Event::FixesStarted(_)
            | Event::FixesFinished { .. }
            | Event::ConflictsMerged(_)
            | Event::RebaseStarted(_)
            | Event::ApprovalTransferred
            | Event::Released
            | Event::CallRecorded { .. }
            | Event::ReviewStarted { .. }
            | Event::RateLimitWaited { .. }
            | Event::RetryWaited { .. }
            | Event::TurnNotStarted => {}
        }
    }

    fn revoke_approval(&mut self, gate: Gate) {
        match (gate, &mut self.plan, &mut self.work) {
            (Gate::Plan, Some(plan), _) => plan.approval = None,
            (Gate::Review, _, Some(work)) => {
                work.approval = None;
                work.pending_approval = None;
            }
            _ => {}
        }
    }
}
