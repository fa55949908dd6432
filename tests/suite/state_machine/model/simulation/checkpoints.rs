//! A turn's changes and side effects, `undo` and `recover`.
//!
//! `undo` restores the tree that the journal names, so all checkpoints have the same id.

use std::collections::BTreeSet;

use twogate::model::command::check_can_undo;
use twogate::model::{Event, SideEffects, UndoResult, UndoStart};

use super::super::builders::{build_checkpoint_id, parse_paths};
use super::super::git::{build_tree_id, diff_files, parse_tree_id};
use super::{CommandError, Result, Simulation};

impl Simulation {
    /// Records what the latest writing turn changed, unless that is already recorded. A turn that
    /// overwrites a manual edit also unignores a file, so that sequences cover both events.
    pub(super) fn record_turn_changes(&mut self) -> Result {
        let Some(work) = self
            .lane
            .work
            .as_ref()
            .filter(|work| work.pending_scan.is_some())
        else {
            return Ok(());
        };
        let change = diff_files(parse_tree_id(&work.tree), self.git.files);
        let lost: BTreeSet<_> = change
            .paths()
            .filter(|path| work.manual_edits.contains(path))
            .cloned()
            .collect();
        if let Some(checkpoint) = work.side_effects.pending_checkpoint.clone()
            && !lost.is_empty()
        {
            self.append_event(Event::Unignored {
                paths: parse_paths(".env"),
            })?;
            self.append_event(Event::SideEffectsRecorded(SideEffects {
                checkpoint,
                lost,
                lost_without_copy: BTreeSet::new(),
                ignored: Vec::new(),
            }))?;
        }
        self.append_event(Event::ChangesRecorded {
            tree: build_tree_id(self.git.files),
            change,
            adopted_paths: BTreeSet::new(),
            ignored_paths: BTreeSet::new(),
        })
    }

    pub(super) fn undo(&mut self) -> Result {
        let checkpoint_files = self
            .list_events()
            .take_while(|event| !matches!(event, Event::ChangeAdopted { .. }))
            .find_map(|event| match event {
                Event::WriteStarted(start) => Some(parse_tree_id(&start.tree)),
                _ => None,
            });
        let (Some(files), Some(work)) = (checkpoint_files, self.lane.get_open_work()) else {
            return Err(CommandError::Exit(2, "nothing to undo".to_owned()));
        };
        check_can_undo(&self.lane, &self.observe_lane())?;
        let result = UndoResult {
            paths: diff_files(self.git.files, files).0.into_keys().collect(),
            included: BTreeSet::new(),
            tree: Some(build_tree_id(files)),
            change: diff_files(parse_tree_id(&work.tree), files),
            manual_edits: BTreeSet::new(),
        };
        self.append_event(Event::UndoStarted(UndoStart {
            checkpoint: build_checkpoint_id(0),
            backup: build_checkpoint_id(0),
            selection: BTreeSet::new(),
            excluded: BTreeSet::new(),
        }))?;
        self.git.files = files;
        self.append_event(Event::UndoFinished(result))
    }

    /// Restores a missing plan file. If `is_worktree_deleted` or an earlier recovery crashed, it
    /// also recreates the worktree with the same files.
    pub(super) fn recover(&mut self, is_worktree_deleted: bool) -> Result {
        if let (None, Some(plan)) = (&self.plan_file, &self.lane.plan) {
            let hash = plan
                .approval
                .as_ref()
                .map_or(&plan.generated_hash, |(hash, _)| hash);
            self.plan_file = Some(self.stored_plans[hash].clone());
        }
        if let Some(work) = self.lane.get_open_work()
            && (is_worktree_deleted || work.is_recovering)
        {
            self.append_event(Event::RecoveryStarted)?;
            self.append_event(Event::RecoveryFinished {
                location: self.lane.location.clone(),
            })?;
        }
        Ok(())
    }
}
