//! Planning turns, writing turns and the provider.

use std::collections::BTreeSet;

use twogate::model::command::{
    TurnReport, TurnResponse, WriteInput, decide_brief, decide_open, decide_plan, decide_replan,
    decide_turn_end, decide_write, select_revise_gate,
};
use twogate::model::{
    ContentHash, Event, Failure, FailureKind, FixStart, Gate, Lane, ManagedWorktree, Phase,
    PlanHash, RefusalReason, RepoPath, ThreadId,
};

use super::super::actions::ProviderBehavior;
use super::super::builders::{
    build_call_record, build_checkpoint_id, build_failure, build_thread_id, build_unhashable_paths,
};
use super::super::git::{build_tree_id, diff_files, parse_tree_id};
use super::super::oracle::CallRole;
use super::{CommandError, Result, Simulation};

impl Simulation {
    pub(super) fn plan(&mut self, brief: Option<&str>) -> Result {
        let brief = brief.map(ContentHash::compute);
        if let Some(brief) = &brief {
            self.open_lane(brief)?;
        }
        self.generate_plan(brief.as_ref())?;
        self.show(Gate::Plan)
    }

    /// The in-memory git has one worktree, which represents the new one.
    pub(super) fn plan_in_worktree(&mut self, brief_path: &str) -> Result {
        self.open_lane(&ContentHash::compute(brief_path))?;
        if self.lane.work.is_some() {
            self.append_event(Event::PathExcluded {
                path: RepoPath::new(brief_path),
            })?;
        } else {
            self.append_event(Event::WorktreeCreated(ManagedWorktree {
                worktree: "x".to_owned(),
                branch: self.git.branch.to_owned(),
                source_branch: None,
                setup: None,
            }))?;
            self.append_event(Event::WorktreeReady)?;
        }
        self.plan(Some(brief_path))
    }

    pub(super) fn revise(&mut self, items: Option<&str>) -> Result {
        if select_revise_gate(&self.lane, &self.observe_lane()) == Gate::Review {
            return self.run_write_turn(Phase::Revise, items);
        }
        self.revise_plan(items)?;
        self.show(Gate::Plan)
    }

    pub(super) fn get_existing_lane(&self) -> Option<&Lane> {
        self.journal.is_some().then_some(&self.lane)
    }

    pub(super) fn open_lane(&mut self, brief: &ContentHash) -> Result {
        self.append_events(decide_open(self.get_existing_lane(), None))?;
        self.append_events(decide_brief(&self.lane, brief))
    }

    pub(super) fn generate_plan(&mut self, brief: Option<&ContentHash>) -> Result {
        let turn = decide_plan(&self.lane, &self.observe_lane(), brief)?;
        self.run_turn(CallRole::Planner, turn.start, turn.thread)
    }

    pub(super) fn revise_plan(&mut self, notes: Option<&str>) -> Result {
        let start = decide_replan(&self.lane, &self.observe_lane(), notes)?;
        self.run_turn(CallRole::Planner, start, self.get_thread())
    }

    pub(super) fn run_write_turn(&mut self, phase: Phase, request: Option<&str>) -> Result {
        let head = self.git.get_base(self.git.head);
        let recorded_tree = self
            .lane
            .get_open_work()
            .map_or(&head.tree, |work| &work.tree);
        let manual_edits = diff_files(parse_tree_id(recorded_tree), self.git.files);
        let input = WriteInput {
            phase,
            request: request.map(str::to_owned),
            location: self.get_location(),
            head,
            excluded_paths: BTreeSet::new(),
            tree: build_tree_id(self.git.files),
            manual_edits: manual_edits.0.into_keys().collect(),
            untracked_state: ContentHash::compute(""),
            checkpoint: build_checkpoint_id(0),
            has_fixes: self.action.command_line.ends_with(" with_fixes"),
        };
        let start = decide_write(&self.lane, &self.observe_lane(), input)?;
        // Before a first write, the observation has no tree, so only the snapshot detects this.
        if let Some(reason) = self.git.unhashable_reason {
            return Ok(self
                .lane
                .refuse(RefusalReason::Unhashable(build_unhashable_paths(reason)))?);
        }
        let result = self.run_turn(CallRole::Writer, start, self.get_thread());
        if !matches!(result, Err(CommandError::Killed)) {
            self.record_turn_changes()?;
        }
        result?;
        self.run_fixes()
    }

    /// The simulated fix commands edit nothing.
    pub(super) fn run_fixes(&mut self) -> Result {
        let Some(work) = self
            .lane
            .get_open_work()
            .filter(|work| work.are_fixes_due())
        else {
            return Ok(());
        };
        if self.lane.get_tree_state(&self.observe_lane()).is_err() {
            return Ok(());
        }
        let manual_change = diff_files(parse_tree_id(&work.tree), self.git.files);
        self.append_event(Event::FixesStarted(FixStart {
            tree: build_tree_id(self.git.files),
            manual_edits: manual_change.0.into_keys().collect(),
            untracked_state: ContentHash::compute(""),
        }))?;
        self.append_event(Event::FixesFinished { failed: Vec::new() })?;
        self.record_turn_changes()
    }

    fn get_thread(&self) -> Option<ThreadId> {
        self.lane.get_thread().cloned()
    }

    /// Resumes `thread`, or starts a new one if it is `None`.
    fn run_turn(&mut self, role: CallRole, start: Event, mut thread: Option<ThreadId>) -> Result {
        self.turn_checkpoint = None;
        self.append_event(start)?;
        let mut call = None;
        let mut response = self.start_provider();
        if response.is_ok() {
            if thread.is_none() {
                thread = Some(build_thread_id(self.stored_plans.len()));
                self.append_event(Event::ThreadAssigned {
                    thread: thread.clone(),
                })?;
                self.thread_writers
                    .extend(thread.clone().zip(Some(self.lane.get_writer())));
            }
            let owner = thread.as_ref().and_then(|id| self.thread_writers.get(id));
            assert_eq!(
                owner,
                Some(&self.lane.get_writer()),
                "a thread changed provider"
            );
            call = Some(build_call_record(Some(100)));
            self.turn_checkpoint = Some(TurnReport {
                thread: thread.clone(),
                call: call.clone(),
                response: None,
            });
            response = self.call_provider(role)?;
        }
        let response = response.map(|()| self.store_response(role));
        let report = TurnReport {
            thread,
            call,
            response: response.as_ref().cloned(),
        };
        self.append_events(decide_turn_end(&self.lane, report))?;
        response.map_err(CommandError::Provider)?;
        Ok(())
    }

    fn store_response(&mut self, role: CallRole) -> TurnResponse {
        let response = if role == CallRole::Planner {
            let plan = format!("Plan {}", self.stored_plans.len() + 1);
            let hash = PlanHash::compute(&plan);
            self.stored_plans.insert(hash.clone(), plan);
            TurnResponse::Plan(hash)
        } else {
            TurnResponse::Message(ContentHash::compute(""))
        };
        if let Some(checkpoint) = &mut self.turn_checkpoint {
            checkpoint.response = Some(response.clone());
        }
        response
    }

    pub(super) fn start_provider(&self) -> std::result::Result<(), Failure> {
        if self.action.behavior == ProviderBehavior::Unavailable {
            return Err(build_failure(FailureKind::NotStarted, "it did not start"));
        }
        Ok(())
    }

    /// The outer error is a kill, after which the command records nothing.
    pub(super) fn call_provider(
        &mut self,
        role: CallRole,
    ) -> Result<std::result::Result<(), Failure>> {
        self.calls.push(role);
        if role == CallRole::Writer {
            for (content, edit) in self.git.files.iter_mut().zip(self.action.edits) {
                *content = edit.unwrap_or(*content);
            }
        }
        Ok(match self.action.behavior {
            ProviderBehavior::Killed => return Err(CommandError::Killed),
            ProviderBehavior::Fail => {
                Err(build_failure(FailureKind::Transient, "stream truncated"))
            }
            ProviderBehavior::RateLimited => {
                self.action.behavior = ProviderBehavior::Approve;
                let kind = FailureKind::RateLimited { resets: None };
                Err(build_failure(kind, "it reached its usage limit"))
            }
            _ => Ok(()),
        })
    }
}
