//! `rebase`.

use twogate::model::command::{decide_approval_transfer, decide_rebased};
use twogate::model::{Conflict, Event, MergedConflicts, Rebase, RefusalReason, RepoPath, Work};

use super::super::git::{
    Commit, Content, build_commit_id, build_tree_id, diff_files, merge_edits, parse_commit_id,
    parse_tree_id,
};
use super::observe::get_base_commit;
use super::{CommandError, Result, Simulation};

/// The new base has this content or the next, whichever the old base lacks.
const UPSTREAM_CONTENT: Content = 21;
/// The content of a file with conflict markers.
const MARKED_CONTENT: Content = 30;

impl Simulation {
    pub(super) fn rebase(&mut self) -> Result {
        self.lane.ensure_open()?;
        let Some(work) = self.lane.work.clone() else {
            return Err(CommandError::Exit(2, "the lane has no base".to_owned()));
        };
        let onto = self.select_new_base(&work)?;
        if !self.git.contains(get_base_commit(&work), onto) {
            self.apply_rebase(&work, onto)?;
        }
        if self.lane.has_pending_approval(&self.observe_lane()) {
            self.run_checks(&self.get_pending_subject()?)?;
        }
        self.append_events(decide_approval_transfer(&self.lane, &self.observe_lane()))
    }

    /// Fetches an edit of the file `a`. If the lane has edited it too, merges the conflict, and
    /// stops before the writer's turn.
    pub(super) fn merge_conflict(&mut self) -> Result {
        self.lane.get_diff_key(&self.observe_lane())?;
        let work = self.lane.work.as_ref().unwrap();
        let base = get_base_commit(work);
        let is_edited = self.git.files[0] != self.git.get_files(base)[0];
        if is_edited && self.git.head == base && self.git.remote == base {
            let upstream_content = (UPSTREAM_CONTENT + self.git.get_files(base)[0] % 2).to_string();
            self.git.run_action(&["fetch", "a", &upstream_content]);
            let work = work.clone();
            let onto = self.git.remote;
            let conflict = Conflict::Content {
                lane_marker_count: 0,
            };
            let mut files = self.git.files;
            files[0] = MARKED_CONTENT;
            let rebase = Rebase {
                onto: self.git.get_base(onto),
                old_tree: build_tree_id(self.git.files),
                new_tree: build_tree_id(files),
            };
            self.append_event(Event::ConflictsMerged(MergedConflicts {
                paths: [(RepoPath::new("a"), conflict)].into(),
                marker_labels: [build_commit_id(onto)].into(),
            }))?;
            self.git.head = onto;
            self.git.files = files;
            let upstream_change = self.diff_from_base(&work, onto);
            let change = diff_files(self.git.get_files(onto), files);
            // The in-memory git cannot redo this merge, so no crash may separate its events.
            self.action.crash_after_events = None;
            self.append_event(Event::RebaseStarted(rebase.clone()))?;
            self.append_event(decide_rebased(&work, &rebase, &upstream_change, change))?;
        }
        Ok(())
    }

    fn select_new_base(&self, work: &Work) -> Result<Commit> {
        if let Some(rebase) = &work.rebase {
            return Ok(parse_commit_id(
                rebase.onto.commit.as_ref().unwrap().as_str(),
            ));
        }
        let observation = self.observe_lane();
        Ok(match &self.lane.get_tree_state(&observation)?.newer_base {
            Some(commit) => parse_commit_id(commit.as_str()),
            None if self.lane.has_pending_approval(&observation) => get_base_commit(work),
            None => self.git.remote,
        })
    }

    fn apply_rebase(&mut self, work: &Work, onto: Commit) -> Result {
        let paths = self.list_lane_paths_in_commit(work, onto);
        if !paths.is_empty() {
            let reason = RefusalReason::BaseContainsUnapprovedChanges(build_commit_id(onto), paths);
            return Ok(self.lane.refuse(reason)?);
        }
        let base_files = self.git.get_files(onto);
        let mut rebase = Rebase {
            onto: self.git.get_base(onto),
            old_tree: build_tree_id(self.git.files),
            new_tree: build_tree_id(self.git.files),
        };
        if !self.git.contains(self.git.head, onto) {
            let files = merge_edits(parse_tree_id(&work.base.tree), base_files, self.git.files)
                .ok_or_else(|| CommandError::Exit(2, "the new base conflicts".to_owned()))?;
            rebase.new_tree = build_tree_id(files);
            self.append_event(Event::RebaseStarted(rebase.clone()))?;
            self.git.head = onto;
            self.git.files = files;
        }
        let upstream_change = self.diff_from_base(work, onto);
        let change = diff_files(base_files, self.git.files);
        self.append_event(decide_rebased(work, &rebase, &upstream_change, change))
    }
}
