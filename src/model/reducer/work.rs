//! The events that change only a lane's `Work`.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Approval, Base, Change, ChangeKind, CheckResults, ConflictState, ContentHash, DiffKey, Event,
    IgnoredChange, PlanHash, RepoPath, SideEffectTotals, TreeId, Work, WriteStart,
};

impl Work {
    pub(super) fn new(start: &WriteStart) -> Self {
        Self::on_base(&start.base, &start.plan, &start.excluded_paths)
    }

    pub(super) fn on_base(
        base: &Base,
        plan: &PlanHash,
        excluded_paths: &BTreeSet<RepoPath>,
    ) -> Self {
        Self {
            base: base.clone(),
            adoption: None,
            is_follow_up: false,
            reopened: None,
            excluded_paths: excluded_paths.clone(),
            tree: base.tree.clone(),
            pending_scan: None,
            written_versions: BTreeMap::new(),
            authors: BTreeSet::new(),
            turn_edits: Change::default(),
            manual_edits: BTreeSet::new(),
            side_effects: SideEffectTotals::default(),
            is_recovering: false,
            attempted_plan: plan.clone(),
            implemented_plan: None,
            incomplete_phase: None,
            has_pending_fixes: false,
            last_response: None,
            approval: None,
            pending_approval: None,
            last_approved: None,
            is_last_approval_revoked: false,
            checks: CheckResults::default(),
            overlapping_paths: BTreeSet::new(),
            conflicts: ConflictState::default(),
            rebase: None,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::ChangesRecorded {
                tree,
                change,
                adopted_paths,
                ignored_paths,
            } => {
                self.tree = tree.clone();
                self.pending_scan = None;
                self.excluded_paths
                    .retain(|path| !adopted_paths.contains(path));
                self.side_effects.pending_checkpoint = None;
                self.side_effects
                    .adopted_paths
                    .extend(adopted_paths.iter().cloned());
                for path in ignored_paths {
                    let created = IgnoredChange::new(path.clone(), ChangeKind::Created);
                    self.side_effects.add_ignored_change(&created);
                }
                self.turn_edits.extend(change);
                self.record_versions(change);
                if let Some(adoption) = &mut self.adoption {
                    adoption.record_turn_versions(change);
                }
            }
            Event::FixesStarted(start) => {
                self.begin_edits(&start.tree, &start.manual_edits, &start.untracked_state);
            }
            Event::FixesFinished { .. } => self.has_pending_fixes = false,
            Event::ResponseStored { response } => self.last_response = Some(response.clone()),
            Event::PathExcluded { path } => {
                self.excluded_paths.insert(path.clone());
            }
            Event::ConflictsMerged(merged) => self.conflicts.add(merged),
            Event::RebaseStarted(rebase) => self.rebase = Some(rebase.clone()),
            Event::Rebased {
                base,
                tree,
                change,
                overlapping_paths,
            } => {
                self.apply_rebase(base, tree, change, overlapping_paths);
            }
            Event::ApprovalTransferred => {
                if let Some(approval) = self.pending_approval.take() {
                    self.approve(approval);
                }
            }
            Event::Released => {
                if let Some(approval) = &mut self.approval {
                    approval.is_released = true;
                }
            }
            Event::Closed(_) => self.checks.waived.clear(),
            Event::JournalRepaired => {
                self.reopened = None;
                self.is_last_approval_revoked = true;
                // A lost line may be a later failure.
                self.checks.passed.clear();
            }
            _ => {}
        }
    }

    /// Attributes every edit from `tree` to the lane, until [`Event::ChangesRecorded`].
    pub(super) fn begin_edits(
        &mut self,
        tree: &TreeId,
        manual_edits: &BTreeSet<RepoPath>,
        untracked_state: &ContentHash,
    ) {
        if !manual_edits.is_empty() {
            let trees = (self.tree.clone(), tree.clone());
            self.side_effects.manual_edit_trees.push(trees);
        }
        self.tree = tree.clone();
        self.manual_edits.extend(manual_edits.iter().cloned());
        self.pending_scan = Some(untracked_state.clone());
    }

    /// Records the versions in `change` as the lane's own, except those that restore the base.
    pub(super) fn record_versions(&mut self, change: &Change) {
        for (path, delta) in &change.0 {
            if self.turn_edits.0.contains_key(path) {
                let versions = self.written_versions.entry(path.clone()).or_default();
                versions.push(delta.new.clone());
            }
        }
    }

    pub(super) fn approve(&mut self, approval: Approval) {
        self.last_approved = Some(approval.diff.clone());
        self.is_last_approval_revoked = false;
        self.overlapping_paths.clear();
        self.conflicts.mark_approved();
        self.has_pending_fixes = false;
        self.approval = Some(approval);
        self.pending_approval = None;
    }

    fn apply_rebase(
        &mut self,
        base: &Base,
        tree: &TreeId,
        change: &Change,
        overlapping_paths: &BTreeSet<RepoPath>,
    ) {
        // A format 1 waiver does not name its check's definition, and the new base may change it.
        self.checks
            .waived
            .retain(|_, definition| definition.is_some());
        let previous = self.approval.take().or(self.pending_approval.take());
        if let Some(previous) = previous
            && previous.change == *change
            && !self.conflicts.needs_turn
        {
            self.pending_approval = Some(Approval {
                diff: DiffKey {
                    base: base.tree.clone(),
                    tree: tree.clone(),
                    ..previous.diff
                },
                is_transferred: true,
                is_released: false,
                ..previous
            });
        }
        self.turn_edits = Change::default();
        for (path, delta) in &change.0 {
            let is_turn_path = self.written_versions.contains_key(path);
            if is_turn_path {
                self.turn_edits.0.insert(path.clone(), delta.clone());
            }
            let is_merged_turn_edit = is_turn_path && overlapping_paths.contains(path);
            if !is_merged_turn_edit && !self.has_written(path, delta.new.as_ref()) {
                self.manual_edits.insert(path.clone());
            }
        }
        self.record_versions(change);
        if let Some(adoption) = &mut self.adoption {
            adoption.record_rebased_versions(change);
        }
        self.overlapping_paths
            .extend(overlapping_paths.iter().cloned());
        self.base = base.clone();
        self.tree = tree.clone();
        self.rebase = None;
    }
}
