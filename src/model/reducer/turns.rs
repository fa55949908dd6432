//! The events of planning and writing turns.

use crate::model::{
    Author, Change, ChangeRequest, CloseReason, ClosedState, ContentHash, Gate, Lane, PendingPlan,
    Phase, Plan, PlanHash, PlanSource, Provider, RequestContent, ThreadId, Turn, TurnOutcome, Work,
    WriteStart,
};

impl Lane {
    pub(super) fn apply_brief(&mut self, brief: &ContentHash) {
        let Some(plan) = &mut self.plan else {
            self.pending_plan = Some(PendingPlan {
                brief: brief.clone(),
                thread: None,
            });
            return;
        };
        plan.brief = brief.clone();
        plan.approval = None;
        self.pending_plan = None;
        self.shown.remove(&Gate::Plan);
        self.add_request(Gate::Plan, RequestContent::BriefReplaced);
    }

    /// A thread belongs to one provider, so another `writer` starts without one.
    pub(super) fn apply_writer(&mut self, writer: Provider) {
        if self.writer.replace(writer) == Some(writer) {
            return;
        }
        if let Some(pending_plan) = &mut self.pending_plan {
            pending_plan.thread = None;
        }
        if let Some(plan) = &mut self.plan {
            plan.thread = None;
        }
    }

    pub(super) fn apply_thread(&mut self, thread: Option<&ThreadId>) {
        self.writer = Some(self.get_writer());
        let is_planning = self
            .turn
            .as_ref()
            .is_none_or(|turn| turn.phase == Phase::Plan);
        match (&mut self.pending_plan, &mut self.plan) {
            (Some(pending_plan), _) if is_planning => pending_plan.thread = thread.cloned(),
            (_, Some(plan)) => plan.thread = thread.cloned(),
            _ => {}
        }
    }

    pub(super) fn record_author(&mut self, change: &Change) {
        let author = Author::Model(self.get_writer());
        if let Some(work) = &mut self.work
            && !change.is_empty()
        {
            work.authors.insert(author);
        }
    }

    pub(super) fn apply_plan_start(&mut self, brief: Option<&ContentHash>, notes: Option<&str>) {
        self.turn = Some(Turn {
            phase: Phase::Plan,
            outcome: None,
        });
        // A retry of the same brief keeps its thread.
        if self.pending_plan.as_ref().map(|pending| &pending.brief) != brief {
            self.pending_plan = brief.map(|brief| PendingPlan {
                brief: brief.clone(),
                thread: None,
            });
        }
        if let Some(notes) = notes {
            self.add_request(Gate::Plan, RequestContent::Text(notes.to_owned()));
        }
    }

    pub(super) fn apply_generated_plan(&mut self, hash: &PlanHash) {
        if let Some(PendingPlan {
            brief,
            thread: Some(thread),
        }) = self.pending_plan.take()
        {
            self.plan = Some(Plan {
                source: PlanSource::Generated,
                brief,
                thread: Some(thread),
                generated_hash: hash.clone(),
                approval: None,
                last_approved: None,
            });
            self.requests.clear();
            self.rejections.clear();
            if let Some(work) = &mut self.work {
                work.implemented_plan = None;
                work.last_approved = None;
            }
        } else if let Some(plan) = &mut self.plan {
            plan.source = PlanSource::Generated;
            plan.generated_hash = hash.clone();
        }
        self.revoke_approval(Gate::Plan);
        self.revoke_approval(Gate::Review);
        self.shown.clear();
        self.apply_turn_end(&TurnOutcome::Completed);
    }

    pub(super) fn apply_write_start(&mut self, start: &WriteStart) {
        if let Some(close_reason) = self.close_reason.take() {
            self.reopen(close_reason, start);
        }
        let work = self.work.get_or_insert_with(|| Work::new(start));
        work.begin_edits(&start.tree, &start.manual_edits, &start.untracked_state);
        work.has_pending_fixes = start.has_fixes;
        work.side_effects
            .pending_checkpoint
            .clone_from(&start.checkpoint);
        work.attempted_plan = start.plan.clone();
        work.last_response = None;
        work.incomplete_phase = Some(start.phase);
        self.location = start.location.clone();
        self.turn = Some(Turn {
            phase: start.phase,
            outcome: None,
        });
        self.revoke_approval(Gate::Review);
        self.shown.remove(&Gate::Review);
        if let Some(request) = &start.request {
            self.add_request(Gate::Review, RequestContent::Text(request.clone()));
        }
    }

    fn reopen(&mut self, close_reason: CloseReason, start: &WriteStart) {
        let mut work = Work::new(start);
        // What an abandoned lane left in the tree must still be reviewed against the plan.
        work.is_follow_up = close_reason != CloseReason::Abandoned || start.tree == start.base.tree;
        work.implemented_plan = Some(start.plan.clone());
        if let Some(closed_work) = &self.work {
            work.side_effects.unignored_paths =
                &closed_work.side_effects.unignored_paths & &start.excluded_paths;
        }
        work.reopened = Some(Box::new(ClosedState {
            close_reason,
            location: self.location.clone(),
            work: self.work.take(),
            requests: std::mem::take(&mut self.requests),
        }));
        self.work = Some(work);
        self.rejections.clear();
    }

    /// A follow-up that completes with an empty `change` was a question, so the lane stays closed.
    pub(super) fn close_if_unchanged(&mut self, change: &Change) {
        if let Some(work) = &mut self.work
            && let Some(closed) = work.reopened.take()
            && change.is_empty()
            && work.incomplete_phase.is_none()
        {
            self.close_reason = Some(closed.close_reason);
            self.location = closed.location;
            self.work = closed.work;
            self.requests = closed.requests;
        }
    }

    pub(super) fn apply_turn_end(&mut self, outcome: &TurnOutcome) {
        let Some(turn) = &mut self.turn else {
            return;
        };
        turn.outcome = Some(outcome.clone());
        if *outcome != TurnOutcome::Completed {
            return;
        }
        if turn.phase == Phase::Plan {
            self.mark_answered(Gate::Plan);
        } else if let Some(work) = &mut self.work {
            work.implemented_plan = Some(work.attempted_plan.clone());
            work.incomplete_phase = None;
            work.conflicts.needs_turn = false;
            work.side_effects.undone_paths.clear();
            work.side_effects.unreported_manual_edits.clear();
            self.mark_answered(Gate::Review);
        }
    }

    fn add_request(&mut self, gate: Gate, content: RequestContent) {
        let request = ChangeRequest {
            gate,
            content,
            is_answered: false,
        };
        // A command that is retried after a failure repeats its request.
        if !self.requests.contains(&request) {
            self.requests.push(request);
        }
    }

    fn mark_answered(&mut self, gate: Gate) {
        for request in self
            .requests
            .iter_mut()
            .filter(|request| request.gate == gate)
        {
            request.is_answered = true;
        }
        if let Some(rejection) = self.rejections.get_mut(&gate) {
            rejection.is_answered = true;
        }
    }
}
