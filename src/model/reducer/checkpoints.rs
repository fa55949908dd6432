//! The events of side effects, `undo` and the recovery of a worktree.

use crate::model::{
    ChangeKind, Event, Gate, IgnoredChange, Lane, SideEffectTotals, SideEffects, UndoResult, Work,
};

impl Lane {
    /// The work of a closed lane does not change.
    pub(super) fn apply_checkpoint_event(&mut self, event: &Event) {
        let (None, Some(work)) = (&self.close_reason, &mut self.work) else {
            return;
        };
        match event {
            Event::SideEffectsRecorded(effects) => work.side_effects.add_turn(effects),
            Event::Unignored { paths } => {
                work.excluded_paths.extend(paths.iter().cloned());
                work.side_effects
                    .unignored_paths
                    .extend(paths.iter().cloned());
            }
            Event::UndoStarted(start) => {
                work.excluded_paths.extend(start.excluded.iter().cloned());
                work.side_effects
                    .adopted_paths
                    .retain(|path| !start.excluded.contains(path));
            }
            Event::UndoFinished(result) => {
                work.apply_undo(result);
                let approval = work.approval.as_ref().or(work.pending_approval.as_ref());
                if approval.map(|approval| &approval.diff.tree) != result.tree.as_ref() {
                    self.revoke_approval(Gate::Review);
                }
            }
            Event::RecoveryStarted => work.is_recovering = true,
            Event::RecoveryFinished { location } => {
                work.is_recovering = false;
                self.location = location.clone();
            }
            _ => {}
        }
    }
}

impl SideEffectTotals {
    fn add_turn(&mut self, effects: &SideEffects) {
        self.pending_checkpoint = None;
        // The earliest checkpoint of a path has the user's content. A later one has a turn's.
        for path in &effects.lost {
            self.lost_paths
                .entry(path.clone())
                .or_insert_with(|| Some(effects.checkpoint.clone()));
        }
        for path in &effects.lost_without_copy {
            self.lost_paths.entry(path.clone()).or_default();
        }
        for change in &effects.ignored {
            self.add_ignored_change(change);
        }
    }

    /// Adds `change`, or merges it with an earlier turn's change of the same path and kind.
    pub(super) fn add_ignored_change(&mut self, change: &IgnoredChange) {
        if change.kind == ChangeKind::Created {
            self.ignored_paths.insert(change.path.clone());
        }
        let mut changes = self.ignored_changes.iter_mut();
        match changes.find(|earlier| earlier.path == change.path && earlier.kind == change.kind) {
            Some(earlier) => {
                earlier.file_count = earlier.file_count.max(change.file_count);
                earlier.alters_environment |= change.alters_environment;
            }
            None => self.ignored_changes.push(change.clone()),
        }
    }
}

impl Work {
    fn apply_undo(&mut self, result: &UndoResult) {
        let totals = &mut self.side_effects;
        totals
            .lost_paths
            .retain(|path, _| !result.paths.contains(path));
        totals.undone_paths.extend(result.paths.iter().cloned());
        totals
            .unreported_manual_edits
            .extend(result.manual_edits.iter().cloned());
        self.excluded_paths
            .retain(|path| !result.included.contains(path));
        self.turn_edits.extend(&result.change);
        self.manual_edits
            .extend(result.manual_edits.iter().cloned());
        if let Some(tree) = &result.tree {
            if !result.manual_edits.is_empty() {
                totals
                    .manual_edit_trees
                    .push((self.tree.clone(), tree.clone()));
            }
            self.tree = tree.clone();
        }
    }
}
