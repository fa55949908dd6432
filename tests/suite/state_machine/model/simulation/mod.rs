//! One lane on the in-memory git. `model::command` makes every decision. This module replaces only
//! the I/O of `src/lane`: the journal, the observations, the providers and the check.

mod adopt;
mod checkpoints;
mod commands;
mod driver;
mod observe;
mod rebase;
mod review;
mod turns;

use std::collections::BTreeMap;
use std::iter::successors;
use std::rc::Rc;

use twogate::model::command::{TurnReport, TurnResponse};
use twogate::model::{
    Event, Failure, Gate, Lane, NextStep, PlanHash, Provider, Refusal, RefusalReason, ThreadId,
    get_next_step,
};

use super::actions::Action;
use super::builders::replay_events;
use super::checker::SystemUnderTest;
use super::git::{Git, parse_tree_id};
use super::oracle::{ActionResult, CallRole, ObservedState};

/// Why a command did not exit with 0.
enum CommandError {
    Refused(Refusal),
    Provider(Failure),
    /// An exit code and a message.
    Exit(i32, String),
    Killed,
}

impl From<Refusal> for CommandError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

type Result<T = ()> = std::result::Result<T, CommandError>;

/// A node of a persistent list, so that the clones of a simulation share their earlier events.
struct JournalEntry {
    event: Event,
    previous: Option<Rc<JournalEntry>>,
}

#[derive(Clone)]
pub struct Simulation {
    pub lane: Lane,
    pub git: Git,
    /// `None` until the lane is created.
    journal: Option<Rc<JournalEntry>>,
    plan_file: Option<String>,
    stored_plans: BTreeMap<PlanHash, String>,
    /// The provider that opened each thread.
    thread_writers: BTreeMap<ThreadId, Provider>,
    /// What the provider has reported of the latest turn. It survives a crash.
    turn_checkpoint: Option<TurnReport<Option<TurnResponse>>>,
    /// The remedy, if the last action was refused for an unhashable path. Before the first write,
    /// the next step does not depend on the worktree.
    repair_command: Option<String>,
    /// The action that is running, and the calls that it has made.
    action: Action,
    calls: Vec<CallRole>,
}

impl SystemUnderTest for Simulation {
    const EXTRA_COMMANDS: &[(u32, &str)] = &[
        (1, "twogate plan x brief.md --worktree"),
        (2, "twogate undo x"),
        (2, "twogate impl x with_fixes"),
        (2, "twogate rebase x --resolve"),
        (1, "twogate wave x --writer claude"),
        (1, "twogate plan x --writer claude"),
        (1, "twogate plan x --writer codex"),
        (3, "twogate run x --max-rounds 9 --wait-for-quota"),
        (1, "twogate recover x deleted"),
    ];

    fn new() -> Self {
        Self {
            lane: replay_events(&[]),
            git: Git::new(),
            journal: None,
            plan_file: None,
            stored_plans: BTreeMap::new(),
            thread_writers: BTreeMap::new(),
            turn_checkpoint: None,
            repair_command: None,
            action: Action::new(""),
            calls: Vec::new(),
        }
    }

    fn execute_action(&mut self, action: &Action) -> ActionResult {
        self.action = action.clone();
        self.repair_command = None;
        let (exit_code, error_message) = match self.dispatch_action(&action.split_arguments()) {
            Ok(()) => (Some(0), String::new()),
            Err(CommandError::Refused(refusal)) => (Some(2), self.report_refusal(&refusal)),
            Err(CommandError::Provider(failure)) => (Some(4), failure.to_string()),
            Err(CommandError::Exit(code, message)) => (Some(code), message),
            Err(CommandError::Killed) => (None, String::new()),
        };
        ActionResult {
            exit_code,
            error_message,
            calls: std::mem::take(&mut self.calls),
        }
    }

    /// Like `status`, it first records external changes.
    fn observe_state(&mut self) -> ObservedState {
        self.action.crash_after_events = None;
        assert!(self.reconcile().is_ok());
        let git = &self.git;
        let gates = [Gate::Plan, Gate::Review].into_iter();
        ObservedState {
            plan: self.plan_file.clone(),
            files: git.files,
            head: git.get_files(git.head),
            fork_point: git.get_files(git.find_merge_base(git.head, git.remote)),
            unpushed_commits: self
                .list_commits_after_base()
                .into_iter()
                .map(|commit| (git.get_files(git.get_parent(commit)), git.get_files(commit)))
                .collect(),
            has_exclude_file: git.has_exclude_file,
            base: self
                .lane
                .work
                .as_ref()
                .map(|work| parse_tree_id(&work.base.tree)),
            is_closed: !self.lane.is_open(),
            open_findings: gates
                .flat_map(|gate| self.lane.list_open_findings(gate))
                .map(|finding| (finding.id.to_string(), finding.is_check()))
                .collect(),
            next_command: self
                .repair_command
                .clone()
                .or_else(|| self.format_next_command()),
        }
    }
}

impl Simulation {
    /// Returns the journal's events, latest first.
    pub fn list_events(&self) -> impl Iterator<Item = &Event> {
        successors(self.journal.as_deref(), |entry| entry.previous.as_deref())
            .map(|entry| &entry.event)
    }

    fn dispatch_action(&mut self, arguments: &[&str]) -> Result {
        match *arguments {
            ["twogate", ref arguments @ ..] => self.run_command(arguments)?,
            ["edit_plan", "0"] => self.plan_file = None,
            ["edit_plan", content] => {
                let plan = format!("Edited {content}");
                self.stored_plans
                    .insert(PlanHash::compute(&plan), plan.clone());
                self.plan_file = Some(plan);
            }
            ["damage_journal"] => {
                self.action.crash_after_events = None;
                if self.journal.is_some() {
                    self.append_event(Event::JournalRepaired)?;
                }
            }
            _ => self.git.run_action(arguments),
        }
        Ok(())
    }

    fn format_next_command(&self) -> Option<String> {
        let step = get_next_step(&self.lane, &self.observe_lane());
        if step == NextStep::Plan && self.lane.get_brief().is_none() {
            // The lane does not exist, or its first command crashed before it recorded the brief.
            return Some("twogate plan x -m Brief".to_owned());
        }
        Some(step.get_remedy()?.format_command(&self.lane.name))
    }

    /// Checks the hint of `refusal`, and returns the error message.
    fn report_refusal(&mut self, refusal: &Refusal) -> String {
        let command = refusal.reason.get_remedy().format_command(&refusal.lane);
        let hint = refusal.hint();
        assert!(
            hint.contains(&format!("`{command}`")),
            "{refusal}: no command in {hint:?}"
        );
        assert!(
            !hint.contains("abandon") && !hint.contains("waive"),
            "{refusal}: {hint:?} bypasses the review"
        );
        if matches!(refusal.reason, RefusalReason::Unhashable(_)) {
            self.repair_command = Some(command);
        }
        format!("{refusal}; {hint}")
    }

    /// A crash can occur between any two of `events`.
    fn append_events(&mut self, events: impl IntoIterator<Item = Event>) -> Result {
        events
            .into_iter()
            .try_for_each(|event| self.append_event(event))
    }

    fn append_event(&mut self, event: Event) -> Result {
        if let Some(remaining_count) = &mut self.action.crash_after_events {
            *remaining_count = remaining_count.checked_sub(1).ok_or(CommandError::Killed)?;
        }
        if let Some(plan) = event.get_new_plan() {
            self.plan_file = Some(self.stored_plans[plan].clone());
        }
        self.lane.apply(&event);
        let needs_replay = event == Event::TurnNotStarted;
        let previous = self.journal.take();
        self.journal = Some(Rc::new(JournalEntry { event, previous }));
        if needs_replay {
            let events: Vec<_> = self.list_events().collect();
            self.lane = Lane::replay(self.lane.name.clone(), events.into_iter().rev());
        }
        Ok(())
    }
}
